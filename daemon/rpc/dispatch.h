/* What a connection does with its turn. */
#pragma once

#include "daemon/rpc/connection.h"

/* Serves a call, or ends a binding that has lost its client or its grant. May free the connection. */
void dispatch_turn(struct connection *connection);
