#include "daemon/engine/timer/apportion.h"

#include <errno.h>
#include <math.h>

/* The standard error of where a switch divides two tasks' events. */
#define SWITCH_BLUR_MS 0.002

/* The error of a line's `switch_ns`, as a part of it. It is the same at each switch, and so does not average out. */
#define SWITCH_COST_ERROR 1.0

/* However sure the filter is, its share of an interval is taken to have this error, beside that of rounding. */
#define LEAST_ERROR 0.03

static uint64_t slice_end(const struct cpu_timeline *line, size_t index) {
	return index + 1 < line->n_slices ? line->slices[index + 1].start_ns : UINT64_MAX;
}

static uint64_t overlap_ns(const struct cpu_timeline *line, size_t index, uint64_t from_ns, uint64_t to_ns) {
	uint64_t start = max_u64(line->slices[index].start_ns, from_ns), end = min_u64(slice_end(line, index), to_ns);
	return end > start ? end - start : 0;
}

/* How long before `time_ns` the PIC was read, on average over its stamp, where a later read counts as 0. */
static double ms_since_read(struct stamp stamp, uint64_t time_ns) {
	if (time_ns <= stamp.before_ns)
		return 0;
	double since = (double)(time_ns - stamp.before_ns), width = (double)(stamp.after_ns - stamp.before_ns);
	return (since < width ? since * since / width / 2 : since - width / 2) / (double)NS_PER_MS;
}

static double likely_run_ms(const struct cpu_timeline *line, size_t index, const struct interval *interval) {
	uint64_t start_ns = line->slices[index].start_ns, end_ns = min_u64(slice_end(line, index), interval->end.after_ns);
	return ms_since_read(interval->start, end_ns) - ms_since_read(interval->start, start_ns) -
	       ms_since_read(interval->end, end_ns) + ms_since_read(interval->end, start_ns);
}

static double blur_ms(const struct cpu_timeline *line, size_t index, const struct interval *interval) {
	double first = (double)overlap_ns(line, index, interval->start.before_ns, interval->start.after_ns);
	double last = (double)overlap_ns(line, index, interval->end.before_ns, interval->end.after_ns);
	return hypot(sqrt((first * first + last * last) / 12) / (double)NS_PER_MS, SWITCH_BLUR_MS);
}

static bool is_switch_within(const struct cpu_timeline *line, size_t next, const struct interval *interval) {
	return next && next < line->n_slices && line->slices[next].tid != line->slices[next - 1].tid &&
	       line->slices[next].start_ns > stamp_middle(interval->start) &&
	       line->slices[next].start_ns <= stamp_middle(interval->end);
}

static size_t share_of(struct apportionment *apportionment, pid_t tid) {
	for (size_t i = apportionment->n_shares; i--;)
		if (apportionment->shares[i].tid == tid)
			return i;
	apportionment->shares[apportionment->n_shares] = (struct task_share){.tid = tid};
	return apportionment->n_shares++;
}

int apportion_interval(struct apportionment *apportionment, const struct cpu_timeline *line,
                       const struct interval *interval, bool idle_counts) {
	if (!line->n_slices || line->slices[0].start_ns > interval->start.before_ns)
		return -ENODATA;
	if (array_reserve(&apportionment->portions, &apportionment->portions_capacity, line->n_slices,
	                  sizeof(*apportionment->portions)) < 0 ||
	    array_reserve(&apportionment->shares, &apportionment->shares_capacity, line->n_slices,
	                  sizeof(*apportionment->shares)) < 0)
		return -ENOMEM;
	apportionment->delta = interval->delta;
	apportionment->n_portions = apportionment->n_shares = 0;
	for (size_t i = 0; i < line->n_slices; i++) {
		const struct slice *slice = &line->slices[i];
		if (!overlap_ns(line, i, interval->start.before_ns, interval->end.after_ns) || (!slice->tid && !idle_counts))
			continue;
		if (slice->tid == TID_UNKNOWN)
			return -ENODATA;
		struct portion portion = {.slice = slice, .run_ms = likely_run_ms(line, i, interval)};
		if (portion.run_ms > 0) {
			int n_switches = is_switch_within(line, i, interval) + is_switch_within(line, i + 1, interval);
			portion.switching_ms = fmin(n_switches * (double)line->switch_ns / (double)NS_PER_MS, portion.run_ms / 2);
			/* That time is spent in the kernel, or with cold caches, and so counts little in user mode. */
			portion.run_ms -= idle_counts ? 0 : portion.switching_ms;
			portion.share = share_of(apportionment, slice->has_exited ? TID_EXITING : slice->tid);
			struct task_share *share = &apportionment->shares[portion.share];
			share->run_ms += portion.run_ms;
			share->blur_ms = hypot(share->blur_ms, blur_ms(line, i, interval));
		}
		apportionment->portions[apportionment->n_portions++] = portion;
	}
	estimator_split(&apportionment->estimator, apportionment->shares, apportionment->n_shares, (double)interval->delta);
	return 0;
}

static double count_of(const struct apportionment *apportionment, const struct portion *portion) {
	const struct task_share *share = &apportionment->shares[portion->share];
	return portion->run_ms > 0 ? share->count * portion->run_ms / share->run_ms : 0;
}

static double variance_of(const struct apportionment *apportionment, const struct portion *portion) {
	const struct task_share *share = &apportionment->shares[portion->share];
	return portion->run_ms > 0 ? share->variance * portion->run_ms / share->run_ms : 0;
}

static double least_variance(double count) {
	return LEAST_ERROR * count * LEAST_ERROR * count + 1.0 / 12;
}

static void add_share(uint64_t delta, double estimate, bool is_all, struct tally *tally, double *fraction) {
	uint64_t whole = is_all ? delta : min_u64((uint64_t)(estimate + *fraction), delta);
	*fraction = is_all ? *fraction : estimate + *fraction - (double)whole;
	tally->count += whole;
	tally->low += is_all ? delta : 0;
	tally->high += delta;
}

static void note_creditor(struct carry *carry, const struct task_share *share) {
	for (size_t i = 0; i < min_u64(carry->n_tasks, CARRY_TASKS); i++)
		if (carry->tasks[i].tid == share->tid)
			return;
	struct creditor *creditor = &carry->tasks[carry->n_tasks++ % CARRY_TASKS];
	carry->due += creditor->owed - creditor->owed_at_first;
	*creditor = (struct creditor){share->tid, share->owed_before, share->owed_before};
}

static double find_due(const struct estimator *estimator, struct carry *carry) {
	double due = carry->due;
	for (size_t i = 0; i < min_u64(carry->n_tasks, CARRY_TASKS); i++) {
		estimator_find_owed(estimator, carry->tasks[i].tid, &carry->tasks[i].owed);
		due += carry->tasks[i].owed - carry->tasks[i].owed_at_first;
	}
	return due;
}

void apportion_revise(const struct apportionment *apportionment, struct tally *tally, struct carry *carry) {
	struct tally gain = tally_sub(tally, &carry->revised);
	double due = round(find_due(&apportionment->estimator, carry));
	uint64_t room = due > 0 ? gain.high - gain.count : gain.count - gain.low;
	uint64_t change = fabs(due) < (double)room ? (uint64_t)fabs(due) : room;
	tally->count = due > 0 ? tally->count + change : tally->count - change;
	carry->due -= copysign((double)change, due);
	carry->revised = *tally;
}

void apportion_to_watch(const struct apportionment *apportionment, const struct watch *watch, struct tally *tally,
                        struct carry *carry) {
	size_t n_own = 0, n_unsure = 0;
	double estimate = 0, own_variance = 0, other_variance = 0, unsure_count = 0, drift = 0;
	for (size_t i = 0; i < apportionment->n_portions; i++) {
		const struct portion *portion = &apportionment->portions[i];
		if (slice_is_unsure(portion->slice, watch)) {
			n_unsure++;
			unsure_count += count_of(apportionment, portion);
		}
		if (slice_is_stray(portion->slice, watch))
			tally_lose(tally, CPCD__CAUSE__CAUSE_UNKNOWN_CGROUP);
		if (slice_belongs_to(portion->slice, watch)) {
			n_own++;
			estimate += count_of(apportionment, portion);
			if (portion->run_ms > 0)
				note_creditor(carry, &apportionment->shares[portion->share]);
			own_variance += variance_of(apportionment, portion);
		} else {
			other_variance += variance_of(apportionment, portion);
			if (portion->switching_ms > 0)
				drift += SWITCH_COST_ERROR * count_of(apportionment, portion) * portion->switching_ms / portion->run_ms;
		}
	}
	if (!n_own && !n_unsure)
		return;
	bool is_all = n_own == apportionment->n_portions && !n_unsure;
	add_share(apportionment->delta, estimate, is_all, tally, &carry->fraction);
	find_due(&apportionment->estimator, carry);
	/* What the watch's tasks get too much, the others get too little. */
	if (is_all || !apportionment->delta)
		return;
	drift = n_own ? drift : 0;
	tally->variance += fmin(own_variance, other_variance) + unsure_count * unsure_count / 3 + least_variance(estimate) +
	                   drift * (2 * carry->drift + drift);
	carry->drift += drift;
}

/* 0 for a slice that has no row. */
static uint64_t row_id(const struct slice *slice, const struct watch *watch, Cpcd__Breakdown breakdown) {
	if (!slice_belongs_to(slice, watch))
		return 0;
	if (breakdown == CPCD__BREAKDOWN__BY_CGROUP)
		return slice->cgroup;
	pid_t id = breakdown == CPCD__BREAKDOWN__BY_THREAD ? slice->tid : slice->pid;
	return id > 0 && slice->tid != TID_UNKNOWN ? (uint64_t)id : 0;
}

static struct gathered_row *row_of(const struct slice *slice, const struct watch *watch, const struct row_sink *sink) {
	uint64_t id = row_id(slice, watch, sink->breakdown);
	struct gathered_row *row = id ? row_table_get(sink->table, id) : NULL;
	if (!row)
		return NULL;
	if (slice_is_unsure(slice, watch))
		row->loss = CPCD__CAUSE__CAUSE_LOST_RECORDS;
	if (sink->breakdown != CPCD__BREAKDOWN__BY_CGROUP) {
		row->pid = slice->pid;
		gathered_row_add_owner(
			row, (struct task_owner){.kind = watch->kind == WATCH_TASKS ? OWNER_INHERITED : OWNER_UNKNOWN});
		return row;
	}
	const struct cgroup_node *node = cgroup_tree_find(watch->tree, id);
	gathered_row_name(row, node ? node->path : NULL, 0);
	struct gathered_row *former = slice->former_cgroup ? row_table_get(sink->table, slice->former_cgroup) : NULL;
	if (former)
		row->loss = former->loss = CPCD__CAUSE__CAUSE_LOST_RECORDS;
	return row;
}

void apportion_to_rows(const struct apportionment *apportionment, const struct watch *watch,
                       const struct row_sink *sink, size_t member) {
	const struct portion *end = apportionment->portions + apportionment->n_portions;
	for (const struct portion *portion = apportionment->portions; portion < end; portion++) {
		struct gathered_row *row = row_of(portion->slice, watch, sink);
		if (row) {
			row->n_portions++;
			row->estimate += count_of(apportionment, portion);
		}
	}
	for (const struct portion *portion = apportionment->portions; portion < end; portion++) {
		struct gathered_row *row = row_of(portion->slice, watch, sink);
		if (row && row->n_portions != apportionment->n_portions && apportionment->delta)
			row->tallies[sink->requests[member]].variance +=
				variance_of(apportionment, portion) + least_variance(count_of(apportionment, portion));
	}
	for (const struct portion *portion = apportionment->portions; portion < end; portion++) {
		struct gathered_row *row = row_of(portion->slice, watch, sink);
		if (!row || !row->n_portions)
			continue;
		/* Rows are rounded, not carried: they come and go, and the rest takes up the difference. */
		double half = 0.5;
		add_share(apportionment->delta, row->estimate, row->n_portions == apportionment->n_portions,
		          &row->tallies[sink->requests[member]], &half);
		row->n_portions = 0;
		row->estimate = 0;
	}
}

void apportion_time_to_rows(const struct cpu_timeline *line, const struct watch *watch, const struct row_sink *sink,
                            size_t n_members, uint64_t from_ns, uint64_t to_ns, bool was_running, Cpcd__Cause loss) {
	for (size_t i = 0; i < line->n_slices; i++) {
		uint64_t run_ns = overlap_ns(line, i, from_ns, to_ns);
		if (run_ns && line->slices[i].tid == TID_UNKNOWN)
			sink->table->loss = CPCD__CAUSE__CAUSE_LOST_RECORDS;
		else if (run_ns && sink->breakdown == CPCD__BREAKDOWN__BY_CGROUP && line->slices[i].tid &&
		         !line->slices[i].cgroup)
			sink->table->loss = CPCD__CAUSE__CAUSE_UNKNOWN_CGROUP;
		struct gathered_row *row = run_ns ? row_of(&line->slices[i], watch, sink) : NULL;
		if (row)
			row->loss = cause_or(row->loss, loss);
		for (size_t member = 0; row && member < n_members; member++)
			tally_add(&row->tallies[sink->requests[member]],
			          &(struct tally){.enabled_ns = run_ns, .running_ns = was_running ? run_ns : 0});
	}
}

void apportionment_clear(struct apportionment *apportionment) {
	free(apportionment->portions);
	free(apportionment->shares);
	*apportionment = (struct apportionment){0};
}

uint64_t apportion_run_ns(const struct cpu_timeline *line, const struct watch *watch, uint64_t from_ns,
                          uint64_t to_ns) {
	uint64_t run_ns = 0;
	for (size_t i = 0; i < line->n_slices; i++)
		if (line->slices[i].tid == TID_UNKNOWN || slice_belongs_to(&line->slices[i], watch) ||
		    slice_is_unsure(&line->slices[i], watch))
			run_ns += overlap_ns(line, i, from_ns, to_ns);
	return run_ns;
}
