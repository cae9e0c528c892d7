#include "client/cpcctl/top/view.h"

#include <string.h>

#include "client/cpcctl/message.h"
#include "client/cpcctl/output/text.h"
#include "proto/util/cgroup_name.h"

#define NUMBER_WIDTH 7
#define TITLE_WIDTH_MAX 24
#define NAME_WIDTH_LEAST 16
#define HEAD_LINES 3 /* the title, the fields' titles and the total */

#define BOLD "\033[1m"
#define INVERSE "\033[7m"
#define SORTED "\033[0;1;4m"
#define NORMAL "\033[m"

enum field_kind {
	FIELD_ID,
	FIELD_CLOCK,
	FIELD_RATE,
	FIELD_IPC,
	FIELD_NAME
};

struct top_field {
	enum field_kind kind;
	size_t column;
	char *title;
	int width;
	bool shown;
};

static const struct {
	const char *event, *title;
} short_titles[] = {
	{"context-switches", "SWITCH"}, {"cpu-migrations", "MIGR"},  {"page-faults", "FAULT"},
	{"major-faults", "MAJFLT"},     {"cycles", "CYCLE"},         {"instructions", "INSN"},
	{"cache-misses", "C-MISS"},     {"branch-misses", "B-MISS"},
};

static void add_field(struct top_view *view, enum field_kind kind, size_t column, const char *title, const char *tail) {
	struct top_field *field = APPEND(view->fields, view->n_fields);
	*field = (struct top_field){.kind = kind, .column = column};
	append_text(&field->title, "", "%s%s", title, tail);
	field->width = (int)min_u64(max_u64(strlen(field->title), NUMBER_WIDTH), TITLE_WIDTH_MAX);
}

static void add_request_field(struct top_view *view, const struct column *column, size_t index) {
	const char *title = column->typed;
	for (size_t i = 0; i < ARRAY_SIZE(short_titles); i++)
		if (strcmp(column->typed, short_titles[i].event) == 0)
			title = short_titles[i].title;
	if (column_is_clock(column))
		add_field(view, FIELD_CLOCK, index, "%CPU", "");
	else
		add_field(view, FIELD_RATE, index, title, "/s");
}

static size_t find_event(const struct column *columns, size_t n_columns, const char *event) {
	size_t index = 0;
	while (index < n_columns && strcmp(columns[index].event, event) != 0)
		index++;
	return index;
}

void top_view_init(struct top_view *view, const struct column *columns, size_t n_columns) {
	*view = (struct top_view){
		.sort_field = 1,
		.cycles = find_event(columns, n_columns, "cycles"),
		.instructions = find_event(columns, n_columns, "instructions"),
	};
	view->has_ipc = view->cycles < n_columns && view->instructions < n_columns &&
	                columns[view->cycles].mode == columns[view->instructions].mode;
	add_field(view, FIELD_ID, 0, "", "");
	for (size_t i = 0; i < n_columns; i++) {
		add_request_field(view, &columns[i], i);
		/* Early, since a narrow screen loses fields from the right. */
		if (i == 0 && view->has_ipc)
			add_field(view, FIELD_IPC, 0, "IPC", "");
	}
	add_field(view, FIELD_NAME, 0, "NAME", "");
}

void top_view_clear(struct top_view *view) {
	for (size_t i = 0; i < view->n_fields; i++)
		free(view->fields[i].title);
	free(view->fields);
	*view = (struct top_view){0};
}

int top_view_sort_by(struct top_view *view, const struct column *columns, const char *name) {
	static const char *const keywords[] = {
		[FIELD_ID] = "id", [FIELD_CLOCK] = "cpu", [FIELD_IPC] = "ipc", [FIELD_NAME] = "name"};
	char *choices = NULL;
	for (size_t i = 0; i < view->n_fields; i++) {
		const struct top_field *field = &view->fields[i];
		const struct column *column = &columns[field->column];
		const char *keyword = field->kind == FIELD_RATE ? column->typed : keywords[field->kind];
		bool is_event = field->kind == FIELD_RATE || field->kind == FIELD_CLOCK;
		if (strcasecmp(name, keyword) == 0 || (is_event && strcasecmp(name, column->event) == 0)) {
			view->sort_field = i;
			free(choices);
			return 0;
		}
		append_text(&choices, ", ", "%s", keyword);
	}
	complain("cannot sort by '%s'; choose one of %s", name, choices);
	free(choices);
	return -EINVAL;
}

void top_view_fill_ipc(const struct top_view *view, const struct column *columns, struct line *line) {
	if (!view->has_ipc)
		return;
	const struct measurement *cycles = &line->measurements[view->cycles],
							 *instructions = &line->measurements[view->instructions];
	enum cpcd_state state = worse_state(cycles->state, instructions->state);
	line->metrics[0] = (struct metric_value){
		.name = "ipc",
		.unit = "",
		.pmu = "",
		.state = state,
		.cause = either_cause(cycles->cause, instructions->cause),
		.mode = columns[view->cycles].mode,
		.value = state != CPCD_STATE_WAITING && cycles->count > 0 ? (double)(instructions->count / cycles->count) : NAN,
	};
}

/* The caller frees it. */
static char *line_name(const struct line *line) {
	const struct subject *subject = &line->subject;
	if (subject->kind == SUBJECT_REST)
		return must(strdup("(idle, and the rest)"));
	if (subject->command || !subject->cgroup)
		return must(strdup(subject->command ? subject->command : "(total)"));
	return must(cgroup_short_name(subject->cgroup));
}

/* Negative if there is none. */
static double field_value(const struct top_field *field, const struct results *results, const struct line *line) {
	if (field->kind == FIELD_IPC)
		return isnan(line->metrics[0].value) ? -1 : line->metrics[0].value;
	const struct measurement *measurement = &line->measurements[field->column];
	if (measurement->state == CPCD_STATE_WAITING)
		return -1;
	double factor = field->kind == FIELD_CLOCK ? 100 : results->columns[field->column].scale * 1e9;
	return (double)measurement->count * factor / results->elapsed_ns;
}

struct ordering {
	const struct top_view *view;
	const struct results *results;
};

static int compare_lines(const void *first, const void *second, void *context) {
	const struct ordering *ordering = context;
	const struct top_field *field = &ordering->view->fields[ordering->view->sort_field];
	const struct line *a = first, *b = second;
	int order = (a->subject.kind == SUBJECT_REST) - (b->subject.kind == SUBJECT_REST);
	if (order)
		return order;
	if (field->kind == FIELD_NAME) {
		char *left = line_name(a), *right = line_name(b);
		order = strcmp(left, right);
		free(left);
		free(right);
	} else if (field->kind != FIELD_ID) {
		double left = field_value(field, ordering->results, a), right = field_value(field, ordering->results, b);
		order = (left < right) - (left > right);
	}
	if (!order)
		order = (a->subject.id > b->subject.id) - (a->subject.id < b->subject.id);
	return ordering->view->reversed ? -order : order;
}

void top_view_sort(const struct top_view *view, struct results *rows) {
	if (rows->n_lines)
		qsort_r(rows->lines, rows->n_lines, sizeof(*rows->lines), compare_lines, &(struct ordering){view, rows});
}

static struct number_text field_text(const struct top_field *field, const struct results *results,
                                     const struct line *line) {
	struct number_text out = {""};
	if (field->kind == FIELD_ID)
		return line->subject.command ? plain(line->subject.id) : out;
	enum cpcd_state state = field->kind == FIELD_IPC ? line->metrics[0].state : line->measurements[field->column].state;
	double value = field_value(field, results, line);
	const char *mark = state == CPCD_STATE_EXACT ? "" : "~";
	if (value < 0)
		snprintf(out.text, sizeof(out.text), "%s", state == CPCD_STATE_WAITING ? "waiting" : "-");
	else if (field->kind == FIELD_RATE || value >= 999.5)
		snprintf(out.text, sizeof(out.text), "%s%.32s", mark, abbreviated(value).text);
	else
		snprintf(out.text, sizeof(out.text), "%s%.*f", mark, field->kind == FIELD_IPC ? 2 : 1, value);
	return out;
}

/* Shows the fields that fit, the one that it is sorted by before all others. Gives the width left for the name. */
static int lay_out(struct top_view *view, const struct top_frame *frame) {
	int left = frame->width ? frame->width : INT32_MAX;
	bool full = false;
	for (size_t turn = 0; turn < view->n_fields; turn++) {
		size_t index = turn == 0 ? view->sort_field : turn - (turn <= view->sort_field);
		struct top_field *field = &view->fields[index];
		bool wanted = field->kind != FIELD_NAME && (field->kind != FIELD_ID || *frame->id_title);
		int name_width = *frame->id_title ? NAME_WIDTH_LEAST : 2 * NAME_WIDTH_LEAST;
		full |= wanted && left - field->width - 1 < (turn ? name_width : 0);
		field->shown = wanted && !full;
		left -= field->shown ? field->width + 1 : 0;
	}
	return left;
}

struct canvas {
	FILE *file;
	const struct top_frame *frame;
	int name_width;
	int n_lines;
};

/* Every line of a screen is filled to its width, so nothing of the previous frame remains. */
static bool start_line(struct canvas *canvas) {
	if (!canvas->frame->height)
		return true;
	if (canvas->n_lines >= canvas->frame->height)
		return false;
	fprintf(canvas->file, NORMAL "\033[%d;1H", ++canvas->n_lines);
	return true;
}

static void set_style(const struct canvas *canvas, const char *style) {
	if (canvas->frame->height)
		fputs(style, canvas->file);
}

static void end_line(const struct canvas *canvas, const char *text, int width, bool keep_end) {
	if (canvas->frame->height) {
		put_fitted(canvas->file, text, width, keep_end);
	} else {
		put_text(canvas->file, text);
		fputc('\n', canvas->file);
	}
}

static void draw_text(struct canvas *canvas, const char *text) {
	if (start_line(canvas))
		end_line(canvas, text, canvas->frame->width, false);
}

static void draw_titles(struct canvas *canvas, const struct top_view *view) {
	if (!start_line(canvas))
		return;
	for (size_t i = 0; i < view->n_fields; i++) {
		const struct top_field *field = &view->fields[i];
		const char *title = field->kind == FIELD_ID ? canvas->frame->id_title : field->title;
		int padding = field->width > (int)strlen(title) ? field->width - (int)strlen(title) : 0;
		set_style(canvas, i == view->sort_field ? SORTED : NORMAL INVERSE);
		if (field->kind == FIELD_NAME) {
			end_line(canvas, title, canvas->name_width, false);
		} else if (field->shown) {
			fprintf(canvas->file, "%*s", padding, "");
			put_fitted(canvas->file, title, field->width - padding, true);
			set_style(canvas, NORMAL INVERSE);
			fputc(' ', canvas->file);
		}
	}
}

static void draw_row(struct canvas *canvas, const struct top_view *view, const struct line *line, const char *style) {
	if (!start_line(canvas))
		return;
	set_style(canvas, style);
	for (size_t i = 0; i < view->n_fields; i++)
		if (view->fields[i].shown)
			fprintf(canvas->file, "%*s ", view->fields[i].width,
			        field_text(&view->fields[i], canvas->frame->rows, line).text);
	const char *cause = NULL;
	for (size_t i = 0; i < canvas->frame->rows->n_columns; i++)
		cause = either_cause(cause, line->measurements[i].cause);
	char *name = line_name(line);
	if (cause)
		append_text(&name, " ", "(incomplete: %s)", cause);
	/* A path says most at its end, and a short name at its start. */
	end_line(canvas, name, canvas->name_width, line->subject.cgroup && (cause || name[0] == '/'));
	free(name);
}

void top_view_draw(struct top_view *view, const struct top_frame *frame, FILE *file) {
	struct canvas canvas = {file, frame, lay_out(view, frame), 0};
	size_t n_rows = frame->rows->n_lines, room = n_rows;
	if (frame->height)
		room = frame->height > HEAD_LINES + 1 ? (size_t)(frame->height - HEAD_LINES - 1) : 0;
	view->first_row = min_u64(view->first_row, n_rows - min_u64(room, n_rows));
	draw_text(&canvas, frame->title);
	draw_titles(&canvas, view);
	if (frame->total)
		draw_row(&canvas, view, frame->total, BOLD);
	for (size_t i = view->first_row; i < n_rows && i < view->first_row + room; i++)
		draw_row(&canvas, view, &frame->rows->lines[i], "");
	while (canvas.n_lines < frame->height - 1)
		draw_text(&canvas, "");
	draw_text(&canvas, frame->footer ? frame->footer : "");
	set_style(&canvas, NORMAL);
}
