/*
 * The handlers of calls. Each returns a refusal, or sees to it that the call is answered, now, after a wait, or
 * when the call is dispatched again because it was left unfinished.
 */
#pragma once

#include "daemon/rpc/connection.h"

/* Decodes a call and handles it. Fails only if the connection cannot go on, and has not answered then. */
int dispatch(struct connection *connection, const uint8_t *encoding, size_t size, struct refusal *refusal);

/* Refuses a call that has a field or a value which this version does not know. */
int check_known(const ProtobufCMessage *message, struct refusal *refusal);

int call_describe(struct connection *connection, struct refusal *refusal);
int call_list(struct connection *connection, const Cpcd__List *list, struct refusal *refusal);
int call_status(struct connection *connection, const Cpcd__Page *page, struct refusal *refusal);
int call_bind(struct connection *connection, const Cpcd__Bind *bind, struct refusal *refusal);

/* The calls that name a binding. */
int call_on_binding(struct connection *connection, const Cpcd__Call *call, struct refusal *refusal);
int call_explain(struct connection *connection, const struct binding *binding);

/* Takes the connection's `subject` through a step. `done` must end the wait, or start another step. */
void client_binding_run(struct connection *connection, enum binding_step step, step_done_fn *done);

/* Charges a new client binding to the connection's account, and makes it the subject. */
int client_binding_new(struct connection *connection, size_t n_requests, bool has_rows, struct refusal *refusal);

/* Its binding must be closed, or never have been opened. */
void client_binding_free(struct connection *connection, struct client_binding *client_binding);

/* Closes and frees it, and answers the client if that is still there. */
void client_binding_release(struct connection *connection, struct client_binding *client_binding);

/* Ends one binding that the connection's grants no longer allow. Gives whether there was one. */
bool withdraw_next_binding(struct connection *connection);

void describe_request(const struct bound_request *request, Cpcd__BoundRequest *out);
