#include "daemon/engine/timer/slice_copy.h"

static void drop_slices(struct cpu_timeline *line) {
	while (line->n_slices)
		membership_unref(line->slices[--line->n_slices].membership);
}

void slice_copy_take(struct slice_copy *slice_copy, const struct timeline *timeline, unsigned cpu) {
	const struct cpu_timeline *line = &timeline->cpus[cpu];
	drop_slices(&slice_copy->line);
	slice_copy->zero_is_idle = timeline->zero_is_idle;
	if (array_reserve(&slice_copy->room, &slice_copy->capacity, line->n_slices, sizeof(*slice_copy->room)) < 0) {
		slice_copy->unknown = (struct slice){.tid = TID_UNKNOWN};
		slice_copy->line = (struct cpu_timeline){.slices = &slice_copy->unknown, .n_slices = 1};
		return;
	}
	slice_copy->line = (struct cpu_timeline){.slices = slice_copy->room, .n_slices = line->n_slices};
	for (size_t i = 0; i < line->n_slices; i++) {
		slice_copy->room[i] = line->slices[i];
		if (line->slices[i].membership)
			line->slices[i].membership->n_references++;
	}
}

void slice_copy_clear(struct slice_copy *slice_copy) {
	drop_slices(&slice_copy->line);
	free(slice_copy->room);
	*slice_copy = (struct slice_copy){0};
}
