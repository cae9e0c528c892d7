/*
 * The direct sample itself. All of it is inlined into its caller, the system call included: the kernel clears the
 * processor's return stack, so each function that the call is nested in costs a mispredicted return.
 */
#pragma once

#include <sys/syscall.h>

#include "client/libcpcd/direct.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define DIRECT_PROBE_INTERVAL_NS NS_PER_MS

enum direct_outcome {
	DIRECT_COUNTING,
	DIRECT_STOPPED,     /* the buffer is filled, but the counters have stood still since the previous sample */
	DIRECT_UNAVAILABLE, /* for this thread, or at this moment */
};

static ALWAYS_INLINE ssize_t read_in_place(int fd, struct perf_group_values *values, size_t size) {
#if defined(__x86_64__)
	ssize_t result;
	__asm__ volatile("syscall"
	                 : "=a"(result), "=m"(*values)
	                 : "a"((long)SYS_read), "D"((long)fd), "S"(values), "d"(size)
	                 : "rcx", "r11");
	return result;
#else
	return read(fd, values, size);
#endif
}

static ALWAYS_INLINE bool read_group(const struct direct *direct, const struct direct_group *group,
                                     struct perf_group_values *values) {
	if (group->mapped && user_pages_read(&direct->pages[group->first], group->n_members, native_instructions, values))
		return true;
	size_t size = offsetof(struct perf_group_values, counts) + group->n_members * sizeof(values->counts[0]);
	return read_in_place(direct->fds[group->first], values, size) == (ssize_t)size;
}

static ALWAYS_INLINE void take_member(const struct direct_group *group, struct direct_request *request,
                                      struct tally counter, struct tally *tally) {
	if (group->same_as_previous)
		tally_add_core_type(tally, &counter);
	else
		*tally = counter;
	if (group->has_sequel)
		return;
	if (!request->scaled && !group->same_as_previous && counter.running_ns == counter.enabled_ns &&
	    counter.enabled_ns >= request->raw.enabled_ns)
		request->raw = counter;
	else
		direct_scale(request, tally);
}

static ALWAYS_INLINE bool read_counters(struct direct *direct, struct cpcd_buf *buf) {
	for (const struct direct_group *group = direct->groups; group < direct->groups + direct->n_groups; group++) {
		struct perf_group_values values;
		if (!read_group(direct, group, &values))
			return false;
		for (size_t i = 0; i < group->n_members; i++) {
			size_t index = direct->request_of[group->first + i];
			take_member(group, &direct->requests[index],
			            tally_of_counter(values.counts[i], values.enabled_ns, values.running_ns),
			            &buf->readings[index].tally);
		}
	}
	return true;
}

/* Fills in the tallies, the time and the tick. */
static ALWAYS_INLINE enum direct_outcome direct_read(struct direct *direct, struct cpcd_buf *buf, uint64_t tick_hz) {
	if (direct->owner != direct_thread_serial || direct->reading)
		return DIRECT_UNAVAILABLE;
	direct->reading = true;
	atomic_signal_fence(memory_order_seq_cst);
	enum direct_outcome outcome = DIRECT_UNAVAILABLE;
	uint64_t earlier_ns = direct->requests[0].raw.enabled_ns;
	buf->time_ns = monotonic_ns();
	if (read_counters(direct, buf)) {
		uint64_t enabled_ns = buf->readings[0].tally.enabled_ns;
		outcome = enabled_ns == earlier_ns ? DIRECT_STOPPED : DIRECT_COUNTING;
		buf->tick = ticks_in(enabled_ns, tick_hz);
	}
	atomic_signal_fence(memory_order_seq_cst);
	direct->reading = false;
	return outcome;
}

/* Whether it is time to see if the daemon is still there, which the counters themselves do not show. */
static inline bool direct_probe_is_due(struct direct *direct, uint64_t now_ns) {
	if (now_ns - direct->probed_at_ns < DIRECT_PROBE_INTERVAL_NS)
		return false;
	direct->probed_at_ns = now_ns;
	return true;
}
