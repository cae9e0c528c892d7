#include <string.h>

#include "daemon/engine/arbiter.h"
#include "daemon/engine/host.h"
#include "daemon/engine/sampler.h"
#include "pcbe/perf/group.h"
#include "pcbe/perf/perf.h"
#include "proto/framing.h"

struct binding *binding_new(struct engine *engine, size_t n_requests) {
	struct binding *binding = calloc(1, sizeof(*binding));
	if (!binding)
		return NULL;
	binding->engine = engine;
	binding->target.task.dir_fd = binding->target.cgroup.dir_fd = -1;
	binding->requests = calloc(n_requests, sizeof(*binding->requests));
	binding->n_requests = binding->requests ? n_requests : 0;
	if (!binding->requests || sample_init(&binding->sample, n_requests) < 0 ||
	    sample_init(&binding->fresh, n_requests) < 0) {
		binding_free(binding);
		return NULL;
	}
	return binding;
}

void binding_free(struct binding *binding) {
	if (!binding)
		return;
	binding_free_groups(binding);
	for (size_t i = 0; i < binding->n_requests; i++)
		resolution_clear(&binding->requests[i].resolution);
	task_close(&binding->target.task);
	cgroup_close(&binding->target.cgroup);
	sample_clear(&binding->sample);
	sample_clear(&binding->fresh);
	free(binding->requests);
	free(binding);
}

const struct native_group *binding_direct_group(const struct binding *binding, size_t group) {
	return native_task_group(binding->parts[0], group);
}

static int check_request(const struct binding *binding, const struct resolution *resolution, struct refusal *refusal) {
	bool is_seen = binding->target.kind != TARGET_CPUS;
	for (size_t i = 0; i < resolution->n_encodings; i++) {
		const struct encoding *encoding = &resolution->encodings[i];
		if (!binding_counts_whole_cpus(binding) && encoding->flags & ENCODING_PER_DOMAIN)
			return refuse(refusal, NOT_SUPPORTED,
			              "its counter is shared by several cores, so it cannot be counted for a task or a cgroup; "
			              "count CPUs (-a)");
		if (binding->overflow.period && (pmu_is_programmed(encoding->pmu) || resolution->n_encodings > 1))
			return refuse(refusal, NOT_SUPPORTED,
			              "overflow notice needs the perf back end, and events of one core type");
		if (binding->overflow.period && encoding->flags & ENCODING_NEEDS_SLOTS)
			return refuse(refusal, NOT_SUPPORTED,
			              "a share of the top-down slots cannot be in a set with an overflow notice; bind it apart");
		FOR_EACH_CPU (cpu, &binding->target.cpus)
			if ((is_seen |= encoding_reader(encoding, cpu) >= 0))
				break;
	}
	return is_seen ? 0 : refuse(refusal, NOT_SUPPORTED, "none of these CPUs has its PMU; 'cpcctl info' shows which do");
}

static int add_part(struct binding *binding, struct part *part, struct refusal *refusal) {
	if (!part)
		return refuse_no_memory(refusal);
	part->binding = binding;
	binding->parts[binding->n_parts++] = part;
	return 0;
}

/* A cgroup can do without BPF, at a descriptor for each event and CPU. A breakdown cannot. */
static int choose_sampling(struct binding *binding, struct refusal *refusal) {
	bool must = breakdown_needs_judge(binding->breakdown);
	if (!must && binding->target.kind != TARGET_CGROUP)
		return 0;
	const char *why_not = sampler_unavailable(binding->engine->sampler, true);
	if (!why_not && !sampler_has_room(binding->engine->sampler, binding))
		why_not = "too many different events are being counted that way already";
	if (!why_not && breakdown_is_by_task(binding->breakdown) && !host_sees_all_tasks())
		why_not = "cpcd runs in a PID namespace";
	binding->is_sampled = !why_not;
	if (why_not && (must || !cgroups_are_known_to_perf()))
		return refuse(refusal, NOT_SUPPORTED, "%s takes BPF, but %s; use a cpcd that runs on the host, as root",
		              must ? "a breakdown by thread, process or cgroup" : "counting a cgroup on this host", why_not);
	return why_not ? perf_check_cgroup(binding->target.cgroup.dir_fd, refusal) : 0;
}

static int make_parts(struct binding *binding, struct refusal *refusal) {
	int r;
	for (size_t i = 0; i < binding->n_requests; i++) {
		if ((r = check_request(binding, &binding->requests[i].resolution, refusal)) < 0) {
			refusal->request = (int)i;
			return r;
		}
	}
	if ((r = binding_make_groups(binding, refusal)) < 0)
		return r;
	size_t n_programmed = 0, n_native = 0;
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++) {
		*(group_is_programmed(group) ? &n_programmed : &n_native) += group->n_members;
		/* Only the kernel can turn the metrics register into counts. */
		binding->direct &= !perf_find_share(group->members, group->n_members);
		if (!group_is_programmed(group) && (r = native_check_fit(group, refusal)) < 0)
			return r;
	}
	binding->direct &= !n_programmed && n_native <= REPLY_FDS_MAX;
	if (binding->target.kind == TARGET_CGROUP && n_programmed &&
	    (r = perf_check_cgroup(binding->target.cgroup.dir_fd, refusal)) < 0)
		return r;
	if (n_programmed && (r = add_part(binding, programmed_part_new(), refusal)) < 0)
		return r;
	if (n_native && (r = choose_sampling(binding, refusal)) < 0)
		return r;
	if (binding->is_sampled && (r = add_part(binding, sampled_part_new(), refusal)) < 0)
		return r;
	if (target_is_task(&binding->target))
		return add_part(binding, native_task_part_new(), refusal);
	return n_native && !binding->is_sampled ? add_part(binding, native_cpus_part_new(), refusal) : 0;
}

static int step_part(struct binding *binding, struct part *part) {
	struct refusal *refusal = &binding->run.refusal;
	enum binding_step step = binding->run.step;
	int r = 0;
	switch (step) {
	case STEP_OPEN:
		return part->ops->open(part, refusal);
	case STEP_FORECAST:
		return part->ops->forecast ? part->ops->forecast(part, refusal) : 0;
	case STEP_ENABLE:
	case STEP_DISABLE:
		if (part->is_enabled != (step == STEP_ENABLE) &&
		    (r = part->ops->set_enabled(part, step == STEP_ENABLE, refusal)) == 0)
			part->is_enabled = step == STEP_ENABLE;
		return r;
	case STEP_RESTART:
		r = part->ops->restart(part, refusal);
		part->is_enabled = r == 0;
		return r;
	case STEP_SAMPLE:
	case STEP_END:
		return part->ops->sample(part, &binding->fresh, refusal);
	case STEP_CLOSE:
		part->ops->close(part);
		break;
	}
	return 0;
}

static void step_parts(struct binding *binding, bool those_that_block) {
	for (size_t i = 0; i < binding->n_parts && binding->run.result == 0; i++) {
		if (!binding->parts[i] || binding->parts[i]->ops->blocks != those_that_block)
			continue;
		binding->run.result = step_part(binding, binding->parts[i]);
		if (binding->run.step == STEP_CLOSE)
			binding->parts[i] = NULL;
	}
}

static void prepare_sample(struct binding *binding) {
	struct sample *fresh = &binding->fresh;
	memset(fresh->totals, 0, binding->n_requests * sizeof(*fresh->totals));
	fresh->ended = CPCD__ENDING__NOT_ENDED;
	for (size_t i = 0; i < binding->n_parts && !fresh->ended; i++)
		if (binding->parts[i]->ops->ending)
			fresh->ended = binding->parts[i]->ops->ending(binding->parts[i]);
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
	binding->run.done(binding, binding->run.result, &binding->run.refusal, binding->run.context);
}

static void finish_step(struct job *job) {
	struct binding *binding = CONTAINER_OF(job, struct binding, run.job);
	step_parts(binding, false);
	enum binding_step step = binding->run.step;
	int result = binding->run.result;
	bool is_sample = step == STEP_SAMPLE || step == STEP_END;
	if (is_sample && result == 0 && breakdown_needs_judge(binding->breakdown) &&
	    (result = binding_finish_breakdown(binding, &binding->run.refusal)) < 0)
		sample_drop_rows(&binding->fresh);
	if (step == STEP_CLOSE)
		binding->n_parts = 0;
	binding->is_enabled = binding->n_parts && binding->parts[binding->n_parts - 1]->is_enabled;
	if (is_sample && result == 0)
		publish_sample(binding);
	else if (step == STEP_END)
		binding->sample.ended = binding->fresh.ended;
	binding->run.result = result;
	if (binding->sample.ended && binding->n_parts)
		binding_run(binding, STEP_CLOSE, binding->run.done, binding->run.context);
	else if (is_sample || step == STEP_FORECAST)
		report_step(binding);
	else
		arbiter_follow(binding->engine->arbiter, binding, binding->is_enabled && result == 0, report_step);
}

static void step_blocking_parts(struct job *job) {
	step_parts(CONTAINER_OF(job, struct binding, run.job), true);
}

void binding_run(struct binding *binding, enum binding_step step, step_done_fn *done, void *context) {
	binding->run.job = (struct job){.work = step_blocking_parts, .finish = finish_step};
	binding->run.step = step;
	binding->run.done = done;
	binding->run.context = context;
	binding->run.result = step == STEP_OPEN ? make_parts(binding, &binding->run.refusal) : 0;
	if (!binding->n_parts || binding->run.result < 0) {
		done(binding, binding->run.result, &binding->run.refusal, context);
		return;
	}
	if (step == STEP_SAMPLE || step == STEP_END)
		prepare_sample(binding);
	for (size_t i = 0; step == STEP_FORECAST && i < binding->n_requests; i++)
		binding->requests[i].coverage = 1;
	if (binding->parts[0]->ops->blocks)
		workers_submit(binding->engine->workers, &binding->run.job);
	else
		finish_step(&binding->run.job);
}
