/* The inside of a catalogue: its sources of names, in the order in which they are asked. */
#pragma once

#include "pcbe/events/sources/pfm.h"
#include "proto/spec.h"

#define NAME_SIZE 256
#define SETTINGS_MAX 8

enum layer {
	LAYER_BUILT_IN,
	LAYER_ALIAS,
	LAYER_TABLE,
	LAYER_SYSFS,
	LAYER_LIBPFM,
	N_LAYERS,
};

struct catalog {
	const struct pmu_list *pmus;
	struct processor processor;
	char *sysfs;
	bool (*update_pmus)(void *context);
	void *context;
	struct catalog_cache *cache; /* what is filled in on first use, even through a const catalogue */
};

/* Loads the layer if this is its first use. */
const struct event_list *catalog_layer(const struct catalog *catalog, enum layer layer);

/* Whether catalog_layer() has had to do without deferred tables since the previous call. */
bool catalog_missed_tables(const struct catalog *catalog);

/* The event of that name that the layer has for the PMU, or NULL. */
const struct event *catalog_find(const struct catalog *catalog, enum layer layer, const char *name,
                                 const struct pmu *pmu);

/* The known name that is most like a mistyped one, or NULL if none is close. */
const char *catalog_nearest(const struct catalog *catalog, const char *name);

/* A name with colons, taken apart. Starts zeroed, and points into itself. */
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

/* A request, taken apart. */
struct query {
	const char *unit; /* the PMU or family that it names, or NULL */
	const char *name; /* the event that it names, or NULL */
	const Cpcd__Attribute *fields[REQUEST_ATTRIBUTES_MAX + SETTINGS_MAX];
	size_t n_fields;
	struct name_parts parts; /* its settings are among the fields too, unless they are 0 */
	const Cpcd__Attribute *picnum;
	struct modifiers modifiers;
	Cpcd__Mode default_mode;
};

/* Encodes an event on one PMU, with the query's attributes. `origin` gets the event behind an alias. */
int catalog_encode(const struct catalog *catalog, const struct query *query, const struct event *event,
                   const struct pmu *pmu, struct encoding *out, const struct event **origin, struct refusal *refusal);

/* Refuses an encoding that the kernel would accept although its PMU is known not to implement it. */
int catalog_check_implemented(const struct catalog *catalog, const struct encoding *encoding, struct refusal *refusal);
