#include "daemon/engine/timer/sole_task.h"

/* Tasks that nobody watches may have this part of the time, as the kernel's housekeeping does on any CPU. */
#define OTHERS_PART 256
#define LARGEST_ALLOWANCE_NS (200 * NS_PER_US)

static void take_slice(struct sole_task *sole_task, const struct slice *slice, uint64_t run_ns) {
	if (slice->tid != sole_task->tid && (slice->membership || run_ns > sole_task->allowance_ns))
		*sole_task = (struct sole_task){.tid = slice->tid, .since_ns = slice->start_ns};
	if (slice->tid == sole_task->tid)
		sole_task->allowance_ns = min_u64(sole_task->allowance_ns + run_ns / OTHERS_PART, LARGEST_ALLOWANCE_NS);
	else
		sole_task->allowance_ns -= run_ns;
}

uint64_t sole_task_follow(struct sole_task *sole_task, const struct cpu_timeline *line, pid_t daemon) {
	if (!line->n_slices)
		return 0;
	const struct slice *current = &line->slices[line->n_slices - 1];
	uint64_t seen_ns = sole_task->seen_ns;
	for (const struct slice *slice = line->slices; slice < current; slice++)
		if (slice->start_ns >= seen_ns && slice->pid != daemon)
			take_slice(sole_task, slice, slice[1].start_ns - slice->start_ns);
	sole_task->seen_ns = current->start_ns;
	return current->pid == daemon && sole_task->tid > 0 ? current->start_ns - sole_task->since_ns : 0;
}
