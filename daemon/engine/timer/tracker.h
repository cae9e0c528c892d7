/* Keeps the timeline up to date while anything is watched, and shares it among threads. */
#pragma once

#include <semaphore.h>

#include "daemon/engine/target.h"
#include "daemon/engine/timer/timeline.h"
#include "proto/refusal.h"

struct tracker;

int tracker_new(struct tracker **out);
void tracker_free(struct tracker *tracker);

/* Watches a target from now on. Blocks for the first watch. Drop `*out` even after a failure; it may be NULL. */
int tracker_add_watch(struct tracker *tracker, const struct target *target, bool by_cgroup, struct watch **out,
                      struct refusal *refusal);
void tracker_drop_watch(struct tracker *tracker, struct watch *watch);

/* For holders of a watch. The timeline then has all records up to `*now_ns`, and stays as it is until the unlock. */
struct timeline *tracker_lock(struct tracker *tracker, uint64_t *now_ns);
void tracker_unlock(struct tracker *tracker);

/* Like tracker_lock(), and a CPU that has come online is followed from now on, with a loss for every watch. */
struct timeline *tracker_lock_checked(struct tracker *tracker, uint64_t *now_ns);

/* With the lock: finds out which cgroup the task that is running on a CPU is in, if any watch cares. */
void tracker_find_cgroup(struct tracker *tracker, unsigned cpu, uint64_t now_ns);

/* With the lock: posts `alarm` once, as soon as a watched task runs on the CPU. NULL takes that back. */
void tracker_set_alarm(struct tracker *tracker, unsigned cpu, sem_t *alarm);

uint64_t tracker_lost_records(const struct tracker *tracker);
