/* Events or metrics that were left out, wholly or in part, gathered by cause. */
#pragma once

#include <stddef.h>

struct omission;

/* Starts zeroed. */
struct omissions {
	struct omission *by_cause;
	size_t n_causes;
};

/* Causes that open with the name, and go on alike, are one cause. */
void omissions_add(struct omissions *omissions, const char *name, const char *cause);

/* The same, for a note that has the literal `opening` in place of "left out". */
void omissions_add_as(struct omissions *omissions, const char *opening, const char *name, const char *cause);

void omissions_clear(struct omissions *omissions);

/* A sentence about one cause, to be freed. */
char *omissions_note(const struct omissions *omissions, size_t index);
