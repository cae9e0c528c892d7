/*
 * Counts cgroups and breakdowns on native PMUs: the BPF program reads the shared per-CPU counters at each switch, and
 * the sampler hands what it booked to each subscriber. For the event loop only.
 */
#pragma once

#include "daemon/engine/subset.h"
#include "pcbe/perf/slices.h"

/* One group, on all CPUs, whose members are some of the program's counters. */
struct sampled_group {
	struct group group;

	LIST_HEAD(, group_user) users; /* `payer` is one of them */
	unsigned counters[PERF_GROUP_MAX];
	struct sampled_cpu {
		struct lane *lane;
		const struct shared_group *shared; /* the lane's, and the kernel's id of its event, when it was installed */
		uint64_t event_id;
	} * cpus;
	struct payer *payer;
	LIST_ENTRY(sampled_group) link;
};

/* One user's bindings on a sampled group. */
struct group_user {
	struct payer *payer;
	size_t n_bindings;
	LIST_ENTRY(group_user) link;
};

/* Something that a subscriber may not have been given. */
struct sampler_loss {
	Cpcd__Cause cause;
	enum {
		LOSS_OF_SLICES,
		LOSS_OF_TASK_NEWS,
	} kind;
	const struct sampled_group *group; /* only this one's counts; NULL for all */
};

struct subscriber {
	uint64_t cgroup; /* only slices in this cgroup or below; 0 for all */
	bool by_task;
	void (*take_totals)(struct subscriber *subscriber, const struct slice_key *key, const struct slice_totals *totals,
	                    const struct cgroup_node *node);
	void (*take_loss)(struct subscriber *subscriber, const struct sampler_loss *loss);
	/* These may be NULL. `node` is NULL for news of tasks. */
	void (*take_news)(struct subscriber *subscriber, const struct slice_news *news, const struct cgroup_node *node);
	void (*tidy)(struct subscriber *subscriber);

	struct cgroup_user user;
	LIST_ENTRY(subscriber) link;
};

struct sampler;

int sampler_new(struct engine *engine, struct event_base *loop, struct sampler **out);
void sampler_free(struct sampler *sampler);

/*
 * Has the program running until sampler_release(), if it can be had, and then calls the job's `finish`. Loading and
 * attaching it and reading all cgroups can each take a tenth of a second, so a worker does that.
 */
void sampler_hold(struct sampler *sampler, struct job *job);
void sampler_release(struct sampler *sampler);

/* Why BPF cannot be used, or NULL. Only one who holds the sampler can ask `for_sure`; others may get a guess. */
const char *sampler_unavailable(struct sampler *sampler, bool for_sure);

/* Whether there are counters left for a binding's native groups. */
bool sampler_has_room(const struct sampler *sampler, const struct binding *binding);

/*
 * A subscriber gets the slices from now on. Subscribe while holding the sampler and before getting groups, and put
 * those before leaving.
 */
int sampler_subscribe(struct sampler *sampler, struct subscriber *subscriber, struct refusal *refusal);
void sampler_leave(struct sampler *sampler, struct subscriber *subscriber);

/* The group's counters count from the next collection on. A refusal's request is the index of a member. */
int sampler_get_group(struct sampler *sampler, struct payer *payer, const struct group *group,
                      struct sampled_group **out, struct refusal *refusal);
void sampler_put_group(struct sampler *sampler, struct payer *payer, struct sampled_group *sampled);

/* Hands out all that has happened up to now. */
void sampler_collect(struct sampler *sampler);

/* The same, unless a collection that has just ended began after `since_ns`. */
void sampler_catch_up(struct sampler *sampler, uint64_t since_ns);

uint64_t sampler_n_collections(const struct sampler *sampler);

/* A CPU has come online, and may have gone again. */
void sampler_notice_hotplug(struct sampler *sampler);

/* Tells the program which counters the arbiter may pause. */
void sampler_follow_turns(struct sampler *sampler);
