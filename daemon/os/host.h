/* Facts about the machine that are not a back end's. */
#pragma once

#include "proto/util/cpu_list.h"

int host_online_cpus(struct cpu_list *cpus);

/* Brings `cpus` up to date, and gives whether it was not. */
bool host_online_cpus_changed(struct cpu_list *cpus);

/* One more than the highest number that a CPU can ever have here. */
unsigned host_cpu_limit(void);

/* Whether the daemon is in the initial PID namespace. */
bool host_sees_all_tasks(void);

/* Asks that the calling thread may preempt others as it wakes, for no greater share. Linux 6.12 and later oblige. */
void host_ask_for_short_slices(void);

/* The rate of the time-stamp counter, or of its counterpart. Takes half a millisecond where it must be measured. */
uint64_t host_tick_hz(void);
