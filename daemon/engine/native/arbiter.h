/*
 * The kernel gives a CPU's own events their PICs before a task's, and never rotates one kind for the other. So while a
 * task's set does not fit beside the shared groups, the arbiter gives the two sides equal turns, and pauses the
 * shared groups that are in the way during the tasks'. For the event loop only.
 */
#pragma once

#include "daemon/engine/native/contention.h"

int arbiter_new(struct engine *engine, struct event_base *loop, struct arbiter **out);
void arbiter_free(struct arbiter *arbiter);

/*
 * Follows a step that may have changed what a binding counts, and then calls `proceed`. If the binding has just started
 * and must take turns, that waits for its side's turn, so that even a short run is counted.
 */
void arbiter_follow(struct arbiter *arbiter, struct binding *binding, bool has_started,
                    void (*proceed)(struct binding *binding));

/* Adds those of all enabled tasks. */
void arbiter_add_demands(const struct arbiter *arbiter, struct trial *trial, struct demands *demands);
