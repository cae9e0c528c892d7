/*
 * Counts cgroups and breakdowns on native PMUs: the BPF program reads the shared per-CPU counters at each switch, and
 * the sampler hands what it booked to each subscriber. For the event loop only.
 */
#pragma once

#include "daemon/engine/part.h"
#include "pcbe/perf/slices.h"

/* One group, on all CPUs, whose members are some of the program's counters. */
struct sampled_group {
	struct group group;

	size_t n_users;
	unsigned counters[PERF_GROUP_MAX];
	struct lane **lanes; /* by CPU */
	struct payer *payer;
	LIST_ENTRY(sampled_group) link;
};

struct subscriber {
	uint64_t cgroup; /* only slices in this cgroup or below; 0 for all */
	bool by_task;
	void (*take_totals)(struct subscriber *subscriber, const struct slice_key *key, const struct slice_totals *totals,
	                    const struct cgroup_node *node);
	/* These may be NULL. `node` is NULL for news of tasks. */
	void (*take_news)(struct subscriber *subscriber, const struct slice_news *news, const struct cgroup_node *node);
	void (*tidy)(struct subscriber *subscriber);

	struct cgroup_user user;
	LIST_ENTRY(subscriber) link;
};

struct sampler;

int sampler_new(struct engine *engine, struct event_base *loop, struct sampler **out);
void sampler_free(struct sampler *sampler);

/* Why BPF cannot be used, or NULL. Unless `for_sure`, it may guess, so as not to load the program. */
const char *sampler_unavailable(struct sampler *sampler, bool for_sure);

/* Whether there are counters left for a binding's native groups. */
bool sampler_has_room(const struct sampler *sampler, const struct binding *binding);

/* A subscriber gets the slices from now on. Subscribe before getting groups, and put them before leaving. */
int sampler_subscribe(struct sampler *sampler, struct subscriber *subscriber, struct refusal *refusal);
void sampler_leave(struct sampler *sampler, struct subscriber *subscriber);

/* The group's counters count from the next collection on. A refusal's request is the index of a member. */
int sampler_get_group(struct sampler *sampler, struct payer *payer, const struct group *group,
                      struct sampled_group **out, struct refusal *refusal);
void sampler_put_group(struct sampler *sampler, struct sampled_group *sampled);

/* Hands out all that has happened up to now. */
void sampler_collect(struct sampler *sampler);

/* Tells the program which counters the arbiter may pause. */
void sampler_follow_turns(struct sampler *sampler);

/* It grows whenever slices may have been lost, for anyone. */
uint64_t sampler_n_losses(const struct sampler *sampler);
