#include "pcbe/perf/switches.h"

#include <sys/ioctl.h>

#include "pcbe/perf/perf.h"
#include "pcbe/perf/ring.h"

/* The most that the default perf_event_mlock_kb allows: 8 ms of a million switches a second. */
#define RING_SIZE ((size_t)512 * 1024)

/* A task that has its CPU to itself makes no switch record, so a clock samples each CPU until one record has come. */
#define FIRST_SAMPLE_NS (200 * NS_PER_US)

struct source {
	struct ring ring;
	int cgroups_fd;
	unsigned cpu;
	bool has_reported;
	bool was_full;
	uint64_t latest_ns;
	struct ring_record next;
};

struct switches {
	struct source *sources;
	size_t n_sources;
	size_t capacity;
	struct source **ready; /* scratch for a drain */
	size_t ready_capacity;
};

int switches_new(struct switches **out) {
	*out = calloc(1, sizeof(**out));
	return *out ? 0 : -ENOMEM;
}

static void close_source(struct source *source) {
	close_fd(&source->cgroups_fd);
	ring_close(&source->ring);
}

void switches_free(struct switches *switches) {
	if (!switches)
		return;
	for (size_t i = 0; i < switches->n_sources; i++)
		close_source(&switches->sources[i]);
	free(switches->sources);
	free(switches->ready);
	free(switches);
}

int switches_follow(struct switches *switches, unsigned cpu) {
	size_t index = 0;
	while (index < switches->n_sources && switches->sources[index].cpu != cpu)
		index++;
	if (index < switches->n_sources)
		close_source(&switches->sources[index]);
	else if (array_reserve(&switches->sources, &switches->capacity, index + 1, sizeof(*switches->sources)) < 0 ||
	         array_reserve(&switches->ready, &switches->ready_capacity, index + 1, sizeof(*switches->ready)) < 0)
		return -ENOMEM;
	else
		switches->n_sources++;
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = FIRST_SAMPLE_NS,
		.context_switch = true,
		.task = true,
		.mmap = true,
		.comm = true,
		.comm_exec = true,
		.watermark = true,
		.wakeup_watermark = RING_SIZE,
	};
	switches->sources[index] = (struct source){.cpu = cpu, .cgroups_fd = -1};
	return ring_open(&switches->sources[index].ring, &attr, -1, (int)cpu, RING_SIZE);
}

int switches_tell_cgroups(struct switches *switches, bool wanted) {
	int r = 0;
	for (struct source *source = switches->sources; source < switches->sources + switches->n_sources; source++) {
		struct perf_event_attr attr = {
			.size = sizeof(attr),
			.type = PERF_TYPE_SOFTWARE,
			.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
			.sample_period = 1,
			.sample_type = PERF_SAMPLE_CGROUP,
		};
		if (!wanted)
			close_fd(&source->cgroups_fd);
		else if (source->cgroups_fd < 0 && source->ring.page &&
		         (source->cgroups_fd = ring_join(&source->ring, &attr, -1, (int)source->cpu)) < 0 &&
		         source->cgroups_fd != -ENODEV)
			r = source->cgroups_fd;
	}
	return r;
}

static bool translate(const struct source *source, struct switch_record *out) {
	const struct ring_record *record = &source->next;
	*out = (struct switch_record){
		.kind = SWITCH_RUNNING,
		.cpu = source->cpu,
		.time_ns = record->id.time_ns,
		.pid = (pid_t)record->id.pid,
		.tid = (pid_t)record->id.tid,
		.next_pid = (pid_t)record->id.pid,
		.next_tid = (pid_t)record->id.tid,
	};
	switch (record->header.type) {
	case PERF_RECORD_SWITCH_CPU_WIDE:
		if (record->header.misc & PERF_RECORD_MISC_SWITCH_OUT) {
			out->next_pid = (pid_t)record->other.pid;
			out->next_tid = (pid_t)record->other.tid;
		} else {
			out->pid = (pid_t)record->other.pid;
			out->tid = (pid_t)record->other.tid;
		}
		return true;
	case PERF_RECORD_SAMPLE:
		out->cgroup = record->sample.cgroup;
		out->kind = out->cgroup ? SWITCH_CGROUP : SWITCH_RUNNING;
		return out->cgroup || !source->has_reported;
	case PERF_RECORD_FORK:
		out->kind = SWITCH_FORK;
		out->pid = (pid_t)record->task.pid;
		out->tid = (pid_t)record->task.tid;
		out->parent_pid = (pid_t)record->task.parent_pid;
		out->parent_tid = (pid_t)record->task.parent_tid;
		return true;
	case PERF_RECORD_EXIT:
		out->kind = SWITCH_EXIT;
		return true;
	case PERF_RECORD_COMM:
		out->kind = SWITCH_EXEC;
		return record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
	case PERF_RECORD_MMAP:
		out->kind = SWITCH_MAP;
		return true;
	case PERF_RECORD_LOST:
		out->kind = SWITCH_LOST;
		out->time_ns = source->latest_ns;
		out->n_lost = record->lost.count;
		return true;
	default:
		return false;
	}
}

static bool peek(struct source *source, uint64_t until_ns) {
	return ring_peek(&source->ring, &source->next) && source->next.id.time_ns <= until_ns;
}

void switches_drain(struct switches *switches, uint64_t until_ns,
                    void (*take)(void *context, const struct switch_record *record), void *context) {
	size_t n_ready = 0;
	for (size_t i = 0; i < switches->n_sources; i++) {
		struct source *source = &switches->sources[i];
		source->was_full = ring_is_full(&source->ring);
		if (peek(source, until_ns))
			switches->ready[n_ready++] = source;
	}
	while (n_ready) {
		size_t oldest = 0;
		for (size_t i = 1; i < n_ready; i++)
			if (switches->ready[i]->next.id.time_ns < switches->ready[oldest]->next.id.time_ns)
				oldest = i;
		struct source *source = switches->ready[oldest];
		struct switch_record record;
		if (translate(source, &record)) {
			take(context, &record);
			if (record.kind == SWITCH_RUNNING && !source->has_reported) {
				source->has_reported = true;
				ioctl(source->ring.fd, PERF_EVENT_IOC_PERIOD, &(uint64_t){BIT(60)});
			}
		}
		source->latest_ns = source->next.id.time_ns;
		ring_drop(&source->ring, &source->next);
		if (peek(source, until_ns))
			continue;
		switches->ready[oldest] = switches->ready[--n_ready];
		if (source->was_full)
			take(context,
			     &(struct switch_record){.kind = SWITCH_LOST, .cpu = source->cpu, .time_ns = source->latest_ns});
	}
}
