#include "daemon/rpc/server.h"

#include "daemon/rpc/dispatch.h"
#include "daemon/rpc/lifeline.h"

/* Of the workers, however many connections the user has. */
#define WAITING_CALLS_PER_USER 8

#define LINGER_S 2

/* The largest valid call, made of the smallest parts, needs a third of this. */
#define DECODE_SPACE_SIZE ((size_t)4 * 1024 * 1024)

static void end_wait_for_sockets(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED) {
}

int server_init(struct server *server, const struct policy *policy) {
	server->policy = policy;
	server->lifeline_fd = lifeline_fd();
	TAILQ_INIT(&server->connections);
	TAILQ_INIT(&server->ready);
	server->decode_space = (struct decode_space){.bytes = malloc(DECODE_SPACE_SIZE), .size = DECODE_SPACE_SIZE};
	server->reply_bytes = malloc(FRAMING_HEADER_SIZE + REPLY_SIZE_MAX);
	server->debt_timer = evtimer_new(server->loop, end_wait_for_sockets, NULL);
	return server->decode_space.bytes && server->reply_bytes && server->debt_timer ? 0 : -ENOMEM;
}

void server_clear(struct server *server) {
	quotas_clear(&server->quotas);
	free(server->decode_space.bytes);
	free(server->reply_bytes);
	if (server->debt_timer)
		event_free(server->debt_timer);
}

/* When the user's next call may be served, unless a worker has to finish first. */
static uint64_t find_due_ns(const struct server *server, const struct account *account) {
	if (account->n_waiting_calls >= WAITING_CALLS_PER_USER)
		return NO_DEADLINE;
	return loop_share_due_ns(&account->loop_share, &server->users, account->charged_user.uid);
}

/* Gives whether a connection is left that could go on at once. */
static bool serve_round(struct server *server) {
	uint64_t now_ns = monotonic_ns(), next_ns = NO_DEADLINE;
	server->users.round++;
	for (size_t n_left = server->n_ready; n_left--;) {
		struct connection *connection = TAILQ_FIRST(&server->ready);
		struct account *account = connection->account;
		TAILQ_REMOVE(&server->ready, connection, ready_link);
		uint64_t due_ns = find_due_ns(server, account);
		if (due_ns > now_ns || loop_share_has_had_turn(&account->loop_share, &server->users)) {
			TAILQ_INSERT_TAIL(&server->ready, connection, ready_link);
			next_ns = min_u64(next_ns, due_ns);
			continue;
		}
		size_t n_others = --server->n_ready;
		dispatch_turn(connection);
		uint64_t start_ns = now_ns;
		now_ns = monotonic_ns();
		loop_share_spend(&account->loop_share, &server->users, account->charged_user.uid, start_ns, now_ns);
		if (server->n_ready > n_others)
			next_ns = 0;
	}
	if (next_ns > now_ns && next_ns != NO_DEADLINE) {
		struct timespec left = timespec_of(next_ns - now_ns + NS_PER_US);
		evtimer_add(server->debt_timer, (&(struct timeval){left.tv_sec, left.tv_nsec / (long)NS_PER_US}));
	}
	return next_ns <= now_ns;
}

void server_run(struct server *server) {
	bool has_more = true;
	while (server->n_clients || server->is_reading_tables || !server->stops_when_empty) {
		event_base_loop(server->loop, EVLOOP_ONCE | (has_more ? EVLOOP_NONBLOCK : 0));
		if ((has_more = serve_round(server)) && server->users.others_until_ns > monotonic_ns())
			give_way();
	}
}

static void end_lingering(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	struct server *server = context;
	struct connection *connection;
	TAILQ_FOREACH (connection, &server->connections, link)
		connection_hang_up(connection);
}

void server_stop(struct server *server) {
	server->stops_when_empty = true;
	struct timeval delay = {.tv_sec = LINGER_S};
	bool can_wait = event_base_once(server->loop, -1, EV_TIMEOUT, end_lingering, server, &delay) == 0;
	struct connection *connection;
	TAILQ_FOREACH (connection, &server->connections, link)
		if (!connection->lingers || !can_wait)
			connection_hang_up(connection);
}

void server_apply_policy(struct server *server) {
	struct connection *connection;
	TAILQ_FOREACH (connection, &server->connections, link) {
		connection->has_new_grants = true;
		connection_wake(connection);
	}
}
