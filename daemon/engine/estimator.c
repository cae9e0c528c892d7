#include "daemon/engine/estimator.h"

#define NEW_TASK_VARIANCE 100.0
#define DRIFT_PER_MS 0.3
#define OUTLIER 9.0 /* times the usual squared surprise: three deviations */
#define SURPRISE_MEMORY 8
#define LEAST_NOISE 0.02 /* of the count of an interval */
#define SMALLEST_RATE 1e-9

static struct former_task *former_entry(struct estimator *estimator, pid_t tid) {
	return &estimator->former[(unsigned)tid % ESTIMATOR_MEMORY];
}

static double untracked_rate(struct estimator *estimator, pid_t tid, double mean_rate) {
	const struct former_task *former = former_entry(estimator, tid);
	return former->known && former->tid == tid ? former->rate : mean_rate;
}

static int find_task(const struct estimator *estimator, pid_t tid) {
	for (size_t i = 0; i < estimator->n_tasks; i++)
		if (estimator->tasks[i].tid == tid)
			return (int)i;
	return -1;
}

/* Takes the place of the task that ran longest ago. Gives -1 if all places belong to tasks of this interval. */
static int admit_task(struct estimator *estimator, pid_t tid, double rate) {
	size_t place = estimator->n_tasks;
	if (place < ESTIMATOR_TASKS) {
		estimator->n_tasks++;
	} else {
		place = 0;
		for (size_t i = 1; i < ESTIMATOR_TASKS; i++)
			if (estimator->tasks[i].last_interval < estimator->tasks[place].last_interval)
				place = i;
		const struct tracked_task *leaving = &estimator->tasks[place];
		if (leaving->last_interval == estimator->n_intervals)
			return -1;
		*former_entry(estimator, leaving->tid) = (struct former_task){true, leaving->tid, leaving->rate};
	}
	estimator->tasks[place] = (struct tracked_task){tid, rate, estimator->n_intervals};
	for (size_t i = 0; i < ESTIMATOR_TASKS; i++)
		estimator->covariance[place][i] = estimator->covariance[i][place] = 0;
	estimator->covariance[place][place] = NEW_TASK_VARIANCE;
	return (int)place;
}

/*
 * A stall, as when a hypervisor takes the CPU away, gives a task a long run with no events, and one such interval would
 * outweigh hundreds. So an outlier counts as a noisier measurement. A lasting change soon raises what is usual.
 */
static double discount_outlier(struct estimator *estimator, double surprise, double delta, double variance) {
	double squared = surprise * surprise / variance, noise = 1 + LEAST_NOISE * delta;
	double least = noise * noise / variance;
	double usual = estimator->usual_surprise > least ? estimator->usual_surprise : least, limit = OUTLIER * usual;
	estimator->usual_surprise = usual + ((squared < limit ? squared : limit) - usual) / SURPRISE_MEMORY;
	return squared > limit ? variance * squared / limit : variance;
}

static void update_rates(struct estimator *estimator, const double *run_ms, double total_ms, double delta,
                         double expected) {
	size_t n = estimator->n_tasks;
	double surprise = delta - expected;
	double gain[ESTIMATOR_TASKS] = {0}, variance = total_ms;
	for (size_t j = 0; j < n; j++) {
		if (run_ms[j] == 0)
			continue;
		estimator->covariance[j][j] += DRIFT_PER_MS * run_ms[j];
		for (size_t i = 0; i < n; i++)
			gain[i] += estimator->covariance[j][i] * run_ms[j];
	}
	for (size_t i = 0; i < n; i++)
		variance += run_ms[i] * gain[i];
	variance = discount_outlier(estimator, surprise, delta, variance);
	for (size_t i = 0; i < n; i++) {
		/* A rate may dip below 0: clipping it here would ratchet noise up into counts for a task that has none. */
		double weight = gain[i] / variance;
		estimator->tasks[i].rate += weight * surprise;
		for (size_t j = 0; j < n; j++)
			estimator->covariance[i][j] -= weight * gain[j];
	}
}

void estimator_split(struct estimator *estimator, struct task_share *shares, size_t n_shares, double delta) {
	double total_ms = 0;
	estimator->n_intervals++;
	for (size_t i = 0; i < n_shares; i++) {
		total_ms += shares[i].run_ms;
		int place = find_task(estimator, shares[i].tid);
		if (place >= 0)
			estimator->tasks[place].last_interval = estimator->n_intervals;
	}
	if (!n_shares)
		return;

	double mean_rate = delta / total_ms, run_ms[ESTIMATOR_TASKS] = {0}, expected = 0;
	for (size_t i = 0; i < n_shares; i++) {
		int place = find_task(estimator, shares[i].tid);
		double rate = place >= 0 ? estimator->tasks[place].rate : untracked_rate(estimator, shares[i].tid, mean_rate);
		if (place < 0)
			place = admit_task(estimator, shares[i].tid, rate);
		if (place >= 0)
			run_ms[place] = shares[i].run_ms;
		expected += rate * shares[i].run_ms;
	}
	update_rates(estimator, run_ms, total_ms, delta, expected);

	double total_weight = 0;
	for (size_t i = 0; i < n_shares; i++) {
		int place = find_task(estimator, shares[i].tid);
		double rate = place >= 0 ? estimator->tasks[place].rate : untracked_rate(estimator, shares[i].tid, mean_rate);
		shares[i].count = (rate > SMALLEST_RATE ? rate : SMALLEST_RATE) * shares[i].run_ms;
		total_weight += shares[i].count;
	}
	for (size_t i = 0; i < n_shares; i++)
		shares[i].count *= delta / total_weight;
}
