/* What a connection does with its turn. A handler in calls/ returns a refusal, or sees to it that there is a reply. */
#pragma once

#include "daemon/rpc/connection.h"

/* Serves a call, or ends a binding that has lost its client or its grant. May free the connection. */
void dispatch_turn(struct connection *connection);
