#include "client/preload/link.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "build_config.h"
#include "client/libcpcd/client.h"
#include "client/libcpcd/failure.h"

#define PATIENCE_S 20

/* Our descriptors go near the top of the numbers that select() takes, so that the program gets those that it expects.
 */
#define HIGH_FD 1024
#define HIGH_FD_ROOM 32

static int exchange(struct link *link, Cpcd__Call *call, Cpcd__Reply__BodyCase answer, struct passed_fds *passed,
                    const Cpcd__Reply **reply) {
	int r = channel_send(&link->channel, call);
	if (r < 0 || (r = channel_receive(&link->channel, true, passed, reply)) < 0)
		return r;
	return (*reply)->body_case == answer ? 0 : channel_reject_reply(&link->channel);
}

static ino_t socket_inode(int fd) {
	struct stat file;
	return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

bool link_is_intact(const struct link *link) {
	return link->inode && socket_inode(link->channel.fd) == link->inode;
}

int move_out_of_the_way(int fd) {
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	uint64_t top = min_u64(limit.rlim_cur, HIGH_FD);
	int moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)max_u64(excess(top, HIGH_FD_ROOM), top / 2));
	if (moved < 0)
		return fd;
	close(fd);
	return moved;
}

void link_close(struct link *link) {
	if (!link_is_intact(link))
		link->channel.fd = -1;
	channel_finish(&link->channel);
	*link = (struct link){0};
}

static int greet(struct link *link, int socket_fd) {
	Cpcd__Hello hello = CPCD__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.features = (char *[]){FEATURE_DIRECT};
	hello.n_features = 1;
	const Cpcd__Reply *reply;
	link->inode = socket_inode(socket_fd);
	int r = channel_init(&link->channel, move_out_of_the_way(socket_fd), PATIENCE_S);
	if (r == 0)
		r = exchange(link, &(Cpcd__Call)CALL(HELLO, hello, &hello), CPCD__REPLY__BODY_WELCOME, NULL, &reply);
	if (r < 0)
		link_close(link);
	return r;
}

int link_connect(struct link *link, const char *socket_path) {
	const char *chosen = socket_path ? socket_path : secure_getenv("CPCD_SOCKET");
	int fd = channel_dial(chosen && *chosen ? chosen : CPCD_DEFAULT_SOCKET, PATIENCE_S);
	return fd < 0 ? fd : greet(link, fd);
}

static int as_the_kernel_would(int error) {
	switch (last_failure()->code) {
	case CPCD__CODE__OVER_QUOTA:
		return -EMFILE;
	case CPCD__CODE__DEVICE_FAULT:
	case CPCD__CODE__BAD_CALL:
		return -EOPNOTSUPP;
	default:
		return error;
	}
}

int link_open(struct link *link, Cpcd__Open *call, uint64_t *binding) {
	struct passed_fds passed = {.n_fds = 0};
	const Cpcd__Reply *reply;
	int r = exchange(link, &(Cpcd__Call)CALL(OPEN, open, call), CPCD__REPLY__BODY_OPENED, &passed, &reply);
	if (r < 0) {
		passed_fds_close(&passed);
		return as_the_kernel_would(r);
	}
	int error = (int)reply->opened->error;
	*binding = reply->opened->binding;
	if (passed.n_fds == 1 && !error)
		return passed.fds[0];
	passed_fds_close(&passed);
	if (error) {
		refusal_fill(last_failure(), CPCD__CODE__INVALID_EVENT, "the kernel rejects the counter (errno %d)", error);
		return as_negative(error);
	}
	link_release(link, *binding);
	return fail(EMFILE, "the program has no room for another descriptor; raise its limit ('ulimit -n')");
}

void link_release(struct link *link, uint64_t binding) {
	Cpcd__BindingId id = CPCD__BINDING_ID__INIT;
	id.binding = binding;
	const Cpcd__Reply *reply;
	exchange(link, &(Cpcd__Call)CALL(RELEASE, release, &id), CPCD__REPLY__BODY_DONE, NULL, &reply);
}

int link_describe(struct link *link, const Cpcd__Description **description) {
	Cpcd__Empty empty = CPCD__EMPTY__INIT;
	const Cpcd__Reply *reply;
	int r = exchange(link, &(Cpcd__Call)CALL(DESCRIBE, describe, &empty), CPCD__REPLY__BODY_DESCRIPTION, NULL, &reply);
	if (r == 0)
		*description = reply->description;
	return r;
}
