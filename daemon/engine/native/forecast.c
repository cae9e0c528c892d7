/* What share of time a binding's native groups would get, from the kernel's rules and the arbiter's. */
#include <string.h>

#include "daemon/engine/native/arbiter.h"
#include "pcbe/perf/perf.h"
#include "proto/spec.h"

/* What is counted on one PMU, and what the binding would add. */
struct forecast {
	struct forecast *next;
	const struct pmu *pmu;
	struct contention contention; /* its groups may be gone by the time that it is played */
	struct demands demands;       /* of the enabled tasks */
	struct encoding *copies;

	/* For a binding whose groups would be shared. */
	size_t n_counting;                /* the first of the contention; the binding would start the others */
	size_t n_left_out;                /* of the contention, for want of room */
	uint8_t places[SET_REQUESTS_MAX]; /* in the contention, by a group's first request */
};

/* Groups that the kernel rotates: it takes them in order until one does not fit, and then starts one further on. */
struct rota {
	struct contender contenders[2 * CONTENTION_MAX];
	size_t n_ahead;    /* these come first, and do not rotate */
	size_t n_rotating; /* which may be more than there is room for here */
	double shares[CONTENTION_MAX];
};

static size_t rota_add(struct rota *rota, struct contender contender) {
	if (rota->n_rotating < CONTENTION_MAX)
		rota->contenders[rota->n_ahead + rota->n_rotating] = contender;
	return rota->n_rotating++;
}

/* A real run also finds the PICs that programs outside cpcd hold. */
static int rotate(struct rota *rota, const struct pmu *pmu, bool by_real_runs) {
	struct trial trial = trial_of(pmu);
	struct contender *rotating = rota->contenders + rota->n_ahead;
	size_t n = min_u64(rota->n_rotating, CONTENTION_MAX);
	for (size_t start = 0; start < n; start++) {
		int r = trial_count_fitting(&trial, rota->contenders, rota->n_ahead + n);
		if (r < 0)
			return r;
		size_t n_running = (size_t)r - min_u64((size_t)r, rota->n_ahead);
		while (by_real_runs && n_running && trial_runs(pmu, rotating, n_running) == 0)
			n_running--;
		for (size_t i = 0; i < n_running; i++)
			rota->shares[(start + i) % n] += 1 / (double)rota->n_rotating;
		struct contender first = rotating[0];
		for (size_t i = 0; i < n; i++)
			rotating[i] = i + 1 < n ? rotating[i + 1] : first;
	}
	return 0;
}

/* Groups beyond the limit are taken to be like those within. */
static double share_of(const struct rota *rota, size_t index) {
	return (double)(float)rota->shares[index % CONTENTION_MAX];
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_GROUP_ON(group, binding, on_pmu)                                                                      \
	for (const struct group *group = (binding)->groups; group < (binding)->groups + (binding)->n_groups; group++)      \
		if (group->lead->pmu == (on_pmu))
// NOLINTEND(bugprone-macro-parentheses)

static unsigned find_busiest_cpu(const struct binding *binding, const struct group *group) {
	struct cpu_list readers;
	group_readers(group, target_is_task(&binding->target) ? &group->lead->pmu->cpus : &binding->target.cpus, &readers);
	unsigned busiest = cpu_list_next(&readers, 0), most = 0;
	FOR_EACH_CPU (cpu, &readers) {
		struct contention contention;
		contention_gather(&contention, binding->engine, group->lead->pmu, cpu);
		unsigned n_members = 0;
		for (size_t i = 0; i < contention.n_groups; i++)
			n_members += count_bits(contention.contenders[i].mask);
		if (n_members > most) {
			busiest = cpu;
			most = n_members;
		}
	}
	return busiest;
}

static uint64_t find_giving_way(struct forecast *forecast, const struct binding *binding) {
	struct trial trial = trial_of(forecast->pmu);
	if (target_is_task(&binding->target) && forecast->contention.n_groups)
		demands_add(&forecast->demands, binding, &trial);
	return contention_find_giving_way(&forecast->contention, &trial, &forecast->demands);
}

/* A task's groups get what the shared ones leave, in the shared groups' turn and in the tasks'. */
static int play_task(struct forecast *forecast, struct binding *binding) {
	const struct pmu *pmu = forecast->pmu;
	const struct contention *contention = &forecast->contention;
	uint64_t giving_way = find_giving_way(forecast, binding);
	struct rota turns[2] = {0};
	for (size_t turn = 0; turn < ARRAY_SIZE(turns); turn++) {
		struct rota *rota = &turns[turn];
		for (size_t i = 0; i < contention->n_groups; i++)
			if (!turn || !(giving_way & BIT(i)))
				rota->contenders[rota->n_ahead++] = contention->contenders[i];
		FOR_EACH_GROUP_ON (group, binding, pmu)
			rota_add(rota, group_contender(group));
		int r = turn && !giving_way ? 0 : rotate(rota, pmu, !giving_way);
		if (r < 0)
			return r;
	}
	size_t index = 0;
	FOR_EACH_GROUP_ON (group, binding, pmu) {
		group_limit_coverage(group, binding, (share_of(&turns[0], index) + share_of(&turns[!!giving_way], index)) / 2);
		index++;
	}
	return 0;
}

static size_t find_in_contention(const struct contention *contention, const struct shared_group *shared) {
	size_t index = 0;
	while (index < contention->n_groups && contention->groups[index] != shared)
		index++;
	return index;
}

/* The shared groups rotate among themselves, but for those of other cgroups. */
static void join_contention(struct forecast *forecast, const struct binding *binding, unsigned cpu) {
	bool has_cgroup = binding->target.kind == TARGET_CGROUP && !binding->uses_bpf;
	uint64_t cgroup_id = has_cgroup ? binding->target.cgroup.id : 0;
	struct contention counting = forecast->contention, *contention = &forecast->contention;
	*contention = (struct contention){0};
	/* The kernel has the oldest first. */
	for (size_t i = counting.n_groups; i--;) {
		if (!has_cgroup || !counting.groups[i]->cgroup_id || counting.groups[i]->cgroup_id == cgroup_id) {
			contention->groups[contention->n_groups] = counting.groups[i];
			contention->contenders[contention->n_groups++] = counting.contenders[i];
		}
	}
	forecast->n_counting = contention->n_groups;
	FOR_EACH_GROUP_ON (group, binding, forecast->pmu) {
		struct shared_group *shared = shared_group_find(binding->engine, group, cpu, cgroup_id);
		size_t index = find_in_contention(contention, shared);
		forecast->places[group->requests[0]] = (uint8_t)(index % CONTENTION_MAX);
		forecast->n_left_out += index == CONTENTION_MAX;
		if (!shared || index == CONTENTION_MAX)
			continue;
		if (index == contention->n_groups) {
			contention->groups[contention->n_groups] = shared;
			contention->contenders[contention->n_groups++] = (struct contender){shared->encodings, BIT(0)};
		}
		contention->contenders[index].mask |= shared_group_mask(shared, group);
	}
}

/* Some shared groups count in their own turn only. */
static int play_shared(struct forecast *forecast, struct binding *binding) {
	const struct contention *contention = &forecast->contention;
	struct rota rota = {.n_rotating = contention->n_groups + forecast->n_left_out};
	for (size_t i = 0; i < contention->n_groups; i++)
		rota.contenders[i] = contention->contenders[i];
	int r = rotate(&rota, forecast->pmu, false);
	if (r < 0)
		return r;
	uint64_t halved = find_giving_way(forecast, binding);
	/* With another program's groups on the CPU, all that can be told is that there would be turns. */
	if (share_of(&rota, 0) == 1 && trial_runs(forecast->pmu, contention->contenders + forecast->n_counting,
	                                          contention->n_groups - forecast->n_counting) == 0)
		halved = UINT64_MAX;
	FOR_EACH_GROUP_ON (group, binding, forecast->pmu) {
		size_t index = forecast->places[group->requests[0]];
		group_limit_coverage(group, binding, share_of(&rota, index) / (halved & BIT(index) ? 2 : 1));
	}
	return 0;
}

/* Gives how many members the contenders have. With room for `copies`, they have those from then on. */
static size_t copy_members(struct contender *contenders, size_t n_contenders, struct encoding *copies) {
	size_t n_members = 0;
	for (struct contender *contender = contenders; contender < contenders + n_contenders; contender++) {
		size_t n = contender->mask ? highest_bit(contender->mask) + 1 : 0;
		if (copies && n)
			contender->members = memcpy(copies + n_members, contender->members, n * sizeof(*copies));
		n_members += n;
	}
	return n_members;
}

static size_t copy_all_members(struct forecast *forecast, struct encoding *copies) {
	size_t n = copy_members(forecast->contention.contenders, forecast->contention.n_groups, copies);
	for (size_t i = 0; i < forecast->demands.n_demands; i++) {
		struct task_demand *demand = &forecast->demands.demands[i];
		n += copy_members(demand->contenders, demand->n_groups, copies ? copies + n : NULL);
	}
	return n;
}

static bool is_attached_task(const struct binding *binding) {
	return target_is_task(&binding->target) && !binding->uses_bpf;
}

static int add_pmu(struct forecast **list, const struct binding *binding, const struct pmu *pmu, unsigned cpu) {
	struct forecast *forecast = calloc(1, sizeof(*forecast));
	if (!forecast)
		return -ENOMEM;
	forecast->next = *list;
	forecast->pmu = pmu;
	*list = forecast;
	contention_gather(&forecast->contention, binding->engine, pmu, cpu);
	if (!is_attached_task(binding))
		join_contention(forecast, binding, cpu);
	if (forecast->contention.n_groups) {
		struct trial trial = trial_of(pmu);
		arbiter_add_demands(binding->engine->arbiter, &trial, &forecast->demands);
	}
	if (!(forecast->copies = calloc(copy_all_members(forecast, NULL) + 1, sizeof(*forecast->copies))))
		return -ENOMEM;
	copy_all_members(forecast, forecast->copies);
	return 0;
}

int forecast_new(const struct binding *binding, struct forecast **out, struct refusal *refusal) {
	struct forecast *list = NULL;
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++) {
		const struct pmu *pmu = group->lead->pmu;
		const struct group *first = binding->groups;
		while (first->lead->pmu != pmu)
			first++;
		if (first < group || group_is_programmed(group) || pmu_needs_no_pic(pmu))
			continue;
		unsigned cpu = find_busiest_cpu(binding, group);
		if (cpu < binding->engine->cpu_limit && add_pmu(&list, binding, pmu, cpu) < 0) {
			forecast_free(list);
			return refuse_no_memory(refusal);
		}
	}
	*out = list;
	return 0;
}

int forecast_play(struct forecast *forecast, struct binding *binding, struct refusal *refusal) {
	int r = 0;
	for (; r == 0 && forecast; forecast = forecast->next)
		r = is_attached_task(binding) ? play_task(forecast, binding) : play_shared(forecast, binding);
	return r < 0 ? perf_refuse(refusal, r) : 0;
}

void forecast_free(struct forecast *forecast) {
	for (struct forecast *next; forecast; forecast = next) {
		next = forecast->next;
		free(forecast->copies);
		free(forecast);
	}
}

struct obstacles binding_find_obstacles(const struct binding *binding, size_t request) {
	const struct pmu *pmu = binding->requests[request].resolution.encodings[0].pmu;
	struct trial trial = trial_of(pmu);
	struct obstacles obstacles = binding->requests[request].obstacles;
	obstacles.watchdog = trial.beside_watchdog;
	if (pmu_is_programmed(pmu))
		return obstacles;
	struct rota own = {0};
	FOR_EACH_GROUP_ON (group, binding, pmu)
		rota_add(&own, group_contender(group));
	size_t n = min_u64(own.n_rotating, CONTENTION_MAX);
	obstacles.own_groups = trial_count_fitting(&trial, own.contenders, n) < (int)n;
	return obstacles;
}
