#include "pcbe/msr/test_count.h"

#include <errno.h>

#include "pcbe/models/models.h"

/* A real PIC has advanced by the second read, since it counts the first. */
#define READS 50
#define PAUSE_US 1000

#define VERDICT_LASTS_NS NS_PER_S

static enum verdict verdict_of_failure(const struct msr_bank *bank) {
	return bank->fault.error && bank->fault.error != -ENXIO ? VERDICT_FAULT : VERDICT_NONE;
}

static enum verdict watch_pic(struct msr_bank *bank, unsigned pic) {
	uint64_t first, later;
	if (msr_bank_read_pic(bank, pic, &first) < 0)
		return verdict_of_failure(bank);
	for (unsigned i = 0; i < READS; i++) {
		if (msr_bank_read_pic(bank, pic, &later) < 0)
			return verdict_of_failure(bank);
		if (later != first)
			return VERDICT_COUNTS;
		usleep(PAUSE_US);
	}
	return VERDICT_STANDS_STILL;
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
	msr_bank_give_back(bank, pic);
	return verdict;
}

bool test_count_finds_frozen(struct msr_bank *bank) {
	uint64_t now_ns = monotonic_ns();
	if (bank->has_advanced) {
		bank->is_frozen = false;
		bank->judged_ns = now_ns;
	} else if (now_ns - bank->judged_ns >= VERDICT_LASTS_NS) {
		enum verdict verdict = test_count(bank);
		if (verdict == VERDICT_COUNTS || verdict == VERDICT_STANDS_STILL)
			bank->is_frozen = verdict == VERDICT_STANDS_STILL;
		bank->judged_ns = monotonic_ns();
	}
	bank->has_advanced = false;
	return bank->is_frozen;
}

void diagnose_not_counting(const struct msr_bank *bank, struct pcbe_note *note) {
	note_fill(note, "not-counting", NO_PMU_FIX,
	          "the PMU accepts writes but does not count: a test count on CPU %u never advanced", bank->cpu);
}
