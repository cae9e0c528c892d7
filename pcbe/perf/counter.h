/* One counter, as a program would ask perf_event_open for it. */
#pragma once

#include "pcbe/backend.h"

/*
 * Turns its type and config into one encoding, under the catalogue's checks. A generic event is left to the kernel, as
 * it is under its name. Can give CATALOG_NEEDS_TABLES.
 */
int perf_counter_resolve(const struct pcbe *pcbe, const Cpcd__Counter *counter, struct resolution *out,
                         struct refusal *refusal);

/*
 * Opens that encoding from an attribute that is built afresh, and can only count. A leader is disabled, whatever was
 * asked. Gives a descriptor, or the kernel's negative errno.
 */
int perf_counter_open(const Cpcd__Counter *counter, const struct encoding *encoding, pid_t tid, int cpu, int leader_fd);
