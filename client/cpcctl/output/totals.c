#include "client/cpcctl/output/totals.h"

#include "proto/util/must.h"

struct line_totals {
	struct series *columns;
	double calls, elapsed_ns; /* sums, of a region */
};

static void add_time(struct series *series, double ns) {
	if (!isnan(ns))
		series_add(series, &(struct measurement){.count = ns});
}

static void add_line(struct totals *totals, const struct line *line, size_t likely_index) {
	struct results *means = &totals->means;
	struct line *mean =
		totals->n_runs ? results_line_of(means, &line->subject, likely_index) : results_add_line(means, &line->subject);
	if (totals->n_lines < means->n_lines)
		APPEND(totals->lines, totals->n_lines)->columns = NEW_ARRAY(struct series, means->n_columns);
	struct line_totals *sums = &totals->lines[mean - means->lines];
	for (size_t i = 0; i < means->n_columns; i++)
		series_add(&sums->columns[i], &line->measurements[i]);
	sums->calls += line->subject.calls;
	sums->elapsed_ns += line->subject.elapsed_ns;
	if (line->subject.ended)
		mean->subject.ended = line->subject.ended;
}

void totals_add(struct totals *totals, const struct results *run) {
	totals->means.columns = run->columns;
	totals->means.n_columns = run->n_columns;
	totals->means.n_metrics = run->n_metrics;
	for (size_t i = 0; i < run->n_lines; i++)
		add_line(totals, &run->lines[i], i);
	add_time(&totals->elapsed, run->elapsed_ns);
	if (run->has_cpu_times) {
		add_time(&totals->user, run->user_ns);
		add_time(&totals->system, run->system_ns);
	}
	*APPEND(totals->elapsed_ns, totals->n_runs) = run->elapsed_ns;
}

void totals_find_means(struct totals *totals) {
	struct results *means = &totals->means;
	means->n_runs = (unsigned)totals->n_runs;
	means->elapsed_ns = (double)series_mean(&totals->elapsed).count;
	means->has_cpu_times = totals->user.n_runs == totals->n_runs;
	means->user_ns = (double)series_mean(&totals->user).count;
	means->system_ns = (double)series_mean(&totals->system).count;
	for (size_t i = 0; i < means->n_lines; i++) {
		struct line *line = &means->lines[i];
		struct line_totals *sums = &totals->lines[i];
		line->subject.calls = sums->calls / means->n_runs;
		line->subject.elapsed_ns = sums->elapsed_ns / means->n_runs;
		for (size_t column = 0; column < means->n_columns; column++) {
			while (sums->columns[column].n_runs < means->n_runs)
				series_add(&sums->columns[column], &(struct measurement){0});
			line->measurements[column] = series_mean(&sums->columns[column]);
		}
	}
}

void totals_clear(struct totals *totals) {
	for (size_t i = 0; i < totals->n_lines; i++)
		free(totals->lines[i].columns);
	free(totals->lines);
	free(totals->elapsed_ns);
	results_clear(&totals->means);
	*totals = (struct totals){0};
}
