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
	bool is_passed;
	size_t n_rows_sent;
	after_step_fn *after_step;
	struct bind_progress {
		const Cpcd__Bind *call; /* valid only while it is being dispatched */
		unsigned next_stage;
		size_t n_resolved;
		enum binding_step start;
		struct job judging;
	} bind;
	struct open_progress {
		Cpcd__Counter counter;
		int cpu;
		uint64_t leader_id;           /* 0 if it leads */
		const struct binding *leader; /* valid only until it is answered */
		int error;                    /* the kernel's */
		struct job job;
	} open; /* of a passed counter */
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

/* Closes and frees it, and answers the client if that is still there. A passed counter may become `held` instead. */
void client_binding_release(struct client_binding *client_binding);

/* Frees the connection's `held.next` if nobody has it open any more, and moves on. */
void look_at_next_held(struct connection *connection);

/*
 * Ends one binding that the connection's grants no longer allow, and gives whether there was one. A passed counter is
 * left alone: its holder could enable it again, or would take a count that had stopped for a whole one.
 */
bool withdraw_next_binding(struct connection *connection);

void describe_request(const struct bound_request *request, Cpcd__BoundRequest *out);
