/* The calls that name a binding: sample, enable, disable, restart and release. It passes explain on. */
#include <inttypes.h>

#include "daemon/rpc/calls/calls.h"
#include "proto/spec.h"
#include "proto/util/id_map.h"

/* The most that a reading and the rest of a row take on the wire. */
#define READING_SIZE_MAX 84
#define ROW_SIZE_MAX 62
#define ROWS_PAGE_SIZE ((size_t)192 * 1024)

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
		row->made_ns = first[i].lifetime.made_ns;
		row->removed_ns = first[i].lifetime.removed_ns;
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

static int send_sample(struct client_binding *client_binding, bool with_totals, struct refusal *refusal) {
	struct connection *connection = client_binding->connection;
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
	connection_reply(connection, REPLY(SAMPLE, sample, &message), NULL, 0);
	free(rows);
	return 0;
}

static void answer_sample(struct client_binding *client_binding, const struct refusal *failure) {
	struct refusal refusal;
	if (!failure)
		client_binding->n_rows_sent = 0;
	if (failure || send_sample(client_binding, true, &refusal) < 0)
		connection_refuse(client_binding->connection, failure ? failure : &refusal);
}

static int restart(struct client_binding *client_binding, uint64_t period, struct refusal *refusal) {
	struct binding *binding = client_binding->binding;
	if (!binding->overflow.period || !period || period > INT64_MAX)
		return refuse(refusal, REQ_INVALID_FLAGS,
		              "a restart needs a binding with an overflow notice, and a period from 1 to 2^63-1");
	binding->overflow.period = period;
	client_binding_run(client_binding, STEP_RESTART, answer_done);
	return 0;
}

int call_on_binding(struct connection *connection, const Cpcd__Call *call, struct refusal *refusal) {
	/* All the other bodies are a BindingId, in one union. */
	uint64_t id = call->body_case == CPCD__CALL__BODY_RESTART ? call->restart->binding : call->sample->binding;
	struct client_binding *client_binding = id_map_find(&connection->client_bindings_by_id, id);
	if (!client_binding)
		return refuse(refusal, NO_SUCH_BINDING, "this connection has no binding %" PRIu64 "; bind first", id);
	switch (call->body_case) {
	case CPCD__CALL__BODY_SAMPLE:
		/* An ended binding has no new rows, so it must not send its last ones twice. */
		if (client_binding->binding->sample.ended)
			return send_sample(client_binding, true, refusal);
		client_binding->binding->asked_ns = connection->sent_by_ns;
		client_binding_run(client_binding, STEP_SAMPLE, answer_sample);
		return 0;
	case CPCD__CALL__BODY_MORE_ROWS:
		return send_sample(client_binding, false, refusal);
	case CPCD__CALL__BODY_RESTART:
		return restart(client_binding, call->restart->period, refusal);
	case CPCD__CALL__BODY_EXPLAIN:
		call_explain(connection, client_binding->binding);
		return 0;
	case CPCD__CALL__BODY_RELEASE:
		client_binding_release(client_binding);
		return 0;
	default:
		client_binding_run(client_binding, call->body_case == CPCD__CALL__BODY_ENABLE ? STEP_ENABLE : STEP_DISABLE,
		                   answer_done);
		return 0;
	}
}
