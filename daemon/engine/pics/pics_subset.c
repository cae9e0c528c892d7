/* A binding's taps on all banks, and the sums of what they count. */
#include "daemon/engine/pics/bank.h"
#include "daemon/engine/pics/group_fit.h"

/* One request, on one CPU or for a whole task. */
struct judged_meter {
	struct meter meter;
	struct turn_judge judge;
};

struct group_tap {
	struct tap tap;
	const struct group *group;
	struct judged_meter *meters; /* where each CPU is scaled by itself */
};

/* The binding's taps on one bank. */
struct tapped_bank {
	struct bank *bank;
	struct tap **taps;
	size_t n_taps;
	struct row_table rows;
	bool is_unusable; /* it could not count at the bind; its time counts as not running until it can */
};

struct pics_subset {
	struct subset subset;
	struct tapped_bank *tapped;
	size_t n_tapped;

	bool has_blind_cpu; /* a CPU that was offline when its PMU had to be found */
	/*
	 * For CPUs, one for each sample, so that no difference is exact either. For a task, its time on CPUs of unknown
	 * type; time on another known type is nothing to a request.
	 */
	struct tally blind_losses;

	/* For a task, a cgroup or a breakdown by either. */
	struct watch *watch;
	uint64_t *run_ns; /* by CPU: the watch's run time that has been dealt with. Then as much of scratch. */
	struct watched_request {
		struct tally raw;
		struct turn_sums turns;
		struct judged_meter scaled;
	} * requests;
};

static struct pics_subset *pics_subset_of(struct subset *subset) {
	return CONTAINER_OF(subset, struct pics_subset, subset);
}

static struct group_tap *group_tap_of(struct tap *tap) {
	return CONTAINER_OF(tap, struct group_tap, tap);
}

static struct tracker *tracker_of(const struct pics_subset *self) {
	return self->subset.binding->engine->banks->tracker;
}

static bool counts_cpus(const struct pics_subset *self) {
	return self->subset.binding->target.kind == TARGET_CPUS;
}

static bool scales_each_cpu(const struct pics_subset *self) {
	return counts_cpus(self) || self->subset.binding->breakdown == CPCD__BREAKDOWN__BY_CPU;
}

static int add_tap(struct pics_subset *self, struct tapped_bank *tapped, const struct group *group) {
	const struct binding *binding = self->subset.binding;
	struct group_tap *added = calloc(1, sizeof(*added));
	struct tap **place = added ? ARRAY_APPEND(tapped->taps, tapped->n_taps) : NULL;
	if (!place) {
		free(added);
		return -ENOMEM;
	}
	*place = &added->tap;
	added->group = group;
	added->meters = scales_each_cpu(self) ? calloc(group->n_members, sizeof(*added->meters)) : NULL;
	added->tap = (struct tap){
		.members = group->members,
		.n_members = group->n_members,
		.uid = binding->charged_user->uid,
		.binding_id = binding->id,
		.events = group->events,
		.watch = self->watch,
		.totals = calloc(group->n_members, sizeof(*added->tap.totals)),
		.details = calloc(group->n_members, sizeof(*added->tap.details)),
	};
	return added->tap.totals && added->tap.details && (!scales_each_cpu(self) || added->meters) ? 0 : -ENOMEM;
}

static int add_bank(struct pics_subset *self, struct bank *bank, const struct cpu_list *readers) {
	const struct binding *binding = self->subset.binding;
	struct tapped_bank *tapped = NULL;
	for (size_t i = 0; i < binding->n_groups; i++) {
		if (binding->groups[i].lead->pmu != bank->pmu || !cpu_list_has(&readers[i], bank->cpu))
			continue;
		if (!tapped && !(tapped = ARRAY_APPEND(self->tapped, self->n_tapped)))
			return -ENOMEM;
		tapped->bank = bank;
		if (add_tap(self, tapped, &binding->groups[i]) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_banks(struct pics_subset *self) {
	const struct binding *binding = self->subset.binding;
	const struct engine *engine = binding->engine;
	struct cpu_list *readers = calloc(binding->n_groups, sizeof(*readers));
	int r = readers ? 0 : -ENOMEM;
	for (size_t i = 0; r == 0 && i < binding->n_groups; i++)
		group_readers(&binding->groups[i], counts_cpus(self) ? &binding->target.cpus : &engine->pcbe->cpus,
		              &readers[i]);
	for (size_t i = 0; r == 0 && i < engine->banks->n_banks; i++)
		if (!self->watch || engine->banks->banks[i]->cpu < engine->cpu_limit)
			r = add_bank(self, engine->banks->banks[i], readers);
	free(readers);
	return r;
}

/* The array of banks must have stopped moving. */
static void aim_taps_at_rows(struct pics_subset *self) {
	const struct binding *binding = self->subset.binding;
	for (struct tapped_bank *tapped = self->tapped; tapped < self->tapped + self->n_tapped; tapped++) {
		tapped->rows.n_requests = binding->n_requests;
		for (size_t i = 0; i < tapped->n_taps; i++)
			tapped->taps[i]->rows =
				(struct row_sink){binding->breakdown, &tapped->rows, group_tap_of(tapped->taps[i])->group->requests};
	}
}

static int blame_request(const struct tapped_bank *tapped, int result, struct refusal *refusal) {
	if (result < 0 && refusal->request >= 0)
		refusal->request = (int)group_tap_of(tapped->taps[refusal->request])->group->requests[0];
	return result;
}

/* A CPU that was not named may be offline, and a task may never come to one that is short of PICs. */
static bool can_do_without(const struct pics_subset *self, const struct refusal *refusal) {
	if (refusal->code == CPCD__CODE__CONFLICTING_REQS)
		return false;
	return !counts_cpus(self) ||
	       (self->subset.binding->target.all_cpus && refusal->code != CPCD__CODE__RESOURCE_UNAVAIL);
}

/* Whether it is not known which PMU of this kind the CPU has. */
static bool is_blind(const struct binding *binding, enum pmu_kind kind, unsigned cpu) {
	const struct pmu_list *pmus = &binding->engine->pcbe->pmus;
	for (size_t i = 0; i < pmus->n_pmus; i++)
		if (pmus->pmus[i]->kind == kind && cpu_list_has(&pmus->pmus[i]->cpus, cpu))
			return false;
	return true;
}

static bool has_blind_cpu(const struct binding *binding) {
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++)
		FOR_EACH_CPU (cpu, &binding->target.cpus)
			if (group_is_programmed(group) && is_blind(binding, group->lead->pmu->kind, cpu))
				return true;
	return false;
}

static int open_pics(struct subset *subset, struct refusal *refusal) {
	struct pics_subset *self = pics_subset_of(subset);
	const struct binding *binding = subset->binding;
	int r = 0;
	self->has_blind_cpu = counts_cpus(self) && has_blind_cpu(binding);
	if (!binding_counts_whole_cpus(binding)) {
		self->requests = calloc(binding->n_requests, sizeof(*self->requests));
		self->run_ns = calloc(binding->engine->cpu_limit, 2 * sizeof(*self->run_ns));
		if (!self->requests || !self->run_ns)
			return refuse_no_memory(refusal);
		if ((r = tracker_add_watch(tracker_of(self), &binding->target, binding->breakdown == CPCD__BREAKDOWN__BY_CGROUP,
		                           &self->watch, refusal)) < 0)
			return r;
	}
	if (add_banks(self) < 0)
		return refuse_no_memory(refusal);
	if (breakdown_needs_judge(binding->breakdown))
		aim_taps_at_rows(self);
	size_t n_usable = 0;
	for (struct tapped_bank *tapped = self->tapped; tapped < self->tapped + self->n_tapped; tapped++) {
		r = blame_request(tapped, bank_forecast(tapped->bank, tapped->taps, tapped->n_taps, NULL, refusal), refusal);
		if (r < 0 && !can_do_without(self, refusal))
			return r;
		tapped->is_unusable = r < 0;
		n_usable += r == 0;
	}
	return n_usable ? 0 : r;
}

static int forecast_pics(struct subset *subset, struct refusal *refusal) {
	struct pics_subset *self = pics_subset_of(subset);
	double *coverage = calloc(subset->binding->n_groups, sizeof(*coverage));
	int r = coverage ? 0 : refuse_no_memory(refusal);
	for (struct tapped_bank *tapped = self->tapped; r == 0 && tapped < self->tapped + self->n_tapped; tapped++) {
		if (tapped->is_unusable)
			continue;
		r = blame_request(tapped, bank_forecast(tapped->bank, tapped->taps, tapped->n_taps, coverage, refusal),
		                  refusal);
		for (size_t i = 0; r == 0 && i < tapped->n_taps; i++)
			group_limit_coverage(group_tap_of(tapped->taps[i])->group, subset->binding, coverage[i]);
	}
	free(coverage);
	return r;
}

/* Deals with the time that the task ran where no bank sees it. Gives why the watch may miss counts, if it does. */
static Cpcd__Cause consult_timeline(struct pics_subset *self, bool counts) {
	const struct binding *binding = self->subset.binding;
	uint64_t *run_ns = self->run_ns + binding->engine->cpu_limit;
	Cpcd__Cause loss = tracker_read_watch(tracker_of(self), self->watch, run_ns);
	for (unsigned cpu = 0; cpu < binding->engine->cpu_limit; cpu++) {
		if (counts && run_ns[cpu] > self->run_ns[cpu] && is_blind(binding, PMU_CORE, cpu)) {
			self->blind_losses.enabled_ns += run_ns[cpu] - self->run_ns[cpu];
			tally_lose(&self->blind_losses, CPCD__CAUSE__CAUSE_NO_COUNTER);
		}
		self->run_ns[cpu] = max_u64(self->run_ns[cpu], run_ns[cpu]);
	}
	return loss;
}

static void stop_banks(struct pics_subset *self, size_t n_tapped) {
	for (size_t i = 0; i < n_tapped; i++)
		bank_remove_taps(self->tapped[i].bank, self->tapped[i].taps, self->tapped[i].n_taps);
}

static int set_pics_enabled(struct subset *subset, bool enabled, struct refusal *refusal) {
	struct pics_subset *self = pics_subset_of(subset);
	if (!enabled)
		stop_banks(self, self->n_tapped);
	for (size_t i = 0; enabled && i < self->n_tapped; i++) {
		const struct tapped_bank *tapped = &self->tapped[i];
		int r = bank_add_taps(tapped->bank, tapped->taps, tapped->n_taps, tapped->is_unusable, refusal);
		if (r < 0) {
			stop_banks(self, i);
			return blame_request(tapped, r, refusal);
		}
	}
	if (self->watch)
		consult_timeline(self, !enabled);
	return 0;
}

struct collection {
	struct pics_subset *self;
	struct tapped_bank *tapped;
	struct sample *sample;
	Cpcd__Cause loss; /* a cgroup's, on any CPU */
	bool failed;
};

static void note_obstacles(struct binding *binding, const struct tapped_bank *tapped) {
	size_t first = 0;
	while (first < tapped->n_taps && tally_is_bounded(&tapped->taps[first]->totals[0]))
		first++;
	if (first == tapped->n_taps)
		return;
	bool is_faulty = tapped->bank->has_device_fault,
		 takes_turns = group_fit_takes_turns(tapped->bank, tapped->taps, tapped->n_taps);
	for (size_t i = first; i < tapped->n_taps; i++) {
		const struct group *group = group_tap_of(tapped->taps[i])->group;
		for (size_t j = 0; j < group->n_members; j++) {
			binding->requests[group->requests[j]].obstacles.device |= is_faulty;
			binding->requests[group->requests[j]].obstacles.own_groups |= takes_turns;
		}
	}
}

static void collect_bank(void *context) {
	struct collection *collection = context;
	struct tapped_bank *tapped = collection->tapped;
	note_obstacles(collection->self->subset.binding, tapped);
	row_table_merge(&collection->sample->gathered, &tapped->rows);
	bool by_cpu = collection->self->subset.binding->breakdown == CPCD__BREAKDOWN__BY_CPU;
	for (size_t i = 0; i < tapped->n_taps; i++) {
		const struct group_tap *tap = group_tap_of(tapped->taps[i]);
		for (size_t j = 0; j < tap->group->n_members; j++) {
			size_t request = tap->group->requests[j];
			struct tally raw = tap->tap.totals[j];
			struct turn_sums turns = turns_sum(&tap->tap.details[j].turns);
			if (!scales_each_cpu(collection->self)) {
				tally_add(&collection->self->requests[request].raw, &raw);
				turn_sums_add(&collection->self->requests[request].turns, &turns, 1);
				continue;
			}
			raw.variance = turn_judge_variance(&tap->meters[j].judge, &raw, &turns);
			tally_lose(&tap->meters[j].meter.scaler.total, collection->loss);
			if (sample_add_cpu(collection->sample, by_cpu, tapped->bank->cpu, request, &tap->meters[j].meter, &raw) < 0)
				collection->failed = true;
		}
	}
}

static struct tally scale_request(struct watched_request *request, Cpcd__Cause loss) {
	request->raw.variance = turn_judge_variance(&request->scaled.judge, &request->raw, &request->turns);
	return meter_total(&request->scaled.meter, &request->raw, loss);
}

/* Rows keep no record of their turns, so one that took any has no known error. */
static void withhold_variances(struct row_table *rows) {
	for (struct gathered_row *row = rows->first; row; row = row->next)
		for (size_t i = 0; i < rows->n_requests; i++)
			if (!tally_is_bounded(&row->tallies[i]))
				row->tallies[i].variance = 0;
}

static int sample_pics(struct subset *subset, struct sample *sample, struct refusal *refusal) {
	struct pics_subset *self = pics_subset_of(subset);
	const struct binding *binding = subset->binding;
	Cpcd__Cause loss = self->watch ? consult_timeline(self, subset->is_enabled) : CPCD__CAUSE__NO_CAUSE;
	for (size_t i = 0; self->watch && i < binding->n_requests; i++) {
		self->requests[i].raw = counts_cpus(self) ? (struct tally){0} : self->blind_losses;
		self->requests[i].turns = (struct turn_sums){0};
	}
	for (size_t i = 0; i < binding->n_requests; i++)
		binding->requests[i].obstacles = (struct obstacles){0};
	struct collection collection = {
		.self = self, .sample = sample, .loss = counts_cpus(self) ? CPCD__CAUSE__NO_CAUSE : loss};
	for (struct tapped_bank *tapped = self->tapped; tapped < self->tapped + self->n_tapped; tapped++) {
		collection.tapped = tapped;
		bank_sample(tapped->bank, tapped->taps, tapped->n_taps, collect_bank, &collection);
	}
	withhold_variances(&sample->gathered);
	if (self->has_blind_cpu)
		tally_lose(&self->blind_losses, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
	/* A task's rate follows it from CPU to CPU, so its counts are summed before they are scaled. */
	for (size_t i = 0; i < binding->n_requests; i++) {
		if (!request_is_programmed(&binding->requests[i]))
			continue;
		if (!scales_each_cpu(self))
			sample->totals[i] = scale_request(&self->requests[i], loss);
		else
			tally_add(&sample->totals[i], &self->blind_losses);
	}
	if (breakdown_needs_judge(binding->breakdown))
		sample->gathered.loss = cause_or(sample->gathered.loss, loss);
	return collection.failed ? refuse_no_memory(refusal) : 0;
}

static void close_pics(struct subset *subset) {
	struct pics_subset *self = pics_subset_of(subset);
	if (subset->is_enabled)
		stop_banks(self, self->n_tapped);
	for (size_t i = 0; i < self->n_tapped; i++) {
		for (size_t j = 0; j < self->tapped[i].n_taps; j++) {
			struct group_tap *tap = group_tap_of(self->tapped[i].taps[j]);
			free(tap->tap.totals);
			free(tap->tap.details);
			free(tap->meters);
			free(tap);
		}
		free(self->tapped[i].taps);
		row_table_clear(&self->tapped[i].rows);
	}
	tracker_drop_watch(tracker_of(self), self->watch);
	free(self->tapped);
	free(self->requests);
	free(self->run_ns);
}

const struct subset_ops pics_subset_ops = {
	.size = sizeof(struct pics_subset),
	.blocks = true,
	.open = open_pics,
	.forecast = forecast_pics,
	.set_enabled = set_pics_enabled,
	.sample = sample_pics,
	.close = close_pics,
};
