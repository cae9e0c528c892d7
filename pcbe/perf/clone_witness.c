#include "pcbe/perf/clone_witness.h"

#include "pcbe/perf/perf.h"

/* Well above the CPU time that it takes to start a thread. */
#define LONGEST_CLONE_NS (500 * NS_PER_US)

int clone_witness_open(struct clone_witness *witness, pid_t tid) {
	struct perf_event_attr attr = perf_dummy_attr();
	attr.disabled = false;
	attr.task = true;
	attr.context_switch = true;
	*witness = (struct clone_witness){0};
	int r = ring_open(&witness->ring, &attr, tid, -1, 1);
	witness->running_since_ns = monotonic_ns();
	return r;
}

enum clone_verdict clone_witness_judge(struct clone_witness *witness) {
	bool was_full = ring_is_full(&witness->ring);
	struct ring_record record;
	for (; ring_peek(&witness->ring, &record); ring_drop(&witness->ring, &record)) {
		bool is_switch = record.header.type == PERF_RECORD_SWITCH;
		if (is_switch && !(record.header.misc & PERF_RECORD_MISC_SWITCH_OUT)) {
			witness->running_since_ns = record.id.time_ns;
			continue;
		}
		if (witness->running_since_ns && record.id.time_ns > witness->running_since_ns)
			witness->ran_ns += record.id.time_ns - witness->running_since_ns;
		witness->running_since_ns = 0;
		if (witness->ran_ns > LONGEST_CLONE_NS)
			return CLONE_NONE_MISSED;
		if (record.header.type == PERF_RECORD_FORK && record.task.pid == record.task.parent_pid)
			return CLONE_MAY_HAVE_MISSED;
		/* It has gone to sleep, exited or finished a fork, so it was not starting a thread. */
		if (!is_switch || !(record.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT))
			return CLONE_NONE_MISSED;
	}
	return was_full ? CLONE_MAY_HAVE_MISSED : CLONE_UNDECIDED;
}
