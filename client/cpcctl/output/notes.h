/* Sentences that the reader of some counts must know, each there once. */
#pragma once

#include <stdio.h>

#include "client/cpcctl/output/omissions.h"
#include "proto/util/support.h"

/* Starts zeroed. */
struct notes {
	char **texts;
	size_t n_texts, n_printed;
};

/* Takes a malloc'ed sentence with no capital and no full stop, or NULL. */
void notes_take(struct notes *notes, char *text);
void notes_add(struct notes *notes, const char *format, ...) PRINTF_LIKE(2);
void notes_add_omissions(struct notes *notes, const struct omissions *omissions);

/* Prints those that have not been printed: at the foot of a table, or with NULL as messages. */
void notes_print(struct notes *notes, FILE *table);

void notes_clear(struct notes *notes);
