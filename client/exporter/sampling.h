/*
 * Takes each sample on a thread of its own. The exporter must never hang up on a slow daemon, whose answer holds counts
 * that no later one repeats, yet it must tell Prometheus in time that there is no answer. One for each process.
 */
#pragma once

#include "client/exporter/collector.h"

/*
 * Starts a sample and waits for it; or, if the previous one was late, only looks whether that has ended. Gives false
 * for a late one, and the collector must then be left alone until a later call gives true.
 */
bool sampling_advance(struct collector *collector);

/* Abandons a late sample. */
void sampling_finish(void);
