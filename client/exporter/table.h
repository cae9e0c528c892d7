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
	const char *cause; /* of the latest loss in its totals, or NULL */

	/* Only for cgroups. Pages are numbered from 1. */
	char *names;         /* the labels of cpcd_cgroup_info */
	bool is_tenant;      /* see cgroup_name_is_tenant() */
	bool overlaps;       /* a sum must leave it out, or count something twice */
	bool is_held;        /* it reads 0, until each scraper has seen that */
	uint64_t removed_ns; /* when it was found to be gone; 0 while it exists */
	uint64_t first_page;
	uint64_t final_page; /* the first with its final totals */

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
	size_t n_targets, capacity;     /* in the order of their keys */
	bool is_bound;                  /* though the daemon may have refused every event */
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

/* Starts a sample, which may have this many series. */
void table_set_room(struct table *table, size_t max_series);
size_t table_series_per_target(const struct table *table);

struct target *table_find(const struct table *table, const char *key);

/* NULL when out of memory. The caller minds the room. */
struct target *table_add(struct table *table, const char *key, const char *label_value);

/* Frees the targets that fail a test. */
void table_filter(struct table *table, bool (*keeps)(void *context, const struct target *target), void *context);

/* Samples one of the table's bindings into `buf`. Once all have been, table_count_losses() ends the sample. */
int table_sample(struct table *table, struct cpcd_binding *binding);
void table_count_losses(struct table *table);

/* Adds the readings of an interval to a target's totals. */
void table_charge(const struct table *table, struct target *target, const struct cpcd_buf *interval);
