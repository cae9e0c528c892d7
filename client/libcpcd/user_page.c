#include "client/libcpcd/user_page.h"

static bool read_member(user_page *page, const struct user_instructions *instructions, uint64_t *count) {
	uint32_t sequence;
	do {
		sequence = user_page_sequence(page);
		unsigned width = user_page_width(page, instructions);
		if (!width || !user_page_count(page, instructions, width, count))
			return false;
	} while (user_page_has_changed(page, sequence));
	return true;
}

bool user_pages_read(user_page *const *pages, size_t n_members, const struct user_instructions *instructions,
                     struct perf_group_values *values) {
	user_page *leader = pages[0];
	uint32_t sequence;
	/* A group moves as one, so the leader's lock also says that all counts belong to the same times. */
	do {
		sequence = user_page_sequence(leader);
		if (!leader->cap_user_time)
			return false;
		for (size_t i = 0; i < n_members; i++)
			if (!read_member(pages[i], instructions, &values->counts[i]))
				return false;
		uint64_t elapsed_ns = leader->time_offset + user_page_clock_ns(leader, instructions);
		values->enabled_ns = leader->time_enabled + elapsed_ns;
		values->running_ns = leader->time_running + elapsed_ns;
	} while (user_page_has_changed(leader, sequence));
	values->n_members = n_members;
	return true;
}
