/* Proof that a core PMU of the kernel's keeps pace. Under some hypervisors it loads and runs, but hardly counts. */
#pragma once

#include "pcbe/note.h"

/*
 * Whether the PMU is known to count nothing, or far too slowly; the note then says so. At most once a second this
 * counts a short loop on the calling thread, on a PIC that nobody is using. Thread-safe.
 */
bool perf_finds_not_counting(const struct pmu *pmu, struct pcbe_note *note);
