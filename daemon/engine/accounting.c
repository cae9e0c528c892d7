/* Books each snapshot of the PICs to a ledger's demands and watches. */
#include "daemon/engine/ledger.h"

/* More than any PIC counts in a nanosecond, for long. */
#define FASTEST_RATE 16

/* More than any PIC counts in a nanosecond at all: such a jump means that someone has written to the counter. */
#define IMPOSSIBLE_RATE 4096

static uint64_t wrap_ns(const struct pmu *pmu, unsigned pic) {
	return low_bits(pmu_pic_width(pmu, pic)) / FASTEST_RATE;
}

uint64_t ledger_wrap_ns(const struct ledger *ledger) {
	uint64_t shortest = UINT64_MAX, pics = ledger_pics(ledger);
	FOR_EACH_BIT (pic, pics)
		shortest = min_u64(shortest, wrap_ns(ledger->pmu, pic));
	return shortest;
}

static void advance_slot(const struct pmu *pmu, struct slot *slot, unsigned pic, const struct snapshot *snapshot) {
	slot->has_counted = slot->is_apportioned = false;
	if (!(snapshot->pics & BIT(pic))) {
		slot->has_baseline = false;
		return;
	}
	struct stamp stamp = snapshot->stamps[pic];
	uint64_t delta = (snapshot->values[pic] - slot->value) & low_bits(pmu_pic_width(pmu, pic));
	slot->interval = (struct interval){slot->stamp, stamp, delta};
	uint64_t longest_ns = stamp.after_ns - slot->stamp.before_ns;
	slot->has_counted = slot->has_baseline && longest_ns < wrap_ns(pmu, pic) && delta / IMPOSSIBLE_RATE <= longest_ns;
	slot->value = snapshot->values[pic];
	slot->stamp = stamp;
	slot->has_baseline = true;
}

static bool apportion_slot(struct slot *slot, const struct cpu_timeline *line, bool zero_is_idle) {
	if (slot->is_apportioned)
		return true;
	if (!slot->estimator && !(slot->estimator = calloc(1, sizeof(*slot->estimator))))
		return false;
	bool idle_counts = !zero_is_idle || slot->need.encoding.mode & CPCD__MODE__MODE_KERNEL;
	slot->is_apportioned =
		apportion_interval(&slot->apportionment, line, &slot->interval, idle_counts, slot->estimator) == 0;
	return slot->is_apportioned;
}

static void book_rows(const struct demand *demand, const struct tap *tap, bool ran, uint64_t now_ns,
                      const struct cpu_timeline *line) {
	apportion_time_to_rows(line, tap->watch, &tap->rows, demand->n_slots, demand->clock_ns, now_ns, ran);
	for (size_t i = 0; ran && i < demand->n_slots; i++)
		apportion_to_rows(&slot_of(demand->needs[i])->apportionment, tap->watch, &tap->rows, i);
}

static void book_watches(const struct demand *demand, bool ran, uint64_t now_ns, uint64_t reads_ended_ns,
                         const struct cpu_timeline *line, bool zero_is_idle) {
	for (size_t i = 0; ran && i < demand->n_slots; i++)
		ran = apportion_slot(slot_of(demand->needs[i]), line, zero_is_idle);
	struct tap *tap;
	LIST_FOREACH (tap, &demand->task_taps, link) {
		if (tap->rows.table)
			book_rows(demand, tap, ran, now_ns, line);
		if (tap_counts_whole_cpu(tap))
			continue;
		uint64_t run_ns = apportion_run_ns(line, tap->watch, demand->clock_ns, now_ns);
		/* A task that ran only during a read may have done so on the side that was not counted. */
		if (!ran && !run_ns)
			run_ns = apportion_run_ns(line, tap->watch, demand->reads_began_ns, reads_ended_ns) > 0;
		for (size_t i = 0; i < demand->n_slots; i++) {
			tap->totals[i].enabled_ns += run_ns;
			if (!ran)
				continue;
			tap->totals[i].running_ns += run_ns;
			apportion_to_watch(&slot_of(demand->needs[i])->apportionment, tap->watch, &tap->totals[i],
			                   &tap->fractions[i]);
		}
	}
}

static void book_demand(struct demand *demand, const struct snapshot *snapshot, const struct cpu_timeline *line,
                        bool zero_is_idle) {
	/* PICs are read one after another, so a group's time is the mean of the instants when its own were. */
	bool ran = true, was_read = true;
	uint64_t lead_ns = 0, reads_began_ns = snapshot->time_ns;
	for (size_t i = 0; i < demand->n_slots; i++) {
		const struct slot *slot = slot_of(demand->needs[i]);
		was_read &= slot->has_baseline;
		ran &= slot->has_baseline && slot->has_counted;
		lead_ns += (snapshot->time_ns - stamp_middle(slot->stamp)) / demand->n_slots;
		if (slot->has_baseline)
			reads_began_ns = min_u64(reads_began_ns, slot->stamp.before_ns);
	}
	uint64_t now_ns = max_u64(demand->clock_ns, snapshot->time_ns - (was_read ? lead_ns : 0));
	if (demand->clock_ns) {
		uint64_t elapsed_ns = now_ns - demand->clock_ns;
		for (size_t i = 0; i < demand->n_slots; i++) {
			uint64_t delta = slot_of(demand->needs[i])->interval.delta;
			struct tally fresh = tally_of_counter(ran ? delta : 0, elapsed_ns, ran ? elapsed_ns : 0);
			if (!ran && snapshot->was_offline && encoding_stops_with_cpu(&demand->needs[i]->encoding))
				fresh.offline_ns = elapsed_ns;
			tally_add(&demand->totals[i], &fresh);
		}
		if (!LIST_EMPTY(&demand->task_taps))
			book_watches(demand, ran, now_ns, snapshot->time_ns, line, zero_is_idle);
	}
	demand->clock_ns = now_ns;
	demand->reads_began_ns = reads_began_ns;
}

void ledger_take(struct ledger *ledger, const struct snapshot *snapshot, const struct cpu_timeline *line,
                 bool zero_is_idle) {
	uint64_t pics = ledger_pics(ledger) & ~snapshot->passed_over;
	FOR_EACH_BIT (pic, pics)
		advance_slot(ledger->pmu, ledger->on_pic[pic], pic, snapshot);
	struct demand *demand;
	LIST_FOREACH (demand, &ledger->demands, link)
		if (!(demand_pics(demand) & snapshot->passed_over))
			book_demand(demand, snapshot, line, zero_is_idle);
}
