#include "daemon/rpc/listener.h"

#include <libgen.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "daemon/log.h"
#include "daemon/rpc/connection.h"
#include "daemon/safe_path.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

#define ACCEPTS_PER_TURN 8
#define PAUSE_US 100000

struct listener {
	struct server *server;
	int fd;
	struct sockaddr_un address; /* empty unless the path is ours to remove */
	struct event *readable;
	struct event *resume;
	bool is_failing;
};

static void resume_accepting(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	struct listener *listener = context;
	event_add(listener->readable, NULL);
}

static void accept_clients(evutil_socket_t fd, short what UNUSED, void *context) {
	struct listener *listener = context;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int client_fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (client_fd >= 0) {
			listener->is_failing = false;
			connection_admit(listener->server, client_fd);
			continue;
		}
		if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
			return;
		if (!listener->is_failing)
			log_message(LOG_WARNING, "new clients must wait: %s", strerror(errno));
		listener->is_failing = true;
		event_del(listener->readable);
		evtimer_add(listener->resume, &(struct timeval){.tv_usec = PAUSE_US});
		return;
	}
}

static int remove_stale_socket(const struct sockaddr_un *address, struct refusal *refusal) {
	struct stat file;
	if (lstat(address->sun_path, &file) < 0)
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return refuse(refusal, DENIED, "%s exists and is not a socket; move it, or choose another path",
		              address->sun_path);
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool is_stale =
		probe >= 0 && connect(probe, (const struct sockaddr *)address, sizeof(*address)) < 0 && errno == ECONNREFUSED;
	close_fd(&probe);
	if (!is_stale)
		return refuse(refusal, DENIED, "another daemon is listening on %s; stop it, or choose another socket",
		              address->sun_path);
	unlink(address->sun_path);
	return 0;
}

static int listen_at(struct listener *listener, const char *path, struct refusal *refusal) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	if (strlen(path) >= sizeof(address.sun_path))
		return refuse(refusal, BAD_SPEC, "the socket's path is over %zu bytes long; choose a shorter one",
		              sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));
	int r = safe_path_check(path, "socket", refusal);
	if (r < 0)
		return r;
	/* Someone else may make the directory first, so look again afterwards. */
	struct sockaddr_un copy = address;
	mkdir(dirname(copy.sun_path), 0755);
	if ((r = safe_path_check(path, "socket", refusal)) < 0 || (r = remove_stale_socket(&address, refusal)) < 0)
		return r;
	listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	mode_t mask = umask(0111); /* anyone may connect; grants decide the rest */
	r = listener->fd < 0 ? -1 : bind(listener->fd, (const struct sockaddr *)&address, sizeof(address));
	umask(mask);
	if (r == 0)
		listener->address = address;
	if (r < 0 || listen(listener->fd, SOMAXCONN) < 0)
		return refuse(refusal, DENIED, "cannot listen on %s (%s); run cpcd as root, or choose another --socket", path,
		              strerror(errno));
	return 0;
}

static int open_socket(struct listener *listener, const char *path, struct refusal *refusal) {
	int n_passed = sd_listen_fds(true);
	if (n_passed <= 0)
		return listen_at(listener, path, refusal);
	if (n_passed > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true, NULL, 0) <= 0)
		return refuse(refusal, BAD_SPEC,
		              "cpcd takes exactly one Unix socket from systemd; check ListenStream= in cpcd.socket");
	listener->fd = SD_LISTEN_FDS_START;
	return 0;
}

int listener_new(struct server *server, const char *path, struct listener **out, struct refusal *refusal) {
	struct listener *listener = calloc(1, sizeof(*listener));
	if (!listener)
		return refuse_no_memory(refusal);
	listener->server = server;
	listener->fd = -1;
	int r = open_socket(listener, path, refusal);
	if (r == 0) {
		/* We never take a client's descriptors, but even dropping one can block. Linux 6.16 can turn them away. */
		setsockopt(listener->fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){0}, sizeof(int));
		evutil_make_socket_nonblocking(listener->fd);
		listener->readable = event_new(server->loop, listener->fd, EV_READ | EV_PERSIST, accept_clients, listener);
		listener->resume = evtimer_new(server->loop, resume_accepting, listener);
		if (!listener->readable || !listener->resume || event_add(listener->readable, NULL) < 0)
			r = refuse_no_memory(refusal);
	}
	if (r < 0) {
		listener_free(listener);
		return r;
	}
	*out = listener;
	return 0;
}

void listener_free(struct listener *listener) {
	if (!listener)
		return;
	if (listener->readable)
		event_free(listener->readable);
	if (listener->resume)
		event_free(listener->resume);
	if (listener->address.sun_path[0])
		unlink(listener->address.sun_path);
	close_fd(&listener->fd);
	free(listener);
}
