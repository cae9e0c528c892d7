#include "daemon/engine/native/arbiter.h"

#include "daemon/engine/native/cpu_group.h"

/* Long enough for the kernel to rotate within a turn. The length is random, to keep out of step with a workload. */
#define SHORTEST_TURN_NS (20 * NS_PER_MS)

/* Where a change of turns is slow, as on many CPUs, a turn lasts at least this many times as long. */
#define TURN_TO_CHANGE 16

LIST_HEAD(bindings, binding);

/* Enabled tasks' bindings with equal groups, so that a review costs the same for thousands as for one. */
struct task_kind {
	struct bindings bindings;
	LIST_ENTRY(task_kind) link;
};

struct arbiter {
	struct engine *engine;
	void (*follow_turns)(struct engine *engine);
	struct event *timer;
	LIST_HEAD(, task_kind) kinds;
	struct bindings waiting;  /* for their side's turn */
	struct bindings admitted; /* and not yet told */
	bool is_contested;
	bool is_tasks_turn;
	uint64_t turn_start_ns;
	uint64_t turn_ns;
	uint64_t change_ns; /* what the latest change of turns took */
	unsigned seed;
};

static bool is_arbitrated(const struct pmu *pmu) {
	return pmu->kind == PMU_CORE && !pmu_is_programmed(pmu);
}

void arbiter_add_demands(const struct arbiter *arbiter, struct trial *trial, struct demands *demands) {
	const struct task_kind *kind = LIST_FIRST(&arbiter->kinds);
	for (; kind && !demands->has_more; kind = LIST_NEXT(kind, link))
		demands_add(demands, LIST_FIRST(&kind->bindings), trial);
}

/* A look at all the CPUs of one PMU. */
struct review {
	struct trial trial;
	struct demands demands;
	size_t n_own; /* the first demands are those of the binding that has just changed */
	bool is_own_crowded;
};

static bool review_cpu(struct review *review, struct engine *engine, unsigned cpu, struct contention *contention) {
	const struct pmu *pmu = review->trial.pmu;
	uint64_t giving_way = contention_find_giving_way(contention, &review->trial, &review->demands);
	while ((giving_way || !contention_fits(contention, UINT64_MAX, &review->trial, NULL)) &&
	       contention_thin(contention)) {
		contention_gather(contention, engine, pmu, cpu);
		giving_way = contention_find_giving_way(contention, &review->trial, &review->demands);
	}
	for (size_t i = 0; giving_way && i < review->n_own; i++)
		review->is_own_crowded |= !contention_fits(contention, UINT64_MAX, &review->trial, &review->demands.demands[i]);
	size_t index = 0;
	bool any_gives_way = false;
	struct shared_group *shared;
	LIST_FOREACH (shared, &engine->shared_groups[cpu], link) {
		if (shared->pmu != pmu || !shared->n_enabled)
			continue;
		shared->gives_way = index < CONTENTION_MAX ? giving_way >> index++ & 1 : review->demands.n_demands > 0;
		any_gives_way |= shared->gives_way;
	}
	return any_gives_way;
}

/* Marks the shared groups that give way. Gives whether `task`, which may be NULL, is a reason. */
static bool review_pmu(struct arbiter *arbiter, const struct pmu *pmu, const struct binding *task) {
	struct review review = {0};
	struct contention contention;
	FOR_EACH_CPU (cpu, &pmu->cpus) {
		contention_gather(&contention, arbiter->engine, pmu, cpu);
		if (!contention.n_groups)
			continue;
		if (!review.trial.pmu) {
			review.trial = trial_of(pmu);
			if (task)
				demands_add(&review.demands, task, &review.trial);
			review.n_own = review.demands.n_demands;
			arbiter_add_demands(arbiter, &review.trial, &review.demands);
		}
		arbiter->is_contested |= review_cpu(&review, arbiter->engine, cpu, &contention);
	}
	return review.is_own_crowded || (review.n_own && review.demands.has_more);
}

static void set_paused(const struct arbiter *arbiter, bool paused) {
	struct shared_group *shared;
	for (unsigned cpu = 0; cpu < arbiter->engine->cpu_limit; cpu++)
		LIST_FOREACH (shared, &arbiter->engine->shared_groups[cpu], link)
			if (paused == (shared->gives_way && arbiter->is_tasks_turn))
				cpu_groups_set_paused(shared, paused);
}

/* The shared groups get as long as the tasks had, even if those have left, or short tasks could starve them. */
static bool change_turns_if_due(struct arbiter *arbiter, uint64_t now_ns) {
	uint64_t passed_ns = now_ns - arbiter->turn_start_ns;
	bool is_over = passed_ns >= arbiter->turn_ns;
	if (arbiter->is_tasks_turn ? arbiter->is_contested && !is_over : !arbiter->is_contested || !is_over)
		return false;
	uint64_t least_ns = max_u64(SHORTEST_TURN_NS, TURN_TO_CHANGE * arbiter->change_ns);
	arbiter->turn_ns = arbiter->is_tasks_turn ? min_u64(passed_ns, arbiter->turn_ns)
	                                          : least_ns + (uint64_t)rand_r(&arbiter->seed) % SHORTEST_TURN_NS;
	arbiter->turn_start_ns = now_ns;
	arbiter->is_tasks_turn ^= true;
	return true;
}

static bool may_start(const struct arbiter *arbiter, const struct binding *binding, uint64_t now_ns) {
	return !arbiter->is_contested || ((binding->turns.kind != NULL) == arbiter->is_tasks_turn &&
	                                  now_ns - arbiter->turn_start_ns <= arbiter->turn_ns / 2);
}

static void admit(struct arbiter *arbiter, uint64_t now_ns) {
	for (struct binding *binding = LIST_FIRST(&arbiter->waiting), *next; binding; binding = next) {
		next = LIST_NEXT(binding, turns.queue_link);
		if (may_start(arbiter, binding, now_ns)) {
			LIST_REMOVE(binding, turns.queue_link);
			LIST_INSERT_HEAD(&arbiter->admitted, binding, turns.queue_link);
		}
	}
}

static void set_timer(const struct arbiter *arbiter, uint64_t now_ns) {
	uint64_t end_ns = LIST_EMPTY(&arbiter->admitted) ? arbiter->turn_start_ns + arbiter->turn_ns : now_ns;
	struct timespec left = timespec_of(excess(end_ns, now_ns));
	if (arbiter->is_contested || !LIST_EMPTY(&arbiter->admitted))
		evtimer_add(arbiter->timer, (&(struct timeval){left.tv_sec, left.tv_nsec / (long)NS_PER_US + 1}));
	else
		evtimer_del(arbiter->timer);
}

/* Gives whether `binding`, which may be NULL, would have to wait for its turn. */
static bool arbitrate(struct arbiter *arbiter, const struct binding *binding) {
	const struct pmu_list *pmus = &arbiter->engine->pcbe->pmus;
	bool was_contested = arbiter->is_contested, is_task = binding && binding->turns.kind, is_crowded = !is_task;
	arbiter->is_contested = false;
	for (size_t i = 0; i < pmus->n_pmus; i++)
		if (is_arbitrated(pmus->pmus[i]))
			is_crowded |= review_pmu(arbiter, pmus->pmus[i], is_task ? binding : NULL);
	if (!was_contested && !arbiter->is_contested) {
		arbiter->follow_turns(arbiter->engine);
		return false;
	}
	uint64_t now_ns = monotonic_ns(), start_cpu_ns = thread_cpu_ns();
	bool has_changed = change_turns_if_due(arbiter, now_ns);
	set_paused(arbiter, false);
	arbiter->follow_turns(arbiter->engine);
	set_paused(arbiter, true);
	if (has_changed && !binding)
		arbiter->change_ns = thread_cpu_ns() - start_cpu_ns;
	admit(arbiter, now_ns);
	set_timer(arbiter, now_ns);
	return binding && is_crowded && !may_start(arbiter, binding, now_ns);
}

/* Only here are waiting bindings told, so that no call is answered in the middle of another. */
static void take_timeout(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	struct arbiter *arbiter = context;
	arbitrate(arbiter, NULL);
	for (struct binding *binding; (binding = LIST_FIRST(&arbiter->admitted));) {
		LIST_REMOVE(binding, turns.queue_link);
		binding->turns.proceed(binding);
	}
	set_timer(arbiter, monotonic_ns());
}

static bool is_on_arbitrated_pmu(const struct binding *binding) {
	for (size_t i = 0; i < binding->n_groups; i++)
		if (is_arbitrated(binding->groups[i].lead->pmu))
			return true;
	return false;
}

static bool have_equal_groups(const struct binding *a, const struct binding *b) {
	bool is_equal = a->n_groups == b->n_groups;
	for (size_t i = 0; is_equal && i < a->n_groups; i++)
		is_equal = groups_equal(&a->groups[i], &b->groups[i]);
	return is_equal;
}

/* Only the newest kinds are compared, since two equal ones do no harm. Without memory, the task gets no turns. */
static void add_task(struct arbiter *arbiter, struct binding *binding) {
	struct task_kind *kind = LIST_FIRST(&arbiter->kinds);
	for (size_t n_left = CONTENTION_MAX; kind && !have_equal_groups(LIST_FIRST(&kind->bindings), binding); n_left--)
		kind = n_left ? LIST_NEXT(kind, link) : NULL;
	if (!kind && (kind = calloc(1, sizeof(*kind))))
		LIST_INSERT_HEAD(&arbiter->kinds, kind, link);
	if ((binding->turns.kind = kind))
		LIST_INSERT_HEAD(&kind->bindings, binding, turns.task_link);
}

static void remove_task(struct binding *binding) {
	struct task_kind *kind = binding->turns.kind;
	binding->turns.kind = NULL;
	LIST_REMOVE(binding, turns.task_link);
	if (LIST_EMPTY(&kind->bindings)) {
		LIST_REMOVE(kind, link);
		free(kind);
	}
}

void arbiter_follow(struct arbiter *arbiter, struct binding *binding, bool has_started,
                    void (*proceed)(struct binding *binding)) {
	if (!is_on_arbitrated_pmu(binding)) {
		proceed(binding);
		return;
	}
	bool is_task = binding->is_enabled && target_is_task(&binding->target) && !binding->uses_bpf;
	if (binding->turns.kind && !is_task)
		remove_task(binding);
	else if (!binding->turns.kind && is_task)
		add_task(arbiter, binding);
	binding->turns.proceed = proceed;
	if (arbitrate(arbiter, binding) && has_started)
		LIST_INSERT_HEAD(&arbiter->waiting, binding, turns.queue_link);
	else
		proceed(binding);
}

int arbiter_new(struct engine *engine, struct event_base *loop, void (*follow_turns)(struct engine *engine),
                struct arbiter **out) {
	struct arbiter *arbiter = calloc(1, sizeof(*arbiter));
	if (!arbiter || !(arbiter->timer = evtimer_new(loop, take_timeout, arbiter))) {
		free(arbiter);
		return -ENOMEM;
	}
	arbiter->engine = engine;
	arbiter->follow_turns = follow_turns;
	arbiter->seed = (unsigned)monotonic_ns();
	*out = arbiter;
	return 0;
}

void arbiter_free(struct arbiter *arbiter) {
	if (arbiter)
		event_free(arbiter->timer);
	free(arbiter);
}
