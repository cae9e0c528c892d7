/* What is printed: a reading, or the mean of a reading over several runs, and what it was counted for. */
#pragma once

#include <math.h>

#include "client/libcpcd/cpcd.h"
#include "proto/util/support.h"

/* A long double holds a mean, and on x86 and arm64 also every 64-bit count. */
struct measurement {
	long double count, low;
	long double high; /* INFINITY if there is no bound */
	uint64_t enabled_ns, running_ns;
	double stddev; /* of one run about the mean; NAN without two counts */
	enum cpcd_state state;
	const char *cause; /* why counts may be missing, or NULL */
	double error;      /* the standard error of the count: 0 if it is exact, NAN if it is not known */
};

struct measurement measurement_of(const struct cpcd_buf *buf, size_t index);

/* The state of what is worked out from two measurements. */
static inline enum cpcd_state worse_state(enum cpcd_state a, enum cpcd_state b) {
	return a > b ? a : b;
}

/* And its cause. */
static inline const char *either_cause(const char *first, const char *second) {
	return first ? first : second;
}

/* The share of its time that the request spent on a PIC. */
double measurement_coverage(const struct measurement *measurement);

/* The measurements of repeated runs. Starts zeroed. */
struct series {
	unsigned n_runs, n_counts;
	bool estimated;
	struct measurement sum;
	long double squares; /* of the counts' distances from their mean */
	double variance;     /* of their sum, from their own errors */
};

void series_add(struct series *series, const struct measurement *measurement);

/* A run that was left waiting has no count to add to the mean, which is then an estimate. */
struct measurement series_mean(const struct series *series);

/* Where the measurements of a column come from. */
enum column_source {
	SOURCE_DAEMON,
	SOURCE_NOWHERE, /* --keep-going has marked it; its measurements are waiting */
	SOURCE_ELAPSED_TIME,
	SOURCE_USER_TIME,
	SOURCE_SYSTEM_TIME
};

/* A request, and what the daemon made of it. */
struct column {
	char *typed;
	char *event; /* the canonical name */
	char *unit;
	double scale;
	enum cpcd_mode mode;
	char *name;           /* of a name= term, or NULL */
	unsigned group, pass; /* each from 1; 0 outside braces, and without --passes */
	bool names_mode;      /* in its own text */
	bool is_given_mode;   /* there, by its group, or by --all-user or --all-kernel */
	bool is_metric_input; /* the user did not name it */
	enum column_source source;
};

/* One for each request. With no binding, each is as typed until column_describe(). */
struct column *columns_new(const struct cpcd_set *set, const struct cpcd_binding *binding);
void column_describe(struct column *column, const struct cpcd_binding *binding, size_t request);
void column_clear(struct column *column);
void columns_free(struct column *columns, size_t n_columns);

/* A measurement with no count. */
#define NO_MEASUREMENT                                                                                                 \
	((struct measurement){.state = CPCD_STATE_WAITING, .high = INFINITY, .stddev = NAN, .error = NAN})

static inline bool column_is_time(const struct column *column) {
	return column->source >= SOURCE_ELAPSED_TIME;
}

bool column_is_clock(const struct column *column);

/* Whether the request names no mode, and the daemon chose one that is not all. */
bool column_has_chosen_mode(const struct column *column);

/* Its name or the request as typed, with ":u" added where the daemon chose user mode, as perf does. To be freed. */
char *column_label(const struct column *column);

enum subject_kind {
	SUBJECT_TARGET, /* the whole of it */
	SUBJECT_CPU,
	SUBJECT_THREAD,
	SUBJECT_PROCESS,
	SUBJECT_REST,   /* of a breakdown: what belongs to no other row */
	SUBJECT_DOMAIN, /* the CPUs of a core, a die, a socket or a node */
	SUBJECT_REGION
};

/* The part of a target that a line of measurements is about. */
struct subject {
	enum subject_kind kind;
	uint64_t id;
	pid_t pid;           /* of a thread */
	const char *command; /* of a task, or NULL */
	const char *cgroup;  /* or NULL */
	enum cpcd_ending ended;
	const char *domain;       /* "S0-D0-C1" or "N0", or NULL */
	unsigned n_cpus;          /* of a domain */
	const char *region;       /* or NULL */
	double calls, elapsed_ns; /* of a region */
};

/* "CPU3", "S0" or "make-1234", as perf has them, or a region's name; NULL for a whole target. To be freed. */
char *subject_label(const struct subject *subject);

/* The result of a metric. */
struct metric_value {
	const char *name, *unit;
	const char *pmu; /* the core type that it is for, or empty */
	enum cpcd_state state;
	enum cpcd_mode mode;
	const char *basis;               /* what an estimate rests on, in a few words */
	const char *cause;               /* of an input, or NULL */
	double value;                    /* NAN if there is none; never infinite */
	uint64_t enabled_ns, running_ns; /* of the input with the least coverage */
};

/* The words of machine output. */
const char *state_name(enum cpcd_state state);
const char *ending_name(enum cpcd_ending ending);
