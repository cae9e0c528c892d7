#include "daemon/engine/timer/read_pace.h"

#define TICK_NS NS_PER_MS

/* For a while after a watch has been found young or unsure. */
#define HASTY_TICK_NS (200 * NS_PER_US)
#define HASTE_NS (2 * NS_PER_MS)

/* Among short slices every other read comes this soon, so that some intervals show one task's rate by itself. */
#define GLIMPSE_NS (20 * NS_PER_US)

/* A task that has just left, or is new, may soon come. So ticks come after this part of the time since then. */
#define ABSENCE_PART 32
#define SLOWEST_TICK_NS (50 * NS_PER_MS)

/*
 * Where we read from the CPU itself and interrupt one task, each tick only adds our own events to that task's. So ticks
 * come after this part of the time for which that has been so.
 */
#define SOLO_PART 8
#define LONGEST_SOLO_TICK_NS (12 * NS_PER_MS)

static uint64_t mean_tick_ns(const struct pace *pace, uint64_t cost_ns, uint64_t now_ns, bool is_hot) {
	if (!pace->is_in_the_way && now_ns < pace->unsure_ns + HASTE_NS)
		return max_u64(HASTY_TICK_NS, min_u64(cost_ns, TICK_NS));
	if (is_hot)
		return max_u64(TICK_NS, min_u64(pace->solo_ns / SOLO_PART, LONGEST_SOLO_TICK_NS));
	return max_u64(TICK_NS, min_u64((now_ns - min_u64(now_ns, pace->watched_ns)) / ABSENCE_PART, SLOWEST_TICK_NS));
}

uint64_t pace_next_read_ns(const struct pace *pace, uint64_t read_ns, uint64_t now_ns, bool is_hot, double chance) {
	/* Haste must not keep a slow device, or the bank's lock, busy all the time. */
	uint64_t cost_ns = now_ns - read_ns;
	if (pace->wants_glimpse && cost_ns < HASTY_TICK_NS)
		return read_ns + GLIMPSE_NS;
	return now_ns + (uint64_t)((double)mean_tick_ns(pace, cost_ns, now_ns, is_hot) * (0.5 + chance));
}
