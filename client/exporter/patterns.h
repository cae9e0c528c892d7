/* Which cgroups are wanted: globs, and the kinds of workload that are found by their names. */
#pragma once

#include "proto/refusal.h"
#include "proto/util/cgroup_name.h"

enum discovery {
	DISCOVER_KUBERNETES,
	DISCOVER_SLURM,
	DISCOVER_SYSTEMD,
	DISCOVER_CONTAINERS,
	N_DISCOVERIES,
};

/* The deepest level at which anything is discovered. */
#define DISCOVERY_DEPTH 12

struct glob {
	char *text;    /* as it was written, but for quotes and braces */
	char **levels; /* for fnmatch() */
	size_t n_levels;
};

/* Starts zeroed. */
struct patterns {
	struct glob *globs;
	size_t n_globs;
	uint64_t discoveries; /* a bit for each */
};

/* Adds a glob, or one for each alternative in its braces. */
int patterns_add_glob(struct patterns *patterns, const char *text, struct refusal *refusal);
void patterns_clear_globs(struct patterns *patterns);

/* Adds a list such as "kubernetes,systemd". */
int patterns_add_discoveries(struct patterns *patterns, const char *list, struct refusal *refusal);
const char *discovery_name(enum discovery discovery);

static inline bool patterns_are_empty(const struct patterns *patterns) {
	return !patterns->n_globs && !patterns->discoveries;
}

bool glob_matches_level(const struct glob *glob, size_t depth, const char *name);

/* What discovers this cgroup, or N_DISCOVERIES. Nothing is discovered below it, nor inside any tenant. */
enum discovery patterns_discover(const struct patterns *patterns, const struct cgroup_name *name);

/* Visits the path of each wanted cgroup that is this one or lies above it, until a visit fails. */
int patterns_visit_matches(const struct patterns *patterns, const char *path,
                           int (*visit)(void *context, const char *match), void *context);
bool patterns_match(const struct patterns *patterns, const char *path);
