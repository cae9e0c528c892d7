#include "client/cpcctl/stat/report.h"

#include <string.h>

#include "client/cpcctl/message.h"
#include "client/cpcctl/output/text.h"

int stat_report_open(struct stat_report *report, const struct stat_options *options) {
	*report = (struct stat_report){.options = options};
	int r =
		output_open(&report->output, options->quiet ? "/dev/null" : options->output, options->append, options->log_fd);
	report->printer = options->printer;
	report->printer.file = report->output.file;
	/* A file that is appended to has its header already. */
	if (r == 0 && options->output && options->append && options->printer.format == FORMAT_CSV)
		report->printer.printed_header = lseek(fileno(report->output.file), 0, SEEK_END) > 0;
	return r;
}

/* A table ends with its notes. Machine output has no place for them, so there they go to standard error. */
static int finish(struct stat_report *report) {
	if (report->options->printer.format == FORMAT_TABLE || report->options->quiet)
		notes_print(&report->notes, report->output.file);
	int r = output_flush(&report->output);
	notes_print(&report->notes, NULL);
	report->has_reported = true;
	return r;
}

int stat_report_close(struct stat_report *report) {
	if (report->has_reported)
		notes_print(&report->notes, NULL);
	notes_clear(&report->notes);
	return output_close(&report->output);
}

static void print_results(struct stat_report *report, const struct results *results) {
	if (!report->printer.metric_only) {
		results_print(results, &report->printer);
		return;
	}
	struct results metrics;
	results_keep_metrics(results, report->printer.format == FORMAT_SEPARATED, &metrics);
	if (!metrics.n_metrics)
		notes_add(&report->notes, "--metric-only has no metric or ratio to print; name metrics with -M");
	results_print(&metrics, &report->printer);
	results_clear(&metrics);
}

int stat_report_interval(struct stat_report *report, const struct results *results) {
	notes_print(&report->notes, report->options->quiet ? report->output.file : NULL);
	if (report->options->clears_screen && report->printer.format == FORMAT_TABLE) {
		fputs("\033[H\033[2J", report->output.file);
		report->printer.printed_header = false;
	}
	print_results(report, results);
	return output_flush(&report->output);
}

static void note_ending(struct stat_report *report, const struct subject *subject) {
	char *note = NULL;
	if (subject->ended == CPCD_ENDED_REMOVED && subject->cgroup)
		append_text(&note, "", "counting ended early for %s: the cgroup was removed", subject->cgroup);
	else if (subject->ended == CPCD_ENDED_PRIVILEGED_EXEC)
		append_text(&note, "",
		            "counting ended early, when the target ran a set-id or otherwise privileged program; "
		            "what it did from then on is missing");
	else if (subject->ended == CPCD_ENDED_WITHDRAWN)
		append_text(&note, "", "counting ended early: the daemon's new configuration no longer grants it");
	else if (subject->ended != CPCD_NOT_ENDED)
		append_text(&note, "", "counting ended early: %s", ending_name(subject->ended));
	notes_take(&report->notes, note);
}

static void print_title(const struct stat_report *report, const char *opening) {
	char *words = target_words(&report->options->target, report->options->command);
	fprintf(report->output.file, "\n %s ", opening);
	put_text(report->output.file, words);
	free(words);
}

static void print_seconds(FILE *file, const struct series *series, const char *what) {
	struct measurement mean = series_mean(series);
	fprintf(file, " %18.6Lf seconds %s", mean.count / NS_PER_S, what);
	if (isfinite(mean.stddev) && mean.count > 0)
		fprintf(file, "%*s( +- %5.2Lf%% )", 14 - (int)strlen(what), "", 100 * mean.stddev / mean.count);
	fputc('\n', file);
}

static void print_runs(FILE *file, const struct totals *totals) {
	double mean_ns = totals->means.elapsed_ns, longest_ns = 0;
	for (size_t i = 0; i < totals->n_runs; i++)
		longest_ns = totals->elapsed_ns[i] > longest_ns ? totals->elapsed_ns[i] : longest_ns;
	fputs("           # Table of individual measurements:\n", file);
	for (size_t i = 0; i < totals->n_runs; i++) {
		fprintf(file, " %18.6f (%+.6f) ", totals->elapsed_ns[i] / 1e9, (totals->elapsed_ns[i] - mean_ns) / 1e9);
		put_bar(file, totals->elapsed_ns[i] / longest_ns, 30);
		fputc('\n', file);
	}
	fputs("\n           # Final result:\n", file);
}

static void print_totals_table(struct stat_report *report, const struct totals *totals) {
	const struct stat_options *options = report->options;
	const struct results *means = &totals->means;
	FILE *file = report->output.file;
	print_title(report, "Counts for");
	if (totals->n_runs > 1)
		fprintf(file, " (mean and standard deviation of %zu runs)", totals->n_runs);
	fputs(":\n\n", file);
	if (!means->n_lines && options->target.breakdown == CPCD_BIND_BY_THREAD)
		fputs(" No thread ran.\n", file);
	/* The times belong with the whole command, whose line comes before those of its regions. */
	struct results whole = *means, regions = *means;
	if (options->regions)
		whole.n_lines = means->n_lines && means->lines[0].subject.kind != SUBJECT_REGION;
	regions.lines += whole.n_lines;
	regions.n_lines -= whole.n_lines;
	if (whole.n_lines) {
		print_results(report, &whole);
		fputc('\n', file);
	}
	if (options->lists_runs)
		print_runs(file, totals);
	print_seconds(file, &totals->elapsed, "time elapsed");
	if (means->has_cpu_times) {
		print_seconds(file, &totals->user, "user");
		print_seconds(file, &totals->system, "sys");
	}
	if (regions.n_lines)
		print_results(report, &regions);
	fputc('\n', file);
}

int stat_report_totals(struct stat_report *report, const struct totals *totals) {
	const struct stat_options *options = report->options;
	for (size_t i = 0; i < totals->means.n_lines; i++)
		note_ending(report, &totals->means.lines[i].subject);
	if (options->interval_ns && !options->bare_summary)
		report->printer.time_label = "summary";
	if (options->printer.format == FORMAT_TABLE)
		print_totals_table(report, totals);
	/* A program that adds up the intervals must not meet their total too. */
	else if (!options->interval_ns || options->summary)
		print_results(report, &totals->means);
	if (report->printer.hid_bounds)
		notes_add(&report->notes, report->printer.metric_only
		                              ? "some metrics are estimates; --csv and --json say which"
		                              : "some counts are estimates although their coverage is 100%%; --csv and --json "
		                                "give their bounds");
	return finish(report);
}

static void print_coverage(const struct stat_report *report, const struct column *column, double coverage) {
	FILE *file = report->output.file;
	enum format format = report->printer.format;
	const char *separator = format == FORMAT_SEPARATED ? report->printer.separator : ",";
	if (format == FORMAT_TABLE) {
		fprintf(file, " %9s%%  ", percentage(coverage, 1).text);
		put_text(file, column->typed);
		if (strcasecmp(column->typed, column->event) != 0)
			fprintf(file, " (%s)", column->event);
		if (column->pass)
			fprintf(file, " [pass %u]", column->pass);
	} else if (format == FORMAT_JSON) {
		fputs("{\"event\":", file);
		put_json(file, column->typed);
		fprintf(file, ",\"coverage\":%.6g", coverage);
		if (column->pass)
			fprintf(file, ",\"pass\":%u", column->pass);
		fputc('}', file);
	} else {
		put_field(file, column->typed, separator);
		fprintf(file, "%s%.6g", separator, coverage);
	}
	fputc('\n', file);
}

static const char *verdict_on(double least_coverage) {
	if (least_coverage >= 1)
		return "The set fits: every event would be counted all the time.";
	if (least_coverage > 0)
		return "The set does not fit at one time: events would take turns, and their counts would be estimates.";
	return "The set does not fit: a program outside cpcd, such as perf, holds PICs, so some events would never be\n"
		   " counted.";
}

static int find_coverages(struct plan *plan, double *coverages) {
	int r = 0;
	for (size_t pass = 0; r == 0 && pass < plan->n_passes; pass++) {
		struct counting *counting;
		r = plan_bind(plan, pass, true, &counting);
		for (size_t i = 0; r == 0 && i < plan->passes[pass].n_columns; i++)
			coverages[plan->passes[pass].columns[i]] = cpcd_binding_coverage(counting_first_binding(counting), i);
		counting_free(counting);
	}
	return r;
}

int stat_report_dry_run(struct stat_report *report, struct plan *plan) {
	double *coverages = NEW_ARRAY(double, plan->n_columns), least = 1;
	int r = find_coverages(plan, coverages);
	FILE *file = report->output.file;
	if (r == 0 && report->printer.format == FORMAT_TABLE) {
		print_title(report, "Dry run for");
		fprintf(file, ":\n\n %10s  event\n", "coverage");
	}
	if (r == 0 && report->printer.format == FORMAT_CSV)
		fputs("event,coverage\n", file);
	for (size_t i = 0; r == 0 && i < plan->n_columns; i++) {
		print_coverage(report, &plan->columns[i], column_is_time(&plan->columns[i]) ? 1 : coverages[i]);
		if (plan->columns[i].source == SOURCE_DAEMON && coverages[i] < least)
			least = coverages[i];
	}
	free(coverages);
	if (r == 0 && report->printer.format == FORMAT_TABLE)
		fprintf(file, "\n %s\n\n", verdict_on(least));
	return r < 0 ? r : finish(report);
}
