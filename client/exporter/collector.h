/* The connection to the daemon, and all that has been learned through it. */
#pragma once

#include "client/exporter/cgroups.h"
#include "client/exporter/settings.h"

/* One of the daemon's own counters, carried on across its restarts. */
struct carried {
	uint64_t total, latest;
};

struct health {
	uint64_t clients, bindings, pics_in_use, perf_counters;
	struct carried lost_records, refusals[CODE_LIMIT];
};

struct collector {
	const struct settings *settings;
	struct cpcd_client *client; /* NULL while the daemon is down */
	int sentinel_fd;            /* an idle connection, which ends when the daemon starts to stop; or -1 */
	bool is_ending;             /* the next sample is the exporter's last */
	bool outage_logged;
	char *daemon_labels;
	struct health health;
	struct table cpus;
	struct cgroups cgroups;
	size_t series_dropped;
	uint64_t samples, connections;
	uint64_t retry_at_ns, retry_wait_ns; /* for events that were refused */
};

void collector_init(struct collector *collector);
void collector_finish(struct collector *collector);

/*
 * Takes new settings, while the previous ones are still there. Totals carry on unless their events change. It does not
 * talk to the daemon, and changes nothing if it fails.
 */
int collector_configure(struct collector *collector, const struct settings *settings, struct refusal *refusal);

/* Brings all totals up to date, connecting first if need be. It waits for the daemon without limit. */
void collector_sample(struct collector *collector);
