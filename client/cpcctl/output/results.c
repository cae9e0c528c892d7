#include "client/cpcctl/output/results.h"

#include <string.h>

#include "client/cpcctl/memory.h"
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

struct line *sheet_add_line(struct sheet *sheet, const struct subject *subject) {
	struct line *line = APPEND(sheet->lines, sheet->n_lines);
	line->subject = *subject;
	line->figures = NEW_ARRAY(struct figure, sheet->n_columns);
	line->metrics = NEW_ARRAY(struct metric_value, sheet->n_metrics);
	return line;
}

void sheet_clear(struct sheet *sheet) {
	for (size_t i = 0; i < sheet->n_lines; i++) {
		free(sheet->lines[i].figures);
		free(sheet->lines[i].metrics);
	}
	free(sheet->lines);
	sheet->lines = NULL;
	sheet->n_lines = 0;
}

/* The figure to divide by: that of `event` in `mode`, the nearest to column `near`, as one of its group would be. */
static const struct figure *find_divisor(const struct sheet *sheet, const struct line *line, const char *event,
                                         enum cpcd_mode mode, size_t near) {
	for (size_t step = 1; step < 2 * sheet->n_columns; step++) {
		size_t i = step % 2 ? near - (step + 1) / 2 : near + step / 2;
		if (i < sheet->n_columns && strcmp(sheet->columns[i].event, event) == 0 && sheet->columns[i].mode == mode &&
		    line->figures[i].state != CPCD_STATE_WAITING && line->figures[i].count > 0)
			return &line->figures[i];
	}
	return NULL;
}

static struct remark ratio(const struct figure *figure, const struct figure *divisor, double factor, const char *unit) {
	struct remark remark = {
		.value = (double)(figure->count / divisor->count) * factor,
		.estimated = figure->state != CPCD_STATE_EXACT || divisor->state != CPCD_STATE_EXACT,
	};
	snprintf(remark.unit, sizeof(remark.unit), "%s", unit);
	return remark;
}

static struct remark rate(const struct figure *figure, const struct figure *time_ns, const char *unit) {
	struct remark remark = ratio(figure, time_ns, 1e9, "");
	const char *prefix = " KMG";
	for (; remark.value >= 1000 && prefix[1]; prefix++)
		remark.value /= 1000;
	snprintf(remark.unit, sizeof(remark.unit), "%.*s%s", *prefix != ' ', prefix, unit);
	return remark;
}

struct remark sheet_remark(const struct sheet *sheet, const struct line *line, size_t column) {
	const struct column *about = &sheet->columns[column];
	const struct figure *figure = &line->figures[column], *divisor;
	const struct figure elapsed = {.count = sheet->elapsed_ns};
	if (figure->state == CPCD_STATE_WAITING || sheet->elapsed_ns <= 0)
		return (struct remark){0};
	if (column_is_clock(about))
		return ratio(figure, &elapsed, 1, "CPUs utilized");
	if (strcmp(about->unit, "Joules") == 0)
		return ratio(figure, &elapsed, about->scale * 1e9, "Watts");
	if (*about->unit || about->scale != 1)
		return (struct remark){0};
	for (size_t i = 0; i < ARRAY_SIZE(ratios); i++)
		if (strcmp(about->event, ratios[i].event) == 0 &&
		    (divisor = find_divisor(sheet, line, ratios[i].per, about->mode, column)))
			return ratio(figure, divisor, ratios[i].factor, ratios[i].unit);
	if (!(divisor = find_divisor(sheet, line, "task-clock", CPCD_MODE_ALL, column)) &&
	    !(divisor = find_divisor(sheet, line, "cpu-clock", CPCD_MODE_ALL, column)))
		return rate(figure, &elapsed, "/sec elapsed");
	/* The clocks run in both modes, so the cycles of one mode do not give a frequency. */
	if (strcmp(about->event, "cycles") == 0 && about->mode == CPCD_MODE_ALL)
		return ratio(figure, divisor, 1, "GHz");
	return rate(figure, divisor, "/sec");
}

int format_choose(enum format *format, enum format chosen) {
	if (*format != FORMAT_TABLE && *format != chosen)
		return fail(-EINVAL, "there is one output, so give only one of the options that choose its format");
	*format = chosen;
	return 0;
}

struct printer printer_for(FILE *file, enum format format, const char *separator) {
	bool tab = separator && strcmp(separator, "\\t") == 0;
	return (struct printer){.file = file, .format = format, .separator = tab ? "\t" : separator};
}

void sheet_print(const struct sheet *sheet, struct printer *printer) {
	if (printer->format == FORMAT_TABLE)
		sheet_print_table(sheet, printer);
	else
		sheet_print_records(sheet, printer);
}
