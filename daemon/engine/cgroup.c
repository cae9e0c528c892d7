#include "daemon/engine/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/engine/id_map.h"
#include "proto/cgroup_root.h"

#define FILEID_KERNFS 0xfe
#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* The last slice of a task that has exited can end after its cgroup is gone. */
#define REMEMBER_REMOVED_NS (10 * NS_PER_S)

static int open_root(char root[PATH_MAX], struct refusal *refusal) {
	int r = find_cgroup_root(root, PATH_MAX, refusal);
	if (r < 0)
		return r;
	int fd = open(root, OPEN_DIRECTORY);
	return fd >= 0 ? fd : refuse(refusal, NOT_SUPPORTED, "cpcd cannot open %.200s: %s", root, strerror(errno));
}

static const char *relative(const char *path) {
	return path[1] ? path + 1 : ".";
}

struct cgroup_node *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id) {
	return id_map_find(&tree->nodes, id);
}

/* Takes over the path. */
static struct cgroup_node *add_node(struct cgroup_tree *tree, struct cgroup_node *parent, uint64_t id, char *path) {
	struct cgroup_node *node = id_map_add(&tree->nodes, id, sizeof(*node));
	if (!node) {
		free(path);
		return NULL;
	}
	node->parent = parent;
	node->path = path;
	node->n_scans = tree->n_scans;
	if (parent)
		parent->n_children++;
	TAILQ_INSERT_TAIL(&tree->parents_first, node, link);
	return node;
}

struct cgroup_node *cgroup_tree_add(struct cgroup_tree *tree, struct cgroup_node *parent, uint64_t id,
                                    const char *name) {
	struct cgroup_node *node = cgroup_tree_find(tree, id);
	char *path;
	if (node)
		return node;
	/* A path that is too long to open is cut short, which also bounds what deep nesting can cost. */
	if (asprintf(&path, "%.*s/%s", PATH_MAX, parent && parent->parent ? parent->path : "", name) < 0)
		return NULL;
	return add_node(tree, parent, id, path);
}

void cgroup_tree_mark_removed(struct cgroup_tree *tree, struct cgroup_node *node) {
	if (node->removed_ns)
		return;
	node->removed_ns = monotonic_ns();
	tree->n_removed++;
}

static void scan_children(struct cgroup_tree *tree, struct cgroup_node *parent) {
	int fd = openat(tree->root_fd, relative(parent->path), OPEN_DIRECTORY);
	DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
	if (!directory) {
		close_fd(&fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(directory));) {
		bool is_child = entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
		struct cgroup_node *child = is_child ? cgroup_tree_add(tree, parent, entry->d_ino, entry->d_name) : NULL;
		if (child)
			child->n_scans = tree->n_scans;
	}
	closedir(directory);
}

void cgroup_tree_scan(struct cgroup_tree *tree) {
	TAILQ_FIRST(&tree->parents_first)->n_scans = ++tree->n_scans;
	struct cgroup_node *node;
	TAILQ_FOREACH (node, &tree->parents_first, link) {
		if (node->n_scans == tree->n_scans)
			scan_children(tree, node);
		else
			cgroup_tree_mark_removed(tree, node);
	}
}

struct cgroup_node *cgroup_tree_seek(struct cgroup_tree *tree, uint64_t id) {
	struct cgroup_node *node = cgroup_tree_find(tree, id);
	if (node)
		return node;
	cgroup_tree_prune(tree);
	cgroup_tree_scan(tree);
	if (!(node = cgroup_tree_find(tree, id)) && (node = add_node(tree, NULL, id, NULL)))
		cgroup_tree_mark_removed(tree, node);
	return node;
}

static void free_node(void *node) {
	free(((struct cgroup_node *)node)->path);
	free(node);
}

void cgroup_tree_prune(struct cgroup_tree *tree) {
	uint64_t now_ns = monotonic_ns();
	for (struct cgroup_node *node = TAILQ_LAST(&tree->parents_first, cgroup_nodes), *previous; node && tree->n_removed;
	     node = previous) {
		previous = TAILQ_PREV(node, cgroup_nodes, link);
		if (!node->removed_ns || now_ns - node->removed_ns < REMEMBER_REMOVED_NS || node->n_children ||
		    !LIST_EMPTY(&node->users))
			continue;
		if (node->parent)
			node->parent->n_children--;
		tree->n_removed--;
		TAILQ_REMOVE(&tree->parents_first, node, link);
		id_map_remove(&tree->nodes, node->id);
		free_node(node);
	}
}

int cgroup_tree_new(struct cgroup_tree **out, struct refusal *refusal) {
	char path[PATH_MAX];
	struct stat root;
	int root_fd = open_root(path, refusal);
	if (root_fd < 0)
		return root_fd;
	struct cgroup_tree *tree = calloc(1, sizeof(*tree));
	if (!tree) {
		close(root_fd);
		return refuse_no_memory(refusal);
	}
	tree->root_fd = root_fd;
	TAILQ_INIT(&tree->parents_first);
	if (fstat(root_fd, &root) < 0 || !cgroup_tree_add(tree, NULL, root.st_ino, "")) {
		cgroup_tree_free(tree);
		return refuse_no_memory(refusal);
	}
	cgroup_tree_scan(tree);
	*out = tree;
	return 0;
}

void cgroup_tree_free(struct cgroup_tree *tree) {
	if (!tree)
		return;
	id_map_clear(&tree->nodes, free_node);
	close(tree->root_fd);
	free(tree);
}

void cgroup_tree_visit_threads(const struct cgroup_tree *tree, void (*visit)(void *context, pid_t tid, uint64_t cgroup),
                               void *context) {
	const struct cgroup_node *node;
	TAILQ_FOREACH (node, &tree->parents_first, link) {
		char path[PATH_MAX], line[32];
		bool fits = node->path && snprintf(path, sizeof(path), "%s/cgroup.threads", relative(node->path)) < PATH_MAX;
		int fd = fits ? openat(tree->root_fd, path, O_RDONLY | O_CLOEXEC) : -1;
		FILE *threads = fd < 0 ? NULL : fdopen(fd, "r");
		if (!threads) {
			close_fd(&fd);
			continue;
		}
		while (fgets(line, sizeof(line), threads))
			visit(context, (pid_t)strtol(line, NULL, 10), node->id);
		fclose(threads);
	}
}

uint64_t cgroup_tree_task_cgroup(const struct cgroup_tree *tree, pid_t tid) {
	char path[32], text[4 * PATH_MAX];
	text[0] = '\n';
	snprintf(path, sizeof(path), "/proc/%d/cgroup", tid);
	const char *line = read_text_at(AT_FDCWD, path, text + 1, sizeof(text) - 1) == 0 ? strstr(text, "\n0::/") : NULL;
	struct stat directory;
	return line && fstatat(tree->root_fd, relative(line + strlen("\n0::")), &directory, 0) == 0 ? directory.st_ino : 0;
}

/* Takes CAP_DAC_READ_SEARCH, but no search. -ESTALE: there is no such cgroup. */
static int open_by_id(const char *root, int root_fd, struct cgroup *cgroup) {
	alignas(struct file_handle) char storage[sizeof(struct file_handle) + sizeof(cgroup->id)];
	struct file_handle *handle = (struct file_handle *)(void *)storage;
	handle->handle_bytes = sizeof(cgroup->id);
	handle->handle_type = FILEID_KERNFS;
	memcpy(storage + sizeof(*handle), &cgroup->id, sizeof(cgroup->id));
	if ((cgroup->dir_fd = open_by_handle_at(root_fd, handle, OPEN_DIRECTORY)) < 0)
		return errno == ESTALE || errno == ENOTDIR ? -ESTALE : -EPERM;
	char link[32], path[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", cgroup->dir_fd);
	if (readlink(link, path, sizeof(path) - 1) > 0 && !strncmp(path, root, strlen(root)))
		cgroup->path = strdup(path[strlen(root)] ? path + strlen(root) : "/");
	if (!cgroup->path)
		close_fd(&cgroup->dir_fd);
	return cgroup->path ? 0 : -EPERM;
}

static int open_by_search(struct cgroup *cgroup, struct refusal *refusal) {
	struct cgroup_tree *tree;
	int r = cgroup_tree_new(&tree, refusal);
	if (r < 0)
		return r;
	const struct cgroup_node *node = cgroup_tree_find(tree, cgroup->id);
	if (node && (cgroup->path = strdup(node->path)))
		cgroup->dir_fd = openat(tree->root_fd, relative(node->path), OPEN_DIRECTORY);
	cgroup_tree_free(tree);
	struct stat directory;
	return cgroup->dir_fd >= 0 && fstat(cgroup->dir_fd, &directory) == 0 && directory.st_ino == cgroup->id ? 0
	                                                                                                       : -ESTALE;
}

int cgroup_open(uint64_t id, struct cgroup *cgroup, struct refusal *refusal) {
	char root[PATH_MAX];
	*cgroup = (struct cgroup){.id = id, .dir_fd = -1};
	int root_fd = open_root(root, refusal);
	if (root_fd < 0)
		return root_fd;
	int r = open_by_id(root, root_fd, cgroup);
	close(root_fd);
	if (r == -EPERM)
		r = open_by_search(cgroup, refusal);
	if (r == -ESTALE || (r == 0 && cgroup_is_removed(cgroup)))
		r = refuse(refusal, NO_SUCH_TARGET, "cpcd sees no cgroup with the id %" PRIu64 "; it may have been removed",
		           id);
	if (r < 0)
		cgroup_close(cgroup);
	return r;
}

void cgroup_close(struct cgroup *cgroup) {
	close_fd(&cgroup->dir_fd);
	free(cgroup->path);
	cgroup->path = NULL;
}

bool cgroup_is_removed(const struct cgroup *cgroup) {
	return faccessat(cgroup->dir_fd, "cgroup.procs", F_OK, 0) < 0 && errno == ENOENT;
}

bool cgroups_are_known_to_perf(void) {
	char text[4 * PATH_MAX];
	return read_text_at(AT_FDCWD, "/proc/self/cgroup", text, sizeof(text)) == 0 && !strstr(text, ":perf_event") &&
	       !strstr(text, ",perf_event");
}

bool cgroup_path_is_owned(const char *path, uid_t uid) {
	char whole[2 * PATH_MAX];
	if (find_cgroup_root(whole, PATH_MAX, &(struct refusal){0}) < 0)
		return false;
	char *below_root = whole + strlen(whole), *last;
	snprintf(below_root, PATH_MAX, "%s", path);
	do {
		struct stat directory;
		if (stat(whole, &directory) == 0 && directory.st_uid == uid)
			return true;
		if ((last = strrchr(below_root, '/')))
			*last = '\0';
	} while (last);
	return false;
}
