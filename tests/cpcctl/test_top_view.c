#include <criterion/criterion.h>
#include <string.h>

#include "client/cpcctl/top/view.h"
#include "tests/cpcctl/capture.h"

static const struct column columns[] = {
	{.typed = "cpu-clock", .event = "cpu-clock", .unit = "ns", .scale = 1, .mode = CPCD_MODE_ALL},
	{.typed = "cycles", .event = "cycles", .unit = "", .scale = 1, .mode = CPCD_MODE_ALL},
	{.typed = "instructions", .event = "instructions", .unit = "", .scale = 1, .mode = CPCD_MODE_ALL},
};

static struct top_view view;
static struct results rows = {.columns = columns, .n_columns = ARRAY_SIZE(columns), .n_metrics = 1, .elapsed_ns = 2e9};

static void add_row(struct subject subject, double clock, double cycles, double instructions, enum cpcd_state state) {
	struct line *line = results_add_line(&rows, &subject);
	line->measurements[0].count = clock;
	line->measurements[1].count = cycles;
	line->measurements[2] = (struct measurement){.state = state, .count = instructions};
	top_view_fill_ipc(&view, columns, line);
}

static void set_up(void) {
	top_view_init(&view, columns, ARRAY_SIZE(columns));
	add_row((struct subject){.kind = SUBJECT_REST}, 2e9, 0, 0, CPCD_STATE_EXACT);
	add_row((struct subject){SUBJECT_PROCESS, 7, .command = "a\033[2Jlong-name-here"}, 1e8, 2e6, 6e6,
	        CPCD_STATE_ESTIMATED);
	add_row((struct subject){SUBJECT_PROCESS, 8, .command = "busy"}, 1e9, 4e9, 2e9, CPCD_STATE_EXACT);
	add_row((struct subject){SUBJECT_PROCESS, 9, .command = "brief"}, 2e6, 10, 0, CPCD_STATE_WAITING);
}

static void tear_down(void) {
	results_clear(&rows);
	top_view_clear(&view);
}

TestSuite(top_view, .init = set_up, .fini = tear_down);

static char *drawn(int width, int height) {
	top_view_sort(&view, &rows);
	return CAPTURE(top_view_draw(&view, &(struct top_frame){"title", "PID", "keys", &rows, NULL, width, height}, file));
}

Test(top_view, shows_rates_in_order_with_the_rest_last) {
	cr_expect_str_eq(drawn(0, 0), "title\n"
	                              "    PID    %CPU     IPC CYCLE/s  INSN/s NAME\n"
	                              "      8    50.0    0.50   2.00G   1.00G busy\n"
	                              "      7     5.0   ~3.00   1.00M  ~3.00M a?[2Jlong-name-here\n"
	                              "      9     0.1 waiting     5.0 waiting brief\n"
	                              "          100.0       -       0       0 (idle, and the rest)\n"
	                              "keys\n");
	cr_assert_eq(top_view_sort_by(&view, columns, "IPC"), 0);
	drawn(0, 0);
	cr_expect_eq(rows.lines[0].subject.id, 7);
	view.reversed = true;
	drawn(0, 0);
	cr_expect(rows.lines[0].subject.id == 9 && rows.lines[3].subject.kind == SUBJECT_REST);
}

Test(top_view, fills_every_screen_exactly) {
	for (int width = 1; width < 70; width++)
		for (int height = 1; height < 10; height++) {
			int n_lines = 0, column = width;
			for (const char *at = drawn(width, height); *at; at++) {
				if (*at != '\033') {
					column++;
					continue;
				}
				at += strcspn(at, "Hm");
				if (*at == 'H' && column == width) {
					n_lines++;
					column = 0;
				}
			}
			if (n_lines != height || column != width)
				cr_assert_fail("%d by %d: line %d has %d columns", width, height, n_lines, column);
		}
}

Test(top_view, a_narrow_screen_keeps_the_field_that_it_is_sorted_by) {
	cr_assert_eq(top_view_sort_by(&view, columns, "instructions"), 0);
	const char *screen = drawn(34, 10);
	cr_expect(strstr(screen, "INSN/s") && strstr(screen, "PID") && !strstr(screen, "CYCLE/s"));
}
