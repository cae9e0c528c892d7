/* The bindings of `stat` for one pass, and the counts that it gathers from them. */
#pragma once

#include "client/cpcctl/output/results.h"
#include "client/cpcctl/stat/target.h"

struct counting;

/* The set and the target must outlive it. With no set, nothing is bound. */
struct counting *counting_new(const struct target *target, const struct cpcd_set *set);
void counting_free(struct counting *counting);

/* Leaves a failure to cpcd_last_error(), so that the caller may try another set. */
int counting_bind(struct counting *counting, struct cpcd_client *client, bool dry_run);
const struct cpcd_binding *counting_first_binding(const struct counting *counting);

int counting_switch(struct counting *counting, bool on);
int counting_sample(struct counting *counting);

/* The daemon's time of the latest sample. */
uint64_t counting_sample_time(const struct counting *counting);

/* Counts from the latest sample on, in place of the bind. */
void counting_set_baseline(struct counting *counting);

/* Whether every binding had ended at the latest sample. */
bool counting_has_ended(const struct counting *counting);

/* The causes of this run's losses, as in proto/cause.h. A breakdown may have lost a whole line, so no measurement need
 * have one. */
uint64_t counting_causes(const struct counting *counting);

/* A note that says why events are still waiting after the latest sample; NULL if none is. */
char *counting_explain_waiting(struct counting *counting);

/*
 * Puts the counts since the previous interval, or since the baseline, on each subject's line. Those of the first
 * `n_columns` requests go to `columns`.
 */
void counting_take(struct counting *counting, bool of_interval, const size_t *columns, size_t n_columns,
                   struct results *results);
