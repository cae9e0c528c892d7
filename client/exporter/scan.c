#include "client/exporter/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct walk {
	struct scan *scan;
	int root_fd;
	char path[PATH_MAX]; /* the cgroup being visited; empty at the root */
};

static int add_cgroup(struct scan *scan, const char *path, uint64_t id) {
	if (array_reserve(&scan->cgroups, &scan->capacity, scan->n_cgroups + 1, sizeof(*scan->cgroups)) < 0)
		return -ENOMEM;
	char *copy = strdup(*path ? path : "/");
	if (!copy)
		return -ENOMEM;
	scan->cgroups[scan->n_cgroups++] = (struct scanned_cgroup){copy, id};
	return 0;
}

/* `glob` is what remains to be matched below the cgroup at walk->path. A cgroup's id is its inode number. */
static int visit(struct walk *walk, uint64_t id, const char *glob) {
	glob += strspn(glob, "/");
	if (!*glob)
		return add_cgroup(walk->scan, walk->path, id);

	size_t length = strlen(walk->path), pattern_length = strcspn(glob, "/");
	char pattern[NAME_MAX + 1];
	snprintf(pattern, sizeof(pattern), "%.*s", (int)pattern_length, glob);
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
		const char *name = entry->d_name;
		if (entry->d_type != DT_DIR || !strcmp(name, ".") || !strcmp(name, "..") || fnmatch(pattern, name, 0) != 0)
			continue;
		size_t room = sizeof(walk->path) - length;
		if ((size_t)snprintf(walk->path + length, room, "/%s", name) < room)
			r = visit(walk, entry->d_ino, glob + pattern_length);
		walk->path[length] = '\0';
	}
	closedir(directory);
	return r;
}

static int compare_paths(const void *a, const void *b) {
	return strcmp(((const struct scanned_cgroup *)a)->path, ((const struct scanned_cgroup *)b)->path);
}

int scan_cgroups(struct scan *scan, int root_fd, char *const *globs) {
	struct walk walk = {.scan = scan, .root_fd = root_fd};
	struct stat root;
	int r = fstat(root_fd, &root) < 0 ? -errno : 0;
	for (; r == 0 && *globs; globs++)
		r = visit(&walk, root.st_ino, *globs);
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
}
