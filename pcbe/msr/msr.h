/* The back end that programs PICs through the msr driver. */
#pragma once

#include "pcbe/note.h"

/*
 * Takes the devices, cleans up after an earlier daemon, and proves with a test count that the core PMU works. Sets
 * the processor, CPUs, PMUs and `msr` of a `pcbe` that has no PMUs yet, and may add notes. A failure leaves it without
 * PMUs, and fills in `diagnosis`. `sysfs` must outlive it.
 */
int msr_open(struct pcbe *pcbe, const struct pcbe_config *config, const char *sysfs, struct pcbe_note *diagnosis);

/* Stops our PICs, so it comes before the PMUs are freed. Accepts NULL. */
void msr_close(struct msr_backend *msr);
