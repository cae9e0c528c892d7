/* Turns the rows that a binding's subsets have gathered into those that its caller gets. */
#pragma once

#include "daemon/engine/binding.h"

/* The rows go into `fresh`. */
int binding_finish_breakdown(struct binding *binding, struct refusal *refusal);
