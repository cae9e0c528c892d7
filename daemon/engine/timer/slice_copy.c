#include "daemon/engine/timer/slice_copy.h"

static void drop_slices(struct cpu_timeline *line) {
	while (line->n_slices)
		membership_unref(line->slices[--line->n_slices].membership);
}

void excerpt_take(struct excerpt *excerpt, const struct timeline *timeline, unsigned cpu) {
	const struct cpu_timeline *line = &timeline->cpus[cpu];
	drop_slices(&excerpt->line);
	excerpt->zero_is_idle = timeline->zero_is_idle;
	if (array_reserve(&excerpt->room, &excerpt->capacity, line->n_slices, sizeof(*excerpt->room)) < 0) {
		excerpt->unknown = (struct slice){.tid = TID_UNKNOWN};
		excerpt->line = (struct cpu_timeline){.slices = &excerpt->unknown, .n_slices = 1};
		return;
	}
	excerpt->line = (struct cpu_timeline){.slices = excerpt->room, .n_slices = line->n_slices};
	for (size_t i = 0; i < line->n_slices; i++) {
		excerpt->room[i] = line->slices[i];
		if (line->slices[i].membership)
			line->slices[i].membership->n_references++;
	}
}

void excerpt_clear(struct excerpt *excerpt) {
	drop_slices(&excerpt->line);
	free(excerpt->room);
	*excerpt = (struct excerpt){0};
}
