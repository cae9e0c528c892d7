/* The ledger's records of who wants what. accounting.c books the counts. */
#include "daemon/engine/pics/ledger.h"

#include <string.h>

#include "proto/util/id_map.h"

struct watch_taps {
	uint64_t watch; /* its address */
	LIST_HEAD(, tap) taps;
};

struct shared_claim {
	struct claim claim;
	size_t n_taps;
};

static struct slot *get_slot(struct ledger *ledger, const struct encoding *encoding) {
	struct slot *slot;
	LIST_FOREACH (slot, &ledger->slots, link)
		if (encoding_equal(&slot->need.encoding, encoding))
			break;
	if (!slot) {
		if (!(slot = calloc(1, sizeof(*slot))))
			return NULL;
		slot->need = (struct need){*encoding, {.pic = -1}};
		LIST_INSERT_HEAD(&ledger->slots, slot, link);
	}
	slot->n_references++;
	return slot;
}

static void put_slot(struct ledger *ledger, struct slot *slot) {
	if (--slot->n_references)
		return;
	if (slot->need.place.pic >= 0) {
		ledger->on_pic[slot->need.place.pic] = NULL;
		ledger->pics &= ~BIT(slot->need.place.pic);
	}
	LIST_REMOVE(slot, link);
	cpu_timer_retire(ledger->timer, slot->apportionment, &slot->need.encoding);
	free(slot);
}

static void free_unused_demand(struct ledger *ledger, struct demand *demand) {
	if (!LIST_EMPTY(&demand->cpu_taps) || !LIST_EMPTY(&demand->task_taps))
		return;
	for (size_t i = 0; i < demand->n_slots; i++)
		put_slot(ledger, slot_of(demand->needs[i]));
	LIST_REMOVE(demand, link);
	free(demand->needs);
	free(demand->totals);
	free(demand->turns);
	free(demand);
}

static bool demand_serves(const struct demand *demand, const struct tap *tap) {
	if (demand->n_slots != tap->n_members)
		return false;
	for (size_t i = 0; i < tap->n_members; i++)
		if (!encoding_equal(&demand->needs[i]->encoding, &tap->members[i]))
			return false;
	return true;
}

static struct demand *get_demand(struct ledger *ledger, const struct tap *tap) {
	struct demand *demand;
	LIST_FOREACH (demand, &ledger->demands, link)
		if (demand_serves(demand, tap))
			return demand;
	if (!(demand = calloc(1, sizeof(*demand))))
		return NULL;
	LIST_INSERT_HEAD(&ledger->demands, demand, link);
	demand->needs = calloc(tap->n_members, sizeof(*demand->needs));
	demand->totals = calloc(tap->n_members, (1 + ARRAY_SIZE(demand->doubts)) * sizeof(*demand->totals));
	for (size_t i = 0; demand->totals && i < ARRAY_SIZE(demand->doubts); i++)
		demand->doubts[i] = demand->totals + (1 + i) * tap->n_members;
	demand->turns = calloc(tap->n_members, sizeof(*demand->turns));
	while (demand->needs && demand->totals && demand->turns && demand->n_slots < tap->n_members) {
		struct slot *slot = get_slot(ledger, &tap->members[demand->n_slots]);
		if (!slot)
			break;
		demand->needs[demand->n_slots++] = &slot->need;
	}
	if (demand->n_slots == tap->n_members)
		return demand;
	free_unused_demand(ledger, demand);
	return NULL;
}

static int get_claim(struct ledger *ledger, const struct demand *demand, struct tap *tap, bool *claims_changed) {
	size_t n_own = 0;
	for (size_t i = 0; i < ledger->n_claims; i++) {
		if (ledger->claims[i]->uid != tap->uid)
			continue;
		n_own++;
		if (ledger->claims[i]->needs == demand->needs) {
			tap->claim = CONTAINER_OF(ledger->claims[i], struct shared_claim, claim);
			tap->claim->n_taps++;
			return 0;
		}
	}
	if (n_own == CLAIMS_PER_USER)
		return -EDQUOT;
	if (array_reserve(&ledger->claims, &ledger->claims_capacity, ledger->n_claims + 1, sizeof(*ledger->claims)) < 0 ||
	    !(tap->claim = malloc(sizeof(*tap->claim))))
		return -ENOMEM;
	*tap->claim = (struct shared_claim){{.uid = tap->uid, .needs = demand->needs, .n_needs = demand->n_slots}, 1};
	ledger->claims[ledger->n_claims++] = &tap->claim->claim;
	*claims_changed = true;
	return 0;
}

static void put_claim(struct ledger *ledger, struct shared_claim *claim, bool *claims_changed) {
	if (--claim->n_taps)
		return;
	size_t index = 0;
	while (ledger->claims[index] != &claim->claim)
		index++;
	ledger->n_claims--;
	memmove(&ledger->claims[index], &ledger->claims[index + 1], (ledger->n_claims - index) * sizeof(*ledger->claims));
	free(claim);
	*claims_changed = true;
}

static struct watch_taps *find_watch_taps(const struct ledger *ledger, const struct watch *watch) {
	return id_map_find(&ledger->taps_by_watch, (uintptr_t)watch);
}

static int index_tap(struct ledger *ledger, struct tap *tap) {
	if (!tap->watch)
		return 0;
	struct watch_taps *entry = find_watch_taps(ledger, tap->watch);
	if (!entry && !(entry = id_map_add(&ledger->taps_by_watch, (uintptr_t)tap->watch, sizeof(*entry))))
		return -ENOMEM;
	LIST_INSERT_HEAD(&entry->taps, tap, watch_link);
	return 0;
}

static void unindex_tap(struct ledger *ledger, struct tap *tap) {
	struct watch_taps *entry = find_watch_taps(ledger, tap->watch);
	if (!entry)
		return;
	LIST_REMOVE(tap, watch_link);
	if (LIST_EMPTY(&entry->taps)) {
		id_map_remove(&ledger->taps_by_watch, entry->watch);
		free(entry);
	}
}

static void concern_tap(struct ledger *ledger, struct tap *tap) {
	if (tap->is_concerned)
		return;
	tap->is_concerned = true;
	tap->next_concerned = ledger->concerned;
	ledger->concerned = tap;
	ledger->needs_tree |= watch_needs_tree(tap->watch);
}

static void concern_watch(void *ledger, const struct watch *watch) {
	const struct watch_taps *entry = find_watch_taps(ledger, watch);
	for (struct tap *tap = entry ? LIST_FIRST(&entry->taps) : NULL; tap; tap = LIST_NEXT(tap, watch_link))
		concern_tap(ledger, tap);
}

void ledger_note_slices(struct ledger *ledger, const struct timeline *timeline) {
	ledger->needs_tree = false;
	ledger->has_doubt = !cpu_timer_take_slices(ledger->timer, timeline, concern_watch, ledger);
	if (!ledger->has_doubt)
		return;
	ledger->needs_tree |= ledger->n_tree_taps > 0;
	const struct demand *demand;
	LIST_FOREACH (demand, &ledger->demands, link)
		for (struct tap *tap = LIST_FIRST(&demand->task_taps); tap && tap->rows.table; tap = LIST_NEXT(tap, link))
			concern_tap(ledger, tap);
}

static void insert_task_tap(struct demand *demand, struct tap *tap) {
	struct tap *last_with_rows = NULL;
	for (struct tap *other = LIST_FIRST(&demand->task_taps); other && other->rows.table; other = LIST_NEXT(other, link))
		last_with_rows = other;
	if (last_with_rows)
		LIST_INSERT_AFTER(last_with_rows, tap, link);
	else
		LIST_INSERT_HEAD(&demand->task_taps, tap, link);
}

int ledger_add_tap(struct ledger *ledger, struct tap *tap, bool *claims_changed) {
	struct demand *demand = get_demand(ledger, tap);
	if (!demand)
		return -ENOMEM;
	tap->seen = malloc(tap->n_members * sizeof(*tap->seen));
	int r = tap->seen ? index_tap(ledger, tap) : -ENOMEM;
	if (r == 0 && (r = get_claim(ledger, demand, tap, claims_changed)) < 0)
		unindex_tap(ledger, tap);
	if (r < 0) {
		free(tap->seen);
		tap->demand = NULL;
		free_unused_demand(ledger, demand);
		return r;
	}
	tap->demand = demand;
	memcpy(tap->seen, tap_source(tap), tap->n_members * sizeof(*tap->seen));
	for (size_t i = 0; i < tap->n_members; i++) {
		tap->details[i].seen = turns_sum(&demand->turns[i]);
		tap->details[i].carry = (struct carry){.revised = tap->totals[i], .drift = tap->details[i].carry.drift};
	}
	if (tap->watch) {
		insert_task_tap(demand, tap);
		ledger->n_task_taps++;
		ledger->n_tree_taps += watch_needs_tree(tap->watch);
	} else {
		LIST_INSERT_HEAD(&demand->cpu_taps, tap, link);
		ledger->n_cpu_taps++;
	}
	return 0;
}

void ledger_update_tap(struct tap *tap) {
	if (!tap->demand)
		return;
	tap_take_from_source(tap);
	/* Rows have no hindsight, and must add up to the totals. */
	for (size_t i = 0; !tap_counts_whole_cpu(tap) && !tap->rows.table && i < tap->n_members; i++) {
		const struct apportionment *apportionment = slot_of(tap->demand->needs[i])->apportionment;
		if (apportionment)
			apportion_revise(apportionment, &tap->totals[i], &tap->details[i].carry);
	}
	for (size_t i = 0; tap_counts_whole_cpu(tap) && i < tap->n_members; i++) {
		struct tap_detail *detail = &tap->details[i];
		turn_sums_add(&detail->turns.closed, &detail->seen, -1);
		detail->seen = turns_sum(&tap->demand->turns[i]);
		turn_sums_add(&detail->turns.closed, &detail->seen, 1);
	}
}

void ledger_remove_tap(struct ledger *ledger, struct tap *tap, bool *claims_changed) {
	if (!tap->demand)
		return;
	ledger_update_tap(tap);
	LIST_REMOVE(tap, link);
	unindex_tap(ledger, tap);
	ledger->n_tree_taps -= tap->watch && watch_needs_tree(tap->watch);
	if (tap->watch)
		ledger->n_task_taps--;
	else
		ledger->n_cpu_taps--;
	put_claim(ledger, tap->claim, claims_changed);
	free_unused_demand(ledger, tap->demand);
	free(tap->seen);
	tap->demand = NULL;
}

void ledger_place(struct ledger *ledger, const struct turn *turn) {
	for (size_t pic = 0; pic < PIC_LIMIT; pic++) {
		struct slot *slot = ledger->on_pic[pic];
		if (!slot)
			continue;
		int index = turn_find(turn, &slot->need);
		if (index < 0 || turn->places[index].pic != (int)pic || turn->places[index].extra != slot->need.place.extra) {
			slot->need.place.pic = -1;
			slot->has_baseline = false;
			ledger->on_pic[pic] = NULL;
		}
	}
	ledger->pics = 0;
	for (size_t i = 0; i < turn->n_needs; i++) {
		ledger->pics |= BIT(turn->places[i].pic);
		turn->needs[i]->place = turn->places[i];
		ledger->on_pic[turn->places[i].pic] = slot_of(turn->needs[i]);
	}
}

void ledger_present_turn(const struct ledger *ledger, struct turn *turn) {
	turn->n_needs = 0;
	turn->has_all = false;
	for (size_t pic = 0; pic < PIC_LIMIT; pic++) {
		if (ledger->on_pic[pic]) {
			turn->needs[turn->n_needs] = &ledger->on_pic[pic]->need;
			turn->places[turn->n_needs++] = ledger->on_pic[pic]->need.place;
		}
	}
}

bool ledger_is_contested(const struct ledger *ledger, struct resources available) {
	size_t n_same_user = 0;
	while (n_same_user < ledger->n_claims && ledger->claims[n_same_user]->uid == ledger->claims[0]->uid)
		n_same_user++;
	if (n_same_user == ledger->n_claims)
		return false;
	struct turn all = {0};
	struct slot *slot;
	LIST_FOREACH (slot, &ledger->slots, link) {
		if (all.n_needs == PIC_LIMIT)
			return true;
		all.needs[all.n_needs++] = &slot->need;
	}
	return !placement_find(all.needs, all.n_needs, available, all.places);
}

uint64_t ledger_pics_for(const struct ledger *ledger, struct tap *const *taps, size_t n_taps) {
	/* Watches share one stretch of the timeline, so all their PICs are read together. */
	if (ledger->n_task_taps)
		return ledger->pics;
	uint64_t pics = 0, before;
	for (size_t i = 0; i < n_taps; i++)
		pics |= demand_pics(taps[i]->demand);
	do {
		before = pics;
		const struct demand *demand;
		LIST_FOREACH (demand, &ledger->demands, link)
			pics |= demand_pics(demand) & pics ? demand_pics(demand) : 0;
	} while (pics != before);
	return pics;
}

static int forecast_claims(const struct ledger *ledger, struct tap *const *taps, size_t n_taps,
                           struct resources available, double *coverage) {
	struct claim *claims = calloc(ledger->n_claims, sizeof(*claims));
	double *shares = calloc(ledger->n_claims, sizeof(*shares));
	int r = claims && shares ? 0 : -ENOMEM;
	for (size_t i = 0; r == 0 && i < ledger->n_claims; i++)
		claims[i] = *ledger->claims[i];
	if (r == 0)
		r = rotation_forecast(claims, ledger->n_claims, available, shares);
	for (size_t i = 0; r == 0 && i < ledger->n_claims; i++)
		for (size_t j = 0; j < n_taps; j++)
			if (ledger->claims[i] == &taps[j]->claim->claim)
				coverage[j] = shares[i];
	free(shares);
	free(claims);
	return r;
}

int ledger_forecast(struct ledger *ledger, struct tap *const *taps, size_t n_taps, struct resources available,
                    double *coverage) {
	bool changed;
	int r = 0;
	for (size_t i = 0; r == 0 && i < n_taps; i++)
		r = ledger_add_tap(ledger, taps[i], &changed);
	if (r == 0 && n_taps)
		r = forecast_claims(ledger, taps, n_taps, available, coverage);
	for (size_t i = 0; i < n_taps; i++)
		ledger_remove_tap(ledger, taps[i], &changed);
	return r;
}

void ledger_clear(struct ledger *ledger) {
	cpu_timer_free(ledger->timer);
	rotation_clear(&ledger->rotation);
	free(ledger->claims);
}
