/*
 * The kernel gives a CPU's own events their PICs before a task's, and never rotates one kind for the other. So while a
 * task's set does not fit beside the shared groups, the arbiter gives the two sides equal turns, and pauses the
 * shared groups that are in the way during the tasks'. For the event loop only.
 */
#pragma once

#include "daemon/engine/native/contention.h"

/* Adds those of all enabled tasks. */
void arbiter_add_demands(const struct arbiter *arbiter, struct trial *trial, struct demands *demands);
