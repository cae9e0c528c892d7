/* Counts a cgroup, or a breakdown by task or cgroup, from the slices that the sampler hands out. */
#include "daemon/engine/bpf/collector.h"
#include "daemon/engine/bpf/target_threads.h"
#include "pcbe/perf/perf.h"

struct sampled {
	struct part part;
	struct subscriber subscriber;
	bool is_subscribed;
	struct sampled_group **groups; /* one for each of the binding's; NULL if programmed */
	struct roster roster;
	struct row_table rows;
	uint64_t n_collections; /* the sampler's, when slices last came */
	uint64_t crowded_users; /* since the previous sample, like each request's loss */
	struct sampled_request {
		Cpcd__Cause loss;
		struct tally raw;
		struct meter meter;
	} * requests;
};

static struct sampled *sampled_of(struct part *part) {
	return CONTAINER_OF(part, struct sampled, part);
}

static struct sampler *sampler_of(const struct sampled *self) {
	return self->part.binding->engine->sampler;
}

static struct gathered_row *task_row(struct sampled *self, const struct slice_key *key,
                                     const struct slice_totals *totals) {
	bool by_thread = self->part.binding->breakdown == CPCD__BREAKDOWN__BY_THREAD;
	struct gathered_row *row = key->tid ? row_table_get(&self->rows, by_thread ? key->tid : totals->pid) : NULL;
	if (!row)
		return NULL;
	row->pid = (pid_t)totals->pid;
	if (target_is_task(&self->part.binding->target))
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
static struct gathered_row *cgroup_row(struct sampled *self, uint64_t id, const struct cgroup_node *node) {
	struct gathered_row *row = id ? row_table_get(&self->rows, id) : NULL;
	if (row && node) {
		gathered_row_name(row, node->path, 0);
		row->ended = node->removed_ns;
	}
	return row;
}

/* `sampled` is NULL for all groups. Gives whether the binding is concerned. */
static bool doubt_totals(struct sampled *self, const struct sampled_group *sampled, Cpcd__Cause cause) {
	const struct binding *binding = self->part.binding;
	bool is_concerned = false;
	for (size_t i = 0; i < binding->n_groups; i++) {
		if (!self->groups[i] || (sampled && self->groups[i] != sampled))
			continue;
		is_concerned = true;
		for (size_t j = 0; j < binding->groups[i].n_members; j++)
			self->requests[binding->groups[i].requests[j]].loss = cause;
	}
	return is_concerned;
}

static void take_loss(struct subscriber *subscriber, const struct sampler_loss *loss) {
	struct sampled *self = CONTAINER_OF(subscriber, struct sampled, subscriber);
	if (loss->kind == LOSS_OF_TASK_NEWS && target_is_task(self->roster.target))
		self->roster.loss = loss->cause;
	else if (loss->kind == LOSS_OF_SLICES && self->part.is_enabled && doubt_totals(self, loss->group, loss->cause))
		self->rows.loss = loss->cause;
}

static enum standing standing_of(struct sampled *self, const struct slice_key *key, const struct slice_totals *totals) {
	const struct target *target = &self->part.binding->target;
	if (target_is_task(target))
		return roster_place(&self->roster, key, totals);
	return target->kind == TARGET_CGROUP || cpu_list_has(&target->cpus, key->cpu) ? STANDING_COUNTED : STANDING_OUTSIDE;
}

/* So that time off a PIC is made up for at the rate around it, not at that of a whole sample. */
static void advance_meters(struct sampled *self) {
	uint64_t n_collections = sampler_n_collections(sampler_of(self));
	for (size_t i = 0; n_collections != self->n_collections && i < self->part.binding->n_requests; i++)
		meter_advance(&self->requests[i].meter, &self->requests[i].raw);
	self->n_collections = n_collections;
}

static void take_totals(struct subscriber *subscriber, const struct slice_key *key, const struct slice_totals *totals,
                        const struct cgroup_node *node) {
	struct sampled *self = CONTAINER_OF(subscriber, struct sampled, subscriber);
	const struct binding *binding = self->part.binding;
	enum standing standing = standing_of(self, key, totals);
	if (!self->part.is_enabled)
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
		}
	}
}

static void bar_row(struct sampled *self, uint64_t pid) {
	struct gathered_row *row = row_table_get(&self->rows, pid);
	if (!row)
		return;
	row->pid = (pid_t)pid;
	row->owner.kind = OWNER_INHERITED;
	row->loss = CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC;
}

static void take_news(struct subscriber *subscriber, const struct slice_news *news, const struct cgroup_node *node) {
	struct sampled *self = CONTAINER_OF(subscriber, struct sampled, subscriber);
	if (target_is_task(&self->part.binding->target)) {
		if (!node && roster_take_news(&self->roster, news) && self->part.is_enabled) {
			doubt_totals(self, NULL, CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC);
			bar_row(self, news->id);
		}
	} else if (news->kind == NEWS_RMDIR && !subscriber->by_task &&
	           (!subscriber->cgroup || cgroup_node_is_within(node, subscriber->cgroup))) {
		cgroup_row(self, news->id, node);
	}
}

static void tidy(struct subscriber *subscriber) {
	roster_prune(&CONTAINER_OF(subscriber, struct sampled, subscriber)->roster);
}

static int open_sampled(struct part *part, struct refusal *refusal) {
	struct sampled *self = sampled_of(part);
	const struct binding *binding = part->binding;
	const struct target *target = self->roster.target = &binding->target;
	self->rows.n_requests = binding->n_requests;
	self->groups = calloc(binding->n_groups, sizeof(*self->groups));
	self->requests = calloc(binding->n_requests, sizeof(*self->requests));
	if (!self->groups || !self->requests)
		return refuse_no_memory(refusal);
	self->subscriber = (struct subscriber){
		.cgroup = target->kind == TARGET_CGROUP ? target->cgroup.id : 0,
		.by_task = breakdown_is_by_task(binding->breakdown),
		.take_totals = take_totals,
		.take_loss = take_loss,
		.take_news = binding->breakdown ? take_news : NULL,
		.tidy = tidy,
	};
	int r = sampler_subscribe(sampler_of(self), &self->subscriber, refusal);
	if (r < 0)
		return r;
	self->is_subscribed = true;
	if (target_is_task(target) && (r = roster_add_present_threads(&self->roster)) < 0)
		return perf_refuse(refusal, r);
	for (size_t i = 0; r == 0 && i < binding->n_groups; i++) {
		const struct group *group = &binding->groups[i];
		if (!group_is_programmed(group) &&
		    (r = sampler_get_group(sampler_of(self), binding->payer, group, &self->groups[i], refusal)) < 0)
			refusal->request = refusal->request < 0 ? -1 : (int)group->requests[refusal->request];
	}
	return r;
}

/* A thread that the roster has missed may run at any time. So may one that changed its uid while crowded out. */
static void settle_doubts(struct sampled *self) {
	Cpcd__Cause cause = self->part.is_enabled ? self->roster.loss : CPCD__CAUSE__NO_CAUSE;
	if (!target_is_task(self->roster.target)) {
		self->rows.crowded_users |= self->crowded_users;
	} else if (self->crowded_users & self->roster.users) {
		cause = CPCD__CAUSE__CAUSE_TABLE_FULL;
		self->roster.users |= self->crowded_users;
	}
	self->crowded_users = 0;
	if (cause && doubt_totals(self, NULL, cause))
		self->rows.loss = cause;
}

static int set_sampled_enabled(struct part *part, bool enabled, struct refusal *refusal) {
	(void)enabled;
	(void)refusal;
	sampler_collect(sampler_of(sampled_of(part)));
	settle_doubts(sampled_of(part));
	return 0;
}

static int sample_sampled(struct part *part, struct sample *sample, struct refusal *refusal) {
	(void)refusal;
	struct sampled *self = sampled_of(part);
	const struct binding *binding = part->binding;
	/* Final readings must hold all that came before the end, which may have been after the call. */
	sampler_catch_up(sampler_of(self), sample->ended || !binding->asked_ns ? NO_DEADLINE : binding->asked_ns);
	settle_doubts(self);
	for (size_t i = 0; i < binding->n_requests; i++) {
		struct sampled_request *request = &self->requests[i];
		if (!request_is_programmed(&binding->requests[i]))
			sample->totals[i] = meter_total(&request->meter, &request->raw, request->loss);
		request->loss = CPCD__CAUSE__NO_CAUSE;
	}
	row_table_merge(&sample->gathered, &self->rows);
	return 0;
}

static void close_sampled(struct part *part) {
	struct sampled *self = sampled_of(part);
	part->is_enabled = false;
	for (size_t i = 0; self->is_subscribed && i < part->binding->n_groups; i++)
		sampler_put_group(sampler_of(self), part->binding->payer, self->groups[i]);
	if (self->is_subscribed)
		sampler_leave(sampler_of(self), &self->subscriber);
	roster_clear(&self->roster);
	row_table_clear(&self->rows);
	free(self->groups);
	free(self->requests);
	free(self);
}

struct part *sampled_part_new(void) {
	static const struct part_ops ops = {
		.open = open_sampled,
		.set_enabled = set_sampled_enabled,
		.sample = sample_sampled,
		.close = close_sampled,
	};
	return part_new(&ops, sizeof(struct sampled));
}
