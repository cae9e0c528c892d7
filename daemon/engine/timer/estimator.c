#include "daemon/engine/timer/estimator.h"

#include <math.h>

#define NEW_TASK_DOUBT 2.0 /* the standard error of a new task's rate, over the interval's mean rate */
#define UNSEEN_EVENTS 1.0
#define FIRST_ROUGHNESS 0.04
#define LEAST_ROUGHNESS 1e-4
#define MOST_ROUGHNESS 4.0
#define ROUGHNESS_MEMORY 16 /* in intervals */
#define RATE_MEMORY_MS 100.0
#define JUMP 9.0         /* a squared surprise over its variance: three deviations */
#define JUMP_OF_RATE 0.9 /* the part of a jump that is taken to last */
#define LEAST_CALM_MS 0.1
#define ROUNDING_NOISE 0.25 /* events come whole */
#define DEBT_MEMORY_MS 100.0
#define SMALLEST_RATE 1e-9

/* What the filter makes of one interval. */
struct step {
	struct task_share *shares;
	struct task_share *end;
	double total_ms;
	double surprise;
	double variance;              /* of the surprise */
	double gain[ESTIMATOR_TASKS]; /* its covariance with each rate */
};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FOR_EACH_SHARE(share, step) for (struct task_share *share = (step)->shares; share < (step)->end; share++)

static double square(double x) {
	return x * x;
}

static struct former_task *former_entry(struct estimator *estimator, pid_t tid) {
	return &estimator->former[(unsigned)tid % ESTIMATOR_MEMORY];
}

/* Even where nothing was counted, a new task's rate may be anything that so short a run would not have shown. */
static struct former_task recall_task(struct estimator *estimator, const struct task_share *share, double mean_rate) {
	const struct former_task *former = former_entry(estimator, share->tid);
	if (former->known && former->model.tid == share->tid)
		return *former;
	return (struct former_task){
		.model = {.tid = share->tid, .rate = mean_rate, .roughness = FIRST_ROUGHNESS},
		.variance = square(NEW_TASK_DOUBT * mean_rate) + square(UNSEEN_EVENTS / (share->run_ms + share->blur_ms)),
	};
}

static int find_task(const struct estimator *estimator, pid_t tid) {
	for (size_t i = 0; i < estimator->n_tasks; i++)
		if (estimator->tasks[i].tid == tid)
			return (int)i;
	return -1;
}

static void put_task(struct estimator *estimator, size_t place, const struct former_task *task) {
	estimator->tasks[place] = task->model;
	estimator->last_intervals[place] = estimator->n_intervals;
	for (size_t i = 0; i < ESTIMATOR_TASKS; i++) {
		estimator->covariance[place][i] = estimator->covariance[i][place] = 0;
		estimator->legacy[place][i] = estimator->legacy[i][place] = 0;
	}
	estimator->covariance[place][place] = task->variance;
}

/* Takes the place of the task that ran longest ago. Gives -1 if all places belong to tasks of this interval. */
static int admit_task(struct estimator *estimator, const struct former_task *task) {
	size_t place = estimator->n_tasks;
	if (place < ESTIMATOR_TASKS) {
		estimator->n_tasks++;
	} else {
		place = 0;
		for (size_t i = 1; i < ESTIMATOR_TASKS; i++)
			if (estimator->last_intervals[i] < estimator->last_intervals[place])
				place = i;
		if (estimator->last_intervals[place] == estimator->n_intervals)
			return -1;
		*former_entry(estimator, estimator->tasks[place].tid) =
			(struct former_task){true, estimator->tasks[place], estimator->covariance[place][place]};
	}
	put_task(estimator, place, task);
	return (int)place;
}

/* A task's noise goes with its rate, so one that has been seen to count nothing soon has none. */
static void predict_share(struct estimator *estimator, struct task_share *share, double mean_rate) {
	struct former_task task;
	if (share->place >= 0) {
		task.model = estimator->tasks[share->place];
		task.variance = estimator->covariance[share->place][share->place];
	} else {
		task = recall_task(estimator, share, mean_rate);
		share->place = admit_task(estimator, &task);
	}
	double level = square(task.model.rate) + task.variance;
	double noise = (task.model.roughness * level + fabs(task.model.rate)) * share->run_ms;
	share->owed_before = task.model.owed;
	share->expected = task.model.rate * share->run_ms;
	share->noise = noise + level * square(share->blur_ms);
	if (share->place < 0)
		share->noise += task.variance * square(share->run_ms);
	else
		estimator->covariance[share->place][share->place] += noise / square(RATE_MEMORY_MS);
}

static void weigh(const struct estimator *estimator, struct step *step) {
	step->variance = ROUNDING_NOISE;
	for (size_t i = 0; i < estimator->n_tasks; i++)
		step->gain[i] = 0;
	FOR_EACH_SHARE(share, step)
	for (size_t i = 0; share->place >= 0 && i < estimator->n_tasks; i++)
		step->gain[i] += estimator->covariance[share->place][i] * share->run_ms;
	FOR_EACH_SHARE(share, step) {
		share->blame = share->noise + (share->place < 0 ? 0 : share->run_ms * step->gain[share->place]);
		step->variance += share->blame;
	}
	step->variance = fmax(step->variance, ROUNDING_NOISE);
}

/*
 * The longer a task has been steady, the less likely it is to have changed now. One that ran briefly would need an
 * unlikely rate to explain much, and none can fall below nothing.
 */
static double odds_of_jump(const struct estimator *estimator, const struct step *step, const struct task_share *share) {
	double calm_ms = share->place < 0 ? 0 : estimator->tasks[share->place].calm_ms;
	double odds = share->run_ms / (calm_ms + LEAST_CALM_MS) * share->run_ms / (share->run_ms + step->total_ms / 2);
	if (step->surprise < 0)
		odds *= square(fmin(1, fmax(share->expected, SMALLEST_RATE) / -step->surprise));
	return odds;
}

/* Some task has changed, or was stalled. Each gets as much more variance as it is likely to be that one. */
static void allow_for_jump(struct estimator *estimator, struct step *step) {
	double unexplained = square(step->surprise) - step->variance, all_odds = 0;
	FOR_EACH_SHARE(share, step)
	all_odds += odds_of_jump(estimator, step, share);
	FOR_EACH_SHARE(share, step) {
		double chance = odds_of_jump(estimator, step, share) / all_odds;
		share->noise += chance * unexplained * (1 - JUMP_OF_RATE);
		if (share->place < 0)
			continue;
		estimator->covariance[share->place][share->place] +=
			chance * unexplained * JUMP_OF_RATE / square(share->run_ms);
		estimator->tasks[share->place].calm_ms *= 1 - chance;
	}
	weigh(estimator, step);
}

static void learn_roughness(struct estimator *estimator, const struct step *step) {
	double misfit = fmin(square(step->surprise) / step->variance, JUMP) - 1;
	FOR_EACH_SHARE(share, step) {
		if (share->place < 0)
			continue;
		struct task_model *task = &estimator->tasks[share->place];
		task->roughness *= 1 + share->noise / step->variance * misfit / ROUGHNESS_MEMORY;
		task->roughness = fmax(LEAST_ROUGHNESS, fmin(task->roughness, MOST_ROUGHNESS));
		task->calm_ms += share->run_ms;
	}
}

/*
 * An error of a rate lasts for many intervals. So their errors do not add up as if they were independent, and a
 * surprise also says something of what each task was given before.
 */
static void judge_shares(struct estimator *estimator, const struct step *step) {
	size_t n = estimator->n_tasks;
	double echo[ESTIMATOR_TASKS] = {0}; /* the covariance of each count so far with the surprise */
	FOR_EACH_SHARE(share, step)
	for (size_t i = 0; share->place >= 0 && i < n; i++)
		echo[i] += estimator->legacy[i][share->place] * share->run_ms;
	FOR_EACH_SHARE(share, step) {
		int own = share->place;
		double part = share->blame / step->variance;
		share->count = share->expected + part * step->surprise;
		share->variance = share->noise - part * share->blame;
		if (own < 0)
			continue;
		share->variance += square(share->run_ms) * estimator->covariance[own][own] +
		                   2 * (share->run_ms * estimator->legacy[own][own] - part * echo[own]);
		for (size_t i = 0; i < n; i++)
			estimator->legacy[own][i] += share->run_ms * estimator->covariance[own][i] - part * step->gain[i];
	}
	for (size_t i = 0; i < n; i++) {
		estimator->tasks[i].owed += echo[i] * step->surprise / step->variance;
		for (size_t j = 0; j < n; j++)
			estimator->legacy[i][j] -= echo[i] * step->gain[j] / step->variance;
	}
}

static void update_rates(struct estimator *estimator, const struct step *step) {
	for (size_t i = 0; i < estimator->n_tasks; i++) {
		double weight = step->gain[i] / step->variance;
		estimator->tasks[i].rate += weight * step->surprise;
		for (size_t j = 0; j < estimator->n_tasks; j++)
			estimator->covariance[i][j] -= weight * step->gain[j];
		estimator->covariance[i][i] = fmax(estimator->covariance[i][i], 0);
	}
}

/* No share can be below 0. What that adds is owed back, or noise would ratchet up into counts for a task with none. */
static void pay_out(struct estimator *estimator, const struct step *step, double delta) {
	double total = 0;
	FOR_EACH_SHARE(share, step) {
		share->expected = share->count + (share->place < 0 ? 0 : estimator->tasks[share->place].owed);
		share->count = fmax(share->expected, SMALLEST_RATE * share->run_ms);
		total += share->count;
	}
	FOR_EACH_SHARE(share, step) {
		share->count *= delta / total;
		share->variance = fmax(share->variance, 0);
		if (share->place >= 0)
			estimator->tasks[share->place].owed =
				(share->expected - share->count) * DEBT_MEMORY_MS / (DEBT_MEMORY_MS + share->run_ms);
	}
}

void estimator_introduce(struct estimator *estimator, const struct former_task *task) {
	*former_entry(estimator, task->model.tid) = *task;
}

bool estimator_find_owed(const struct estimator *estimator, pid_t tid, double *owed) {
	int place = find_task(estimator, tid);
	if (place >= 0)
		*owed = estimator->tasks[place].owed;
	return place >= 0;
}

void estimator_split(struct estimator *estimator, struct task_share *shares, size_t n_shares, double delta) {
	if (!n_shares)
		return;
	struct step step = {.shares = shares, .end = shares + n_shares, .surprise = delta};
	estimator->n_intervals++;
	FOR_EACH_SHARE(share, &step) {
		step.total_ms += share->run_ms;
		if ((share->place = find_task(estimator, share->tid)) >= 0)
			estimator->last_intervals[share->place] = estimator->n_intervals;
	}
	FOR_EACH_SHARE(share, &step) {
		predict_share(estimator, share, delta / step.total_ms);
		step.surprise -= share->expected;
	}
	weigh(estimator, &step);
	learn_roughness(estimator, &step);
	if (square(step.surprise) > JUMP * step.variance)
		allow_for_jump(estimator, &step);
	judge_shares(estimator, &step);
	update_rates(estimator, &step);
	pay_out(estimator, &step, delta);
}
