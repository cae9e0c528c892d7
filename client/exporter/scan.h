/* Finds the cgroups that match a list of globs, reading only the directories that can hold one. */
#pragma once

#include "proto/util/support.h"

struct scanned_cgroup {
	char *path; /* below the cgroup root, with a leading '/' */
	uint64_t id;
};

/* Sorted by path, each cgroup once. Starts zeroed. */
struct scan {
	struct scanned_cgroup *cgroups;
	size_t n_cgroups, capacity;
};

/* `globs` ends with NULL. Each is an absolute path, in which '*' stops at '/'. */
int scan_cgroups(struct scan *scan, int root_fd, char *const *globs);
void scan_finish(struct scan *scan);
