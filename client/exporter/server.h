/* The HTTP server, and the schedule of samples. */
#pragma once

#include "client/exporter/collector.h"

/* Serves until SIGINT or SIGTERM. Fails only if it cannot start. */
int server_run(struct collector *collector, struct refusal *refusal);
