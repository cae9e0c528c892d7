/* What a metric's expression may ask about the machine and the target: every leaf but a name. */
#pragma once

#include "client/cpcctl/stat/target.h"
#include "client/metrics/expression.h"

struct fact;

/* Starts with only the first two members set. Each answer is found once, and then stays the same. */
struct facts {
	struct cpcd_client *client;
	const struct target *target;
	struct fact *known;
	size_t n_known;
};

/* NAN if there is no such fact, or it cannot be found out here. */
double facts_find(struct facts *facts, enum leaf_kind kind, const char *name);
void facts_clear(struct facts *facts);

bool nmi_watchdog_is_on(void);

/* Whether `processor` is the one that strcmp_cpuid_str() names: on Arm, in that revision or a later one. */
bool is_processor(const char *processor, const char *named);
