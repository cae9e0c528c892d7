/* The status call. Its pages give the bindings first, and then the PICs, which only a worker may look at. */
#pragma once

#include "daemon/rpc/connection.h"

int call_status(struct connection *connection, const Cpcd__Page *page, struct refusal *refusal);
