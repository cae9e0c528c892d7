/* A user's own files of metrics, in the form of pmu-events. The daemon never sees them. */
#pragma once

#include "proto/refusal.h"

struct own_metric {
	Cpcd__Metric definition; /* its source is the file's path, which has a slash */
	unsigned line;
};

/* Starts zeroed, and must be cleared even after a failure. */
struct own_metrics {
	struct own_metric **all;
	size_t n_all;
};

/* Whether an argument of -M looks like a file, and not like a name. */
bool is_metric_file(const char *argument);

/* A refusal names the file and the line. */
int own_metrics_read_file(struct own_metrics *own, const char *path, struct refusal *refusal);

/* Reads each .json file of $XDG_CONFIG_HOME/cpcd/metrics, which may be absent. */
int own_metrics_read_directory(struct own_metrics *own, struct refusal *refusal);

void own_metrics_clear(struct own_metrics *own);
