/* The command line of `stat`. Other subcommands fill one in to make runs; zeroes ask for nothing. */
#pragma once

#include "client/cpcctl/output/results.h"
#include "client/cpcctl/stat/target.h"

#define DETAIL_MAX 3

struct stat_options {
	/* What to count. */
	char *events, *metrics;           /* all that -e and -M gave, with commas between; or NULL */
	const char *const *wished_groups; /* in place of -M: built-in groups, of which only the first is missed; or NULL */
	unsigned detail;
	enum cpcd_mode mode; /* of the events that name none */
	bool as_group, null_run, keep_going, offers_keep_going, passes, regions, topdown;
	unsigned topdown_level;
	struct target target;
	enum domain_kind domains;

	/* How to run. */
	char **command; /* or NULL */
	const char *pre, *post, *control;
	uint64_t interval_ns, timeout_ns;
	uint64_t delay_ns; /* NO_DEADLINE: until --control enables */
	unsigned repeat;   /* 0 without -r */
	unsigned interval_count;
	bool for_ever, sync, dry_run;
	bool quiet_command; /* its standard output goes nowhere */

	/* What to print, and where. */
	const char *output, *save;
	int log_fd;
	bool append, quiet, summary, bare_summary, clears_screen, lists_runs, shows_counts, helped;
	struct printer printer; /* with no file */
};

/* Clear the options even after a failure. */
int stat_options_parse(struct stat_options *options, int argc, char **argv);
void stat_options_clear(struct stat_options *options);

/* For -p, -t, -a, -C or -G, each with its argument. */
int stat_options_take_target(struct target *target, int option, const char *argument);
