#include "daemon/engine/steps.h"

#include <string.h>

#include "daemon/engine/bpf/bpf.h"
#include "daemon/engine/breakdown.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/native/native.h"
#include "daemon/engine/pics/pics.h"
#include "daemon/os/host.h"
#include "pcbe/perf/group.h"
#include "pcbe/perf/perf.h"
#include "proto/framing.h"

static int add_subset(struct binding *binding, const struct subset_ops *ops, struct refusal *refusal) {
	struct subset *subset = calloc(1, ops->size);
	if (!subset)
		return refuse_no_memory(refusal);
	*subset = (struct subset){.ops = ops, .binding = binding};
	binding->subsets[binding->n_subsets++] = subset;
	return 0;
}

static bool wants_collector(const struct binding *binding) {
	bool has_native = false;
	for (size_t i = 0; i < binding->n_groups; i++)
		has_native |= !group_is_programmed(&binding->groups[i]);
	return has_native && (binding->target.kind == TARGET_CGROUP || breakdown_needs_judge(binding->breakdown));
}

/* A cgroup can do without BPF, at a descriptor for each event and CPU. A breakdown cannot. */
static int choose_bpf(struct binding *binding, struct refusal *refusal) {
	bool must = breakdown_needs_judge(binding->breakdown);
	const char *why_not = collector_unavailable(binding->engine->collector, true);
	if (!why_not && !collector_has_room(binding->engine->collector, binding))
		why_not = "too many different events are being counted that way already";
	if (!why_not && breakdown_is_by_task(binding->breakdown) && !host_sees_all_tasks())
		why_not = "cpcd runs in a PID namespace";
	binding->uses_bpf = !why_not;
	if (why_not && (must || !cgroups_are_known_to_perf()))
		return refuse(refusal, NOT_SUPPORTED, "%s takes BPF, but %s; use a cpcd that runs on the host, as root",
		              must ? "a breakdown by thread, process or cgroup" : "counting a cgroup on this host", why_not);
	return why_not ? perf_check_cgroup(binding->target.cgroup.dir_fd, refusal) : 0;
}

static int make_subsets(struct binding *binding, struct refusal *refusal) {
	int r;
	size_t n_programmed = 0, n_native = 0;
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++) {
		*(group_is_programmed(group) ? &n_programmed : &n_native) += group->n_members;
		/* Only the kernel can turn the metrics register into counts. */
		binding->direct &= !perf_find_share(group->members, group->n_members);
	}
	binding->direct &= !n_programmed && n_native <= REPLY_FDS_MAX;
	if (binding->target.kind == TARGET_CGROUP && n_programmed &&
	    (r = perf_check_cgroup(binding->target.cgroup.dir_fd, refusal)) < 0)
		return r;
	if (n_programmed && (r = add_subset(binding, &pics_subset_ops, refusal)) < 0)
		return r;
	if (wants_collector(binding) && (r = choose_bpf(binding, refusal)) < 0)
		return r;
	if (binding->uses_bpf && (r = add_subset(binding, &bpf_subset_ops, refusal)) < 0)
		return r;
	if (target_is_task(&binding->target))
		return add_subset(binding, &native_task_subset_ops, refusal);
	return n_native && !binding->uses_bpf ? add_subset(binding, &native_cpus_subset_ops, refusal) : 0;
}

static int step_subset(struct binding *binding, struct subset *subset) {
	struct refusal *refusal = &binding->run.refusal;
	enum binding_step step = binding->run.step;
	int r = 0;
	switch (step) {
	case STEP_OPEN:
		return subset->ops->open(subset, refusal);
	case STEP_FORECAST:
		return subset->ops->forecast ? subset->ops->forecast(subset, refusal) : 0;
	case STEP_ENABLE:
	case STEP_DISABLE:
		if (subset->is_enabled != (step == STEP_ENABLE) &&
		    (r = subset->ops->set_enabled(subset, step == STEP_ENABLE, refusal)) == 0)
			subset->is_enabled = step == STEP_ENABLE;
		return r;
	case STEP_RESTART:
		r = subset->ops->restart(subset, refusal);
		subset->is_enabled = r == 0;
		return r;
	case STEP_SAMPLE:
	case STEP_END:
		return subset->ops->sample(subset, &binding->fresh, refusal);
	case STEP_CLOSE:
		subset->ops->close(subset);
		free(subset);
		break;
	}
	return 0;
}

/* In reads of an event. */
static uint64_t step_weight(enum binding_step step) {
	switch (step) {
	case STEP_FORECAST:
		return 0;
	case STEP_SAMPLE:
	case STEP_END:
		return 1;
	case STEP_ENABLE:
	case STEP_DISABLE:
		return 3;
	default:
		return 10;
	}
}

/* On each thread: the exit watch, and for each CPU at most a hybrid's clock, and an exec watch's source and ring. */
static uint64_t count_events(const struct binding *binding, enum binding_step step) {
	bool has_clocks = target_is_task(&binding->target) && core_clocks_are_needed(binding);
	bool has_exec_watch = target_follows_threads(&binding->target) && (step == STEP_OPEN || step == STEP_CLOSE);
	return binding->n_requests + 1 + (uint64_t)(has_clocks + 2 * has_exec_watch) * binding->engine->cpu_limit;
}

/* A short step may need a lock in the kernel that the same user's long one holds. */
static enum venue venue_for(const struct binding *binding, uint64_t expected_ns) {
	return expected_ns > LONG_STEP_NS                                                     ? IN_LINE
	       : binding->charged_user->long_jobs.is_busy && target_is_task(&binding->target) ? ON_WORKER
	                                                                                      : ON_LOOP;
}

/* A thread is also looked at in /proc, which takes as long as opening two events. */
static enum venue choose_opening_venue(const struct binding *binding) {
	uint64_t n_threads = binding->target.kind == TARGET_PROCESS ? binding->target.task.status.n_threads : 1;
	return venue_for(binding,
	                 n_threads * (count_events(binding, STEP_OPEN) + 2) * step_weight(STEP_OPEN) * EVENT_READ_NS);
}

static struct subset *last_subset(const struct binding *binding) {
	return binding->subsets[binding->n_subsets - 1];
}

static enum venue choose_venue(const struct binding *binding) {
	struct subset *subset = last_subset(binding);
	uint64_t weight = step_weight(binding->run.step);
	if (!subset->ops->walk_ns || !weight)
		return ON_LOOP;
	/* Measuring the walk takes the kernel's locks too. */
	if (binding->run.was_long || binding->charged_user->long_jobs.is_busy)
		return binding->run.was_long || choose_opening_venue(binding) == IN_LINE ? IN_LINE : ON_WORKER;
	return venue_for(binding, subset->ops->walk_ns(subset) * count_events(binding, binding->run.step) * weight);
}

static void do_job_at(struct binding *binding, struct job *job, enum venue venue) {
	job->line = venue == IN_LINE ? &binding->charged_user->long_jobs : NULL;
	if (venue == ON_LOOP) {
		job->work(job);
		job->finish(job);
	} else {
		workers_submit(binding->engine->workers, job);
	}
}

void binding_do_job(struct binding *binding, struct job *job) {
	do_job_at(binding, job, choose_opening_venue(binding));
}

static struct binding *binding_of(struct job *job) {
	return CONTAINER_OF(job, struct binding, run.job);
}

static void run_stage(struct binding *binding, enum venue venue, void (*work)(struct job *job),
                      void (*then)(struct job *job)) {
	binding->run.job = (struct job){.work = work, .finish = then};
	do_job_at(binding, &binding->run.job, venue);
}

static void prepare_sample(struct job *job) {
	struct binding *binding = binding_of(job);
	struct sample *fresh = &binding->fresh;
	struct subset *last = last_subset(binding);
	memset(fresh->totals, 0, binding->n_requests * sizeof(*fresh->totals));
	fresh->ended = last->ops->ending ? last->ops->ending(last) : CPCD__ENDING__NOT_ENDED;
	if (binding->target.kind == TARGET_CGROUP && cgroup_is_removed(&binding->target.cgroup))
		fresh->ended = CPCD__ENDING__REMOVED;
	if (!fresh->ended && binding->run.step == STEP_END)
		fresh->ended = CPCD__ENDING__WITHDRAWN;
}

/* After a failure the rows stay in `fresh`, for the next sample to add to. */
static void publish_sample(struct binding *binding) {
	struct sample previous = binding->sample;
	binding->sample = binding->fresh;
	binding->sample.time_ns = monotonic_ns();
	binding->fresh = previous;
	sample_drop_rows(&binding->fresh);
}

static void report_step(struct binding *binding) {
	if (binding->run.holds_collector)
		collector_release(binding->engine->collector);
	binding->run.holds_collector = false;
	binding->run.done(binding, binding->run.result, &binding->run.refusal, binding->run.context);
}

static void finish_step(struct binding *binding) {
	enum binding_step step = binding->run.step;
	int result = binding->run.result;
	bool is_sample = step == STEP_SAMPLE || step == STEP_END;
	if (is_sample && result == 0 && breakdown_needs_judge(binding->breakdown) &&
	    (result = binding_finish_breakdown(binding, &binding->run.refusal)) < 0)
		sample_drop_rows(&binding->fresh);
	if (step == STEP_OPEN && result == 0 && target_is_task(&binding->target))
		engine_keep_alive(binding->engine, binding);
	if (step == STEP_CLOSE)
		binding->n_subsets = 0;
	binding->is_enabled = binding->n_subsets && last_subset(binding)->is_enabled;
	if (is_sample && result == 0)
		publish_sample(binding);
	else if (step == STEP_END)
		binding->sample.ended = binding->fresh.ended;
	binding->run.result = result;
	if (binding->sample.ended && binding->n_subsets)
		binding_run(binding, STEP_CLOSE, binding->run.done, binding->run.context);
	else if (is_sample || step == STEP_FORECAST)
		report_step(binding);
	else
		arbiter_follow(binding->engine->arbiter, binding, binding->is_enabled && result == 0, report_step);
}

static void play_forecast(struct job *job) {
	struct binding *binding = binding_of(job);
	binding->run.result = forecast_play(binding->run.forecast, binding, &binding->run.refusal);
}

static void finish_forecast(struct job *job) {
	struct binding *binding = binding_of(job);
	forecast_free(binding->run.forecast);
	finish_step(binding);
}

static void step_next_subset(struct job *job) {
	struct binding *binding = binding_of(job);
	struct subset *subset = binding->subsets[binding->run.next_subset++];
	bool is_timed = subset->ops->walk_ns && binding->run.step != STEP_OPEN;
	uint64_t start_ns = is_timed ? monotonic_ns() : 0;
	binding->run.result = step_subset(binding, subset);
	if (is_timed)
		binding->run.was_long = monotonic_ns() - start_ns > LONG_STEP_NS;
}

static void step_subsets(struct job *job) {
	struct binding *binding = binding_of(job);
	if (binding->run.result == 0 && binding->run.next_subset < binding->n_subsets) {
		const struct subset_ops *ops = binding->subsets[binding->run.next_subset]->ops;
		enum venue venue = ops->blocks ? ON_WORKER : ops->walk_ns ? binding->run.venue : ON_LOOP;
		run_stage(binding, venue, step_next_subset, step_subsets);
	} else if (binding->run.result == 0 && binding->run.step == STEP_FORECAST &&
	           (binding->run.result = forecast_new(binding, &binding->run.forecast, &binding->run.refusal)) == 0) {
		run_stage(binding, binding->run.forecast ? IN_LINE : ON_LOOP, play_forecast, finish_forecast);
	} else {
		finish_step(binding);
	}
}

static void form_groups(struct job *job) {
	struct binding *binding = binding_of(job);
	int r = binding_make_groups(binding, &binding->run.refusal);
	for (size_t i = 0; r == 0 && i < binding->n_groups; i++)
		r = group_is_programmed(&binding->groups[i]) ? 0 : native_check_fit(&binding->groups[i], &binding->run.refusal);
	binding->run.result = r;
}

static void open_subsets(struct job *job) {
	struct binding *binding = binding_of(job);
	if (binding->run.result < 0 || (binding->run.result = make_subsets(binding, &binding->run.refusal)) < 0) {
		report_step(binding);
		return;
	}
	/* Its groups are known now. */
	binding->run.venue = choose_opening_venue(binding);
	step_subsets(job);
}

static void await_collector(struct job *job) {
	struct binding *binding = binding_of(job);
	job->finish = open_subsets;
	if ((binding->run.holds_collector = binding->run.result == 0 && wants_collector(binding)))
		collector_hold(binding->engine->collector, job);
	else
		open_subsets(job);
}

void binding_run(struct binding *binding, enum binding_step step, step_done_fn *done, void *context) {
	binding->run.step = step;
	binding->run.done = done;
	binding->run.context = context;
	binding->run.result = 0;
	binding->run.next_subset = 0;
	if (step == STEP_OPEN) {
		run_stage(binding, choose_opening_venue(binding), form_groups, await_collector);
		return;
	}
	if (!binding->n_subsets) {
		report_step(binding);
		return;
	}
	binding->run.venue = choose_venue(binding);
	for (size_t i = 0; step == STEP_FORECAST && i < binding->n_requests; i++)
		binding->requests[i].coverage = 1;
	if (step == STEP_SAMPLE || step == STEP_END)
		run_stage(binding, binding->run.venue, prepare_sample, step_subsets);
	else
		step_subsets(&binding->run.job);
}
