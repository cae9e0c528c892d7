/* Version 2 cgroups, by id: one at a time, or as a tree that says which lies below which. */
#pragma once

#include <sys/queue.h>

#include "proto/refusal.h"

/* A cgroup, held by its directory. */
struct cgroup {
	uint64_t id;
	int dir_fd; /* -1 when closed */
	char *path; /* below the cgroup root */
};

int cgroup_open(uint64_t id, struct cgroup *cgroup, struct refusal *refusal);
void cgroup_close(struct cgroup *cgroup);
bool cgroup_is_removed(const struct cgroup *cgroup);

/* Whether the kernel's perf events know version 2 cgroups, which they do unless a version 1 mount has taken them. */
bool cgroups_are_known_to_perf(void);

/* Whether only a part of the hierarchy is mounted here, as in a cgroup namespace. */
bool cgroups_are_seen_in_part(void);

/* Refuses if that part's paths mean something else to the process `pid`. */
int cgroups_check_paths_for(pid_t pid, struct refusal *refusal);

#define CGROUP_NAMESPACE_REMEDY "run cpcd in the host's cgroup namespace, with all of it mounted (--cgroupns=host)"
#define CGROUP_GAP_REFUSAL                                                                                             \
	"cpcd could not read all cgroups to find this one; run it as root, or raise its limit of descriptors "             \
	"(LimitNOFILE=)"

/* Something that counts a cgroup. */
struct cgroup_user {
	LIST_ENTRY(cgroup_user) link;
};

struct cgroup_node {
	uint64_t id;
	struct cgroup_node *parent;
	char *path;          /* NULL if the cgroup could not be found */
	uint64_t made_ns;    /* 0 if that is not known */
	uint64_t removed_ns; /* 0 while it exists */
	uint64_t seen_in;    /* the number of a scan, like the next */
	uint64_t listed_in;
	uint64_t unsure_until_ns; /* what ran before then in a cgroup that the tree lacks may have been below this one */
	size_t n_children;
	LIST_HEAD(, cgroup_user) users;
	TAILQ_ENTRY(cgroup_node) link;
};

struct cgroup_tree {
	int root_fd;
	void *nodes;
	TAILQ_HEAD(cgroup_nodes, cgroup_node) parents_first;
	uint64_t n_scans;
	uint64_t next_mend_ns;
	uint64_t next_prune_ns;
	size_t n_removed;
	bool has_proc_paths; /* those in /proc start at its root */
};

int cgroup_tree_new(struct cgroup_tree **out, struct refusal *refusal);
void cgroup_tree_free(struct cgroup_tree *tree);

/* Adds the cgroups that exist now, and marks the others removed. Where it cannot look, it leaves a gap. */
void cgroup_tree_scan(struct cgroup_tree *tree);

/* Says that there may be a gap anywhere. */
void cgroup_tree_doubt(struct cgroup_tree *tree);

/* Scans if there is a gap, but not so often that scans would take much of the time. */
void cgroup_tree_mend(struct cgroup_tree *tree);

static inline bool cgroup_tree_has_gap(const struct cgroup_tree *tree) {
	return TAILQ_FIRST(&tree->parents_first)->unsure_until_ns == NO_DEADLINE;
}

struct cgroup_node *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id);

/* Scans for an id that is new. One that is still not found gets a node with no path, so that it costs one scan only. */
struct cgroup_node *cgroup_tree_seek(struct cgroup_tree *tree, uint64_t id);

/* Gives the node, even if it was there already; NULL when out of memory. */
struct cgroup_node *cgroup_tree_add(struct cgroup_tree *tree, struct cgroup_node *parent, uint64_t id,
                                    const char *name);
void cgroup_tree_mark_removed(struct cgroup_tree *tree, struct cgroup_node *node);

/* Forgets cgroups that were removed a while ago and that nothing counts. Does so at most once a second. */
void cgroup_tree_prune(struct cgroup_tree *tree);

void cgroup_tree_visit_threads(struct cgroup_tree *tree, void (*visit)(void *context, pid_t tid, uint64_t cgroup),
                               void *context);

/* The id of a task's cgroup, or 0. Where /proc cannot tell, it can only confirm the `likely` one. */
uint64_t cgroup_tree_task_cgroup(const struct cgroup_tree *tree, pid_t tid, uint64_t likely);

/* Whether the cgroup at `path` below the root, or one above it, has a directory that `uid` owns. */
bool cgroup_path_is_owned(const char *path, uid_t uid);

static inline bool cgroup_node_is_within(const struct cgroup_node *node, uint64_t ancestor) {
	while (node && node->id != ancestor)
		node = node->parent;
	return node;
}
