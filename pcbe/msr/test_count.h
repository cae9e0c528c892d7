/* Proof that a core PMU counts: cycles, on a PIC that nobody is using, beside whatever the bank runs. */
#pragma once

#include "pcbe/msr/programming.h"
#include "pcbe/note.h"

enum verdict {
	VERDICT_COUNTS,
	VERDICT_UNTIMED,        /* it advances, but slowly, on a CPU that we cannot keep awake */
	VERDICT_DOES_NOT_COUNT, /* at all, or at anything like the processor's pace */
	VERDICT_FAULT,          /* the bank's `fault` says which */
	VERDICT_NONE,           /* no PIC is ours for it, the CPU is offline, or the PMU has no event that must advance */
};

enum verdict test_count(struct msr_bank *bank);

/*
 * A PIC that hardly moves may have little to count, or its PMU may have stopped or slowed with its registers intact,
 * as when a hypervisor takes the counters away. So where no PIC has kept pace for a second, a test count decides.
 */
bool test_count_finds_frozen(struct msr_bank *bank);

void diagnose_not_counting(const struct msr_bank *bank, struct pcbe_note *note);
