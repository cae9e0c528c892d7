/* Whether a group fits on a bank by itself, and if not, who is in its way. */
#pragma once

#include "daemon/engine/pics/ticker.h"

/* Goes by the bank's last survey. */
int group_fit_check(const struct bank *bank, const struct tap *tap, struct refusal *refusal);

/* Whether there is room for some of these taps, but not for all at one time. */
bool group_fit_takes_turns(const struct bank *bank, struct tap *const *taps, size_t n_taps);
