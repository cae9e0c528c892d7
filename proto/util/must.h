/* Allocation that ends the program when it fails: for commands, never for the daemon or a library. */
#pragma once

#include "proto/util/support.h"

/* The exit status of a command that fails for a reason of its own, as env(1) has it. */
#define EXIT_OWN_FAILURE 125

/* Passes on a new allocation, or ends the program if there is none. */
void *must(void *allocation) __attribute__((returns_nonnull));

/* Zeroed, and never NULL. */
#define NEW_ARRAY(type, count) ((type *)must(calloc((count) + 1, sizeof(type))))

/* As ARRAY_APPEND(), but never NULL. */
#define APPEND(array, count) ((__typeof__(array))must(ARRAY_APPEND(array, count)))

/* Adds to a malloc'ed or NULL text, with `separator` between the two if there was one. */
void append_text(char **text, const char *separator, const char *format, ...) PRINTF_LIKE(3);
