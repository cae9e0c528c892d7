/* Books each snapshot of the PICs to a ledger's demands and watches. */
#include "daemon/engine/pics/ledger.h"

/* More than any PIC counts in a nanosecond, for long. */
#define FASTEST_RATE 16

/* More than any PIC counts in a nanosecond at all: such a jump means that someone has written to the counter. */
#define IMPOSSIBLE_RATE 4096

/* A stretch on the PICs that is longer than this, and than the wait before it, is taken for several turns. */
#define LONGEST_TURN_NS (50 * NS_PER_MS)

static uint64_t wrap_ns(const struct pmu *pmu, unsigned pic) {
	return low_bits(pmu_pic_width(pmu, pic)) / FASTEST_RATE;
}

uint64_t ledger_wrap_ns(const struct ledger *ledger) {
	uint64_t shortest = UINT64_MAX, pics = ledger->pics;
	FOR_EACH_BIT (pic, pics)
		shortest = min_u64(shortest, wrap_ns(ledger->pmu, pic));
	return shortest;
}

static Cpcd__Cause why_unread(const struct snapshot *snapshot, unsigned pic) {
	if (snapshot->has_gone)
		return CPCD__CAUSE__CAUSE_CPU_OFFLINE;
	return snapshot->lost & BIT(pic) ? CPCD__CAUSE__CAUSE_PIC_TAKEN : CPCD__CAUSE__CAUSE_NO_COUNTER;
}

static void advance_slot(const struct pmu *pmu, struct slot *slot, unsigned pic, const struct snapshot *snapshot) {
	slot->has_counted = slot->is_apportioned = false;
	slot->loss = CPCD__CAUSE__NO_CAUSE;
	if (!(snapshot->pics & BIT(pic))) {
		slot->has_baseline = false;
		slot->loss = why_unread(snapshot, pic);
		return;
	}
	struct stamp stamp = snapshot->stamps[pic];
	uint64_t delta = (snapshot->values[pic] - slot->value) & low_bits(pmu_pic_width(pmu, pic));
	slot->interval = (struct interval){slot->stamp, stamp, delta};
	uint64_t longest_ns = stamp.after_ns - slot->stamp.before_ns;
	if (slot->has_baseline && longest_ns >= wrap_ns(pmu, pic))
		slot->loss = CPCD__CAUSE__CAUSE_LATE_READ;
	else if (slot->has_baseline && delta / IMPOSSIBLE_RATE > longest_ns)
		slot->loss = CPCD__CAUSE__CAUSE_PIC_TAKEN;
	slot->has_counted = slot->has_baseline && !slot->loss;
	slot->value = snapshot->values[pic];
	slot->stamp = stamp;
	slot->has_baseline = true;
}

static void book_rows(const struct tap *tap, const struct cpu_timeline *line) {
	const struct demand *demand = tap->demand;
	const struct span *span = &demand->span;
	apportion_time_to_rows(line, tap->watch, &tap->rows, demand->n_slots, span->from_ns, span->to_ns, span->ran,
	                       span->loss);
	for (size_t i = 0; span->ran && i < demand->n_slots; i++)
		apportion_to_rows(slot_of(demand->needs[i])->apportionment, tap->watch, &tap->rows, i);
}

static uint64_t find_run_ns(const struct span *span, const struct cpu_timeline *line, const struct watch *watch) {
	uint64_t run_ns = apportion_run_ns(line, watch, span->from_ns, span->to_ns);
	/* A task that ran only during a read may have done so on the side that was not counted. */
	return run_ns || span->ran ? run_ns
	                           : apportion_run_ns(line, watch, span->outer.before_ns, span->outer.after_ns) > 0;
}

static void book_share(const struct demand *demand, size_t member, const struct watch *watch, uint64_t run_ns,
                       struct tally *totals, struct carry *carry) {
	totals->enabled_ns += run_ns;
	if (demand->span.ran) {
		totals->running_ns += run_ns;
		apportion_to_watch(slot_of(demand->needs[member])->apportionment, watch, totals, carry);
	} else if (run_ns) {
		tally_lose(totals, demand->span.loss);
	}
}

static void book_watch(struct tap *tap, struct cpu_timer *timer) {
	const struct demand *demand = tap->demand;
	uint64_t run_ns = find_run_ns(&demand->span, cpu_timer_slices(timer), tap->watch);
	for (size_t i = 0; i < demand->n_slots; i++) {
		struct tap_detail *detail = &tap->details[i];
		struct tally before = tap->totals[i];
		book_share(demand, i, tap->watch, run_ns, &tap->totals[i], &detail->carry);
		if (demand->span.ran)
			turns_take(&detail->turns, demand->turn_number, tap->totals[i].count - before.count, run_ns);
		cpu_timer_note_share(timer, slot_of(demand->needs[i])->apportionment, &detail->carry, &before, &tap->totals[i]);
		/* It has had this interval's doubts with its share. */
		tap->seen[i] = tap_source(tap)[i];
	}
}

static void book_doubts(const struct ledger *ledger, struct demand *demand, bool of_cgroup) {
	const struct watch *watch = cpu_timer_absent_watch(ledger->timer, of_cgroup);
	uint64_t run_ns = find_run_ns(&demand->span, cpu_timer_slices(ledger->timer), watch);
	for (size_t i = 0; i < demand->n_slots; i++)
		book_share(demand, i, watch, run_ns, &demand->doubts[of_cgroup][i], &(struct carry){0});
}

void ledger_book_watches(struct ledger *ledger) {
	for (struct tap *tap = ledger->concerned; tap; tap = tap->next_concerned)
		if (!tap_counts_whole_cpu(tap))
			tap_take_from_source(tap);
	struct demand *demand;
	LIST_FOREACH (demand, &ledger->demands, link) {
		if (!ledger->has_doubt || !demand->span.from_ns || LIST_EMPTY(&demand->task_taps))
			continue;
		book_doubts(ledger, demand, false);
		if (ledger->n_tree_taps)
			book_doubts(ledger, demand, true);
	}
	for (struct tap *tap = ledger->concerned; tap; tap = tap->next_concerned) {
		tap->is_concerned = false;
		if (!tap->demand->span.from_ns)
			continue;
		if (tap->rows.table)
			book_rows(tap, cpu_timer_slices(ledger->timer));
		if (!tap_counts_whole_cpu(tap))
			book_watch(tap, ledger->timer);
	}
	ledger->concerned = NULL;
}

static void number_turn(struct demand *demand) {
	const struct span *span = &demand->span;
	bool was_running = demand->is_running;
	demand->is_running = span->ran;
	uint64_t lasted_ns = span->from_ns - demand->turn_began_ns;
	if (span->ran == was_running && (!span->ran || lasted_ns < max_u64(LONGEST_TURN_NS, demand->wait_ns)))
		return;
	demand->wait_ns = span->ran && !was_running && demand->turn_began_ns ? lasted_ns : 0;
	demand->turn_began_ns = span->from_ns;
	demand->turn_number++;
}

static void book_cpu(struct demand *demand) {
	const struct span *span = &demand->span;
	uint64_t elapsed_ns = span->to_ns - span->from_ns;
	for (size_t i = 0; i < demand->n_slots; i++) {
		uint64_t delta = slot_of(demand->needs[i])->interval.delta;
		struct tally fresh = tally_of_counter(span->ran ? delta : 0, elapsed_ns, span->ran ? elapsed_ns : 0);
		if (span->was_offline && encoding_stops_with_cpu(&demand->needs[i]->encoding))
			fresh.offline_ns = elapsed_ns;
		tally_lose(&fresh, span->loss);
		tally_add(&demand->totals[i], &fresh);
		turns_take(&demand->turns[i], demand->turn_number, fresh.count, fresh.running_ns);
	}
}

/* The filter learns from every interval, whether or not a watch ran in it. */
static void apportion_demand(const struct ledger *ledger, struct demand *demand) {
	struct span *span = &demand->span;
	for (size_t i = 0; span->ran && i < demand->n_slots; i++) {
		struct slot *slot = slot_of(demand->needs[i]);
		if (!slot->is_apportioned)
			slot->is_apportioned =
				cpu_timer_apportion(ledger->timer, &slot->apportionment, &slot->need.encoding, &slot->interval) == 0;
		if (!(span->ran = slot->is_apportioned))
			span->loss = CPCD__CAUSE__CAUSE_LOST_RECORDS;
	}
}

/* A group that is not on PICs as a whole is waiting for its turn, which is no loss. */
static Cpcd__Cause find_loss(const struct demand *demand, const struct snapshot *snapshot) {
	Cpcd__Cause loss = snapshot->outage;
	for (size_t i = 0; i < demand->n_slots; i++) {
		if (demand->needs[i]->place.pic < 0)
			return snapshot->outage;
		loss = cause_or(loss, slot_of(demand->needs[i])->loss);
	}
	return loss;
}

static void book_demand(const struct ledger *ledger, struct demand *demand, const struct snapshot *snapshot) {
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
		demand->span = (struct span){
			.from_ns = demand->clock_ns,
			.to_ns = now_ns,
			.outer = {demand->reads_began_ns, snapshot->time_ns},
			.ran = ran,
			.was_offline = !ran && snapshot->outage == CPCD__CAUSE__CAUSE_CPU_OFFLINE,
			.loss = ran ? CPCD__CAUSE__NO_CAUSE : find_loss(demand, snapshot),
		};
		number_turn(demand);
		book_cpu(demand);
		if (!LIST_EMPTY(&demand->task_taps))
			apportion_demand(ledger, demand);
	}
	demand->clock_ns = now_ns;
	demand->reads_began_ns = reads_began_ns;
}

void ledger_take(struct ledger *ledger, const struct snapshot *snapshot) {
	uint64_t pics = ledger->pics & ~snapshot->passed_over;
	FOR_EACH_BIT (pic, pics)
		advance_slot(ledger->pmu, ledger->on_pic[pic], pic, snapshot);
	struct demand *demand;
	LIST_FOREACH (demand, &ledger->demands, link) {
		demand->span = (struct span){0};
		if (!(demand_pics(demand) & snapshot->passed_over))
			book_demand(ledger, demand, snapshot);
	}
}
