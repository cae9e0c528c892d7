/* cpcctl top: one binding on the CPUs, whose breakdown is sampled and shown at every interval. */
#include <signal.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/default_set.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/loss.h"
#include "client/cpcctl/output/output.h"
#include "client/cpcctl/signals.h"
#include "client/cpcctl/subcommands.h"
#include "client/cpcctl/top/options.h"
#include "client/cpcctl/top/terminal.h"
#include "client/cpcctl/top/view.h"

/* A live table does not keep its user waiting for a whole interval. */
#define FIRST_FRAME_NS (250 * NS_PER_MS)
#define KEYS_HINT "q quit   p/t/c process/thread/cgroup   </> sort   r reverse   space hold"

struct top {
	struct top_options options;
	struct output output;
	struct printer printer;
	struct cpcd_client *client;
	bool sees_all, live, held, finished;
	struct default_set defaults;
	struct cpcd_set *set;
	struct cpcd_binding *binding;
	struct column *columns;
	struct top_view view;
	struct cpcd_buf *sample, *previous, *difference;
	struct results rows, total; /* their texts are the sample's */
	uint64_t start_ns, sampled_ns, next_ns, n_frames;
	uint64_t noted_causes; /* of the latest interval's losses */
	char *notice;          /* in place of the hint, until the next key */
};

static int choose_set(struct top *top) {
	static const char *const software[] = {"cpu-clock", "context-switches", "page-faults", NULL};
	static const char *const hardware[] = {"cycles", "instructions", "cache-misses", NULL};
	static const char *const without_pmu[] = {"cpu-clock",   "context-switches", "cpu-migrations",
	                                          "page-faults", "major-faults",     NULL};
	Cpcd__Reply *reply;
	int r = checked(client_describe(top->client, &reply));
	if (r < 0)
		return r;
	top->sees_all = description_has_grant(reply->description, "cpus");
	if (!top->options.events)
		default_set_init(&top->defaults, reply->description, has_core_pmu(reply->description) ? software : without_pmu,
		                 hardware);
	reply_free(reply);
	if (top->options.events)
		return checked(cpcd_set_new(top->options.events, &top->set));
	return default_set_build(&top->defaults, &top->set);
}

/* Keeps the old binding if the new one is refused. Leaves a failure to cpcd_last_error(). */
static int bind_grouping(struct top *top, const struct top_grouping *grouping) {
	struct cpcd_binding *binding;
	int r = cpcd_bind_cpus(top->client, top->set, top->options.cpus, grouping->flag, &binding);
	if (r < 0)
		return r;
	cpcd_release(top->binding);
	top->binding = binding;
	top->options.grouping = grouping;
	return 0;
}

/* Takes the sample that the next interval is measured from, and shows nothing until then. */
static int restart(struct top *top) {
	results_clear(&top->rows);
	results_clear(&top->total);
	top->view.first_row = 0;
	top->held = false;
	int r = cpcd_sample(top->binding, top->sample);
	binding_take_causes(top->binding);
	top->sampled_ns = cpcd_buf_time_ns(top->sample);
	top->next_ns = monotonic_ns() + min_u64(top->options.interval_ns, top->live ? FIRST_FRAME_NS : UINT64_MAX);
	return r;
}

/* Takes a malloc'ed sentence. */
static void give_note(struct top *top, char *note) {
	if (top->live)
		append_text(&top->notice, "; ", "%s", note);
	else
		complain("%s", note);
	free(note);
}

static int set_up(struct top *top) {
	int r = output_open(&top->output, NULL, false, STDOUT_FILENO);
	if (r < 0 || (r = connection_open(&top->client)) < 0 || (r = choose_set(top)) < 0)
		return r;
	top->printer = top->options.printer;
	top->printer.file = top->output.file;
	while ((r = bind_grouping(top, top->options.grouping)) < 0) {
		if (!default_set_drop_refused(&top->defaults))
			return checked(r);
		if ((r = default_set_build(&top->defaults, &top->set)) < 0)
			return r;
	}
	top->columns = columns_new(top->set, top->binding);
	top_view_init(&top->view, top->columns, cpcd_set_size(top->set));
	top->view.reversed = top->options.reversed;
	if (top->options.sort && (r = top_view_sort_by(&top->view, top->columns, top->options.sort)) < 0)
		return r;
	top->rows = top->total =
		(struct results){.columns = top->columns, .n_columns = cpcd_set_size(top->set), .n_metrics = top->view.has_ipc};
	top->sample = new_buf(top->set);
	top->previous = new_buf(top->set);
	top->difference = new_buf(top->set);
	if ((r = restart(top)) < 0)
		return checked(r);
	top->start_ns = top->sampled_ns;
	for (size_t i = 0; i < top->defaults.left_out.n_causes; i++)
		give_note(top, omissions_note(&top->defaults.left_out, i));
	return 0;
}

static void add_line(struct top *top, struct results *results, const struct subject *subject,
                     const struct cpcd_buf *buf) {
	struct line *line = results_add_line(results, subject);
	for (size_t i = 0; i < results->n_columns; i++)
		line->measurements[i] = measurement_of(buf, i);
	top_view_fill_ipc(&top->view, top->columns, line);
}

static struct subject subject_of_row(const struct top_grouping *grouping, const struct cpcd_buf *row) {
	if (cpcd_row_is_rest(row))
		return (struct subject){.kind = SUBJECT_REST};
	struct subject subject = {.kind = grouping->kind, .id = cpcd_row_id(row), .pid = cpcd_row_pid(row)};
	*(grouping->flag == CPCD_BIND_BY_CGROUP ? &subject.cgroup : &subject.command) = cpcd_row_name(row);
	return subject;
}

static int fail_sample(int error) {
	terminal_leave();
	return checked(error);
}

static int take_sample(struct top *top) {
	struct cpcd_buf *sample = top->previous;
	int r = cpcd_sample(top->binding, sample);
	if (r < 0 || (r = cpcd_buf_sub(top->difference, sample, top->sample)) < 0)
		return fail_sample(r);
	if (cpcd_buf_ended(sample)) {
		terminal_leave();
		return fail(-ECANCELED, "the daemon has ended the counting (%s); 'cpcctl info' shows your grants",
		            ending_name(cpcd_buf_ended(sample)));
	}
	top->previous = top->sample;
	top->sample = sample;
	results_clear(&top->rows);
	results_clear(&top->total);
	top->rows.time_ns = cpcd_buf_time_ns(sample) - top->start_ns;
	top->rows.elapsed_ns = (double)max_u64(cpcd_buf_time_ns(sample) - top->sampled_ns, 1);
	top->sampled_ns = cpcd_buf_time_ns(sample);
	for (size_t i = 0; i < cpcd_buf_rows(sample); i++) {
		struct subject subject = subject_of_row(top->options.grouping, cpcd_buf_row(sample, i));
		add_line(top, &top->rows, &subject, cpcd_buf_row(sample, i));
	}
	add_line(top, &top->total, &(struct subject){0}, top->difference);
	uint64_t causes = binding_take_causes(top->binding);
	FOR_EACH_BIT (cause, causes & ~top->noted_causes)
		give_note(top, loss_note(cause));
	top->noted_causes = causes;
	return 0;
}

static char *make_title(const struct top *top) {
	char *title = NULL;
	append_text(&title, "", "cpcctl top: by %s, on %s%s", top->options.grouping->name,
	            top->options.cpus ? "CPUs " : "all CPUs", top->options.cpus ? top->options.cpus : "");
	if (!top->sees_all)
		append_text(&title, ", ", "only what you may count");
	for (size_t i = 0; i < top->rows.n_columns; i++)
		if (column_has_chosen_mode(&top->columns[i])) {
			append_text(&title, ", ", "in user mode");
			break;
		}
	if (top->held)
		append_text(&title, " ", "(held)");
	if (!top->live)
		append_text(&title, ", ", "at %.3f s", (double)top->rows.time_ns / 1e9);
	return title;
}

static int show(struct top *top) {
	top_view_sort(&top->view, &top->rows);
	struct results rows = top->rows;
	rows.n_lines = min_u64(rows.n_lines, top->options.n_rows ? top->options.n_rows : SIZE_MAX);
	if (top->options.printer.format != FORMAT_TABLE) {
		results_print(&rows, &top->printer);
		return output_flush(&top->output);
	}
	char *title = make_title(top);
	struct top_frame frame = {title, top->options.grouping->id_title, NULL, &rows, top->total.lines, 0, 0};
	if (top->live) {
		frame.footer = top->notice ? top->notice : KEYS_HINT;
		terminal_size(&frame.width, &frame.height);
	}
	top_view_draw(&top->view, &frame, top->output.file);
	free(title);
	return output_flush(&top->output);
}

static void set_notice(struct top *top, const char *text) {
	free(top->notice);
	top->notice = text ? must(strdup(text)) : NULL;
}

static void move_view(struct top_view *view, int key) {
	int width, height;
	terminal_size(&width, &height);
	size_t step = key == KEY_PAGE_UP || key == KEY_PAGE_DOWN ? (size_t)(height > 5 ? height - 5 : 1) : 1;
	if (key == '<' || key == ',' || key == KEY_LEFT)
		view->sort_field = (view->sort_field + view->n_fields - 1) % view->n_fields;
	else if (key == '>' || key == '.' || key == KEY_RIGHT)
		view->sort_field = (view->sort_field + 1) % view->n_fields;
	else if (key == 'r')
		view->reversed = !view->reversed;
	else if (key == KEY_DOWN || key == KEY_PAGE_DOWN)
		view->first_row += step;
	else if (key == KEY_UP || key == KEY_PAGE_UP)
		view->first_row -= min_u64(step, view->first_row);
	else if (key == KEY_HOME)
		view->first_row = 0;
}

static int take_key(struct top *top, int key) {
	const struct top_grouping *grouping = top_grouping_of_key(key);
	int r = 0;
	set_notice(top, NULL);
	if (key == 'q' || key == KEY_HANG_UP)
		top->finished = true;
	else if (key == ' ' && !top->held)
		top->held = true;
	else if (grouping && bind_grouping(top, grouping) < 0)
		set_notice(top, cpcd_last_error());
	else if (grouping || key == ' ')
		r = restart(top);
	else
		move_view(&top->view, key);
	return r < 0 ? fail_sample(r) : 0;
}

static int take_signal(struct top *top, int number) {
	top->finished |= signal_ends(number);
	if (number == SIGTSTP) {
		terminal_leave();
		raise(SIGSTOP);
	}
	return number == SIGTSTP || number == SIGCONT ? terminal_enter() : 0;
}

static int run(struct top *top) {
	int r = signals_catch(top->live ? (const int[]){SIGWINCH, SIGTSTP, SIGCONT, 0} : NULL);
	if (r == 0 && top->live && (r = terminal_enter()) == 0)
		r = show(top);
	/* A reader such as head(1) may leave when it has had enough. */
	top->output.may_be_left = true;
	while (r == 0 && !top->finished) {
		struct pollfd keys = {.fd = top->live ? STDIN_FILENO : -1, .events = POLLIN};
		r = take_signal(top, signals_wait(&keys, 1, top->held ? NO_DEADLINE : top->next_ns).number);
		if (r == 0 && keys.revents)
			r = take_key(top, terminal_read_key());
		if (r < 0 || top->finished)
			break;
		bool due = !top->held && monotonic_ns() >= top->next_ns;
		if (due && (r = take_sample(top)) == 0) {
			top->next_ns = next_on_grid(top->next_ns, top->options.interval_ns);
			top->finished = ++top->n_frames == top->options.n_frames;
			/* The keys matter more than what the default set left out. */
			if (top->n_frames == 4 && !top->noted_causes)
				set_notice(top, NULL);
		}
		if (r == 0 && (due || top->live))
			r = show(top);
	}
	terminal_leave();
	return r == -EPIPE ? 0 : r;
}

int top_main(int argc, char **argv) {
	struct top top = {0};
	int r = top_options_parse(&top.options, argc, argv);
	/* A limited number of tables is wanted on the screen afterwards. */
	top.live = !top.options.batch && !top.options.n_frames && top.options.printer.format == FORMAT_TABLE &&
	           terminal_is_usable();
	if (r == 0 && !top.options.helped && (r = set_up(&top)) == 0)
		r = run(&top);
	output_close(&top.output);
	free(top.notice);
	results_clear(&top.rows);
	results_clear(&top.total);
	top_view_clear(&top.view);
	columns_free(top.columns, top.set ? cpcd_set_size(top.set) : 0);
	cpcd_buf_free(top.sample);
	cpcd_buf_free(top.previous);
	cpcd_buf_free(top.difference);
	cpcd_release(top.binding);
	cpcd_set_free(top.set);
	default_set_clear(&top.defaults);
	connection_close(top.client);
	free(top.options.events);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
