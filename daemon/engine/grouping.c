#include "daemon/engine/grouping.h"

static bool needs_no_pic(const struct resolution *resolution) {
	return pmu_needs_no_pic(resolution->encodings[0].pmu);
}

static bool on_same_pmus(const struct resolution *a, const struct resolution *b) {
	if (a->n_encodings != b->n_encodings)
		return false;
	for (size_t i = 0; i < a->n_encodings; i++)
		if (a->encodings[i].pmu != b->encodings[i].pmu ||
		    (a->encodings[i].flags ^ b->encodings[i].flags) & ENCODING_PER_DOMAIN)
			return false;
	return true;
}

/* Adds a group for each PMU of `lead`, which is one of the requests. */
static int add_groups(struct binding *binding, const size_t *requests, size_t n_requests, size_t lead,
                      struct refusal *refusal) {
	size_t n_pmus = binding->requests[requests[lead]].resolution.n_encodings;
	for (size_t pmu = 0; pmu < n_pmus; pmu++) {
		struct group *group = ARRAY_APPEND(binding->groups, binding->n_groups);
		if (!group)
			return refuse_no_memory(refusal);
		*group = (struct group){
			.members = calloc(n_requests, sizeof(*group->members)),
			.requests = calloc(n_requests, sizeof(*group->requests)),
			.events = calloc(n_requests, sizeof(*group->events)),
			.n_members = n_requests,
			.same_as_previous = pmu > 0,
		};
		if (!group->members || !group->requests || !group->events)
			return refuse_no_memory(refusal);
		for (size_t i = 0; i < n_requests; i++) {
			const struct resolution *resolution = &binding->requests[requests[i]].resolution;
			group->members[i] = resolution->encodings[needs_no_pic(resolution) ? 0 : pmu];
			group->requests[i] = requests[i];
			group->events[i] = resolution->event;
		}
		group->lead = &group->members[lead];
	}
	return 0;
}

/* Requests that the client wants counted at one time. Those that need no PIC always count, so they may go apart. */
static int add_together(struct binding *binding, const size_t *requests, size_t n_requests, struct refusal *refusal) {
	size_t with_pic[PERF_GROUP_MAX], without_pic[PERF_GROUP_MAX], n_with = 0, n_without = 0, lead = 0;
	for (size_t i = 0; i < n_requests; i++) {
		const struct resolution *resolution = &binding->requests[requests[i]].resolution;
		if (needs_no_pic(resolution)) {
			without_pic[n_without++] = requests[i];
			continue;
		}
		const struct resolution *first = n_with ? &binding->requests[with_pic[0]].resolution : resolution;
		if (!on_same_pmus(first, resolution)) {
			int r = refuse(refusal, CONFLICTING_REQS,
			               "it is on another PMU than %s, so they cannot be one group; count them apart", first->event);
			refusal->request = (int)requests[i];
			return r;
		}
		if (!n_with)
			lead = i;
		with_pic[n_with++] = requests[i];
	}
	const struct pmu *pmu = binding->requests[requests[lead]].resolution.encodings[0].pmu;
	if (!n_with || !n_without || (pmu->kind == PMU_CORE && !pmu_is_programmed(pmu)))
		return add_groups(binding, requests, n_requests, lead, refusal);
	int r = add_groups(binding, with_pic, n_with, 0, refusal);
	return r < 0 ? r : add_groups(binding, without_pic, n_without, 0, refusal);
}

/*
 * One read serves a whole group, which matters most to a thread that samples itself and to a monitor of every CPU.
 * Elsewhere it is better that CPUs' requests are shared one by one, and a group is hard to read while it is inherited.
 */
static bool joins_free_group(const struct binding *binding, const struct bound_request *request) {
	bool is_lone_thread = binding->target.kind == TARGET_THREAD && !binding->target.inherit && !binding->breakdown;
	return (is_lone_thread || binding->breakdown == CPCD__BREAKDOWN__BY_CPU) && !request->group &&
	       needs_no_pic(&request->resolution);
}

static bool is_top_down(const struct bound_request *request) {
	unsigned flags = 0;
	for (size_t i = 0; i < request->resolution.n_encodings; i++)
		flags |= request->resolution.encodings[i].flags;
	return flags & (ENCODING_SLOTS | ENCODING_NEEDS_SLOTS) && !request->group && !request_is_programmed(request);
}

/* One PIC counts the slots and all their shares, each once. In groups of their own they would take turns on it. */
static bool joins_top_down_group(const struct binding *binding, const size_t *group, size_t n_members,
                                 const struct bound_request *request) {
	const struct resolution *resolution = &request->resolution;
	for (size_t i = 0; i < n_members; i++) {
		const struct bound_request *member = &binding->requests[group[i]];
		if (!is_top_down(request) || !is_top_down(member) || !on_same_pmus(&member->resolution, resolution) ||
		    member->resolution.mode != resolution->mode ||
		    encodings_equal(member->resolution.encodings, resolution->encodings, resolution->n_encodings))
			return false;
	}
	return true;
}

static bool joins_group(const struct binding *binding, const size_t *group, size_t n_members,
                        const struct bound_request *request) {
	const struct bound_request *first = &binding->requests[group[0]];
	return binding->overflow.period || (first->group && first->group == request->group) ||
	       (joins_free_group(binding, first) && joins_free_group(binding, request)) ||
	       joins_top_down_group(binding, group, n_members, request);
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

int binding_make_groups(struct binding *binding, struct refusal *refusal) {
	for (size_t i = 0; i < binding->n_requests; i++) {
		int r = check_request(binding, &binding->requests[i].resolution, refusal);
		if (r < 0) {
			refusal->request = (int)i;
			return r;
		}
	}
	bool *is_grouped = calloc(binding->n_requests + 1, sizeof(bool));
	int r = is_grouped ? 0 : refuse_no_memory(refusal);
	/* Only a group's first member can stop the rest when it overflows. */
	size_t start = binding->overflow.period ? binding->overflow.request : 0;
	for (size_t first = start; r == 0 && first < binding->n_requests; first++) {
		if (is_grouped[first])
			continue;
		size_t requests[PERF_GROUP_MAX] = {first}, n_requests = 1;
		is_grouped[first] = true;
		give_way_if_worker();
		for (size_t i = 0; r == 0 && i < binding->n_requests; i++) {
			if (is_grouped[i] || !joins_group(binding, requests, n_requests, &binding->requests[i]))
				continue;
			if (n_requests < PERF_GROUP_MAX) {
				requests[n_requests++] = i;
				is_grouped[i] = true;
			} else if (binding->overflow.period || binding->requests[i].group) {
				r = refuse(refusal, CONFLICTING_REQS, "a group holds at most %d requests; make it smaller",
				           PERF_GROUP_MAX);
				refusal->request = (int)i;
			}
		}
		if (r == 0)
			r = add_together(binding, requests, n_requests, refusal);
	}
	free(is_grouped);
	return r;
}

bool binding_part_weak_group(struct binding *binding, const struct refusal *refusal) {
	if (refusal->request < 0 ||
	    (refusal->code != CPCD__CODE__CONFLICTING_REQS && refusal->code != CPCD__CODE__RESOURCE_UNAVAIL))
		return false;
	uint32_t group = binding->requests[refusal->request].group;
	bool is_weak = false;
	for (size_t i = 0; group && i < binding->n_requests; i++)
		is_weak |= binding->requests[i].group == group && binding->requests[i].resolution.is_weak;
	for (size_t i = 0; is_weak && i < binding->n_requests; i++)
		if (binding->requests[i].group == group)
			binding->requests[i].group = 0;
	return is_weak;
}

void group_readers(const struct group *group, const struct cpu_list *cpus, struct cpu_list *readers) {
	*readers = (struct cpu_list){0};
	FOR_EACH_CPU (cpu, cpus) {
		int reader = encoding_reader(group->lead, cpu);
		if (reader >= 0)
			cpu_list_add(readers, (unsigned)reader);
	}
}

void group_limit_coverage(const struct group *group, struct binding *binding, double coverage) {
	for (size_t i = 0; i < group->n_members; i++)
		if (binding->requests[group->requests[i]].coverage > coverage)
			binding->requests[group->requests[i]].coverage = coverage;
}
