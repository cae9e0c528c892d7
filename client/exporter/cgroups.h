/*
 * Per-cgroup totals. The tree says which cgroups exist, so that an idle one reads 0. The counts come from one binding
 * with a breakdown by cgroup, or, where the daemon cannot give that, from a binding for each cgroup.
 */
#pragma once

#include "client/exporter/table.h"

struct cgroups {
	struct table table;
	char *const *globs; /* NULL if no cgroups are wanted */
	int root_fd;
	bool one_by_one;
	size_t n_uncounted; /* cgroups whose own binding was refused at the latest sample */
};

/* Opens the cgroup root. `globs` ends with NULL, and must outlive the object. */
int cgroups_watch(struct cgroups *cgroups, char *const *globs, struct refusal *refusal);
void cgroups_finish(struct cgroups *cgroups);

/* These fail when the daemon is lost, or memory or descriptors run out. */
int cgroups_bind(struct cgroups *cgroups, struct cpcd_client *client);
int cgroups_sample(struct cgroups *cgroups, struct cpcd_client *client);

bool cgroups_can_grow(const struct cgroups *cgroups, struct cpcd_client *client);
