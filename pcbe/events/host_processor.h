/* The processor that we run on. Opens no device. */
#pragma once

#include "proto/util/support.h"

/* As struct cpuid_source wants it: the instruction, on whichever CPU the caller is. -ENOTSUP except on x86. */
int cpuid_here(void *context, unsigned cpu, uint32_t leaf, uint32_t subleaf, uint32_t registers[4]);

/* As in a pmu-events mapfile.csv. */
int host_processor_id(char *id, size_t size);
