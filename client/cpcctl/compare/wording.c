#include "client/cpcctl/compare/wording.h"

#include <string.h>

#include "proto/util/must.h"

#define PRINT_INTO(array, ...) snprintf(array, sizeof(array), __VA_ARGS__)

static double size_of(double value) {
	return value < 0 ? -value : value;
}

static bool is_time(const struct topic *topic) {
	return topic->quantity.canonical && strcmp(topic->quantity.unit, "ns") == 0;
}

const char *topic_unit(const struct topic *topic) {
	return is_time(topic) ? "msec" : topic->quantity.unit;
}

/* Enough to tell a small share from 0. */
static int decimals_for(double share) {
	double percent = 100 * size_of(share);
	return percent >= 100 ? 0 : percent >= 10 ? 1 : percent >= 0.1 || percent == 0 ? 2 : percent >= 0.01 ? 3 : 4;
}

static struct number_text signed_percent(double share) {
	struct number_text out;
	PRINT_INTO(out.text, "%s%.60s%%", share < 0 ? "" : "+", grouped(100 * share, decimals_for(share)).text);
	return out;
}

static struct number_text mean_text(const struct topic *topic, const struct summary *summary) {
	double mean = summary_mean(summary) * (is_time(topic) ? 1e-6 : topic->quantity.scale), size = size_of(mean);
	struct number_text out;
	if (isnan(mean))
		PRINT_INTO(out.text, "%s",
		           !summary->n_runs                       ? "<absent>"
		           : summary->state == CPCD_STATE_WAITING ? "<waiting>"
		                                                  : "<no value>");
	else
		PRINT_INTO(out.text, "%s%.60s", summary->state == CPCD_STATE_EXACT ? "" : "~",
		           grouped(mean, size >= 10000            ? 0
		                         : size >= 100            ? 1
		                         : size >= 1 || size == 0 ? 2
		                                                  : 4)
		               .text);
	return out;
}

struct cell_words cell_words(const struct comparison_row *row, size_t side) {
	static const char *const verdicts[] = {"", "within", "cannot tell, limit", "OVER"};
	const struct cell *cell = &row->cells[side];
	const struct change *change = &cell->change;
	struct cell_words words = {.mean = mean_text(row->topic, &cell->summary)};
	double spread = summary_stddev(&cell->summary) / size_of(summary_mean(&cell->summary));
	if (isfinite(spread))
		PRINT_INTO(words.spread.text, "%.4s %.50s%%", plus_or_minus(),
		           grouped(100 * spread, decimals_for(spread)).text);
	if (side == 0)
		return words;
	if (isfinite(change->estimate))
		words.change = signed_percent(change->estimate);
	else if (isinf(change->estimate))
		PRINT_INTO(words.change.text, "from 0");
	if (isfinite(change->low) && isfinite(change->high))
		PRINT_INTO(words.interval, "%s to %s", signed_percent(change->low).text, signed_percent(change->high).text);
	else if (isfinite(change->high))
		PRINT_INTO(words.interval, "at most %s", signed_percent(change->high).text);
	else if (isfinite(change->low) && change->low != -1)
		PRINT_INTO(words.interval, "at least %s", signed_percent(change->low).text);
	else
		PRINT_INTO(words.interval, "unbounded");
	if (cell->verdict != VERDICT_NONE)
		PRINT_INTO(words.verdict.text, "%s %g%%", verdicts[cell->verdict], 100 * row->limit);
	return words;
}

struct number_text interval_heading(const struct comparison *comparison) {
	struct number_text out;
	int length = PRINT_INTO(out.text, "%g%% interval", 100 * (1 - INTERVAL_RISK));
	if (comparison->n_limited == comparison->n_rows * (comparison->n_sides - 1))
		PRINT_INTO(out.text, "%g%% interval", 100 * (1 - GATE_RISK));
	else if (comparison->n_limited)
		snprintf(out.text + length, sizeof(out.text) - (size_t)length, " (%g%% with a limit)", 100 * (1 - GATE_RISK));
	return out;
}

char *side_words(const struct side *side) {
	const struct saved_run *runs = side->runs;
	char *text = NULL;
	append_text(&text, "", "%zu %srun%s", runs->n_runs, side_is_saved(side) ? "saved " : "",
	            runs->n_runs == 1 ? "" : "s");
	return text;
}

char *calls_words(const struct comparison *comparison, const struct comparison_row *row) {
	char *text = NULL;
	for (size_t side = 0; side < comparison->n_sides; side++) {
		double calls = row->cells[side].calls;
		append_text(&text, ", ", "%s call%s in %c", grouped(calls, calls < 100 && calls != (int)calls).text,
		            calls == 1 ? "" : "s", side_letter(side));
	}
	return text;
}

char *verdict_words(const struct comparison *comparison) {
	char *text = NULL;
	if (comparison->verdict == VERDICT_WITHIN)
		append_text(&text, "", "Within the limits.");
	else if (comparison->verdict == VERDICT_OVER)
		append_text(&text, "", "Over the limit.");
	else if (comparison->verdict == VERDICT_UNDECIDED && comparison->runs_needed)
		append_text(&text, "", "Cannot tell; about %s runs of each side would (-r %u).",
		            grouped(comparison->runs_needed, 0).text, comparison->runs_needed);
	else if (comparison->verdict == VERDICT_UNDECIDED)
		append_text(&text, "", "Cannot tell.");
	return text;
}

static void explain_undecided(const struct comparison *comparison, const struct comparison_row *row, size_t side,
                              const char *subject, struct notes *notes) {
	const struct cell *cell = &row->cells[side];
	size_t lacking = row->cells[0].summary.n_runs <= cell->summary.n_runs ? 0 : side;
	char letter = side_letter(lacking);
	if (cell->obstacle == OBSTACLE_ABSENT && row->region)
		notes_add(notes, "%c never entered the region %s, so its limit cannot be checked", letter, row->region);
	else if (cell->obstacle == OBSTACLE_ABSENT)
		notes_add(notes, "%c has no counts of the whole command; limit its regions, with --limit @REGION=PERCENT",
		          letter);
	else if (!row->cells[0].summary.counts.n || !cell->summary.counts.n)
		notes_add(notes, "%s cannot be checked, since %c has no value for it", subject,
		          side_letter(cell->summary.counts.n ? 0 : side));
	else if (cell->obstacle == OBSTACLE_ONE_RUN)
		notes_add(notes, "%s cannot be checked, since %c has only one run of it", subject, letter);
	else if (cell->obstacle == OBSTACLE_BOUNDS)
		notes_add(notes, "%s: no number of runs would tell, since %s", subject,
		          row->topic->quantity.canonical
		              ? "the limit lies within the bounds of estimated readings; 'cpcctl status' shows who else counts"
		              : "a metric has no bounds where it is estimated or has no value; limit its events instead");
	else if (cell->runs_needed)
		notes_add(notes, "%s: about %s runs of each side would tell", subject, grouped(cell->runs_needed, 0).text);
	else
		notes_add(notes, "%s: not even %s runs would tell, since the change is too near the limit for its noise",
		          subject, grouped(MOST_RUNS, 0).text);
	if (cell->runs_needed > row->cells[lacking].summary.n_runs && side_is_saved(&comparison->sides[lacking]))
		notes_add(notes, "%c has too few runs for that; save it again with more", letter);
}

static void explain_cell(const struct comparison *comparison, const struct comparison_row *row, size_t side,
                         struct notes *notes) {
	const struct cell *cell = &row->cells[side];
	char *subject = NULL;
	append_text(&subject, "", "%c's %s", side_letter(side), row->topic->quantity.label);
	if (row->region)
		append_text(&subject, " ", "in the region %s", row->region);
	if (cell->verdict == VERDICT_OVER && isinf(cell->change.estimate))
		notes_add(notes, "%s rose from 0", subject);
	else if (cell->verdict == VERDICT_OVER)
		notes_add(notes, "%s changed by %s, and the limit is %g%%", subject, signed_percent(cell->change.estimate).text,
		          100 * row->limit);
	else if (cell->verdict == VERDICT_UNDECIDED && comparison->verdict == VERDICT_UNDECIDED)
		explain_undecided(comparison, row, side, subject, notes);
	else if (cell->verdict == VERDICT_WITHIN && !(cell->change.high <= row->limit))
		notes_add(notes,
		          "a count that is the same in every run of both sides is within its limit, however wide its interval");
	free(subject);
}

void explain_comparison(const struct comparison *comparison, struct notes *notes) {
	const struct comparison_row *end = comparison->rows + comparison->n_rows;
	for (const struct comparison_row *row = comparison->rows; row < end; row++)
		for (size_t side = 1; side < comparison->n_sides; side++)
			explain_cell(comparison, row, side, notes);
	for (const struct comparison_row *row = comparison->rows; row < end; row++)
		for (size_t side = 0; side < comparison->n_sides; side++) {
			const struct summary *summary = &row->cells[side].summary;
			if (summary->state == CPCD_STATE_ESTIMATED)
				notes_add(notes, "~ marks a mean of estimates; the interval takes in their bounds");
			if (summary->cause)
				notes_add(notes, "%c's %s may have lost counts (%s)", side_letter(side), row->topic->quantity.label,
				          summary->cause);
		}
	for (size_t side = 0; side < comparison->n_sides; side++)
		if (comparison->sides[side].runs->n_runs == 1)
			notes_add(notes, "one run of %c says nothing of its noise; about %d runs would: %s -r %d",
			          side_letter(side), DEFAULT_RUNS,
			          side_is_saved(&comparison->sides[side]) ? "save it with" : "give", DEFAULT_RUNS);
		else if (comparison->sides[side].runs->n_runs < SUFFICIENT_RUNS)
			notes_add(notes, "fewer than %d runs may not show all of the noise, and an interval may then be too narrow",
			          SUFFICIENT_RUNS);
}
