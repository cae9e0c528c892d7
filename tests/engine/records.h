/* Feeds a timeline the records that the kernel would. */
#pragma once

#include <criterion/criterion.h>

#include "daemon/engine/timer/timeline.h"

/* Every CPU has been idle since time 0. */
static inline struct timeline *idle_timeline(unsigned n_cpus) {
	struct timeline *timeline = NULL;
	cr_assert_eq(timeline_new(n_cpus, true, &timeline), 0);
	for (unsigned cpu = 0; cpu < n_cpus; cpu++) {
		cr_assert_eq(timeline_follow(timeline, cpu, 0), 0);
		timeline_take(timeline, &(struct switch_record){.kind = SWITCH_RUNNING, .cpu = cpu});
	}
	return timeline;
}

static inline void discard_timeline(struct timeline *timeline) {
	while (!LIST_EMPTY(&timeline->watches))
		timeline_drop_watch(timeline, LIST_FIRST(&timeline->watches), 0);
	timeline_free(timeline);
}

static inline struct watch *watch_thread(struct timeline *timeline, pid_t tid, bool awaits_exec, uint64_t time_ns) {
	struct watch *watch = timeline_add_watch(timeline);
	cr_assert_not_null(watch);
	timeline_add_task(timeline, watch, tid, awaits_exec, time_ns);
	return watch;
}

static inline void record_switch(struct timeline *timeline, unsigned cpu, uint64_t time_ns, pid_t from, pid_t to) {
	struct switch_record record = {.kind = SWITCH_RUNNING, .cpu = cpu, .time_ns = time_ns, .tid = from, .next_tid = to};
	timeline_take(timeline, &record);
}

static inline void record_loss(struct timeline *timeline, unsigned cpu, uint64_t time_ns) {
	timeline_take(timeline, &(struct switch_record){.kind = SWITCH_LOST, .cpu = cpu, .time_ns = time_ns, .n_lost = 1});
}
