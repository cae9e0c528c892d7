#include "daemon/engine/timer/sole_task.h"

/* Tasks that nobody watches may have this part of the time, as the kernel's housekeeping does on any CPU. */
#define OTHERS_PART 256
#define LARGEST_ALLOWANCE_NS (200 * NS_PER_US)

static void take_slice(struct solo *solo, const struct slice *slice, uint64_t run_ns) {
	if (slice->tid != solo->tid && (slice->membership || run_ns > solo->allowance_ns))
		*solo = (struct solo){.tid = slice->tid, .since_ns = slice->start_ns};
	if (slice->tid == solo->tid)
		solo->allowance_ns = min_u64(solo->allowance_ns + run_ns / OTHERS_PART, LARGEST_ALLOWANCE_NS);
	else
		solo->allowance_ns -= run_ns;
}

uint64_t solo_follow(struct solo *solo, const struct cpu_timeline *line, pid_t daemon) {
	if (!line->n_slices)
		return 0;
	const struct slice *current = &line->slices[line->n_slices - 1];
	uint64_t seen_ns = solo->seen_ns;
	for (const struct slice *slice = line->slices; slice < current; slice++)
		if (slice->start_ns >= seen_ns && slice->pid != daemon)
			take_slice(solo, slice, slice[1].start_ns - slice->start_ns);
	solo->seen_ns = current->start_ns;
	return current->pid == daemon && solo->tid > 0 ? current->start_ns - solo->since_ns : 0;
}
