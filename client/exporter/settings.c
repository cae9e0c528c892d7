#include "client/exporter/settings.h"

#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "proto/spec.h"
#include "proto/util/config_file.h"

enum key {
	KEY_SOCKET,
	KEY_LISTEN,
	KEY_EVENTS,
	KEY_CGROUP_EVENTS,
	KEY_CGROUPS,
	KEY_MAX_SERIES,
	N_KEYS,
};

static const char *const key_names[N_KEYS] = {"socket", "listen", "events", "cgroup-events", "cgroups", "max-series"};

/* N_KEYS if there is none. */
static enum key find_key(const char *name) {
	enum key key = 0;
	while (key < N_KEYS && strcasecmp(name, key_names[key]) != 0)
		key++;
	return key;
}

/* Names other than localhost are not resolved, so that no name server decides who can reach us. */
static int set_address(struct settings *settings, const char *value, struct refusal *refusal) {
	char host[NI_MAXHOST] = "";
	const char *colon = strrchr(value, ':');
	bool bracketed = colon && value[0] == '[' && colon[-1] == ']';
	uint64_t port;
	if (colon)
		snprintf(host, sizeof(host), "%.*s", (int)(colon - value) - (bracketed ? 2 : 0), value + bracketed);
	const char *node = !*host ? "0.0.0.0" : !strcmp(host, "localhost") ? "127.0.0.1" : host;
	struct addrinfo *found, hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
	hints.ai_family = bracketed ? AF_INET6 : AF_INET;
	if (!colon || parse_u64(colon + 1, &port) < 0 || port > UINT16_MAX ||
	    getaddrinfo(node, colon + 1, &hints, &found) != 0)
		return refuse(refusal, BAD_SPEC,
		              "'%s' is not an address to listen on: write one like " DEFAULT_LISTEN " or [::1]:19109", value);
	memcpy(&settings->address, found->ai_addr, found->ai_addrlen);
	settings->address_size = found->ai_addrlen;
	freeaddrinfo(found);
	return 0;
}

static int set_text(char **field, const char *value, struct refusal *refusal) {
	free(*field);
	*field = strdup(value);
	return *field ? 0 : refuse_no_memory(refusal);
}

static int set_spec(char **field, const char *value, struct refusal *refusal) {
	Cpcd__Set *set;
	int r = spec_parse(value, &set, refusal);
	if (r < 0)
		return r;
	set_free(set);
	return set_text(field, value, refusal);
}

static int add_glob(struct settings *settings, const char *glob, struct refusal *refusal) {
	if (!*glob || strstr(glob, "**") || strstr(glob, " /") || strstr(glob, ",/"))
		return refuse(refusal, BAD_SPEC,
		              "'%s' is not a glob of cgroups: write one path below the cgroup root, with a * for each level, "
		              "such as /system.slice/*, and repeat the setting for more",
		              glob);
	if (!strncmp(glob, "/sys/fs/cgroup", strlen("/sys/fs/cgroup")))
		return refuse(refusal, BAD_SPEC,
		              "'%s' is a directory: write the path below the cgroup root, such as /system.slice/*", glob);
	if (array_reserve(&settings->globs, &settings->globs_capacity, settings->n_globs + 2, sizeof(char *)) < 0 ||
	    !(settings->globs[settings->n_globs] = strdup(glob)))
		return refuse_no_memory(refusal);
	settings->globs[++settings->n_globs] = NULL;
	return 0;
}

void settings_clear_globs(struct settings *settings) {
	while (settings->n_globs) {
		free(settings->globs[--settings->n_globs]);
		settings->globs[settings->n_globs] = NULL;
	}
}

static int set_max_series(struct settings *settings, const char *value, struct refusal *refusal) {
	uint64_t number;
	if (parse_u64(value, &number) < 0 || !number || number > INT_MAX)
		return refuse(refusal, BAD_SPEC, "'%s' is not a value for max-series: write a number from 1 to %d", value,
		              INT_MAX);
	settings->max_series = (size_t)number;
	return 0;
}

int settings_set(struct settings *settings, const char *key, const char *value, struct refusal *refusal) {
	switch (find_key(key)) {
	case KEY_SOCKET:
		return set_text(&settings->socket, value, refusal);
	case KEY_LISTEN:
		return set_address(settings, value, refusal);
	case KEY_EVENTS:
		return set_spec(&settings->events, value, refusal);
	case KEY_CGROUP_EVENTS:
		return set_spec(&settings->cgroup_events, value, refusal);
	case KEY_CGROUPS:
		return add_glob(settings, value, refusal);
	case KEY_MAX_SERIES:
		return set_max_series(settings, value, refusal);
	default:
		return refuse(refusal, BAD_SPEC,
		              "unknown key '%s': the keys are socket, listen, events, cgroup-events, cgroups and max-series",
		              key);
	}
}

void settings_init(struct settings *settings) {
	struct refusal unused;
	*settings = (struct settings){.max_series = DEFAULT_MAX_SERIES};
	set_address(settings, DEFAULT_LISTEN, &unused);
}

void settings_finish(struct settings *settings) {
	settings_clear_globs(settings);
	free(settings->globs);
	free(settings->socket);
	free(settings->events);
	free(settings->cgroup_events);
}

struct parse {
	struct settings *settings;
	bool has_key[N_KEYS];
};

/* A second value would silently take the place of the first. Globs add up. */
static int check_once(struct parse *parse, enum key key, struct refusal *refusal) {
	if (key == N_KEYS || key == KEY_CGROUPS)
		return 0;
	if (parse->has_key[key])
		return refuse(refusal, BAD_SPEC, "%s is set twice; %s", key_names[key],
		              key == KEY_EVENTS || key == KEY_CGROUP_EVENTS ? "put all the events on one line" : "remove one");
	parse->has_key[key] = true;
	return 0;
}

static int take_line(void *context, const struct config_line *line, struct refusal *refusal) {
	struct parse *parse = context;
	if (!*line->section)
		return refuse(refusal, BAD_SPEC, "this line is in no section; put [exporter] above it");
	if (strcasecmp(line->section, "exporter") != 0)
		return refuse(refusal, BAD_SPEC, "unknown section [%.60s]; write [exporter]", line->section);
	if (!line->key)
		return 0;
	int r = check_once(parse, find_key(line->key), refusal);
	return r < 0 ? r : settings_set(parse->settings, line->key, line->value, refusal);
}

int settings_read(struct settings *settings, const char *path, struct refusal *refusal) {
	FILE *file = fopen(path, "re");
	if (!file)
		return refuse(refusal, BAD_SPEC, "cannot read %.300s: %s", path, strerror(errno));
	int r = config_file_read(file, path, take_line, &(struct parse){.settings = settings}, refusal);
	fclose(file);
	return r;
}
