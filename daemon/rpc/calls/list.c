/* The list call: a page of the catalogue, with what the caller can count of it. */
#include <string.h>

#include "daemon/rpc/calls/calls.h"
#include "daemon/rpc/calls/pool.h"
#include "daemon/rpc/tables.h"
#include "pcbe/perf/denial.h"
#include "pcbe/perf/perf.h"
#include "pcbe/perf/test_count.h"

#define PAGE_ENTRIES 64
#define PAGE_CANDIDATES 1024 /* bounds the work of one call; a page may be empty */

/* The catalogue's strings last only until its next call. */
static void keep_texts(struct pool *pool, char **const *fields, size_t n_fields, char ***list, size_t *n_list) {
	for (size_t i = 0; i < n_fields; i++)
		*fields[i] = pool_text(pool, *fields[i]);
	char **copies = pool_array(pool, *n_list, sizeof(*copies));
	for (size_t i = 0; copies && i < *n_list; i++)
		copies[i] = pool_text(pool, (*list)[i]);
	*list = copies;
}

/* Only the kernel knows which of its generic events a PMU has. */
static int try_generic_event(const struct encoding *encoding, struct refusal *refusal) {
	const struct pmu *pmu = encoding->pmu;
	if (pmu->kind != PMU_CORE || pmu_is_programmed(pmu) || encoding->perf_type == pmu->perf_type)
		return 0;
	struct native_group *native;
	int r = pmu->ops->open_group(encoding, 1, &(struct native_target){.cpu = -1}, &native, refusal);
	if (r == 0)
		pmu->ops->close_group(native);
	return r;
}

/* A programmed PMU counts CPUs without the kernel, but follows tasks by its records of each CPU's switches. */
static int ask_kernel(struct perf_denials *denials, const struct encoding *encoding, bool may_count_cpus,
                      Cpcd__Event *event, struct refusal *refusal) {
	struct pcbe_note note;
	if (perf_finds_not_counting(encoding->pmu, &note))
		return refuse(refusal, DEVICE_FAULT, "%s; %s", note.cause, note.fix);
	if (!pmu_is_programmed(encoding->pmu)) {
		int error = perf_denial_of(denials, encoding);
		return error ? perf_refuse(refusal, error) : try_generic_event(encoding, refusal);
	}
	int error = perf_denial(denials, true, false);
	event->cpus_only |= error != 0;
	return error && !may_count_cpus ? perf_refuse(refusal, error) : 0;
}

static void judge_event(struct pool *pool, const struct connection *connection, struct perf_denials *denials,
                        Cpcd__Event *event) {
	const struct applicant *applicant = &connection->applicant;
	bool may_count_cpus = applicant->grants & GRANT_CPUS;
	struct resolution resolution;
	struct refusal refusal;
	unsigned needed = 0;
	int r = catalog_resolve_listed(connection->server->engine->pcbe->catalog, event, policy_default_mode(applicant),
	                               &resolution, &refusal);
	if (r == 0)
		r = policy_decide_request(applicant, &resolution, may_count_cpus, &needed, &refusal);
	for (size_t i = 0; r == 0 && i < resolution.n_encodings; i++)
		r = ask_kernel(denials, &resolution.encodings[i], may_count_cpus, event, &refusal);
	if (r < 0)
		event->unavailable = pool_text(pool, refusal.text);
	resolution_clear(&resolution);
}

static void add_event(struct pool *pool, const struct connection *connection, struct perf_denials *denials,
                      size_t index, const char *pattern, Cpcd__Listing *listing) {
	Cpcd__Event found = CPCD__EVENT__INIT;
	catalog_event(connection->server->engine->pcbe->catalog, index, &found);
	if (!event_matches(&found, pattern))
		return;
	Cpcd__Event *event = pool_array(pool, 1, sizeof(*event));
	if (!event)
		return;
	*event = found;
	char **const fields[] = {&event->name, &event->pmu, &event->source, &event->topic, &event->brief, &event->details};
	keep_texts(pool, fields, ARRAY_SIZE(fields), &event->aliases, &event->n_aliases);
	judge_event(pool, connection, denials, event);
	listing->events[listing->n_events++] = event;
}

static void add_metric(struct pool *pool, const struct catalog *catalog, size_t index, const char *pattern,
                       Cpcd__Listing *listing) {
	Cpcd__Metric found = CPCD__METRIC__INIT;
	catalog_metric(catalog, index, &found);
	if (!metric_matches(&found, pattern))
		return;
	Cpcd__Metric *metric = pool_array(pool, 1, sizeof(*metric));
	if (!metric)
		return;
	*metric = found;
	char **const fields[] = {&metric->name,    &metric->expression, &metric->scale_unit, &metric->brief,
	                         &metric->details, &metric->source,     &metric->pmu,        &metric->constraint};
	keep_texts(pool, fields, ARRAY_SIZE(fields), &metric->groups, &metric->n_groups);
	listing->metrics[listing->n_metrics++] = metric;
}

void call_list(struct connection *connection, const Cpcd__List *list) {
	const struct catalog *catalog = connection->server->engine->pcbe->catalog;
	bool only_built_in = list->metrics && strcmp(list->pattern, BUILT_IN_PATTERN) == 0;
	if (!only_built_in && tables_await(connection))
		return;
	if (!list->cursor && !list->metrics)
		catalog_look_again(catalog);
	struct perf_denials denials = {0};
	struct pool pool = {0};
	Cpcd__Event *events[PAGE_ENTRIES];
	Cpcd__Metric *metrics[PAGE_ENTRIES];
	Cpcd__Listing listing = CPCD__LISTING__INIT;
	listing.events = events;
	listing.metrics = metrics;
	size_t n_entries = only_built_in   ? catalog_n_built_in_metrics(catalog)
	                   : list->metrics ? catalog_n_metrics(catalog)
	                                   : catalog_n_events(catalog);
	size_t index = list->cursor;
	for (size_t end = min_u64(n_entries, index + PAGE_CANDIDATES);
	     index < end && listing.n_events + listing.n_metrics < PAGE_ENTRIES; index++) {
		if (list->metrics)
			add_metric(&pool, catalog, index, list->pattern, &listing);
		else
			add_event(&pool, connection, &denials, index, list->pattern, &listing);
	}
	listing.next = index < n_entries ? (uint32_t)index : 0;
	pool_reply(&pool, connection, REPLY(LISTING, listing, &listing));
}
