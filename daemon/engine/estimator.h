/*
 * Splits what one PIC counted in an interval among the tasks that ran. Pure.
 *
 * Run time alone is a poor guide, since tasks differ in their rates. A Kalman filter learns each task's rate from the
 * way that the mix varies between intervals; docs/architecture.md has the equations.
 */
#pragma once

#include "proto/support.h"

#define ESTIMATOR_TASKS 16
#define ESTIMATOR_MEMORY 256

/* Starts zeroed. Rates are in events per millisecond. */
struct estimator {
	size_t n_tasks;
	double usual_surprise; /* the recent mean of the squared surprise over its variance */
	uint64_t n_intervals;
	struct tracked_task {
		pid_t tid;
		double rate;
		uint64_t last_interval;
	} tasks[ESTIMATOR_TASKS];
	double covariance[ESTIMATOR_TASKS][ESTIMATOR_TASKS];
	struct former_task {
		bool known;
		pid_t tid;
		double rate;
	} former[ESTIMATOR_MEMORY];
};

struct task_share {
	pid_t tid;
	double run_ms; /* above 0 */
	double count;
};

/* Sets each share's count; they add up to `delta`. No task may appear twice. */
void estimator_split(struct estimator *estimator, struct task_share *shares, size_t n_shares, double delta);
