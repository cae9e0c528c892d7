/* The results of --metric-only, as a table or for -x: a column for each metric, and a row for each line. */
#include <string.h>

#include "client/cpcctl/output/results.h"
#include "client/cpcctl/output/text.h"
#include "proto/util/must.h"

#define VALUE_WIDTH 10
#define SUBJECT_WIDTH 20

/* To be freed. */
static char *title_of(const struct metric_value *metric, const struct printer *printer) {
	char *title = must(strdup(metric->name));
	for (char *hyphen; printer->spaced_names && (hyphen = strchr(title, '-'));)
		*hyphen = ' ';
	if (printer->format == FORMAT_TABLE && metric->mode != CPCD_MODE_ALL)
		append_text(&title, ":", "%c", metric->mode == CPCD_MODE_USER ? 'u' : 'k');
	if (*metric->pmu)
		append_text(&title, " ", "[%s]", metric->pmu);
	return title;
}

static const char *subject_title(const struct subject *subject) {
	if (subject->kind == SUBJECT_DOMAIN)
		return *subject->domain == 'N'        ? "node"
		       : strchr(subject->domain, 'C') ? "core"
		       : strchr(subject->domain, 'D') ? "die"
		                                      : "socket";
	if (subject->kind == SUBJECT_TARGET)
		return NULL;
	return subject->kind == SUBJECT_CPU ? "cpu" : "comm-pid";
}

static void print_separated_titles(const struct results *results, const struct printer *printer) {
	const struct subject *subject = &results->lines[0].subject;
	const char *titles[] = {results->time_ns ? " time" : NULL, printer->by_region ? "region" : subject_title(subject),
	                        subject->kind == SUBJECT_DOMAIN ? "cpus" : NULL, subject->cgroup ? "cgroup" : NULL};
	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		if (titles[i])
			fprintf(printer->file, "%s%s", titles[i], printer->separator);
	for (size_t i = 0; i < results->n_metrics; i++) {
		char *title = title_of(&results->lines[0].metrics[i], printer);
		put_field(printer->file, title, printer->separator);
		fputs(printer->separator, printer->file);
		free(title);
	}
}

static void print_separated_values(const struct results *results, const struct line *line, struct printer *printer) {
	printer_begin_separated(printer, results, line);
	if (line->subject.cgroup) {
		put_field(printer->file, line->subject.cgroup, printer->separator);
		fputs(printer->separator, printer->file);
	}
	for (const struct metric_value *metric = line->metrics; metric < line->metrics + results->n_metrics; metric++) {
		if (!isnan(metric->value))
			fprintf(printer->file, "%.6g", metric->value);
		fputs(printer->separator, printer->file);
		printer->hid_bounds |= metric->state == CPCD_STATE_ESTIMATED;
	}
}

static void put_right(FILE *file, const char *text, const char *title) {
	int width = text_width(title) > VALUE_WIDTH ? text_width(title) : VALUE_WIDTH;
	fprintf(file, "  %*s", width > text_width(text) ? width - text_width(text) : 0, "");
	put_text(file, text);
}

/* To be freed. */
static char *value_text(const struct metric_value *metric) {
	char *text = NULL;
	bool is_percentage = *metric->unit == '%';
	if (isnan(metric->value))
		append_text(&text, "", metric->state == CPCD_STATE_WAITING ? "<waiting>" : "<undefined>");
	else
		append_text(&text, "", "%s%s%s", metric->state == CPCD_STATE_EXACT ? "" : "~",
		            grouped(metric->value, is_percentage ? 1 : 3).text, is_percentage ? "%" : "");
	return text;
}

/* With no line, the titles. */
static void print_table_row(const struct results *results, const struct line *line, bool has_subjects,
                            const struct printer *printer) {
	FILE *file = printer->file;
	if (results->time_ns && line)
		fprintf(file, "%10.3f ", (double)results->time_ns / 1e9);
	else
		fputs(results->time_ns ? "#     time " : " ", file);
	if (has_subjects) {
		char *label = line ? subject_label(&line->subject) : NULL;
		put_fitted(file, label ? label : "", SUBJECT_WIDTH, true);
		free(label);
	}
	for (size_t i = 0; i < results->n_metrics; i++) {
		char *title = title_of(&results->lines[0].metrics[i], printer);
		char *value = line ? value_text(&line->metrics[i]) : NULL;
		put_right(file, value ? value : title, title);
		free(title);
		free(value);
	}
	if (line && line->subject.cgroup) {
		fputs("  ", file);
		put_text(file, line->subject.cgroup);
	}
}

void results_print_metric_columns(const struct results *results, struct printer *printer) {
	if (!results->n_lines || !results->n_metrics)
		return;
	bool is_table = printer->format == FORMAT_TABLE;
	bool has_subjects = results->lines[results->n_lines - 1].subject.kind != SUBJECT_TARGET;
	if (!printer->printed_header || (is_table && !results->time_ns)) {
		if (is_table)
			print_table_row(results, NULL, has_subjects, printer);
		else
			print_separated_titles(results, printer);
		fputc('\n', printer->file);
		printer->printed_header = true;
	}
	for (const struct line *line = results->lines; line < results->lines + results->n_lines; line++) {
		if (is_table)
			print_table_row(results, line, has_subjects, printer);
		else
			print_separated_values(results, line, printer);
		fputc('\n', printer->file);
	}
}
