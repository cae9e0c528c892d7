/* The runs so far, as a row for each event or metric and region, with each side's change and the verdict. */
#pragma once

#include "client/cpcctl/compare/schedule.h"
#include "client/cpcctl/compare/selection.h"

struct cell {
	struct summary summary;
	double calls; /* of a region, in the mean */
	/* For every side but the first: */
	struct change change;
	enum verdict verdict;
	/* If it is undecided: */
	enum obstacle obstacle;
	unsigned runs_needed; /* with -r; 0 if no number is known to do */
};

struct comparison_row {
	const char *region; /* NULL for the whole command */
	const struct topic *topic;
	double limit; /* NAN if there is none */
	double risk;
	struct cell *cells; /* one for each side */
};

struct comparison {
	const struct side *sides;
	size_t n_sides;
	struct comparison_row *rows; /* those of one region are together */
	size_t n_rows;
	size_t n_limited; /* cells with a verdict */
	enum verdict verdict;
	bool more_runs_may_tell;
	unsigned runs_needed; /* for a verdict on the whole */
};

/* It borrows from the selection. Fails if a limit is for no row. Clear it even then. */
int comparison_make(struct comparison *comparison, const struct selection *selection, struct schedule schedule);
void comparison_clear(struct comparison *comparison);

/* Fills in the runs needed. */
void comparison_forecast(struct comparison *comparison);

static inline bool comparison_opens_part(const struct comparison *comparison, const struct comparison_row *row) {
	return row == comparison->rows || row->region != row[-1].region;
}

/* Whether there is no reason to go on to the next look. */
static inline bool comparison_is_final(const struct comparison *comparison) {
	return comparison->verdict != VERDICT_UNDECIDED || !comparison->more_runs_may_tell;
}
