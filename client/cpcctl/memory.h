/* Allocation that ends the program when it fails. The daemon releases whatever a client leaves behind. */
#pragma once

#include "proto/support.h"

/* Passes on a new allocation, or ends the program if there is none. */
void *must(void *allocation) __attribute__((returns_nonnull));

/* Zeroed, and never NULL. */
#define NEW_ARRAY(type, count) ((type *)must(calloc((count) + 1, sizeof(type))))

/* Adds a zeroed element to the malloc'ed array at `array_pointer`, which only this function grows, and gives it. */
void *append_element(void *array_pointer, size_t *count, size_t element_size);
#define APPEND(array, count) ((__typeof__(array))append_element(&(array), &(count), sizeof(*(array))))

/* Adds to a malloc'ed or NULL text, with `separator` between the two if there was one. */
void append_text(char **text, const char *separator, const char *format, ...) PRINTF_LIKE(3);
