#include "client/preload/counters.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "client/libcpcd/failure.h"
#include "client/preload/link.h"

/* A counter with a higher descriptor works too, but cannot lead a group. */
#define FD_LIMIT 65536

/* A counter that ran for less of its time than this has taken turns. */
#define WHOLE_SHARE 0.999

struct counter {
	_Atomic uint64_t id; /* the kernel's, which tells whether the descriptor is still this counter; 0 for none */
	uint64_t binding;    /* 0 once its link is gone */
	pid_t opener;
	bool expects_no_turns;
	/* An inherited counter has no page that shows its times, so a hidden member of its group reads them. */
	int timer_fd;
	uint64_t timer_id;
};

/* In memory that the kernel clears in a child, however that was forked. */
struct process {
	pthread_mutex_t lock;
	_Atomic pid_t pid;
	uid_t uid; /* as the daemon knows it */
	bool has_told_of_turns;
	struct refusal told;   /* the latest that the user has been told of */
	struct refusal untold; /* of the latest open */
	_Atomic unsigned fd_limit;
	struct counter counters[FD_LIMIT];
};

static struct process *_Atomic the_process;
static struct link daemon_link;
static _Atomic int link_fd = -1; /* for a look without the lock */

/* While it is set, what this thread closes is the library's own. */
static _Thread_local bool is_inside __attribute__((tls_model("initial-exec")));

struct entry {
	struct process *process;
	sigset_t mask;
	int cancel_state;
	int saved_errno;
};

static void PRINTF_LIKE(1) tell(const char *format, ...) {
	char line[sizeof(struct refusal) + 64] = "cpcctl exec: ";
	size_t length = strlen(line);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line + length, sizeof(line) - length - 1, format, arguments);
	va_end(arguments);
	length = strlen(line);
	line[length++] = '\n';
	while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR)
		continue;
}

/* Else the daemon would not see the parent's end. Another thread may have been changing the link's buffers. */
static void drop_parents_link(void) {
	int saved_errno = errno;
	link_fd = -1;
	if (link_is_intact(&daemon_link))
		close(daemon_link.channel.fd);
	daemon_link = (struct link){0};
	errno = saved_errno;
}

void counters_init(void) {
	pthread_atfork(NULL, NULL, drop_parents_link);
}

static struct process *make_process(void) {
	struct process *none = NULL, *process = the_process;
	if (process)
		return process;
	process = mmap(NULL, sizeof(*process), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (process == MAP_FAILED)
		return NULL;
	if (madvise(process, sizeof(*process), MADV_WIPEONFORK) < 0 ||
	    !atomic_compare_exchange_strong(&the_process, &none, process))
		munmap(process, sizeof(*process));
	return the_process;
}

/* Fails in a child of vfork(), which has its parent's memory and descriptors of its own. */
static bool enter(struct entry *entry, struct process *process) {
	pid_t pid = getpid(), owner = process ? process->pid : 0;
	if (!process || is_inside || (owner && owner != pid && owner == getppid()))
		return false;
	entry->process = process;
	entry->saved_errno = errno;
	sigset_t blocked;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSYS); /* a seccomp filter's, whose handler may stand in for a system call */
	sigdelset(&blocked, SIGSEGV);
	pthread_sigmask(SIG_BLOCK, &blocked, &entry->mask);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &entry->cancel_state);
	is_inside = true;
	pthread_mutex_lock(&process->lock);
	if (process->pid != pid)
		drop_parents_link();
	process->pid = pid;
	return true;
}

static void leave(const struct entry *entry) {
	link_fd = daemon_link.inode ? daemon_link.channel.fd : -1;
	pthread_mutex_unlock(&entry->process->lock);
	is_inside = false;
	pthread_setcancelstate(entry->cancel_state, NULL);
	pthread_sigmask(SIG_SETMASK, &entry->mask, NULL);
	errno = entry->saved_errno;
}

/* 0 if it is no counter. */
static uint64_t id_of(int fd) {
	uint64_t id = 0;
	return ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0 ? id : 0;
}

static bool is_open(const struct process *process, unsigned fd) {
	return process->counters[fd].id && process->counters[fd].id == id_of((int)fd);
}

static bool has_timer(const struct counter *counter) {
	return counter->timer_id && counter->timer_id == id_of(counter->timer_fd);
}

static void release(struct process *process, struct counter *counter) {
	if (counter->id && has_timer(counter)) {
		close(counter->timer_fd);
		release(process, &process->counters[counter->timer_fd]);
	}
	counter->timer_id = 0;
	if (counter->id && counter->binding && link_is_intact(&daemon_link))
		link_release(&daemon_link, counter->binding);
	counter->id = 0;
}

/* Gives whether there were any. */
static bool release_closed(struct process *process, unsigned first, unsigned last) {
	bool has_released = false;
	for (unsigned fd = first; fd <= last && fd < process->fd_limit; fd++) {
		if (process->counters[fd].id && !is_open(process, fd)) {
			release(process, &process->counters[fd]);
			has_released = true;
		}
	}
	return has_released;
}

/* The counters of an earlier link count on. */
static int connect_if_needed(struct process *process) {
	if (link_is_intact(&daemon_link) && process->uid == geteuid() && channel_check(&daemon_link.channel) == 0 &&
	    channel_probe(&daemon_link.channel) == 0)
		return 0;
	link_close(&daemon_link);
	for (unsigned fd = 0; fd < process->fd_limit; fd++)
		if (process->counters[fd].binding)
			process->counters[fd].binding = 0;
	process->uid = geteuid();
	return link_connect(&daemon_link, NULL);
}

/* By its id, so that a duplicate of the leader's descriptor serves as well. */
static int find_leader(const struct process *process, int leader_fd, uint64_t *binding) {
	uint64_t id = id_of(leader_fd);
	for (unsigned fd = process->fd_limit; id && fd--;)
		if (process->counters[fd].id == id && (*binding = process->counters[fd].binding))
			return 0;
	if (!id)
		return refuse(last_failure(), NO_SUCH_BINDING, "perf_event_open was given a leader that is no counter");
	return fail(EBADF, "a member can join only a leader that this process has opened, while its first descriptor is "
	                   "open and cpcd has not restarted");
}

static void remember(struct process *process, int fd, uint64_t binding, bool expects_no_turns) {
	if (fd >= FD_LIMIT) {
		link_release(&daemon_link, binding);
		return;
	}
	struct counter *counter = &process->counters[fd];
	release(process, counter);
	counter->binding = binding;
	counter->opener = gettid();
	counter->expects_no_turns = expects_no_turns;
	counter->id = id_of(fd);
	if (process->fd_limit <= (unsigned)fd)
		process->fd_limit = (unsigned)fd + 1;
}

/* It would show in a read of the whole group. Software events take no turns. */
static void add_timer(struct process *process, int leader_fd, const struct wanted *wanted) {
	if (!wanted->expects_no_turns || !wanted->counter.inherit || wanted->counter.read_format & PERF_FORMAT_GROUP ||
	    wanted->counter.type == PERF_TYPE_SOFTWARE || leader_fd >= FD_LIMIT)
		return;
	struct counter *leader = &process->counters[leader_fd];
	Cpcd__Counter timer = CPCD__COUNTER__INIT;
	timer.type = PERF_TYPE_SOFTWARE;
	timer.config = PERF_COUNT_SW_DUMMY;
	timer.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	timer.inherit = timer.exclude_kernel = true;
	timer.inherit_thread = wanted->counter.inherit_thread;
	Cpcd__Open call = wanted->call;
	call.counter = &timer;
	call.leader = leader->binding;
	uint64_t binding;
	int fd = link_open(&daemon_link, &call, &binding);
	if (fd < 0)
		return;
	leader->timer_fd = move_out_of_the_way(fd);
	remember(process, leader->timer_fd, binding, false);
	leader->timer_id = leader->timer_fd < FD_LIMIT ? id_of(leader->timer_fd) : 0;
}

static int open_wanted(struct process *process, struct wanted *wanted) {
	int r = connect_if_needed(process);
	/* A program would take ENOENT to mean that the event does not exist. */
	if (r < 0)
		return r == -EMFILE || r == -EDQUOT ? -EMFILE : -EACCES;
	if (wanted->leader_fd != -1 && (r = find_leader(process, wanted->leader_fd, &wanted->call.leader)) < 0)
		return r;
	uint64_t binding;
	int fd = link_open(&daemon_link, &wanted->call, &binding);
	if (fd == -EMFILE && release_closed(process, 0, FD_LIMIT))
		fd = link_open(&daemon_link, &wanted->call, &binding);
	if (fd < 0)
		return fd;
	remember(process, fd, binding, wanted->expects_no_turns);
	add_timer(process, fd, wanted);
	if (!wanted->closes_on_exec)
		fcntl(fd, F_SETFD, 0);
	return fd;
}

static void tell_once(struct process *process, const struct refusal *refusal) {
	if (strcmp(process->told.text, refusal->text) != 0)
		tell("%s", refusal->text);
	process->told = *refusal;
}

/* Programs try what they may be denied, and then ask for less. So a denial is told only if it is the last word. */
static void note_outcome(struct process *process, const struct refusal *refusal) {
	process->untold.code = 0;
	if (!refusal)
		return;
	const char *verbose = getenv(PRELOAD_VERBOSE_VARIABLE);
	if (verbose && *verbose) {
		tell("%s", refusal->text);
		return;
	}
	switch (refusal->code) {
	case CPCD__CODE__INVALID_EVENT:
	case CPCD__CODE__NO_SUCH_TARGET:
	case CPCD__CODE__NO_SUCH_BINDING:
	case CPCD__CODE__REQ_INVALID_FLAGS:
		break;
	case CPCD__CODE__DENIED:
	case CPCD__CODE__ATTR_REQUIRES_PRIVILEGE:
		process->untold = *refusal;
		break;
	default:
		tell_once(process, refusal);
	}
}

int counters_open(const struct arguments *arguments) {
	struct entry entry;
	struct process *process = make_process();
	if (!enter(&entry, process)) {
		errno = process ? EBUSY : ENOMEM;
		return -1;
	}
	struct wanted wanted;
	int fd = arguments_translate(arguments, &wanted);
	if (fd == 0)
		fd = open_wanted(process, &wanted);
	note_outcome(process, fd < 0 ? last_failure() : NULL);
	leave(&entry);
	if (fd < 0) {
		errno = -fd;
		return -1;
	}
	/* Last, so that it counts nothing of the way here. */
	if (wanted.leader_fd == -1 && !wanted.counter.disabled)
		ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	return fd;
}

/* Of its enabled time, whatever its read format; 1 if that cannot be told. */
static double running_share(const struct counter *counter, int fd) {
	struct {
		uint64_t count, enabled_ns, running_ns;
	} times = {0};
	size_t size = (size_t)getpagesize();
	struct perf_event_mmap_page *page = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (page != MAP_FAILED) {
		times.enabled_ns = page->time_enabled;
		times.running_ns = page->time_running;
		munmap(page, size);
	} else if (!has_timer(counter) || read(counter->timer_fd, &times, sizeof(times)) != sizeof(times)) {
		return 1;
	}
	return times.enabled_ns ? (double)times.running_ns / (double)times.enabled_ns : 1;
}

static void tell_of_turns(struct process *process, unsigned first, unsigned last) {
	for (unsigned fd = first; fd <= last && fd < process->fd_limit && !process->has_told_of_turns; fd++) {
		if (!process->counters[fd].expects_no_turns || !is_open(process, fd))
			continue;
		double share = running_share(&process->counters[fd], (int)fd);
		if ((process->has_told_of_turns = share < WHOLE_SHARE))
			tell("a counter that %.64s wanted pinned took turns with others, and ran for %d%% of its time; unless the "
			     "program scales by that, its counts are too low",
			     program_invocation_short_name, (int)(share * 100));
	}
}

static bool has_counter_among(const struct process *process, unsigned first, unsigned last) {
	for (unsigned fd = first; process && fd <= last && fd < process->fd_limit; fd++)
		if (process->counters[fd].id)
			return true;
	return false;
}

static bool is_among(int fd, unsigned first, unsigned last) {
	return fd >= 0 && (unsigned)fd >= first && (unsigned)fd <= last;
}

int counters_before_close(unsigned first, unsigned last) {
	struct entry entry;
	struct process *process = the_process;
	if (!(is_among(link_fd, first, last) || has_counter_among(process, first, last)) || !enter(&entry, process))
		return -1;
	tell_of_turns(process, first, last);
	int fd =
		link_is_intact(&daemon_link) && is_among(daemon_link.channel.fd, first, last) ? daemon_link.channel.fd : -1;
	leave(&entry);
	return fd;
}

void counters_after_close(unsigned first, unsigned last) {
	struct entry entry;
	struct process *process = the_process;
	if (!has_counter_among(process, first, last) || !enter(&entry, process))
		return;
	release_closed(process, first, last);
	leave(&entry);
}

void counters_move_link(void) {
	struct entry entry;
	if (!enter(&entry, the_process))
		return;
	if (link_is_intact(&daemon_link))
		daemon_link.channel.fd = move_out_of_the_way(daemon_link.channel.fd);
	leave(&entry);
}

void counters_switch_own(bool enabled) {
	struct entry entry;
	struct process *process = the_process;
	pid_t tid = gettid();
	if (!enter(&entry, process))
		return;
	for (unsigned fd = 0; fd < process->fd_limit; fd++)
		if (process->counters[fd].opener == tid && is_open(process, fd))
			ioctl((int)fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	leave(&entry);
}

static int paranoia_of(const Cpcd__Description *description) {
	if (!has_feature(description->grants, description->n_grants, "direct"))
		return -1;
	if (!has_feature(description->grants, description->n_grants, "kernel"))
		return 2;
	return has_feature(description->grants, description->n_grants, "cpus") ? 0 : 1;
}

int counters_paranoia(void) {
	struct entry entry;
	struct process *process = make_process();
	if (!enter(&entry, process))
		return -1;
	const Cpcd__Description *description;
	bool has_answer = connect_if_needed(process) == 0 && link_describe(&daemon_link, &description) == 0;
	if (!has_answer)
		tell_once(process, last_failure());
	int level = has_answer ? paranoia_of(description) : -1;
	leave(&entry);
	return level;
}

void counters_finish(void) {
	struct entry entry;
	struct process *process = the_process;
	if (!enter(&entry, process))
		return;
	tell_of_turns(process, 0, FD_LIMIT);
	if (process->untold.code)
		tell_once(process, &process->untold);
	leave(&entry);
}
