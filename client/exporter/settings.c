#include "client/exporter/settings.h"

#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "build_config.h"
#include "proto/spec.h"
#include "proto/util/config_file.h"

enum key {
	KEY_SOCKET,
	KEY_LISTEN,
	KEY_EVENTS,
	KEY_CGROUP_EVENTS,
	KEY_CGROUPS,
	KEY_DISCOVER,
	KEY_MAX_SERIES,
	KEY_KEEP_REMOVED,
	KEY_TOTALS,
	KEY_TLS_CERT, /* in the order of enum tls_file */
	KEY_TLS_KEY,
	KEY_TLS_CLIENT_CA,
	N_KEYS,
};

static const char *const key_names[N_KEYS] = {
	"socket",     "listen",       "events", "cgroup-events", "cgroups", "discover",
	"max-series", "keep-removed", "totals", "tls-cert",      "tls-key", "tls-client-ca",
};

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

/* An empty one takes back what the file says. */
static int set_path(char **field, const char *value, struct refusal *refusal) {
	free(*field);
	*field = NULL;
	return *value ? set_text(field, value, refusal) : 0;
}

static int set_number(size_t *field, enum key key, const char *value, unsigned least, struct refusal *refusal) {
	uint64_t number;
	if (parse_u64(value, &number) < 0 || number < least || number > INT_MAX)
		return refuse(refusal, BAD_SPEC, "'%s' is not a value for %s: write a number from %u to %d", value,
		              key_names[key], least, INT_MAX);
	*field = (size_t)number;
	return 0;
}

/* `cgroups` and `discover` add to what there is; every other key replaces its value. */
static int set_bare(struct settings *settings, const char *name, const char *value, struct refusal *refusal) {
	enum key key = find_key(name);
	switch (key) {
	case KEY_SOCKET:
		return set_text(&settings->socket, value, refusal);
	case KEY_LISTEN:
		return set_address(settings, value, refusal);
	case KEY_EVENTS:
		return set_spec(&settings->events, value, refusal);
	case KEY_CGROUP_EVENTS:
		return set_spec(&settings->cgroup_events, value, refusal);
	case KEY_CGROUPS:
		return patterns_add_glob(&settings->patterns, value, refusal);
	case KEY_DISCOVER:
		return patterns_add_discoveries(&settings->patterns, value, refusal);
	case KEY_MAX_SERIES:
		return set_number(&settings->max_series, key, value, 1, refusal);
	case KEY_KEEP_REMOVED:
		return set_number(&settings->keep_removed_s, key, value, 0, refusal);
	case KEY_TOTALS:
		return set_path(&settings->totals, value, refusal);
	case KEY_TLS_CERT:
	case KEY_TLS_KEY:
	case KEY_TLS_CLIENT_CA:
		return set_path(&settings->tls_files[key - KEY_TLS_CERT], value, refusal);
	default:
		return refuse(refusal, BAD_SPEC,
		              "unknown key '%s': the keys are socket, listen, events, cgroup-events, cgroups, discover, "
		              "max-series, keep-removed, totals, tls-cert, tls-key and tls-client-ca",
		              name);
	}
}

/* People bring quotes along from the shell, and a manifest's arguments pass through none. */
static int set(struct settings *settings, const char *name, const char *value, struct refusal *refusal) {
	size_t length = strlen(value);
	bool is_quoted = length >= 2 && (*value == '"' || *value == '\'') && value[length - 1] == *value;
	char *bare = is_quoted ? strndup(value + 1, length - 2) : strdup(value);
	int r = bare ? set_bare(settings, name, bare, refusal) : refuse_no_memory(refusal);
	free(bare);
	return r;
}

void settings_free(struct settings *settings) {
	if (!settings)
		return;
	patterns_clear_globs(&settings->patterns);
	for (size_t i = 0; i < N_TLS_FILES; i++)
		free(settings->tls_files[i]);
	free(settings->socket);
	free(settings->events);
	free(settings->cgroup_events);
	free(settings->totals);
	free(settings);
}

struct parse {
	struct settings *settings;
	bool has_key[N_KEYS];
};

/* A second value would silently take the place of the first. Globs add up. */
static int check_once(struct parse *parse, enum key key, struct refusal *refusal) {
	if (key == N_KEYS || key == KEY_CGROUPS || key == KEY_DISCOVER)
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
	return r < 0 ? r : set(parse->settings, line->key, line->value, refusal);
}

static int read_file(struct settings *settings, const struct settings_source *source, struct refusal *refusal) {
	FILE *file = fopen(source->path, "re");
	if (!file && errno == ENOENT && source->may_be_absent)
		return 0;
	if (!file)
		return refuse(refusal, BAD_SPEC, "cannot read %.300s: %s", source->path, strerror(errno));
	int r = config_file_read(file, source->path, take_line, &(struct parse){.settings = settings}, refusal);
	fclose(file);
	return r;
}

static int add_events(struct settings *settings, const char *spec, struct refusal *refusal) {
	char *joined;
	if (asprintf(&joined, "%s,%s", settings->events, spec) < 0)
		return refuse_no_memory(refusal);
	int r = set_spec(&settings->events, joined, refusal);
	free(joined);
	return r;
}

/* A flag that may be repeated takes the place of the file's key the first time, and adds to itself from then on. */
static int apply_flags(struct settings *settings, const struct settings_source *source, struct refusal *refusal) {
	bool has_key[N_KEYS + 1] = {false};
	int r = 0;
	for (const struct flag *flag = source->flags; r == 0 && flag < source->flags + source->n_flags; flag++) {
		enum key key = find_key(flag->key);
		if (key == KEY_CGROUPS && !has_key[key])
			patterns_clear_globs(&settings->patterns);
		if (key == KEY_DISCOVER && !has_key[key])
			settings->patterns.discoveries = 0;
		r = key == KEY_EVENTS && has_key[key] ? add_events(settings, flag->value, refusal)
		                                      : set(settings, flag->key, flag->value, refusal);
		has_key[key] = true;
	}
	return r;
}

static int check_together(const struct settings *settings, struct refusal *refusal) {
	char *const *tls = settings->tls_files;
	if (settings->totals && patterns_are_empty(&settings->patterns))
		return refuse(refusal, BAD_SPEC, "totals are of cgroups, but none are wanted; set discover or cgroups too");
	if ((tls[TLS_CERT] || tls[TLS_KEY] || tls[TLS_CLIENT_CA]) && !(tls[TLS_CERT] && tls[TLS_KEY]))
		return refuse(refusal, BAD_SPEC, "TLS takes both tls-cert and tls-key; they may name the same file");
	return 0;
}

int settings_load(const struct settings_source *source, struct settings **out, struct refusal *refusal) {
	struct settings *settings = malloc(sizeof(*settings));
	if (!settings)
		return refuse_no_memory(refusal);
	*settings = (struct settings){.max_series = DEFAULT_MAX_SERIES, .keep_removed_s = DEFAULT_KEEP_REMOVED_S};
	const char *socket = secure_getenv("CPCD_SOCKET");
	int r = set_text(&settings->socket, socket && *socket ? socket : CPCD_DEFAULT_SOCKET, refusal);
	if (r < 0 || (r = set_address(settings, DEFAULT_LISTEN, refusal)) < 0 ||
	    (r = read_file(settings, source, refusal)) < 0 || (r = apply_flags(settings, source, refusal)) < 0 ||
	    (r = check_together(settings, refusal)) < 0) {
		settings_free(settings);
		return r;
	}
	*out = settings;
	return 0;
}
