/* Reads an INI file as people save it: any line ends, a byte-order mark, indentation, and # or ; comments. */
#pragma once

#include <stdio.h>

#include "proto/refusal.h"

struct config_line {
	const char *path;
	int number;
	const char *section; /* as written, without its brackets and outer blanks; empty before the first */
	const char *key;     /* NULL on a section's own line */
	const char *value;
};

/* Returns 0, or refuses with what is wrong with the line. */
typedef int config_line_fn(void *context, const struct config_line *line, struct refusal *refusal);

/* Stops at the first error, whose text then starts with the path and the line number. */
int config_file_read(FILE *file, const char *path, config_line_fn *take, void *context, struct refusal *refusal);
