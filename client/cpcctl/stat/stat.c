/* cpcctl stat: make the runs, and report their means. */
#include <signal.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/saved/saved_file.h"
#include "client/cpcctl/stat/report.h"
#include "client/cpcctl/stat/runner.h"
#include "client/cpcctl/subcommands.h"

struct stat_job {
	struct stat_options options;
	struct stat_report report;
	struct cpcd_client *client;
	struct runner *runner;
	struct totals totals;
	struct saved_run *saved; /* NULL without --save */
	struct run run;          /* the latest */
	unsigned n_failed_runs;
	int exit_status; /* of the last run before that which failed */
};

static int report_interval(void *report, const struct results *results) {
	return stat_report_interval(report, results);
}

static int report_totals(struct stat_job *job) {
	totals_find_means(&job->totals);
	job->totals.means.repeated = job->options.repeat > 0;
	metrics_fill(runner_plan(job->runner)->metrics, &job->totals.means);
	int r = stat_report_totals(&job->report, &job->totals);
	totals_clear(&job->totals);
	return r;
}

static int run_once(struct stat_job *job) {
	struct run *run = &job->run;
	job->exit_status = run->exit_status ? run->exit_status : job->exit_status;
	job->n_failed_runs += run->exit_status != 0;
	int r = runner_run(job->runner, run);
	if (r == 0 && run->ending_signal && job->totals.n_runs) {
		notes_add(&job->report.notes, "run %zu was interrupted, and is left out", job->totals.n_runs + 1);
	} else if (r == 0) {
		totals_add(&job->totals, &run->results);
		if (run->lacks_passes)
			notes_add(&job->report.notes, "the later passes were not made, so their events have no count");
		/* A command that outlives its run has been cut short. */
		int status = run->was_stopped && !run->exit_status ? 128 + SIGTERM : run->exit_status;
		r = job->saved ? saved_run_add(job->saved, &run->results, status) : 0;
	}
	results_clear(&run->results);
	return r;
}

/* perf's -r 0. */
static int run_for_ever(struct stat_job *job) {
	int r = 0;
	while (r == 0 && !job->run.ending_signal) {
		if ((r = run_once(job)) == 0)
			r = report_totals(job);
		runner_finish(job->runner, &job->run);
	}
	return r;
}

/* The runs before a failure are not lost. */
static int run_all(struct stat_job *job) {
	unsigned n_wanted = job->options.repeat;
	int r = run_once(job);
	while (r == 0 && job->totals.n_runs < n_wanted && !job->run.ending_signal) {
		runner_finish(job->runner, &job->run);
		if (!job->run.ending_signal)
			r = run_once(job);
	}
	if (!job->totals.n_runs)
		return r;
	unsigned n_failed = job->n_failed_runs + (job->run.exit_status != 0);
	if (r < 0)
		notes_add(&job->report.notes, "only %zu of %u runs were made", job->totals.n_runs, n_wanted);
	else if (n_wanted > 1 && n_failed && !job->run.ending_signal)
		notes_add(&job->report.notes, "the command failed in %u of %u runs", n_failed, n_wanted);
	if ((job->totals.n_runs < n_wanted || job->run.lacks_passes) && !job->exit_status)
		job->exit_status = 128 + job->run.ending_signal;
	int saved = job->saved && job->saved->n_runs ? saved_file_write(job->options.save, job->saved) : 0;
	int reported = report_totals(job);
	return r < 0 ? r : saved < 0 ? saved : reported;
}

/* compare refuses sides that differ in this. To be freed. */
static char *describe_extent(const struct stat_options *options) {
	static const char *const kinds[] = {"command", "processes", "threads", "cpus", "cgroups"};
	const struct target *target = &options->target;
	char *words = must(strdup(kinds[target->kind]));
	if (target->cpus)
		append_text(&words, " ", "%s", target->cpus);
	if (!target->inherit)
		append_text(&words, " ", "without children");
	if (options->delay_ns || options->control || options->interval_count)
		append_text(&words, " ", "for a part of the run");
	return words;
}

static int begin_saving(struct stat_job *job) {
	const struct stat_options *options = &job->options;
	if (options->target.n_cgroups > 1)
		return fail(-EINVAL, "--save keeps the runs of one cgroup; save each in a file of its own");
	char *extent = describe_extent(options);
	struct saved_request request = {options->command, extent, options->events, options->metrics, options->regions};
	int r = saved_file_check(options->save);
	if (r == 0)
		r = saved_run_new(job->client, &request, &job->saved);
	free(extent);
	return r;
}

static int run_job(struct stat_job *job) {
	if (job->options.regions)
		connection_share();
	int r = stat_report_open(&job->report, &job->options);
	if (r < 0 || (r = connection_open(&job->client)) < 0)
		return r;
	target_split_cgroups(&job->options.target, job->client);
	if (job->options.save && (r = begin_saving(job)) < 0)
		return r;
	if ((r = runner_new(&job->options, job->client, &job->report.notes, &job->runner)) < 0)
		return r;
	if (job->options.dry_run)
		return stat_report_dry_run(&job->report, runner_plan(job->runner));
	runner_observe(job->runner, (struct observer){.context = &job->report, .take_interval = report_interval});
	if ((r = signals_catch(NULL)) < 0)
		return r;
	r = job->options.for_ever ? run_for_ever(job) : run_all(job);
	runner_finish(job->runner, &job->run);
	return r;
}

int stat_main(int argc, char **argv) {
	struct stat_job job = {0};
	int r = stat_options_parse(&job.options, argc, argv);
	if (r == 0 && !job.options.helped)
		r = run_job(&job);
	runner_free(job.runner);
	if (stat_report_close(&job.report) < 0)
		r = -EIO;
	totals_clear(&job.totals);
	saved_run_free(job.saved);
	connection_close(job.client);
	stat_options_clear(&job.options);
	if (r < 0 && r != -ENOEXEC)
		return EXIT_OWN_FAILURE;
	return job.run.exit_status ? job.run.exit_status : job.exit_status;
}
