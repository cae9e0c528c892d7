#include "pcbe/events/host_processor.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif
#include <errno.h>
#include <stdio.h>

#include "pcbe/events/sources/sysfs.h"
#include "pcbe/models/models.h"

int cpuid_here(void *context, unsigned cpu, uint32_t leaf, uint32_t subleaf, uint32_t registers[4]) {
	(void)context, (void)cpu;
#if defined(__x86_64__) || defined(__i386__)
	__cpuid_count(leaf, subleaf, registers[0], registers[1], registers[2], registers[3]);
	return 0;
#else
	(void)leaf, (void)subleaf, (void)registers;
	return -ENOTSUP;
#endif
}

int host_processor_id(char *id, size_t size) {
#ifdef __powerpc__
	unsigned long version;
	__asm__("mfpvr %0" : "=r"(version));
	snprintf(id, size, "0x%08lx", version);
	return 0;
#else
	struct cpu_list online;
	if (models_processor_id(&(struct cpuid_source){.read = cpuid_here}, 0, id, size) == 0)
		return 0;
	return cpu_list_of_host("online", &online) < 0 ? -ENOENT : sysfs_read_midr(SYSFS, &online, id, size);
#endif
}
