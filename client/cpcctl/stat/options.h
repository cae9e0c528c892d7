/* The command line of `stat`. */
#pragma once

#include "client/cpcctl/output/results.h"
#include "client/cpcctl/stat/target.h"

struct stat_options {
	char *events, *metrics; /* all that -e and -M gave, with commas between; or NULL */
	struct target target;
	char **command; /* or NULL */
	uint64_t interval_ns, timeout_ns;
	unsigned repeat; /* 0 without -r */
	bool dry_run, append, helped;
	const char *output;
	struct printer printer; /* with no file */
};

/* Clear the options even after a failure. */
int stat_options_parse(struct stat_options *options, int argc, char **argv);
void stat_options_clear(struct stat_options *options);
