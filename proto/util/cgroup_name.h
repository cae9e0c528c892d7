/* What a cgroup's path says of it, as systemd, container runtimes, the kubelet and Slurm lay theirs out. */
#pragma once

#include "proto/util/support.h"

enum cgroup_kind {
	CGROUP_OTHER, /* slices too, since they only hold other units */
	CGROUP_POD,
	CGROUP_CONTAINER,
	CGROUP_JOB,
	CGROUP_STEP,
	CGROUP_UNIT,
};

/* What a cgroup's children may be, if their own names do not tell. */
enum cgroup_nest {
	NEST_NONE,
	NEST_KUBEPODS,
	NEST_BURSTABLE,
	NEST_BESTEFFORT,
	NEST_CONTAINERS,
	NEST_JOBS,
	NEST_USER_UNITS,
};

/* A part of the path; empty where it does not apply. */
struct span {
	const char *text;
	size_t length;
};

/* The root's is zeroed. `kind` is the cgroup's own; the rest also tell what it lies in. It points into the path. */
struct cgroup_name {
	enum cgroup_kind kind;
	enum cgroup_nest nest;
	struct span unit, container_id, slurm_job, slurm_step;
	const char *qos;  /* or NULL */
	char pod_uid[37]; /* as Kubernetes spells it */
};

/* Takes the next level of a path, and gives whether there was one. */
bool cgroup_path_next(const char **path, struct span *level);

/* Turns a cgroup's name into its child's. */
void cgroup_name_descend(struct cgroup_name *name, struct span child);

struct cgroup_name cgroup_name_of(const char *path);
const char *cgroup_kind_name(enum cgroup_kind kind);

/* Whether it is a pod, a container or a job, or lies in one. */
static inline bool cgroup_name_is_tenant(const struct cgroup_name *name) {
	return *name->pod_uid || name->container_id.length || name->slurm_job.length;
}

/* For people, such as "job 12/step 0", or else the path. It is malloc'ed; NULL when out of memory. */
char *cgroup_short_name(const char *path);
