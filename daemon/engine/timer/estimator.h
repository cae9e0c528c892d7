/*
 * Splits what one PIC counted in an interval among the tasks that ran. Pure.
 *
 * Run time alone is a poor guide, since tasks differ in their rates. A Kalman filter learns each task's rate and how
 * steady it is, and gives what it did not expect to those that it knows least; docs/architecture.md has the equations.
 */
#pragma once

#include "proto/util/support.h"

#define ESTIMATOR_TASKS 16
#define ESTIMATOR_MEMORY 256

/* Rates are in events per millisecond. */
struct task_model {
	pid_t tid;
	double rate;
	double roughness; /* the variance of a millisecond's count, over the square of the rate */
	double calm_ms;   /* its run time since its rate last jumped */
	double owed;      /* what it should have been given beyond what it was; may be negative */
};

/* Starts zeroed. */
struct estimator {
	size_t n_tasks;
	uint64_t n_intervals;
	struct task_model tasks[ESTIMATOR_TASKS];
	uint64_t last_intervals[ESTIMATOR_TASKS];
	double covariance[ESTIMATOR_TASKS][ESTIMATOR_TASKS]; /* of the errors of two rates */
	double legacy[ESTIMATOR_TASKS][ESTIMATOR_TASKS];     /* of those of one task's count so far and another's rate */
	struct former_task {
		bool known;
		struct task_model model;
		double variance;
	} former[ESTIMATOR_MEMORY];
};

struct task_share {
	pid_t tid;
	int place;      /* in the filter, which sets it; -1 if that has no room */
	double run_ms;  /* above 0 */
	double blur_ms; /* its standard error */
	double count;
	double variance;    /* what this interval adds to that of the task's total */
	double owed_before; /* see estimator_find_owed() */

	double expected; /* scratch, like the next two */
	double noise;
	double blame;
};

/* Sets each share's count and variance; the counts add up to `delta`. No task may appear twice. */
void estimator_split(struct estimator *estimator, struct task_share *shares, size_t n_shares, double delta);

/* What hindsight adds to all that a task has been given, which later shares pay off where they can. False if unknown.
 */
bool estimator_find_owed(const struct estimator *estimator, pid_t tid, double *owed);

/* Tells it of a task that it has not met. */
void estimator_introduce(struct estimator *estimator, const struct former_task *task);
