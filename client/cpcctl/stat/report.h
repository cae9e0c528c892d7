/* What `stat` prints around its sheets. */
#pragma once

#include "client/cpcctl/output/output.h"
#include "client/cpcctl/stat/options.h"

struct stat_report {
	const struct stat_options *options;
	struct output output;
	struct printer printer;
	char **notes; /* for the foot of a table */
	size_t n_notes;
};

/* The times of the runs, in nanoseconds. The last two lack any run whose command had not ended. */
struct run_times {
	struct series elapsed, user, system;
};

/* Closing accepts a zeroed one. */
int stat_report_open(struct stat_report *report, const struct stat_options *options);
int stat_report_close(struct stat_report *report);

/* Something that the reader of the counts must know. Takes a malloc'ed sentence, or NULL. */
void stat_report_note(struct stat_report *report, char *note);

int stat_report_interval(struct stat_report *report, const struct results *results);
int stat_report_totals(struct stat_report *report, const struct results *results, const struct run_times *times);
int stat_report_dry_run(struct stat_report *report, const struct cpcd_set *set, const struct cpcd_binding *binding);
