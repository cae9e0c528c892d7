/* The way to the daemon that --socket or --standalone chose, and the questions that several subcommands ask it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "client/libcpcd/call.h"

void connection_choose(const char *socket_path, bool standalone);
bool connection_is_standalone(void);

/* Starts a private daemon on a connected socket. The caller closes its own copy, and reaps the daemon. */
int connection_serve_privately(int socket_fd, char *backend, pid_t *pid);

/* Before connection_open(): a command of ours will connect too, so a private daemon needs a socket. */
void connection_share(void);

/* Where such a command finds the daemon, or NULL if where cpcd_connect() looks. */
const char *connection_socket(void);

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
