/* Events or metrics that were left out, gathered by cause. */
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
void omissions_clear(struct omissions *omissions);

/* A sentence about one cause, to be freed. */
char *omissions_note(const struct omissions *omissions, size_t index);
