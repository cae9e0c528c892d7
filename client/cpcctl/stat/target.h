/* What `stat` counts: one binding's target, or several of one kind. */
#pragma once

#include "client/cpcctl/stat/domains.h"

enum target_kind {
	TARGET_COMMAND,
	TARGET_PROCESSES,
	TARGET_THREADS,
	TARGET_CPUS,
	TARGET_CGROUPS
};

struct target {
	enum target_kind kind;
	pid_t command; /* the held child; 0 before there is one */
	pid_t *tasks;
	size_t n_tasks;
	const char *cpus; /* NULL for all */
	char **cgroups;
	size_t n_cgroups;
	bool inherit;
	unsigned breakdown;      /* 0, CPCD_BIND_BY_CPU or CPCD_BIND_BY_THREAD */
	struct domains *domains; /* that the CPUs' lines are summed in, or NULL; not the target's own */
	bool starts_disabled;    /* even a command waits for cpcd_enable() */
};

void target_clear(struct target *target);

/* Each leaves out what the target has already. */
void target_add_task(struct target *target, pid_t task);
void target_add_cgroup(struct target *target, const char *path);

/* Takes each cgroup with a comma for a list, unless there is a cgroup of that very name. */
void target_split_cgroups(struct target *target, struct cpcd_client *client);

size_t target_n_bindings(const struct target *target);

/* The clock that is natural for it: "task-clock" or "cpu-clock". */
const char *target_clock(const struct target *target);

/* Binds one of them, to start at the command's exec or else at cpcd_enable(). Leaves a failure to cpcd_last_error(). */
int target_bind(const struct target *target, size_t index, struct cpcd_client *client, const struct cpcd_set *set,
                bool dry_run, struct cpcd_binding **out);

/* Whether a spec could be bound to the first of them. If not, cpcd_last_error() says why. */
bool target_accepts(const struct target *target, struct cpcd_client *client, const char *spec);

/* The least coverage that a request of the spec would have there now, or -1 if it is refused. */
double target_coverage(const struct target *target, struct cpcd_client *client, const char *spec);

/* In words, to be freed. */
char *target_words(const struct target *target, char *const *command);
