/* Whether a group fits on a bank by itself, and if not, who is in its way. */
#pragma once

#include "daemon/engine/ticker.h"

/* Goes by the bank's last survey. */
int misfit_check(const struct bank *bank, const struct tap *tap, struct refusal *refusal);
