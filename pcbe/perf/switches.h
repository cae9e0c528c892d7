/* What runs on each CPU, and when: context switches, forks, execs and exits, from the kernel. */
#pragma once

#include "proto/util/cpu_list.h"

enum switch_kind {
	SWITCH_RUNNING, /* `tid` was on the CPU up to now, and `next_tid` is from now on; they may be the same */
	SWITCH_FORK,    /* `parent_tid` started `tid` */
	SWITCH_EXEC,
	SWITCH_MAP,    /* `tid` has mapped some code */
	SWITCH_CGROUP, /* `tid` is on the CPU, and in `cgroup` */
	SWITCH_EXIT,   /* also what the kernel reports of a privileged exec */
	SWITCH_LOST,   /* `n_lost` records may be missing from here on */
};

struct switch_record {
	enum switch_kind kind;
	unsigned cpu;
	uint64_t time_ns;
	pid_t pid;
	pid_t tid; /* 0: idle, or outside our PID namespace; -1: exiting */
	pid_t next_pid;
	pid_t next_tid;
	pid_t parent_pid;
	pid_t parent_tid;
	uint64_t cgroup;
	uint64_t n_lost;
};

struct switches;

int switches_new(struct switches **out);
void switches_free(struct switches *switches);

/* Starts to record a CPU, or starts again after it was offline. It soon gives a SWITCH_RUNNING even if none happens. */
int switches_follow(struct switches *switches, unsigned cpu);

/* Adds a SWITCH_CGROUP before each switch on every CPU that is followed now, or stops doing so. */
int switches_tell_cgroups(struct switches *switches, bool wanted);

/* Takes the records of all CPUs up to `until_ns`, oldest first. */
void switches_drain(struct switches *switches, uint64_t until_ns,
                    void (*take)(void *context, const struct switch_record *record), void *context);
