/* Keeps the timeline up to date while anything is watched, and shares it among threads. */
#pragma once

#include "daemon/engine/timer/timeline.h"

/* With the lock: finds out which cgroup the task that is running on a CPU is in, if any watch cares. */
void tracker_find_cgroup(struct tracker *tracker, unsigned cpu, uint64_t now_ns);

/* With the lock: posts `alarm` once, as soon as a watched task runs on the CPU. NULL takes that back. */
void tracker_set_alarm(struct tracker *tracker, unsigned cpu, sem_t *alarm);
