/* The three forms of a comparison. */
#pragma once

#include "client/cpcctl/compare/comparison.h"

void comparison_print_table(const struct comparison *comparison, struct notes *notes, FILE *file);
void comparison_print_markdown(const struct comparison *comparison, struct notes *notes, FILE *file);

/* The notes and a verdict other than "within" go to standard error. */
void comparison_print_json(const struct comparison *comparison, struct notes *notes, FILE *file);
