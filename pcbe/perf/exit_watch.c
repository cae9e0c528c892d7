#include "pcbe/perf/exit_watch.h"

#include <poll.h>
#include <sched.h>

#include "pcbe/perf/execs.h"
#include "pcbe/perf/perf.h"

/* It names no CPU, since the kernel may drop the enabled time of an event that is not running when its task exits. */
static int add_tripwire(struct exit_watch *exit_watch, struct perf_event_attr attr, pid_t tid) {
	attr.enable_on_exec = true;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	if (array_reserve(&exit_watch->tripwires, &exit_watch->tripwires_capacity, exit_watch->n_tripwires + 1,
	                  sizeof(int)) < 0)
		return -ENOMEM;
	int fd = perf_open(&attr, tid, -1, -1);
	if (fd < 0)
		return fd;
	exit_watch->tripwires[exit_watch->n_tripwires++] = fd;
	return 0;
}

int exit_watch_add(struct exit_watch *exit_watch, const struct native_target *thread) {
	struct perf_event_attr attr = perf_dummy_attr();
	attr.inherit = thread->follow_threads;
	attr.inherit_thread = thread->follow_threads && !thread->follow_processes;
	if (!thread->follow_threads) {
		attr.enable_on_exec = true;
		attr.write_backward = true;
		execs_ask_for_records(&attr);
		return ring_open(&exit_watch->ring, &attr, thread->tid, -1, 1);
	}
	int r = add_tripwire(exit_watch, attr, thread->tid);
	if (r < 0)
		return r;
	if (!exit_watch->ring.page) {
		/* An inherited event can have a ring only if it names a CPU. Any will do. */
		exit_watch->cpu = sched_getcpu();
		return ring_open(&exit_watch->ring, &attr, thread->tid, exit_watch->cpu, 0);
	}
	if (array_reserve(&exit_watch->fds, &exit_watch->capacity, exit_watch->n_fds + 1, sizeof(int)) < 0)
		return -ENOMEM;
	int fd = ring_join(&exit_watch->ring, &attr, thread->tid, exit_watch->cpu);
	if (fd < 0)
		return fd;
	exit_watch->fds[exit_watch->n_fds++] = fd;
	return 0;
}

static bool has_hung_up(int fd) {
	struct pollfd state = {.fd = fd};
	return poll(&state, 1, 0) > 0;
}

bool exit_watch_has_ended(struct exit_watch *exit_watch) {
	if (exit_watch->ring.page && !has_hung_up(exit_watch->ring.fd))
		return false;
	while (exit_watch->n_fds && has_hung_up(exit_watch->fds[exit_watch->n_fds - 1]))
		close(exit_watch->fds[--exit_watch->n_fds]);
	return !exit_watch->n_fds;
}

bool exit_watch_saw_exec(const struct exit_watch *exit_watch) {
	for (size_t i = 0; i < exit_watch->n_tripwires; i++) {
		struct {
			uint64_t count, enabled_ns;
		} values;
		if (read(exit_watch->tripwires[i], &values, sizeof(values)) != sizeof(values) || values.enabled_ns)
			return true;
	}
	return false;
}

bool exit_watch_saw_privileged_exec(const struct exit_watch *exit_watch) {
	struct perf_event_header newest[2];
	return ring_newest_headers(&exit_watch->ring, newest, 2) == 2 && newest[0].type == PERF_RECORD_EXIT &&
	       record_is_exec(&newest[1]);
}

uint64_t exit_watch_time_heirs(const struct exit_watch *exit_watch) {
	uint64_t values[4], start_ns = monotonic_ns();
	bool is_read = exit_watch->ring.page && read(exit_watch->ring.fd, values, sizeof(values)) > 0;
	for (size_t i = 0; i < exit_watch->n_fds; i++)
		is_read |= read(exit_watch->fds[i], values, sizeof(values)) > 0;
	return is_read ? monotonic_ns() - start_ns : 0;
}

void exit_watch_clear(struct exit_watch *exit_watch) {
	while (exit_watch->n_fds)
		close(exit_watch->fds[--exit_watch->n_fds]);
	free(exit_watch->fds);
	while (exit_watch->n_tripwires)
		close(exit_watch->tripwires[--exit_watch->n_tripwires]);
	free(exit_watch->tripwires);
	ring_close(&exit_watch->ring);
	*exit_watch = (struct exit_watch){0};
}
