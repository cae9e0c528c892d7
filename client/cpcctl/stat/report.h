/* What `stat` prints around its results. */
#pragma once

#include "client/cpcctl/output/output.h"
#include "client/cpcctl/output/totals.h"
#include "client/cpcctl/stat/plan.h"

struct stat_report {
	const struct stat_options *options;
	struct output output;
	struct printer printer;
	struct notes notes;
	bool has_reported;
};

/* Closing accepts a zeroed one. */
int stat_report_open(struct stat_report *report, const struct stat_options *options);
int stat_report_close(struct stat_report *report);

int stat_report_interval(struct stat_report *report, const struct results *results);
int stat_report_totals(struct stat_report *report, const struct totals *totals);
int stat_report_dry_run(struct stat_report *report, struct plan *plan);
