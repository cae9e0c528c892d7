/* The entries of `list --cpuid`, which needs no daemon. Unlike the other encode_ headers, this one hides pcbe/. */
#pragma once

#include "proto/refusal.h"

/* An entry lasts only for its call. A negative result ends the listing, and is passed on. Either may be NULL. */
struct encode_visitor {
	int (*event)(void *context, const Cpcd__Event *event);
	int (*metric)(void *context, const Cpcd__Metric *metric);
	void *context;
};

/*
 * Visits every event, with `pics`, `unavailable` and `cpus_only` filled in, and then every metric. NULL stands for
 * this machine's processor and for the installed tables. Broken table files are reported on standard error.
 */
int encode_list(const char *cpuid, const char *event_tables, const struct encode_visitor *visitor,
                struct refusal *refusal);
