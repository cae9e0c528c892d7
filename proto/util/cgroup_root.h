/* Where version 2 cgroups are mounted, on unified and hybrid hosts. */
#pragma once

#include "proto/refusal.h"

int find_cgroup_root(char *path, size_t size, struct refusal *refusal);

/* The id of a version 2 cgroup is the inode number of its directory. False if `path` is not such a directory. */
bool cgroup_directory_id(const char *path, uint64_t *id);
