/* The measurements of one interval, or the totals, and the ways to print them. */
#pragma once

#include <stdio.h>

#include "client/cpcctl/output/measurement.h"

struct line {
	struct subject subject;
	struct measurement *measurements; /* one for each column */
	struct metric_value *metrics;     /* n_metrics of them */
	char *texts[4];                   /* those of the subject */
};

struct results {
	const struct column *columns;
	size_t n_columns, n_metrics;
	struct line *lines;
	size_t n_lines;
	uint64_t time_ns; /* the end of an interval, since counting began; 0 for totals */
	double elapsed_ns;
	bool repeated;      /* the measurements are means */
	unsigned n_runs;    /* 0 for an interval */
	bool has_cpu_times; /* a command has ended, and the next two are its own */
	double user_ns, system_ns;
};

/* The new line's measurements and metrics are zeroed. Its subject's texts are copied. */
struct line *results_add_line(struct results *results, const struct subject *subject);

/* The subject's line, which is added if there is none. */
struct line *results_line_of(struct results *results, const struct subject *subject, size_t likely_index);

void results_clear(struct results *results);

static inline double results_elapsed_ns(const struct results *results, const struct line *line) {
	return line->subject.kind == SUBJECT_REGION ? line->subject.elapsed_ns : results->elapsed_ns;
}

/* Whether a line has that column. The times of a run are on the first line alone, so that the lines add up. */
bool results_shows(const struct results *results, const struct line *line, size_t column);

/* The line and the column or metric of each printed row: by event as in perf, but by line for domains and regions. */
const struct line *results_nth_row(const struct results *results, size_t row, size_t *index);

/* What perf stat prints after the '#': a rate, or a ratio to another measurement of the line. */
struct remark {
	double value;
	char unit[48]; /* empty if there is no remark */
	bool estimated;
};

struct remark results_remark(const struct results *results, const struct line *line, size_t column);

/*
 * Fills an empty `out` with no columns, and as its metrics the ratios among the user's events and then the metrics.
 * With `as_in_perf`, a ratio whose divisor is not counted has its place too.
 */
void results_keep_metrics(const struct results *results, bool as_in_perf, struct results *out);

enum format {
	FORMAT_TABLE,
	FORMAT_SEPARATED, /* perf stat's -x */
	FORMAT_CSV,
	FORMAT_JSON
};

struct printer {
	FILE *file;
	enum format format;
	const char *separator;
	bool printed_header;
	bool hid_bounds;        /* -x has printed an estimate that its columns do not mark as one */
	bool metric_only;       /* a table or -x has a column for each metric */
	bool spaced_names;      /* and there, blanks stand for the hyphens of their names */
	bool by_region;         /* -x has a column for it */
	bool perf_keys;         /* JSON has the keys of perf stat -j too */
	bool no_big_numbers;    /* a table has no commas in its counts */
	const char *time_label; /* -x prints it in place of the time, or NULL */
};

/* For an option. Fails if another has asked for another format. As in perf, a separator of \t is a tab. */
int printer_choose(struct printer *printer, enum format format, const char *separator);

/* The fields of -x that say which interval and subject a line is about. */
void printer_begin_separated(const struct printer *printer, const struct results *results, const struct line *line);

void results_print_table(const struct results *results, struct printer *printer);
void results_print_records(const struct results *results, struct printer *printer);

void results_print_metric_columns(const struct results *results, struct printer *printer);

void results_print(const struct results *results, struct printer *printer);
