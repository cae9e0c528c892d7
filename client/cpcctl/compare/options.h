/* The command line of `compare`. */
#pragma once

#include "proto/util/support.h"

/* --limit [[EVENT][@REGION]=]PERCENT */
struct limit {
	char *name;   /* of an event or a metric; NULL for those that were asked for */
	char *region; /* NULL for the whole command and every region */
	double share;
};

enum compare_format {
	COMPARE_TABLE,
	COMPARE_MARKDOWN,
	COMPARE_JSON
};

struct compare_options {
	char *events, *metrics; /* all that -e and -M gave, with commas between; or NULL */
	struct limit *limits;
	size_t n_limits;
	unsigned repeat; /* 0 without -r */
	unsigned warmup;
	bool regions, helped;
	const char *save;
	enum compare_format format;
	char **sides;
	size_t n_sides;
};

/* Clear the options even after a failure. */
int compare_options_parse(struct compare_options *options, int argc, char **argv);
void compare_options_clear(struct compare_options *options);
