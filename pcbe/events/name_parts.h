/* The parts of a name with colons: libpfm4's PMU, unit masks and settings, and perf's modifiers. */
#pragma once

#include "pcbe/events/sources/pfm.h"
#include "proto/spec.h"

#define NAME_SIZE 256
#define SETTINGS_MAX 8

struct catalog;

/* Starts zeroed, and points into itself. */
struct name_parts {
	struct pfm_name pfm;
	char dotted[NAME_SIZE]; /* the event and its unit masks, as tables spell them */
	/* libpfm4's c=1 and the like, by the names of their fields. Unlike attributes, they replace nothing. */
	Cpcd__Attribute settings[SETTINGS_MAX];
	size_t n_settings;
	bool is_libpfm_form; /* it has a PMU, a unit mask or a setting */
	char text[NAME_SIZE];
};

/* Adds to `modifiers`. */
int name_parts_read(const struct catalog *catalog, const char *name, struct name_parts *parts,
                    struct modifiers *modifiers, struct refusal *refusal);

/* For a name with unit masks that leads to no event. Gives 0 if it has no more to say than that. */
int name_parts_explain(const struct catalog *catalog, const struct name_parts *parts, struct refusal *refusal);
