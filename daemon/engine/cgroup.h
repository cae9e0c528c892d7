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

/* Something that counts a cgroup. */
struct cgroup_user {
	LIST_ENTRY(cgroup_user) link;
};

struct cgroup_node {
	uint64_t id;
	struct cgroup_node *parent;
	char *path;          /* NULL if the cgroup could not be found */
	uint64_t removed_ns; /* 0 while it exists */
	uint64_t n_scans;
	size_t n_children;
	LIST_HEAD(, cgroup_user) users;
	TAILQ_ENTRY(cgroup_node) link;
};

struct cgroup_tree {
	int root_fd;
	void *nodes;
	TAILQ_HEAD(cgroup_nodes, cgroup_node) parents_first;
	uint64_t n_scans;
	size_t n_removed;
};

int cgroup_tree_new(struct cgroup_tree **out, struct refusal *refusal);
void cgroup_tree_free(struct cgroup_tree *tree);

/* Adds the cgroups that exist now, and marks the others removed. */
void cgroup_tree_scan(struct cgroup_tree *tree);
struct cgroup_node *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id);

/* Scans for an id that is new. One that is still not found gets a node with no path, so that it costs one scan only. */
struct cgroup_node *cgroup_tree_seek(struct cgroup_tree *tree, uint64_t id);

/* Gives the node, even if it was there already; NULL when out of memory. */
struct cgroup_node *cgroup_tree_add(struct cgroup_tree *tree, struct cgroup_node *parent, uint64_t id,
                                    const char *name);
void cgroup_tree_mark_removed(struct cgroup_tree *tree, struct cgroup_node *node);

/* Forgets cgroups that were removed a while ago and that nothing counts. */
void cgroup_tree_prune(struct cgroup_tree *tree);

void cgroup_tree_visit_threads(const struct cgroup_tree *tree, void (*visit)(void *context, pid_t tid, uint64_t cgroup),
                               void *context);

/* The id of a task's cgroup, or 0. */
uint64_t cgroup_tree_task_cgroup(const struct cgroup_tree *tree, pid_t tid);

/* Whether the cgroup at `path` below the root, or one above it, has a directory that `uid` owns. */
bool cgroup_path_is_owned(const char *path, uid_t uid);

static inline bool cgroup_node_is_within(const struct cgroup_node *node, uint64_t ancestor) {
	while (node && node->id != ancestor)
		node = node->parent;
	return node;
}
