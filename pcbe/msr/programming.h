/* The PICs of one PMU on one CPU. A bank shares nothing with another, and is used by one thread at a time. */
#pragma once

#include "pcbe/msr/record.h"

struct msr_bank {
	const struct pmu *pmu;
	const struct devices *devices;
	unsigned cpu;
	struct record_entry *claims;
	uint64_t running;   /* the PICs that the last frame set up */
	uint64_t pairs;     /* the first PIC of each pair among those */
	uint64_t lost;      /* known not to count as programmed: the next frame sets them up afresh */
	uint64_t disturbed; /* seen to have stopped, which the engine has yet to learn */
	struct fault fault; /* behind the last refusal with the code DEVICE_FAULT */

	/* For test_count_finds_frozen(). */
	uint64_t read_pics; /* the running PICs that have been read since they were set up */
	struct last_read {
		uint64_t value;
		uint64_t time_ns;
	} last_reads[PIC_LIMIT];
	bool has_kept_pace; /* one of them, since the last call */
	bool is_frozen;
	uint64_t judged_ns;
	uint64_t n_tested, tested_ns; /* the last test count, and how long it took */
};

/* No processor that is awake has fewer cycles than one in this time, and a PMU 10,000 times too slow has far fewer. */
#define SLOWEST_CYCLE_NS 100

static inline bool keeps_pace(uint64_t count, uint64_t elapsed_ns) {
	return count > elapsed_ns / SLOWEST_CYCLE_NS;
}

/* These are the operations of struct pcbe_ops. */
int msr_bank_find_free(struct msr_bank *bank, uint64_t *pics, unsigned *extras, struct refusal *refusal);
int msr_bank_program(struct msr_bank *bank, const struct frame *frame, struct refusal *refusal);
int msr_bank_read_pic(struct msr_bank *bank, unsigned pic, uint64_t *value);
int msr_bank_find_lost(struct msr_bank *bank, uint64_t among, uint64_t *pics);

/* Runs a free PIC beside the frame, and stops it again, even after a failure. The encoding must need nothing else. */
int msr_bank_borrow(struct msr_bank *bank, unsigned pic, const struct encoding *encoding);
/* Gives whether someone else has programmed it meanwhile. */
bool msr_bank_give_back(struct msr_bank *bank, unsigned pic);

/* Undoes all that the record lists, as far as the device allows. What it cannot undo stays in the record. */
void msr_bank_stop(struct msr_bank *bank);
