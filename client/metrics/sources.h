/* Where a metric's definition comes from. */
#pragma once

#include <string.h>

#include "proto/listing.h"

/* The source of a user's own metric is the path of its file. */
static inline bool metric_is_own(const Cpcd__Metric *metric) {
	return strchr(metric->source, '/');
}

/* Whether it is in a built-in group. The generic ones, such as ipc, are in none. */
static inline bool metric_is_of_built_in_group(const Cpcd__Metric *metric) {
	return metric->n_groups && strcmp(metric->source, BUILT_IN_SOURCE) == 0;
}

static inline bool metric_is_in_group(const Cpcd__Metric *metric, const char *group) {
	for (size_t i = 0; i < metric->n_groups; i++)
		if (strcasecmp(metric->groups[i], group) == 0)
			return true;
	return false;
}
