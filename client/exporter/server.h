/* The answers to requests and signals, and the schedule of samples. */
#pragma once

#include "client/exporter/collector.h"

/* Serves until SIGINT or SIGTERM. Fails only if it cannot start. A reload replaces *settings. */
int server_run(const struct settings_source *source, struct settings **settings, struct refusal *refusal);
