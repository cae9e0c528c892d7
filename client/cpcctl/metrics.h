/* The metrics of `stat -M`: which events they need, how those are grouped, and their values on a sheet. */
#pragma once

#include "client/cpcctl/omissions.h"
#include "client/cpcctl/sheet.h"
#include "client/cpcctl/target.h"

struct metrics;

/*
 * `names` is a list of metrics and groups of them. Adds their inputs to *spec, which is malloc'ed or NULL. A named
 * metric that cannot be counted is a failure; one of a group is left out. Free *out even after a failure.
 */
int metrics_plan(struct cpcd_client *client, const struct target *target, const char *names, char **spec,
                 struct metrics **out);
void metrics_free(struct metrics *metrics);

const struct omissions *metrics_left_out(const struct metrics *metrics);

/* Both accept NULL, for none. */
size_t metrics_count(const struct metrics *metrics);
void metrics_fill(struct metrics *metrics, struct sheet *sheet);
