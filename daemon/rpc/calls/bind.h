/* The bind call: from names and a target to counters that count. continue_bind() tells the story. */
#pragma once

#include "daemon/rpc/connection.h"

/* May leave the call `unfinished`. */
int call_bind(struct connection *connection, const Cpcd__Bind *bind, struct refusal *refusal);
