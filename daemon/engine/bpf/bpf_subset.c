/* Counts a cgroup, or a breakdown by task or cgroup, from the slices that the collector hands out. */
#include "daemon/engine/bpf/collector.h"
#include "daemon/engine/bpf/target_threads.h"
#include "pcbe/perf/perf.h"

struct bpf_subset {
	struct subset subset;
	struct subscriber subscriber;
	bool is_subscribed;
	struct collected_group **groups; /* one for each of the binding's; NULL if programmed */
	struct target_threads target_threads;
	struct row_table rows;
	uint64_t n_collections; /* the collector's, when slices last came */
	uint64_t crowded_users; /* since the previous sample, like each request's loss */
	struct bpf_subset_request {
		Cpcd__Cause loss;
		struct tally raw;
		struct meter meter;
	} * requests;
	/* Only for a breakdown by CPU, where they stand in for the requests' own. By CPU, and then by request. */
	struct cpu_request {
		struct tally raw;
		struct meter meter;
	} * cpu_requests;
};

static struct bpf_subset *bpf_subset_of(struct subset *subset) {
	return CONTAINER_OF(subset, struct bpf_subset, subset);
}

static struct collector *collector_of(const struct bpf_subset *self) {
	return self->subset.binding->engine->collector;
}

static struct gathered_row *task_row(struct bpf_subset *self, const struct slice_key *key,
                                     const struct slice_totals *totals) {
	bool by_thread = self->subset.binding->breakdown == CPCD__BREAKDOWN__BY_THREAD;
	struct gathered_row *row = key->tid ? row_table_get(&self->rows, by_thread ? key->tid : totals->pid) : NULL;
	if (!row)
		return NULL;
	row->pid = (pid_t)totals->pid;
	if (target_is_task(&self->subset.binding->target))
		row->owner.kind = OWNER_INHERITED;
	/* An entry that only raises a doubt says no more. */
	if (!totals->latest_ns)
		return row;
	/* A process goes by the name of its first thread. */
	bool stands_for_row = by_thread || key->tid == totals->pid;
	row->ended |= stands_for_row && totals->flags & SLICE_EXITED;
	gathered_row_name(row, totals->name, stands_for_row ? totals->latest_ns : 0);
	struct task_owner owner = {totals->flags & SLICE_CAPABLE ? OWNER_CAPABLE : OWNER_PLAIN, totals->uid, totals->gid};
	gathered_row_add_owner(row,
	                       totals->flags & SLICE_PRIVILEGED ? (struct task_owner){.kind = OWNER_PRIVILEGED} : owner);
	return row;
}

/* One that the tree lacks gets a row with no name. */
static struct gathered_row *cgroup_row(struct bpf_subset *self, uint64_t id, const struct cgroup_node *node) {
	struct gathered_row *row = id ? row_table_get(&self->rows, id) : NULL;
	if (row && node) {
		gathered_row_name(row, row->name ? NULL : node->path, 0);
		row->ended = node->removed_ns;
		row->lifetime = (struct lifetime){row->ended ? node->made_ns : 0, node->removed_ns};
	}
	return row;
}

/* `collected` is NULL for all groups. Gives whether the binding is concerned. */
static bool doubt_totals(struct bpf_subset *self, const struct collected_group *collected, Cpcd__Cause cause) {
	const struct binding *binding = self->subset.binding;
	bool is_concerned = false;
	for (size_t i = 0; i < binding->n_groups; i++) {
		if (!self->groups[i] || (collected && self->groups[i] != collected))
			continue;
		is_concerned = true;
		for (size_t j = 0; j < binding->groups[i].n_members; j++)
			self->requests[binding->groups[i].requests[j]].loss = cause;
	}
	return is_concerned;
}

static void take_loss(struct subscriber *subscriber, const struct collector_loss *loss) {
	struct bpf_subset *self = CONTAINER_OF(subscriber, struct bpf_subset, subscriber);
	if (loss->kind == LOSS_OF_TASK_NEWS && target_is_task(self->target_threads.target))
		self->target_threads.loss = loss->cause;
	else if (loss->kind == LOSS_OF_SLICES && self->subset.is_enabled && doubt_totals(self, loss->group, loss->cause))
		self->rows.loss = loss->cause;
}

static enum standing standing_of(struct bpf_subset *self, const struct slice_key *key,
                                 const struct slice_totals *totals) {
	const struct target *target = &self->subset.binding->target;
	if (target_is_task(target))
		return target_threads_place(&self->target_threads, key, totals);
	return target->kind == TARGET_CGROUP || cpu_list_has(&target->cpus, key->cpu) ? STANDING_COUNTED : STANDING_OUTSIDE;
}

/* So that time off a PIC is made up for at the rate around it, not at that of a whole sample. */
static void advance_meters(struct bpf_subset *self) {
	uint64_t n_collections = collector_n_collections(collector_of(self));
	for (size_t i = 0; n_collections != self->n_collections && i < self->subset.binding->n_requests; i++)
		meter_advance(&self->requests[i].meter, &self->requests[i].raw);
	self->n_collections = n_collections;
}

static void take_totals(struct subscriber *subscriber, const struct slice_key *key, const struct slice_totals *totals,
                        const struct cgroup_node *node) {
	struct bpf_subset *self = CONTAINER_OF(subscriber, struct bpf_subset, subscriber);
	const struct binding *binding = self->subset.binding;
	enum standing standing = standing_of(self, key, totals);
	if (!self->subset.is_enabled)
		return;
	if (subscriber->by_task && (standing == STANDING_COUNTED || target_is_task(&binding->target)))
		self->crowded_users |= totals->crowded_users;
	if (standing == STANDING_BARRED)
		doubt_totals(self, NULL, CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC);
	if (standing != STANDING_COUNTED)
		return;
	advance_meters(self);
	struct gathered_row *row = subscriber->by_task                                ? task_row(self, key, totals)
	                           : binding->breakdown == CPCD__BREAKDOWN__BY_CGROUP ? cgroup_row(self, key->cgroup, node)
	                                                                              : NULL;
	if (totals->flags & SLICE_DOUBTED) {
		if (binding->target.kind != TARGET_CPUS)
			doubt_totals(self, NULL, CPCD__CAUSE__CAUSE_LOST_RECORDS);
		if (row)
			row->loss = CPCD__CAUSE__CAUSE_LOST_RECORDS;
	}
	for (size_t i = 0; i < binding->n_groups; i++) {
		const struct group *group = &binding->groups[i];
		for (size_t j = 0; self->groups[i] && encoding_reader(group->lead, key->cpu) >= 0 && j < group->n_members;
		     j++) {
			unsigned index = self->groups[i]->counters[j];
			const struct slice_counter *counter = &totals->counters[index % SLICE_BLOCK_SIZE];
			struct tally tally = tally_of_counter(counter->count, counter->enabled_ns, counter->running_ns);
			if (index / SLICE_BLOCK_SIZE != key->block)
				continue;
			tally_add(&self->requests[group->requests[j]].raw, &tally);
			if (row)
				tally_add(&row->tallies[group->requests[j]], &tally);
			if (self->cpu_requests) {
				struct cpu_request *on_cpu = &self->cpu_requests[key->cpu * binding->n_requests + group->requests[j]];
				tally_add(&on_cpu->raw, &tally);
				meter_advance(&on_cpu->meter, &on_cpu->raw);
			}
		}
	}
}

static void bar_row(struct bpf_subset *self, uint64_t pid) {
	struct gathered_row *row = row_table_get(&self->rows, pid);
	if (!row)
		return;
	row->pid = (pid_t)pid;
	row->owner.kind = OWNER_INHERITED;
	row->loss = CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC;
}

static void take_news(struct subscriber *subscriber, const struct slice_news *news, const struct cgroup_node *node) {
	struct bpf_subset *self = CONTAINER_OF(subscriber, struct bpf_subset, subscriber);
	if (target_is_task(&self->subset.binding->target)) {
		if (!node && target_threads_take_news(&self->target_threads, news) && self->subset.is_enabled) {
			doubt_totals(self, NULL, CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC);
			bar_row(self, news->id);
		}
	} else if (news->kind == NEWS_RMDIR && !subscriber->by_task &&
	           (!subscriber->cgroup || cgroup_node_is_within(node, subscriber->cgroup))) {
		cgroup_row(self, news->id, node);
	}
}

static void tidy(struct subscriber *subscriber) {
	target_threads_prune(&CONTAINER_OF(subscriber, struct bpf_subset, subscriber)->target_threads);
}

static int open_bpf_subset(struct subset *subset, struct refusal *refusal) {
	struct bpf_subset *self = bpf_subset_of(subset);
	const struct binding *binding = subset->binding;
	const struct target *target = self->target_threads.target = &binding->target;
	self->rows.n_requests = binding->n_requests;
	self->groups = calloc(binding->n_groups, sizeof(*self->groups));
	self->requests = calloc(binding->n_requests, sizeof(*self->requests));
	bool by_cpu = binding->breakdown == CPCD__BREAKDOWN__BY_CPU;
	if (by_cpu)
		self->cpu_requests = calloc(binding->engine->cpu_limit * binding->n_requests, sizeof(*self->cpu_requests));
	if (!self->groups || !self->requests || (by_cpu && !self->cpu_requests))
		return refuse_no_memory(refusal);
	self->subscriber = (struct subscriber){
		.cgroup = target->kind == TARGET_CGROUP ? target->cgroup.id : 0,
		.by_task = breakdown_is_by_task(binding->breakdown),
		.take_totals = take_totals,
		.take_loss = take_loss,
		.take_news = breakdown_needs_judge(binding->breakdown) ? take_news : NULL,
		.tidy = tidy,
	};
	int r = collector_subscribe(collector_of(self), &self->subscriber, refusal);
	if (r < 0)
		return r;
	self->is_subscribed = true;
	if (target_is_task(target) && (r = target_threads_add_present(&self->target_threads)) < 0)
		return perf_refuse(refusal, r);
	for (size_t i = 0; r == 0 && i < binding->n_groups; i++) {
		const struct group *group = &binding->groups[i];
		if (!group_is_programmed(group) &&
		    (r = collector_get_group(collector_of(self), binding->charged_user, group, &self->groups[i], refusal)) < 0)
			refusal->request = refusal->request < 0 ? -1 : (int)group->requests[refusal->request];
	}
	return r;
}

/* A thread that the list has missed may run at any time. So may one that changed its uid while crowded out. */
static void settle_doubts(struct bpf_subset *self) {
	Cpcd__Cause cause = self->subset.is_enabled ? self->target_threads.loss : CPCD__CAUSE__NO_CAUSE;
	if (!target_is_task(self->target_threads.target)) {
		self->rows.crowded_users |= self->crowded_users;
	} else if (self->crowded_users & self->target_threads.users) {
		cause = CPCD__CAUSE__CAUSE_TABLE_FULL;
		self->target_threads.users |= self->crowded_users;
	}
	self->crowded_users = 0;
	if (cause && doubt_totals(self, NULL, cause))
		self->rows.loss = cause;
}

static int set_bpf_subset_enabled(struct subset *subset, bool enabled UNUSED, struct refusal *refusal UNUSED) {
	collector_collect(collector_of(bpf_subset_of(subset)));
	settle_doubts(bpf_subset_of(subset));
	return 0;
}

/* A request has a row on each CPU that counts it on some core type. Nothing tells on which of them a loss was. */
static int sample_by_cpu(struct bpf_subset *self, struct sample *sample, size_t request) {
	const struct binding *binding = self->subset.binding;
	struct cpu_list cpus = {0};
	for (size_t i = 0; i < binding->n_groups; i++)
		for (size_t j = 0; self->groups[i] && j < binding->groups[i].n_members; j++)
			for (unsigned cpu = 0; binding->groups[i].requests[j] == request && cpu < binding->engine->cpu_limit; cpu++)
				if (self->groups[i]->cpus[cpu].cpu_group)
					cpu_list_add(&cpus, cpu);
	FOR_EACH_CPU (cpu, &cpus) {
		struct cpu_request *on_cpu = &self->cpu_requests[cpu * binding->n_requests + request];
		tally_lose(&on_cpu->raw, self->requests[request].loss);
		if (sample_add_cpu(sample, true, cpu, request, &on_cpu->meter, &on_cpu->raw) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int sample_bpf_subset(struct subset *subset, struct sample *sample, struct refusal *refusal) {
	struct bpf_subset *self = bpf_subset_of(subset);
	const struct binding *binding = subset->binding;
	/* Final readings must hold all that came before the end, which may have been after the call. */
	collector_catch_up(collector_of(self), sample->ended || !binding->asked_ns ? NO_DEADLINE : binding->asked_ns);
	settle_doubts(self);
	for (size_t i = 0; i < binding->n_requests; i++) {
		struct bpf_subset_request *request = &self->requests[i];
		if (request_is_programmed(&binding->requests[i]))
			continue;
		if (!self->cpu_requests)
			sample->totals[i] = meter_total(&request->meter, &request->raw, request->loss);
		else if (sample_by_cpu(self, sample, i) < 0)
			return refuse_no_memory(refusal);
		request->loss = CPCD__CAUSE__NO_CAUSE;
	}
	row_table_merge(&sample->gathered, &self->rows);
	return 0;
}

static void close_bpf_subset(struct subset *subset) {
	struct bpf_subset *self = bpf_subset_of(subset);
	subset->is_enabled = false;
	for (size_t i = 0; self->is_subscribed && i < subset->binding->n_groups; i++)
		collector_put_group(collector_of(self), subset->binding->charged_user, self->groups[i]);
	if (self->is_subscribed)
		collector_leave(collector_of(self), &self->subscriber);
	target_threads_clear(&self->target_threads);
	row_table_clear(&self->rows);
	free(self->groups);
	free(self->requests);
	free(self->cpu_requests);
}

const struct subset_ops bpf_subset_ops = {
	.size = sizeof(struct bpf_subset),
	.open = open_bpf_subset,
	.set_enabled = set_bpf_subset_enabled,
	.sample = sample_bpf_subset,
	.close = close_bpf_subset,
};
