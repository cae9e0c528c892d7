/* What the table and the Markdown both say of a comparison. */
#pragma once

#include "client/cpcctl/compare/comparison.h"
#include "client/cpcctl/output/text.h"

/* The texts of one side on one row. Any may be empty. */
struct cell_words {
	struct number_text mean, spread, change, verdict;
	char interval[140];
};

struct cell_words cell_words(const struct comparison_row *row, size_t side);

/* "95% interval", and what it is on a row with a limit. */
struct number_text interval_heading(const struct comparison *comparison);

/* The unit of the means, or "". */
const char *topic_unit(const struct topic *topic);

/* Each is to be freed. "8 runs", or "10 saved runs". */
char *side_words(const struct side *side);
/* "10 calls in A, 12 calls in B", for the region of this row. */
char *calls_words(const struct comparison *comparison, const struct comparison_row *row);
/* The verdict as a sentence that holds nobody else's text; NULL without a limit. */
char *verdict_words(const struct comparison *comparison);

/* Adds why that is the verdict, and what the reader must know of the figures. */
void explain_comparison(const struct comparison *comparison, struct notes *notes);
