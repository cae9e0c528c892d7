/* The built-in groups that a processor lacks, in words. */
#pragma once

#include "proto/refusal.h"

struct built_in_group {
	const char *name;
	const char *members[6]; /* those of any processor; ends with NULL */
};

/* Ends with a zeroed one. The groups of top-down level 2 come after the first N_MAIN_GROUPS. */
extern const struct built_in_group built_in_groups[];
#define N_MAIN_GROUPS 6

/* The built-in group that has this name, or a member of this name; or NULL. */
const char *built_in_group_of(const char *name);

/* `all` has the processor's metrics. Refuses a built-in group of which it has none. */
int check_built_in_group(const Cpcd__Metric *const *all, size_t n_all, const char *group, struct refusal *refusal);

/* The types of a hybrid's cores that lack a built-in group or metric which another type has. NULL, or to be freed. */
char *core_types_lacking(const Cpcd__Metric *const *all, size_t n_all, const char *name);
#define CORE_TYPE_LACKS "cpcd knows no events for it on that type of core"
