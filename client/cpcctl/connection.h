/* The way to the daemon that --socket or --standalone chose, and the questions that several subcommands ask it. */
#pragma once

#include <stdbool.h>

#include "client/libcpcd/call.h"

void connection_choose(const char *socket_path, bool standalone);

/* One at a time. Closing accepts NULL, and waits for a private daemon to give its counters back. */
int connection_open(struct cpcd_client **out);
void connection_close(struct cpcd_client *client);

bool has_core_pmu(const Cpcd__Description *description);

/* All the pages of a listing. Starts zeroed, and must be cleared even after a failure. */
struct listing {
	const Cpcd__Event **events;
	size_t n_events;
	const Cpcd__Metric **metrics;
	size_t n_metrics;
	Cpcd__Reply **pages;
	size_t n_pages;
};

/* Adds the events, or else the metrics, that match `pattern`. */
int listing_fetch(struct listing *listing, struct cpcd_client *client, const char *pattern, bool metrics);
void listing_clear(struct listing *listing);
