/* Why something was not done: a code for programs, and a sentence with the cause and the remedy for people. */
#pragma once

#include <errno.h>

#include "proto/cpcd.pb-c.h"
#include "proto/util/support.h"

/* Above every code. */
#define CODE_LIMIT 64

struct refusal {
	Cpcd__Code code;
	int request; /* the index of the request at fault, or -1 */
	char text[512];
};

/* The negative errno that stands for a code. */
int refusal_errno(Cpcd__Code code);

/* A code's name in lower case with hyphens, such as "over-quota". */
void refusal_code_name(Cpcd__Code code, char *name, size_t size);

/* The arguments may include the refusal's own previous text. */
void refusal_fill(struct refusal *refusal, Cpcd__Code code, const char *format, ...) PRINTF_LIKE(3);

/* Inline, so that the compiler and the analyzer know that a refusal is never success. */
static inline int refusal_result(const struct refusal *refusal) {
	int r = refusal_errno(refusal->code);
	return r < 0 ? r : -EINVAL;
}

/* Fills in a refusal and gives its errno: return refuse(refusal, DENIED, "..."); */
#define refuse(refusal, code, ...) (refusal_fill(refusal, CPCD__CODE__##code, __VA_ARGS__), refusal_result(refusal))

static inline int refuse_no_memory(struct refusal *refusal) {
	return refuse(refusal, OUT_OF_RESOURCES, "out of memory; try again when the machine has more to spare");
}
