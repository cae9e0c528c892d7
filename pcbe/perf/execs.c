#include "pcbe/perf/execs.h"

#include <limits.h>
#include <sys/ioctl.h>

#include "pcbe/perf/perf.h"

/* The largest ring holds some 400 execs, or 2,500 threads' starts and ends. A large host has smaller ones. */
#define LARGEST_RING ((size_t)256 * 1024)
#define SMALLEST_RING ((size_t)32 * 1024)
#define ALL_RINGS ((size_t)8 * 1024 * 1024)
#define LARGEST_RECORD (PATH_MAX + 128)

struct step {
	uint64_t time_ns;
	uint64_t source;
	uint32_t type;
	pid_t pid;
};

struct execs {
	struct step *steps; /* scratch for a drain */
	size_t n_steps;
	size_t steps_capacity;
	struct loading {
		pid_t pid;
		size_t n_sources; /* those that have told of its new name, and of nothing since */
	} * loading;
	size_t n_loading;
	size_t loading_capacity;
	size_t n_rings;
	struct cpu_ring {
		struct ring ring;
		int cpu;
	} rings[];
};

void execs_ask_for_records(struct perf_event_attr *attr) {
	attr->task = true;
	attr->comm = true;
	attr->comm_exec = true;
	attr->mmap = true;
}

/* Its event is our own, so that it outlasts each source, and the CPU's time offline. */
static int open_ring(struct cpu_ring *ring, size_t size) {
	int r = -ENOMEM;
	for (; r == -ENOMEM && size >= SMALLEST_RING; size /= 2) {
		struct perf_event_attr attr = perf_dummy_attr();
		attr.sample_type = PERF_SAMPLE_IDENTIFIER;
		attr.watermark = true;
		attr.wakeup_watermark = (uint32_t)(size / 8);
		r = ring_open(&ring->ring, &attr, getpid(), ring->cpu, size);
	}
	return r;
}

int execs_new(const struct cpu_list *cpus, struct execs **out) {
	size_t n_cpus = cpu_list_count(cpus), size = LARGEST_RING;
	struct execs *execs = calloc(1, sizeof(*execs) + n_cpus * sizeof(execs->rings[0]));
	if (!execs)
		return -ENOMEM;
	while (size > SMALLEST_RING && size * n_cpus > ALL_RINGS)
		size /= 2;
	FOR_EACH_CPU (cpu, cpus) {
		execs->rings[execs->n_rings].cpu = (int)cpu;
		int r = open_ring(&execs->rings[execs->n_rings++], size);
		if (r < 0) {
			execs_free(execs);
			return r;
		}
	}
	*out = execs;
	return 0;
}

void execs_free(struct execs *execs) {
	if (!execs)
		return;
	for (size_t i = 0; i < execs->n_rings; i++)
		ring_close(&execs->rings[i].ring);
	free(execs->steps);
	free(execs->loading);
	free(execs);
}

int execs_fd(const struct execs *execs, size_t ring) {
	return execs->rings[ring].ring.fd;
}

int execs_add_source(const struct execs *execs, size_t ring, const struct native_target *thread, uint64_t *source) {
	struct perf_event_attr attr = perf_dummy_attr();
	attr.disabled = false;
	attr.inherit = true;
	attr.inherit_thread = !thread->follow_processes;
	attr.sample_type = PERF_SAMPLE_IDENTIFIER;
	execs_ask_for_records(&attr);
	int fd = ring_join(&execs->rings[ring].ring, &attr, thread->tid, execs->rings[ring].cpu);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_ID, source) == 0)
		return fd;
	int r = -errno;
	close(fd);
	return r;
}

/* Whichever thread execs is its process's leader by the time that it has its new name. */
static bool is_step(const struct ring_record *record) {
	return record->id.pid == record->id.tid &&
	       (record_is_exec(&record->header) || record->header.type == PERF_RECORD_MMAP ||
	        record->header.type == PERF_RECORD_EXIT);
}

static bool gather_steps(struct execs *execs, struct ring *ring, uint64_t until_ns) {
	uint64_t first = ring_position(ring);
	bool is_whole = true;
	struct ring_record record;
	for (; ring_peek(ring, &record) && record.id.time_ns <= until_ns; ring_drop(ring, &record)) {
		if (!is_step(&record))
			continue;
		if (array_reserve(&execs->steps, &execs->steps_capacity, execs->n_steps + 1, sizeof(*execs->steps)) < 0)
			is_whole = false;
		else
			execs->steps[execs->n_steps++] =
				(struct step){record.id.time_ns, record.event_id, record.header.type, (pid_t)record.id.pid};
	}
	return is_whole && ring_had_room(ring, first, LARGEST_RECORD);
}

static int compare_steps(const void *left, const void *right) {
	const struct step *a = left, *b = right;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	/* With a coarse clock: new names first, then mappings, then exits. */
	int a_rank = a->type == PERF_RECORD_COMM ? 0 : (int)a->type,
		b_rank = b->type == PERF_RECORD_COMM ? 0 : (int)b->type;
	return a_rank - b_rank;
}

/* Gives 1 for the exit that stands for a privileged exec, or -ENOMEM. */
static int take_step(struct execs *execs, const struct step *step) {
	size_t i = 0;
	while (i < execs->n_loading && execs->loading[i].pid != step->pid)
		i++;
	if (i == execs->n_loading) {
		if (step->type != PERF_RECORD_COMM)
			return 0;
		if (array_reserve(&execs->loading, &execs->loading_capacity, i + 1, sizeof(*execs->loading)) < 0)
			return -ENOMEM;
		execs->loading[execs->n_loading++] = (struct loading){.pid = step->pid};
	}
	if (step->type == PERF_RECORD_COMM)
		execs->loading[i].n_sources++;
	else if (step->type == PERF_RECORD_MMAP || !--execs->loading[i].n_sources)
		execs->loading[i] = execs->loading[--execs->n_loading];
	return step->type == PERF_RECORD_EXIT;
}

bool execs_drain(struct execs *execs, void (*take)(void *context, uint64_t source, pid_t pid), void *context) {
	/* A task's record is in its ring before the next is stamped, so none up to this time lacks an earlier one. */
	uint64_t until_ns = monotonic_ns();
	bool is_whole = true;
	execs->n_steps = 0;
	for (size_t i = 0; i < execs->n_rings; i++)
		is_whole &= gather_steps(execs, &execs->rings[i].ring, until_ns);
	if (execs->n_steps)
		qsort(execs->steps, execs->n_steps, sizeof(*execs->steps), compare_steps);
	for (size_t i = 0; i < execs->n_steps; i++) {
		int r = take_step(execs, &execs->steps[i]);
		is_whole &= r >= 0;
		/* Past a gap, the mapping may be what is missing. */
		if (r > 0 && is_whole)
			take(context, execs->steps[i].source, execs->steps[i].pid);
	}
	if (!is_whole)
		execs->n_loading = 0;
	return is_whole;
}
