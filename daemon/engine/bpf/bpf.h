/*
 * Counting cgroups and breakdowns on native PMUs: a BPF program reads the shared per-CPU counters at each switch, and
 * the collector hands out what it has booked. For the event loop only.
 */
#pragma once

#include "daemon/engine/subset.h"

/* Open such a subset while holding the collector. */
extern const struct subset_ops bpf_subset_ops;

int collector_new(struct engine *engine, struct event_base *loop, struct collector **out);
void collector_free(struct collector *collector);

/*
 * Has the program running until collector_release(), if it can be had, and then calls the job's `finish`. Loading and
 * attaching it and reading all cgroups can each take a tenth of a second, so a worker does that.
 */
void collector_hold(struct collector *collector, struct job *job);
void collector_release(struct collector *collector);

/* Why BPF cannot be used, or NULL. Only one who holds the collector can ask `for_sure`; others may get a guess. */
const char *collector_unavailable(struct collector *collector, bool for_sure);

/* Whether there are counters left for a binding's native groups. */
bool collector_has_room(const struct collector *collector, const struct binding *binding);

/* A CPU has come online, and may have gone again. */
void collector_notice_hotplug(struct collector *collector);

/* Tells the program which counters the arbiter may pause. */
void collector_follow_turns(struct collector *collector);
