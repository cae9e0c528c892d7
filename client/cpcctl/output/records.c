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
	NAME,
	GROUP,
	PASS,
	DOMAIN,
	CPUS,
	REGION,
	CALLS,
	ELAPSED_NS,
	USER_NS,
	SYSTEM_NS,
	RUNS,
	N_FIELDS
};

static const char *const field_names[N_FIELDS] = {
	"time", "cpu",    "cgroup", "pid",        "tid",     "command",    "event",      "metric", "pmu",
	"mode", "state",  "count",  "low",        "high",    "enabled_ns", "running_ns", "stddev", "value",
	"unit", "rest",   "ended",  "cause",      "error",   "name",       "group",      "pass",   "domain",
	"cpus", "region", "calls",  "elapsed_ns", "user_ns", "system_ns",  "runs",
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

static void set_times(struct record *record, const struct results *results, const struct line *line) {
	if (results->time_ns)
		set_literal(record, TIME, seconds_text(results->time_ns));
	set_number(record, ELAPSED_NS, results_elapsed_ns(results, line));
	if (results->has_cpu_times && line->subject.kind != SUBJECT_REGION) {
		set_number(record, USER_NS, results->user_ns);
		set_number(record, SYSTEM_NS, results->system_ns);
	}
	if (results->n_runs)
		set_number(record, RUNS, results->n_runs);
}

static void set_subject(struct record *record, const struct subject *subject) {
	if (subject->kind == SUBJECT_DOMAIN)
		set_number(record, CPUS, subject->n_cpus);
	if (subject->kind == SUBJECT_REGION)
		set_number(record, CALLS, subject->calls);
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
	record->texts[DOMAIN] = subject->domain;
	record->texts[REGION] = subject->region;
	/* An exit leaves nothing uncounted. */
	if (subject->ended != CPCD_NOT_ENDED && subject->ended != CPCD_ENDED_EXITED)
		record->texts[ENDED] = ending_name(subject->ended);
}

static void set_reading(struct record *record, const struct column *column, const struct measurement *measurement,
                        bool mean) {
	long double count = measurement->state == CPCD_STATE_WAITING ? (long double)NAN : measurement->count;
	record->texts[EVENT] = column->typed;
	record->texts[NAME] = column->name;
	record->texts[MODE] = mode_name((Cpcd__Mode)column->mode);
	record->texts[STATE] = column->source == SOURCE_NOWHERE ? "not-supported" : state_name(measurement->state);
	if (column->group)
		set_number(record, GROUP, column->group);
	if (column->pass)
		set_number(record, PASS, column->pass);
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

/* Leaves the object open. */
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
}

/* As perf has it: clocks in milliseconds, and words for no count. */
static struct number_text perf_count(const struct column *column, const struct measurement *measurement) {
	struct number_text out = {"<not counted>"};
	if (column->source == SOURCE_NOWHERE)
		return (struct number_text){"<not supported>"};
	if (measurement->state == CPCD_STATE_WAITING)
		return out;
	if (column_is_clock(column))
		snprintf(out.text, sizeof(out.text), "%.2Lf", measurement->count / NS_PER_MS);
	else
		snprintf(out.text, sizeof(out.text), "%.*Lf", column->scale != 1 ? 2 : 0, measurement->count * column->scale);
	return out;
}

static void print_perf_keys(FILE *file, const struct results *results, const struct line *line, size_t index) {
	if (results->time_ns)
		fprintf(file, ",\"interval\":%s", seconds_text(results->time_ns).text);
	struct remark remark = {0};
	if (index < results->n_columns) {
		const struct measurement *measurement = &line->measurements[index];
		put_json_member(file, "counter-value", perf_count(&results->columns[index], measurement).text);
		fprintf(file, ",\"event-runtime\":%" PRIu64 ",\"pcnt-running\":%s", measurement->running_ns,
		        percentage(measurement_coverage(measurement), 2).text);
		remark = results_remark(results, line, index);
	} else if (!isnan(remark.value = line->metrics[index - results->n_columns].value)) {
		snprintf(remark.unit, sizeof(remark.unit), "%s", line->metrics[index - results->n_columns].name);
	}
	fprintf(file, ",\"metric-value\":%s", *remark.unit ? real_text(remark.value).text : "null");
	put_json_member(file, "metric-unit", remark.unit);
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
	fprintf(file, "%s%s", perf_count(column, measurement).text, separator);
	put_separated(printer, column_is_clock(column) ? "msec" : column->unit);
	/* perf adds the mode only where the user gave none in any way. */
	struct column as_in_perf = *column;
	as_in_perf.names_mode = column->is_given_mode;
	char *label = column_label(&as_in_perf);
	put_separated(printer, label);
	free(label);
	if (line->subject.cgroup)
		put_separated(printer, line->subject.cgroup);
	if (results->repeated && (isfinite(measurement->stddev) || column->source == SOURCE_NOWHERE))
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

void printer_begin_separated(const struct printer *printer, const struct results *results, const struct line *line) {
	if (results->time_ns || printer->time_label)
		put_separated(printer, results->time_ns ? seconds_text(results->time_ns).text : printer->time_label);
	char *label = subject_label(&line->subject);
	if (label || printer->by_region)
		put_separated(printer, label ? label : "");
	free(label);
	if (line->subject.kind == SUBJECT_DOMAIN)
		put_separated(printer, plain(line->subject.n_cpus).text);
}

static void print_separated(struct printer *printer, const struct results *results, const struct line *line,
                            size_t index) {
	printer_begin_separated(printer, results, line);
	if (index < results->n_columns)
		print_separated_reading(printer, results, line, index);
	else
		print_separated_metric(printer, results, line, &line->metrics[index - results->n_columns]);
	fputc('\n', printer->file);
}

static void print_record(struct printer *printer, const struct results *results, const struct line *line,
                         size_t index) {
	struct record record = {0};
	set_times(&record, results, line);
	set_subject(&record, &line->subject);
	if (index < results->n_columns)
		set_reading(&record, &results->columns[index], &line->measurements[index], results->repeated);
	else
		set_metric(&record, &line->metrics[index - results->n_columns]);
	if (printer->format == FORMAT_CSV) {
		print_csv(printer->file, &record);
		return;
	}
	if (printer->perf_keys && record.texts[NAME])
		record.texts[EVENT] = record.texts[NAME];
	print_json(printer->file, &record);
	if (printer->perf_keys)
		print_perf_keys(printer->file, results, line, index);
	fputs("}\n", printer->file);
}

static void print_times_alone(const struct printer *printer, const struct results *results) {
	struct record record = {0};
	set_times(&record, results, &(struct line){0});
	(printer->format == FORMAT_CSV ? print_csv : print_json)(printer->file, &record);
	fputs(printer->format == FORMAT_CSV ? "" : "}\n", printer->file);
}

void results_print_records(const struct results *results, struct printer *printer) {
	if (printer->format == FORMAT_CSV && !printer->printed_header) {
		struct record header = {0};
		memcpy(header.texts, field_names, sizeof(field_names));
		print_csv(printer->file, &header);
		printer->printed_header = true;
	}
	size_t n_rows = results->n_columns + results->n_metrics;
	/* With nothing else to print, one row has the times. */
	if (!n_rows && printer->format != FORMAT_SEPARATED)
		print_times_alone(printer, results);
	for (size_t i = 0; i < n_rows * results->n_lines; i++) {
		size_t index;
		const struct line *line = results_nth_row(results, i, &index);
		if (!results_shows(results, line, index))
			continue;
		if (printer->format == FORMAT_SEPARATED)
			print_separated(printer, results, line, index);
		else
			print_record(printer, results, line, index);
	}
}
