/* What share of time a binding's native groups would get, from the kernel's rules and the arbiter's. */
#pragma once

#include "daemon/engine/binding.h"

/* On the event loop: copies what others count. Gives NULL if no group needs a PIC of the kernel's. */
int forecast_new(const struct binding *binding, struct forecast **out, struct refusal *refusal);

/* On any thread: lowers each request's coverage, which can take hundreds of trials. */
int forecast_play(struct forecast *forecast, struct binding *binding, struct refusal *refusal);

void forecast_free(struct forecast *forecast);
