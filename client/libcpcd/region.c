/* The markers. All that they do each time is here; what they do once is in region_thread.c. */
#include <string.h>

#include "client/libcpcd/direct_exact.h"
#include "client/libcpcd/region_thread.h"

#define NOINLINE __attribute__((noinline))

static ALWAYS_INLINE struct region_thread *this_thread(void) {
	struct region_thread *thread = LOAD_THREAD_LOCAL(this_region_thread);
	uint64_t generation = atomic_load_explicit(&region_process.unforked->generation, memory_order_relaxed);
	return UNLIKELY(!thread || thread->generation != generation) ? region_thread_start() : thread;
}

/* Nothing else samples this binding, so the short way needs none of cpcd_sample()'s checks. */
static ALWAYS_INLINE uint64_t sample(struct region_thread *thread, struct cpcd_buf *buf) {
	struct direct *direct = thread->quick;
	uint64_t elapsed_ns;
	if (!native_instructions() || !direct || UNLIKELY(!read_exact_lap(direct, native_instructions(), buf, &elapsed_ns)))
		return region_thread_sample(thread, buf);
	buf->brief = direct->brief;
	return direct->stopwatch.started_ns + elapsed_ns;
}

static NOINLINE void begin(const char *name) {
	struct region_thread *thread = this_thread();
	if (!thread)
		return;
	struct region **recent = &thread->recent[((uintptr_t)name ^ (uintptr_t)name >> 6) % RECENT_REGIONS];
	struct region *region = *recent;
	if (UNLIKELY(!region || !name || strcmp(region->name, name) != 0 || thread->n_open == thread->open_capacity) &&
	    !(region = *recent = region_thread_prepare(thread, name)))
		return;
	thread->open[thread->n_open++] = region;
	if (UNLIKELY(region->depth++)) {
		region->calls++;
		return;
	}
	region->calls = 1;
	region->slot->n_begun++;
	region->start_ns = sample(thread, region->start);
}

/* Exact readings, which is all that brief buffers hold, add nothing to the other fields of a tally. */
static ALWAYS_INLINE void add_brief(struct tally *next, const struct tally *sum, const struct cpcd_buf *end,
                                    const struct cpcd_buf *start) {
	for (size_t i = 0, n = end->n_readings; i < n; i++) {
		uint64_t count = end->readings[i].tally.count - start->readings[i].tally.count;
		uint64_t enabled_ns = end->readings[i].tally.enabled_ns - start->readings[i].tally.enabled_ns;
		struct tally total = sum[i];
		total.count += count;
		total.low += count;
		total.high += count;
		total.enabled_ns += enabled_ns;
		total.running_ns += enabled_ns;
		next[i] = total;
	}
}

static ALWAYS_INLINE void sum_span(struct region_thread *thread, struct region *region) {
	struct region_slot *slot = region->slot;
	struct cpcd_buf *end = thread->end;
	uint64_t end_ns = region->start_ns == NO_SAMPLE ? NO_SAMPLE : sample(thread, end);
	bool is_brief = end->brief.modes && region->start->brief.modes;
	if (UNLIKELY(end_ns == NO_SAMPLE || (!is_brief && !region_thread_subtract(thread, region)))) {
		slot->n_failed++;
		return;
	}
	uint64_t n_summed = atomic_load_explicit(&slot->n_summed, memory_order_relaxed);
	const struct region_sums *sums = region->sums[n_summed % 2];
	struct region_sums *next = region->sums[(n_summed + 1) % 2];
	/* A reader that is still at these sums must see that `n_summed` has moved on. */
	atomic_thread_fence(memory_order_release);
	next->calls = sums->calls + region->calls;
	next->elapsed_ns = sums->elapsed_ns + excess(end_ns, region->start_ns);
	if (is_brief) {
		add_brief(next->tallies, sums->tallies, end, region->start);
	} else {
		for (size_t i = 0; i < end->n_readings; i++) {
			next->tallies[i] = sums->tallies[i];
			tally_add(&next->tallies[i], &end->readings[i].tally);
		}
	}
	atomic_store_explicit(&slot->n_summed, n_summed + 1, memory_order_release);
}

/*
 * For an end that is not of the innermost region. Gives whether it is now. Regions that are still open inside it are
 * dropped: if their ends are missing, their later calls would otherwise be taken for recursion, and never be summed.
 */
static NOINLINE bool unwind_to(struct region_thread *thread, const char *name) {
	struct region *region = region_thread_find_open(thread, name);
	if (!region) {
		if (!region_thread_end_inherited(thread, name) && (region = region_thread_prepare(thread, name)))
			region->slot->n_stray_ends++;
		return false;
	}
	for (struct region *inner; (inner = thread->open[thread->n_open - 1]) != region; thread->n_open--) {
		inner->slot->crossed_by = region->slot_number;
		inner->slot->n_crossed++;
		inner->slot->n_dropped += !--inner->depth;
	}
	return true;
}

static NOINLINE void end(const char *name) {
	struct region_thread *thread = this_thread();
	if (!thread)
		return;
	if (UNLIKELY(!thread->n_open || !name || strcmp(thread->open[thread->n_open - 1]->name, name) != 0) &&
	    !unwind_to(thread, name))
		return;
	struct region *region = thread->open[--thread->n_open];
	if (!--region->depth)
		sum_span(thread, region);
}

void cpcd_region_begin(const char *name) {
	if (UNLIKELY(region_process.table))
		begin(name);
}

void cpcd_region_end(const char *name) {
	if (UNLIKELY(region_process.table))
		end(name);
}
