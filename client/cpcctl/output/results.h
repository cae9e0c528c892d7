/* The measurements of one interval, or the totals, and the ways to print them. */
#pragma once

#include <stdio.h>

#include "client/cpcctl/output/measurement.h"

struct line {
	struct subject subject;
	struct measurement *measurements; /* one for each column */
	struct metric_value *metrics;     /* n_metrics of them */
};

struct results {
	const struct column *columns;
	size_t n_columns, n_metrics;
	struct line *lines;
	size_t n_lines;
	uint64_t time_ns; /* the end of an interval, since counting began; 0 for totals */
	double elapsed_ns;
	bool repeated; /* the measurements are means */
};

/* The new line's measurements and metrics are zeroed. Its subject's texts are borrowed. */
struct line *results_add_line(struct results *results, const struct subject *subject);
void results_clear(struct results *results);

/* What perf stat prints after the '#': a rate, or a ratio to another measurement of the line. */
struct remark {
	double value;
	char unit[48]; /* empty if there is no remark */
	bool estimated;
};

struct remark results_remark(const struct results *results, const struct line *line, size_t column);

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
	bool hid_bounds; /* -x has printed an estimate that its columns do not mark as one */
};

/* For an option. Fails if another has asked for another format. As in perf, a separator of \t is a tab. */
int printer_choose(struct printer *printer, enum format format, const char *separator);

void results_print_table(const struct results *results, struct printer *printer);
void results_print_records(const struct results *results, struct printer *printer);

static inline void results_print(const struct results *results, struct printer *printer) {
	(printer->format == FORMAT_TABLE ? results_print_table : results_print_records)(results, printer);
}
