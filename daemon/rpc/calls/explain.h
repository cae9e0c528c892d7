/* The explain call: what has kept a binding off the PICs, and who holds them. */
#pragma once

#include "daemon/rpc/connection.h"

void call_explain(struct connection *connection, const struct binding *binding);
