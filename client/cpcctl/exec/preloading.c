#include "client/cpcctl/exec/preloading.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "build_config.h"
#include "client/cpcctl/message.h"

/* Above a program there may be directories that anyone can write, so the library must have the program's owner. */
static bool has_library(const char *directory, const char *self, char *resolved) {
	char path[PATH_MAX + sizeof(PRELOAD_NAME)];
	struct stat library, program;
	if (!realpath(directory, resolved))
		return false;
	snprintf(path, sizeof(path), "%s/%s", resolved, PRELOAD_NAME);
	return stat(path, &library) == 0 && (!self || (stat(self, &program) == 0 && library.st_uid == program.st_uid));
}

/* The way from where programs are installed to where the library is, which holds wherever that tree is moved. */
static void append_way_to_library(char **path) {
	const char *from = CPCD_BINDIR "/", *to = PRELOAD_DIR "/";
	size_t n_common = 0;
	for (size_t i = 0; from[i] && from[i] == to[i]; i++)
		n_common = from[i] == '/' ? i + 1 : n_common;
	for (const char *slash = from + n_common; (slash = strchr(slash, '/')); slash++)
		append_text(path, "/", "..");
	append_text(path, "/", "%s", to + n_common);
}

static int find_directory(char *directory) {
	char self[PATH_MAX] = "", *near = NULL;
	const char *slash = readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 ? strrchr(self, '/') : NULL;
	append_text(&near, "", "%.*s", slash ? (int)(slash - self) : 0, self);
	if (strstr(self, "/client/cpcctl/cpcctl"))
		append_text(&near, "/", "../preload");
	else
		append_way_to_library(&near);
	bool is_found = (slash && has_library(near, self, directory)) || has_library(PRELOAD_DIR, NULL, directory);
	free(near);
	return is_found ? 0 : fail(-ENOENT, "exec needs %s, which is not in %s; install it", PRELOAD_NAME, PRELOAD_DIR);
}

/* At the end, so that what the user has there comes first. */
static void add_to_list(const char *variable, const char *item) {
	const char *earlier = getenv(variable);
	char *list = NULL;
	if (earlier && *earlier)
		append_text(&list, ":", "%s", earlier);
	append_text(&list, ":", "%s", item);
	setenv(variable, list, true);
	free(list);
}

int preloading_set_up(void) {
	char directory[PATH_MAX], path[PATH_MAX + sizeof(PRELOAD_NAME)];
	int r = find_directory(directory);
	if (r < 0)
		return r;
	/* LD_PRELOAD is split at blanks and colons, and LD_LIBRARY_PATH at colons and semicolons. */
	bool has_blank = strchr(directory, ' ');
	if (strpbrk(directory, has_blank ? ":;" : ":"))
		return fail(-EINVAL, "the dynamic linker cannot preload from '%s'; install cpcd on a path without ':' or ';'",
		            directory);
	snprintf(path, sizeof(path), "%s/%s", directory, PRELOAD_NAME);
	const char *earlier = getenv("LD_PRELOAD");
	if (earlier && strstr(earlier, PRELOAD_NAME))
		return 0;
	if (has_blank)
		add_to_list("LD_LIBRARY_PATH", directory);
	add_to_list("LD_PRELOAD", has_blank ? PRELOAD_NAME : path);
	return 0;
}
