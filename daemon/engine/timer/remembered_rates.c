#include "daemon/engine/timer/remembered_rates.h"

#include <math.h>

/* A task may have changed while nobody looked: by this part of its rate, and with the odds of one this briefly calm. */
#define STALE_DOUBT 0.25
#define STALE_CALM_MS 2.0

/*
 * A rate that was only guessed is not kept, or its error would pass from one binding to the next. The limit of its
 * standard error is this part of the highest sure rate, and this many events a millisecond.
 */
#define KNOWN_PART 0.05
#define KNOWN_RATE 5.0

static double largest_error(const struct estimator *estimator) {
	double highest = 0;
	for (size_t i = 0; i < estimator->n_tasks; i++)
		highest = fmax(highest, estimator->tasks[i].rate - 2 * sqrt(estimator->covariance[i][i]));
	return KNOWN_PART * highest + KNOWN_RATE;
}

/* REMEMBERED_RATES if there is none. */
static size_t find_event(const struct remembered_rates *remembered_rates, const struct encoding *encoding) {
	for (size_t i = 0; i < min_u64(remembered_rates->n_written, REMEMBERED_RATES); i++)
		if (encoding_equal(&remembered_rates->events[i].encoding, encoding))
			return i;
	return REMEMBERED_RATES;
}

void remembered_rates_write(struct remembered_rates *remembered_rates, const struct encoding *encoding,
                            const struct estimator *estimator) {
	size_t index = find_event(remembered_rates, encoding);
	struct event_rates *rates =
		&remembered_rates->events[index < REMEMBERED_RATES ? index : remembered_rates->n_written++ % REMEMBERED_RATES];
	rates->encoding = *encoding;
	rates->n_tasks = 0;
	double limit = largest_error(estimator);
	for (size_t i = 0; i < estimator->n_tasks; i++) {
		if (sqrt(estimator->covariance[i][i]) > limit)
			continue;
		struct task_model model = estimator->tasks[i];
		double doubt = STALE_DOUBT * model.rate;
		model.owed = 0;
		model.calm_ms = fmin(model.calm_ms, STALE_CALM_MS);
		rates->tasks[rates->n_tasks++] = (struct former_task){true, model, estimator->covariance[i][i] + doubt * doubt};
	}
}

void remembered_rates_read(const struct remembered_rates *remembered_rates, const struct encoding *encoding,
                           struct estimator *estimator) {
	size_t index = find_event(remembered_rates, encoding);
	for (size_t i = 0; index < REMEMBERED_RATES && i < remembered_rates->events[index].n_tasks; i++)
		estimator_introduce(estimator, &remembered_rates->events[index].tasks[i]);
}
