/* The totals for one kind of target. They are the exporter's own, so they outlive any binding or connection. */
#pragma once

#include "client/exporter/selection.h"
#include "proto/cause.h"

/* A count, its enabled time and its running time. */
#define SERIES_PER_TOTAL 3

struct total {
	uint64_t count, enabled_ns, running_ns;
};

/* A CPU or a cgroup. */
struct target {
	char *key;
	char *labels;      /* cpu="..." or cgroup="..." */
	bool uncounted;    /* the daemon refuses it, so its totals would mislead */
	bool removed;      /* its final totals are shown once more */
	const char *cause; /* of the latest loss in its totals, or NULL */

	/* Only where each cgroup has a binding of its own. */
	uint64_t cgroup_id;
	bool replaced; /* another cgroup has taken its path since the previous sample */
	struct cpcd_binding *binding;
	struct cpcd_buf *previous;

	struct total totals[]; /* one for each column */
};

struct table {
	struct selection selection;
	struct cpcd_binding *binding; /* with a breakdown, or NULL */
	struct cpcd_buf *buf;
	struct target **targets;
	size_t n_targets, n_sorted, capacity;
	size_t room;                    /* the most targets that the cap on series allows */
	size_t n_dropped;               /* targets that found no room at the latest sample */
	uint64_t causes;                /* of the losses in the sample under way */
	uint64_t n_losses[CAUSE_LIMIT]; /* the samples that had each cause */
};

void table_finish(struct table *table);

/* As selection_bind(), on a table that has no bindings. The binding of a dry run is not kept. */
int table_bind(struct table *table, struct cpcd_client *client, selection_binder *bind, unsigned flags);
void table_unbind(struct table *table);
void target_unbind(struct target *target);

/* Starts a sample: drops the targets that were removed by the previous one, or that `max_series` has no room for. */
void table_prune(struct table *table, size_t max_series);

size_t table_series_per_target(const struct table *table);

/* Finds only targets that were added before the latest table_sort(). */
struct target *table_find(const struct table *table, const char *key);

/* *out is NULL if there is no room. */
int table_add(struct table *table, const char *key, const char *label_value, struct target **out);
void table_sort(struct table *table);

/* Samples one of the table's bindings into `buf`. Once all have been, table_count_losses() ends the sample. */
int table_sample(struct table *table, struct cpcd_binding *binding);
void table_count_losses(struct table *table);

/* Adds the readings of an interval to a target's totals. */
void table_charge(const struct table *table, struct target *target, const struct cpcd_buf *interval);
