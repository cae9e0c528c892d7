/*
 * The accounts of one programmed PMU on one CPU: who wants which groups, and what each has counted. Pure: it is told
 * the time and the values of the PICs.
 *
 *   slot    one distinct encoding, counted once whoever asks
 *   demand  one distinct group of slots; it runs while all of them are on PICs
 *   tap     one binding's use of a demand
 */
#pragma once

#include "daemon/engine/pics/rotation.h"
#include "daemon/engine/pics/rotation_error.h"
#include "daemon/engine/timer/timer.h"

/* Each frame looks at every claim, so one user must not be able to make that slow. */
#define CLAIMS_PER_USER 512

struct slot {
	struct need need;
	unsigned n_references;
	bool has_baseline; /* it has been read since it was put on its PIC */
	uint64_t value;
	struct stamp stamp;
	bool has_counted; /* `interval` is good */
	Cpcd__Cause loss; /* or why not, if it was on a PIC */
	struct interval interval;
	struct apportionment *apportionment; /* made for the first watch */
	bool is_apportioned;
	LIST_ENTRY(slot) link;
};

struct demand {
	size_t n_slots;
	struct need **needs;
	struct tally *totals;
	struct turns *turns;
	/* What an absent watch of tasks is given, and then one of a cgroup. Their taps take it when they are looked at. */
	struct tally *doubts[2];
	bool is_running;
	uint64_t turn_number; /* of its present turn or wait */
	uint64_t turn_began_ns;
	uint64_t wait_ns;        /* before that turn */
	uint64_t clock_ns;       /* accounted up to here; 0 before the first snapshot */
	uint64_t reads_began_ns; /* in the latest snapshot */
	struct span {
		uint64_t from_ns;
		uint64_t to_ns;
		struct stamp outer; /* with the reads at both ends */
		bool ran;
		bool was_offline;
		Cpcd__Cause loss;
	} span; /* between the last two snapshots, for its watches; zeroed if there is none */
	LIST_HEAD(, tap) cpu_taps;
	LIST_HEAD(, tap) task_taps; /* those with rows come first */
	LIST_ENTRY(demand) link;
};

/* What a tap keeps for one member, beside its totals. */
struct tap_detail {
	struct carry carry;
	struct turns turns;
	struct turn_sums seen; /* the demand's that are in ours */
};

/* The owner fills in the first part, and provides zeroed `totals` and `details` for each member. */
struct tap {
	const struct encoding *members;
	size_t n_members;
	uint64_t binding_id;
	const char *const *events; /* the members' names */
	const struct watch *watch; /* NULL to count the whole CPU */
	struct tally *totals;      /* not scaled; up to date after ledger_update_tap() */
	struct tap_detail *details;
	struct row_sink rows; /* its table is NULL unless the watch's share is to be broken down */
	uid_t uid;

	bool is_concerned;
	struct demand *demand; /* NULL while it is not in a ledger */
	struct shared_claim *claim;
	struct tally *seen; /* the demand's totals or doubts that are in ours */
	LIST_ENTRY(tap) link;
	LIST_ENTRY(tap) watch_link; /* among the ledger's taps with the same watch */
	struct tap *next_concerned;
};

/* The PICs that were read at one go. */
struct snapshot {
	uint64_t pics;        /* those whose values can be trusted */
	uint64_t passed_over; /* PICs that were left out on purpose; see ledger_pics_for() */
	uint64_t values[PIC_LIMIT];
	struct stamp stamps[PIC_LIMIT];
	uint64_t lost;      /* of the others, those that someone has taken or stopped */
	uint64_t time_ns;   /* when the last had been read */
	Cpcd__Cause outage; /* why nothing could be counted since the previous snapshot, if so */
	bool has_gone;      /* the CPU has been found offline just now */
};

/* Starts zeroed but for its PMU and its timer, which it owns. */
struct ledger {
	const struct pmu *pmu;
	struct cpu_timer *timer;
	LIST_HEAD(, slot) slots;
	LIST_HEAD(, demand) demands;
	struct claim **claims;
	size_t n_claims;
	size_t claims_capacity;
	size_t n_cpu_taps;
	size_t n_task_taps;
	size_t n_tree_taps; /* of those, the ones that need the tree */
	struct rotation rotation;
	struct slot *on_pic[PIC_LIMIT];
	uint64_t pics; /* those that have a slot */

	void *taps_by_watch;
	struct tap *concerned; /* the taps whose watches may have run in the timer's slices */
	bool has_doubt;        /* any other's may have too */
	bool needs_tree;       /* one of those watches does */
};

/*
 * A tap counts from the latest snapshot, or from the next if its group is new. Both calls set `*claims_changed` if it
 * is time for a new frame. Adding gives -EDQUOT if the user has too many distinct groups here.
 */
int ledger_add_tap(struct ledger *ledger, struct tap *tap, bool *claims_changed);
void ledger_remove_tap(struct ledger *ledger, struct tap *tap, bool *claims_changed);
void ledger_update_tap(struct tap *tap);

/*
 * These account for the time since the previous snapshot, in this order. Where no tap has a watch, the second is
 * enough. Only the first uses the timeline, and the last its tree if `needs_tree`. A watch that is not known to have
 * run costs nothing.
 */
void ledger_note_slices(struct ledger *ledger, const struct timeline *timeline);
void ledger_take(struct ledger *ledger, const struct snapshot *snapshot);
void ledger_book_watches(struct ledger *ledger);

/* Notes the frame that is on the PICs now. */
void ledger_place(struct ledger *ledger, const struct turn *turn);

/* The frame that is on the PICs, less what nobody wants any more. */
void ledger_present_turn(const struct ledger *ledger, struct turn *turn);

/* Whether users have to take turns. */
bool ledger_is_contested(const struct ledger *ledger, struct resources available);

/* The fewest PICs that bring these taps up to date, with no group left half read. */
uint64_t ledger_pics_for(const struct ledger *ledger, struct tap *const *taps, size_t n_taps);

/* A PIC that is read less often than this could wrap unseen. */
uint64_t ledger_wrap_ns(const struct ledger *ledger);

/* The share of time that each tap would have, if they were added now. */
int ledger_forecast(struct ledger *ledger, struct tap *const *taps, size_t n_taps, struct resources available,
                    double *coverage);

/* It must have no taps. */
void ledger_clear(struct ledger *ledger);

static inline uint64_t demand_pics(const struct demand *demand) {
	uint64_t pics = 0;
	for (size_t i = 0; i < demand->n_slots; i++)
		pics |= demand->needs[i]->place.pic < 0 ? 0 : BIT(demand->needs[i]->place.pic);
	return pics;
}

static inline bool tap_counts_whole_cpu(const struct tap *tap) {
	return !tap->watch || watch_has_everything(tap->watch);
}

/* The demand's totals or doubts that the tap has a share in. */
static inline const struct tally *tap_source(const struct tap *tap) {
	return tap_counts_whole_cpu(tap) ? tap->demand->totals : tap->demand->doubts[watch_needs_tree(tap->watch)];
}

static inline void tap_take_from_source(struct tap *tap) {
	const struct tally *source = tap_source(tap);
	for (size_t i = 0; i < tap->n_members; i++) {
		struct tally fresh = tally_sub(&source[i], &tap->seen[i]);
		tally_add(&tap->totals[i], &fresh);
		tap->seen[i] = source[i];
	}
}

static inline struct slot *slot_of(const struct need *need) {
	return CONTAINER_OF(need, struct slot, need);
}
