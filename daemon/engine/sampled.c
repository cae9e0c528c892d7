/* Counts a cgroup, or a breakdown by task or cgroup, from the slices that the sampler hands out. */
#include "daemon/engine/roster.h"
#include "daemon/engine/sampler.h"
#include "pcbe/perf/perf.h"

struct sampled {
	struct part part;
	struct subscriber subscriber;
	bool is_subscribed;
	struct sampled_group **groups; /* one for each of the binding's; NULL if programmed */
	struct roster roster;
	struct row_table rows;
	uint64_t n_losses;
	Cpcd__Cause loss; /* since the previous sample */
	struct sampled_request {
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

static struct gathered_row *cgroup_row(struct sampled *self, const struct cgroup_node *node) {
	struct gathered_row *row = node ? row_table_get(&self->rows, node->id) : NULL;
	if (row) {
		gathered_row_name(row, node->path, 0);
		row->ended = node->removed_ns;
	}
	return row;
}

static bool is_in_target(struct sampled *self, const struct slice_key *key, const struct slice_totals *totals) {
	const struct target *target = &self->part.binding->target;
	if (target_is_task(target))
		return roster_has(&self->roster, key, totals);
	return target->kind == TARGET_CGROUP || cpu_list_has(&target->cpus, key->cpu);
}

static void take_totals(struct subscriber *subscriber, const struct slice_key *key, const struct slice_totals *totals,
                        const struct cgroup_node *node) {
	struct sampled *self = CONTAINER_OF(subscriber, struct sampled, subscriber);
	const struct binding *binding = self->part.binding;
	if (!is_in_target(self, key, totals) || !self->part.is_enabled)
		return;
	struct gathered_row *row = subscriber->by_task                                ? task_row(self, key, totals)
	                           : binding->breakdown == CPCD__BREAKDOWN__BY_CGROUP ? cgroup_row(self, node)
	                                                                              : NULL;
	if (totals->flags & SLICE_DOUBTED) {
		if (binding->target.kind != TARGET_CPUS)
			self->loss = CPCD__CAUSE__CAUSE_LOST_RECORDS;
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

static void take_news(struct subscriber *subscriber, const struct slice_news *news, const struct cgroup_node *node) {
	struct sampled *self = CONTAINER_OF(subscriber, struct sampled, subscriber);
	const struct binding *binding = self->part.binding;
	if (!node && target_is_task(&binding->target))
		roster_take_news(&self->roster, news);
	else if (news->kind == NEWS_RMDIR && !subscriber->by_task && !target_is_task(&binding->target) &&
	         (!subscriber->cgroup || cgroup_node_is_within(node, subscriber->cgroup)))
		cgroup_row(self, node);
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
		.take_news = binding->breakdown ? take_news : NULL,
		.tidy = tidy,
	};
	int r = sampler_subscribe(sampler_of(self), &self->subscriber, refusal);
	if (r < 0)
		return r;
	self->is_subscribed = true;
	self->n_losses = sampler_n_losses(sampler_of(self));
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

static void collect(struct sampled *self) {
	sampler_collect(sampler_of(self));
	bool has_lost = self->n_losses != sampler_n_losses(sampler_of(self));
	self->n_losses = sampler_n_losses(sampler_of(self));
	self->roster.may_have_missed |= has_lost && target_is_task(self->roster.target);
	if (self->part.is_enabled && (has_lost || self->roster.may_have_missed))
		self->loss = self->rows.loss = CPCD__CAUSE__CAUSE_LOST_RECORDS;
}

static int set_sampled_enabled(struct part *part, bool enabled, struct refusal *refusal) {
	(void)enabled;
	(void)refusal;
	collect(sampled_of(part));
	return 0;
}

static int sample_sampled(struct part *part, struct sample *sample, struct refusal *refusal) {
	(void)refusal;
	struct sampled *self = sampled_of(part);
	const struct binding *binding = part->binding;
	collect(self);
	for (size_t i = 0; i < binding->n_requests; i++)
		if (!request_is_programmed(&binding->requests[i]))
			sample->totals[i] = meter_total(&self->requests[i].meter, &self->requests[i].raw, self->loss);
	self->loss = CPCD__CAUSE__NO_CAUSE;
	row_table_merge(&sample->gathered, &self->rows);
	return 0;
}

static void close_sampled(struct part *part) {
	struct sampled *self = sampled_of(part);
	part->is_enabled = false;
	for (size_t i = 0; self->is_subscribed && i < part->binding->n_groups; i++)
		sampler_put_group(sampler_of(self), self->groups[i]);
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
