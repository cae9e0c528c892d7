/* Runs of one command line of `stat`: each binds, starts the command, waits for the end, and gives the counts. */
#pragma once

#include "client/cpcctl/stat/execution.h"

/* One run, in as many passes as the options ask for. Its columns are the runner's. */
struct run {
	struct results results; /* with the metrics, and under --regions a further line for each region */
	int exit_status;        /* of the command, as a shell gives it; of several passes, the last that is not 0 */
	int ending_signal;      /* that asked cpcctl to finish, or 0 */
	bool was_stopped;       /* by that signal or the timeout, before its command had ended */
	bool lacks_passes;      /* that signal came between two passes, so some columns have no count */
	struct rusage usage;    /* of the last pass's command, if results.has_cpu_times */
};

struct runner;

/*
 * Chooses the requests. All that it is given must outlive it. Free *out even after a failure. --regions needs
 * connection_share(), and cgroups need target_split_cgroups().
 */
int runner_new(const struct stat_options *options, struct cpcd_client *client, struct notes *notes,
               struct runner **out);
void runner_free(struct runner *runner);

/* -I needs an observer. */
void runner_observe(struct runner *runner, struct observer observer);

struct plan *runner_plan(struct runner *runner);

/* Needs signals_catch(). -ENOEXEC: the command could not be run. Clear run->results even after a failure. */
int runner_run(struct runner *runner, struct run *run);

/*
 * A command that was stopped, or met a failure of ours, may outlive its run. This waits for it, runs --post, and brings
 * the run's status and signal up to date. Where it is not called, the next run or runner_free() does the waiting.
 */
void runner_finish(struct runner *runner, struct run *run);
