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
static ALWAYS_INLINE bool sample(struct region_thread *thread, struct cpcd_buf *buf, uint64_t *time_ns) {
	struct direct *direct = thread->quick;
	uint64_t elapsed_ns;
	if (!native_instructions() ||
	    UNLIKELY(!direct || !read_exact_lap(direct, native_instructions(), buf, &elapsed_ns))) {
		bool is_sampled = region_thread_sample(thread, buf);
		*time_ns = ns_of(buf->time);
		return is_sampled;
	}
	buf->brief.modes = direct->brief.modes;
	*time_ns = direct->stopwatch.started_ns + elapsed_ns;
	return true;
}

static NOINLINE void begin(const char *name) {
	struct region_thread *thread = this_thread();
	if (!thread)
		return;
	struct region **recent = &thread->recent[(uint32_t)(uintptr_t)name * UINT32_C(2654435761) >> (32 - RECENT_BITS)];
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
	sample(thread, region->start, &region->start_ns);
}

static ALWAYS_INLINE void add_exact(struct region_sums *next, const struct region_sums *sums,
                                    const struct cpcd_buf *end, const struct cpcd_buf *start) {
	const struct buf_reading *to = end->readings, *from = start->readings;
	next->exact_ns = sums->exact_ns + to->tally.enabled_ns - from->tally.enabled_ns;
	for (size_t i = 0, n = end->n_readings; i < n; i++)
		next->exact_counts[i] = sums->exact_counts[i] + to[i].tally.count - from[i].tally.count;
}

static NOINLINE bool add_tallies(struct region_sums *next, const struct region_sums *sums, struct region_thread *thread,
                                 const struct region *region) {
	if (!region_thread_subtract(thread, region))
		return false;
	size_t n_requests = region_process.n_requests;
	const struct tally *earlier = region_slot_tallies(region->slot, n_requests, next->n_tallied);
	struct tally *later = region_slot_tallies(region->slot, n_requests, ++next->n_tallied);
	next->exact_ns = sums->exact_ns;
	for (size_t i = 0; i < n_requests; i++) {
		next->exact_counts[i] = sums->exact_counts[i];
		later[i] = earlier[i];
		tally_add(&later[i], &thread->end->readings[i].tally);
	}
	return true;
}

static ALWAYS_INLINE bool sum_span(struct region_thread *thread, struct region *region) {
	/* If the sample at the start failed, so does this. */
	uint64_t end_ns;
	if (UNLIKELY(!sample(thread, thread->end, &end_ns)))
		return false;
	uint64_t n_summed = atomic_load_explicit(&region->slot->n_summed, memory_order_relaxed);
	const struct region_sums *sums = region->sums[n_summed % 2];
	struct region_sums *next = region->sums[(n_summed + 1) % 2];
	/* A reader that is still at these sums must see that `n_summed` has moved on. */
	atomic_thread_fence(memory_order_release);
	next->calls = sums->calls + region->calls;
	next->elapsed_ns = sums->elapsed_ns + (int64_t)(end_ns - region->start_ns);
	next->n_tallied = sums->n_tallied;
	if (thread->end->brief.modes && region->start->brief.modes)
		add_exact(next, sums, thread->end, region->start);
	else if (!add_tallies(next, sums, thread, region))
		return false;
	atomic_store_explicit(&region->slot->n_summed, n_summed + 1, memory_order_release);
	return true;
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
	if (!--region->depth && UNLIKELY(!sum_span(thread, region)))
		region->slot->n_failed++;
}

void cpcd_region_begin(const char *name) {
	if (UNLIKELY(region_process.table))
		begin(name);
}

void cpcd_region_end(const char *name) {
	if (UNLIKELY(region_process.table))
		end(name);
}
