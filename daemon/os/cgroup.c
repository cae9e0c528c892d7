#include "daemon/os/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "proto/util/cgroup_root.h"
#include "proto/util/id_map.h"

#define FILEID_KERNFS 0xfe
#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* The last slice of a task that has exited can end after its cgroup is gone. */
#define REMEMBER_REMOVED_NS (10 * NS_PER_S)

/* Mending takes at most one part in this many of the time. */
#define MEND_PAUSE_TO_SCAN 16

#define ROOT_CGROUP_ID 1
#define INITIAL_CGROUP_NAMESPACE_INODE 0xeffffffbU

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

static void unmark_removed(struct cgroup_tree *tree, struct cgroup_node *node) {
	tree->n_removed -= node->removed_ns != 0;
	node->removed_ns = 0;
}

static struct cgroup_node *add_node(struct cgroup_tree *tree, uint64_t id) {
	struct cgroup_node *node = id_map_add(&tree->nodes, id, sizeof(*node));
	if (node)
		TAILQ_INSERT_TAIL(&tree->parents_first, node, link);
	return node;
}

struct cgroup_node *cgroup_tree_add(struct cgroup_tree *tree, struct cgroup_node *parent, uint64_t id,
                                    const char *name) {
	struct cgroup_node *node = cgroup_tree_find(tree, id);
	char *path;
	if (node && node->path)
		return node;
	/* A path that is too long to open is cut short, which also bounds what deep nesting can cost. */
	if (asprintf(&path, "%.*s/%s", PATH_MAX, parent && parent->parent ? parent->path : "", name) < 0)
		return NULL;
	if (node) {
		unmark_removed(tree, node);
		TAILQ_REMOVE(&tree->parents_first, node, link);
		TAILQ_INSERT_TAIL(&tree->parents_first, node, link);
	} else if (!(node = add_node(tree, id))) {
		free(path);
		return NULL;
	}
	node->parent = parent;
	node->path = path;
	if (parent)
		parent->n_children++;
	return node;
}

void cgroup_tree_mark_removed(struct cgroup_tree *tree, struct cgroup_node *node) {
	if (node->removed_ns)
		return;
	node->removed_ns = monotonic_ns();
	tree->n_removed++;
}

/* A walk goes one name at a time, down and up again, so no path is too long for it and it takes two descriptors. */
struct walk {
	struct cgroup_tree *tree;
	void (*visit)(void *context, const struct cgroup_node *node, int dir_fd); /* may be NULL */
	void *context;
	int fd;
	const struct cgroup_node *place; /* where `fd` is */
	struct pending {
		struct cgroup_node *node;
		char *name;
	} * pending;
	size_t n_pending;
	size_t capacity;
};

static int note_child(struct walk *walk, struct cgroup_node *parent, const struct dirent64 *entry) {
	if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
		return 0;
	struct cgroup_node *child = cgroup_tree_add(walk->tree, parent, entry->d_ino, entry->d_name);
	if (!child || array_reserve(&walk->pending, &walk->capacity, walk->n_pending + 1, sizeof(*walk->pending)) < 0)
		return -ENOMEM;
	char *name = strdup(entry->d_name);
	if (!name)
		return -ENOMEM;
	child->seen_in = walk->tree->n_scans;
	unmark_removed(walk->tree, child);
	walk->pending[walk->n_pending++] = (struct pending){child, name};
	return 0;
}

/* -ENOENT: the cgroup has been removed. */
static int list_children(struct walk *walk, struct cgroup_node *node, int fd) {
	alignas(struct dirent64) char entries[2 * PATH_MAX];
	struct stat directory;
	if (fstat(fd, &directory) < 0 || directory.st_ino != node->id)
		return -ESTALE;
	if (walk->visit)
		walk->visit(walk->context, node, fd);
	ssize_t size;
	while ((size = getdents64(fd, entries, sizeof(entries))) > 0) {
		for (ssize_t offset = 0; offset < size;) {
			const struct dirent64 *entry = (void *)(entries + offset);
			if (note_child(walk, node, entry) < 0)
				return -ENOMEM;
			offset += entry->d_reclen;
		}
	}
	return size < 0 ? -errno : 0;
}

static void move_to(struct walk *walk, const struct cgroup_node *place, int fd) {
	close_fd(&walk->fd);
	walk->fd = fd;
	walk->place = place;
}

static void enter(struct walk *walk, struct cgroup_node *node, int parent_fd, const char *name) {
	size_t n_pending = walk->n_pending;
	int fd = openat(parent_fd, name, OPEN_DIRECTORY), r = fd < 0 ? -errno : list_children(walk, node, fd);
	if (r == 0)
		node->listed_in = walk->tree->n_scans;
	else if (r == -ENOENT && node->parent)
		cgroup_tree_mark_removed(walk->tree, node);
	if (walk->n_pending > n_pending)
		move_to(walk, node, fd);
	else
		close_fd(&fd);
}

/* A gap that has closed may have held a cgroup that is gone by now. */
static void settle_scan(struct cgroup_tree *tree, uint64_t now_ns) {
	struct cgroup_node *node;
	TAILQ_FOREACH (node, &tree->parents_first, link) {
		const struct cgroup_node *parent = node->parent;
		if (node->seen_in != tree->n_scans && parent && (parent->listed_in == tree->n_scans || parent->removed_ns))
			cgroup_tree_mark_removed(tree, node);
		if (node->listed_in != tree->n_scans && !node->removed_ns)
			node->unsure_until_ns = NO_DEADLINE;
		else if (node->unsure_until_ns == NO_DEADLINE)
			node->unsure_until_ns = now_ns + NS_PER_S;
	}
	TAILQ_FOREACH_REVERSE(node, &tree->parents_first, cgroup_nodes, link) {
		if (node->parent)
			node->parent->unsure_until_ns = max_u64(node->parent->unsure_until_ns, node->unsure_until_ns);
	}
}

static void walk_tree(struct cgroup_tree *tree, void (*visit)(void *, const struct cgroup_node *, int), void *context) {
	struct walk walk = {.tree = tree, .visit = visit, .context = context, .fd = -1};
	uint64_t start_ns = thread_cpu_ns();
	tree->n_scans++;
	enter(&walk, TAILQ_FIRST(&tree->parents_first), tree->root_fd, ".");
	while (walk.n_pending) {
		struct pending next = walk.pending[--walk.n_pending];
		while (walk.fd >= 0 && walk.place != next.node->parent)
			move_to(&walk, walk.place->parent, openat(walk.fd, "..", OPEN_DIRECTORY));
		if (walk.fd >= 0)
			enter(&walk, next.node, walk.fd, next.name);
		free(next.name);
	}
	close_fd(&walk.fd);
	free(walk.pending);
	uint64_t now_ns = monotonic_ns();
	settle_scan(tree, now_ns);
	tree->next_mend_ns = now_ns + MEND_PAUSE_TO_SCAN * (thread_cpu_ns() - start_ns);
}

void cgroup_tree_scan(struct cgroup_tree *tree) {
	walk_tree(tree, NULL, NULL);
}

void cgroup_tree_doubt(struct cgroup_tree *tree) {
	struct cgroup_node *node;
	TAILQ_FOREACH (node, &tree->parents_first, link)
		node->unsure_until_ns = NO_DEADLINE;
}

void cgroup_tree_mend(struct cgroup_tree *tree) {
	if (cgroup_tree_has_gap(tree) && monotonic_ns() >= tree->next_mend_ns)
		cgroup_tree_scan(tree);
}

struct cgroup_node *cgroup_tree_seek(struct cgroup_tree *tree, uint64_t id) {
	struct cgroup_node *node = cgroup_tree_find(tree, id);
	if (node && !node->path)
		cgroup_tree_mend(tree);
	if (node)
		return node;
	cgroup_tree_prune(tree);
	cgroup_tree_scan(tree);
	if (!(node = cgroup_tree_find(tree, id)) && (node = add_node(tree, id)))
		cgroup_tree_mark_removed(tree, node);
	return node;
}

static void free_node(void *node) {
	free(((struct cgroup_node *)node)->path);
	free(node);
}

void cgroup_tree_prune(struct cgroup_tree *tree) {
	uint64_t now_ns = monotonic_ns();
	if (now_ns < tree->next_prune_ns)
		return;
	tree->next_prune_ns = now_ns + NS_PER_S;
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

static void visit_threads_at(int dir_fd, uint64_t id, void (*visit)(void *, pid_t, uint64_t), void *context) {
	int fd = openat(dir_fd, "cgroup.threads", O_RDONLY | O_CLOEXEC);
	FILE *threads = fd < 0 ? NULL : fdopen(fd, "r");
	if (!threads) {
		close_fd(&fd);
		return;
	}
	for (char line[32]; fgets(line, sizeof(line), threads);)
		visit(context, (pid_t)strtol(line, NULL, 10), id);
	fclose(threads);
}

/* The directory that /proc gives as a task's cgroup, taken to be below our root; or -1. */
static int open_task_cgroup(int root_fd, pid_t tid) {
	char path[32], text[4 * PATH_MAX];
	text[0] = '\n';
	snprintf(path, sizeof(path), "/proc/%d/cgroup", tid);
	const char *line = read_text_at(AT_FDCWD, path, text + 1, sizeof(text) - 1) == 0 ? strstr(text, "\n0::/") : NULL;
	const char *cgroup = line ? line + strlen("\n0::") : NULL;
	if (!cgroup || !strcmp(cgroup, "/..") || !strncmp(cgroup, "/../", strlen("/../")))
		return -1;
	return openat(root_fd, relative(cgroup), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void clear_if_found(void *sought, pid_t tid, uint64_t cgroup UNUSED) {
	if (*(pid_t *)sought == tid)
		*(pid_t *)sought = 0;
}

/* Closes the directory, which may be -1. */
static bool has_thread(int dir_fd, pid_t tid) {
	visit_threads_at(dir_fd, 0, clear_if_found, &tid);
	close_fd(&dir_fd);
	return !tid;
}

/* The paths in /proc start at the root of our cgroup namespace, which need not be what is mounted. */
static bool agrees_with_proc(int root_fd, uint64_t root_id) {
	struct stat namespace;
	if (stat("/proc/self/ns/cgroup", &namespace) < 0 || namespace.st_ino == INITIAL_CGROUP_NAMESPACE_INODE)
		return root_id == ROOT_CGROUP_ID;
	return has_thread(open_task_cgroup(root_fd, getpid()), getpid());
}

static int start_tree(struct cgroup_tree **out, struct refusal *refusal) {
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
	tree->has_proc_paths = agrees_with_proc(root_fd, root.st_ino);
	*out = tree;
	return 0;
}

int cgroup_tree_new(struct cgroup_tree **out, struct refusal *refusal) {
	int r = start_tree(out, refusal);
	if (r == 0)
		cgroup_tree_scan(*out);
	return r;
}

void cgroup_tree_free(struct cgroup_tree *tree) {
	if (!tree)
		return;
	id_map_clear(&tree->nodes, free_node);
	close(tree->root_fd);
	free(tree);
}

struct thread_visitor {
	void (*visit)(void *context, pid_t tid, uint64_t cgroup);
	void *context;
};

static void visit_threads_of(void *context, const struct cgroup_node *node, int dir_fd) {
	const struct thread_visitor *visitor = context;
	visit_threads_at(dir_fd, node->id, visitor->visit, visitor->context);
}

void cgroup_tree_visit_threads(struct cgroup_tree *tree, void (*visit)(void *context, pid_t tid, uint64_t cgroup),
                               void *context) {
	walk_tree(tree, visit_threads_of, &(struct thread_visitor){visit, context});
}

/* Takes CAP_DAC_READ_SEARCH. */
static int open_handle(int root_fd, uint64_t id) {
	alignas(struct file_handle) char storage[sizeof(struct file_handle) + sizeof(id)];
	struct file_handle *handle = (struct file_handle *)(void *)storage;
	handle->handle_bytes = sizeof(id);
	handle->handle_type = FILEID_KERNFS;
	memcpy(storage + sizeof(*handle), &id, sizeof(id));
	return open_by_handle_at(root_fd, handle, OPEN_DIRECTORY);
}

uint64_t cgroup_tree_task_cgroup(const struct cgroup_tree *tree, pid_t tid, uint64_t likely) {
	const struct cgroup_node *node = cgroup_tree_find(tree, likely);
	bool is_beyond_proc = node && node->path && (!tree->has_proc_paths || strlen(node->path) >= PATH_MAX - 1);
	if (is_beyond_proc && has_thread(open_handle(tree->root_fd, likely), tid))
		return likely;
	int fd = tree->has_proc_paths ? open_task_cgroup(tree->root_fd, tid) : -1;
	struct stat directory;
	uint64_t id = fd >= 0 && fstat(fd, &directory) == 0 ? directory.st_ino : 0;
	close_fd(&fd);
	return id;
}

/* Takes no search. -ESTALE: there is no such cgroup. */
static int open_by_id(const char *root, int root_fd, struct cgroup *cgroup) {
	if ((cgroup->dir_fd = open_handle(root_fd, cgroup->id)) < 0)
		return errno == ESTALE || errno == ENOTDIR ? -ESTALE : -EPERM;
	char link[32], path[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", cgroup->dir_fd);
	if (readlink(link, path, sizeof(path) - 1) > 0 && !strncmp(path, root, strlen(root)))
		cgroup->path = strdup(path[strlen(root)] ? path + strlen(root) : "/");
	if (!cgroup->path)
		close_fd(&cgroup->dir_fd);
	return cgroup->path ? 0 : -EPERM;
}

static void take_if_sought(void *context, const struct cgroup_node *node, int dir_fd) {
	struct cgroup *cgroup = context;
	if (node->id == cgroup->id && !cgroup->path && (cgroup->path = strdup(node->path)))
		cgroup->dir_fd = openat(dir_fd, ".", OPEN_DIRECTORY);
}

static int open_by_search(struct cgroup *cgroup, struct refusal *refusal) {
	struct cgroup_tree *tree;
	int r = start_tree(&tree, refusal);
	if (r < 0)
		return r;
	walk_tree(tree, take_if_sought, cgroup);
	bool has_failed = cgroup->path || cgroup_tree_has_gap(tree);
	cgroup_tree_free(tree);
	if (cgroup->dir_fd >= 0)
		return 0;
	if (cgroups_are_seen_in_part() && !has_failed)
		return refuse(refusal, NOT_SUPPORTED,
		              "the cgroup is not in the part of the hierarchy that cpcd sees; " CGROUP_NAMESPACE_REMEDY);
	return has_failed ? refuse(refusal, OUT_OF_RESOURCES, CGROUP_GAP_REFUSAL) : -ESTALE;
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

bool cgroups_are_seen_in_part(void) {
	char root[PATH_MAX];
	uint64_t id;
	return find_cgroup_root(root, sizeof(root), &(struct refusal){0}) == 0 && cgroup_directory_id(root, &id) &&
	       id != ROOT_CGROUP_ID;
}

/* The inode of a namespace that we and the process are both in, or 0. */
static ino_t shared_namespace(pid_t pid, const char *kind) {
	char our_path[64], its_path[64];
	struct stat ours, its;
	snprintf(our_path, sizeof(our_path), "/proc/self/ns/%s", kind);
	snprintf(its_path, sizeof(its_path), "/proc/%d/ns/%s", pid, kind);
	return stat(our_path, &ours) == 0 && stat(its_path, &its) == 0 && ours.st_ino == its.st_ino ? ours.st_ino : 0;
}

int cgroups_check_paths_for(pid_t pid, struct refusal *refusal) {
	if (!cgroups_are_seen_in_part() || shared_namespace(pid, "mnt"))
		return 0;
	ino_t namespace = shared_namespace(pid, "cgroup");
	if (namespace && namespace != INITIAL_CGROUP_NAMESPACE_INODE)
		return 0;
	return refuse(refusal, NOT_SUPPORTED,
	              "cpcd sees only a part of the cgroup hierarchy, so it cannot name the cgroups of a "
	              "breakdown; " CGROUP_NAMESPACE_REMEDY);
}

/* From the top, one name at a time: a whole path for each ancestor would cost the square of the depth. */
bool cgroup_path_is_owned(const char *path, uid_t uid) {
	char names[PATH_MAX], *rest = names;
	int fd = open_root(names, &(struct refusal){0});
	snprintf(names, sizeof(names), "%s", path + 1);
	struct stat directory;
	bool is_owned = false;
	while (fd >= 0 && fstat(fd, &directory) == 0 && !(is_owned = directory.st_uid == uid) && rest) {
		int child = openat(fd, strsep(&rest, "/"), O_PATH | OPEN_DIRECTORY);
		close(fd);
		fd = child;
	}
	close_fd(&fd);
	return is_owned;
}
