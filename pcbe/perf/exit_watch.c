#include "pcbe/perf/exit_watch.h"

#include <poll.h>
#include <sched.h>

#include "pcbe/perf/execs.h"
#include "pcbe/perf/perf.h"

/* It names no CPU, since the kernel may drop the enabled time of an event that is not running when its task exits. */
static int add_tripwire(struct sentinel *sentinel, struct perf_event_attr attr, pid_t tid) {
	attr.enable_on_exec = true;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	if (array_reserve(&sentinel->tripwires, &sentinel->tripwires_capacity, sentinel->n_tripwires + 1, sizeof(int)) < 0)
		return -ENOMEM;
	int fd = perf_open(&attr, tid, -1, -1);
	if (fd < 0)
		return fd;
	sentinel->tripwires[sentinel->n_tripwires++] = fd;
	return 0;
}

int sentinel_add(struct sentinel *sentinel, const struct native_target *thread) {
	struct perf_event_attr attr = perf_dummy_attr();
	attr.inherit = thread->follow_threads;
	attr.inherit_thread = thread->follow_threads && !thread->follow_processes;
	if (!thread->follow_threads) {
		attr.enable_on_exec = true;
		attr.write_backward = true;
		execs_ask_for_records(&attr);
		return ring_open(&sentinel->ring, &attr, thread->tid, -1, 1);
	}
	int r = add_tripwire(sentinel, attr, thread->tid);
	if (r < 0)
		return r;
	if (!sentinel->ring.page) {
		/* An inherited event can have a ring only if it names a CPU. Any will do. */
		sentinel->cpu = sched_getcpu();
		return ring_open(&sentinel->ring, &attr, thread->tid, sentinel->cpu, 0);
	}
	if (array_reserve(&sentinel->fds, &sentinel->capacity, sentinel->n_fds + 1, sizeof(int)) < 0)
		return -ENOMEM;
	int fd = ring_join(&sentinel->ring, &attr, thread->tid, sentinel->cpu);
	if (fd < 0)
		return fd;
	sentinel->fds[sentinel->n_fds++] = fd;
	return 0;
}

static bool has_hung_up(int fd) {
	struct pollfd state = {.fd = fd};
	return poll(&state, 1, 0) > 0;
}

bool sentinel_has_ended(struct sentinel *sentinel) {
	if (sentinel->ring.page && !has_hung_up(sentinel->ring.fd))
		return false;
	while (sentinel->n_fds && has_hung_up(sentinel->fds[sentinel->n_fds - 1]))
		close(sentinel->fds[--sentinel->n_fds]);
	return !sentinel->n_fds;
}

bool sentinel_saw_exec(const struct sentinel *sentinel) {
	for (size_t i = 0; i < sentinel->n_tripwires; i++) {
		struct {
			uint64_t count, enabled_ns;
		} values;
		if (read(sentinel->tripwires[i], &values, sizeof(values)) != sizeof(values) || values.enabled_ns)
			return true;
	}
	return false;
}

bool sentinel_saw_privileged_exec(const struct sentinel *sentinel) {
	struct perf_event_header newest[2];
	return ring_newest_headers(&sentinel->ring, newest, 2) == 2 && newest[0].type == PERF_RECORD_EXIT &&
	       record_is_exec(&newest[1]);
}

uint64_t sentinel_time_heirs(const struct sentinel *sentinel) {
	uint64_t values[4], start_ns = monotonic_ns();
	bool is_read = sentinel->ring.page && read(sentinel->ring.fd, values, sizeof(values)) > 0;
	for (size_t i = 0; i < sentinel->n_fds; i++)
		is_read |= read(sentinel->fds[i], values, sizeof(values)) > 0;
	return is_read ? monotonic_ns() - start_ns : 0;
}

void sentinel_clear(struct sentinel *sentinel) {
	while (sentinel->n_fds)
		close(sentinel->fds[--sentinel->n_fds]);
	free(sentinel->fds);
	while (sentinel->n_tripwires)
		close(sentinel->tripwires[--sentinel->n_tripwires]);
	free(sentinel->tripwires);
	ring_close(&sentinel->ring);
	*sentinel = (struct sentinel){0};
}
