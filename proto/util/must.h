/* Allocation that ends the program when it fails. The daemon releases whatever a client leaves behind. */
#pragma once

#include "client/libcpcd/cpcd.h"
#include "proto/util/support.h"

/* Passes on a new allocation, or ends the program if there is none. */
void *must(void *allocation) __attribute__((returns_nonnull));

/* Zeroed, and never NULL. */
#define NEW_ARRAY(type, count) ((type *)must(calloc((count) + 1, sizeof(type))))

/* As ARRAY_APPEND(), but never NULL. */
#define APPEND(array, count) ((__typeof__(array))must(ARRAY_APPEND(array, count)))

/* Never NULL. */
struct cpcd_buf *new_buf(const struct cpcd_set *set);

/* Adds to a malloc'ed or NULL text, with `separator` between the two if there was one. */
void append_text(char **text, const char *separator, const char *format, ...) PRINTF_LIKE(3);
