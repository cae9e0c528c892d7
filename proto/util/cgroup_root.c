#include "proto/util/cgroup_root.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

bool cgroup_directory_id(const char *path, uint64_t *id) {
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
	return cgroup_directory_id(candidate, &id) && (size_t)snprintf(path, size, "%s", candidate) < size;
}

int find_cgroup_root(char *path, size_t size, struct refusal *refusal) {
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
	if (found)
		return 0;
	return refuse(refusal, NOT_SUPPORTED,
	              "no version 2 cgroups are mounted here; mount them with 'mount -t cgroup2 none DIR'");
}
