/*
 * One user's watches share a log: a ring for each CPU, and a thread that empties them. So what one user's programs do
 * can neither overflow another's rings nor hold up the event loop.
 */
#include "daemon/engine/native/exec_watch.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "daemon/engine/workers.h"
#include "daemon/os/host.h"
#include "pcbe/perf/execs.h"
#include "proto/util/id_map.h"

#define SOURCES_PER_USER 16384
#define SOURCES_PER_WATCH 4096

/* Each new thread pays for a copy of each source. A lone process that is already running seldom execs. */
#define SOURCES_PER_LONE_PROCESS 64

struct exec_source {
	uint64_t id;
	int fd;
	struct exec_watch *watch;
};

struct exec_log {
	struct cpu_list cpus;
	size_t n_cpus;
	bool may_gain_cpus;
	struct execs *execs;
	struct pollfd *alarms; /* each ring's, and then the one that stops the reader */
	pthread_t reader;
	size_t n_reserved; /* sources; under the charged user's lock */

	pthread_mutex_t lock; /* also for each watch's findings */
	void *sources;
	uint64_t n_gaps;
};

static void take_exec(void *context, uint64_t id, pid_t pid) {
	const struct exec_log *log = context;
	const struct exec_source *source = id_map_find(&log->sources, id);
	if (!source)
		return;
	source->watch->findings.in_any_task = true;
	source->watch->findings.in_own_process |= pid == source->watch->pid;
}

static void lock_and_drain(struct exec_log *log) {
	pthread_mutex_lock(&log->lock);
	log->n_gaps += !execs_drain(log->execs, take_exec, log);
}

static void *read_log(void *context) {
	struct exec_log *log = context;
	while (poll(log->alarms, log->n_cpus + 1, -1) < 0 ? errno == EINTR : !log->alarms[log->n_cpus].revents) {
		lock_and_drain(log);
		pthread_mutex_unlock(&log->lock);
	}
	return NULL;
}

static void log_free(struct exec_log *log, struct charged_user *charged_user) {
	if (log->alarms)
		close_fd(&log->alarms[log->n_cpus].fd);
	execs_free(log->execs);
	charged_user->refund_descriptors(charged_user, log->n_cpus + 1);
	free(log->alarms);
	free(log);
}

static int start_reader(struct exec_log *log) {
	if (!(log->alarms = calloc(log->n_cpus + 1, sizeof(*log->alarms))))
		return -ENOMEM;
	for (size_t i = 0; i <= log->n_cpus; i++)
		log->alarms[i] = (struct pollfd){.fd = i < log->n_cpus ? execs_fd(log->execs, i) : eventfd(0, EFD_CLOEXEC),
		                                 .events = POLLIN};
	return log->alarms[log->n_cpus].fd < 0 ? -EMFILE : start_thread(&log->reader, "cpcd-execs", read_log, log);
}

static struct exec_log *log_new(struct charged_user *charged_user, const struct cpu_list *cpus) {
	struct exec_log *log = calloc(1, sizeof(*log));
	if (!log || charged_user->charge_descriptors(charged_user, cpu_list_count(cpus) + 1, &(struct refusal){0}) < 0) {
		free(log);
		return NULL;
	}
	log->cpus = *cpus;
	log->n_cpus = cpu_list_count(cpus);
	log->may_gain_cpus = log->n_cpus < host_cpu_limit();
	pthread_mutex_init(&log->lock, NULL);
	if (execs_new(cpus, &log->execs) == 0 && start_reader(log) == 0)
		return log;
	log_free(log, charged_user);
	return NULL;
}

/* Gives the number of sources, or 0. With the charged user's lock. */
static size_t reserve_sources(struct charged_user *charged_user, size_t n_threads, size_t limit) {
	struct exec_log *log = charged_user->exec_log;
	struct cpu_list cpus;
	if (log)
		cpus = log->cpus;
	else if (cpu_list_of_host("present", &cpus) < 0)
		return 0;
	size_t n = n_threads * cpu_list_count(&cpus);
	if (!n || n > limit || (log && log->n_reserved + n > SOURCES_PER_USER) ||
	    charged_user->charge_descriptors(charged_user, n, &(struct refusal){0}) < 0)
		return 0;
	if (!log && !(log = charged_user->exec_log = log_new(charged_user, &cpus))) {
		charged_user->refund_descriptors(charged_user, n);
		return 0;
	}
	log->n_reserved += n;
	return n;
}

void exec_watch_open(struct exec_watch *watch, struct charged_user *charged_user, const struct target *target,
                     size_t n_threads) {
	pthread_mutex_lock(&charged_user->exec_log_lock);
	watch->n_charged = reserve_sources(
		charged_user, n_threads, target->inherit || target->on_exec ? SOURCES_PER_WATCH : SOURCES_PER_LONE_PROCESS);
	pthread_mutex_unlock(&charged_user->exec_log_lock);
	if (!watch->n_charged)
		return;
	watch->charged_user = charged_user;
	watch->pid = target->task.pid;
	watch->sources = calloc(watch->n_charged, sizeof(struct exec_source *));
	watch->findings.is_whole = watch->sources;
	lock_and_drain(charged_user->exec_log);
	watch->n_earlier_gaps = charged_user->exec_log->n_gaps;
	pthread_mutex_unlock(&charged_user->exec_log->lock);
}

/* With the log's lock, or the reader could come upon a source that it does not know yet. */
static int add_source(struct exec_watch *watch, size_t ring, const struct native_target *thread) {
	struct exec_log *log = watch->charged_user->exec_log;
	uint64_t id;
	int fd = execs_add_source(log->execs, ring, thread, &id);
	if (fd < 0)
		return fd;
	struct exec_source *source = id_map_add(&log->sources, id, sizeof(*source));
	if (!source) {
		close(fd);
		return -ENOMEM;
	}
	*source = (struct exec_source){id, fd, watch};
	watch->sources[watch->n_sources++] = source;
	return 0;
}

void exec_watch_add_thread(struct exec_watch *watch, const struct native_target *thread) {
	if (!watch->findings.is_whole)
		return;
	struct exec_log *log = watch->charged_user->exec_log;
	int r = 0;
	for (size_t i = 0; r == 0 && i < log->n_cpus; i++) {
		pthread_mutex_lock(&log->lock);
		r = add_source(watch, i, thread);
		watch->findings.is_whole = r == 0 || r == -ESRCH;
		pthread_mutex_unlock(&log->lock);
	}
}

static bool has_every_cpu(const struct exec_log *log) {
	struct cpu_list present;
	return !log->may_gain_cpus ||
	       (cpu_list_of_host("present", &present) == 0 && !memcmp(&present, &log->cpus, sizeof(present)));
}

struct exec_findings exec_watch_look(struct exec_watch *watch) {
	if (!watch->charged_user)
		return watch->findings;
	struct exec_log *log = watch->charged_user->exec_log;
	bool has_cpus = has_every_cpu(log);
	lock_and_drain(log);
	watch->findings.is_whole &= has_cpus && log->n_gaps == watch->n_earlier_gaps;
	struct exec_findings findings = watch->findings;
	pthread_mutex_unlock(&log->lock);
	return findings;
}

static void release_sources(struct charged_user *charged_user, size_t n) {
	charged_user->refund_descriptors(charged_user, n);
	pthread_mutex_lock(&charged_user->exec_log_lock);
	struct exec_log *log = charged_user->exec_log;
	bool is_unused = !(log->n_reserved -= n);
	if (is_unused)
		charged_user->exec_log = NULL;
	pthread_mutex_unlock(&charged_user->exec_log_lock);
	if (!is_unused)
		return;
	eventfd_write(log->alarms[log->n_cpus].fd, 1);
	pthread_join(log->reader, NULL);
	log_free(log, charged_user);
}

void exec_watch_close(struct exec_watch *watch) {
	if (!watch->charged_user)
		return;
	struct exec_log *log = watch->charged_user->exec_log;
	for (size_t i = 0; i < watch->n_sources; i++) {
		close(watch->sources[i]->fd);
		pthread_mutex_lock(&log->lock);
		id_map_remove(&log->sources, watch->sources[i]->id);
		pthread_mutex_unlock(&log->lock);
		free(watch->sources[i]);
	}
	free(watch->sources);
	release_sources(watch->charged_user, watch->n_charged);
	*watch = (struct exec_watch){0};
}
