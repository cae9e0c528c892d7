/* Names to encodings, for one processor and its PMUs. Opens no device. For use by one thread at a time. */
#pragma once

#include "pcbe/pmu.h"

struct catalog;

struct catalog_config {
	const struct pmu_list *pmus; /* must outlive the catalogue */
	const char *processor;       /* as in a pmu-events mapfile.csv */
	const char *sysfs;           /* where sysfs is, for the kernel's aliases; NULL for none */
	const char *event_tables;    /* NULL, or a directory that may be absent */
	bool defers_tables;          /* if it is there, the caller reads it later; `event_tables` must last */
	/* Told of each table file that is broken. The rest still load. */
	void (*report)(void *context, const char *problem);
	void *context;
	/* NULL, or brings `pmus` up to date with `sysfs`, and tells whether they changed. Also takes `context`. */
	bool (*update_pmus)(void *context);
};

/* What a request means here. */
struct resolution {
	char event[256]; /* the canonical name, with any attributes, without the mode */
	char unit[32];   /* of count times scale: "ns" for clocks, "Joules", or empty */
	double scale;
	Cpcd__Mode mode;
	bool is_weak; /* its group may be counted apart if it does not fit */
	/* One for each PMU that has a part of the count: each core type, or each box of an uncore unit. */
	struct encoding *encodings;
	size_t n_encodings;
};

int catalog_new(const struct catalog_config *config, struct catalog **out, struct refusal *refusal);
void catalog_free(struct catalog *catalog);

/*
 * Deferred tables. Reading them is slow, and is the one call that another thread may make meanwhile. Taking them in
 * comes after that, and reports what is broken. Until then they are not listed.
 */
bool catalog_lacks_tables(const struct catalog *catalog);
void catalog_read_tables(const struct catalog *catalog);
void catalog_take_tables(const struct catalog *catalog);

/* Makes it lack them again, so that they can be read anew. Not while they are being read. */
void catalog_forget_tables(const struct catalog *catalog);

/* Where deferred tables are looked for; may be NULL. */
const char *catalog_tables_directory(const struct catalog *catalog);

#define CATALOG_NEEDS_TABLES 1

/* Takes in the PMUs that the kernel has gained or lost. Gives whether there were any, which moves events' indexes. */
bool catalog_look_again(const struct catalog *catalog);

/*
 * `default_mode` is for a request that names none. The request is a client's, and may hold anything.
 * It looks again before it refuses a name, and when the boxes that it would give may have changed.
 * It gives CATALOG_NEEDS_TABLES, and resolves nothing, if the answer depends on tables that it lacks.
 */
int catalog_resolve(const struct catalog *catalog, const Cpcd__Request *request, Cpcd__Mode default_mode,
                    struct resolution *out, struct refusal *refusal);

/* The same for an event's listed name, without looking again. Fills in the event's `pics` and `cpus_only`. */
int catalog_resolve_listed(const struct catalog *catalog, Cpcd__Event *event, Cpcd__Mode mode, struct resolution *out,
                           struct refusal *refusal);

/* Accepts a zeroed one. */
void resolution_clear(struct resolution *resolution);

/*
 * The events and the metrics, by index, in the order to list them. The strings of `out` belong to the catalogue, and
 * last until its next call.
 */
size_t catalog_n_events(const struct catalog *catalog);
void catalog_event(const struct catalog *catalog, size_t index, Cpcd__Event *out);
size_t catalog_n_metrics(const struct catalog *catalog);
size_t catalog_n_built_in_metrics(const struct catalog *catalog); /* they come first, and need no tables */
void catalog_metric(const struct catalog *catalog, size_t index, Cpcd__Metric *out);
