#include "client/libcpcd/client.h"

#include <sys/mman.h>

#include "build_config.h"
#include "client/libcpcd/failure.h"

#define PATIENCE_S 20

static _Thread_local struct {
	volatile sig_atomic_t in_call;
	bool holds_off;
	sigset_t held_off;
} this_thread;

void client_hold_off(int signal_number) {
	if (!this_thread.holds_off)
		sigemptyset(&this_thread.held_off);
	sigaddset(&this_thread.held_off, signal_number);
	this_thread.holds_off = true;
}

static int fail_forked(void) {
	return fail(ECHILD, "this handle belongs to the parent process; after fork(), connect and bind again");
}

int client_check(const struct cpcd_client *client) {
	return *client->original ? channel_check(&client->channel) : fail_forked();
}

int client_lock(struct cpcd_client *client) {
	if (!*client->original)
		return fail_forked();
	if (this_thread.in_call)
		return fail(EDEADLK, "a signal handler has interrupted a call to cpcd; block that signal around such calls");
	sigset_t mask;
	int cancel_state;
	if (this_thread.holds_off)
		pthread_sigmask(SIG_BLOCK, &this_thread.held_off, &mask);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	this_thread.in_call = true;
	pthread_mutex_lock(&client->lock);
	if (this_thread.holds_off)
		client->holder_mask = mask;
	client->holder_cancel_state = cancel_state;
	return 0;
}

void client_unlock(struct cpcd_client *client) {
	sigset_t mask = client->holder_mask;
	int cancel_state = client->holder_cancel_state;
	pthread_mutex_unlock(&client->lock);
	this_thread.in_call = false;
	pthread_setcancelstate(cancel_state, NULL);
	if (this_thread.holds_off)
		pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static Cpcd__Reply__BodyCase answer_to(const Cpcd__Call *call) {
	switch (call->body_case) {
	case CPCD__CALL__BODY_HELLO:
		return CPCD__REPLY__BODY_WELCOME;
	case CPCD__CALL__BODY_DESCRIBE:
		return CPCD__REPLY__BODY_DESCRIPTION;
	case CPCD__CALL__BODY_LIST:
		return CPCD__REPLY__BODY_LISTING;
	case CPCD__CALL__BODY_BIND:
		return CPCD__REPLY__BODY_BOUND;
	case CPCD__CALL__BODY_SAMPLE:
	case CPCD__CALL__BODY_MORE_ROWS:
		return CPCD__REPLY__BODY_SAMPLE;
	case CPCD__CALL__BODY_STATUS:
		return CPCD__REPLY__BODY_STATUS;
	case CPCD__CALL__BODY_EXPLAIN:
		return CPCD__REPLY__BODY_NOTE;
	default:
		return CPCD__REPLY__BODY_DONE;
	}
}

int client_exchange(struct cpcd_client *client, Cpcd__Call *call, struct passed_fds *passed,
                    const Cpcd__Reply **reply) {
	nowait_advance(&client->queue, true);
	int r = channel_send(&client->channel, call);
	if (r < 0 || (r = channel_receive(&client->channel, true, passed, reply)) < 0)
		return r;
	return (*reply)->body_case == answer_to(call) ? 0 : channel_reject_reply(&client->channel);
}

int client_call(struct cpcd_client *client, Cpcd__Call *call, struct passed_fds *passed, Cpcd__Reply **reply) {
	int r = client_lock(client);
	if (r < 0)
		return r;
	const Cpcd__Reply *borrowed;
	struct saved_reply saved;
	if (call->body_case == CPCD__CALL__BODY_BIND && call->bind->set)
		r = channel_reserve(&client->channel, call->bind->set->n_requests);
	if (r == 0 && (r = client_exchange(client, call, passed, &borrowed)) == 0)
		r = channel_save_reply(&client->channel, &saved);
	client_unlock(client);
	return r < 0 ? r : saved_reply_open(&saved, reply);
}

uint64_t client_tick_hz(const struct cpcd_client *client) {
	return client->tick_hz;
}

void reply_free(Cpcd__Reply *reply) {
	if (reply)
		cpcd__reply__free_unpacked(reply, NULL);
}

static void take_welcome(struct cpcd_client *client, const Cpcd__Welcome *welcome, const struct passed_fds *passed) {
	client->tick_hz = welcome->tick_hz;
	client->offers_direct = has_feature(welcome->features, welcome->n_features, FEATURE_DIRECT);
	if (passed->n_fds != 1 || !has_feature(welcome->features, welcome->n_features, FEATURE_LIFELINE))
		return;
	void *word = mmap(NULL, sizeof(*client->lifeline), PROT_READ, MAP_SHARED, passed->fds[0], 0);
	client->lifeline = word == MAP_FAILED ? NULL : word;
}

static int say_hello(struct cpcd_client *client) {
	char *features[] = {FEATURE_DIRECT, FEATURE_LIFELINE};
	Cpcd__Hello hello = CPCD__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.features = features;
	hello.n_features = ARRAY_SIZE(features);
	Cpcd__Call call = CALL(HELLO, hello, &hello);

	const Cpcd__Reply *reply;
	struct passed_fds passed = {.n_fds = 0};
	int r = client_exchange(client, &call, &passed, &reply);
	if (r == 0)
		take_welcome(client, reply->welcome, &passed);
	passed_fds_close(&passed);
	if (r == -ECONNRESET)
		return fail(ECONNRESET, "cpcd hung up without a greeting; its log says why ('journalctl -u cpcd')");
	return r;
}

/* Unlike a fork handler, this also catches clone() and _Fork(); unlike getpid(), it costs a sample nothing. */
static int mark_original(struct cpcd_client *client) {
	void *page = mmap(NULL, sizeof(bool), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return fail_no_memory();
	client->original = page;
	if (madvise(page, sizeof(bool), MADV_WIPEONFORK) < 0)
		return fail(ENOTSUP, "this kernel lacks MADV_WIPEONFORK; libcpcd needs Linux 4.14 or later");
	*client->original = true;
	return 0;
}

static int client_new(int socket_fd, unsigned patience_s, struct cpcd_client **out) {
	struct cpcd_client *client = malloc(sizeof(*client));
	if (!client) {
		close(socket_fd);
		return fail_no_memory();
	}
	*client = (struct cpcd_client){.references = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
	nowait_queue_init(&client->queue);
	int r = channel_init(&client->channel, socket_fd, patience_s);
	if (r < 0 || (r = mark_original(client)) < 0 || (r = say_hello(client)) < 0) {
		client_unref(client);
		return r;
	}
	*out = client;
	return 0;
}

int client_adopt(int socket_fd, struct cpcd_client **out) {
	return client_new(socket_fd, PATIENCE_S, out);
}

int client_connect(const char *socket_path, unsigned patience_s, struct cpcd_client **out) {
	if (!socket_path) {
		const char *chosen = secure_getenv("CPCD_SOCKET");
		socket_path = chosen && *chosen ? chosen : CPCD_DEFAULT_SOCKET;
	}
	int fd = channel_dial(socket_path, patience_s);
	return fd < 0 ? fd : client_new(fd, patience_s, out);
}

int cpcd_connect(const char *socket_path, struct cpcd_client **out) {
	return out ? client_connect(socket_path, PATIENCE_S, out) : fail_null_argument();
}

void client_unref(struct cpcd_client *client) {
	if (atomic_fetch_sub(&client->references, 1) > 1)
		return;
	nowait_queue_finish(&client->queue);
	channel_finish(&client->channel);
	if (client->original)
		munmap((void *)client->original, sizeof(bool));
	if (client->lifeline)
		munmap((void *)client->lifeline, sizeof(*client->lifeline));
	free(client);
}

void cpcd_disconnect(struct cpcd_client *client) {
	if (!client)
		return;
	struct refusal earlier = *last_failure();
	if (*client->original)
		channel_break(&client->channel, ENOTCONN);
	else
		close_fd(&client->channel.fd);
	client_unref(client);
	*last_failure() = earlier;
}
