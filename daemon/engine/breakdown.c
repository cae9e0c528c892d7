/* Turns the rows that a binding's parts have gathered into those that its caller gets. */
#include <string.h>

#include "daemon/engine/id_map.h"
#include "daemon/engine/part.h"

static uint64_t less(uint64_t a, uint64_t b) {
	return a > b ? a - b : 0;
}

/* Where the rows are estimates, what they leave is at least the total less their highs, and at most less their lows. */
static struct tally remainder_of(const struct tally *total, const struct tally *rows) {
	struct tally rest = {
		.count = less(tally_count(total), rows->count),
		.low = tally_is_bounded(rows) || rows->low == rows->high ? less(total->low, rows->high) : 0,
		.high = less(total->high, rows->low),
		.enabled_ns = less(total->enabled_ns, rows->enabled_ns),
		.n_losses = total->n_losses,
		.cause = total->cause,
	};
	rest.running_ns = less(rest.enabled_ns, less(total->enabled_ns, total->running_ns));
	if (!tally_is_bounded(total)) {
		rest.running_ns = max_u64(min_u64(less(total->running_ns, rows->running_ns), less(rest.enabled_ns, 1)),
		                          total->running_ns > 0);
		rest.enabled_ns = max_u64(rest.enabled_ns, rest.running_ns + 1);
	}
	return rest;
}

static void scale_row(const struct binding *binding, struct gathered_row *row, Cpcd__Cause loss) {
	for (size_t i = 0; i < binding->n_requests; i++) {
		struct meter meter = {0};
		row->tallies[i] = meter_total(&meter, &row->tallies[i], loss);
	}
}

static int publish_row(struct sample *sample, struct gathered_row *gathered, uint64_t id, pid_t pid) {
	struct row *row = sample_add_row(sample, id);
	if (!row)
		return -ENOMEM;
	row->pid = pid;
	row->ended = gathered->ended;
	row->name = gathered->name;
	gathered->name = NULL;
	memcpy(row->tallies, gathered->tallies, sample->n_requests * sizeof(*row->tallies));
	return 0;
}

/* Each row is scaled and rounded by itself, so together they may claim more than there was. */
static void trim_estimates(struct sample *sample, size_t request, struct tally *shown, uint64_t total) {
	uint64_t leeway = shown->count - shown->low, excess = min_u64(less(shown->count, total), leeway);
	for (size_t i = 0; i < sample->n_rows && excess; i++) {
		struct tally *tally = &sample->rows[i].tallies[request];
		uint64_t own_leeway = tally->count - tally->low;
		uint64_t cut = (uint64_t)((double)excess * ((double)own_leeway / (double)leeway) + 0.5);
		cut = min_u64(cut, min_u64(excess, own_leeway));
		tally->count -= cut;
		shown->count -= cut;
		excess -= cut;
		leeway -= own_leeway;
	}
}

static int add_rest(struct binding *binding, struct tally *shown) {
	struct sample *sample = &binding->fresh;
	struct row *rest = sample_add_row(sample, 0);
	if (!rest)
		return -ENOMEM;
	rest->rest = true;
	for (size_t i = 0; i < binding->n_requests; i++) {
		struct tally interval = tally_sub(&sample->totals[i], &binding->sample.totals[i]);
		trim_estimates(sample, i, &shown[i], tally_count(&interval));
		rest->tallies[i] = remainder_of(&interval, &shown[i]);
	}
	return 0;
}

int binding_finish_breakdown(struct binding *binding, struct refusal *refusal) {
	struct sample *sample = &binding->fresh;
	const struct row_judge *judge = &binding->row_judge;
	size_t n = binding->n_requests;
	struct tally *shown = calloc(n, sizeof(*shown));
	if (!shown)
		return refuse_no_memory(refusal);
	for (struct gathered_row *row = sample->gathered.first; row; row = row->next) {
		uint64_t id = row->id;
		pid_t pid = row->pid;
		if (!judge->judge(judge->context, binding, row, &id, &pid))
			continue;
		scale_row(binding, row, cause_or(row->loss, sample->gathered.loss));
		if (publish_row(sample, row, id, pid) < 0)
			sample->gathered.loss = CPCD__CAUSE__CAUSE_TABLE_FULL;
		else
			for (size_t i = 0; i < n; i++)
				tally_add(&shown[i], &row->tallies[i]);
	}
	for (size_t i = 0; i < n && judge->hides_totals; i++) {
		sample->totals[i] = binding->sample.totals[i];
		tally_add(&sample->totals[i], &shown[i]);
		tally_lose(&sample->totals[i], sample->gathered.loss);
	}
	row_table_clear(&sample->gathered);
	if (sample->n_rows)
		qsort(sample->rows, sample->n_rows, sizeof(*sample->rows), compare_ids);
	int r = judge->hides_totals ? 0 : add_rest(binding, shown);
	free(shown);
	return r < 0 ? refuse_no_memory(refusal) : 0;
}
