#include "daemon/rpc/calls/client_binding.h"

#include "daemon/engine/passed.h"
#include "proto/util/id_map.h"

/* A breakdown's rows can take megabytes, so it is charged as this many more requests. */
#define REQUESTS_PER_BREAKDOWN 1024

/* The kernel tells nobody when a passed counter is closed, so we look: soon at first, for a process that is exiting. */
#define FIRST_LOOK_NS (5 * NS_PER_MS)
#define LOOK_INTERVAL_NS NS_PER_S

struct client_binding *client_binding_new(struct connection *connection, size_t n_requests, bool has_rows,
                                          struct refusal *refusal) {
	struct server *server = connection->server;
	struct client_binding *client_binding =
		id_map_add(&connection->client_bindings_by_id, server->last_binding_id + 1, sizeof(*client_binding));
	if (!client_binding) {
		refuse_no_memory(refusal);
		return NULL;
	}
	client_binding->connection = connection;
	client_binding->charges[QUOTA_BINDINGS] = client_binding->charges[QUOTA_DESCRIPTORS] = 1;
	client_binding->charges[QUOTA_REQUESTS] = n_requests + (has_rows ? REQUESTS_PER_BREAKDOWN : 0);
	LIST_INSERT_HEAD(&connection->client_bindings, client_binding, link);
	server->n_bindings++;
	if (account_charge_all(connection->account, client_binding->charges, refusal) == 0 &&
	    !(client_binding->binding = binding_new(server->engine, n_requests)))
		refuse_no_memory(refusal);
	if (!client_binding->binding) {
		client_binding_free(client_binding);
		return NULL;
	}
	client_binding->binding->id = ++server->last_binding_id;
	client_binding->binding->charged_user = &connection->account->charged_user;
	return client_binding;
}

void client_binding_free(struct client_binding *client_binding) {
	struct connection *connection = client_binding->connection;
	account_refund_all(connection->account, client_binding->charges);
	connection->server->n_bindings--;
	if (connection->unfinished == client_binding)
		connection->unfinished = NULL;
	LIST_REMOVE(client_binding, link);
	id_map_remove(&connection->client_bindings_by_id, client_binding->id);
	binding_free(client_binding->binding);
	free(client_binding);
}

static void end_step(struct binding *binding UNUSED, int result, const struct refusal *refusal, void *context) {
	struct client_binding *client_binding = context;
	client_binding->after_step(client_binding, result < 0 ? refusal : NULL);
}

void client_binding_run(struct client_binding *client_binding, enum binding_step step, after_step_fn *after_step) {
	connection_begin_wait(client_binding->connection);
	client_binding->after_step = after_step;
	binding_run(client_binding->binding, step, end_step, client_binding);
}

void answer_done(struct client_binding *client_binding, const struct refusal *failure) {
	if (failure)
		connection_refuse(client_binding->connection, failure);
	else
		connection_reply(client_binding->connection, REPLY(DONE, done, &(Cpcd__Empty)CPCD__EMPTY__INIT), NULL, 0);
}

static void finish_release(struct client_binding *client_binding, const struct refusal *failure) {
	answer_done(client_binding, failure);
	client_binding_free(client_binding);
}

static void start_looking(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	struct connection *connection = context;
	if (!connection->held.next)
		connection->held.next = LIST_FIRST(&connection->held.bindings);
	connection_wake(connection);
}

static void look_after(struct connection *connection, uint64_t delay_ns) {
	struct timespec delay = timespec_of(connection->held.delay_ns = min_u64(delay_ns, LOOK_INTERVAL_NS));
	evtimer_add(connection->held.timer, (&(struct timeval){delay.tv_sec, delay.tv_nsec / (long)NS_PER_US}));
}

/* A daemon that is stopping, or is private, has nobody to keep accounts for. */
static bool must_keep(const struct client_binding *client_binding) {
	return !client_binding->connection->server->stops_when_empty && passed_is_held(client_binding->binding);
}

static void let_go(struct job *job) {
	passed_let_go(CONTAINER_OF(job, struct client_binding, open.job)->binding);
}

/* Neither a release nor a hang-up closes the client's descriptors, so it stays charged while anyone holds one. */
static void keep_if_held(struct job *job) {
	struct client_binding *client_binding = CONTAINER_OF(job, struct client_binding, open.job);
	struct connection *connection = client_binding->connection;
	if (!connection->held.timer)
		connection->held.timer = evtimer_new(connection->server->loop, start_looking, connection);
	if (!connection->held.timer || !must_keep(client_binding)) {
		client_binding_run(client_binding, STEP_CLOSE, finish_release);
		return;
	}
	id_map_remove(&connection->client_bindings_by_id, client_binding->id);
	LIST_REMOVE(client_binding, link);
	LIST_INSERT_HEAD(&connection->held.bindings, client_binding, link);
	look_after(connection, FIRST_LOOK_NS);
	answer_done(client_binding, NULL);
}

static void release_passed(struct client_binding *client_binding) {
	struct binding *binding = client_binding->binding;
	struct job *job = &client_binding->open.job;
	*job = (struct job){.work = let_go, .finish = keep_if_held, .line = &binding->charged_user->long_jobs};
	connection_begin_wait(client_binding->connection);
	if (binding->target.inherit && passed_fd(binding) >= 0)
		workers_submit(binding->engine->workers, job);
	else
		binding_do_job(binding, job);
}

void client_binding_release(struct client_binding *client_binding) {
	if (client_binding->is_passed)
		release_passed(client_binding);
	else
		client_binding_run(client_binding, STEP_CLOSE, finish_release);
}

static void forget(struct client_binding *client_binding, const struct refusal *failure UNUSED) {
	struct connection *connection = client_binding->connection;
	client_binding_free(client_binding);
	connection_end_wait(connection);
}

void look_at_next_held(struct connection *connection) {
	struct client_binding *client_binding = connection->held.next;
	connection->held.next = LIST_NEXT(client_binding, link);
	if (!must_keep(client_binding))
		client_binding_run(client_binding, STEP_CLOSE, forget);
	if (!connection->held.next && !LIST_EMPTY(&connection->held.bindings))
		look_after(connection, 2 * connection->held.delay_ns);
}

static void finish_withdrawal(struct client_binding *client_binding, const struct refusal *failure UNUSED) {
	struct connection *connection = client_binding->connection;
	account_log(connection->account, connection->caller.pid,
	            "a binding has ended, since the new policy does not allow it");
	connection_end_wait(connection);
}

bool withdraw_next_binding(struct connection *connection) {
	struct client_binding *client_binding;
	LIST_FOREACH (client_binding, &connection->client_bindings, link) {
		if (!client_binding->binding->sample.ended && !client_binding->is_passed &&
		    !grants_cover(connection->applicant.grants, client_binding->needed_grants)) {
			client_binding->n_rows_sent = 0;
			client_binding_run(client_binding, STEP_END, finish_withdrawal);
			return true;
		}
	}
	return false;
}

void describe_request(const struct bound_request *request, Cpcd__BoundRequest *out) {
	cpcd__bound_request__init(out);
	out->event = (char *)request->resolution.event;
	out->mode = request->resolution.mode;
	out->unit = (char *)request->resolution.unit;
	out->scale = request->resolution.scale;
}
