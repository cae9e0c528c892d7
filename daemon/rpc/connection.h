/*
 * One client. It is served one call at a time, and nothing more is read from it until the reply has gone.
 *
 * A binding ends when its client releases it or hangs up, when its grant is withdrawn, and when the daemon stops.
 * All of these wait for the connection's turn, so no binding is ever in two steps at once.
 */
#pragma once

#include "daemon/rpc/server.h"

/* A binding, with what the connection knows of it. */
struct client_binding {
	uint64_t id; /* the binding's; first, for the map */
	struct binding *binding;
	unsigned needed_grants;
	size_t n_charged_requests;
	size_t n_rows_sent;
	LIST_ENTRY(client_binding) link;
};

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
	bool has_new_grants;
	bool is_waiting;    /* for the engine */
	bool awaits_tables; /* its call stays in the input */
	bool is_ready;
	uint64_t call_id;
	/* The call that is under way. */
	struct client_binding *subject;
	struct client_binding *unfinished; /* a bind that has names left to resolve. Its call stays in the input. */
	size_t n_resolved;
	bool is_dry_run;
	bool starts_disabled;
	struct job decision;
	struct refusal failure; /* of a bind, while what it opened is being closed */

	TAILQ_ENTRY(connection) link;
	TAILQ_ENTRY(connection) ready_link;
};

/* Queues it to be served. */
void connection_wake(struct connection *connection);

/* Does the next thing: a call, or a step of taking the connection apart. It may be freed. */
void connection_serve(struct connection *connection);

/* Closes the socket. The bindings are released in the turns that follow. */
void connection_hang_up(struct connection *connection);

/* Each call gets exactly one of these. */
void connection_reply(struct connection *connection, Cpcd__Reply *reply, const int *fds, size_t n_fds);
void connection_refuse(struct connection *connection, const struct refusal *refusal);

/* Whether one caller may know of another's bindings. */
bool connection_may_see(const struct connection *viewer, const struct connection *holder);

/* Whether descriptors can go with the next reply. */
bool connection_can_pass_fds(const struct connection *connection);

/* Nothing else happens to the connection between these two. */
void connection_begin_wait(struct connection *connection);
void connection_end_wait(struct connection *connection);
