/* A results for people, laid out like perf stat's. */
#include <string.h>

#include "client/cpcctl/output/results.h"
#include "client/cpcctl/output/text.h"
#include "proto/util/must.h"

#define COUNT_WIDTH 18
/* Longer names push their own line along, and leave the others alone. */
#define NAME_WIDTH_MAX 48

/* The texts of one printed line, each NULL or malloc'ed. */
enum cell {
	CELL_SUBJECT,
	CELL_CPUS,
	CELL_COUNT,
	CELL_ERROR,
	CELL_UNIT,
	CELL_NAME,
	CELL_CGROUP,
	CELL_REMARK,
	CELL_SPREAD,
	CELL_TRUST,
	N_CELLS
};

struct table_row {
	const struct line *line;
	size_t index;
	char *cells[N_CELLS];
};

static struct number_text scaled(const struct column *column, long double count) {
	if (column_is_clock(column))
		return grouped(count / NS_PER_MS, 2);
	bool small_mean = count < 100 && count != (uint64_t)count;
	return grouped(count * column->scale, column->scale != 1 || small_mean ? 2 : 0);
}

static void fill_error(char **cell, const struct column *column, const struct measurement *measurement) {
	if (measurement->state != CPCD_STATE_ESTIMATED || isnan(measurement->error))
		return;
	if (measurement->count > 0) {
		double share = measurement->error / (double)measurement->count;
		append_text(cell, "", "%s %s%%", plus_or_minus(), percentage(share, share < 0.0095).text);
	} else {
		append_text(cell, "", "%s %s", plus_or_minus(), scaled(column, measurement->error).text);
	}
}

static void fill_trust(char **cell, const struct column *column, const struct measurement *measurement) {
	/* A loss says nothing of time, so the coverage is worth showing only if the event took turns as well. */
	if (measurement->cause && measurement->state != CPCD_STATE_WAITING && measurement_coverage(measurement) < 0.999)
		append_text(cell, "", "(incomplete: %s; %s%% coverage)", measurement->cause,
		            percentage(measurement_coverage(measurement), 1).text);
	else if (measurement->cause)
		append_text(cell, "", "(incomplete: %s)", measurement->cause);
	else if (measurement->state == CPCD_STATE_WAITING)
		append_text(cell, "", "(never on a counter)");
	else if (measurement->state == CPCD_STATE_ESTIMATED && isfinite(measurement->high))
		append_text(cell, "", "(estimated: %s to %s)", scaled(column, measurement->low).text,
		            scaled(column, measurement->high).text);
	else if (measurement->state == CPCD_STATE_ESTIMATED)
		append_text(cell, "", "(estimated: %s%% coverage)", percentage(measurement_coverage(measurement), 1).text);
}

/* Tells apart the rows of an event that is in several groups. */
static void name_group(char **cell, const struct results *results, const struct column *column) {
	for (const struct column *other = results->columns; other < results->columns + results->n_columns; other++)
		if (column->group && !column->name && other->group != column->group &&
		    strcasecmp(other->typed, column->typed) == 0) {
			append_text(cell, " ", "[group %u]", column->group);
			return;
		}
}

static void fill_reading(char **cells, const struct results *results, const struct line *line, size_t index) {
	const struct column *column = &results->columns[index];
	const struct measurement *measurement = &line->measurements[index];
	cells[CELL_NAME] = column_label(column);
	name_group(&cells[CELL_NAME], results, column);
	if (column->source == SOURCE_NOWHERE || (column_is_time(column) && measurement->state == CPCD_STATE_WAITING)) {
		append_text(&cells[CELL_COUNT], "", column_is_time(column) ? "<not counted>" : "<not supported>");
		return;
	}
	if (measurement->state == CPCD_STATE_WAITING)
		append_text(&cells[CELL_COUNT], "", "<waiting>");
	else
		append_text(&cells[CELL_COUNT], "", "%s%s", measurement->state == CPCD_STATE_EXACT ? "" : "~",
		            scaled(column, measurement->count).text);
	fill_error(&cells[CELL_ERROR], column, measurement);
	append_text(&cells[CELL_UNIT], "", "%s", column_is_clock(column) ? "msec" : column->unit);
	struct remark remark = results_remark(results, line, index);
	if (*remark.unit) {
		char value[80];
		snprintf(value, sizeof(value), "%s%.3f", remark.estimated ? "~" : "", remark.value);
		append_text(&cells[CELL_REMARK], "", "# %8s %s", value, remark.unit);
	}
	if (results->repeated && isfinite(measurement->stddev) && measurement->count > 0)
		append_text(&cells[CELL_SPREAD], "", "( +- %5.2f%% )",
		            (double)(100 * measurement->stddev / measurement->count));
	fill_trust(&cells[CELL_TRUST], column, measurement);
}

static void fill_metric(char **cells, const struct metric_value *metric) {
	if (metric->state == CPCD_STATE_WAITING) {
		append_text(&cells[CELL_COUNT], "", "<waiting>");
		append_text(&cells[CELL_TRUST], "", "(an input was never on a counter)");
	} else if (isnan(metric->value)) {
		append_text(&cells[CELL_COUNT], "", "<undefined>");
		append_text(&cells[CELL_TRUST], "", "(it divides by zero)");
	} else {
		bool exact = metric->state == CPCD_STATE_EXACT;
		append_text(&cells[CELL_COUNT], "", "%s%s", exact ? "" : "~", grouped(metric->value, 3).text);
		if (!exact)
			append_text(&cells[CELL_TRUST], "", "(estimated: %s)", metric->basis);
	}
	if (metric->cause) {
		free(cells[CELL_TRUST]);
		cells[CELL_TRUST] = NULL;
		append_text(&cells[CELL_TRUST], "", "(incomplete: %s)", metric->cause);
	}
	bool long_unit = strlen(metric->unit) > 6;
	append_text(&cells[long_unit ? CELL_REMARK : CELL_UNIT], "", "%s%s", long_unit ? "# " : "", metric->unit);
	append_text(&cells[CELL_NAME], "", "%s", metric->name);
	if (metric->mode != CPCD_MODE_ALL)
		append_text(&cells[CELL_NAME], ":", "%c", metric->mode == CPCD_MODE_USER ? 'u' : 'k');
	if (*metric->pmu)
		append_text(&cells[CELL_NAME], " ", "[%s]", metric->pmu);
}

static void print_row(FILE *file, const struct table_row *row, const int *widths) {
	int owed = 0; /* blanks, which are written only if something follows them */
	for (int cell = 0; cell < N_CELLS; cell++) {
		const char *text = row->cells[cell] ? row->cells[cell] : "";
		int width = text_width(text), padding = widths[cell] > width ? widths[cell] - width : 0;
		if (!widths[cell])
			continue;
		owed += cell >= CELL_CGROUP ? 2 : 1;
		if (cell == CELL_COUNT) {
			owed += padding;
			padding = 0;
		}
		if (width) {
			fprintf(file, "%*s", owed, "");
			put_text(file, text);
			owed = 0;
		}
		owed += padding;
	}
	fputc('\n', file);
}

static void drop_commas(char *text) {
	for (const char *from = text; (*text = *from); from++)
		text += *from != ',';
}

static void fill_row(struct table_row *row, const struct results *results, const struct printer *printer) {
	const struct subject *subject = &row->line->subject;
	char **cells = row->cells;
	cells[CELL_SUBJECT] = subject->kind == SUBJECT_REGION ? NULL : subject_label(subject);
	cells[CELL_CGROUP] = subject->cgroup ? must(strdup(subject->cgroup)) : NULL;
	if (subject->kind == SUBJECT_DOMAIN)
		append_text(&cells[CELL_CPUS], "", "%4u", subject->n_cpus);
	if (row->index < results->n_columns)
		fill_reading(cells, results, row->line, row->index);
	else
		fill_metric(cells, &row->line->metrics[row->index - results->n_columns]);
	if (printer->no_big_numbers)
		drop_commas(cells[CELL_COUNT]);
}

static void print_region_title(FILE *file, const struct subject *region) {
	fputs("\n Region '", file);
	put_text(file, region->region);
	fprintf(file, "', %s call%s:\n\n",
	        grouped(region->calls, region->calls == (double)(uint64_t)region->calls ? 0 : 2).text,
	        region->calls == 1 ? "" : "s");
}

void results_print_table(const struct results *results, struct printer *printer) {
	size_t n_rows = (results->n_columns + results->n_metrics) * results->n_lines;
	struct table_row *rows = NEW_ARRAY(struct table_row, n_rows);
	int widths[N_CELLS] = {[CELL_COUNT] = COUNT_WIDTH, [CELL_UNIT] = 4};
	for (struct table_row *row = rows; row < rows + n_rows; row++) {
		row->line = results_nth_row(results, (size_t)(row - rows), &row->index);
		if (results_shows(results, row->line, row->index))
			fill_row(row, results, printer);
		for (int cell = 0; cell < N_CELLS; cell++) {
			int width = row->cells[cell] ? (int)min_u64((uint64_t)text_width(row->cells[cell]), NAME_WIDTH_MAX) : 0;
			widths[cell] = width > widths[cell] ? width : widths[cell];
		}
	}
	if (results->time_ns && !printer->printed_header) {
		fprintf(printer->file, "#%9s %*s %*s%-*s event\n", "time",
		        widths[CELL_COUNT] + widths[CELL_SUBJECT] + (widths[CELL_SUBJECT] > 0) + widths[CELL_CPUS] +
		            (widths[CELL_CPUS] > 0),
		        "count", widths[CELL_ERROR] + (widths[CELL_ERROR] > 0), "", widths[CELL_UNIT], "unit");
		printer->printed_header = true;
	}
	for (size_t i = 0; i < n_rows; i++) {
		if (rows[i].line->subject.kind == SUBJECT_REGION && rows[i].index == 0)
			print_region_title(printer->file, &rows[i].line->subject);
		if (!rows[i].cells[CELL_COUNT])
			continue;
		if (results->time_ns)
			fprintf(printer->file, "%10.3f", (double)results->time_ns / 1e9);
		else if (i == results->n_columns * results->n_lines && rows[i].index == results->n_columns)
			fputc('\n', printer->file);
		print_row(printer->file, &rows[i], widths);
		for (int cell = 0; cell < N_CELLS; cell++)
			free(rows[i].cells[cell]);
	}
	free(rows);
}
