/*
 * Counts a task through the kernel, which saves and restores its counters. Every task target has this subset, since it
 * also tells when the task has ended.
 *
 * On a hybrid, a request's time is that of several events, which are switched and read one after another. They are
 * nested: reads and stops take the task's clock first, then the groups in their order, as a direct sample does, then
 * the core types' clocks, and starts go the other way. So the innermost one's time is all accounted for, unless the
 * request really was off a PIC.
 */
#include <string.h>

#include "daemon/engine/native/attachment.h"
#include "pcbe/perf/perf.h"

/* The core clocks run on when an overflow stops the group. After this long they no longer speak for it. */
#define CLOCK_OVERRUN_NS NS_PER_MS

struct native_task {
	struct subset subset;
	struct attachment attachment;
	bool has_started;
	Cpcd__Ending ending;
	Cpcd__Cause loss;    /* once counts go missing, nothing tells when that stops */
	struct tally losses; /* one for each stretch of counting since then, so that no difference is exact either */
	uint64_t armed_at;   /* the notifying request's count when its period began */
	uint64_t armed_ns;   /* the task's clock when the group was last replaced */
	struct native_request {
		const struct group *group; /* the first that has it */
		uint64_t surplus_ns;       /* of the core clocks' time: what passed while the group was not enabled */
		struct tally now;          /* scratch for a read */
		struct tally seen;         /* the kernel's totals that have been counted, or passed over while disabled */
		struct tally raw;
		struct meter meter;
	} * requests;
};

static struct native_task *native_task_of(const struct subset *subset) {
	return CONTAINER_OF(subset, struct native_task, subset);
}

const struct native_group *binding_direct_group(const struct binding *binding, size_t group) {
	return native_task_of(binding->subsets[0])->attachment.natives[group];
}

static int open_task(struct subset *subset, struct refusal *refusal) {
	struct native_task *self = native_task_of(subset);
	const struct binding *binding = self->attachment.binding = subset->binding;
	if (!(self->requests = calloc(binding->n_requests, sizeof(*self->requests))))
		return refuse_no_memory(refusal);
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++)
		for (size_t i = 0; !group->same_as_previous && i < group->n_members; i++)
			self->requests[group->requests[i]].group = group;
	/* A client would take time on another core type for time off a PIC. */
	subset->binding->direct &= !core_clocks_are_needed(binding);
	return attachment_open(&self->attachment, refusal);
}

/* Adds one thread's counters to each request's `now`. */
static int read_thread(struct native_task *self, struct native_group *const *natives) {
	const struct binding *binding = self->subset.binding;
	struct tally sums[PERF_GROUP_MAX];
	size_t n_sums = 0;
	for (size_t i = 0; i < binding->n_groups; i++) {
		const struct group *group = &binding->groups[i];
		struct perf_group_values values;
		if (!natives[i])
			continue;
		int r = group_ops(group)->read_group(natives[i], &values);
		if (r < 0)
			return r;
		bool is_last_type = i + 1 == binding->n_groups || !group[1].same_as_previous;
		for (size_t j = 0; j < group->n_members; j++) {
			struct tally counter = tally_of_counter(values.counts[j], values.enabled_ns, values.running_ns);
			if (j < n_sums)
				tally_add_core_type(&counter, &sums[j]);
			sums[j] = counter;
			if (is_last_type)
				tally_add(&self->requests[group->requests[j]].now, &counter);
		}
		n_sums = is_last_type ? 0 : group->n_members;
	}
	return 0;
}

/*
 * Before Linux 6.2 software events keep a time of their own, which differs from the counters' by a little at each
 * switch. What the task's clock lacks is not time off a PIC either.
 */
static uint64_t time_elsewhere_ns(const struct native_task *self, const struct native_request *request) {
	const struct core_clocks *clocks = &self->attachment.core_clocks;
	uint64_t elsewhere_ns = core_clocks_elsewhere_ns(clocks, self->subset.binding, request->group);
	if (elsewhere_ns)
		elsewhere_ns += excess(request->now.enabled_ns, core_clocks_task_ns(clocks) - self->armed_ns);
	return excess(elsewhere_ns, request->surplus_ns);
}

/*
 * The request's totals, which are enabled only while the task is on a core type that can count it. The clocks may be
 * ahead by `skew_ns` for having been read later. Any more is dropped, or it would build up and hide time off a PIC.
 */
static struct tally settle(const struct native_task *self, struct native_request *request, uint64_t skew_ns,
                           bool *is_in_doubt) {
	/* While a child's counts are being handed to its parent, the kernel's sums can fall back for a moment. */
	struct tally steady = tally_steadied(&request->now, &request->seen);
	uint64_t idle_ns = excess(request->now.enabled_ns, request->now.running_ns);
	uint64_t elsewhere_ns = time_elsewhere_ns(self, request);
	/* The nesting can only understate the time off a PIC. */
	uint64_t off_ns = max_u64(request->seen.enabled_ns - request->seen.running_ns, excess(idle_ns, elsewhere_ns));
	uint64_t overrun_ns = excess(elsewhere_ns, excess(idle_ns, off_ns));
	*is_in_doubt = self->subset.binding->overflow.period && idle_ns && overrun_ns > CLOCK_OVERRUN_NS;
	steady.enabled_ns = steady.running_ns + off_ns;
	request->surplus_ns += excess(overrun_ns, skew_ns);
	return steady;
}

static int catch_up(struct native_task *self, bool counts, bool is_stopped) {
	const struct binding *binding = self->subset.binding;
	for (size_t i = 0; i < binding->n_requests; i++)
		self->requests[i].now = (struct tally){0};
	bool has_skew = self->attachment.core_clocks.n_clocks && !is_stopped;
	uint64_t start_ns = has_skew ? monotonic_ns() : 0;
	int r = core_clocks_read(&self->attachment.core_clocks, CLOCKS_OF_TASK);
	for (size_t i = 0; r == 0 && i < self->attachment.n_threads; i++)
		r = read_thread(self, &self->attachment.natives[i * binding->n_groups]);
	if (r < 0 || (r = core_clocks_read(&self->attachment.core_clocks, CLOCKS_OF_TYPES)) < 0)
		return r;
	uint64_t skew_ns = has_skew ? (monotonic_ns() - start_ns) * binding->engine->cpu_limit : 0;
	for (struct native_request *request = self->requests; request < self->requests + binding->n_requests; request++) {
		bool is_in_doubt;
		struct tally steady = settle(self, request, skew_ns, &is_in_doubt), fresh = tally_sub(&steady, &request->seen);
		if (is_in_doubt)
			tally_lose(&fresh, CPCD__CAUSE__CAUSE_NO_COUNTER);
		if (counts)
			tally_add(&request->raw, &fresh);
		request->seen = steady;
	}
	return 0;
}

static int refuse_read(struct refusal *refusal, int error) {
	return refuse(refusal, DEVICE_FAULT, "the kernel could not read the counters (%s); try again", strerror(-error));
}

static void switch_counters(const struct native_task *self, bool enabled) {
	const struct binding *binding = self->subset.binding;
	core_clocks_set_enabled(&self->attachment.core_clocks, enabled ? CLOCKS_OF_TYPES : CLOCKS_OF_TASK, enabled);
	for (size_t n = self->attachment.n_threads * binding->n_groups, step = 0; step < n; step++) {
		size_t i = enabled ? n - 1 - step : step;
		if (self->attachment.natives[i])
			group_ops(&binding->groups[i % binding->n_groups])->enable_group(self->attachment.natives[i], enabled);
	}
	core_clocks_set_enabled(&self->attachment.core_clocks, enabled ? CLOCKS_OF_TASK : CLOCKS_OF_TYPES, enabled);
}

static bool ended_at_privileged_exec(struct native_task *self) {
	const struct target *target = &self->subset.binding->target;
	if (!target_follows_threads(target))
		return exit_watch_saw_privileged_exec(&self->attachment.exit_watch);
	struct exec_findings findings = exec_watch_look(&self->attachment.exec_watch);
	return findings.in_own_process || (!findings.is_whole && task_ran_privileged(&target->task));
}

static Cpcd__Ending task_ending(struct subset *subset) {
	struct native_task *self = native_task_of(subset);
	if (exit_watch_has_ended(&self->attachment.exit_watch))
		self->ending = ended_at_privileged_exec(self) ? CPCD__ENDING__PRIVILEGED_EXEC : CPCD__ENDING__EXITED;
	return self->ending;
}

/* Only with inheritance can a task leave the counting while the binding goes on. */
static Cpcd__Cause find_exec_loss(struct native_task *self) {
	const struct target *target = &self->subset.binding->target;
	if (self->ending == CPCD__ENDING__PRIVILEGED_EXEC)
		return CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC;
	if (!target_follows_threads(target) || (!target->inherit && !self->ending))
		return CPCD__CAUSE__NO_CAUSE;
	struct exec_findings findings = exec_watch_look(&self->attachment.exec_watch);
	if (findings.in_any_task)
		return CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC;
	return !findings.is_whole && exit_watch_saw_exec(&self->attachment.exit_watch) ? CPCD__CAUSE__CAUSE_LOST_RECORDS
	                                                                               : CPCD__CAUSE__NO_CAUSE;
}

/* After the counters have been read, so that whatever they lack has happened by now. */
static void book_losses(struct native_task *self) {
	if (self->loss != CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC)
		self->loss = cause_or(find_exec_loss(self), self->loss);
	tally_lose(&self->losses, self->loss);
}

static void stop(struct native_task *self) {
	switch_counters(self, false);
	if (catch_up(self, true, true) < 0)
		self->loss = cause_or(self->loss, CPCD__CAUSE__CAUSE_NO_COUNTER);
	task_ending(&self->subset);
	book_losses(self);
}

/*
 * Nothing tells for sure whether a group has had its notice, so each stretch of counting gets a new one, which runs for
 * what is left of the period. The exit watch then shows that the thread is still the one that was bound.
 */
static int arm(struct native_task *self, struct refusal *refusal) {
	const struct binding *binding = self->subset.binding;
	const struct group *group = &binding->groups[0];
	uint64_t counted = self->requests[binding->overflow.request].raw.count - self->armed_at;
	if (counted >= binding->overflow.period)
		return 0;
	struct native_target target = attachment_target(&self->attachment, binding->target.task.tid);
	target.overflow_period = binding->overflow.period - counted;
	target.overflow_signal = binding->overflow.signal;
	struct native_group *native;
	int r = native_open(binding->engine, binding->charged_user, group, &target, &native, refusal);
	if (r < 0)
		return r;
	const struct core_clocks *clocks = &self->attachment.core_clocks;
	core_clocks_set_enabled(clocks, CLOCKS_OF_TYPES, true);
	r = exit_watch_has_ended(&self->attachment.exit_watch) ? -ESRCH : group_ops(group)->arm_group(native);
	native_close(binding->engine, binding->charged_user, group_ops(group),
	             r < 0 ? native : self->attachment.natives[0]);
	if (r < 0)
		return perf_refuse(refusal, r);
	self->attachment.natives[0] = native;
	core_clocks_set_enabled(clocks, CLOCKS_OF_TASK, true);
	self->armed_ns = core_clocks_task_ns(clocks);
	for (size_t i = 0; i < binding->n_requests; i++) {
		self->requests[i].seen = (struct tally){0};
		self->requests[i].surplus_ns = core_clocks_elsewhere_ns(clocks, binding, group);
	}
	return 0;
}

static int restart_task(struct subset *subset, struct refusal *refusal) {
	struct native_task *self = native_task_of(subset);
	stop(self);
	self->armed_at = self->requests[subset->binding->overflow.request].raw.count;
	return arm(self, refusal);
}

static int set_task_enabled(struct subset *subset, bool enabled, struct refusal *refusal) {
	struct native_task *self = native_task_of(subset);
	if (!enabled) {
		stop(self);
		return 0;
	}
	if (subset->binding->overflow.period)
		return arm(self, refusal);
	/* An exec enables the counters even if they were disabled before it. */
	bool on_exec = subset->binding->target.on_exec;
	int r = on_exec && self->has_started ? catch_up(self, false, false) : 0;
	if (r < 0)
		return refuse_read(refusal, r);
	if (!on_exec || self->has_started)
		switch_counters(self, true);
	self->has_started = true;
	return 0;
}

static int sample_task(struct subset *subset, struct sample *sample, struct refusal *refusal) {
	struct native_task *self = native_task_of(subset);
	const struct binding *binding = subset->binding;
	int r = subset->is_enabled ? catch_up(self, true, false) : 0;
	if (r < 0)
		return refuse_read(refusal, r);
	Cpcd__Cause loss =
		attachment_may_have_missed(&self->attachment) ? CPCD__CAUSE__CAUSE_MISSED_THREAD : CPCD__CAUSE__NO_CAUSE;
	if (subset->is_enabled)
		book_losses(self);
	/* The collector follows tasks by itself, and knows whose rows a loss concerns. */
	if (binding->uses_bpf && binding->n_subsets == 2)
		return 0;
	/* The other subsets have been sampled, and they too let go of a task at a privileged exec. */
	for (size_t i = 0; i < binding->n_requests; i++) {
		if (!request_is_programmed(&binding->requests[i]) && !binding->uses_bpf)
			sample->totals[i] = meter_total(&self->requests[i].meter, &self->requests[i].raw, loss);
		tally_add(&sample->totals[i], &self->losses);
	}
	if (breakdown_needs_judge(binding->breakdown))
		sample->gathered.loss = cause_or(self->loss, sample->gathered.loss);
	return 0;
}

static void close_task(struct subset *subset) {
	struct native_task *self = native_task_of(subset);
	/* The client may still hold the descriptors. */
	if (subset->is_enabled && subset->binding->direct)
		switch_counters(self, false);
	if (self->attachment.binding)
		attachment_close(&self->attachment);
	free(self->requests);
}

static uint64_t task_walk_ns(struct subset *subset) {
	return attachment_walk_ns(&native_task_of(subset)->attachment);
}

const struct subset_ops native_task_subset_ops = {
	.size = sizeof(struct native_task),
	.open = open_task,
	.walk_ns = task_walk_ns,
	.set_enabled = set_task_enabled,
	.restart = restart_task,
	.ending = task_ending,
	.sample = sample_task,
	.close = close_task,
};
