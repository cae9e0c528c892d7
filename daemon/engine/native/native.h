/*
 * Counting with the kernel's counters: a task's own, or a CPU's, which all who ask share. Unless it says otherwise, a
 * call is for the event loop only.
 */
#pragma once

#include "daemon/engine/subset.h"

extern const struct subset_ops native_task_subset_ops;
extern const struct subset_ops native_cpus_subset_ops;

/* On any thread: refuses a group that the kernel would accept, and then never count. */
int native_check_fit(const struct group *group, struct refusal *refusal);

/* On any thread: whether each of a task's threads takes an event on each CPU of some core type. */
bool core_clocks_are_needed(const struct binding *binding);

/* For a binding that is `direct`: the counters of one of its groups. */
const struct native_group *binding_direct_group(const struct binding *binding, size_t group);

/* Starts to count the CPUs that were offline at a bind of all, and have come since. */
void native_cpus_notice_hotplug(struct engine *engine);

/* Reads every shared group, which opens it anew if its CPU has come back. */
void shared_groups_read_all(struct engine *engine);

/* `follow_turns` is called before a pause of shared groups begins, and after it has ended. */
int arbiter_new(struct engine *engine, struct event_base *loop, void (*follow_turns)(struct engine *engine),
                struct arbiter **out);
void arbiter_free(struct arbiter *arbiter);

/*
 * Follows a step that may have changed what a binding counts, and then calls `proceed`. If the binding has just started
 * and must take turns, that waits for its side's turn, so that even a short run is counted.
 */
void arbiter_follow(struct arbiter *arbiter, struct binding *binding, bool has_started,
                    void (*proceed)(struct binding *binding));

/* Copies what others count, to find the share of time that the binding would get. NULL if it needs no native PIC. */
int forecast_new(const struct binding *binding, struct forecast **out, struct refusal *refusal);

/* On any thread: lowers each request's coverage, which can take hundreds of trials. */
int forecast_play(struct forecast *forecast, struct binding *binding, struct refusal *refusal);
void forecast_free(struct forecast *forecast);

struct obstacles binding_find_obstacles(const struct binding *binding, size_t request);

/* One group on one CPU, counted by whichever shared group has its members. */
struct cpu_group;

/* It starts disabled. The group and the cgroup, which may be NULL, must outlive it. */
int cpu_group_new(struct engine *engine, struct charged_user *charged_user, const struct group *group, unsigned cpu,
                  const struct cgroup *cgroup, struct cpu_group **out, struct refusal *refusal);
void cpu_group_free(struct cpu_group *cpu_group);

/* Whatever it was paying for goes to the new charged user. */
void cpu_group_set_charged_user(struct cpu_group *cpu_group, struct charged_user *charged_user);

void cpu_group_set_enabled(struct cpu_group *cpu_group, bool enabled);

/* A member's descriptor, for BPF; -1 while the CPU is offline. It changes only when the engine's `n_reopens` does. */
int cpu_group_lend(struct cpu_group *cpu_group, size_t member);

/* Whether the arbiter pauses it for the tasks' turns. */
bool cpu_group_gives_way(const struct cpu_group *cpu_group);

/* How often it has gone over to another shared group. */
unsigned cpu_group_n_moves(const struct cpu_group *cpu_group);
