/* Per-CPU totals, from one binding to all CPUs. Calls fail when the daemon is lost or memory runs out. */
#pragma once

#include "client/exporter/table.h"

selection_binder bind_all_cpus;

int cpus_bind(struct table *table, struct cpcd_client *client);
int cpus_sample(struct table *table);
