/* The grammar of pmu-events' MetricExpr. */
#pragma once

#include "proto/refusal.h"

struct expression;

/* The text may be anything. Nesting is bounded, so that neither parsing nor evaluation can exhaust the stack. */
int expression_parse(const char *text, struct expression **out, struct refusal *refusal);
void expression_free(struct expression *expression);

enum leaf_kind {
	LEAF_NAME,            /* an event, another metric, duration_time or TSC */
	LEAF_METRIC_CONSTANT, /* #smt_on, without the # */
	LEAF_HAS_EVENT,       /* has_event(NAME) */
	LEAF_SOURCE_COUNT,    /* source_count(NAME) */
	LEAF_IS_PROCESSOR,    /* strcmp_cpuid_str(NAME) */
	LEAF_LATENCY,         /* NAME:R or PMU@NAME@R, without the R: the event's retirement latency */
	LEAF_HAS_LATENCY,     /* 0 < NAME:R: whether that is known. If not, min(NAME:R, CAP) gives CAP */
	LEAF_GROUP_METRIC,    /* from formulas.h only: a name that stands for a metric of a built-in group */
	LEAF_IS_WITHHELD      /* in no expression: whether NAME is an any-thread event that the caller may not count */
};

/* A name comes as a spec would have it: without backslashes, and with '/' for '@'. NAN stands for "not known". */
typedef double leaf_lookup(void *context, enum leaf_kind kind, const char *name);

/*
 * Gives a finite number, or NAN after a zero divisor, an overflow or a leaf that is not known. An `if` looks up only
 * the branch that it takes, or both if its condition is NAN. So evaluating with every event NAN visits just the events
 * that this machine needs.
 *
 * `A if #smt_on else B` gives B, the per-thread form, where an event of A is withheld and B is more than a constant.
 * LEAF_IS_WITHHELD is looked up only where the answer 1 has that effect.
 */
double expression_evaluate(const struct expression *expression, leaf_lookup *lookup, void *context);
