/* The PMUs that the kernel drives, as sysfs describes them. */
#pragma once

#include "pcbe/pmu.h"

#define SYSFS "/sys"

/*
 * Appends the software PMU, then each PMU on the allow list: never kprobe, uprobe, breakpoint or tracepoint.
 * `sysfs` is the mount point, and `cpus` the machine's. With `skip_programmed`, it leaves out the kinds that the msr
 * back end programs itself: core, L3 and fabric.
 */
int sysfs_find_pmus(const char *sysfs, const struct cpu_list *cpus, bool skip_programmed, struct pmu_list *pmus);

/* The id of the first of these Arm cores that has one. */
int sysfs_read_midr(const char *sysfs, const struct cpu_list *cpus, char *id, size_t size);
