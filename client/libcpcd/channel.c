#include "client/libcpcd/channel.h"

#include <poll.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "client/libcpcd/call.h"
#include "client/libcpcd/failure.h"

/* Generous sizes for a sample: on the wire, and decoded. */
#define MESSAGE_BASE_SIZE ((size_t)4096)
#define READING_WIRE_SIZE ((size_t)96)
#define READING_DECODED_SIZE ((size_t)256)
#define DECODED_SIZE_MAX (128 * REPLY_SIZE_MAX)

/* The time spent waiting for the daemon. Starts zeroed. */
struct patience {
	uint64_t waited_ns;
	uint64_t checked_at_ns;
	bool was_given_up;
};

static bool (*wait_watcher)(unsigned waited_s);

void client_watch_waits(bool (*gives_up)(unsigned waited_s)) {
	wait_watcher = gives_up;
}

/* The socket's calls give up after a second. A longer gap means that this process was stopped, and is not counted. */
static bool may_wait_again(struct patience *patience, unsigned limit_s) {
	uint64_t now = monotonic_ns();
	patience->waited_ns += min_u64(now - patience->checked_at_ns, NS_PER_S);
	patience->checked_at_ns = now;
	patience->was_given_up = wait_watcher && wait_watcher((unsigned)(patience->waited_ns / NS_PER_S));
	return !patience->was_given_up && patience->waited_ns < limit_s * NS_PER_S;
}

static int limit_waits(int fd) {
	struct timeval limit = {.tv_sec = 1};
	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return -errno;
	return 0;
}

static int fail_dial(const char *path, int error) {
	switch (error) {
	case ENOENT:
	case ECONNREFUSED:
		return fail(error,
		            "no cpcd is listening at %s: start the service ('sudo systemctl start cpcd'), name its socket in "
		            "CPCD_SOCKET, or run 'cpcctl --standalone', which needs none",
		            path);
	case EACCES:
	case EPERM:
		return fail(error,
		            "this user may not connect to cpcd at %s: check the modes of the socket and its directories, or "
		            "run 'cpcctl --standalone'",
		            path);
	case EAGAIN:
	case EINTR:
		return fail(ETIMEDOUT, "cpcd at %s accepts no connection; see 'systemctl status cpcd'", path);
	default:
		return fail(error, "cannot connect to cpcd at %s (%s); check the path, or run 'cpcctl --standalone'", path,
		            strerror(error));
	}
}

int channel_dial(const char *path, unsigned patience_s) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	size_t length = strlen(path);
	if (!length || length >= sizeof(address.sun_path))
		return fail(length ? ENAMETOOLONG : EINVAL, "the path of a socket has 1 to %zu bytes, unlike '%.200s'",
		            sizeof(address.sun_path) - 1, path);
	memcpy(address.sun_path, path, length + 1);

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return fail_dial(path, errno);
	struct patience patience = {0};
	int r = limit_waits(fd);
	if (r == 0) {
		do
			r = connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : 0;
		while ((r == -EAGAIN || r == -EINTR) && may_wait_again(&patience, patience_s));
	}
	if (r < 0) {
		close(fd);
		return fail_dial(path, -r);
	}
	return fd;
}

int channel_init(struct channel *channel, int socket_fd, unsigned patience_s) {
	*channel = (struct channel){.fd = socket_fd, .patience_s = patience_s};
	int r = limit_waits(socket_fd);
	if (r < 0)
		return fail(-r, "the connection to cpcd is not a socket (%s)", strerror(-r));
	return channel_reserve(channel, 0);
}

void channel_finish(struct channel *channel) {
	close_fd(&channel->fd);
	if (channel->bytes)
		munmap(channel->bytes, channel->capacity);
	if (channel->space.bytes)
		munmap(channel->space.bytes, channel->space.size);
}

static int reserve_bytes(uint8_t **bytes, size_t *capacity, size_t needed) {
	if (needed <= *capacity)
		return 0;
	size_t grown = needed > 2 * *capacity ? needed : 2 * *capacity;
	void *memory = *bytes ? mremap(*bytes, *capacity, grown, MREMAP_MAYMOVE)
	                      : mmap(NULL, grown, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return fail_no_memory();
	*bytes = memory;
	*capacity = grown;
	return 0;
}

int channel_reserve(struct channel *channel, size_t n_requests) {
	int r = reserve_bytes(&channel->bytes, &channel->capacity, MESSAGE_BASE_SIZE + n_requests * READING_WIRE_SIZE);
	if (r < 0)
		return r;
	return reserve_bytes(&channel->space.bytes, &channel->space.size,
	                     MESSAGE_BASE_SIZE + n_requests * READING_DECODED_SIZE);
}

int channel_check(const struct channel *channel) {
	int error = atomic_load_explicit(&channel->broken, memory_order_relaxed);
	if (!error)
		return 0;
	if (error == ENOTCONN)
		return fail(error, "the client has been disconnected, so its bindings can only be released");
	return fail(error, "the connection to cpcd is lost, and its bindings with it: the daemon has stopped or "
	                   "restarted. Connect and bind again");
}

int channel_break(struct channel *channel, int error) {
	int intact = 0;
	atomic_compare_exchange_strong(&channel->broken, &intact, error);
	/* Unlike close(), this wakes a thread that waits, and reaches the daemon though a child holds a copy. */
	shutdown(channel->fd, SHUT_RDWR);
	return channel_check(channel);
}

int channel_probe(struct channel *channel) {
	struct pollfd hang_up = {.fd = channel->fd, .events = POLLRDHUP};
	/* Not poll(), at which a thread could be cancelled. */
	bool has_hung_up = syscall(SYS_ppoll, &hang_up, 1, &(struct timespec){0}, NULL, 0) > 0;
	return has_hung_up ? channel_break(channel, ECONNRESET) : 0;
}

int channel_reject_reply(struct channel *channel) {
	channel_break(channel, ECONNRESET);
	return fail(EPROTO, "the reply does not follow cpcd's protocol; check that the socket is cpcd's");
}

static int time_out(struct channel *channel, const struct patience *patience) {
	channel_break(channel, ECONNRESET);
	if (patience->was_given_up)
		return fail(ECANCELED, "interrupted while cpcd did not answer; see 'systemctl status cpcd'");
	return fail(ETIMEDOUT, "cpcd has not answered for %u s; see 'systemctl status cpcd'", channel->patience_s);
}

int channel_send(struct channel *channel, Cpcd__Call *call) {
	int r = channel_check(channel);
	if (r < 0)
		return r;
	call->id = ++channel->call_id;
	size_t size = framing_size(&call->base);
	if (size - FRAMING_HEADER_SIZE > CALL_SIZE_MAX)
		return fail(EMSGSIZE, "the call takes %zu bytes, and cpcd accepts %zu; split the set", size, CALL_SIZE_MAX);
	if ((r = reserve_bytes(&channel->bytes, &channel->capacity, size)) < 0)
		return r;
	framing_pack(&call->base, channel->bytes);
	channel->received = 0;

	struct patience patience = {0};
	for (size_t done = 0; done < size;) {
		ssize_t sent = framing_send(channel->fd, channel->bytes + done, size - done, NULL, 0);
		if (sent >= 0)
			done += (size_t)sent;
		else if (sent == -EPIPE || sent == -ECONNRESET)
			return 0; /* The daemon may have said why before it hung up, which receiving will show. */
		else if (sent != -EAGAIN)
			return channel_break(channel, ECONNRESET);
		else if (!may_wait_again(&patience, channel->patience_s))
			return time_out(channel, &patience);
	}
	return 0;
}

void passed_fds_close(struct passed_fds *passed) {
	while (passed->n_fds)
		close(passed->fds[--passed->n_fds]);
}

static ssize_t receive_some(struct channel *channel, int flags, struct passed_fds *passed) {
	struct iovec data = {channel->bytes + channel->received, channel->capacity - channel->received};
	if (!passed || passed->n_fds)
		return recv(channel->fd, data.iov_base, data.iov_len, flags);

	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(passed->fds))];
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	ssize_t size = recvmsg(channel->fd, &message, flags | MSG_CMSG_CLOEXEC);
	const struct cmsghdr *rights = size > 0 ? CMSG_FIRSTHDR(&message) : NULL;
	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
		passed->n_fds = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(passed->fds, CMSG_DATA(rights), passed->n_fds * sizeof(int));
	}
	return size;
}

static int receive_message(struct channel *channel, bool wait, struct passed_fds *passed) {
	struct patience patience = {0};
	for (;;) {
		if (channel->received >= FRAMING_HEADER_SIZE) {
			size_t length = framing_length(channel->bytes);
			if (length > REPLY_SIZE_MAX)
				return channel_reject_reply(channel);
			if (channel->received >= FRAMING_HEADER_SIZE + length)
				return 0;
			if (reserve_bytes(&channel->bytes, &channel->capacity, FRAMING_HEADER_SIZE + length) < 0) {
				channel_break(channel, ECONNRESET);
				return fail_no_memory();
			}
		}
		ssize_t size = receive_some(channel, wait ? 0 : MSG_DONTWAIT, passed);
		if (size > 0)
			channel->received += (size_t)size;
		else if (size == 0 || (errno != EAGAIN && errno != EINTR))
			return channel_break(channel, ECONNRESET);
		else if (!wait)
			return -EAGAIN;
		else if (!may_wait_again(&patience, channel->patience_s))
			return time_out(channel, &patience);
	}
}

static int decode_reply(struct channel *channel, const Cpcd__Reply **reply) {
	struct decode_space *space = &channel->space;
	for (;;) {
		*reply = (Cpcd__Reply *)framing_decode(&cpcd__reply__descriptor, channel->bytes + FRAMING_HEADER_SIZE,
		                                       framing_length(channel->bytes), space);
		if (*reply)
			return 0;
		if (!space->exhausted || space->size > DECODED_SIZE_MAX)
			return channel_reject_reply(channel);
		int r = reserve_bytes(&space->bytes, &space->size, 4 * space->size);
		if (r < 0)
			return r;
	}
}

int channel_receive(struct channel *channel, bool wait, struct passed_fds *passed, const Cpcd__Reply **reply) {
	int r = receive_message(channel, wait, passed);
	if (r < 0 || (r = decode_reply(channel, reply)) < 0)
		return r;
	const Cpcd__Refusal *refusal = (*reply)->body_case == CPCD__REPLY__BODY_REFUSAL ? (*reply)->refusal : NULL;
	if ((*reply)->id != channel->call_id && ((*reply)->id || !refusal))
		return channel_reject_reply(channel);
	if (!refusal)
		return 0;
	/* A refusal with no id is of the connection itself. */
	if (!(*reply)->id)
		channel_break(channel, ECONNRESET);
	refusal_fill(last_failure(), refusal->code, "%s", refusal->text);
	last_failure()->request = refusal->request;
	return refusal_result(last_failure());
}

int channel_save_reply(const struct channel *channel, struct saved_reply *saved) {
	size_t mapped = 0;
	saved->size = framing_length(channel->bytes);
	saved->bytes = saved->size <= sizeof(saved->small) ? saved->small : NULL;
	int r = saved->bytes ? 0 : reserve_bytes(&saved->bytes, &mapped, saved->size);
	if (r == 0)
		memcpy(saved->bytes, channel->bytes + FRAMING_HEADER_SIZE, saved->size);
	return r;
}

int saved_reply_open(struct saved_reply *saved, Cpcd__Reply **reply) {
	*reply = cpcd__reply__unpack(NULL, saved->size, saved->bytes);
	if (saved->bytes != saved->small)
		munmap(saved->bytes, saved->size);
	return *reply ? 0 : fail_no_memory();
}
