/* The PMUs that the kernel drives, as sysfs describes them. */
#pragma once

#include "pcbe/pmu.h"

#define SYSFS "/sys"

/*
 * Appends the software PMU, then each PMU that counts: never one that probes, traces or only samples.
 * `sysfs` is the mount point, and `cpus` the machine's. With `skip_programmed`, it leaves out the kinds that the msr
 * back end programs itself: core, L3 and fabric.
 */
int sysfs_find_pmus(const char *sysfs, const struct cpu_list *cpus, bool skip_programmed, struct pmu_list *pmus);

/* Appends those that have appeared since, and retires those that are gone. Core PMUs stay as they are. Gives whether
 * the list may have changed. */
bool sysfs_update_pmus(const char *sysfs, const struct cpu_list *cpus, bool skip_programmed, struct pmu_list *pmus);

/* Whether its driver has been unloaded, after which the kernel may give its type to another PMU. */
bool sysfs_pmu_is_gone(const char *sysfs, const struct pmu *pmu);

/* Whether an update may find one to append. It costs far less than the update. */
bool sysfs_has_unlisted_pmu(const char *sysfs, const struct pmu_list *pmus);

/* The id of the first of these Arm cores that has one. */
int sysfs_read_midr(const char *sysfs, const struct cpu_list *cpus, char *id, size_t size);
