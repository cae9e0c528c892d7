/*
 * The direct sample that serves every case. All of it is inlined into its caller, the system call included: the kernel
 * clears the processor's return stack, so each function that the call is nested in costs a mispredicted return.
 */
#pragma once

#include <sys/syscall.h>

#include "client/libcpcd/direct.h"

#define DIRECT_PROBE_INTERVAL_NS NS_PER_MS

enum direct_outcome {
	DIRECT_COUNTING,
	DIRECT_STOPPED,     /* the buffer is filled, but the counters have stood still since the previous sample */
	DIRECT_UNAVAILABLE, /* at this moment */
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
	return syscall(SYS_read, fd, values, size);
#endif
}

static ALWAYS_INLINE bool read_group(const struct direct *direct, const struct direct_group *group,
                                     struct perf_group_values *values) {
	if (group->mapped && user_pages_read(&direct->pages[group->first], group->n_members, native_instructions(), values))
		return true;
	size_t size = offsetof(struct perf_group_values, counts) + group->n_members * sizeof(values->counts[0]);
	return read_in_place(direct->fds[group->first], values, size) == (ssize_t)size;
}

/* Nothing steps back, although a stopwatch can have run ahead. */
static ALWAYS_INLINE void take_exact(struct direct_request *request, uint64_t count, uint64_t enabled_ns,
                                     struct tally *tally) {
	request->read_ns = enabled_ns;
	request->exact_count = count = max_u64(count, request->exact_count);
	request->exact_ns = enabled_ns = max_u64(enabled_ns, request->exact_ns);
	*tally = tally_of_counter(count, enabled_ns, enabled_ns);
}

static ALWAYS_INLINE void take_member(struct direct *direct, const struct direct_group *group, size_t index,
                                      struct tally counter, struct tally *tally) {
	struct direct_request *request = &direct->requests[index];
	if (group->same_as_previous)
		tally_add_core_type(tally, &counter);
	else
		*tally = counter;
	if (group->has_sequel)
		return;
	request->read_ns = tally->enabled_ns;
	if (request->scaled || group->same_as_previous || counter.running_ns != counter.enabled_ns)
		direct_scale(direct, request, tally);
	else
		take_exact(request, counter.count, counter.enabled_ns, tally);
}

static ALWAYS_INLINE void take_group(struct direct *direct, const struct direct_group *group,
                                     const struct perf_group_values *values, struct cpcd_buf *buf) {
	const uint32_t *index = &direct->request_of[group->first];
	const uint64_t *count = values->counts, *end = count + group->n_members;
	uint64_t enabled_ns = values->enabled_ns, running_ns = values->running_ns;
	if (direct->is_all_exact && enabled_ns == running_ns)
		for (; count != end; count++, index++)
			take_exact(&direct->requests[*index], *count, enabled_ns, &buf->readings[*index].tally);
	else
		for (; count != end; count++, index++)
			take_member(direct, group, *index, tally_of_counter(*count, enabled_ns, running_ns),
			            &buf->readings[*index].tally);
}

static ALWAYS_INLINE bool read_counters(struct direct *direct, struct cpcd_buf *buf) {
	for (const struct direct_group *group = direct->groups; group < direct->groups + direct->n_groups; group++) {
		struct perf_group_values values;
		if (!read_group(direct, group, &values))
			return false;
		take_group(direct, group, &values, buf);
	}
	return true;
}

/* Fills in the tallies and the time. The caller has entered `direct`. */
static ALWAYS_INLINE enum direct_outcome direct_read(struct direct *direct, struct cpcd_buf *buf) {
	bool has_stopwatch = direct->stopwatch.span;
	uint32_t sequence = has_stopwatch ? user_page_sequence(direct->requests[0].page) : 0;
	uint64_t earlier_ns = direct->requests[0].read_ns;
	stopwatch_stop(&direct->stopwatch);
	if (!read_counters(direct, buf))
		return DIRECT_UNAVAILABLE;
	clock_gettime(CLOCK_MONOTONIC, &buf->time);
	if (has_stopwatch)
		direct_start_stopwatch(direct, sequence, native_instructions()->read_cycles(), buf);
	return direct->requests[0].read_ns == earlier_ns ? DIRECT_STOPPED : DIRECT_COUNTING;
}

/* Whether it is time to see if the daemon is still there, which the counters themselves do not show. */
static inline bool direct_probe_is_due(struct direct *direct, uint64_t now_ns) {
	if (now_ns - direct->probed_at_ns < DIRECT_PROBE_INTERVAL_NS)
		return false;
	direct->probed_at_ns = now_ns;
	return true;
}
