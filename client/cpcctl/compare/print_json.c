#include "client/cpcctl/compare/print.h"
#include "client/cpcctl/compare/wording.h"
#include "client/cpcctl/message.h"
#include "proto/spec.h"

static void put_number(FILE *file, const char *key, double value) {
	if (isfinite(value))
		fprintf(file, ",\"%s\":%.15g", key, value + 0);
	else
		fprintf(file, ",\"%s\":null", key);
}

static void put_side(FILE *file, const struct comparison *comparison, const struct comparison_row *row, size_t side) {
	const struct cell *cell = &row->cells[side];
	fprintf(file, "{\"letter\":\"%c\"", side_letter(side));
	put_json_member(file, "text", comparison->sides[side].text);
	put_json_member(file, "state", cell->summary.n_runs ? state_name(cell->summary.state) : NULL);
	put_number(file, "runs", (double)cell->summary.n_runs);
	put_number(file, "mean", summary_mean(&cell->summary) * row->topic->quantity.scale);
	put_number(file, "stddev", summary_stddev(&cell->summary) * row->topic->quantity.scale);
	if (row->region)
		put_number(file, "calls", cell->calls);
	if (cell->summary.cause)
		put_json_member(file, "cause", cell->summary.cause);
	fputc('}', file);
}

static void print_line(const struct comparison *comparison, const struct comparison_row *row, size_t side, FILE *file) {
	static const char *const verdicts[] = {NULL, "within", "undecided", "over"};
	const struct quantity *quantity = &row->topic->quantity;
	const struct cell *cell = &row->cells[side];
	fputs(quantity->canonical ? "{\"event\":" : "{\"metric\":", file);
	put_json(file, quantity->name);
	if (*quantity->pmu)
		put_json_member(file, "pmu", quantity->pmu);
	if (row->region) {
		fputs(",\"region\":", file);
		put_json(file, row->region);
	}
	put_json_member(file, "mode", mode_name((Cpcd__Mode)quantity->mode));
	put_json_member(file, "unit", quantity->unit);
	fputs(",\"baseline\":", file);
	put_side(file, comparison, row, 0);
	fputs(",\"side\":", file);
	put_side(file, comparison, row, side);
	put_number(file, "change_percent", 100 * cell->change.estimate);
	put_number(file, "low_percent", 100 * cell->change.low);
	put_number(file, "high_percent", 100 * cell->change.high);
	put_number(file, "confidence", 1 - (isnan(row->limit) ? INTERVAL_RISK : GATE_RISK));
	put_number(file, "limit_percent", 100 * row->limit);
	put_json_member(file, "verdict", verdicts[cell->verdict]);
	put_number(file, "runs_needed", cell->runs_needed ? (double)cell->runs_needed : NAN);
	fputs("}\n", file);
}

void comparison_print_json(const struct comparison *comparison, struct notes *notes, FILE *file) {
	for (const struct comparison_row *row = comparison->rows; row < comparison->rows + comparison->n_rows; row++)
		for (size_t side = 1; side < comparison->n_sides; side++)
			print_line(comparison, row, side, file);
	fflush(file);
	char *verdict = verdict_words(comparison);
	if (comparison->verdict > VERDICT_WITHIN)
		complain("%s", verdict);
	free(verdict);
	notes_print(notes, NULL);
}
