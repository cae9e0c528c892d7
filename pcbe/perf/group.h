/* What a group of the kernel's can do beyond `perf_ops`. */
#pragma once

#include "pcbe/backend.h"

/* The first share of Intel's top-down slots among the members, or NULL. */
const struct encoding *perf_find_share(const struct encoding *members, size_t n_members);

/* Whether their group would get a leader that is none of them. */
bool perf_adds_leader(const struct encoding *members, size_t n_members);

/* Its index, or `n_members` if it is none of the members. */
size_t perf_find_leader(const struct native_group *group);

/* Appends a member without stopping the others. The group may move. */
int perf_add_member(struct native_group **group, const struct encoding *member, const struct native_target *target,
                    bool enabled, struct refusal *refusal);

/* These are not for the leader. A member that is disabled takes no PIC. Those after a closed one move up. */
void perf_enable_member(const struct native_group *group, size_t index, bool enabled);
void perf_close_member(struct native_group *group, size_t index);
