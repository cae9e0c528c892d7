#include "client/cpcctl/stat/runner.h"

#include <fcntl.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/regions/collector.h"

struct runner {
	const struct stat_options *options;
	struct target target; /* the options' own, with a command and domains */
	struct plan plan;
	struct control control;
	struct observer observer;
	struct execution execution;
	bool is_executing, wants_post;
	struct region_collector *collector;
};

int runner_new(const struct stat_options *options, struct cpcd_client *client, struct notes *notes,
               struct runner **out) {
	struct runner *runner = *out = must(calloc(1, sizeof(*runner)));
	runner->options = options;
	runner->target = options->target;
	runner->target.starts_disabled = options->delay_ns != 0;
	runner->plan = (struct plan){.options = options, .target = &runner->target, .client = client, .notes = notes};
	int r = control_open(&runner->control, options->control);
	if (r == 0 && options->domains)
		r = domains_new(options->domains, options->target.cpus, &runner->target.domains);
	return r < 0 ? r : plan_make(&runner->plan);
}

void runner_free(struct runner *runner) {
	if (!runner)
		return;
	runner_finish(runner, &(struct run){0});
	plan_clear(&runner->plan);
	domains_free(runner->target.domains);
	control_close(&runner->control);
	free(runner);
}

void runner_observe(struct runner *runner, struct observer observer) {
	runner->observer = observer;
}

struct plan *runner_plan(struct runner *runner) {
	return &runner->plan;
}

/* Gives its status, or a negative errno. */
static int run_hook(const char *line, struct run *run) {
	struct child shell = {0};
	int r = child_hold(&shell, (char *[]){"/bin/sh", "-c", (char *)line, NULL});
	if (r < 0 || child_let_go(&shell) < 0)
		return -EIO;
	int passed_on = child_reap(&shell, NO_DEADLINE);
	run->ending_signal = passed_on ? passed_on : run->ending_signal;
	return shell.exit_status;
}

static void take_outcome(const struct execution *execution, struct run *run) {
	if (execution->ending_signal)
		run->ending_signal = execution->ending_signal;
	run->was_stopped |= execution->was_stopped && execution->plan->options->command;
	if (execution->child.exit_status)
		run->exit_status = execution->child.exit_status;
}

void runner_finish(struct runner *runner, struct run *run) {
	if (!runner->is_executing)
		return;
	execution_finish(&runner->execution);
	take_outcome(&runner->execution, run);
	region_collector_free(runner->collector);
	runner->collector = NULL;
	int status = runner->wants_post ? run_hook(runner->options->post, run) : 0;
	if (status > 0)
		notes_add(runner->plan.notes, "the command of --post ended with status %d", status);
	runner->is_executing = runner->wants_post = false;
}

static void prepare_command(void *context) {
	const struct runner *runner = context;
	if (runner->options->quiet_command)
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
	if (runner->collector)
		region_collector_offer(runner->collector);
}

static int add_regions(struct runner *runner, const struct pass *pass, struct results *results) {
	const struct region_total *totals;
	char **problems;
	size_t n_totals, n_problems;
	int r = region_collector_read(runner->collector, &totals, &n_totals, &problems, &n_problems);
	for (size_t i = 0; r == 0 && i < n_problems; i++)
		notes_add(runner->plan.notes, "%s", problems[i]);
	for (size_t i = 0; r == 0 && i < n_totals; i++) {
		struct subject region = {.kind = SUBJECT_REGION, .region = totals[i].name};
		struct line *line =
			pass == runner->plan.passes ? results_add_line(results, &region) : results_line_of(results, &region, i);
		line->subject.calls += (double)totals[i].calls;
		line->subject.elapsed_ns += (double)totals[i].elapsed_ns;
		for (size_t request = 0; request < pass->n_columns; request++)
			line->measurements[pass->columns[request]] = totals[i].measurements[request];
	}
	return r;
}

static void note_end(const struct runner *runner) {
	const struct execution *execution = &runner->execution;
	if (execution->was_stopped && runner->options->command)
		notes_add(runner->plan.notes, "counting stopped %s, before the command had finished",
		          execution->ending_signal ? "on a signal" : "at the timeout");
	else if (execution->child.fatal_signal)
		notes_add(runner->plan.notes, "the command was killed by signal %d (%s)", execution->child.fatal_signal,
		          strsignal(execution->child.fatal_signal));
}

static void add_times(const struct runner *runner, struct run *run) {
	const struct execution *execution = &runner->execution;
	struct results *results = &run->results;
	bool has_ended = runner->target.kind == TARGET_COMMAND && !execution->child.pid;
	results->has_cpu_times = has_ended && (execution->pass == 0 || results->has_cpu_times);
	results->elapsed_ns += (double)execution->elapsed_ns;
	run->usage = execution->child.usage;
	results->user_ns += (double)timeval_ns(run->usage.ru_utime);
	results->system_ns += (double)timeval_ns(run->usage.ru_stime);
}

static int run_pass(struct runner *runner, size_t index, struct run *run) {
	const struct stat_options *options = runner->options;
	int r = options->pre ? run_hook(options->pre, run) : 0;
	if (r != 0)
		return r < 0 ? r : fail(-ECANCELED, "the command of --pre ended with status %d, so the run was not made", r);
	if (options->sync)
		sync();
	runner->execution = (struct execution){
		.plan = &runner->plan,
		.pass = index,
		.target = &runner->target,
		.control = &runner->control,
		.observer = &runner->observer,
		.child = {.prepare = prepare_command, .context = runner},
	};
	runner->is_executing = true;
	if (options->regions)
		r = region_collector_new(runner->plan.client, connection_socket(), runner->plan.passes[index].spec,
		                         &runner->collector);
	if (r == 0)
		r = execution_run(&runner->execution, &run->results);
	take_outcome(&runner->execution, run);
	runner->wants_post = options->post && runner->execution.start_ns;
	if (r < 0 || (options->regions && (r = add_regions(runner, &runner->plan.passes[index], &run->results)) < 0))
		return r;
	note_end(runner);
	add_times(runner, run);
	if (!runner->execution.child.pid)
		runner_finish(runner, run);
	return 0;
}

/* Turns the sums over the passes that were made into means. The others have no counts. */
static void average_passes(const struct plan *plan, size_t n_made, struct results *results) {
	results->n_runs = 1;
	results->elapsed_ns /= (double)n_made;
	results->user_ns /= (double)n_made;
	results->system_ns /= (double)n_made;
	for (size_t i = 0; i < results->n_lines; i++) {
		struct line *line = &results->lines[i];
		line->subject.calls /= (double)n_made;
		line->subject.elapsed_ns /= (double)n_made;
		for (size_t column = 0; column < plan->n_columns; column++)
			if (plan->columns[column].pass > n_made)
				line->measurements[column] = NO_MEASUREMENT;
	}
}

int runner_run(struct runner *runner, struct run *run) {
	runner_finish(runner, &(struct run){0});
	*run = (struct run){0};
	size_t n_made = 0;
	do {
		int r = run_pass(runner, n_made++, run);
		if (r < 0)
			return r;
		if (n_made < runner->plan.n_passes && !run->ending_signal)
			runner_finish(runner, run);
	} while (n_made < runner->plan.n_passes && !run->ending_signal);
	run->lacks_passes = n_made < runner->plan.n_passes;
	average_passes(&runner->plan, n_made, &run->results);
	plan_complete_results(&runner->plan, &run->results);
	return 0;
}
