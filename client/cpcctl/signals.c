#include "client/cpcctl/signals.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "client/cpcctl/message.h"

static int signal_fd = -1;
static bool took_ending_signal;
static sigset_t first_mask;
static struct sigaction first_child_action;

int signals_catch(const int *also) {
	sigset_t set;
	sigemptyset(&set);
	/* A shell starts background jobs with SIGINT ignored, and scripts still end a count with it. */
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGQUIT);
	sigaddset(&set, SIGCHLD);
	struct sigaction hangup;
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	for (; also && *also; also++)
		sigaddset(&set, *also);
	signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signal_fd < 0)
		return fail(-EIO, "cannot wait for signals: %s", strerror(errno));
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &set, &first_mask);
	/* With SIGCHLD ignored, the kernel would discard the command's status. */
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &first_child_action);
	return 0;
}

void signals_restore(void) {
	if (signal_fd < 0)
		return;
	close_fd(&signal_fd);
	sigaction(SIGCHLD, &first_child_action, NULL);
	sigprocmask(SIG_SETMASK, &first_mask, NULL);
}

struct caught_signal signals_wait(struct pollfd *fds, size_t n_fds, uint64_t deadline_ns) {
	struct pollfd *all = NEW_ARRAY(struct pollfd, n_fds + 1);
	for (size_t i = 0; i < n_fds; i++)
		all[i] = (struct pollfd){.fd = fds[i].fd, .events = fds[i].events};
	all[n_fds] = (struct pollfd){.fd = signal_fd, .events = POLLIN};
	uint64_t now_ns = monotonic_ns(), left_ns = max_u64(deadline_ns, now_ns) - now_ns;
	struct timespec left = timespec_of(left_ns);
	ppoll(all, n_fds + 1, deadline_ns == NO_DEADLINE ? NULL : &left, NULL);
	for (size_t i = 0; i < n_fds; i++)
		fds[i].revents = all[i].revents;
	free(all);
	struct signalfd_siginfo info;
	if (read(signal_fd, &info, sizeof(info)) != sizeof(info))
		return (struct caught_signal){0};
	took_ending_signal |= signal_ends((int)info.ssi_signo);
	/* The kernel's SIGHUP may have gone to the session's leader alone. */
	return (struct caught_signal){(int)info.ssi_signo, info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP};
}

bool signals_are_caught(void) {
	return signal_fd >= 0;
}

bool signals_asked_to_end(void) {
	sigset_t pending;
	sigpending(&pending);
	for (int number = 1; number < NSIG; number++)
		if (signal_ends(number) && sigismember(&pending, number) == 1)
			return true;
	return took_ending_signal;
}

bool signal_ends(int number) {
	return number == SIGINT || number == SIGTERM || number == SIGQUIT || number == SIGHUP;
}
