#include "client/cpcctl/compare/comparison.h"

#include <string.h>

#include "client/cpcctl/message.h"

static struct measurement exactly(double count) {
	return (struct measurement){.count = count, .low = count, .high = count};
}

/* A run that did not enter a region had no events in it, and has no metrics for it. */
static void add_run(struct comparison_row *row, size_t side, const struct saved_part *part) {
	size_t column = row->topic->columns[side];
	if (!part && (!row->region || !row->topic->quantity.canonical))
		return;
	struct measurement measurement = !part                      ? exactly(0)
	                                 : column == ELAPSED_COLUMN ? exactly(part->elapsed_ns)
	                                                            : part->measurements[column];
	summary_add(&row->cells[side].summary, &measurement);
}

/* A side that never entered the region is left without runs: it may have renamed it, and that is no gain. */
static void summarize_side(struct comparison_row *rows, size_t n_rows, size_t side, const struct saved_run *runs) {
	bool has_region = false;
	double calls = 0;
	for (size_t run = 0; run < runs->n_runs && !has_region; run++)
		has_region = saved_counts_find(&runs->runs[run], rows->region) != NULL;
	for (size_t run = 0; has_region && run < runs->n_runs; run++) {
		const struct saved_part *part = saved_counts_find(&runs->runs[run], rows->region);
		calls += part ? part->calls : 0;
		for (size_t i = 0; i < n_rows; i++)
			add_run(&rows[i], side, part);
	}
	for (size_t i = 0; i < n_rows; i++)
		rows[i].cells[side].calls = calls / (double)runs->n_runs;
}

static void add_rows(struct comparison *comparison, const struct selection *selection, const char *region) {
	size_t first = comparison->n_rows;
	for (size_t i = 0; i < selection->n_topics; i++) {
		const struct topic *topic = &selection->topics[i];
		if (region && !topic_is_in_regions(topic))
			continue;
		struct comparison_row *row = APPEND(comparison->rows, comparison->n_rows);
		*row = (struct comparison_row){.region = region,
		                               .topic = topic,
		                               .limit = selection_limit(selection, topic, region),
		                               .cells = NEW_ARRAY(struct cell, comparison->n_sides)};
		for (size_t side = 0; side < comparison->n_sides; side++)
			row->cells[side].summary.is_count = topic->quantity.canonical != NULL;
	}
	for (size_t side = 0; first < comparison->n_rows && side < comparison->n_sides; side++)
		summarize_side(comparison->rows + first, comparison->n_rows - first, side, comparison->sides[side].runs);
}

static bool is_listed(const char *const *names, size_t n_names, const char *name) {
	for (size_t i = 0; i < n_names; i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return false;
}

/* The whole command is left out where every side has left it out. */
static void add_parts(struct comparison *comparison, const struct selection *selection) {
	const char **regions = NULL;
	size_t n_regions = 0;
	bool has_whole = false;
	for (size_t side = 0; side < comparison->n_sides; side++) {
		const struct saved_run *runs = comparison->sides[side].runs;
		for (const struct saved_counts *run = runs->runs; run < runs->runs + runs->n_runs; run++)
			for (const struct saved_part *part = run->parts; part < run->parts + run->n_parts; part++)
				if (!part->region)
					has_whole = true;
				else if (selection->options->regions && !is_listed(regions, n_regions, part->region))
					*APPEND(regions, n_regions) = part->region;
	}
	if (has_whole)
		add_rows(comparison, selection, NULL);
	for (size_t i = 0; i < n_regions; i++)
		add_rows(comparison, selection, regions[i]);
	free(regions);
}

static int check_limit(const struct comparison *comparison, const struct limit *limit) {
	for (size_t i = 0; i < comparison->n_rows; i++)
		if (limit_covers(limit, comparison->rows[i].topic, comparison->rows[i].region))
			return 0;
	if (limit->region)
		return fail(-ENOENT,
		            "there is a limit for the region '%s', but no side has entered it, or has that event there",
		            limit->region);
	return fail(-ENOENT, "there is a limit for what only the whole command has, and only its regions are counted");
}

static int check_rows(const struct comparison *comparison, const struct compare_options *options) {
	if (options->regions && (!comparison->n_rows || !comparison->rows[comparison->n_rows - 1].region))
		return fail(-ENOENT, "no side has entered a region; mark one, or leave out --regions");
	if (!comparison->n_rows)
		return fail(-ENOENT, "the sides have nothing in common but their regions; give --regions");
	int r = 0;
	for (size_t i = 0; r == 0 && i < options->n_limits; i++)
		r = check_limit(comparison, &options->limits[i]);
	return r;
}

static void judge_cell(struct comparison *comparison, const struct comparison_row *row, struct cell *cell) {
	const struct summary *baseline = &row->cells[0].summary;
	cell->change = change_between(baseline, &cell->summary, row->risk);
	if (isnan(row->limit))
		return;
	cell->verdict = change_verdict(baseline, &cell->summary, row->risk, row->limit);
	comparison->verdict = cell->verdict > comparison->verdict ? cell->verdict : comparison->verdict;
	if (cell->verdict != VERDICT_UNDECIDED)
		return;
	cell->obstacle = change_obstacle(baseline, &cell->summary, row->limit);
	comparison->more_runs_may_tell |= cell->obstacle == OBSTACLE_NOISE;
}

int comparison_make(struct comparison *comparison, const struct selection *selection, struct schedule schedule) {
	*comparison = (struct comparison){.sides = selection->sides, .n_sides = selection->options->n_sides};
	add_parts(comparison, selection);
	for (size_t i = 0; i < comparison->n_rows; i++)
		comparison->n_limited += isnan(comparison->rows[i].limit) ? 0 : comparison->n_sides - 1;
	for (size_t i = 0; i < comparison->n_rows; i++) {
		struct comparison_row *row = &comparison->rows[i];
		row->risk = schedule_risk(schedule, isnan(row->limit) ? 0 : comparison->n_limited);
		for (size_t side = 1; side < comparison->n_sides; side++)
			judge_cell(comparison, row, &row->cells[side]);
	}
	return check_rows(comparison, selection->options);
}

/* One cell that turns out to be over settles the whole, and else all must turn out to be within. */
void comparison_forecast(struct comparison *comparison) {
	double risk = schedule_risk((struct schedule){.runs = 1}, comparison->n_limited);
	uint64_t to_be_over = UINT64_MAX, to_be_within = 0;
	for (const struct comparison_row *row = comparison->rows; row < comparison->rows + comparison->n_rows; row++)
		for (struct cell *cell = row->cells + 1; cell < row->cells + comparison->n_sides; cell++) {
			if (cell->verdict != VERDICT_UNDECIDED)
				continue;
			if (cell->obstacle == OBSTACLE_NOISE)
				cell->runs_needed = change_runs_needed(&row->cells[0].summary, &cell->summary, risk, row->limit);
			uint64_t needed = cell->runs_needed ? cell->runs_needed : UINT64_MAX;
			if (cell->change.estimate > row->limit)
				to_be_over = min_u64(to_be_over, needed);
			to_be_within = cell->change.estimate > row->limit ? UINT64_MAX : max_u64(to_be_within, needed);
		}
	uint64_t needed = min_u64(to_be_over, to_be_within);
	comparison->runs_needed = needed <= MOST_RUNS ? (unsigned)needed : 0;
}

void comparison_clear(struct comparison *comparison) {
	for (size_t i = 0; i < comparison->n_rows; i++)
		free(comparison->rows[i].cells);
	free(comparison->rows);
	*comparison = (struct comparison){0};
}
