/* From a cgroup's path to its id, since the daemon opens no path that a client names. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "client/libcpcd/call.h"
#include "client/libcpcd/failure.h"

/* The id of a version 2 cgroup is the inode number of its directory. */
static bool id_of_directory(const char *path, uint64_t *id) {
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs filesystem;
	struct stat directory;
	bool found = fd >= 0 && fstatfs(fd, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC &&
	             fstat(fd, &directory) == 0;
	close_fd(&fd);
	if (found)
		*id = directory.st_ino;
	return found;
}

static bool take_if_cgroup(const char *candidate, char *path, size_t size) {
	uint64_t id;
	return id_of_directory(candidate, &id) && (size_t)snprintf(path, size, "%s", candidate) < size;
}

int cgroup_root_path(char *path, size_t size) {
	if (take_if_cgroup("/sys/fs/cgroup", path, size) || take_if_cgroup("/sys/fs/cgroup/unified", path, size))
		return 0;
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	bool found = false;
	struct mntent mount;
	char line[2 * PATH_MAX];
	while (mounts && !found && getmntent_r(mounts, &mount, line, sizeof(line)))
		found = strcmp(mount.mnt_type, "cgroup2") == 0 && take_if_cgroup(mount.mnt_dir, path, size);
	if (mounts)
		endmntent(mounts);
	return found ? 0
	             : refuse(last_failure(), NOT_SUPPORTED,
	                      "no version 2 cgroups are mounted here; mount them with 'mount -t cgroup2 none DIR'");
}

int cgroup_id_of_path(const char *path, uint64_t *id) {
	if (!*path)
		return fail(EINVAL, "the path of the cgroup is empty; write / for the root cgroup");
	/* A bare name means the same from every working directory, if it can. */
	bool bare = path[0] != '/' && path[0] != '.';
	if (!bare && id_of_directory(path, id))
		return 0;
	char root[PATH_MAX], below_root[PATH_MAX];
	int r = cgroup_root_path(root, sizeof(root));
	if (r < 0)
		return r;
	bool fits = (size_t)snprintf(below_root, sizeof(below_root), "%s/%s", root, path) < sizeof(below_root);
	if ((fits && path[0] != '.' && id_of_directory(below_root, id)) || (bare && id_of_directory(path, id)))
		return 0;
	return refuse(last_failure(), NO_SUCH_TARGET,
	              "'%.200s' is not a version 2 cgroup that this user can see; give its directory, or its path below "
	              "%.100s",
	              path, root);
}
