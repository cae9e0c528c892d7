/* The exporter's settings. Each key of the file's [exporter] section is also a flag, which wins. */
#pragma once

#include <sys/socket.h>

#include "client/exporter/patterns.h"

#define DEFAULT_LISTEN "127.0.0.1:19109"
#define DEFAULT_MAX_SERIES 100000
#define DEFAULT_KEEP_REMOVED_S 60

enum tls_file {
	TLS_CERT,
	TLS_KEY,
	TLS_CLIENT_CA,
	N_TLS_FILES,
};

struct settings {
	char *socket;
	struct sockaddr_storage address;
	socklen_t address_size;
	char *events, *cgroup_events; /* NULL: the defaults */
	struct patterns patterns;
	size_t max_series, keep_removed_s;
	char *totals; /* may be NULL, like each of the next */
	char *tls_files[N_TLS_FILES];
};

/* Where settings come from, at the start and at each reload. */
struct settings_source {
	const char *path;
	bool may_be_absent;
	struct flag {
		const char *key, *value;
	} * flags;
	size_t n_flags;
};

int settings_load(const struct settings_source *source, struct settings **out, struct refusal *refusal);
void settings_free(struct settings *settings);
