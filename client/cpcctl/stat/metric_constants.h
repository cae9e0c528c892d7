/* What a metric's expression may ask about the machine and the target: every leaf but a name. */
#pragma once

#include "client/cpcctl/stat/target.h"
#include "client/metrics/expression.h"

struct metric_constant;

/* Starts with only the first two members set. Each answer is found once, and then stays the same. */
struct metric_constants {
	struct cpcd_client *client;
	const struct target *target;
	struct metric_constant *known;
	size_t n_known;
};

/* NAN if there is no such constant, or it cannot be found out here. */
double metric_constants_find(struct metric_constants *metric_constants, enum leaf_kind kind, const char *name);
void metric_constants_clear(struct metric_constants *metric_constants);

bool nmi_watchdog_is_on(void);

/* Whether `processor` is the one that strcmp_cpuid_str() names: on Arm, in that revision or a later one. */
bool is_processor(const char *processor, const char *named);
