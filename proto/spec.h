/*
 * The grammar of event specs, which is perf's. Clients parse; only the daemon knows what the names mean.
 *
 *   spec      = item {"," item}
 *   item      = request | [word] "{" request {"," request} "}" [":" modifiers]
 *   request   = name [":" modifiers] | name "/" [term {"," term}] "/" [[":"] modifiers]
 *   name      = [word "::"] word {":" part}
 *   term      = "name=" label | word {(":request=" | ":response=") word} ["=" number]
 *   label     = text in single or double quotes, or without blanks, commas, slashes and braces
 *   modifiers = one or more of u k G H W D S p P
 *
 * In L2_LINES_IN:S the S is a unit mask, and in cycles:S a modifier. So the parts of a name go to the daemon with it.
 */
#pragma once

#include "proto/refusal.h"

#define SET_REQUESTS_MAX 256
#define REQUEST_ATTRIBUTES_MAX 50

/* The modifiers of a group, or after a slash, travel as these attributes. */
#define ATTRIBUTE_GUEST ":G"
#define ATTRIBUTE_HOST ":H"
#define ATTRIBUTE_WEAK ":W"

/* D, S, p and P are taken too, and change nothing. */
struct modifiers {
	Cpcd__Mode mode;
	bool guest, host, weak;
};

/* What a spec says of its requests that is not for the daemon. */
struct spec_notes {
	struct spec_note {
		char *name;            /* the name= term, or NULL */
		char *group_modifiers; /* as typed, or NULL */
		bool name_has_mode;    /* as in cycles:uD, whose request has no mode of its own */
	} * requests;
	size_t n_requests;
};

/* An empty set, or NULL. A set owns all that it points to. */
Cpcd__Set *set_new(void);
void set_free(Cpcd__Set *set);

/* Append to a set or a request, copying the strings. NULL when out of memory. */
Cpcd__Request *set_add_request(Cpcd__Set *set, const char *pmu, const char *event, const char *text);
Cpcd__Attribute *request_add_attribute(Cpcd__Request *request, const char *name, uint64_t value);

int spec_parse(const char *spec, Cpcd__Set **out, struct refusal *refusal);
int spec_parse_with_notes(const char *spec, Cpcd__Set **out, struct spec_notes *notes, struct refusal *refusal);
void spec_notes_clear(struct spec_notes *notes);

/* Whether each letter is a modifier of perf's, be it taken or not. */
bool spec_are_modifiers(const char *text);

/* Adds to `modifiers`. */
int spec_read_modifiers(const char *letters, struct modifiers *modifiers, struct refusal *refusal);

/* "user", "kernel" or "all". */
const char *mode_name(Cpcd__Mode mode);

/* The length of the ":request=" or ":response=" that starts `text`, as in Intel's names of off-core events; or 0. */
size_t spec_qualifier_length(const char *text);
