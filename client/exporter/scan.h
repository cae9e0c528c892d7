/* Finds the cgroups that are wanted, reading only the directories that can hold one. */
#pragma once

#include "client/exporter/patterns.h"

struct scanned_cgroup {
	char *path; /* below the cgroup root, with a leading '/' */
	uint64_t id;
};

/* Sorted by path, each cgroup once. Starts zeroed. */
struct scan {
	struct scanned_cgroup *cgroups;
	size_t n_cgroups, capacity;
	size_t *n_matches; /* for each kind of discovery, and then for each glob */
};

/* Gives a descriptor. */
int scan_open_root(struct refusal *refusal);

int scan_cgroups(struct scan *scan, int root_fd, const struct patterns *patterns);
void scan_finish(struct scan *scan);

const struct scanned_cgroup *scan_find(const struct scan *scan, const char *path);

/* Logs each pattern that has matched nothing. */
void scan_report_misses(const struct scan *scan, const struct patterns *patterns);

/* Whether nothing has ever run in a cgroup or below it. */
bool cgroup_is_unused(int root_fd, const char *path);
