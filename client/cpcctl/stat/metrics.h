/* The metrics of `stat -M`: which of them the names stand for, and their values on a results. */
#pragma once

#include "client/cpcctl/output/omissions.h"
#include "client/cpcctl/output/results.h"
#include "client/cpcctl/stat/target.h"
#include "proto/refusal.h"

struct metrics;

/*
 * `names` is a list of metrics, groups and files of them. Adds their inputs to *spec, which is malloc'ed or NULL. A
 * named metric that cannot be counted is a failure, and each such is reported; one of a group is left out. Free *out
 * even after a failure.
 */
int metrics_plan(struct cpcd_client *client, const struct target *target, const char *names, char **spec,
                 struct metrics **out);

/* That failure. This twin leaves such a metric or group out as well; an unknown name or a broken file still fails. */
#define METRICS_UNCOUNTABLE (-ENODATA)
int metrics_plan_keeping_going(struct cpcd_client *client, const struct target *target, const char *names, char **spec,
                               struct metrics **out);

/*
 * The same in steps, for the built-in groups alone, which need no tables. Free *out even after a failure. Adding prints
 * nothing, and refuses a group of which nothing can be counted; the others can still be added.
 */
int metrics_begin(struct cpcd_client *client, const struct target *target, const char *spec, struct metrics **out);
int metrics_add_group(struct metrics *metrics, const char *group, struct refusal *refusal);
void metrics_end(struct metrics *metrics, char **spec);

void metrics_free(struct metrics *metrics);

/* The metrics that were left out, and those of which a part was. */
const struct omissions *metrics_left_out(const struct metrics *metrics);

/* Both accept NULL, for none. */
size_t metrics_count(const struct metrics *metrics);
void metrics_fill(struct metrics *metrics, struct results *results);
