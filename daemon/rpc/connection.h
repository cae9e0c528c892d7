/* One client's socket. It has one call under way, and nothing more is read from it until the reply has gone. */
#pragma once

#include "daemon/rpc/server_state.h"

struct buffer {
	uint8_t *bytes;
	size_t start;
	size_t end;
	size_t capacity; /* charged to the account */
};

struct connection {
	struct server *server;
	struct account *account;
	struct caller caller;
	struct applicant applicant;
	LIST_HEAD(, client_binding) client_bindings;
	void *client_bindings_by_id;
	/* Passed counters that were released, but are still open somewhere. They keep the connection after its hang-up. */
	struct {
		LIST_HEAD(, client_binding) bindings;
		struct client_binding *next; /* to look at; NULL between two looks */
		struct event *timer;
		uint64_t delay_ns;
	} held;

	int fd; /* -1 once it has hung up */
	struct event *readable;
	struct event *writable;
	bool is_listening; /* `readable` is added */
	bool may_read;
	uint64_t readable_ns; /* since when */
	uint64_t received_ns;
	uint64_t sent_by_ns; /* the first call in the input had been sent by then */
	struct buffer input;
	struct buffer output;

	bool has_said_hello;
	bool takes_fds;
	bool lingers; /* it outlasts the daemon's stop for a moment */
	bool has_new_grants;
	bool is_ready; /* it is queued for a turn, or is having one */

	/* The call that is under way. */
	uint64_t call_id;
	bool is_waiting;
	bool awaits_tables;                /* it stays in the input, and is dispatched again */
	struct client_binding *unfinished; /* the same, for a bind that has names left to resolve */
	struct refusal failure;            /* of a bind or an open, while what it opened is being closed */

	TAILQ_ENTRY(connection) link;
	TAILQ_ENTRY(connection) ready_link;
};

/* Takes over a connected socket, or refuses it and closes it. */
void connection_admit(struct server *server, int socket_fd);

/* It must have hung up, and have no bindings. */
void connection_free(struct connection *connection);

/* Whether all that is left of it are passed counters that someone holds. */
static inline bool connection_is_only_held(const struct connection *connection) {
	return connection->fd < 0 && LIST_EMPTY(&connection->client_bindings) && !LIST_EMPTY(&connection->held.bindings);
}

/* Queues it for a turn. */
void connection_wake(struct connection *connection);
void connection_end_turn(struct connection *connection);

/* The encoding of the next call, or NULL if that has not all come yet. It stays the next until it is dropped. */
const uint8_t *connection_peek_call(struct connection *connection, size_t *size);
void connection_drop_call(struct connection *connection);

/* Closes the socket. The bindings are released in the turns that follow. */
void connection_hang_up(struct connection *connection);

#define REPLY(CASE, member, message)                                                                                   \
	(&(Cpcd__Reply){.base = PROTOBUF_C_MESSAGE_INIT(&cpcd__reply__descriptor),                                         \
	                .body_case = CPCD__REPLY__BODY_##CASE,                                                             \
	                .member = (message)})

/* Each call gets exactly one of these, which also ends its wait. The last hangs up as well. */
void connection_reply(struct connection *connection, Cpcd__Reply *reply, const int *fds, size_t n_fds);
void connection_refuse(struct connection *connection, const struct refusal *refusal);
void connection_turn_away(struct connection *connection, const struct refusal *refusal);

/* Whether one caller may know of another's bindings. */
bool connection_may_see(const struct connection *viewer, const struct connection *holder);

/* Whether descriptors can go with the next reply. */
bool connection_can_pass_fds(const struct connection *connection);

/* It gets no turn between these two. Either may be called again. */
void connection_begin_wait(struct connection *connection);
void connection_end_wait(struct connection *connection);
