#include "tests/fuzz/session.h"

#include <sys/socket.h>

#include "daemon/rpc/connection.h"

void session_start_server(struct server *server, struct pcbe *pcbe, const char *processor,
                          const struct policy *policy) {
	struct catalog_config config = {.pmus = &pcbe->pmus, .processor = processor, .event_tables = fuzz_directory()};
	struct refusal refusal;
	REQUIRE(catalog_new(&config, &pcbe->catalog, &refusal) == 0);
	server->loop = event_base_new();
	REQUIRE(server->loop && engine_new(pcbe, server->loop, &(struct reserve){0}, &server->engine) == 0);
	REQUIRE(server_init(server, policy) == 0);
	for (enum quota_kind kind = 0; kind < N_QUOTAS; kind++)
		server->quotas.limits[kind] = quota_default(kind);
	server->stops_when_empty = true;
}

size_t session_frame_hello(uint8_t *stream) {
	Cpcd__Hello hello = CPCD__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.features = (char *[]){FEATURE_DIRECT};
	hello.n_features = 1;
	Cpcd__Call call = CPCD__CALL__INIT;
	call.body_case = CPCD__CALL__BODY_HELLO;
	call.hello = &hello;
	return framing_pack(&call.base, stream);
}

static struct {
	uint8_t bytes[FRAMING_HEADER_SIZE + REPLY_SIZE_MAX];
	size_t size;
} replies;

/* Every reply must decode. */
static void take_replies(evutil_socket_t fd, short what, void *context) {
	(void)what, (void)context;
	ssize_t received;
	while ((received = read(fd, replies.bytes + replies.size, sizeof(replies.bytes) - replies.size)) > 0) {
		replies.size += (size_t)received;
		size_t size;
		while (replies.size >= (size = FRAMING_HEADER_SIZE + framing_length(replies.bytes))) {
			Cpcd__Reply *reply =
				cpcd__reply__unpack(NULL, size - FRAMING_HEADER_SIZE, replies.bytes + FRAMING_HEADER_SIZE);
			REQUIRE(reply && reply->body_case != CPCD__REPLY__BODY__NOT_SET);
			cpcd__reply__free_unpacked(reply, NULL);
			memmove(replies.bytes, replies.bytes + size, replies.size -= size);
		}
	}
}

void session_play(struct server *server, const uint8_t *stream, size_t size) {
	int fds[2];
	server->last_binding_id = 0;
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
	REQUIRE(write(fds[0], stream, size) == (ssize_t)size);
	shutdown(fds[0], SHUT_WR);

	struct event *reader = event_new(server->loop, fds[0], EV_READ | EV_PERSIST, take_replies, NULL);
	REQUIRE(reader && event_add(reader, NULL) == 0);
	connection_admit(server, fds[1]);
	server_run(server);
	take_replies(fds[0], 0, NULL);
	event_free(reader);
	close(fds[0]);

	REQUIRE(replies.size == 0 && server->n_bindings == 0);
	struct account *account;
	LIST_FOREACH (account, &server->quotas.accounts, link)
		for (size_t kind = 0; kind < N_QUOTAS; kind++)
			REQUIRE(account->used[kind] == 0);
}
