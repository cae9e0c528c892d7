/* The PMUs that the kernel drives, as sysfs describes them. */
#pragma once

#include "pcbe/pmu.h"

/*
 * Appends the software PMU, then each PMU on the allow list: never kprobe, uprobe, breakpoint or tracepoint.
 * `sysfs` is the mount point, and `cpus` the machine's. With `skip_programmed`, it leaves out the kinds that the msr
 * back end programs itself: core, L3 and fabric.
 */
int sysfs_find_pmus(const char *sysfs, const struct cpu_list *cpus, bool skip_programmed, struct pmu_list *pmus);
