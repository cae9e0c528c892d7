#include "daemon/engine/breakdown.h"

#include <string.h>

#include "daemon/engine/row_rates.h"
#include "pcbe/perf/slices_abi.h"
#include "proto/util/id_map.h"

/* Where the rows are estimates, what they leave is at least the total less their highs, and at most less their lows. */
static struct tally remainder_of(const struct tally *total, const struct tally *rows, Cpcd__Cause missing) {
	bool rows_are_whole = !missing && !rows->n_losses;
	struct tally rest = {
		.count = excess(tally_count(total), rows->count),
		.low =
			rows_are_whole && (tally_is_bounded(rows) || rows->low == rows->high) ? excess(total->low, rows->high) : 0,
		.high = excess(total->high, rows->low),
		.enabled_ns = excess(total->enabled_ns, rows->enabled_ns),
		.n_losses = total->n_losses,
		.cause = total->cause,
	};
	rest.running_ns = excess(rest.enabled_ns, excess(total->enabled_ns, total->running_ns));
	if (!tally_is_bounded(total)) {
		rest.running_ns = max_u64(min_u64(excess(total->running_ns, rows->running_ns), excess(rest.enabled_ns, 1)),
		                          total->running_ns > 0);
		rest.enabled_ns = max_u64(rest.enabled_ns, rest.running_ns + 1);
	}
	if (!rest.n_losses)
		tally_lose(&rest, missing);
	return rest;
}

static int publish_row(struct sample *sample, const struct gathered_row *gathered, uint64_t id, pid_t pid,
                       Cpcd__Cause loss) {
	char *name = gathered->name ? arena_alloc(&sample->arena, strlen(gathered->name) + 1) : NULL;
	struct row *row = name || !gathered->name ? sample_add_row(sample, id) : NULL;
	if (!row)
		return -ENOMEM;
	row->pid = pid;
	row->ended = gathered->ended;
	row->lifetime = gathered->lifetime;
	row->name = name ? memcpy(name, gathered->name, strlen(gathered->name)) : NULL;
	for (size_t i = 0; i < sample->n_requests; i++) {
		struct tally *tally = &row->tallies[i];
		*tally = gathered->tallies[i];
		tally->running_ns = min_u64(tally->running_ns, tally->enabled_ns);
		tally_lose(tally, loss);
	}
	return 0;
}

/* Each row is apportioned and rounded by itself, so together they may claim more than there was. */
static void trim_estimates(struct sample *sample, size_t request, struct tally *shown, uint64_t total) {
	uint64_t leeway = shown->count - shown->low, surplus = min_u64(excess(shown->count, total), leeway);
	for (size_t i = 0; i < sample->n_rows && surplus; i++) {
		struct tally *tally = &sample->rows[i].tallies[request];
		uint64_t own_leeway = tally->count - tally->low;
		uint64_t cut = (uint64_t)((double)surplus * ((double)own_leeway / (double)leeway) + 0.5);
		cut = min_u64(cut, min_u64(surplus, own_leeway));
		tally->count -= cut;
		shown->count -= cut;
		surplus -= cut;
		leeway -= own_leeway;
	}
}

/*
 * A row's time off a PIC is made up for at the row's rate, which the total knows nothing of. So the total gets ahead of
 * its own estimate when the rows need it, and falls back when the rest can spare it.
 */
static void lend_to_rows(struct bound_request *request, struct tally *interval, const struct tally *shown) {
	uint64_t own = tally_count(interval),
			 least = max_u64(interval->low, shown->count + excess(interval->low, shown->high));
	interval->count = max_u64(least, excess(own, request->lent_to_rows));
	request->lent_to_rows += interval->count - own;
}

static int add_rest(struct binding *binding, struct tally *shown, Cpcd__Cause missing) {
	struct sample *sample = &binding->fresh;
	struct row *rest = sample_add_row(sample, 0);
	if (!rest)
		return -ENOMEM;
	rest->rest = true;
	for (size_t i = 0; i < binding->n_requests; i++) {
		struct bound_request *request = &binding->requests[i];
		struct tally *total = &sample->totals[i];
		uint64_t lent = request->lent_to_rows;
		total->count += lent;
		struct tally interval = tally_sub(total, &binding->sample.totals[i]);
		if (tally_is_bounded(&interval))
			trim_estimates(sample, i, &shown[i], tally_count(&interval));
		else
			lend_to_rows(request, &interval, &shown[i]);
		total->count += request->lent_to_rows - lent;
		rest->tallies[i] = remainder_of(&interval, &shown[i], missing);
	}
	return 0;
}

static Cpcd__Cause crowding(const struct row_table *table, bool is_known, uid_t uid) {
	bool is_crowded = table->crowded_users & (is_known ? SLICE_USER_BIT(uid) : UINT64_MAX);
	return is_crowded ? CPCD__CAUSE__CAUSE_TABLE_FULL : CPCD__CAUSE__NO_CAUSE;
}

/* Gives why a row that the caller may see could be missing altogether. */
static Cpcd__Cause publish_rows(struct binding *binding) {
	const struct row_table *table = &binding->fresh.gathered;
	const struct row_judge *judge = &binding->row_judge;
	Cpcd__Cause missing = cause_or(table->loss, crowding(table, !judge->shows_all, judge->uid));
	for (struct gathered_row *row = table->first; row; row = row->next) {
		uint64_t id = row->id;
		pid_t pid = row->pid;
		if (binding->breakdown == CPCD__BREAKDOWN__BY_CGROUP && !row->name)
			missing = cause_or(missing, CPCD__CAUSE__CAUSE_UNKNOWN_CGROUP);
		if (!judge->judge(judge->context, binding, row, &id, &pid))
			continue;
		Cpcd__Cause loss = cause_or(table->loss, crowding(table, task_owner_has_ids(&row->owner), row->owner.uid));
		if (publish_row(&binding->fresh, row, id, pid, cause_or(row->loss, loss)) < 0)
			missing = CPCD__CAUSE__CAUSE_TABLE_FULL;
	}
	return missing;
}

int binding_finish_breakdown(struct binding *binding, struct refusal *refusal) {
	struct sample *sample = &binding->fresh;
	bool hides_totals = binding->row_judge.hides_totals;
	size_t n = binding->n_requests;
	struct tally *shown = calloc(n, sizeof(*shown));
	if (!shown)
		return refuse_no_memory(refusal);
	Cpcd__Cause missing = publish_rows(binding);
	int r = row_rates_scale(&binding->row_rates, sample, binding->breakdown == CPCD__BREAKDOWN__BY_THREAD);
	for (size_t row = 0; row < sample->n_rows; row++)
		for (size_t i = 0; i < n; i++)
			tally_add(&shown[i], &sample->rows[row].tallies[i]);
	for (size_t i = 0; i < n && hides_totals; i++) {
		sample->totals[i] = binding->sample.totals[i];
		tally_add(&sample->totals[i], &shown[i]);
		tally_lose(&sample->totals[i], missing);
	}
	if (sample->n_rows)
		qsort(sample->rows, sample->n_rows, sizeof(*sample->rows), compare_ids);
	if (r == 0 && !hides_totals)
		r = add_rest(binding, shown, missing);
	free(shown);
	if (r < 0)
		return refuse_no_memory(refusal);
	row_table_clear(&sample->gathered);
	return 0;
}
