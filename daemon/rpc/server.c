#include "daemon/rpc/server.h"

#include "daemon/rpc/connection.h"
#include "daemon/rpc/lifeline.h"

/* Between two looks at the sockets, each user gets this much of the event loop, however many connections it has. */
#define TURN_NS (100 * NS_PER_US)

/* And this many of the workers. */
#define WAITING_CALLS_PER_USER 8

/* The largest valid call, made of the smallest parts, needs a third of this. */
#define DECODE_SPACE_SIZE ((size_t)4 * 1024 * 1024)

int server_init(struct server *server, const struct policy *policy) {
	server->policy = policy;
	server->lifeline_fd = lifeline_fd();
	TAILQ_INIT(&server->connections);
	TAILQ_INIT(&server->ready);
	server->decode_space = (struct decode_space){.bytes = malloc(DECODE_SPACE_SIZE), .size = DECODE_SPACE_SIZE};
	server->reply_bytes = malloc(FRAMING_HEADER_SIZE + REPLY_SIZE_MAX);
	return server->decode_space.bytes && server->reply_bytes ? 0 : -ENOMEM;
}

void server_clear(struct server *server) {
	quotas_clear(&server->quotas);
	free(server->decode_space.bytes);
	free(server->reply_bytes);
}

/* Gives whether a connection is left that could go on at once. */
static bool serve_round(struct server *server) {
	bool has_more = false;
	server->round++;
	for (size_t n_left = server->n_ready; n_left--;) {
		struct connection *connection = TAILQ_FIRST(&server->ready);
		struct account *account = connection->account;
		TAILQ_REMOVE(&server->ready, connection, ready_link);
		if (account->round != server->round) {
			account->round = server->round;
			account->spent_ns = 0;
		}
		bool has_workers = account->n_waiting_calls < WAITING_CALLS_PER_USER;
		if (!has_workers || account->spent_ns >= TURN_NS) {
			TAILQ_INSERT_TAIL(&server->ready, connection, ready_link);
			has_more |= has_workers;
			continue;
		}
		size_t n_others = --server->n_ready;
		connection->is_ready = false;
		uint64_t started_ns = n_left ? monotonic_ns() : 0;
		connection_serve(connection);
		if (n_left)
			account->spent_ns += monotonic_ns() - started_ns;
		has_more |= server->n_ready > n_others;
	}
	return has_more;
}

void server_run(struct server *server) {
	bool has_more = true;
	while (server->n_clients || !server->stops_when_empty) {
		event_base_loop(server->loop, EVLOOP_ONCE | (has_more ? EVLOOP_NONBLOCK : 0));
		has_more = serve_round(server);
	}
}

void server_stop(struct server *server) {
	server->stops_when_empty = true;
	struct connection *connection;
	TAILQ_FOREACH (connection, &server->connections, link)
		connection_hang_up(connection);
}

void server_apply_policy(struct server *server) {
	struct connection *connection;
	TAILQ_FOREACH (connection, &server->connections, link) {
		connection->has_new_grants = true;
		connection_wake(connection);
	}
}
