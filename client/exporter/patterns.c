#include "client/exporter/patterns.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define GLOBS_MAX 4096

/* systemd writes a dash in a name as \x2d, which fnmatch() would take for an escaped x. */
static char *make_level(struct span level) {
	char *pattern = malloc(2 * level.length + 1), *end = pattern;
	if (!pattern)
		return NULL;
	for (const char *at = level.text; at < level.text + level.length; at++) {
		if (at[0] == '\\' && at[1] == '\\')
			*end++ = *at++;
		else if (at[0] == '\\' && at[1] == 'x' && isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3]))
			*end++ = '\\';
		*end++ = *at;
	}
	*end = '\0';
	return pattern;
}

static int add_plain_glob(struct patterns *patterns, const char *text, struct refusal *refusal) {
	if (!strncmp(text, "/sys/fs/cgroup", strlen("/sys/fs/cgroup")))
		return refuse(refusal, BAD_SPEC,
		              "'%s' is a directory: write the path below the cgroup root, such as /system.slice/*", text);
	if (patterns->n_globs == GLOBS_MAX)
		return refuse(refusal, BAD_SPEC, "there are over %d globs of cgroups; use * in place of some", GLOBS_MAX);
	for (size_t i = 0; i < patterns->n_globs; i++)
		if (!strcmp(patterns->globs[i].text, text))
			return 0;
	struct glob *glob = ARRAY_APPEND(patterns->globs, patterns->n_globs);
	if (!glob || !(glob->text = strdup(text)))
		return refuse_no_memory(refusal);
	for (struct span level; cgroup_path_next(&text, &level);) {
		char **pattern = ARRAY_APPEND(glob->levels, glob->n_levels);
		if (!pattern || !(*pattern = make_level(level)))
			return refuse_no_memory(refusal);
	}
	return 0;
}

/* The comma or brace that ends an alternative, or NULL. */
static const char *end_of_alternative(const char *at) {
	for (int depth = 0; *at; at += at[0] == '\\' && at[1] ? 2 : 1) {
		if (!depth && (*at == ',' || *at == '}'))
			return at;
		depth += (*at == '{') - (*at == '}');
	}
	return NULL;
}

static const char *closing_brace(const char *opening) {
	const char *end = end_of_alternative(opening + 1);
	while (end && *end == ',')
		end = end_of_alternative(end + 1);
	return end;
}

/* As in a shell, a brace that is escaped or never closed is itself. */
static int expand_braces(struct patterns *patterns, const char *text, struct refusal *refusal) {
	const char *opening = text, *closing = NULL;
	while (*opening && !(*opening == '{' && (closing = closing_brace(opening))))
		opening += opening[0] == '\\' && opening[1] ? 2 : 1;
	if (!closing)
		return strstr(text, " /") || strstr(text, ",/") || strstr(text, "\"/") || strstr(text, "'/")
		           ? refuse(refusal, BAD_SPEC,
		                    "'%s' is not one glob of cgroups: write one path below the cgroup root, such as "
		                    "/system.slice/*, and repeat the setting for more",
		                    text)
		           : add_plain_glob(patterns, text, refusal);
	int r = 0;
	for (const char *first = opening + 1, *end; r == 0 && first <= closing; first = end + 1) {
		end = end_of_alternative(first);
		first += strspn(first, " ");
		char *glob;
		if (asprintf(&glob, "%.*s%.*s%s", (int)(opening - text), text, (int)(end - first), first, closing + 1) < 0)
			return refuse_no_memory(refusal);
		r = expand_braces(patterns, glob, refusal);
		free(glob);
	}
	return r;
}

int patterns_add_glob(struct patterns *patterns, const char *text, struct refusal *refusal) {
	if (!*text || strstr(text, "**"))
		return refuse(refusal, BAD_SPEC,
		              "'%s' is not a glob of cgroups: write one path below the cgroup root, with a * for each level, "
		              "such as /system.slice/*",
		              text);
	return expand_braces(patterns, text, refusal);
}

void patterns_clear_globs(struct patterns *patterns) {
	for (struct glob *glob = patterns->globs; patterns->n_globs; glob++, patterns->n_globs--) {
		while (glob->n_levels)
			free(glob->levels[--glob->n_levels]);
		free(glob->levels);
		free(glob->text);
	}
	free(patterns->globs);
	patterns->globs = NULL;
}

const char *discovery_name(enum discovery discovery) {
	static const char *const names[N_DISCOVERIES] = {"kubernetes", "slurm", "systemd", "containers"};
	return names[discovery];
}

int patterns_add_discoveries(struct patterns *patterns, const char *list, struct refusal *refusal) {
	static const char separators[] = ", \t";
	for (size_t length; list += strspn(list, separators), (length = strcspn(list, separators)); list += length) {
		enum discovery kind = 0;
		while (kind < N_DISCOVERIES &&
		       (strlen(discovery_name(kind)) != length || strncasecmp(list, discovery_name(kind), length) != 0))
			kind++;
		if (kind == N_DISCOVERIES)
			return refuse(refusal, BAD_SPEC,
			              "cannot discover '%.*s': choose from kubernetes, slurm, systemd and containers", (int)length,
			              list);
		patterns->discoveries |= BIT(kind);
	}
	return 0;
}

bool glob_matches_level(const struct glob *glob, size_t depth, const char *name) {
	return fnmatch(glob->levels[depth], name, 0) == 0;
}

enum discovery patterns_discover(const struct patterns *patterns, const struct cgroup_name *name) {
	/* A unit gives way to the jobs or containers that it holds, if those are wanted. */
	bool gives_way = (name->nest == NEST_JOBS && patterns->discoveries & BIT(DISCOVER_SLURM)) ||
	                 (name->nest == NEST_USER_UNITS && patterns->discoveries & BIT(DISCOVER_CONTAINERS));
	enum discovery kind = name->kind == CGROUP_POD                  ? DISCOVER_KUBERNETES
	                      : name->kind == CGROUP_JOB                ? DISCOVER_SLURM
	                      : name->kind == CGROUP_CONTAINER          ? DISCOVER_CONTAINERS
	                      : name->kind == CGROUP_UNIT && !gives_way ? DISCOVER_SYSTEMD
	                                                                : N_DISCOVERIES;
	return patterns->discoveries & BIT(kind) ? kind : N_DISCOVERIES;
}

/* 0 if nothing is discovered at or above the path. */
static size_t discovered_depth(const struct patterns *patterns, const char *path) {
	struct cgroup_name name = {0};
	struct span level;
	for (size_t depth = 1; depth <= DISCOVERY_DEPTH && !cgroup_name_is_tenant(&name); depth++) {
		if (!cgroup_path_next(&path, &level))
			break;
		cgroup_name_descend(&name, level);
		if (patterns_discover(patterns, &name) != N_DISCOVERIES)
			return depth;
	}
	return 0;
}

/* `path` has `depth` levels. */
static bool glob_matches(const struct glob *glob, const char *path, size_t depth) {
	if (glob->n_levels != depth)
		return false;
	struct span level;
	for (size_t i = 0; cgroup_path_next(&path, &level); i++) {
		char name[NAME_MAX + 1];
		*(char *)mempcpy(name, level.text, min_u64(level.length, NAME_MAX)) = '\0';
		if (!glob_matches_level(glob, i, name))
			return false;
	}
	return true;
}

int patterns_visit_matches(const struct patterns *patterns, const char *path,
                           int (*visit)(void *context, const char *match), void *context) {
	size_t discovered = patterns->discoveries ? discovered_depth(patterns, path) : 0;
	char above[PATH_MAX];
	strcpy(above, "/");
	const char *rest = path;
	for (size_t depth = 0;; depth++) {
		bool is_wanted = depth && depth == discovered;
		for (size_t i = 0; i < patterns->n_globs && !is_wanted; i++)
			is_wanted = glob_matches(&patterns->globs[i], above, depth);
		int r = is_wanted ? visit(context, above) : 0;
		struct span level;
		if (r < 0 || !cgroup_path_next(&rest, &level) || rest - path >= PATH_MAX)
			return r;
		*(char *)mempcpy(above, path, (size_t)(rest - path)) = '\0';
	}
}

static int stop_at(void *path, const char *match) {
	return strcmp(path, match) == 0 ? -EEXIST : 0;
}

bool patterns_match(const struct patterns *patterns, const char *path) {
	return patterns_visit_matches(patterns, path, stop_at, (void *)path) == -EEXIST;
}
