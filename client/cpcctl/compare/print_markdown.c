/* Whatever is not our own text is in a code span or a code block, where nothing is markup, a link or a mention. */
#include <string.h>

#include "client/cpcctl/compare/print.h"
#include "client/cpcctl/compare/wording.h"
#include "proto/util/must.h"

#define NOTE_WIDTH 100

static void put_fence(FILE *file, size_t length) {
	while (length--)
		fputc('`', file);
}

static void put_code(FILE *file, const char *text, bool in_table) {
	char *copy = must(strdup(*text ? text : " "));
	make_printable(copy);
	size_t fence = 1;
	for (const char *at = copy; *at; at++)
		fence = max_u64(fence, strspn(at, "`") + 1);
	/* A blank at each end is taken off again. */
	const char *padding = fence > 1 || *copy == ' ' ? " " : "";
	put_fence(file, fence);
	fputs(padding, file);
	for (const char *at = copy; *at; at++)
		fprintf(file, in_table && *at == '|' ? "\\%c" : "%c", *at);
	fputs(padding, file);
	put_fence(file, fence);
	free(copy);
}

/* Ends the line with a text of ours in brackets, and frees that. */
static void print_heading(FILE *file, const char *text, char *remark) {
	put_code(file, text, false);
	fprintf(file, " (%s)\n", remark);
	free(remark);
}

/* GitHub takes what is between two tildes for struck out, and <waiting> for a tag. */
static void put_mean(FILE *file, const struct comparison_row *row, size_t side) {
	struct cell_words words = cell_words(row, side);
	fprintf(file, " | %s%s%s%s", strchr("~<", *words.mean.text) ? "\\" : "", words.mean.text,
	        *words.spread.text ? " " : "", words.spread.text);
}

static void print_line(const struct comparison *comparison, const struct comparison_row *row, size_t side, FILE *file) {
	struct cell_words words = cell_words(row, side);
	const char *stress = row->cells[side].verdict == VERDICT_OVER ? "**" : "";
	fputs("| ", file);
	put_code(file, row->topic->quantity.label, true);
	if (*topic_unit(row->topic)) {
		fputs(" in ", file);
		put_code(file, topic_unit(row->topic), true);
	}
	if (comparison->n_sides > 2)
		fprintf(file, " | %c", side_letter(side));
	put_mean(file, row, 0);
	put_mean(file, row, side);
	fprintf(file, " | %s%s%s | %s", stress, words.change.text, stress, words.interval);
	if (comparison->verdict != VERDICT_NONE)
		fprintf(file, " | %s%s%s", stress, words.verdict.text, stress);
	fputs(" |\n", file);
}

static void open_table(const struct comparison *comparison, FILE *file) {
	bool has_many = comparison->n_sides > 2, has_limits = comparison->verdict != VERDICT_NONE;
	fprintf(file, "\n| event | %s | change | %s |%s\n", has_many ? "side | A | mean" : "A | B",
	        interval_heading(comparison).text, has_limits ? " limit |" : "");
	fprintf(file, "|---|%s--:|--:|--:|---|%s\n", has_many ? "---|" : "", has_limits ? "---|" : "");
}

void comparison_print_markdown(const struct comparison *comparison, struct notes *notes, FILE *file) {
	char *verdict = verdict_words(comparison);
	if (verdict)
		fprintf(file, "**%s**\n\n", verdict);
	free(verdict);
	for (size_t side = 0; side < comparison->n_sides; side++) {
		fprintf(file, "- %c: ", side_letter(side));
		print_heading(file, comparison->sides[side].text, side_words(&comparison->sides[side]));
	}
	for (const struct comparison_row *row = comparison->rows; row < comparison->rows + comparison->n_rows; row++) {
		if (row->region && comparison_opens_part(comparison, row)) {
			fputs("\nRegion ", file);
			print_heading(file, row->region, calls_words(comparison, row));
		}
		if (comparison_opens_part(comparison, row))
			open_table(comparison, file);
		for (size_t side = 1; side < comparison->n_sides; side++)
			print_line(comparison, row, side, file);
	}
	for (size_t i = 0; i < notes->n_texts; i++) {
		fputs(i ? "    " : "\n    ", file);
		put_wrapped(file, notes->texts[i], 4, 6, NOTE_WIDTH);
	}
	notes->n_printed = notes->n_texts;
}
