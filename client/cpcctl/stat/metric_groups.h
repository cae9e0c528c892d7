/* The requests that metrics add to a set: which of them are counted together, and which serve several metrics. */
#pragma once

#include "client/cpcctl/stat/metric_constants.h"

/* Requests, each as in a spec and each there once. The texts belong to the caller. Starts zeroed; free `specs`. */
struct spec_list {
	const char **specs;
	size_t n_specs;
};

/* Gives the index of `spec`, which is added if it is new. */
size_t spec_list_add(struct spec_list *list, const char *spec);
void spec_list_add_all(struct spec_list *list, const struct spec_list *more);

/* Starts zeroed but for `first_request`. No group lies wholly in another, and a lone request is a group of one. */
struct metric_groups {
	size_t first_request; /* those before it are the user's own */
	struct spec_list *groups;
	size_t n_groups;
};

/*
 * Provides for a metric's inputs, whose texts must outlive the groups unless it fails. They are one group if the
 * metric's MetricConstraint and the daemon allow it. Else each is counted alone, but for `slots` and its shares.
 */
int metric_groups_add(struct metric_groups *all, struct metric_constants *metric_constants,
                      const struct spec_list *inputs, const char *constraint, struct refusal *refusal);

/*
 * Provides for inputs as one group, or gives false. It widens a group that has some of them if that still fits, which
 * saves PICs: there is only one for `slots`.
 */
bool metric_groups_pack(struct metric_groups *all, struct metric_constants *metric_constants,
                        const struct spec_list *inputs);

/* After the last addition: each input's index in the set, and whether a range of such indexes lies in one group. */
void metric_groups_locate(const struct metric_groups *all, const struct spec_list *inputs, size_t *requests);
bool metric_groups_are_one(const struct metric_groups *all, size_t low_request, size_t high_request);

/* Adds the requests to a malloc'ed or NULL spec. */
void metric_groups_append(const struct metric_groups *all, char **spec);

void metric_groups_clear(struct metric_groups *all);
