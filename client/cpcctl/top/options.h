/* The command line of `top`. */
#pragma once

#include "client/cpcctl/output/results.h"

struct top_grouping {
	const char *name;
	char key;
	unsigned flag;
	enum subject_kind kind;
	const char *id_title;
};

/* The grouping that a key of the live table chooses, or NULL. */
const struct top_grouping *top_grouping_of_key(int key);

struct top_options {
	char *events; /* all that -e gave, to be freed; or NULL */
	const char *cpus, *sort;
	const struct top_grouping *grouping;
	uint64_t interval_ns, n_frames, n_rows; /* the last two are 0 for no limit */
	bool batch, reversed, helped;
	struct printer printer; /* with no file */
};

int top_options_parse(struct top_options *options, int argc, char **argv);
