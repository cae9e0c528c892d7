/* Something that is unavailable, for `cpcctl info` and the log. The topics are listed in docs/processors.md. */
#pragma once

#include "pcbe/backend.h"

#define NO_PMU_FIX "in a virtual machine, turn on its virtual PMU or move to bare metal; software events need neither"

struct pcbe_note {
	char topic[32]; /* a stable keyword */
	char cause[512];
	char fix[256];
};

/* The format gives the cause. */
void note_fill(struct pcbe_note *note, const char *topic, const char *fix, const char *format, ...) PRINTF_LIKE(4);

/* A note that does not fit in memory is dropped. */
void note_add(struct pcbe *pcbe, const struct pcbe_note *note);

/* For CPUs that could not be asked for their core type and their domains at the start. */
void note_add_offline(struct pcbe *pcbe, const struct cpu_list *cpus, bool needs_restart);
void note_add_unreachable(struct pcbe *pcbe, const struct cpu_list *cpus);
