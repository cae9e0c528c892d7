#include "client/cpcctl/connection.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "build_config.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/signals.h"

/* After Ctrl-C the daemon may be silent for this long in all, since the last sample is still wanted. */
#define GRACE_S 2

static const char *chosen_socket;
static bool chose_standalone;
static bool is_shared;
static char *private_socket; /* in a directory of its own */
static pid_t private_daemon;
static unsigned grace_used_s;

void connection_choose(const char *socket_path, bool standalone) {
	chosen_socket = socket_path;
	chose_standalone = standalone;
}

bool connection_is_standalone(void) {
	return chose_standalone;
}

void connection_share(void) {
	is_shared = true;
}

const char *connection_socket(void) {
	return private_socket ? private_socket : chosen_socket;
}

/* The directory keeps other users out. */
static int choose_private_socket(void) {
	const char *parent = getenv("TMPDIR");
	char *path = NULL;
	append_text(&path, "", "%s/cpcd-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
	int r =
		mkdtemp(path) ? 0 : fail(-EIO, "cannot make %s for a private daemon: %s; set TMPDIR", path, strerror(errno));
	if (r == 0)
		append_text(&private_socket, "", "%s/socket", path);
	free(path);
	return r;
}

static void remove_private_socket(void) {
	if (!private_socket)
		return;
	unlink(private_socket);
	rmdir(dirname(private_socket));
	free(private_socket);
	private_socket = NULL;
}

/* Prefers the daemon that was installed or built together with this program. */
static int find_daemon(char *path, size_t size) {
	static const char *const neighbours[] = {"cpcd", "../../daemon/cpcd"};
	char self[PATH_MAX] = "";
	const char *slash = readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 ? strrchr(self, '/') : NULL;
	/* Above an installed program there may be directories that anyone can write, such as /tmp. */
	bool in_build_tree = strstr(self, "/client/cpcctl/cpcctl") != NULL;
	for (size_t i = 0; slash && i < (in_build_tree ? 2U : 1U); i++) {
		snprintf(path, size, "%.*s/%s", (int)(slash - self), self, neighbours[i]);
		if (access(path, X_OK) == 0)
			return 0;
	}
	snprintf(path, size, "%s/cpcd", CPCD_BINDIR);
	if (access(path, X_OK) < 0)
		return fail(-ENOENT, "--standalone needs cpcd, which is neither beside cpcctl nor in %s; install it",
		            CPCD_BINDIR);
	return 0;
}

/* The daemon gets a session of its own, so that a signal to our process group leaves it to give the last sample. */
int connection_serve_privately(int socket_fd, char *backend, pid_t *pid) {
	char path[PATH_MAX + 32], fd_text[16];
	int r = find_daemon(path, sizeof(path));
	if (r < 0)
		return r;
	snprintf(fd_text, sizeof(fd_text), "%d", socket_fd);
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket_fd, socket_fd); /* clears FD_CLOEXEC */
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	char *argv[] = {path,           "--private", fd_text, "--backend", backend, private_socket ? "--socket" : NULL,
	                private_socket, NULL};
	int error = posix_spawn(pid, path, &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error ? fail(-error, "cannot start %s: %s", path, strerror(error)) : 0;
}

static bool gives_up(unsigned waited_s UNUSED) {
	return signals_asked_to_end() && ++grace_used_s >= GRACE_S;
}

int connection_open(struct cpcd_client **out) {
	client_watch_waits(gives_up);
	if (!chose_standalone)
		return checked(cpcd_connect(chosen_socket, out));
	int ends[2], r = is_shared ? choose_private_socket() : 0;
	if (r < 0)
		return r;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(-EIO, "cannot make a socket for a private daemon: %s", strerror(errno));
	r = connection_serve_privately(ends[1], "auto", &private_daemon);
	close(ends[1]);
	if (r < 0) {
		close(ends[0]);
		return r;
	}
	return checked(client_adopt(ends[0], out));
}

void connection_close(struct cpcd_client *client) {
	cpcd_disconnect(client);
	/* What the command has left running may still be connected. */
	if (private_daemon > 0 && private_socket)
		kill(private_daemon, SIGTERM);
	while (private_daemon > 0 && grace_used_s < GRACE_S &&
	       !waitpid(private_daemon, NULL, signals_are_caught() ? WNOHANG : 0))
		if (!signals_wait(NULL, 0, monotonic_ns() + NS_PER_S).number)
			gives_up(1);
	private_daemon = 0;
	remove_private_socket();
}

bool has_core_pmu(const Cpcd__Description *description) {
	for (size_t i = 0; i < description->n_pmus; i++)
		if (strcmp(description->pmus[i]->kind, "core") == 0)
			return true;
	return false;
}

int listing_fetch(struct listing *listing, struct cpcd_client *client, const char *pattern, bool metrics) {
	uint32_t cursor = 0;
	do {
		Cpcd__Reply *reply;
		int r = checked(client_list(client, pattern, metrics, cursor, &reply));
		if (r < 0)
			return r;
		*APPEND(listing->pages, listing->n_pages) = reply;
		for (size_t i = 0; i < reply->listing->n_events; i++)
			*APPEND(listing->events, listing->n_events) = reply->listing->events[i];
		for (size_t i = 0; i < reply->listing->n_metrics; i++)
			*APPEND(listing->metrics, listing->n_metrics) = reply->listing->metrics[i];
		cursor = reply->listing->next;
	} while (cursor);
	return 0;
}

void listing_clear(struct listing *listing) {
	for (size_t i = 0; i < listing->n_pages; i++)
		reply_free(listing->pages[i]);
	free(listing->pages);
	free(listing->events);
	free(listing->metrics);
	*listing = (struct listing){0};
}
