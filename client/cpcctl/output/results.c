#include "client/cpcctl/output/results.h"

#include <string.h>

#include "client/cpcctl/message.h"

static const struct {
	const char *event, *per;
	double factor;
	const char *unit;
} ratios[] = {
	{"instructions", "cycles", 1, "insn per cycle"},
	{"branch-misses", "branches", 100, "% of all branches"},
	{"cache-misses", "cache-references", 100, "% of all cache refs"},
	{"stalled-cycles-frontend", "cycles", 100, "% frontend cycles idle"},
	{"stalled-cycles-backend", "cycles", 100, "% backend cycles idle"},
	{"L1-dcache-load-misses", "L1-dcache-loads", 100, "% of all L1-dcache loads"},
	{"LLC-load-misses", "LLC-loads", 100, "% of all LLC loads"},
	{"dTLB-load-misses", "dTLB-loads", 100, "% of all dTLB loads"},
};

struct line *results_add_line(struct results *results, const struct subject *subject) {
	struct line *line = APPEND(results->lines, results->n_lines);
	line->subject = *subject;
	line->measurements = NEW_ARRAY(struct measurement, results->n_columns);
	line->metrics = NEW_ARRAY(struct metric_value, results->n_metrics);
	return line;
}

void results_clear(struct results *results) {
	for (size_t i = 0; i < results->n_lines; i++) {
		free(results->lines[i].measurements);
		free(results->lines[i].metrics);
	}
	free(results->lines);
	results->lines = NULL;
	results->n_lines = 0;
}

/* The measurement to divide by: that of `event` in `mode`, the nearest to column `near`, as one of its group would be.
 */
static const struct measurement *find_divisor(const struct results *results, const struct line *line, const char *event,
                                              enum cpcd_mode mode, size_t near) {
	for (size_t step = 1; step < 2 * results->n_columns; step++) {
		size_t i = step % 2 ? near - (step + 1) / 2 : near + step / 2;
		if (i < results->n_columns && strcmp(results->columns[i].event, event) == 0 &&
		    results->columns[i].mode == mode && line->measurements[i].state != CPCD_STATE_WAITING &&
		    line->measurements[i].count > 0)
			return &line->measurements[i];
	}
	return NULL;
}

static struct remark ratio(const struct measurement *measurement, const struct measurement *divisor, double factor,
                           const char *unit) {
	struct remark remark = {
		.value = (double)(measurement->count / divisor->count) * factor,
		.estimated = measurement->state != CPCD_STATE_EXACT || divisor->state != CPCD_STATE_EXACT,
	};
	snprintf(remark.unit, sizeof(remark.unit), "%s", unit);
	return remark;
}

static struct remark rate(const struct measurement *measurement, const struct measurement *time_ns, const char *unit) {
	struct remark remark = ratio(measurement, time_ns, 1e9, "");
	const char *prefix = " KMG";
	for (; remark.value >= 1000 && prefix[1]; prefix++)
		remark.value /= 1000;
	snprintf(remark.unit, sizeof(remark.unit), "%.*s%s", *prefix != ' ', prefix, unit);
	return remark;
}

struct remark results_remark(const struct results *results, const struct line *line, size_t column) {
	const struct column *about = &results->columns[column];
	const struct measurement *measurement = &line->measurements[column], *divisor;
	const struct measurement elapsed = {.count = results->elapsed_ns};
	if (measurement->state == CPCD_STATE_WAITING || results->elapsed_ns <= 0)
		return (struct remark){0};
	if (column_is_clock(about))
		return ratio(measurement, &elapsed, 1, "CPUs utilized");
	if (strcmp(about->unit, "Joules") == 0)
		return ratio(measurement, &elapsed, about->scale * 1e9, "Watts");
	if (*about->unit || about->scale != 1)
		return (struct remark){0};
	for (size_t i = 0; i < ARRAY_SIZE(ratios); i++)
		if (strcmp(about->event, ratios[i].event) == 0 &&
		    (divisor = find_divisor(results, line, ratios[i].per, about->mode, column)))
			return ratio(measurement, divisor, ratios[i].factor, ratios[i].unit);
	if (!(divisor = find_divisor(results, line, "task-clock", CPCD_MODE_ALL, column)) &&
	    !(divisor = find_divisor(results, line, "cpu-clock", CPCD_MODE_ALL, column)))
		return rate(measurement, &elapsed, "/sec elapsed");
	/* The clocks run in both modes, so the cycles of one mode do not give a frequency. */
	if (strcmp(about->event, "cycles") == 0 && about->mode == CPCD_MODE_ALL)
		return ratio(measurement, divisor, 1, "GHz");
	return rate(measurement, divisor, "/sec");
}

int printer_choose(struct printer *printer, enum format format, const char *separator) {
	if (printer->format != FORMAT_TABLE && printer->format != format)
		return fail(-EINVAL, "there is one output, so give only one of the options that choose its format");
	*printer =
		(struct printer){.format = format, .separator = separator && !strcmp(separator, "\\t") ? "\t" : separator};
	return 0;
}
