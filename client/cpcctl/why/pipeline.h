/* The tree `pipeline`, from the built-in groups of metrics. */
#pragma once

#include "client/cpcctl/output/notes.h"
#include "client/cpcctl/output/results.h"
#include "client/cpcctl/why/tree.h"

/* To be counted where they can be. Ends with NULL. */
extern const char *const pipeline_groups[];

/* Where there is no level 1, the tree has only figures. */
void pipeline_fill(const struct results *results, struct tree *tree, struct notes *notes);
