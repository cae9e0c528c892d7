#include "daemon/rpc/connection.h"

#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "daemon/rpc/peer.h"

#define SMALL_BUFFER ((size_t)512)

static const uint64_t charges[N_QUOTAS] = {[QUOTA_CONNECTIONS] = 1, [QUOTA_DESCRIPTORS] = 1};

static void buffer_clear(struct connection *connection, struct buffer *buffer) {
	account_refund(connection->account, QUOTA_BUFFERED_BYTES, buffer->capacity);
	free(buffer->bytes);
	*buffer = (struct buffer){0};
}

static int buffer_reserve(struct connection *connection, struct buffer *buffer, size_t capacity,
                          struct refusal *refusal) {
	if (capacity <= buffer->capacity)
		return 0;
	int r = account_charge(connection->account, QUOTA_BUFFERED_BYTES, capacity - buffer->capacity, refusal);
	if (r < 0)
		return r;
	buffer->capacity = capacity;
	uint8_t *bytes = realloc(buffer->bytes, capacity);
	if (!bytes)
		return refuse_no_memory(refusal);
	buffer->bytes = bytes;
	return 0;
}

void connection_wake(struct connection *connection) {
	if (connection->is_ready || connection->is_waiting)
		return;
	connection->is_ready = true;
	connection->server->n_ready++;
	TAILQ_INSERT_TAIL(&connection->server->ready, connection, ready_link);
}

void connection_hang_up(struct connection *connection) {
	if (connection->readable)
		event_free(connection->readable);
	if (connection->writable)
		event_free(connection->writable);
	connection->readable = connection->writable = NULL;
	close_fd(&connection->fd);
	connection_wake(connection);
}

/* The size of the first call in the input, with its header, as far as is known yet. */
static size_t first_call_size(const struct buffer *input) {
	if (input->end - input->start < FRAMING_HEADER_SIZE)
		return FRAMING_HEADER_SIZE;
	return FRAMING_HEADER_SIZE + framing_length(input->bytes + input->start);
}

static bool needs_more_input(const struct buffer *input) {
	size_t size = first_call_size(input);
	return input->end - input->start < size && size <= FRAMING_HEADER_SIZE + CALL_SIZE_MAX;
}

/* Wakes the connection if it has more to do, and else waits for the client. */
static void carry_on(struct connection *connection) {
	if (connection->is_waiting)
		return;
	bool has_output = connection->output.bytes;
	bool has_input = connection->may_read || !needs_more_input(&connection->input);
	bool has_work = connection->fd >= 0 ? has_input && !has_output
	                                    : !connection_is_only_held(connection) || connection->server->stops_when_empty;
	if (has_work || connection->held.next || connection->has_new_grants) {
		connection_wake(connection);
	} else if (connection->fd >= 0 && !has_output && !connection->is_listening) {
		connection->is_listening = true;
		event_add(connection->readable, NULL);
	}
}

void connection_end_turn(struct connection *connection) {
	connection->is_ready = false;
	carry_on(connection);
}

static void note_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	struct connection *connection = context;
	/* It has sent more before its turn came; stop the loop from telling us again and again. */
	if (connection->may_read) {
		connection->is_listening = false;
		event_del(connection->readable);
	} else {
		connection->readable_ns = monotonic_ns();
	}
	connection->may_read = true;
	connection_wake(connection);
}

static void send_output(evutil_socket_t fd, short what UNUSED, void *context) {
	struct connection *connection = context;
	struct buffer *output = &connection->output;
	ssize_t sent = framing_send(fd, output->bytes + output->start, output->end - output->start, NULL, 0);
	if (sent < 0 && sent != -EAGAIN) {
		connection_hang_up(connection);
		return;
	}
	if ((output->start += sent > 0 ? (size_t)sent : 0) < output->end)
		return;
	event_del(connection->writable);
	buffer_clear(connection, output);
	carry_on(connection);
}

static void keep_output(struct connection *connection, const uint8_t *bytes, size_t size) {
	struct refusal refusal;
	if (buffer_reserve(connection, &connection->output, size, &refusal) < 0) {
		account_log(connection->account, connection->caller.pid, refusal.text);
		connection_hang_up(connection);
		return;
	}
	memcpy(connection->output.bytes, bytes, size);
	connection->output.end = size;
	event_add(connection->writable, NULL);
}

void connection_reply(struct connection *connection, Cpcd__Reply *reply, const int *fds, size_t n_fds) {
	uint8_t *bytes = connection->server->reply_bytes;
	reply->id = connection->call_id;
	/* A sample is paged by what it can take at most, and is too frequent to be measured as well as packed. */
	if (reply->body_case != CPCD__REPLY__BODY_SAMPLE &&
	    framing_size(&reply->base) > FRAMING_HEADER_SIZE + REPLY_SIZE_MAX) {
		struct refusal refusal;
		refusal_fill(&refusal, CPCD__CODE__OUT_OF_RESOURCES, "the answer is too large to send; ask for less");
		connection_refuse(connection, &refusal);
		return;
	}
	size_t size = framing_pack(&reply->base, bytes);
	ssize_t sent = connection->fd < 0 ? -EPIPE : framing_send(connection->fd, bytes, size, fds, n_fds);
	if (sent == -EAGAIN && !n_fds)
		sent = 0;
	if (sent < 0)
		connection_hang_up(connection);
	else if ((size_t)sent < size)
		keep_output(connection, bytes + sent, size - (size_t)sent);
	connection_end_wait(connection);
}

void connection_refuse(struct connection *connection, const struct refusal *refusal) {
	Cpcd__Refusal message = CPCD__REFUSAL__INIT;
	message.code = refusal->code;
	message.request = refusal->request;
	message.text = (char *)refusal->text;
	connection->server->n_refusals[refusal->code % CODE_LIMIT]++;
	switch (refusal->code) {
	case CPCD__CODE__BAD_CALL:
	case CPCD__CODE__DENIED:
	case CPCD__CODE__OVER_QUOTA:
	case CPCD__CODE__DEVICE_FAULT:
	case CPCD__CODE__OUT_OF_RESOURCES:
		account_log(connection->account, connection->caller.pid, refusal->text);
		break;
	default:
		break;
	}
	connection_reply(connection, REPLY(REFUSAL, refusal, &message), NULL, 0);
}

bool connection_may_see(const struct connection *viewer, const struct connection *holder) {
	const struct caller *a = &viewer->caller, *b = &holder->caller;
	return viewer->applicant.grants & GRANT_ANY_TASK ||
	       (a->uid == b->uid && a->user_namespace == b->user_namespace && a->pid_namespace == b->pid_namespace);
}

/* Descriptors in flight count against the sender's limit, so a client that has not read what it was sent gets none. */
bool connection_can_pass_fds(const struct connection *connection) {
	int unread;
	return connection->takes_fds && connection->fd >= 0 && ioctl(connection->fd, SIOCOUTQ, &unread) == 0 && unread <= 1;
}

void connection_begin_wait(struct connection *connection) {
	connection->account->n_waiting_calls += !connection->is_waiting;
	connection->is_waiting = true;
}

void connection_end_wait(struct connection *connection) {
	connection->account->n_waiting_calls -= connection->is_waiting;
	connection->is_waiting = false;
	carry_on(connection);
}

void connection_turn_away(struct connection *connection, const struct refusal *refusal) {
	connection_refuse(connection, refusal);
	connection_hang_up(connection);
}

static int receive(struct connection *connection, struct refusal *refusal) {
	struct buffer *input = &connection->input;
	int r = buffer_reserve(connection, input, max_u64(first_call_size(input), SMALL_BUFFER), refusal);
	if (r < 0)
		return r;
	memmove(input->bytes, input->bytes + input->start, input->end - input->start);
	input->end -= input->start;
	input->start = 0;
	ssize_t size = recv(connection->fd, input->bytes + input->end, input->capacity - input->end, 0);
	connection->received_ns = monotonic_ns();
	connection->sent_by_ns = connection->may_read ? connection->readable_ns : connection->received_ns;
	connection->may_read = false;
	if (size > 0)
		input->end += (size_t)size;
	else if (!size || (errno != EAGAIN && errno != EINTR))
		connection_hang_up(connection);
	return 0;
}

const uint8_t *connection_peek_call(struct connection *connection, size_t *size) {
	struct buffer *input = &connection->input;
	struct refusal refusal;
	connection->call_id = 0;
	int r = needs_more_input(input) ? receive(connection, &refusal) : 0;
	*size = first_call_size(input) - FRAMING_HEADER_SIZE;
	if (r == 0 && *size > CALL_SIZE_MAX)
		r = refuse(&refusal, BAD_CALL,
		           "a call of %zu bytes is over the limit of %zu; each starts with its length, in 4 big-endian bytes",
		           *size, CALL_SIZE_MAX);
	if (r < 0)
		connection_turn_away(connection, &refusal);
	return r < 0 || needs_more_input(input) ? NULL : input->bytes + input->start + FRAMING_HEADER_SIZE;
}

void connection_drop_call(struct connection *connection) {
	struct buffer *input = &connection->input;
	input->start += first_call_size(input);
	connection->sent_by_ns = connection->received_ns;
	if (input->start == input->end && input->capacity > SMALL_BUFFER)
		buffer_clear(connection, input);
}

void connection_free(struct connection *connection) {
	struct server *server = connection->server;
	TAILQ_REMOVE(&server->connections, connection, link);
	server->n_clients--;
	if (!server->n_bindings)
		workers_retire(server->engine->workers);
	if (connection->held.timer)
		event_free(connection->held.timer);
	buffer_clear(connection, &connection->input);
	buffer_clear(connection, &connection->output);
	account_refund_all(connection->account, charges);
	free(connection->caller.groups);
	free(connection);
}

void connection_admit(struct server *server, int socket_fd) {
	struct caller caller;
	struct refusal refusal, over_quota;
	int r = peer_identify(socket_fd, &caller, &refusal);
	struct connection *connection = calloc(1, sizeof(*connection));
	if (!connection || !(connection->account = quotas_account(&server->quotas, caller.charged_uid))) {
		free(caller.groups);
		free(connection);
		close(socket_fd);
		return;
	}
	bool is_over_quota = account_charge_all(connection->account, charges, &over_quota) < 0;
	connection->caller = caller;
	connection->server = server;
	connection->fd = socket_fd;
	TAILQ_INSERT_TAIL(&server->connections, connection, link);
	server->n_clients++;
	evutil_make_socket_nonblocking(socket_fd);
	connection->readable = event_new(server->loop, socket_fd, EV_READ | EV_PERSIST, note_readable, connection);
	connection->writable = event_new(server->loop, socket_fd, EV_WRITE | EV_PERSIST, send_output, connection);
	if (!connection->readable || !connection->writable) {
		connection_hang_up(connection);
	} else if (r < 0 || is_over_quota) {
		connection_turn_away(connection, r < 0 ? &refusal : &over_quota);
	} else {
		connection->applicant = (struct applicant){
			.caller = &connection->caller,
			.grants = policy_grants(server->policy, &connection->caller),
			.is_private = server->policy->is_private,
		};
		carry_on(connection);
	}
}
