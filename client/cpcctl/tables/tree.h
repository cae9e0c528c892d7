/* Directories of event tables: finding one, copying it, and putting it in place. */
#pragma once

#include "proto/util/support.h"

char *join_path(const char *directory, const char *name);

/* The topmost directory of tables at or below `top`, for the caller to free. `source` is what messages call it. */
int tree_find(const char *top, const char *source, char **out);

/* Copies the tables alone into an empty directory, for everyone to read, and records where they came from. */
int tree_copy(const char *from, const char *to, const char *source);

/* Fails unless tree_replace() may take that place. */
int tree_check_place(const char *place);

/* In one step. `tree` then holds the tables that an earlier install left, if any. Others are kept as PLACE.old. */
int tree_replace(const char *tree, const char *place);

void tree_remove(const char *path);
