/* The handlers of calls. Each returns a refusal, or sees to it that there is a reply. */
#pragma once

#include "daemon/rpc/calls/client_binding.h"

void call_describe(struct connection *connection);
void call_list(struct connection *connection, const Cpcd__List *list);
int call_status(struct connection *connection, const Cpcd__Page *page, struct refusal *refusal);
int call_bind(struct connection *connection, const Cpcd__Bind *bind, struct refusal *refusal); /* may be unfinished */
int call_on_binding(struct connection *connection, const Cpcd__Call *call, struct refusal *refusal);
int call_open(struct connection *connection, const Cpcd__Open *call, struct refusal *refusal);
void call_explain(struct connection *connection, const struct binding *binding);
