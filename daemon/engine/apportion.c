#include "daemon/engine/apportion.h"

#include <errno.h>

static uint64_t slice_end(const struct cpu_timeline *line, size_t index) {
	return index + 1 < line->n_slices ? line->slices[index + 1].start_ns : UINT64_MAX;
}

static uint64_t overlap_ns(const struct cpu_timeline *line, size_t index, uint64_t from_ns, uint64_t to_ns) {
	uint64_t start = max_u64(line->slices[index].start_ns, from_ns), end = min_u64(slice_end(line, index), to_ns);
	return end > start ? end - start : 0;
}

static size_t share_of(struct apportionment *apportionment, pid_t tid) {
	for (size_t i = apportionment->n_shares; i--;)
		if (apportionment->shares[i].tid == tid)
			return i;
	apportionment->shares[apportionment->n_shares] = (struct task_share){.tid = tid};
	return apportionment->n_shares++;
}

int apportion_interval(struct apportionment *apportionment, const struct cpu_timeline *line,
                       const struct interval *interval, bool idle_counts, struct estimator *estimator) {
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
		uint64_t run_ns = overlap_ns(line, i, stamp_middle(interval->start), stamp_middle(interval->end));
		struct portion portion = {.slice = slice, .run_ms = (double)run_ns / (double)NS_PER_MS};
		if (run_ns) {
			portion.share = share_of(apportionment, slice->tid);
			apportionment->shares[portion.share].run_ms += portion.run_ms;
		}
		apportionment->portions[apportionment->n_portions++] = portion;
	}
	estimator_split(estimator, apportionment->shares, apportionment->n_shares, (double)interval->delta);
	return 0;
}

void apportion_to_watch(const struct apportionment *apportionment, const struct watch *watch, struct tally *tally,
                        double *fraction) {
	size_t n_own = 0;
	double estimate = *fraction;
	for (size_t i = 0; i < apportionment->n_portions; i++) {
		const struct portion *portion = &apportionment->portions[i];
		if (!slice_belongs_to(portion->slice, watch))
			continue;
		n_own++;
		if (portion->run_ms > 0) {
			const struct task_share *share = &apportionment->shares[portion->share];
			estimate += share->count * portion->run_ms / share->run_ms;
		}
	}
	if (!n_own)
		return;
	tally->high += apportionment->delta;
	if (n_own == apportionment->n_portions) {
		tally->low += apportionment->delta;
		tally->count += apportionment->delta;
		return;
	}
	uint64_t whole = min_u64((uint64_t)estimate, apportionment->delta);
	tally->count += whole;
	*fraction = estimate - (double)whole;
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
		if (line->slices[i].tid == TID_UNKNOWN || slice_belongs_to(&line->slices[i], watch))
			run_ns += overlap_ns(line, i, from_ns, to_ns);
	return run_ns;
}
