#include "daemon/safe_path.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* In a user namespace, root's files seem to belong to whoever owns "/". */
static bool is_trusted(uid_t owner) {
	struct stat root;
	return !owner || owner == geteuid() || (stat("/", &root) == 0 && owner == root.st_uid);
}

/* In a sticky directory such as /tmp, others can add names but cannot replace ours. */
static const char *find_fault(const struct stat *file, bool is_last) {
	if (is_last && S_ISLNK(file->st_mode))
		return "is a symbolic link";
	if (!is_trusted(file->st_uid))
		return "belongs to another user";
	bool others_write =
		file->st_mode & S_IWOTH || (file->st_mode & S_IWGRP && file->st_gid && file->st_gid != getegid());
	if (S_ISDIR(file->st_mode) && others_write && (is_last || !(file->st_mode & S_ISVTX)))
		return "is a directory that others can write to";
	return NULL;
}

/* Leaves `path` cut after the part at fault. */
static const char *walk(char *path, bool ends_at_leaf) {
	for (char *end = path; *end;) {
		end += strspn(end, "/");
		end += strcspn(end, "/");
		bool is_last = ends_at_leaf && !end[strspn(end, "/")];
		char separator = *end, resolved[PATH_MAX];
		*end = '\0';
		struct stat file;
		if (lstat(path, &file) < 0)
			return NULL;
		const char *fault = find_fault(&file, is_last);
		if (!fault && S_ISLNK(file.st_mode) && (!realpath(path, resolved) || walk(resolved, false)))
			fault = "is a symbolic link to a place that others control";
		if (fault)
			return fault;
		*end = separator;
	}
	return NULL;
}

int safe_path_check(const char *path, const char *key, struct refusal *refusal) {
	char whole[PATH_MAX] = "";
	if (path[0] != '/' && !getcwd(whole, sizeof(whole)))
		return refuse(refusal, BAD_SPEC, "%s must be an absolute path here", key);
	size_t length = strlen(whole);
	if ((size_t)snprintf(whole + length, sizeof(whole) - length, "%s%s", length ? "/" : "", path) >=
	    sizeof(whole) - length)
		return refuse(refusal, BAD_SPEC, "the path of %s is too long; choose a shorter one", key);
	const char *fault = walk(whole, true);
	if (!fault)
		return 0;
	return refuse(refusal, DENIED, "%s %.150s is not safe: %.150s %s; use a directory that only uid %u can write to",
	              key, path, whole, fault, geteuid());
}
