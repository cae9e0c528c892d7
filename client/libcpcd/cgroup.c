/* From a cgroup's path to its id, since the daemon opens no path that a client names. */
#include <limits.h>
#include <stdio.h>

#include "client/libcpcd/call.h"
#include "client/libcpcd/failure.h"
#include "proto/util/cgroup_root.h"

int cgroup_id_of_path(const char *path, uint64_t *id) {
	if (!*path)
		return fail(EINVAL, "the path of the cgroup is empty; write / for the root cgroup");
	/* A bare name means the same from every working directory, if it can. */
	bool bare = path[0] != '/' && path[0] != '.';
	if (!bare && cgroup_directory_id(path, id))
		return 0;
	char root[PATH_MAX], below_root[PATH_MAX];
	int r = find_cgroup_root(root, sizeof(root), last_failure());
	if (r < 0)
		return r;
	bool fits = (size_t)snprintf(below_root, sizeof(below_root), "%s/%s", root, path) < sizeof(below_root);
	if ((fits && path[0] != '.' && cgroup_directory_id(below_root, id)) || (bare && cgroup_directory_id(path, id)))
		return 0;
	return refuse(last_failure(), NO_SUCH_TARGET,
	              "'%.200s' is not a version 2 cgroup that this user can see; give its directory, or its path below "
	              "%.100s",
	              path, root);
}
