/* The describe call: what this machine has, and what of it the caller may use. */
#pragma once

#include "daemon/rpc/connection.h"

void call_describe(struct connection *connection);
