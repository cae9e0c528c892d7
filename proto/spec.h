/*
 * The grammar of event specs, which is perf's. Clients parse; only the daemon knows what the names mean.
 *
 *   spec    = item {"," item}
 *   item    = request | "{" request {"," request} "}" [":" mode]
 *   request = name [":" mode] | name "/" [term {"," term}] "/" [[":"] mode]
 *   term    = name ["=" number]
 *   name    = word {(":request=" | ":response=") word}
 *   mode    = "u" | "k" | "uk" | "ku"
 */
#pragma once

#include "proto/refusal.h"

#define SET_REQUESTS_MAX 256
#define REQUEST_ATTRIBUTES_MAX 50

/* An empty set, or NULL. A set owns all that it points to. */
Cpcd__Set *set_new(void);
void set_free(Cpcd__Set *set);

/* Append to a set or a request, copying the strings. NULL when out of memory. */
Cpcd__Request *set_add_request(Cpcd__Set *set, const char *pmu, const char *event, const char *text);
Cpcd__Attribute *request_add_attribute(Cpcd__Request *request, const char *name, uint64_t value);

int spec_parse(const char *spec, Cpcd__Set **out, struct refusal *refusal);

/* "user", "kernel" or "all". */
const char *mode_name(Cpcd__Mode mode);

/* The length of the ":request=" or ":response=" that starts `text`, as in Intel's names of off-core events; or 0. */
size_t spec_qualifier_length(const char *text);
