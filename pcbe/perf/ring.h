/* A perf event with the ring buffer that its records arrive in. */
#pragma once

#include <linux/perf_event.h>

#include "proto/util/support.h"

struct ring {
	int fd;
	struct perf_event_mmap_page *page; /* NULL when closed */
	size_t data_size;
	bool has_event_ids;
};

/* What starts a sample, and ends every other record. */
struct ring_record_id {
	uint32_t pid;
	uint32_t tid;
	uint64_t time_ns; /* CLOCK_MONOTONIC */
};

struct ring_record {
	struct perf_event_header header;
	union {
		struct {
			uint32_t pid, parent_pid, tid, parent_tid;
		} task;
		struct {
			uint32_t pid, tid;
		} other;
		struct {
			uint64_t id, count;
		} lost;
		struct {
			struct ring_record_id id;
			uint64_t cgroup; /* only in a sample of an event that asks for it */
		} sample;
	};
	struct ring_record_id id;
	uint64_t event_id; /* with PERF_SAMPLE_IDENTIFIER, which is not for a ring of samples */
};

/* Opens `attr`, to which it adds the record id. `data_size` is 0, or a power of two that is raised to a page. */
int ring_open(struct ring *ring, struct perf_event_attr *attr, pid_t tid, int cpu, size_t data_size);
void ring_close(struct ring *ring);

/* Opens another event on the same CPU that writes to this ring, and gives its descriptor. */
int ring_join(const struct ring *ring, struct perf_event_attr *attr, pid_t tid, int cpu);

/* Copies the oldest record, if there is one, and leaves it in the ring until ring_drop(). */
bool ring_peek(const struct ring *ring, struct ring_record *record);
void ring_drop(struct ring *ring, const struct ring_record *record);

/* Whether the kernel may have had no room for a record. It says so itself only once there is room again. */
bool ring_is_full(const struct ring *ring);

/* Whether there has been room for a record of this size all along, since ring_position() gave `position`. */
bool ring_had_room(const struct ring *ring, uint64_t position, size_t size);

static inline uint64_t ring_position(const struct ring *ring) {
	return ring->page->data_tail;
}

/* For a ring with `write_backward`, which keeps its newest records: copies the headers of up to `n`, newest first. */
size_t ring_newest_headers(const struct ring *ring, struct perf_event_header *headers, size_t n);
