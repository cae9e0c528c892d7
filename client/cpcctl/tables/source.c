#include "client/cpcctl/tables/source.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/cpcctl/message.h"
#include "client/cpcctl/tables/tree.h"

#define PACKAGE_PREFIX "linux-source-"
#define SOURCE_ARCHIVES "usr/src/" PACKAGE_PREFIX "[0-9]*.tar.*"
#define OTHER_SOURCES                                                                                                  \
	"get the source of a recent Linux as a tar archive, such as from kernel.org, and run 'cpcctl tables install FILE'"

/* In `directory`, and with its output in the file `output` there unless that is NULL. Gives -ENOENT without a word. */
static int run_quietly(const char *directory, const char *output, const char *const *argv) {
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, directory);
	if (output)
		posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output, O_WRONLY | O_CREAT, 0600);
	fflush(stdout);
	pid_t pid;
	int status = 0, error = posix_spawnp(&pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (error)
		return -error;
	return waitpid(pid, &status, 0) < 0 ? -errno : WIFSIGNALED(status) ? -EINTR : status ? -EIO : 0;
}

/* -EIO: the program has failed, and the caller says what that means. */
static int run(const char *directory, const char *const *argv) {
	int r = run_quietly(directory, NULL, argv);
	return r < 0 && r != -EIO ? fail(r, "cannot run %s: %s", argv[0], strerror(-r)) : r;
}

static const char *version_in(const char *name) {
	return strstr(name, PACKAGE_PREFIX) + strlen(PACKAGE_PREFIX);
}

/* NULL if there is none. */
static char *newest_match(const char *directory, const char *pattern) {
	char *escaped = NULL, *newest = NULL;
	for (const char *c = directory; *c; c++)
		append_text(&escaped, "", strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
	append_text(&escaped, "", "/%s", pattern);
	glob_t found = {0};
	glob(escaped, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (!newest || strverscmp(found.gl_pathv[i], newest) > 0)
			newest = found.gl_pathv[i];
	newest = newest ? must(strdup(newest)) : NULL;
	globfree(&found);
	free(escaped);
	return newest;
}

static int make_directory(const char *path) {
	return mkdir(path, 0700) < 0 ? fail(-EIO, "cannot make %s: %s", path, strerror(errno)) : 0;
}

/* tar knows the compression, and keeps what it unpacks inside the directory. */
static int unpack_archive(const char *archive, struct source *source) {
	source->directory = join_path(source->scratch, "tables");
	int r = make_directory(source->directory);
	printf("Unpacking %s ...\n", source->name);
	if (r == 0 && (r = run(source->directory, (const char *[]){"tar", "--extract", "--file", archive, "--no-same-owner",
	                                                           "--no-same-permissions", "--wildcards", "*mapfile.csv",
	                                                           "*.json", NULL})) == -EIO)
		complain("tar gets no event tables out of %s; give a whole tar archive of Linux's source or of intel/perfmon, "
		         "or unpack it and give the directory",
		         source->name);
	return r;
}

static int unpack_package(const char *package, struct source *source) {
	char *contents = join_path(source->scratch, "package");
	int r = make_directory(contents);
	if (r == 0 && (r = run(contents, (const char *[]){"dpkg-deb", "--extract", package, ".", NULL})) == -EIO)
		complain("%s is not a whole Debian package; download it again", source->name);
	char *archive = r == 0 ? newest_match(contents, SOURCE_ARCHIVES) : NULL;
	if (r == 0)
		r = archive ? unpack_archive(archive, source)
		            : fail(-ENOENT, "%s holds no kernel source; give a package named " PACKAGE_PREFIX "VERSION",
		                   source->name);
	free(archive);
	free(contents);
	return r;
}

/* NULL if apt has none, or there is no apt. */
static char *newest_package(const char *scratch) {
	const char *pattern = "^" PACKAGE_PREFIX "[0-9]";
	const char *search[] = {"apt-cache", "search", "--names-only", pattern, NULL};
	char *path = join_path(scratch, "packages"), newest[128] = "", name[sizeof(newest)];
	FILE *file = run_quietly(scratch, "packages", search) == 0 ? fopen(path, "re") : NULL;
	while (file && fscanf(file, "%127s%*[^\n]", name) == 1)
		if (fnmatch(PACKAGE_PREFIX "[0-9]*", name, 0) == 0 && strverscmp(name, newest) > 0)
			memcpy(newest, name, sizeof(newest));
	if (file)
		fclose(file);
	free(path);
	return *newest ? must(strdup(newest)) : NULL;
}

/* For root, apt downloads as its own user, who needs a place to write. */
static int download(const char *package, const char *scratch, char **out) {
	char *place = join_path(scratch, "download");
	const struct passwd *apt = geteuid() == 0 ? getpwnam("_apt") : NULL;
	int r = make_directory(place);
	bool is_lent = r == 0 && apt && chown(place, apt->pw_uid, (gid_t)-1) == 0 && chmod(scratch, 0711) == 0;
	printf("Downloading %s, which will not be installed ...\n", package);
	if (r == 0)
		r = run(place, (const char *[]){"apt-get", "download", package, NULL});
	if (is_lent)
		chmod(scratch, 0700);
	if (r == 0 && !(*out = newest_match(place, "*.deb")))
		r = -EIO;
	free(place);
	return r;
}

static int open_distributions(struct source *source) {
	char *package = newest_package(source->scratch), *installed = newest_match("", SOURCE_ARCHIVES), *file = NULL;
	char *version =
		installed ? must(strndup(version_in(installed), (size_t)(strstr(installed, ".tar.") - version_in(installed))))
				  : NULL;
	int r;
	if (installed && (!package || strverscmp(version, version_in(package)) >= 0)) {
		source->name = must(strdup(installed));
		r = unpack_archive(installed, source);
	} else if (!package) {
		r = fail(-ENOENT,
		         "there is no " PACKAGE_PREFIX "VERSION package here. On Debian or Ubuntu, run 'apt-get update' "
		         "first; elsewhere, " OTHER_SOURCES);
	} else if ((r = download(package, source->scratch, &file)) == 0) {
		source->name = must(strdup(strrchr(file, '/') + 1));
		r = unpack_package(file, source);
	} else if (r == -EIO) {
		complain("apt cannot download %s; run 'apt-get update' and try again, or %s%s", package,
		         installed ? "take the older tables here with: cpcctl tables install " : OTHER_SOURCES,
		         installed ? installed : "");
	}
	free(version);
	free(file);
	free(installed);
	free(package);
	return r;
}

/* Not /tmp, which may be memory: a package takes 300 MB. */
static int make_scratch(struct source *source) {
	const char *chosen = getenv("TMPDIR"), *parent = chosen && *chosen == '/' ? chosen : "/var/tmp";
	char *path = join_path(parent, "cpcd-tables.XXXXXX");
	if ((source->scratch = mkdtemp(path)))
		return 0;
	complain("cannot make a directory in %s: %s; name another in $TMPDIR", parent, strerror(errno));
	free(path);
	return -EIO;
}

int source_open(const char *path, struct source *source) {
	if (!path)
		return make_scratch(source) < 0 ? -EIO : open_distributions(source);
	struct stat status;
	if (!(source->name = realpath(path, NULL)) || stat(source->name, &status) < 0)
		return fail(-ENOENT, "cannot read %s: %s; give a directory, a tar archive or a .deb on this machine", path,
		            strerror(errno));
	if (S_ISDIR(status.st_mode)) {
		source->directory = must(strdup(source->name));
		return 0;
	}
	if (make_scratch(source) < 0)
		return -EIO;
	return (fnmatch("*.deb", path, FNM_CASEFOLD) == 0 ? unpack_package : unpack_archive)(source->name, source);
}

void source_close(struct source *source) {
	if (source->scratch)
		tree_remove(source->scratch);
	free(source->scratch);
	free(source->directory);
	free(source->name);
}
