/* What `stat` counts: its columns, and the set that each pass binds to fill them. */
#pragma once

#include "client/cpcctl/output/notes.h"
#include "client/cpcctl/stat/counting.h"
#include "client/cpcctl/stat/metrics.h"
#include "client/cpcctl/stat/options.h"

struct pass {
	size_t *columns; /* of each request of `spec` */
	size_t n_columns;
	char *spec;
	struct cpcd_set *set; /* of `spec`, or of a clock that stands in for it; NULL with --null */
	bool stands_in;
};

struct plan {
	const struct stat_options *options;
	const struct target *target;
	struct cpcd_client *client;
	struct notes *notes;
	struct metrics *metrics;
	struct cpcd_set *requests;
	struct column *columns;
	size_t *request_of; /* each column's index in `requests` */
	size_t n_columns;
	size_t n_named; /* the columns after these are defaults, which are left out if they cannot be counted */
	struct omissions left_out;
	bool is_settled;   /* a bind has succeeded, so the columns stay as they are */
	bool regions_only; /* the whole command would take the PICs that they need */
	struct pass *passes;
	size_t n_passes;
};

/* Takes a plan with the first four members set. Clear it even after a failure. */
int plan_make(struct plan *plan);
void plan_clear(struct plan *plan);

/* Free *out even after a failure. */
int plan_bind(struct plan *plan, size_t pass, bool dry_run, struct counting **out);

/* For a settled plan: an empty results; and, once it has its counts and times, all that follows from them. */
struct results plan_new_results(const struct plan *plan);
void plan_complete_results(const struct plan *plan, struct results *results);
