#include "client/cpcctl/output/results.h"

#include <string.h>

#include "client/cpcctl/message.h"

static const struct ratio {
	const char *event, *per;
	double factor;
	const char *unit;
	const char *name; /* as perf's --metric-only has it */
} ratios[] = {
	{"instructions", "cycles", 1, "insn per cycle", "insn per cycle"},
	{"branch-misses", "branches", 100, "% of all branches", "branch-misses of all branches"},
	{"cache-misses", "cache-references", 100, "% of all cache refs", "cache-misses of all cache refs"},
	{"stalled-cycles-frontend", "cycles", 100, "% frontend cycles idle",
     "stalled-cycles-frontend frontend cycles idle"},
	{"stalled-cycles-backend", "cycles", 100, "% backend cycles idle", "stalled-cycles-backend backend cycles idle"},
	{"L1-dcache-load-misses", "L1-dcache-loads", 100, "% of all L1-dcache loads",
     "L1-dcache-load-misses of all L1-dcache accesses"},
	{"L1-icache-load-misses", "L1-icache-loads", 100, "% of all L1-icache loads",
     "L1-icache-load-misses of all L1-icache accesses"},
	{"LLC-load-misses", "LLC-loads", 100, "% of all LLC loads", "LLC-load-misses of all LL-cache accesses"},
	{"dTLB-load-misses", "dTLB-loads", 100, "% of all dTLB loads", "dTLB-load-misses of all dTLB cache accesses"},
	{"iTLB-load-misses", "iTLB-loads", 100, "% of all iTLB loads", "iTLB-load-misses of all iTLB cache accesses"},
	{"cycles", "task-clock", 1, "GHz", "GHz"},
	{"cycles", "cpu-clock", 1, "GHz", "GHz"},
};

struct line *results_add_line(struct results *results, const struct subject *subject) {
	struct line *line = APPEND(results->lines, results->n_lines);
	line->subject = *subject;
	const char **texts[] = {&line->subject.command, &line->subject.cgroup, &line->subject.domain,
	                        &line->subject.region};
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = line->texts[i] = *texts[i] ? must(strdup(*texts[i])) : NULL;
	line->measurements = NEW_ARRAY(struct measurement, results->n_columns);
	line->metrics = NEW_ARRAY(struct metric_value, results->n_metrics);
	return line;
}

static bool is_same_text(const char *a, const char *b) {
	return a && b ? strcmp(a, b) == 0 : a == b;
}

struct line *results_line_of(struct results *results, const struct subject *subject, size_t likely_index) {
	for (size_t i = 0; i < results->n_lines; i++) {
		struct line *line = &results->lines[(likely_index + i) % results->n_lines];
		if (line->subject.kind == subject->kind && line->subject.id == subject->id &&
		    is_same_text(line->subject.cgroup, subject->cgroup) && is_same_text(line->subject.region, subject->region))
			return line;
	}
	return results_add_line(results, subject);
}

void results_clear(struct results *results) {
	for (struct line *line = results->lines; line && line < results->lines + results->n_lines; line++) {
		free(line->measurements);
		free(line->metrics);
		for (size_t i = 0; i < ARRAY_SIZE(line->texts); i++)
			free(line->texts[i]);
	}
	free(results->lines);
	results->lines = NULL;
	results->n_lines = 0;
}

bool results_shows(const struct results *results, const struct line *line, size_t column) {
	if (column >= results->n_columns || !column_is_time(&results->columns[column]))
		return true;
	if (line->subject.kind == SUBJECT_REGION)
		return results->columns[column].source == SOURCE_ELAPSED_TIME;
	return line == results->lines || !is_same_text(line->subject.cgroup, line[-1].subject.cgroup);
}

const struct line *results_nth_row(const struct results *results, size_t row, size_t *index) {
	size_t n_indexes = results->n_columns + results->n_metrics;
	enum subject_kind kind = results->lines[results->n_lines - 1].subject.kind;
	bool by_line = kind == SUBJECT_DOMAIN || kind == SUBJECT_REGION;
	*index = by_line ? row % n_indexes : row / results->n_lines;
	return &results->lines[by_line ? row / n_indexes : row % results->n_lines];
}

/*
 * The column to divide by: that of `event` in `mode`, the nearest to column `near`, as one of its group would be. With
 * a line, it must have a count there. Gives n_columns if there is none.
 */
static size_t find_divisor(const struct results *results, const struct line *line, const char *event,
                           enum cpcd_mode mode, size_t near) {
	for (size_t step = 1; step < 2 * results->n_columns; step++) {
		size_t i = step % 2 ? near - (step + 1) / 2 : near + step / 2;
		if (i < results->n_columns && strcmp(results->columns[i].event, event) == 0 &&
		    results->columns[i].mode == mode &&
		    (!line || (line->measurements[i].state != CPCD_STATE_WAITING && line->measurements[i].count > 0)))
			return i;
	}
	return results->n_columns;
}

/* The clocks run in both modes, so the cycles of one mode find none to give a frequency. */
static const struct ratio *find_ratio(const struct results *results, const struct line *line, size_t column,
                                      size_t *divisor) {
	const struct column *about = &results->columns[column];
	for (const struct ratio *ratio = ratios; ratio < ratios + ARRAY_SIZE(ratios); ratio++)
		if (strcmp(about->event, ratio->event) == 0 &&
		    (*divisor = find_divisor(results, line, ratio->per, about->mode, column)) < results->n_columns)
			return ratio;
	return NULL;
}

/* A count of another pass is of another run. */
static struct measurement as_divisor(const struct results *results, const struct line *line, size_t divisor,
                                     size_t column) {
	if (divisor == results->n_columns)
		return NO_MEASUREMENT;
	struct measurement measurement = line->measurements[divisor];
	if (results->columns[divisor].pass != results->columns[column].pass)
		measurement.state = worse_state(measurement.state, CPCD_STATE_ESTIMATED);
	return measurement;
}

static struct remark quotient(const struct measurement *measurement, struct measurement divisor, double factor,
                              const char *unit) {
	struct remark remark = {
		.value = (double)(measurement->count / divisor.count) * factor,
		.estimated = measurement->state != CPCD_STATE_EXACT || divisor.state != CPCD_STATE_EXACT,
	};
	snprintf(remark.unit, sizeof(remark.unit), "%s", unit);
	return remark;
}

static struct remark rate(const struct measurement *measurement, struct measurement time_ns, const char *unit) {
	struct remark remark = quotient(measurement, time_ns, 1e9, "");
	const char *prefix = " KMG";
	for (; remark.value >= 1000 && prefix[1]; prefix++)
		remark.value /= 1000;
	snprintf(remark.unit, sizeof(remark.unit), "%.*s%s", *prefix != ' ', prefix, unit);
	return remark;
}

struct remark results_remark(const struct results *results, const struct line *line, size_t column) {
	const struct column *about = &results->columns[column];
	const struct measurement *measurement = &line->measurements[column];
	const struct measurement elapsed = {.count = results_elapsed_ns(results, line)};
	if (measurement->state == CPCD_STATE_WAITING || elapsed.count <= 0)
		return (struct remark){0};
	if (column_is_clock(about))
		return quotient(measurement, elapsed, 1, "CPUs utilized");
	if (strcmp(about->unit, "Joules") == 0)
		return quotient(measurement, elapsed, about->scale * 1e9, "Watts");
	if (*about->unit || about->scale != 1)
		return (struct remark){0};
	size_t divisor;
	const struct ratio *ratio = find_ratio(results, line, column, &divisor);
	if (ratio)
		return quotient(measurement, as_divisor(results, line, divisor, column), ratio->factor, ratio->unit);
	if ((divisor = find_divisor(results, line, "task-clock", CPCD_MODE_ALL, column)) == results->n_columns &&
	    (divisor = find_divisor(results, line, "cpu-clock", CPCD_MODE_ALL, column)) == results->n_columns)
		return rate(measurement, elapsed, "/sec elapsed");
	return rate(measurement, as_divisor(results, line, divisor, column), "/sec");
}

static const struct ratio *users_ratio(const struct results *results, size_t column, bool as_in_perf, size_t *divisor) {
	const struct column *about = &results->columns[column];
	*divisor = results->n_columns;
	if (about->is_metric_input)
		return NULL;
	const struct ratio *ratio = find_ratio(results, NULL, column, divisor);
	for (size_t i = 0; as_in_perf && !ratio && i < ARRAY_SIZE(ratios); i++)
		ratio = strcmp(about->event, ratios[i].event) == 0 ? &ratios[i] : NULL;
	return ratio;
}

static struct metric_value ratio_as_metric(const struct ratio *ratio, const struct column *column,
                                           const struct measurement *measurement, struct measurement divisor) {
	enum cpcd_state state = worse_state(measurement->state, divisor.state);
	bool has_value = state != CPCD_STATE_WAITING && divisor.count > 0;
	return (struct metric_value){
		.name = ratio->name,
		.unit = ratio->factor == 100 ? "%" : "",
		.pmu = "",
		.state = state,
		.mode = column->mode,
		.basis = "inputs counted at different times",
		.cause = either_cause(measurement->cause, divisor.cause),
		.value = has_value ? quotient(measurement, divisor, ratio->factor, "").value : NAN,
	};
}

void results_keep_metrics(const struct results *results, bool as_in_perf, struct results *out) {
	*out = *results;
	out->lines = NULL;
	out->n_columns = out->n_lines = 0;
	size_t divisor;
	for (size_t column = 0; column < results->n_columns; column++)
		out->n_metrics += users_ratio(results, column, as_in_perf, &divisor) != NULL;
	for (size_t i = 0; i < results->n_lines; i++) {
		const struct line *line = &results->lines[i];
		struct metric_value *next = results_add_line(out, &line->subject)->metrics;
		for (size_t column = 0; column < results->n_columns; column++) {
			const struct ratio *ratio = users_ratio(results, column, as_in_perf, &divisor);
			if (ratio)
				*next++ = ratio_as_metric(ratio, &results->columns[column], &line->measurements[column],
				                          as_divisor(results, line, divisor, column));
		}
		memcpy(next, line->metrics, results->n_metrics * sizeof(*next));
	}
}

int printer_choose(struct printer *printer, enum format format, const char *separator) {
	if (printer->format != FORMAT_TABLE && printer->format != format)
		return fail(-EINVAL, "there is one output, so give only one of the options that choose its format");
	printer->format = format;
	printer->separator = separator && !strcmp(separator, "\\t") ? "\t" : separator;
	return 0;
}

void results_print(const struct results *results, struct printer *printer) {
	if (printer->metric_only && (printer->format == FORMAT_TABLE || printer->format == FORMAT_SEPARATED))
		results_print_metric_columns(results, printer);
	else if (printer->format == FORMAT_TABLE)
		results_print_table(results, printer);
	else
		results_print_records(results, printer);
}
