#include "proto/listing.h"

#include <string.h>

static bool any_contains(char *const *texts, size_t n_texts, const char *pattern) {
	for (size_t i = 0; i < n_texts; i++)
		if (strcasestr(texts[i], pattern))
			return true;
	return false;
}

bool event_matches(const Cpcd__Event *event, const char *pattern) {
	return strcasestr(event->name, pattern) || strcasestr(event->topic, pattern) ||
	       any_contains(event->aliases, event->n_aliases, pattern);
}

bool metric_matches(const Cpcd__Metric *metric, const char *pattern) {
	if (strcmp(pattern, BUILT_IN_PATTERN) == 0)
		return strcmp(metric->source, BUILT_IN_SOURCE) == 0;
	return strcasestr(metric->name, pattern) || any_contains(metric->groups, metric->n_groups, pattern);
}
