/* The calls that name a binding: sample, enable, disable, restart and release. It passes explain on. */
#pragma once

#include "daemon/rpc/calls/client_binding.h"

int call_on_binding(struct connection *connection, const Cpcd__Call *call, struct refusal *refusal);
