/*
 * Takes a binding through steps, one at a time, and picks the way to count each of its groups.
 *
 * OPEN comes first, then any of ENABLE, DISABLE, SAMPLE and FORECAST, then CLOSE. A sample that finds the target ended
 * closes the binding, and its readings stay. Every step is allowed on a closed binding, and does nothing.
 */
#pragma once

#include "daemon/engine/binding.h"

/* Calls `done` on the event loop: before it returns, unless the step is long, or waits for a device or a turn. */
void binding_run(struct binding *binding, enum binding_step step, step_done_fn *done, void *context);

/* Does work that grows with the set and the target's threads: at once, or on a worker if they are many. */
void binding_do_job(struct binding *binding, struct job *job);
