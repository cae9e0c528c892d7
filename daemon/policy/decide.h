/* The one decision on whether a caller may have a binding. */
#pragma once

#include "daemon/engine/binding.h"
#include "daemon/policy/grants.h"

/*
 * Judges the final encodings, and the target as it is now: call it before opening counters, and again before enabling
 * them. Gives the grants that the binding rests on. Clears `direct` where that is not allowed, refuses a passed
 * counter there, and sets the judge of rows.
 */
int policy_decide(const struct applicant *applicant, struct binding *binding, unsigned *needed,
                  struct refusal *refusal);

/* The part of the decision that concerns one request, counted for whole CPUs or not. Adds to `needed`. */
int policy_decide_request(const struct applicant *applicant, const struct resolution *resolution, bool for_cpus,
                          unsigned *needed, struct refusal *refusal);

/* The mode of a request that names none. */
static inline Cpcd__Mode policy_default_mode(const struct applicant *applicant) {
	return applicant->grants & GRANT_KERNEL ? CPCD__MODE__MODE_ALL : CPCD__MODE__MODE_USER;
}

/* How to come by a grant, as the end of a sentence. */
void policy_remedy(const struct applicant *applicant, unsigned grant, char *text, size_t size);
