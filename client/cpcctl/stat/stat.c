/* cpcctl stat: choose the set, then bind, run and wait, once for each run. */
#include <signal.h>
#include <string.h>

#include "client/cpcctl/child.h"
#include "client/cpcctl/connection.h"
#include "client/cpcctl/default_set.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/loss.h"
#include "client/cpcctl/stat/counting.h"
#include "client/cpcctl/stat/metrics.h"
#include "client/cpcctl/stat/report.h"
#include "client/cpcctl/stat/task_watch.h"
#include "client/cpcctl/subcommands.h"

/* Between intervals, a sample this often collects the rows of exited threads, and shows that counting still goes on. */
#define UPKEEP_PERIOD_NS NS_PER_S
/* How long the counts wait for a signalled command to finish its own output. */
#define LAST_WORDS_NS (500 * NS_PER_MS)

struct stat_job {
	struct stat_options options;
	struct stat_report report;
	struct cpcd_client *client;
	struct default_set defaults; /* zeroed if the user named the events */
	struct metrics *metrics;
	struct cpcd_set *set;
	struct counting *counting;
	struct child child;
	struct task_watch watch;
	struct run_times times;
	uint64_t start_ns, interval_start_ns;
	uint64_t clock_offset_ns; /* the daemon's time less ours, modulo 2^64 */
	int ending_signal;        /* that asked us to finish */
	unsigned n_failed_runs;
	int exit_status;
};

static void note_omissions(struct stat_job *job, const struct omissions *omissions) {
	for (size_t i = 0; i < omissions->n_causes; i++)
		stat_report_note(&job->report, omissions_note(omissions, i));
}

static int choose_set(struct stat_job *job) {
	struct stat_options *options = &job->options;
	if (options->metrics) {
		int r = metrics_plan(job->client, &options->target, options->metrics, &options->events, &job->metrics);
		if (r < 0)
			return r;
		note_omissions(job, metrics_left_out(job->metrics));
	}
	if (options->events)
		return checked(cpcd_set_new(options->events, &job->set));
	const char *software[] = {target_clock(&options->target), "context-switches", "cpu-migrations", "page-faults",
	                          NULL};
	const char *hardware[] = {"cycles", "instructions", "branches", "branch-misses", NULL};
	Cpcd__Reply *reply;
	int r = checked(client_describe(job->client, &reply));
	if (r < 0)
		return r;
	default_set_init(&job->defaults, reply->description, software, hardware);
	reply_free(reply);
	return default_set_build(&job->defaults, &job->set);
}

/* The first bind settles the default set. Later runs must count the same. */
static int bind_set(struct stat_job *job) {
	if (job->counting)
		return checked(counting_bind(job->counting, job->client, false));
	for (;;) {
		job->counting = counting_new(&job->options.target, job->set);
		int r = counting_bind(job->counting, job->client, job->options.dry_run);
		if (r == 0)
			break;
		if (!default_set_drop_refused(&job->defaults))
			return checked(r);
		counting_free(job->counting);
		job->counting = NULL;
		if ((r = default_set_build(&job->defaults, &job->set)) < 0)
			return r;
	}
	note_omissions(job, &job->defaults.left_out);
	return 0;
}

/*
 * Counts of whole CPUs are divided by the elapsed time to give bandwidth and power, so they run from one sample to
 * another, on the daemon's clock. That keeps the time of the calls themselves out.
 */
static int take_baseline(struct stat_job *job) {
	int r = counting_sample(job->counting);
	counting_set_baseline(job->counting);
	job->start_ns = job->interval_start_ns = monotonic_ns();
	job->clock_offset_ns = counting_sample_time(job->counting) - job->start_ns;
	return r;
}

static uint64_t time_of_sample(const struct stat_job *job) {
	if (job->options.target.kind == TARGET_CPUS)
		return counting_sample_time(job->counting) - job->clock_offset_ns;
	return monotonic_ns();
}

static int report_interval(struct stat_job *job, uint64_t now_ns) {
	struct results results = {.time_ns = now_ns - job->start_ns,
	                          .elapsed_ns = (double)(now_ns - job->interval_start_ns)};
	job->interval_start_ns = now_ns;
	results.n_metrics = metrics_count(job->metrics);
	counting_take_interval(job->counting, &results);
	metrics_fill(job->metrics, &results);
	int r = stat_report_interval(&job->report, &results);
	results_clear(&results);
	return r;
}

static int report_totals(struct stat_job *job) {
	struct results results = {.elapsed_ns = (double)series_mean(&job->times.elapsed).count,
	                          .repeated = job->options.repeat > 0};
	results.n_metrics = metrics_count(job->metrics);
	counting_totals(job->counting, &results);
	metrics_fill(job->metrics, &results);
	int r = stat_report_totals(&job->report, &results, &job->times);
	results_clear(&results);
	return r;
}

static bool target_has_ended(struct stat_job *job) {
	if (job->child.pid && child_has_exited(&job->child))
		return true;
	if (job->options.command)
		return false;
	return counting_has_ended(job->counting) || (job->watch.n_tasks && task_watch_all_ended(&job->watch));
}

/* Waits for the target's end, the timeout or a signal, and reports intervals meanwhile. `stop` is for the command. */
static int await_end(struct stat_job *job, struct caught_signal *stop) {
	const struct stat_options *options = &job->options;
	bool needs_upkeep = !options->command || options->target.breakdown == CPCD_BIND_BY_THREAD;
	uint64_t timeout_ns = options->timeout_ns ? job->start_ns + options->timeout_ns : NO_DEADLINE;
	uint64_t interval_ns = options->interval_ns ? job->start_ns + options->interval_ns : NO_DEADLINE;
	uint64_t upkeep_ns = needs_upkeep ? job->start_ns + UPKEEP_PERIOD_NS : NO_DEADLINE;
	while (!target_has_ended(job)) {
		if (job->watch.needs_sample)
			upkeep_ns = monotonic_ns();
		job->watch.needs_sample = false;
		uint64_t now_ns = monotonic_ns(), sample_ns = min_u64(interval_ns, upkeep_ns);
		if (now_ns >= timeout_ns) {
			*stop = (struct caught_signal){.number = SIGTERM};
			return 0;
		}
		struct caught_signal caught =
			signals_wait(job->watch.pidfds, job->watch.n_tasks,
		                 min_u64(min_u64(timeout_ns, sample_ns), task_watch_deadline(&job->watch)));
		if (signal_ends(caught.number)) {
			job->ending_signal = caught.number;
			*stop = caught;
			return 0;
		}
		now_ns = monotonic_ns();
		if (now_ns < sample_ns || now_ns >= timeout_ns)
			continue;
		int r = counting_sample(job->counting);
		if (r == 0 && now_ns >= interval_ns) {
			r = report_interval(job, time_of_sample(job));
			interval_ns = next_on_grid(interval_ns, options->interval_ns);
		}
		if (r < 0)
			return r;
		upkeep_ns = needs_upkeep ? now_ns + UPKEEP_PERIOD_NS : NO_DEADLINE;
	}
	/* A Ctrl-C that killed the command may still be waiting for us. */
	for (int number; (number = signals_wait(NULL, 0, 0).number);)
		job->ending_signal = signal_ends(number) ? number : job->ending_signal;
	return 0;
}

static int start_run(struct stat_job *job) {
	struct target *target = &job->options.target;
	int r = job->options.command ? child_hold(&job->child, job->options.command) : 0;
	target->command = job->child.pid;
	if (r < 0 || (r = bind_set(job)) < 0)
		return r;
	job->start_ns = job->interval_start_ns = monotonic_ns();
	if (target->kind != TARGET_COMMAND && (r = counting_enable(job->counting)) < 0)
		return r;
	if (target->kind == TARGET_CPUS && (r = take_baseline(job)) < 0)
		return r;
	if (job->options.command && (r = child_let_go(&job->child)) < 0)
		job->exit_status = job->child.exit_status;
	return r;
}

static void add_time(struct series *series, uint64_t ns) {
	series_add(series, &(struct measurement){.count = ns});
}

static void reap_command(struct stat_job *job, uint64_t deadline_ns) {
	if (!job->child.pid)
		return;
	int passed_on = child_reap(&job->child, deadline_ns);
	job->ending_signal = passed_on ? passed_on : job->ending_signal;
	if (!job->child.pid && job->child.exit_status) {
		job->exit_status = job->child.exit_status;
		job->n_failed_runs++;
	}
}

static void note_outcome(struct stat_job *job, bool stopped, bool kept) {
	char *note = NULL;
	if (!kept)
		append_text(&note, "", "run %u was interrupted, and is left out", job->times.elapsed.n_runs + 1);
	else if (stopped && job->options.command)
		append_text(&note, "", "counting stopped %s, before the command had finished",
		            job->ending_signal ? "on a signal" : "at the timeout");
	else if (job->child.fatal_signal)
		append_text(&note, "", "the command was killed by signal %d (%s)", job->child.fatal_signal,
		            strsignal(job->child.fatal_signal));
	stat_report_note(&job->report, note);
}

static void note_gaps(struct stat_job *job) {
	stat_report_note(&job->report, counting_explain_waiting(job->counting));
	FOR_EACH_BIT (cause, counting_causes(job->counting))
		stat_report_note(&job->report, loss_note(cause));
}

static int run_once(struct stat_job *job) {
	struct caught_signal stop = {0};
	int r = start_run(job);
	if (r < 0 || (r = await_end(job, &stop)) < 0)
		return r;
	/* A command that has exited is still a zombie here. Any other target is counted right up to the sample. */
	uint64_t end_ns = monotonic_ns();
	r = counting_sample(job->counting);
	if (stop.number || job->options.target.kind != TARGET_COMMAND)
		end_ns = time_of_sample(job);
	child_pass_on(&job->child, stop);
	if (r < 0 || (job->options.interval_ns && (r = report_interval(job, end_ns)) < 0))
		return r;
	bool keep = !job->ending_signal || !job->times.elapsed.n_runs;
	if (keep)
		note_gaps(job);
	counting_release(job->counting, keep);
	reap_command(job, end_ns + LAST_WORDS_NS);
	note_outcome(job, stop.number != 0, keep);
	if (keep)
		add_time(&job->times.elapsed, end_ns - job->start_ns);
	if (keep && !job->child.pid) {
		add_time(&job->times.user, job->child.user_ns);
		add_time(&job->times.system, job->child.system_ns);
	}
	return 0;
}

static int run_all(struct stat_job *job) {
	const struct target *target = &job->options.target;
	if (!job->options.command)
		task_watch_open(&job->watch, target->tasks, target->n_tasks, target->kind == TARGET_THREADS);
	int r = run_once(job);
	for (unsigned run = 1; r == 0 && run < job->options.repeat && !job->ending_signal; run++) {
		reap_command(job, NO_DEADLINE);
		if (!job->ending_signal)
			r = run_once(job);
	}
	if (r < 0)
		return r;
	if (job->options.repeat > 1 && job->n_failed_runs && !job->ending_signal) {
		char *note = NULL;
		append_text(&note, "", "the command failed in %u of %u runs", job->n_failed_runs, job->options.repeat);
		stat_report_note(&job->report, note);
	}
	if (job->times.elapsed.n_runs < job->options.repeat && !job->exit_status)
		job->exit_status = 128 + job->ending_signal;
	return report_totals(job);
}

static int run_job(struct stat_job *job) {
	int r = stat_report_open(&job->report, &job->options);
	if (r < 0 || (r = connection_open(&job->client)) < 0)
		return r;
	target_split_cgroups(&job->options.target, job->client);
	if ((r = choose_set(job)) < 0)
		return r;
	if (!job->options.dry_run)
		return (r = signals_catch(NULL)) < 0 ? r : run_all(job);
	if ((r = bind_set(job)) < 0)
		return r;
	return stat_report_dry_run(&job->report, job->set, counting_first_binding(job->counting));
}

int stat_main(int argc, char **argv) {
	struct stat_job job = {0};
	int r = stat_options_parse(&job.options, argc, argv);
	if (r == 0 && !job.options.helped)
		r = run_job(&job);
	counting_free(job.counting);
	if (stat_report_close(&job.report) < 0)
		r = -EIO;
	/* Our own failure is no reason to cut the user's command short. */
	reap_command(&job, NO_DEADLINE);
	task_watch_close(&job.watch);
	cpcd_set_free(job.set);
	metrics_free(job.metrics);
	default_set_clear(&job.defaults);
	connection_close(job.client);
	stat_options_clear(&job.options);
	return r < 0 && r != -ENOEXEC ? EXIT_OWN_FAILURE : job.exit_status;
}
