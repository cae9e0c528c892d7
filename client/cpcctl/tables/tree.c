#include "client/cpcctl/tables/tree.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "client/cpcctl/message.h"

/* It also marks a tree as one that may be replaced. */
#define ORIGIN_FILE "ORIGIN"
/* Enough for usr/src/linux/tools/perf/pmu-events/arch. */
#define SEARCH_DEPTH 7
#define COPY_CHUNK (16 << 20)

char *join_path(const char *directory, const char *name) {
	char *path = NULL;
	append_text(&path, "", "%s/%s", directory, name);
	return path;
}

static bool has_file(const char *directory, const char *name) {
	char *path = join_path(directory, name);
	bool has = access(path, F_OK) == 0;
	free(path);
	return has;
}

static bool holds_tables(const char *directory) {
	return has_file(directory, "mapfile.csv") || has_file(directory, "x86/mapfile.csv") ||
	       has_file(directory, "arm64/mapfile.csv") || has_file(directory, "powerpc/mapfile.csv");
}

static FTS *walk(const char *top, int options) {
	return must(fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | options, NULL));
}

static bool is_hidden(const FTSENT *entry) {
	return entry->fts_level && entry->fts_name[0] == '.';
}

int tree_find(const char *top, const char *source, char **out) {
	FTS *tree = walk(top, FTS_COMFOLLOW);
	char *found = NULL, *rival = NULL;
	int depth = SEARCH_DEPTH, r = 0;
	for (FTSENT *entry; (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_DNR && !entry->fts_level)
			r = fail(-EACCES, "cannot read %s: %s", source, strerror(entry->fts_errno));
		if (entry->fts_info != FTS_D)
			continue;
		if (!is_hidden(entry) && entry->fts_level <= depth && holds_tables(entry->fts_path)) {
			free(rival);
			rival = entry->fts_level == depth ? found : NULL;
			if (!rival)
				free(found);
			found = must(strdup(entry->fts_path));
			depth = entry->fts_level;
		}
		if (is_hidden(entry) || entry->fts_level >= depth)
			fts_set(tree, entry, FTS_SKIP);
	}
	fts_close(tree);
	if (r == 0 && !found)
		r = fail(-ENOENT, "%s has no event tables (no mapfile.csv); give a Linux source tree or intel/perfmon", source);
	if (r == 0 && rival)
		r = fail(-EINVAL, "%s has several sets of tables, such as %s and %s; give the directory of one", source,
		         rival + strlen(top), found + strlen(top));
	free(rival);
	if (r < 0)
		free(found);
	else
		*out = found;
	return r;
}

static int copy_file(const char *from, const char *to) {
	int in = open(from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	int out = in < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	ssize_t size = out < 0 ? -1 : 1;
	while (size > 0)
		size = sendfile(out, in, NULL, COPY_CHUNK);
	int r = size < 0 || fsync(out) < 0 ? -errno : 0;
	close_fd(&in);
	close_fd(&out);
	return r;
}

static int copy_entry(const FTSENT *entry, const char *to) {
	bool is_table = !strcmp(entry->fts_name, "mapfile.csv") || !fnmatch("*.json", entry->fts_name, 0);
	int r = 0;
	if (entry->fts_info == FTS_D)
		r = entry->fts_level && mkdir(to, 0755) < 0 ? -errno : 0;
	else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
		r = -entry->fts_errno;
	else if (entry->fts_info == FTS_F && is_table)
		r = copy_file(entry->fts_path, to);
	else if (entry->fts_info != FTS_DP && is_table)
		return fail(-EINVAL, "%s is a link or a special file; give tables that are plain files", entry->fts_path);
	return r < 0 ? fail(r, "cannot copy %s to %s: %s", entry->fts_path, to, strerror(-r)) : 0;
}

static int write_origin(const char *tree, const char *source) {
	char *path = join_path(tree, ORIGIN_FILE);
	FILE *file = fopen(path, "we");
	bool is_written = file && fprintf(file,
	                                  "'cpcctl tables install' made this directory, and will replace it.\n"
	                                  "The files are from %s, and under its licence.\n",
	                                  source) > 0;
	if (file && fclose(file) != 0)
		is_written = false;
	int r = is_written ? 0 : fail(-EIO, "cannot write %s: %s", path, strerror(errno));
	free(path);
	return r;
}

int tree_copy(const char *from, const char *to, const char *source) {
	FTS *tree = walk(from, FTS_COMFOLLOW);
	struct stat own = {0};
	stat(to, &own);
	int r = 0;
	for (FTSENT *entry; r == 0 && (entry = fts_read(tree));) {
		bool is_own = entry->fts_info == FTS_D && entry->fts_statp->st_ino == own.st_ino &&
		              entry->fts_statp->st_dev == own.st_dev;
		if (is_own || is_hidden(entry)) {
			fts_set(tree, entry, FTS_SKIP);
			continue;
		}
		char *path = join_path(to, entry->fts_path + strlen(from));
		r = copy_entry(entry, path);
		free(path);
	}
	fts_close(tree);
	return r < 0 ? r : write_origin(to, source);
}

static bool is_empty(const char *directory) {
	FTS *tree = walk(directory, 0);
	FTSENT *top = fts_read(tree);
	bool has_nothing = top && top->fts_info == FTS_D && !fts_children(tree, FTS_NAMEONLY) && !errno;
	fts_close(tree);
	return has_nothing;
}

static bool is_anothers(const char *place) {
	return holds_tables(place) && !has_file(place, ORIGIN_FILE);
}

int tree_check_place(const char *place) {
	if (access(place, F_OK) < 0 || is_empty(place))
		return 0;
	if (!holds_tables(place))
		return fail(-EEXIST, "%s holds something other than event tables; move it away, or choose with --into", place);
	char *old = NULL;
	append_text(&old, "", "%s.old", place);
	int r = is_anothers(place) && access(old, F_OK) == 0
	            ? fail(-EEXIST, "the tables in %s would be kept as %s, which exists; remove one of them", place, old)
	            : 0;
	free(old);
	return r;
}

int tree_replace(const char *tree, const char *place) {
	char *old = NULL;
	if (is_anothers(place))
		append_text(&old, "", "%s.old", place);
	/* By way of PLACE.old, so that tables that we did not install are never under a name that is removed. */
	const char *from = old ? old : tree;
	int r = old && renameat2(AT_FDCWD, tree, AT_FDCWD, old, RENAME_NOREPLACE) < 0 ? -errno : 0;
	if (r == 0 && renameat2(AT_FDCWD, from, AT_FDCWD, place, holds_tables(place) ? RENAME_EXCHANGE : 0) < 0) {
		r = -errno;
		if (old)
			tree_remove(old);
	}
	if (r < 0)
		complain("cannot put the tables at %s: %s; move away what is there, and try again", place, strerror(-r));
	else if (old)
		printf("The tables that were there are now in %s.\n", old);
	free(old);
	return r;
}

void tree_remove(const char *path) {
	FTS *tree = walk(path, FTS_XDEV);
	for (FTSENT *entry; (entry = fts_read(tree));)
		(void)(entry->fts_info == FTS_D ? chmod(entry->fts_path, 0700) : remove(entry->fts_path));
	fts_close(tree);
}
