#include <string.h>

#include "client/cpcctl/compare/print.h"
#include "client/cpcctl/compare/wording.h"
#include "proto/util/must.h"

#define BAR_WIDTH 10

struct widths {
	int label, mean, unit, spread, change, interval;
};

static void widen(int *width, const char *text) {
	*width = text_width(text) > *width ? text_width(text) : *width;
}

static struct widths measure(const struct comparison *comparison) {
	struct widths widths = {.mean = (int)strlen("mean"), .change = (int)strlen("change")};
	for (const struct comparison_row *row = comparison->rows; row < comparison->rows + comparison->n_rows; row++)
		for (size_t side = 0; side < comparison->n_sides; side++) {
			struct cell_words words = cell_words(row, side);
			widen(&widths.label, row->topic->quantity.label);
			widen(&widths.unit, topic_unit(row->topic));
			widen(&widths.mean, words.mean.text);
			widen(&widths.spread, words.spread.text);
			widen(&widths.change, words.change.text);
			widen(&widths.interval, words.interval);
		}
	return widths;
}

/* Of the row's greatest mean. */
static double share_of(const struct comparison_row *row, size_t n_sides, size_t side) {
	double greatest = 0, mean = summary_mean(&row->cells[side].summary);
	for (size_t i = 0; i < n_sides; i++)
		if (summary_mean(&row->cells[i].summary) > greatest)
			greatest = summary_mean(&row->cells[i].summary);
	return mean > 0 ? mean / greatest : 0;
}

static void print_line(const struct comparison *comparison, const struct comparison_row *row, size_t side,
                       struct widths widths, FILE *file) {
	struct cell_words words = cell_words(row, side);
	char *line = NULL;
	size_t length = 0;
	FILE *draft = must(open_memstream(&line, &length));
	fputc(' ', draft);
	put_fitted(draft, side ? "" : row->topic->quantity.label, widths.label, false);
	fprintf(draft, "  %c ", side_letter(side));
	put_bar(draft, share_of(row, comparison->n_sides, side), BAR_WIDTH);
	fprintf(draft, " %*s%s", widths.mean, words.mean.text, widths.unit ? " " : "");
	put_fitted(draft, topic_unit(row->topic), widths.unit, false);
	fputc(' ', draft);
	put_fitted(draft, words.spread.text, widths.spread, false);
	fprintf(draft, "  %*s  %-*s  %s", widths.change, words.change.text, widths.interval, words.interval,
	        words.verdict.text);
	fclose(draft);
	while (line[length - 1] == ' ')
		length--;
	fprintf(file, "%.*s\n", (int)length, line);
	free(line);
}

/* Ends the line with a text of ours in brackets, and frees that. */
static void print_heading(FILE *file, const char *text, char *remark) {
	put_text(file, text);
	fprintf(file, "  (%s)\n", remark);
	free(remark);
}

void comparison_print_table(const struct comparison *comparison, struct notes *notes, FILE *file) {
	fputc('\n', file);
	for (size_t side = 0; side < comparison->n_sides; side++) {
		fprintf(file, " %c: ", side_letter(side));
		print_heading(file, comparison->sides[side].text, side_words(&comparison->sides[side]));
	}
	struct widths widths = measure(comparison);
	fprintf(file, "\n%*s%*s  %s\n", widths.label + BAR_WIDTH + 6 + widths.mean, "mean",
	        widths.unit + (widths.unit > 0) + widths.spread + 3 + widths.change, "change",
	        interval_heading(comparison).text);
	for (const struct comparison_row *row = comparison->rows; row < comparison->rows + comparison->n_rows; row++) {
		if (row->region && comparison_opens_part(comparison, row)) {
			fputs("\n Region ", file);
			print_heading(file, row->region, calls_words(comparison, row));
		}
		for (size_t side = 0; side < comparison->n_sides; side++)
			print_line(comparison, row, side, widths, file);
	}
	fputc('\n', file);
	char *verdict = verdict_words(comparison);
	if (verdict)
		fprintf(file, " %s\n%s", verdict, notes->n_texts ? "\n" : "");
	free(verdict);
	notes_print(notes, file);
}
