/* cpcctl compare: open the sides, let the commands take turns until a look at their runs is final, and print it. */
#include <string.h>

#include "client/cpcctl/compare/command_side.h"
#include "client/cpcctl/compare/print.h"
#include "client/cpcctl/compare/wording.h"
#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/output.h"
#include "client/cpcctl/saved/saved_file.h"
#include "client/cpcctl/signals.h"
#include "client/cpcctl/subcommands.h"

#define EXIT_OVER 1
#define EXIT_UNDECIDED 2

struct compare_job {
	struct compare_options options;
	struct output output;
	struct notes notes;
	struct cpcd_client *client;
	struct side *sides;
	struct command_side *commands;
	size_t n_commands;
	struct selection selection;
	struct comparison comparison;
	int ending_signal;
};

static int open_sides(struct compare_job *job) {
	job->sides = NEW_ARRAY(struct side, job->options.n_sides);
	job->commands = NEW_ARRAY(struct command_side, job->options.n_sides);
	int r = 0;
	for (size_t i = 0; r == 0 && i < job->options.n_sides; i++) {
		struct side *side = &job->sides[i];
		side->text = job->options.sides[i];
		r = side_is_saved(side) ? saved_file_read(side->text + 1, &side->runs)
		                        : command_side_parse(&job->commands[job->n_commands++], side);
	}
	return r;
}

/* Otherwise the first run would use up the input, and do other work than the rest. */
static int close_input(void) {
	return freopen("/dev/null", "r", stdin) ? 0 : fail(-EIO, "cannot open /dev/null: %s", strerror(errno));
}

static int prepare_commands(struct compare_job *job) {
	if (job->options.regions)
		connection_share();
	int r = close_input();
	if (r == 0)
		r = connection_open(&job->client);
	struct saved_request request = request_for_sides(&job->options, job->sides);
	for (size_t i = 0; r == 0 && i < job->n_commands; i++)
		r = command_side_prepare(&job->commands[i], request, job->client, &job->notes);
	return r < 0 ? r : signals_catch(NULL);
}

static int run_rounds(struct compare_job *job, unsigned n_rounds, bool keep) {
	int r = 0;
	for (unsigned round = 0; r == 0 && round < n_rounds; round++)
		for (size_t i = 0; r == 0 && i < job->n_commands; i++)
			r = command_side_run(&job->commands[i], keep, &job->ending_signal);
	return r;
}

static struct schedule choose_schedule(const struct compare_job *job) {
	if (!job->n_commands)
		return (struct schedule){.runs = 1};
	return (struct schedule){job->options.repeat || job->options.n_limits ? job->options.repeat : DEFAULT_RUNS};
}

/* The first round shows what is counted, and so whether the rest would be of any use. */
static int compare_sides(struct compare_job *job) {
	struct schedule schedule = choose_schedule(job);
	int r = run_rounds(job, job->options.warmup, false);
	if (r < 0 || (r = run_rounds(job, 1, true)) < 0 ||
	    (r = selection_make(&job->selection, &job->options, job->sides, &job->notes)) < 0)
		return r;
	for (unsigned n_runs = 1, look = schedule_next_look(schedule, 0);;) {
		if ((r = run_rounds(job, look - n_runs, true)) < 0 ||
		    (r = comparison_make(&job->comparison, &job->selection, schedule)) < 0)
			return r;
		n_runs = look;
		if (comparison_is_final(&job->comparison) || !(look = schedule_next_look(schedule, n_runs)))
			return 0;
		comparison_clear(&job->comparison);
		if (isatty(STDERR_FILENO))
			complain("cannot tell after %u runs; going on to %u, of at most %d", n_runs, look, RUN_CAP);
	}
}

static int print_comparison(struct compare_job *job) {
	static void (*const printers[])(const struct comparison *, struct notes *, FILE *) = {
		[COMPARE_TABLE] = comparison_print_table,
		[COMPARE_MARKDOWN] = comparison_print_markdown,
		[COMPARE_JSON] = comparison_print_json,
	};
	struct notes notes = {0};
	comparison_forecast(&job->comparison);
	explain_comparison(&job->comparison, &notes);
	for (size_t i = 0; i < job->notes.n_texts; i++)
		notes_add(&notes, "%s", job->notes.texts[i]);
	printers[job->options.format](&job->comparison, &notes, job->output.file);
	notes_clear(&notes);
	return output_flush(&job->output);
}

static int run_job(struct compare_job *job) {
	const struct compare_options *options = &job->options;
	int r = output_open(&job->output, NULL, false, STDOUT_FILENO);
	if (r < 0 || (options->save && (r = saved_file_check(options->save)) < 0) || (r = open_sides(job)) < 0 ||
	    (job->n_commands && (r = prepare_commands(job)) < 0) ||
	    (r = sides_check_alike(job->sides, options->n_sides, options->regions)) < 0 || (r = compare_sides(job)) < 0)
		return r;
	r = print_comparison(job);
	if (options->save && saved_file_write(options->save, job->sides[options->n_sides - 1].runs) < 0)
		r = -EIO;
	return r;
}

int compare_main(int argc, char **argv) {
	struct compare_job job = {0};
	int r = compare_options_parse(&job.options, argc, argv);
	if (r == 0 && !job.options.helped)
		r = run_job(&job);
	if (output_close(&job.output) < 0)
		r = -EIO;
	enum verdict verdict = job.comparison.verdict;
	comparison_clear(&job.comparison);
	selection_clear(&job.selection);
	for (size_t i = 0; i < job.n_commands; i++)
		command_side_clear(&job.commands[i]);
	for (size_t i = 0; job.sides && i < job.options.n_sides; i++)
		saved_run_free(job.sides[i].runs);
	free(job.commands);
	free(job.sides);
	notes_clear(&job.notes);
	connection_close(job.client);
	compare_options_clear(&job.options);
	if (r < 0)
		return job.ending_signal ? 128 + job.ending_signal : EXIT_OWN_FAILURE;
	return verdict == VERDICT_OVER ? EXIT_OVER : verdict == VERDICT_UNDECIDED ? EXIT_UNDECIDED : EXIT_SUCCESS;
}
