/* A saved run as a file. docs/compare.md has the format. */
#pragma once

#include "client/cpcctl/saved/saved_run.h"

#define SAVED_FORMAT "cpcd-saved-run"
#define SAVED_VERSION 1

/* Finds out, before anything is run, whether saved_file_write() could write there. It changes nothing. */
int saved_file_check(const char *path);

/* Replaces the file as a whole, or leaves it as it was. Fails if there is no run. */
int saved_file_write(const char *path, const struct saved_run *saved);

/* Free *out even after a failure. */
int saved_file_read(const char *path, struct saved_run **out);
