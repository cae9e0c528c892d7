/* Which events and metrics are compared, where each side has them, and which limits are for them. */
#pragma once

#include "client/cpcctl/compare/options.h"
#include "client/cpcctl/compare/side.h"
#include "client/cpcctl/output/notes.h"

/* In place of a column: the elapsed time. */
#define ELAPSED_COLUMN (SIZE_MAX - 1)

/* An event or a metric that every side has. */
struct topic {
	struct quantity quantity;
	size_t *columns; /* its place in each side's quantities */
	bool is_gated;   /* by a limit that names no event */
};

struct selection {
	const struct compare_options *options;
	const struct side *sides;
	struct topic *topics;
	size_t n_topics;
};

/* What is asked for: the options' events and metrics, or without any those that the first saved side asked for. */
struct saved_request request_for_sides(const struct compare_options *options, const struct side *sides);

/*
 * Every side must have a run. Refuses unlike modes, and whatever is named or limited but not counted on every side.
 * The options and the sides must outlive the selection. Clear it even after a failure.
 */
int selection_make(struct selection *selection, const struct compare_options *options, const struct side *sides,
                   struct notes *notes);
void selection_clear(struct selection *selection);

/* `region` is NULL for the whole command. */
bool limit_covers(const struct limit *limit, const struct topic *topic, const char *region);

/* The most specific of the limits, and the last of equally specific ones; or NAN. */
double selection_limit(const struct selection *selection, const struct topic *topic, const char *region);

/* User and system time belong to the whole command. */
bool topic_is_in_regions(const struct topic *topic);
