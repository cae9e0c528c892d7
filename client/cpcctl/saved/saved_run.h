/* Every run of one command, with what it ran on: a side of `compare`, and the content of a --save file. */
#pragma once

#include "client/cpcctl/output/results.h"

/* What was asked for. Any text but `target` may be NULL. */
struct saved_request {
	char *const *command;
	const char *target;           /* in a word or a few, such as "command" or "cpus" */
	const char *events, *metrics; /* as -e and -M gave them */
	bool regions;
};

/* An event or a metric. */
struct quantity {
	const char *name;      /* as typed, or what a name= term gave */
	const char *label;     /* for people, with the mode or the core type */
	const char *canonical; /* of an event; NULL for a metric */
	const char *pmu;       /* the core type that a metric is for, or empty */
	const char *unit;
	double scale;
	enum cpcd_mode mode;
	bool is_input; /* of a metric, and not named by the user */
};

/* The whole target, or one region. */
struct saved_part {
	const char *region; /* or NULL */
	double calls, elapsed_ns;
	/* One for each quantity. A metric's value is its count: NAN if it has none, and unbounded unless it is exact. */
	struct measurement *measurements;
};

struct saved_counts {
	int exit_status;
	struct saved_part *parts; /* the whole target is missing where it would have taken PICs from the regions */
	size_t n_parts;
};

/* It owns all that it points to. */
struct saved_run {
	struct saved_request request;
	const char *processor, *kernel, *backend;
	struct quantity *quantities; /* the events, and then the metrics */
	size_t n_quantities;
	struct saved_counts *runs;
	size_t n_runs;
	char **command, **texts;
	size_t n_texts;
};

/* For runs on this machine. Free *out even after a failure. */
int saved_run_new(struct cpcd_client *client, const struct saved_request *request, struct saved_run **out);
void saved_run_free(struct saved_run *saved);

/* Fails for results that are broken down by anything but regions. All runs must have the same columns and metrics. */
int saved_run_add(struct saved_run *saved, const struct results *results, int exit_status);

/* The whole target for NULL. Gives NULL if the run has no such part. */
const struct saved_part *saved_counts_find(const struct saved_counts *run, const char *region);

/* For those who fill one in. A copy of `text`, or NULL for NULL, that lasts as long as the saved run. */
const char *saved_run_keep(struct saved_run *saved, const char *text);
void saved_run_set_request(struct saved_run *saved, const struct saved_request *request);
struct saved_part *saved_run_add_part(struct saved_run *saved, const char *region); /* to the last run */
struct measurement measurement_of_metric(enum cpcd_state state, double value, const char *cause);
