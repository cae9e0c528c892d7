/* Runs the BPF program, gives it counters, and hands what it has booked to each subscriber. */
#pragma once

#include "daemon/engine/bpf/bpf.h"
#include "pcbe/perf/slices.h"

/* One group, on all CPUs, whose members are some of the program's counters. */
struct collected_group {
	struct group group;

	LIST_HEAD(, group_user) users; /* `charged_user` is one of them */
	unsigned counters[PERF_GROUP_MAX];
	struct collected_cpu {
		struct cpu_group *cpu_group;
		unsigned n_moves; /* the CPU group's when it was installed, like the kernel's id of its event */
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
