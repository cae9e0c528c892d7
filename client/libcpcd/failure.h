/* What cpcd_last_error() reports. Recording a failure is safe in a signal handler. */
#pragma once

#include "proto/refusal.h"

struct refusal *last_failure(void);

/* Records a failure that has no code, and gives its errno: return fail(EINVAL, "..."); */
#define fail(error, ...) (refusal_fill(last_failure(), CPCD__CODE__CODE_NONE, __VA_ARGS__), as_negative(error))

/* Lets the compiler and the analyzer know that a failure is never success. */
static inline int as_negative(int error) {
	return error > 0 ? -error : -EIO;
}

static inline int fail_no_memory(void) {
	return refuse_no_memory(last_failure());
}

#define fail_null_argument() fail(EINVAL, "%s() was given NULL where it needs a handle or a text", __func__)

static inline int fail_index(size_t index, size_t n_requests) {
	return fail(EINVAL, "there is no request %zu in a set of %zu; indexes start at 0", index, n_requests);
}
