/* What cpcctl does without a daemon, for this processor or another: `encode`, and the entries of `list --cpuid`. */
#pragma once

#include "proto/refusal.h"

/* `cpcctl encode`, with argv[0] the subcommand's name. Gives the exit status. */
int encode_main(int argc, char **argv);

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
