/* A connection's bindings once they exist: the calls that name one, and the ways that one ends. */
#include <inttypes.h>
#include <string.h>

#include "daemon/rpc/calls/calls.h"
#include "proto/spec.h"
#include "proto/util/id_map.h"

/* The most that a reading and the rest of a row take on the wire. */
#define READING_SIZE_MAX 84
#define ROW_SIZE_MAX 40
#define ROWS_PAGE_SIZE ((size_t)192 * 1024)

/* A breakdown's rows can take megabytes, so it is charged as this many more requests. */
#define REQUESTS_PER_BREAKDOWN 1024

int client_binding_new(struct connection *connection, size_t n_requests, bool has_rows, struct refusal *refusal) {
	struct server *server = connection->server;
	struct account *account = connection->account;
	size_t weight = n_requests + (has_rows ? REQUESTS_PER_BREAKDOWN : 0);
	const struct {
		enum quota_kind kind;
		size_t amount;
	} charges[] = {{QUOTA_BINDINGS, 1}, {QUOTA_REQUESTS, weight}, {QUOTA_DESCRIPTORS, 1}};
	size_t n_charged = 0;
	int r = 0;
	while (n_charged < ARRAY_SIZE(charges) &&
	       (r = account_charge(account, charges[n_charged].kind, charges[n_charged].amount, refusal)) == 0)
		n_charged++;
	uint64_t id = server->last_binding_id + 1;
	struct client_binding *client_binding =
		r == 0 ? id_map_add(&connection->client_bindings_by_id, id, sizeof(*client_binding)) : NULL;
	if (!client_binding || !(client_binding->binding = binding_new(server->engine, n_requests))) {
		id_map_remove(&connection->client_bindings_by_id, id);
		free(client_binding);
		while (n_charged--)
			account_refund(account, charges[n_charged].kind, charges[n_charged].amount);
		return r < 0 ? r : refuse_no_memory(refusal);
	}
	client_binding->n_charged_requests = weight;
	client_binding->binding->id = server->last_binding_id = id;
	client_binding->binding->charged_user = &account->charged_user;
	LIST_INSERT_HEAD(&connection->client_bindings, client_binding, link);
	server->n_bindings++;
	connection->subject = client_binding;
	return 0;
}

void client_binding_free(struct connection *connection, struct client_binding *client_binding) {
	account_refund(connection->account, QUOTA_BINDINGS, 1);
	account_refund(connection->account, QUOTA_REQUESTS, client_binding->n_charged_requests);
	account_refund(connection->account, QUOTA_DESCRIPTORS, 1);
	connection->server->n_bindings--;
	if (connection->unfinished == client_binding)
		connection->unfinished = NULL;
	LIST_REMOVE(client_binding, link);
	id_map_remove(&connection->client_bindings_by_id, client_binding->id);
	binding_free(client_binding->binding);
	free(client_binding);
}

void client_binding_run(struct connection *connection, enum binding_step step, step_done_fn *done) {
	if (!connection->is_waiting)
		connection_begin_wait(connection);
	binding_run(connection->subject->binding, step, done, connection);
}

static void answer_done(struct binding *binding, int result, const struct refusal *refusal, void *context) {
	(void)binding;
	Cpcd__Reply reply = CPCD__REPLY__INIT;
	reply.body_case = CPCD__REPLY__BODY_DONE;
	reply.done = &(Cpcd__Empty)CPCD__EMPTY__INIT;
	if (result < 0)
		connection_refuse(context, refusal);
	else
		connection_reply(context, &reply, NULL, 0);
	connection_end_wait(context);
}

static void finish_release(struct binding *binding, int result, const struct refusal *refusal, void *context) {
	(void)binding;
	struct connection *connection = context;
	answer_done(NULL, result, refusal, connection);
	client_binding_free(connection, connection->subject);
}

void client_binding_release(struct connection *connection, struct client_binding *client_binding) {
	connection->subject = client_binding;
	client_binding_run(connection, STEP_CLOSE, finish_release);
}

static void finish_withdrawal(struct binding *binding, int result, const struct refusal *refusal, void *context) {
	(void)binding;
	(void)result;
	(void)refusal;
	struct connection *connection = context;
	account_log(connection->account, connection->caller.pid,
	            "a binding has ended, since the new policy does not allow it");
	connection_end_wait(connection);
}

bool withdraw_next_binding(struct connection *connection) {
	struct client_binding *client_binding;
	LIST_FOREACH (client_binding, &connection->client_bindings, link) {
		if (!client_binding->binding->sample.ended &&
		    !grants_cover(connection->applicant.grants, client_binding->needed_grants)) {
			connection->subject = client_binding;
			client_binding->n_rows_sent = 0;
			client_binding_run(connection, STEP_END, finish_withdrawal);
			return true;
		}
	}
	return false;
}

static void fill_readings(const struct tally *tallies, size_t n, Cpcd__Reading *readings, Cpcd__Reading **pointers) {
	for (size_t i = 0; i < n; i++) {
		tally_to_reading(&tallies[i], &readings[i]);
		pointers[i] = &readings[i];
	}
}

/* Puts the next page of rows into a message, in one block that the caller frees. */
static void *add_rows(struct client_binding *client_binding, Cpcd__Sample *message) {
	const struct sample *sample = &client_binding->binding->sample;
	const struct row *first = sample->rows + client_binding->n_rows_sent;
	size_t n_left = sample->n_rows - client_binding->n_rows_sent, n_rows = 0, n = sample->n_requests;
	for (size_t size = 0; n_rows < n_left && size < ROWS_PAGE_SIZE; n_rows++)
		size += ROW_SIZE_MAX + n * READING_SIZE_MAX + (first[n_rows].name ? strlen(first[n_rows].name) : 0);
	Cpcd__Row *rows =
		malloc(n_rows * (sizeof(*rows) + sizeof(void *) + n * (sizeof(Cpcd__Reading) + sizeof(void *))) + 1);
	if (!rows)
		return NULL;
	Cpcd__Reading *readings = (void *)(rows + n_rows), **reading_pointers = (void *)(readings + n_rows * n);
	message->rows = (void *)(reading_pointers + n_rows * n);
	for (size_t i = 0; i < n_rows; i++) {
		Cpcd__Row *row = message->rows[i] = &rows[i];
		cpcd__row__init(row);
		row->id = first[i].id;
		row->pid = (uint32_t)first[i].pid;
		row->name = (ProtobufCBinaryData){first[i].name ? strlen(first[i].name) : 0, (uint8_t *)first[i].name};
		row->ended = first[i].ended;
		row->rest = first[i].rest;
		row->n_readings = n;
		row->readings = reading_pointers + i * n;
		fill_readings(first[i].tallies, n, readings + i * n, row->readings);
	}
	message->n_rows = n_rows;
	message->more_rows = n_rows < n_left;
	client_binding->n_rows_sent += n_rows;
	return rows;
}

static int send_sample(struct connection *connection, struct client_binding *client_binding, bool with_totals,
                       struct refusal *refusal) {
	const struct sample *sample = &client_binding->binding->sample;
	Cpcd__Reading readings[SET_REQUESTS_MAX], *pointers[SET_REQUESTS_MAX];
	Cpcd__Sample message = CPCD__SAMPLE__INIT;
	if (with_totals) {
		message.time_ns = sample->time_ns;
		message.tick = ticks_in(sample->totals[0].enabled_ns, connection->server->engine->tick_hz);
		message.ended = sample->ended;
		message.n_readings = sample->n_requests;
		message.readings = pointers;
		fill_readings(sample->totals, sample->n_requests, readings, pointers);
	}
	void *rows = NULL;
	if (client_binding->n_rows_sent < sample->n_rows && !(rows = add_rows(client_binding, &message)))
		return refuse_no_memory(refusal);
	Cpcd__Reply reply = CPCD__REPLY__INIT;
	reply.body_case = CPCD__REPLY__BODY_SAMPLE;
	reply.sample = &message;
	connection_reply(connection, &reply, NULL, 0);
	free(rows);
	return 0;
}

static void answer_sample(struct binding *binding, int result, const struct refusal *refusal, void *context) {
	(void)binding;
	struct connection *connection = context;
	struct refusal failure;
	if (result < 0) {
		connection_refuse(connection, refusal);
	} else {
		connection->subject->n_rows_sent = 0;
		if (send_sample(connection, connection->subject, true, &failure) < 0)
			connection_refuse(connection, &failure);
	}
	connection_end_wait(connection);
}

static int restart(struct connection *connection, uint64_t period, struct refusal *refusal) {
	struct binding *binding = connection->subject->binding;
	if (!binding->overflow.period || !period || period > INT64_MAX)
		return refuse(refusal, REQ_INVALID_FLAGS,
		              "a restart needs a binding with an overflow notice, and a period from 1 to 2^63-1");
	binding->overflow.period = period;
	client_binding_run(connection, STEP_RESTART, answer_done);
	return 0;
}

int call_on_binding(struct connection *connection, const Cpcd__Call *call, struct refusal *refusal) {
	/* All the other bodies are a BindingId, in one union. */
	uint64_t id = call->body_case == CPCD__CALL__BODY_RESTART ? call->restart->binding : call->sample->binding;
	struct client_binding *client_binding = connection->subject = id_map_find(&connection->client_bindings_by_id, id);
	if (!client_binding)
		return refuse(refusal, NO_SUCH_BINDING, "this connection has no binding %" PRIu64 "; bind first", id);
	switch (call->body_case) {
	case CPCD__CALL__BODY_SAMPLE:
		/* An ended binding has no new rows, so it must not send its last ones twice. */
		if (client_binding->binding->sample.ended)
			return send_sample(connection, client_binding, true, refusal);
		client_binding->binding->asked_ns = connection->sent_by_ns;
		client_binding_run(connection, STEP_SAMPLE, answer_sample);
		return 0;
	case CPCD__CALL__BODY_MORE_ROWS:
		return send_sample(connection, client_binding, false, refusal);
	case CPCD__CALL__BODY_RESTART:
		return restart(connection, call->restart->period, refusal);
	case CPCD__CALL__BODY_EXPLAIN:
		return call_explain(connection, client_binding->binding);
	case CPCD__CALL__BODY_RELEASE:
		client_binding_release(connection, client_binding);
		return 0;
	default:
		client_binding_run(connection, call->body_case == CPCD__CALL__BODY_ENABLE ? STEP_ENABLE : STEP_DISABLE,
		                   answer_done);
		return 0;
	}
}
