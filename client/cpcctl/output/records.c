/* A results for programs: CSV, JSON, and perf stat's -x. */
#include <inttypes.h>
#include <string.h>

#include "client/cpcctl/output/results.h"
#include "client/cpcctl/output/text.h"
#include "proto/spec.h"
#include "proto/util/must.h"

/* The columns of CSV, and the keys of JSON. Add new ones at the end. */
enum field {
	TIME,
	CPU,
	CGROUP,
	PID,
	TID,
	COMMAND,
	EVENT,
	METRIC,
	PMU,
	MODE,
	STATE,
	COUNT,
	LOW,
	HIGH,
	ENABLED_NS,
	RUNNING_NS,
	STDDEV,
	VALUE,
	UNIT,
	REST,
	ENDED,
	CAUSE,
	ERROR,
	N_FIELDS
};

static const char *const field_names[N_FIELDS] = {
	"time",   "cpu",   "cgroup", "pid",   "tid",   "command", "event",      "metric",
	"pmu",    "mode",  "state",  "count", "low",   "high",    "enabled_ns", "running_ns",
	"stddev", "value", "unit",   "rest",  "ended", "cause",   "error",
};

/* A field is absent, a text, or a literal that is written as it is. An empty literal is null. */
struct record {
	const char *texts[N_FIELDS];
	bool has_literal[N_FIELDS];
	struct number_text literals[N_FIELDS];
};

static void set_literal(struct record *record, enum field field, struct number_text literal) {
	record->has_literal[field] = true;
	record->literals[field] = literal;
}

static void set_number(struct record *record, enum field field, long double value) {
	set_literal(record, field, isfinite(value) ? plain(value) : (struct number_text){""});
}

static struct number_text real_text(double value) {
	struct number_text out = {""};
	if (isfinite(value))
		snprintf(out.text, sizeof(out.text), "%.12g", value);
	return out;
}

static struct number_text seconds_text(uint64_t ns) {
	struct number_text out;
	snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%09" PRIu64, ns / NS_PER_S, ns % NS_PER_S);
	return out;
}

static void set_subject(struct record *record, const struct results *results, const struct subject *subject) {
	if (results->time_ns)
		set_literal(record, TIME, seconds_text(results->time_ns));
	if (subject->kind == SUBJECT_CPU)
		set_number(record, CPU, subject->id);
	if (subject->kind == SUBJECT_PROCESS)
		set_number(record, PID, subject->id);
	if (subject->kind == SUBJECT_THREAD) {
		set_number(record, PID, subject->pid);
		set_number(record, TID, subject->id);
	}
	if (subject->kind == SUBJECT_REST)
		set_literal(record, REST, (struct number_text){"true"});
	record->texts[COMMAND] = subject->command;
	record->texts[CGROUP] = subject->cgroup;
	/* An exit leaves nothing uncounted. */
	if (subject->ended != CPCD_NOT_ENDED && subject->ended != CPCD_ENDED_EXITED)
		record->texts[ENDED] = ending_name(subject->ended);
}

static void set_reading(struct record *record, const struct column *column, const struct measurement *measurement,
                        bool mean) {
	long double count = measurement->state == CPCD_STATE_WAITING ? (long double)NAN : measurement->count;
	record->texts[EVENT] = column->typed;
	record->texts[MODE] = mode_name((Cpcd__Mode)column->mode);
	record->texts[STATE] = state_name(measurement->state);
	record->texts[CAUSE] = measurement->cause;
	set_number(record, COUNT, count);
	set_number(record, LOW, measurement->low);
	set_number(record, HIGH, measurement->high);
	set_number(record, ENABLED_NS, measurement->enabled_ns);
	set_number(record, RUNNING_NS, measurement->running_ns);
	if (measurement->state == CPCD_STATE_ESTIMATED)
		set_number(record, ERROR, measurement->error);
	if (mean)
		set_number(record, STDDEV, measurement->stddev);
	if (column->scale != 1 || (*column->unit && !column_is_clock(column))) {
		set_literal(record, VALUE, real_text((double)count * column->scale));
		record->texts[UNIT] = column->unit;
	}
}

static void set_metric(struct record *record, const struct metric_value *metric) {
	record->texts[METRIC] = metric->name;
	record->texts[PMU] = *metric->pmu ? metric->pmu : NULL;
	record->texts[MODE] = mode_name((Cpcd__Mode)metric->mode);
	record->texts[STATE] = state_name(metric->state);
	set_literal(record, VALUE, real_text(metric->value));
	record->texts[UNIT] = metric->unit;
	record->texts[CAUSE] = metric->cause;
	/* It would take the covariances of the inputs. */
	if (metric->state == CPCD_STATE_ESTIMATED)
		set_number(record, ERROR, NAN);
}

static void print_csv(FILE *file, const struct record *record) {
	for (int field = 0; field < N_FIELDS; field++) {
		if (record->texts[field])
			put_field(file, record->texts[field], ",");
		else
			fputs(record->literals[field].text, file);
		fputc(field + 1 < N_FIELDS ? ',' : '\n', file);
	}
}

static void print_json(FILE *file, const struct record *record) {
	char opening = '{';
	for (int field = 0; field < N_FIELDS; field++) {
		if (!record->texts[field] && !record->has_literal[field])
			continue;
		fprintf(file, "%c\"%s\":", opening, field_names[field]);
		if (record->texts[field])
			put_json(file, record->texts[field]);
		else
			fputs(*record->literals[field].text ? record->literals[field].text : "null", file);
		opening = ',';
	}
	fputs("}\n", file);
}

static void put_separated(const struct printer *printer, const char *text) {
	put_field(printer->file, text, printer->separator);
	fputs(printer->separator, printer->file);
}

/* perf has no column for a cause, so it follows the text of the last one. */
static void put_last_field(const struct printer *printer, const char *text, const char *cause) {
	char *field = *text ? must(strdup(text)) : NULL;
	if (cause)
		append_text(&field, " ", "(incomplete: %s)", cause);
	put_field(printer->file, field ? field : "", printer->separator);
	free(field);
}

static void print_separated_reading(struct printer *printer, const struct results *results, const struct line *line,
                                    size_t index) {
	const struct column *column = &results->columns[index];
	const struct measurement *measurement = &line->measurements[index];
	FILE *file = printer->file;
	const char *separator = printer->separator;
	if (measurement->state == CPCD_STATE_WAITING)
		put_separated(printer, "<not counted>");
	else if (column_is_clock(column))
		fprintf(file, "%.2Lf%s", measurement->count / NS_PER_MS, separator);
	else
		fprintf(file, "%.*Lf%s", column->scale != 1 ? 2 : 0, measurement->count * column->scale, separator);
	put_separated(printer, column_is_clock(column) ? "msec" : column->unit);
	char *label = column_label(column);
	put_separated(printer, label);
	free(label);
	if (line->subject.cgroup)
		put_separated(printer, line->subject.cgroup);
	if (results->repeated && isfinite(measurement->stddev))
		fprintf(file, "%.2Lf%%", measurement->count > 0 ? 100 * measurement->stddev / measurement->count : 0);
	fprintf(file, "%s%" PRIu64 "%s%s%s", results->repeated ? separator : "", measurement->running_ns, separator,
	        percentage(measurement_coverage(measurement), 2).text, separator);
	struct remark remark = results_remark(results, line, index);
	if (*remark.unit)
		fprintf(file, "%.3f", remark.value);
	fputs(separator, file);
	put_last_field(printer, remark.unit, measurement->cause);
	printer->hid_bounds |= measurement->state == CPCD_STATE_ESTIMATED && measurement_coverage(measurement) == 1;
}

/* As in perf, a metric leaves the columns of a count empty. */
static void print_separated_metric(const struct printer *printer, const struct results *results,
                                   const struct line *line, const struct metric_value *metric) {
	for (int i = 0; i < 3; i++)
		put_separated(printer, "");
	if (line->subject.cgroup)
		put_separated(printer, line->subject.cgroup);
	for (int i = 0; i < 2 + results->repeated; i++)
		put_separated(printer, "");
	fprintf(printer->file, "%s%s", real_text(metric->value).text, printer->separator);
	char unit[512];
	snprintf(unit, sizeof(unit), "%s%s%s%s%s%s", metric->unit, *metric->unit ? " " : "", metric->name,
	         *metric->pmu ? " on " : "", metric->pmu, metric->state == CPCD_STATE_ESTIMATED ? " (estimated)" : "");
	put_last_field(printer, unit, metric->cause);
}

static void print_separated(struct printer *printer, const struct results *results, const struct line *line,
                            size_t index) {
	if (results->time_ns)
		put_separated(printer, seconds_text(results->time_ns).text);
	char *label = subject_label(&line->subject);
	if (label)
		put_separated(printer, label);
	free(label);
	if (index < results->n_columns)
		print_separated_reading(printer, results, line, index);
	else
		print_separated_metric(printer, results, line, &line->metrics[index - results->n_columns]);
	fputc('\n', printer->file);
}

static void print_record(struct printer *printer, const struct results *results, const struct line *line,
                         size_t index) {
	struct record record = {0};
	set_subject(&record, results, &line->subject);
	if (index < results->n_columns)
		set_reading(&record, &results->columns[index], &line->measurements[index], results->repeated);
	else
		set_metric(&record, &line->metrics[index - results->n_columns]);
	if (printer->format == FORMAT_CSV)
		print_csv(printer->file, &record);
	else
		print_json(printer->file, &record);
}

void results_print_records(const struct results *results, struct printer *printer) {
	if (printer->format == FORMAT_CSV && !printer->printed_header) {
		struct record header = {0};
		memcpy(header.texts, field_names, sizeof(field_names));
		print_csv(printer->file, &header);
		printer->printed_header = true;
	}
	for (size_t index = 0; index < results->n_columns + results->n_metrics; index++)
		for (size_t i = 0; i < results->n_lines; i++) {
			if (printer->format == FORMAT_SEPARATED)
				print_separated(printer, results, &results->lines[i], index);
			else
				print_record(printer, results, &results->lines[i], index);
		}
}
