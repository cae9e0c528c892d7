/* What shared groups count: enabling, pausing and reading them, and bringing them back after their CPU. */
#include "daemon/engine/native/shared_group.h"
#include "pcbe/perf/group.h"

/* If the kernel's time for a counter falls this far behind ours, a second read tells whether it has stopped. */
#define CLOCK_SLACK_NS (50 * NS_PER_US)

struct tally shared_group_total(const struct shared_group *shared, unsigned index) {
	struct tally total = tally_of_counter(shared->members[index].count, shared->enabled_ns, shared->running_ns);
	total.offline_ns = encoding_stops_with_cpu(&shared->encodings[index]) ? shared->gap_ns : 0;
	total.n_losses = shared->n_gaps;
	total.cause = shared->n_gaps ? CPCD__CAUSE__CAUSE_CPU_OFFLINE : CPCD__CAUSE__NO_CAUSE;
	return total;
}

/* Adds what the kernel has counted since the last read, and gives how long it was enabled for. */
static uint64_t take_values(struct shared_group *shared) {
	struct perf_group_values values;
	if (!shared->native || shared->pmu->ops->read_group(shared->native, &values) < 0)
		return 0;
	/* A cgroup's two times drift apart in the kernel, even for events that never wait for a PIC. */
	if (shared->pmu->kind == PMU_SOFTWARE)
		values.enabled_ns = values.running_ns;
	const uint64_t *count = values.counts;
	FOR_EACH_BIT (i, shared->open) {
		shared->members[i].count += *count - shared->members[i].seen_count;
		shared->members[i].seen_count = *count++;
	}
	uint64_t enabled_ns = values.enabled_ns - shared->seen_enabled_ns;
	shared->enabled_ns += enabled_ns;
	shared->running_ns += values.running_ns - shared->seen_running_ns;
	shared->seen_enabled_ns = values.enabled_ns;
	shared->seen_running_ns = values.running_ns;
	return enabled_ns;
}

/* Frees the PICs of members that nobody has enabled. The leader cannot be spared. */
static void switch_members(struct shared_group *shared) {
	FOR_EACH_BIT (i, shared->open & ~BIT(0)) {
		const struct encoding *member = &shared->encodings[i];
		bool takes_pic = !pmu_needs_no_pic(member->pmu) && !(member->flags & ENCODING_NEEDS_SLOTS);
		bool is_off = takes_pic && !shared->members[i].n_enabled;
		if (is_off == !!(shared->switched_off & BIT(i)))
			continue;
		shared->switched_off ^= BIT(i);
		if (shared->native)
			perf_enable_member(shared->native, shared_group_place(shared, i), !is_off);
	}
}

static void switch_group(struct shared_group *shared, bool on) {
	if (shared->native)
		shared->pmu->ops->enable_group(shared->native, on);
	if (!on)
		take_values(shared);
	shared->read_ns = monotonic_ns();
}

static void reopen(struct shared_group *shared) {
	struct encoding members[PERF_GROUP_MAX];
	size_t n_members = 0;
	FOR_EACH_BIT (i, shared->open) {
		members[n_members++] = shared->encodings[i];
		shared->members[i].seen_count = 0;
	}
	shared->seen_enabled_ns = shared->seen_running_ns = shared->switched_off = 0;
	const struct pcbe_ops *ops = shared->pmu->ops;
	bool was_open = shared->native;
	ops->close_group(shared->native);
	shared->native = NULL;
	ops->open_group(members, n_members, &shared->target, &shared->native, &(struct refusal){0});
	switch_members(shared);
	if (shared->native)
		ops->enable_group(shared->native, true);
	shared->engine->n_reopens += was_open || shared->native;
}

static void set_dummy_enabled(struct shared_group *dummy, bool enabled) {
	if (!dummy)
		return;
	shared_group_set_enabled(dummy, shared_group_dummy_mask(dummy), enabled);
	shared_group_read(dummy);
}

void shared_group_set_enabled(struct shared_group *shared, uint64_t mask, bool enabled) {
	FOR_EACH_BIT (i, mask)
		shared->members[i].n_enabled += enabled ? 1 : (size_t)-1;
	bool is_change = enabled ? !shared->n_enabled++ : !--shared->n_enabled;
	if (shared->n_enabled)
		switch_members(shared);
	if (!is_change)
		return;
	(enabled ? hotplug_get : hotplug_put)(&shared->engine->hotplug);
	set_dummy_enabled(shared->canary, enabled);
	if (shared->is_paused)
		set_dummy_enabled(shared->clock, false);
	shared->gives_way = shared->is_paused = false;
	switch_group(shared, enabled);
}

static uint64_t target_time_ns(const struct shared_group *shared) {
	if (!shared->clock)
		return monotonic_ns();
	shared_group_read(shared->clock);
	return shared->clock->running_ns;
}

static void book_pause(struct shared_group *shared) {
	uint64_t now_ns = target_time_ns(shared);
	shared->enabled_ns += now_ns - shared->paused_ns;
	shared->paused_ns = now_ns;
}

/* The booked time reaches a little beyond the pause at both ends, so that none of it passes for counted. */
void shared_group_set_paused(struct shared_group *shared, bool paused) {
	if (shared->is_paused == paused || !shared->n_enabled)
		return;
	if (paused) {
		shared_group_read(shared);
		set_dummy_enabled(shared->clock, true);
		shared->paused_ns = target_time_ns(shared);
	}
	switch_group(shared, !paused);
	if (!paused) {
		book_pause(shared);
		set_dummy_enabled(shared->clock, false);
	}
	shared->is_paused = paused;
}

static void add_gap(struct shared_group *shared, uint64_t gap_ns) {
	shared->gap_ns += gap_ns;
	shared->n_gaps++;
	shared->enabled_ns += gap_ns;
}

/* When a CPU goes offline the kernel stops its counters for good, and the only sign is that their time stands still. */
void shared_group_read(struct shared_group *shared) {
	if (shared->is_paused)
		book_pause(shared);
	if (!shared->n_enabled || shared->is_paused)
		return;
	uint64_t elapsed_ns = monotonic_ns() - shared->read_ns, enabled_ns = take_values(shared);
	if (shared->canary) {
		shared_group_read(shared->canary);
		if (shared->canary->gap_ns != shared->gap_ns) {
			reopen(shared);
			add_gap(shared, shared->canary->gap_ns - shared->gap_ns);
		}
	} else if (!shared->native || (enabled_ns + CLOCK_SLACK_NS < elapsed_ns && !take_values(shared))) {
		reopen(shared);
		add_gap(shared, max_u64(monotonic_ns() - shared->read_ns, enabled_ns + 1) - enabled_ns);
		shared->read_ns = monotonic_ns();
	} else if (enabled_ns || elapsed_ns > CLOCK_SLACK_NS) {
		shared->read_ns = monotonic_ns();
	}
}

void shared_groups_read_all(struct engine *engine) {
	struct shared_group *shared;
	for (unsigned cpu = 0; cpu < engine->cpu_limit; cpu++)
		LIST_FOREACH (shared, &engine->shared_groups[cpu], link)
			shared_group_read(shared);
}
