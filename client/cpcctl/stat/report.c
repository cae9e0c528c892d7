#include "client/cpcctl/stat/report.h"

#include <ctype.h>
#include <string.h>

#include "client/cpcctl/message.h"
#include "client/cpcctl/output/text.h"

int stat_report_open(struct stat_report *report, const struct stat_options *options) {
	*report = (struct stat_report){.options = options};
	int r = output_open(&report->output, options->output, options->append, STDERR_FILENO);
	report->printer = options->printer;
	report->printer.file = report->output.file;
	/* A file that is appended to has its header already. */
	if (r == 0 && options->output && options->append && options->printer.format == FORMAT_CSV)
		report->printer.printed_header = lseek(fileno(report->output.file), 0, SEEK_END) > 0;
	return r;
}

/* A table ends with its notes. Machine output has no place for them, so there they go to standard error. */
static void print_notes(struct stat_report *report, bool in_table) {
	FILE *file = report->output.file;
	for (size_t i = 0; i < report->n_notes; i++) {
		char *note = report->notes[i];
		if (in_table) {
			fprintf(file, " %c", toupper((unsigned char)note[0]));
			append_text(&note, "", ".");
			put_wrapped(file, note + 1, 2, 1, prose_width(file));
		} else {
			complain("%s", note);
		}
		free(note);
	}
	if (in_table && report->n_notes)
		fputc('\n', file);
	report->n_notes = 0;
}

static int finish(struct stat_report *report) {
	if (report->options->printer.format == FORMAT_TABLE)
		print_notes(report, true);
	int r = output_flush(&report->output);
	print_notes(report, false);
	return r;
}

int stat_report_close(struct stat_report *report) {
	for (size_t i = 0; i < report->n_notes; i++)
		free(report->notes[i]);
	free(report->notes);
	return output_close(&report->output);
}

void stat_report_note(struct stat_report *report, char *note) {
	for (size_t i = 0; note && i < report->n_notes; i++)
		if (strcmp(report->notes[i], note) == 0) {
			free(note);
			return;
		}
	if (note)
		*APPEND(report->notes, report->n_notes) = note;
}

int stat_report_interval(struct stat_report *report, const struct results *results) {
	print_notes(report, false);
	results_print(results, &report->printer);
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
	stat_report_note(report, note);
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

int stat_report_totals(struct stat_report *report, const struct results *results, const struct run_times *times) {
	const struct stat_options *options = report->options;
	FILE *file = report->output.file;
	for (size_t i = 0; i < results->n_lines; i++)
		note_ending(report, &results->lines[i].subject);
	if (options->printer.format != FORMAT_TABLE) {
		/* A program that adds up the intervals must not meet their total too. */
		if (!options->interval_ns)
			results_print(results, &report->printer);
		if (report->printer.hid_bounds)
			stat_report_note(report, must(strdup("some counts are estimates although their coverage is 100%; "
			                                     "--csv and --json give their bounds")));
		return finish(report);
	}
	print_title(report, "Counts for");
	if (times->elapsed.n_runs > 1)
		fprintf(file, " (mean and standard deviation of %u runs)", times->elapsed.n_runs);
	fputs(results->n_lines ? ":\n\n" : ":\n\n No thread ran.\n", file);
	results_print(results, &report->printer);
	fputc('\n', file);
	print_seconds(file, &times->elapsed, "time elapsed");
	if (options->target.kind == TARGET_COMMAND && times->user.n_runs == times->elapsed.n_runs) {
		print_seconds(file, &times->user, "user");
		print_seconds(file, &times->system, "sys");
	}
	fputc('\n', file);
	return finish(report);
}

static void print_plan_table(struct stat_report *report, const struct cpcd_set *set,
                             const struct cpcd_binding *binding) {
	FILE *file = report->output.file;
	double least = 1;
	print_title(report, "Dry run for");
	fprintf(file, ":\n\n %10s  event\n", "coverage");
	for (size_t i = 0; i < cpcd_set_size(set); i++) {
		double coverage = cpcd_binding_coverage(binding, i);
		least = coverage < least ? coverage : least;
		fprintf(file, " %9s%%  %s", percentage(coverage, 1).text, cpcd_set_request(set, i));
		if (strcasecmp(cpcd_set_request(set, i), cpcd_binding_event(binding, i)) != 0)
			fprintf(file, " (%s)", cpcd_binding_event(binding, i));
		fputc('\n', file);
	}
	if (least >= 1)
		fputs("\n The set fits: every event would be counted all the time.\n\n", file);
	else if (least > 0)
		fputs("\n The set does not fit at one time: events would take turns, and their counts would be estimates.\n\n",
		      file);
	else
		fputs(
			"\n The set does not fit: a program outside cpcd, such as perf, holds PICs, so some events would never be\n"
			" counted.\n\n",
			file);
}

int stat_report_dry_run(struct stat_report *report, const struct cpcd_set *set, const struct cpcd_binding *binding) {
	enum format format = report->options->printer.format;
	const char *separator = format == FORMAT_SEPARATED ? report->printer.separator : ",";
	FILE *file = report->output.file;
	if (format == FORMAT_TABLE)
		print_plan_table(report, set, binding);
	if (format == FORMAT_CSV)
		fputs("event,coverage\n", file);
	for (size_t i = 0; format != FORMAT_TABLE && i < cpcd_set_size(set); i++) {
		if (format == FORMAT_JSON) {
			fputs("{\"event\":", file);
			put_json(file, cpcd_set_request(set, i));
			fprintf(file, ",\"coverage\":%.6g}\n", cpcd_binding_coverage(binding, i));
		} else {
			put_field(file, cpcd_set_request(set, i), separator);
			fprintf(file, "%s%.6g\n", separator, cpcd_binding_coverage(binding, i));
		}
	}
	return finish(report);
}
