/* CPUID on any CPU, as struct cpuid_source wants it. */
#pragma once

#include "proto/util/support.h"

/* Keeps the last CPU's device open, so close `fd` at the end. It starts at -1. */
struct cpuid_devices {
	const struct devices *devices;
	unsigned cpu;
	int fd;
};

/* The CPU's cpuid device, or failing that the instruction, for which the calling thread visits the CPU. The context
 * is a struct cpuid_devices. */
int cpuid_of_device(void *context, unsigned cpu, uint32_t leaf, uint32_t subleaf, uint32_t registers[4]);
