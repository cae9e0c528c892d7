/* The daemon's configuration: defaults, then the file, then the flags. */
#pragma once

#include <stdio.h>

#include "daemon/engine/reserve.h"
#include "daemon/policy/grants.h"
#include "daemon/policy/quota.h"
#include "pcbe/pcbe.h"

/* The keys of [daemon], each of which is also a flag. The quotas follow. */
enum config_key {
	KEY_SOCKET,
	KEY_STATE_DIR,
	KEY_DEVICE_ROOT,
	KEY_EVENT_TABLES,
	KEY_BACKEND,
	KEY_RESERVE,
	KEY_FIRST_QUOTA,
	N_KEYS = KEY_FIRST_QUOTA + N_QUOTAS,
};

struct config {
	char *paths[KEY_BACKEND]; /* by key */
	enum pcbe_choice backend;
	struct reserve reserve;
	uint64_t limits[N_QUOTAS];
	struct policy policy;
};

struct config_source {
	const char *path; /* NULL for no file */
	bool may_be_absent;
	const char *flags[N_KEYS]; /* NULL where none was given */
};

const char *config_key_name(enum config_key key);

/* Warns in the log of users and groups that do not exist. Clear `config` whatever the result. */
int config_load(const struct config_source *source, struct config *config, struct refusal *refusal);

/* The same, from a file that is open. */
int config_read(FILE *file, const struct config_source *source, struct config *config, struct refusal *refusal);
void config_clear(struct config *config);

/* As a file that means the same. */
void config_print(const struct config *config, FILE *out);

/* The name of a key that differs, and that only a restart can apply; or NULL. */
const char *config_needs_restart(const struct config *running, const struct config *loaded);
