#include "pcbe/msr/test_count.h"

#include <errno.h>
#include <inttypes.h>

#include "pcbe/models/models.h"
#include "pcbe/msr/visit.h"

/* One good try settles it. A bad one may be a stall of the virtual CPU, so it takes them all to fail. */
#define TRIES 8
#define TRY_NS (20 * NS_PER_US)

#define VERDICT_LASTS_NS NS_PER_S

static enum verdict verdict_of_failure(const struct msr_bank *bank) {
	return bank->fault.error && bank->fault.error != -ENXIO ? VERDICT_FAULT : VERDICT_NONE;
}

static enum verdict time_pic(struct msr_bank *bank, unsigned pic) {
	for (unsigned i = 0; i < TRIES; i++) {
		uint64_t first, later, started_ns = monotonic_ns();
		if (msr_bank_read_pic(bank, pic, &first) < 0)
			return verdict_of_failure(bank);
		do {
			if (msr_bank_read_pic(bank, pic, &later) < 0)
				return verdict_of_failure(bank);
			bank->n_tested = (later - first) & low_bits(pmu_pic_width(bank->pmu, pic));
			bank->tested_ns = monotonic_ns() - started_ns;
			if (keeps_pace(bank->n_tested, bank->tested_ns))
				return VERDICT_COUNTS;
		} while (bank->tested_ns < TRY_NS);
	}
	return VERDICT_DOES_NOT_COUNT;
}

/*
 * A CPU that sleeps between our reads has few cycles, so it is too slow only if it is so while we run on it. Where we
 * may not, any advance must do: a real PIC counts the reads themselves.
 */
static enum verdict watch_pic(struct msr_bank *bank, unsigned pic) {
	enum verdict verdict = time_pic(bank, pic);
	struct visit visit;
	if (verdict != VERDICT_DOES_NOT_COUNT)
		return verdict;
	if (!visit_is_allowed(bank->cpu) || visit_begin(&visit, bank->cpu) < 0)
		return bank->n_tested ? VERDICT_UNTIMED : verdict;
	verdict = time_pic(bank, pic);
	visit_end(&visit);
	return verdict;
}

enum verdict test_count(struct msr_bank *bank) {
	struct encoding encoding = {.pmu = bank->pmu, .mode = CPCD__MODE__MODE_ALL};
	struct refusal refusal;
	uint64_t free_pics;
	unsigned free_extras;
	bank->fault = (struct fault){0};
	if ((!model_generic_event(bank->pmu, PERF_COUNT_HW_CPU_CYCLES, &encoding.config[0]) &&
	     !model_generic_event(bank->pmu, PERF_COUNT_HW_INSTRUCTIONS, &encoding.config[0])) ||
	    model_complete(&encoding, &refusal) < 0 || msr_bank_find_free(bank, &free_pics, &free_extras, &refusal) < 0)
		return verdict_of_failure(bank);
	uint64_t spare = encoding.pics & free_pics & ~bank->running & GENERAL_PICS;
	if (!spare)
		return VERDICT_NONE;

	/* The highest, since the lowest are the kernel's first choice, and the reserve. */
	unsigned pic = highest_bit(spare);
	enum verdict verdict = msr_bank_borrow(bank, pic, &encoding) < 0 ? verdict_of_failure(bank) : watch_pic(bank, pic);
	return msr_bank_give_back(bank, pic) && verdict != VERDICT_FAULT ? VERDICT_NONE : verdict;
}

bool test_count_finds_frozen(struct msr_bank *bank) {
	uint64_t now_ns = monotonic_ns();
	if (bank->has_kept_pace) {
		bank->is_frozen = false;
		bank->judged_ns = now_ns;
	} else if (now_ns - bank->judged_ns >= VERDICT_LASTS_NS) {
		enum verdict verdict = test_count(bank);
		if (verdict != VERDICT_FAULT && verdict != VERDICT_NONE)
			bank->is_frozen = verdict == VERDICT_DOES_NOT_COUNT;
		bank->judged_ns = monotonic_ns();
	}
	bank->has_kept_pace = false;
	return bank->is_frozen;
}

void diagnose_not_counting(const struct msr_bank *bank, struct pcbe_note *note) {
	if (bank->n_tested)
		note_fill(note, "not-counting", NO_PMU_FIX,
		          "the PMU counts far too slowly: a test count on CPU %u read %" PRIu64
		          " cycles where at least %" PRIu64 " were due",
		          bank->cpu, bank->n_tested, bank->tested_ns / SLOWEST_CYCLE_NS + 1);
	else
		note_fill(note, "not-counting", NO_PMU_FIX,
		          "the PMU accepts writes but does not count: a test count on CPU %u never advanced", bank->cpu);
}
