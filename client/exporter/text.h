/* A growing text in Prometheus's exposition format. Nothing here depends on the locale. */
#pragma once

#include <string.h>

#include "proto/util/support.h"

/* Starts zeroed. Once memory has run out, `failed` is set and the text is incomplete. */
struct text {
	char *bytes;
	size_t length, capacity;
	bool failed;
};

void text_add_bytes(struct text *text, const char *bytes, size_t length);

static inline void text_add(struct text *text, const char *string) {
	text_add_bytes(text, string, strlen(string));
}

void text_add_u64(struct text *text, uint64_t value);
void text_add_seconds(struct text *text, uint64_t ns);
void text_add_double(struct text *text, double value);

/*
 * Adds a label's value, which is a JSON string too. Control characters and bytes that are not UTF-8 become %XX, and so
 * does a '%' that would look like one of those, so that different values stay different.
 */
void text_add_quoted(struct text *text, const char *value, size_t size);

/* Adds name="value". */
void text_add_label(struct text *text, const char *name, const char *value);

/* Adds a cgroup's path and what that says of it, as labels or as JSON members. */
void text_add_cgroup(struct text *text, const char *path, bool as_json);

/* Hands over the text as a malloc'ed string, or NULL if it is incomplete, and starts afresh. */
char *text_take(struct text *text);
