/* Gathers what cpcd_region_begin() and cpcd_region_end() count in one run of a command, and in all that it starts. */
#pragma once

#include "client/cpcctl/regions/summary.h"

struct region_collector;

/*
 * Whether counting the whole command as well would take time on the PICs from its regions, since the kernel gives each
 * of a thread's bindings counters of its own. False for a spec that cannot be bound.
 */
bool regions_need_the_pics(struct cpcd_client *client, const char *spec);

/* Before the fork. `socket_path` is where the command finds the client's daemon; NULL as for cpcd_connect(). */
int region_collector_new(struct cpcd_client *client, const char *socket_path, const char *spec,
                         struct region_collector **out);
void region_collector_free(struct region_collector *collector);

/* In the forked child, before its exec. */
void region_collector_offer(const struct region_collector *collector);

/*
 * After the run, once. Totals come in the order in which their regions were first begun. Problems are printable
 * sentences without a full stop. Both last as long as the collector.
 */
int region_collector_read(struct region_collector *collector, const struct region_total **totals, size_t *n_totals,
                          char ***problems, size_t *n_problems);
