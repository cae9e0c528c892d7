/*
 * The PICs of one programmed PMU on one CPU. A bank shares nothing with another, and has a thread of its own to rotate
 * frames, stay ahead of wrap and sample for watches, so a slow device delays only those who count on it.
 * Every call may block, and may come from any thread.
 */
#pragma once

#include "daemon/engine/pics/ticker.h"

/*
 * Starts all the taps or none. A refusal's request is the index of a tap. With `persist`, they start even if they
 * cannot count now, and that shows in their coverage.
 */
int bank_add_taps(struct bank *bank, struct tap *const *taps, size_t n_taps, bool persist, struct refusal *refusal);
void bank_remove_taps(struct bank *bank, struct tap *const *taps, size_t n_taps);

/* Calls `use` under the bank's lock, with the taps' totals fresh. */
void bank_sample(struct bank *bank, struct tap *const *taps, size_t n_taps, void (*use)(void *context), void *context);

/* Refuses as bank_add_taps() would, or gives each tap's coverage if they were started. `coverage` may be NULL. */
int bank_forecast(struct bank *bank, struct tap *const *taps, size_t n_taps, double *coverage, struct refusal *refusal);
