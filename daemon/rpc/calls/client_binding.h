/*
 * A binding, with what its connection knows of it. It ends when its client releases it or hangs up, when its grant is
 * withdrawn, and when the daemon stops. All of these wait for the connection's turn, so it is never in two steps at
 * once.
 */
#pragma once

#include "daemon/engine/steps.h"
#include "daemon/rpc/connection.h"

/* What follows a step. `failure` is NULL if that went well. It must answer, end the wait, or start another step. */
typedef void after_step_fn(struct client_binding *client_binding, const struct refusal *failure);

struct client_binding {
	uint64_t id; /* the binding's; first, for the map */
	struct connection *connection;
	struct binding *binding;
	uint64_t charges[N_QUOTAS];
	unsigned needed_grants;
	size_t n_rows_sent;
	after_step_fn *after_step;
	struct bind_progress {
		const Cpcd__Bind *call; /* valid only while it is being dispatched */
		unsigned next_stage;
		size_t n_resolved;
		enum binding_step start;
		struct job judging;
	} bind;
	LIST_ENTRY(client_binding) link;
};

/* Charges it to the connection's account. NULL if it is refused. */
struct client_binding *client_binding_new(struct connection *connection, size_t n_requests, bool has_rows,
                                          struct refusal *refusal);

/* Its binding must be closed, or never have been opened. */
void client_binding_free(struct client_binding *client_binding);

/* Takes it through a step, while the connection waits. */
void client_binding_run(struct client_binding *client_binding, enum binding_step step, after_step_fn *after_step);
after_step_fn answer_done;

/* Closes and frees it, and answers the client if that is still there. */
void client_binding_release(struct client_binding *client_binding);

/* Ends one binding that the connection's grants no longer allow. Gives whether there was one. */
bool withdraw_next_binding(struct connection *connection);

void describe_request(const struct bound_request *request, Cpcd__BoundRequest *out);
