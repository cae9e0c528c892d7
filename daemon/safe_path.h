/* Keeps other users from redirecting what the daemon creates. */
#pragma once

#include "proto/refusal.h"

/* Refuses a path that is a symbolic link, or that another user could replace. It need not exist yet. */
int safe_path_check(const char *path, const char *key, struct refusal *refusal);
