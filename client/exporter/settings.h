/* The exporter's settings. Each key of the file's [exporter] section is also a flag, which wins. */
#pragma once

#include <sys/socket.h>

#include "proto/refusal.h"

#define DEFAULT_LISTEN "127.0.0.1:19109"
#define DEFAULT_MAX_SERIES 100000

struct settings {
	char *socket; /* NULL: libcpcd's default */
	struct sockaddr_storage address;
	socklen_t address_size;
	char *events, *cgroup_events; /* NULL: the defaults */
	char **globs;                 /* ends with NULL */
	size_t n_globs, globs_capacity;
	size_t max_series;
};

void settings_init(struct settings *settings);
void settings_finish(struct settings *settings);

/* `cgroups` adds one glob; every other key replaces its value. */
int settings_set(struct settings *settings, const char *key, const char *value, struct refusal *refusal);
void settings_clear_globs(struct settings *settings);

int settings_read(struct settings *settings, const char *path, struct refusal *refusal);
