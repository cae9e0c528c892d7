/* What the daemon and its clients must understand alike in a listing of events and metrics. */
#pragma once

#include "proto/cpcd.pb-c.h"
#include "proto/util/support.h"

/* In a mask of PICs, bit i is general PIC i, and bit FIXED_PIC_BASE + j is fixed PIC j. */
#define FIXED_PIC_BASE 32
#define PIC_LIMIT 64
#define GENERAL_PICS UINT64_C(0xffffffff)

/* The source of what needs no table. As the pattern of a List call, the second asks for just those metrics. */
#define BUILT_IN_SOURCE "built-in"
#define BUILT_IN_PATTERN "[built-in]"

/* The events that the built-in groups of metrics count are named as their vendors name them, after this. */
#define GROUP_EVENT_PREFIX "cpcd."

/* Whether `pattern` is part of its name, an alias, its topic or a group, in any letter case. */
bool event_matches(const Cpcd__Event *event, const char *pattern);
bool metric_matches(const Cpcd__Metric *metric, const char *pattern);

/* Whether an Arm core is the one that a table names, in that variant and revision or a later one. */
static inline bool midr_is_covered(uint64_t midr, uint64_t named) {
	const uint64_t variant_and_revision = 0xf0000f;
	return !((midr ^ named) & ~variant_and_revision) && midr >= named;
}
