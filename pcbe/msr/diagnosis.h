/* From a symptom to its cause and its fix. The topics are listed in docs/processors.md. */
#pragma once

#include "pcbe/msr/devices.h"
#include "pcbe/pcbe.h"

#define NO_PMU_FIX "in a virtual machine, turn on its virtual PMU or move to bare metal; software events need neither"

/* The format gives the cause. */
void note_fill(struct pcbe_note *note, const char *topic, const char *fix, const char *format, ...) PRINTF_LIKE(4);

/* A note that does not fit in memory is dropped. */
void note_add(struct pcbe *pcbe, const struct pcbe_note *note);

/* For CPUs that could not be asked for their core type and their domains at the start. */
void note_add_offline(struct pcbe *pcbe, const struct cpu_list *cpus, bool needs_restart);
void note_add_unreachable(struct pcbe *pcbe, const struct cpu_list *cpus);

void diagnose_fault(const struct fault *fault, const char *device_root, const char *sysfs, struct pcbe_note *note);
