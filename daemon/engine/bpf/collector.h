/*
 * Counts cgroups and breakdowns on native PMUs: the BPF program reads the shared per-CPU counters at each switch, and
 * the collector hands what it booked to each subscriber. For the event loop only.
 */
#pragma once

#include "daemon/engine/subset.h"
#include "pcbe/perf/slices.h"

/* One group, on all CPUs, whose members are some of the program's counters. */
struct collected_group {
	struct group group;

	LIST_HEAD(, group_user) users; /* `charged_user` is one of them */
	unsigned counters[PERF_GROUP_MAX];
	struct collected_cpu {
		struct cpu_group *cpu_group;
		const struct shared_group
			*shared; /* the CPU group's, and the kernel's id of its event, when it was installed */
		uint64_t event_id;
	} * cpus;
	struct charged_user *charged_user;
	LIST_ENTRY(collected_group) link;
};

/* One user's bindings on a collected group. */
struct group_user {
	struct charged_user *charged_user;
	size_t n_bindings;
	LIST_ENTRY(group_user) link;
};

/* Something that a subscriber may not have been given. */
struct collector_loss {
	Cpcd__Cause cause;
	enum {
		LOSS_OF_SLICES,
		LOSS_OF_TASK_NEWS,
	} kind;
	const struct collected_group *group; /* only this one's counts; NULL for all */
};

struct subscriber {
	uint64_t cgroup; /* only slices in this cgroup or below; 0 for all */
	bool by_task;
	void (*take_totals)(struct subscriber *subscriber, const struct slice_key *key, const struct slice_totals *totals,
	                    const struct cgroup_node *node);
	void (*take_loss)(struct subscriber *subscriber, const struct collector_loss *loss);
	/* These may be NULL. `node` is NULL for news of tasks. */
	void (*take_news)(struct subscriber *subscriber, const struct slice_news *news, const struct cgroup_node *node);
	void (*tidy)(struct subscriber *subscriber);

	struct cgroup_user user;
	LIST_ENTRY(subscriber) link;
};

struct collector;

int collector_new(struct engine *engine, struct event_base *loop, struct collector **out);
void collector_free(struct collector *collector);

/*
 * Has the program running until collector_release(), if it can be had, and then calls the job's `finish`. Loading and
 * attaching it and reading all cgroups can each take a tenth of a second, so a worker does that.
 */
void collector_hold(struct collector *collector, struct job *job);
void collector_release(struct collector *collector);

/* Why BPF cannot be used, or NULL. Only one who holds the collector can ask `for_sure`; others may get a guess. */
const char *collector_unavailable(struct collector *collector, bool for_sure);

/* Whether there are counters left for a binding's native groups. */
bool collector_has_room(const struct collector *collector, const struct binding *binding);

/*
 * A subscriber gets the slices from now on. Subscribe while holding the collector and before getting groups, and put
 * those before leaving.
 */
int collector_subscribe(struct collector *collector, struct subscriber *subscriber, struct refusal *refusal);
void collector_leave(struct collector *collector, struct subscriber *subscriber);

/* The group's counters count from the next collection on. A refusal's request is the index of a member. */
int collector_get_group(struct collector *collector, struct charged_user *charged_user, const struct group *group,
                        struct collected_group **out, struct refusal *refusal);
void collector_put_group(struct collector *collector, struct charged_user *charged_user,
                         struct collected_group *collected);

/* Hands out all that has happened up to now. */
void collector_collect(struct collector *collector);

/* The same, unless a collection that has just ended began after `since_ns`. */
void collector_catch_up(struct collector *collector, uint64_t since_ns);

uint64_t collector_n_collections(const struct collector *collector);

/* A CPU has come online, and may have gone again. */
void collector_notice_hotplug(struct collector *collector);

/* Tells the program which counters the arbiter may pause. */
void collector_follow_turns(struct collector *collector);
