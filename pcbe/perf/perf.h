/* The back end that counts through perf_event_open. */
#pragma once

#include <linux/perf_event.h>

#include "pcbe/backend.h"

extern const struct pcbe_ops perf_ops;

/* From perf_open_member(); perf_event_open itself never gives it. */
#define GROUP_IS_FULL (-EXFULL)

/* The system call: a close-on-exec descriptor, or a negative errno. */
int perf_open(struct perf_event_attr *attr, pid_t tid, int cpu, int group_fd);

/* What open_group() asks the kernel for, for one member. */
void perf_fill_attr(const struct encoding *encoding, const struct native_target *target, bool leader,
                    struct perf_event_attr *attr);

/* Opens that, with `exclude_guest` turned round if the PMU insists. A descriptor, or an error for perf_refuse(). */
int perf_open_member(struct perf_event_attr *attr, const struct native_target *target, int group_fd);

/* An event that counts nothing, for the sake of its enabled and running times. */
struct encoding perf_dummy_encoding(const struct pmu_list *pmus);

/* The leader that a share of Intel's top-down slots needs. */
struct encoding perf_slots_encoding(const struct encoding *share);

bool perf_is_clock(const struct encoding *encoding);

/* A disabled event that counts nothing, and that any user may open on a task of their own. */
struct perf_event_attr perf_dummy_attr(void);

/* Whether the kernel would let this process open such an event, with or without kernel mode: 0, or the errno. */
int perf_probe(pid_t tid, int cpu, bool kernel_mode);

/* Says why perf_event_open failed with `error`, a negative errno, and what to do. */
int perf_refuse(struct refusal *refusal, int error);

/* Refuses a cgroup that the kernel's perf events cannot tell from its parent. */
int perf_check_cgroup(int dir_fd, struct refusal *refusal);

/* kernel.perf_event_paranoid; 3 if it cannot be read. */
int perf_paranoia(void);

/* kernel.nmi_watchdog; false if it cannot be read. */
bool perf_watchdog_is_on(void);
