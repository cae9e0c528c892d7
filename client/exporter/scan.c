#include "client/exporter/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "client/exporter/log.h"
#include "proto/util/cgroup_root.h"

struct walk {
	struct scan *scan;
	int root_fd;
	const struct patterns *patterns;
	const struct glob *glob; /* NULL while discovering */
	char path[PATH_MAX];     /* the cgroup being visited; empty at the root */
};

int scan_open_root(struct refusal *refusal) {
	char root[PATH_MAX];
	int r = find_cgroup_root(root, sizeof(root), refusal);
	if (r < 0)
		return r;
	int fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd >= 0 ? fd : refuse(refusal, NO_SUCH_TARGET, "cannot read %s: %s", root, strerror(errno));
}

static int add_cgroup(struct walk *walk, uint64_t id, size_t pattern) {
	struct scan *scan = walk->scan;
	if (array_reserve(&scan->cgroups, &scan->capacity, scan->n_cgroups + 1, sizeof(*scan->cgroups)) < 0)
		return -ENOMEM;
	char *copy = strdup(*walk->path ? walk->path : "/");
	if (!copy)
		return -ENOMEM;
	scan->cgroups[scan->n_cgroups++] = (struct scanned_cgroup){copy, id};
	scan->n_matches[pattern]++;
	return 0;
}

/* Visits the cgroup at walk->path. Its id is its inode number. Its name is known only while discovering. */
static int visit(struct walk *walk, uint64_t id, size_t depth, const struct cgroup_name *name) {
	const struct glob *glob = walk->glob;
	if (glob && depth == glob->n_levels)
		return add_cgroup(walk, id, N_DISCOVERIES + (size_t)(glob - walk->patterns->globs));
	enum discovery discovery = patterns_discover(walk->patterns, name);
	if (discovery != N_DISCOVERIES)
		return add_cgroup(walk, id, discovery);
	if (!glob && (depth == DISCOVERY_DEPTH || cgroup_name_is_tenant(name)))
		return 0;

	size_t length = strlen(walk->path), room = sizeof(walk->path) - length;
	int fd = openat(walk->root_fd, length ? walk->path + 1 : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0) /* The owner of one cgroup must not be able to stop the scan of the others. */
		return errno == ENOENT || errno == ENODEV || errno == EACCES ? 0 : -errno;
	DIR *directory = fdopendir(fd);
	if (!directory) {
		close(fd);
		return -ENOMEM;
	}
	int r = 0;
	for (const struct dirent *entry; r == 0 && (entry = readdir(directory));) {
		const char *child = entry->d_name;
		if (entry->d_type != DT_DIR || !strcmp(child, ".") || !strcmp(child, "..") ||
		    (glob && !glob_matches_level(glob, depth, child)))
			continue;
		struct cgroup_name child_name = *name;
		if (!glob)
			cgroup_name_descend(&child_name, (struct span){child, strlen(child)});
		if ((size_t)snprintf(walk->path + length, room, "/%s", child) < room)
			r = visit(walk, entry->d_ino, depth + 1, &child_name);
		walk->path[length] = '\0';
	}
	closedir(directory);
	return r;
}

static int compare_paths(const void *a, const void *b) {
	return strcmp(((const struct scanned_cgroup *)a)->path, ((const struct scanned_cgroup *)b)->path);
}

int scan_cgroups(struct scan *scan, int root_fd, const struct patterns *patterns) {
	struct walk walk = {.scan = scan, .root_fd = root_fd, .patterns = patterns};
	struct stat root;
	if (fstat(root_fd, &root) < 0 || !(scan->n_matches = calloc(N_DISCOVERIES + patterns->n_globs, sizeof(size_t))))
		return -ENOMEM;
	int r = patterns->discoveries ? visit(&walk, root.st_ino, 0, &(struct cgroup_name){0}) : 0;
	for (size_t i = 0; r == 0 && i < patterns->n_globs; i++) {
		walk.glob = &patterns->globs[i];
		r = visit(&walk, root.st_ino, 0, &(struct cgroup_name){0});
	}
	if (r < 0 || !scan->n_cgroups)
		return r;

	qsort(scan->cgroups, scan->n_cgroups, sizeof(*scan->cgroups), compare_paths);
	size_t n_kept = 1;
	for (size_t i = 1; i < scan->n_cgroups; i++) {
		if (compare_paths(&scan->cgroups[i], &scan->cgroups[n_kept - 1]) == 0)
			free(scan->cgroups[i].path);
		else
			scan->cgroups[n_kept++] = scan->cgroups[i];
	}
	scan->n_cgroups = n_kept;
	return 0;
}

void scan_finish(struct scan *scan) {
	for (size_t i = 0; i < scan->n_cgroups; i++)
		free(scan->cgroups[i].path);
	free(scan->cgroups);
	free(scan->n_matches);
	*scan = (struct scan){0};
}

const struct scanned_cgroup *scan_find(const struct scan *scan, const char *path) {
	struct scanned_cgroup key = {.path = (char *)path};
	return scan->n_cgroups ? bsearch(&key, scan->cgroups, scan->n_cgroups, sizeof(key), compare_paths) : NULL;
}

void scan_report_misses(const struct scan *scan, const struct patterns *patterns) {
	FOR_EACH_BIT (discovery, patterns->discoveries)
		if (!scan->n_matches[discovery])
			log_line(LOG_NOTICE, "discover = %s finds no cgroup at present", discovery_name(discovery));
	for (size_t i = 0; i < patterns->n_globs; i++)
		if (!scan->n_matches[N_DISCOVERIES + i])
			log_line(LOG_WARNING, "the glob '%s' matches no cgroup at present; systemd-cgls lists those that there are",
			         patterns->globs[i].text);
}

static bool file_starts_with(int root_fd, const char *cgroup, const char *file, const char *start) {
	char path[PATH_MAX + NAME_MAX], text[1024];
	snprintf(path, sizeof(path), ".%s/%s", cgroup, file);
	return read_text_at(root_fd, path, text, sizeof(text)) == 0 && !strncmp(text, start, strlen(start));
}

/* The time of a task that is running may not have been booked yet. */
bool cgroup_is_unused(int root_fd, const char *path) {
	return file_starts_with(root_fd, path, "cgroup.events", "populated 0\n") &&
	       file_starts_with(root_fd, path, "cpu.stat", "usage_usec 0\n");
}
