/*
 * The short way to a direct sample, for requests that are all on PICs and have never left them. It runs the same
 * instructions each time, so that what a sample adds to a count is a constant.
 */
#pragma once

#include "client/libcpcd/direct.h"

/* `clock_ns` is the pages' clock, or else the stopwatch's. */
static ALWAYS_INLINE bool read_exact_requests(struct direct *direct, const struct user_instructions *instructions,
                                              bool has_clock, uint64_t clock_ns, struct cpcd_buf *buf) {
	struct buf_reading *reading = buf->readings;
	for (struct direct_request *request = direct->requests;;) {
		user_page *page = request->page;
		uint32_t sequence = user_page_sequence(page);
		unsigned width = instructions->usual_width ? instructions->usual_width : request->width;
		uint64_t count;
		if (!user_page_count(page, instructions, width, &count) || UNLIKELY(page->time_enabled != page->time_running))
			return false;
		uint64_t enabled_ns = clock_ns + (has_clock ? page->time_enabled + page->time_offset : request->read_ns);
		reading->tally.count = count;
		reading->tally.enabled_ns = enabled_ns;
		if (user_page_has_changed(page, sequence))
			continue;
		request->exact_count = count;
		request->exact_ns = enabled_ns;
		reading++;
		if (++request == direct->end)
			return true;
	}
}

/*
 * These two fill in the readings of a brief buffer, or fail. The caller has passed the gate. Every request is on a PIC,
 * so any switch changes the first one's page.
 */
static ALWAYS_INLINE bool read_exact_by_page_clock(struct direct *direct, const struct user_instructions *instructions,
                                                   struct cpcd_buf *buf) {
	for (;;) {
		user_page *first = direct->requests[0].page;
		uint32_t sequence = user_page_sequence(first);
		if (UNLIKELY(!first->cap_user_time))
			return false;
		if (read_exact_requests(direct, instructions, true, user_page_clock_ns(first, instructions), buf) &&
		    !user_page_has_changed(first, sequence))
			return true;
		if (!user_page_has_changed(first, sequence))
			return false;
		/* A clock from before a switch gives no time with a page from after it. */
		for (struct direct_request *request = direct->requests; request != direct->end; request++)
			request->exact_count = request->exact_ns = 0;
	}
}

static ALWAYS_INLINE bool read_exact_by_stopwatch(struct direct *direct, const struct user_instructions *instructions,
                                                  struct cpcd_buf *buf) {
	user_page *first = direct->requests[0].page;
	struct stopwatch *watch = &direct->stopwatch;
	uint64_t cycles = instructions->read_cycles(), elapsed_ns;
	if (!stopwatch_read(watch, user_page_sequence(first), cycles, &elapsed_ns))
		return false;
	if (watch->tells_time)
		buf->time = timespec_of(watch->latest_ns = watch->started_ns + elapsed_ns);
	return read_exact_requests(direct, instructions, false, elapsed_ns, buf) &&
	       !user_page_has_changed(first, watch->sequence);
}

/* The same, but in place of the buffer's time it gives the stopwatch's. */
static ALWAYS_INLINE bool read_exact_lap(struct direct *direct, const struct user_instructions *instructions,
                                         struct cpcd_buf *buf, uint64_t *elapsed_ns) {
	user_page *first = direct->requests[0].page;
	const struct stopwatch *watch = &direct->stopwatch;
	return stopwatch_read(watch, user_page_sequence(first), instructions->read_cycles(), elapsed_ns) &&
	       read_exact_requests(direct, instructions, false, *elapsed_ns, buf) &&
	       !user_page_has_changed(first, watch->sequence);
}
