#include "client/exporter/collector.h"

#include <limits.h>

#include "client/exporter/cpus.h"
#include "client/exporter/log.h"
#include "client/exporter/text.h"
#include "client/libcpcd/call.h"

/* Four hardware events leave PICs for other users. Those that a host lacks are left out, and reported. */
#define DEFAULT_EVENTS                                                                                                 \
	"{cycles,instructions},cache-misses,branch-misses,cpu-clock,context-switches,cpu-migrations,page-faults"
#define DEFAULT_CPU_EVENTS DEFAULT_EVENTS ",power/energy-pkg/"

/* Hanging up would lose the bindings, and all that they have counted since the previous sample. */
#define CALL_PATIENCE_S UINT_MAX
#define RETRY_WAIT_MAX_NS (300 * NS_PER_S)

int collector_init(struct collector *collector, const struct settings *settings, struct refusal *refusal) {
	*collector = (struct collector){.settings = settings};
	const char *spec = settings->events;
	int r = selection_init(&collector->cpus.selection, "cpu", spec ? spec : DEFAULT_CPU_EVENTS, !spec, refusal);
	if (r < 0 || !settings->n_globs)
		return r;
	if (settings->cgroup_events)
		spec = settings->cgroup_events;
	r = selection_init(&collector->cgroups.table.selection, "cgroup", spec ? spec : DEFAULT_EVENTS, !spec, refusal);
	return r < 0 ? r : cgroups_watch(&collector->cgroups, settings->globs, refusal);
}

static void disconnect(struct collector *collector) {
	cpcd_disconnect(collector->client);
	collector->client = NULL;
	table_unbind(&collector->cpus);
	table_unbind(&collector->cgroups.table);
}

void collector_finish(struct collector *collector) {
	disconnect(collector);
	table_finish(&collector->cpus);
	cgroups_finish(&collector->cgroups);
	free(collector->daemon_labels);
}

static int describe_daemon(struct collector *collector) {
	Cpcd__Reply *reply;
	int r = client_describe(collector->client, &reply);
	if (r < 0)
		return r;
	struct text labels = {0};
	text_add_label(&labels, "backend", reply->description->backend);
	text_add(&labels, ",");
	text_add_label(&labels, "cgroup_method", reply->description->cgroup_method);
	text_add(&labels, ",");
	text_add_label(&labels, "processor", reply->description->processor);
	reply_free(reply);
	free(collector->daemon_labels);
	collector->daemon_labels = text_take(&labels);
	return collector->daemon_labels ? 0 : -ENOMEM;
}

static void carry(struct carried *counter, uint64_t value) {
	counter->total += value >= counter->latest ? value - counter->latest : value;
	counter->latest = value;
}

static int sample_health(struct collector *collector) {
	Cpcd__Reply *reply;
	int r = client_status(collector->client, true, 0, &reply);
	if (r < 0)
		return r;
	const Cpcd__Health *reported = reply->status->health;
	struct health *health = &collector->health;
	if (reported) {
		health->clients = reported->clients;
		health->bindings = reported->bindings;
		health->pics_in_use = reported->pics_in_use;
		health->perf_counters = reported->perf_counters;
		carry(&health->lost_records, reported->lost_records);
		for (size_t i = 0; i < reported->n_refusals; i++)
			if ((unsigned)reported->refusals[i]->code < CODE_LIMIT)
				carry(&health->refusals[reported->refusals[i]->code], reported->refusals[i]->count);
	}
	reply_free(reply);
	return 0;
}

/* The next daemon counts from 0. */
static void forget_daemon(struct health *health) {
	health->lost_records.latest = 0;
	for (size_t code = 0; code < CODE_LIMIT; code++)
		health->refusals[code].latest = 0;
}

static int bind_tables(struct collector *collector) {
	table_unbind(&collector->cpus);
	table_unbind(&collector->cgroups.table);
	int r = cpus_bind(&collector->cpus, collector->client);
	return r < 0 ? r : cgroups_bind(&collector->cgroups, collector->client);
}

static int connect_and_bind(struct collector *collector) {
	int r = client_connect(collector->settings->socket, CALL_PATIENCE_S, &collector->client);
	if (r < 0)
		return r;
	collector->connections++;
	collector->retry_wait_ns = NS_PER_S;
	collector->retry_at_ns = monotonic_ns() + NS_PER_S;
	/* The daemon knows for sure how it counts cgroups only once it has tried. */
	r = bind_tables(collector);
	return r < 0 ? r : describe_daemon(collector);
}

static int sample_tables(struct collector *collector) {
	struct table *cpus = &collector->cpus, *cgroups = &collector->cgroups.table;
	size_t max_series = collector->settings->max_series;
	table_prune(cpus, max_series);
	int r = cpus_sample(cpus);
	table_count_losses(cpus);
	if (r < 0)
		return r;
	table_prune(cgroups, max_series - cpus->n_targets * table_series_per_target(cpus));
	r = cgroups_sample(&collector->cgroups, collector->client);
	table_count_losses(cgroups);

	size_t dropped =
		cpus->n_dropped * table_series_per_target(cpus) + cgroups->n_dropped * table_series_per_target(cgroups);
	if (dropped && !collector->series_dropped)
		log_line(LOG_WARNING,
		         "leaving out %zu CPUs and %zu cgroups to stay within %zu series; raise max-series, or name fewer "
		         "events or cgroups",
		         cpus->n_dropped, cgroups->n_dropped, max_series);
	collector->series_dropped = dropped;
	return r;
}

static bool was_withdrawn(const struct table *table) {
	return table->binding && cpcd_buf_ended(table->buf);
}

/* Asks ever more rarely, since each refusal is a line in the daemon's log. */
static bool refusals_have_passed(struct collector *collector) {
	uint64_t now_ns = monotonic_ns();
	if (now_ns < collector->retry_at_ns)
		return false;
	collector->retry_at_ns = now_ns + collector->retry_wait_ns;
	collector->retry_wait_ns = min_u64(collector->retry_wait_ns * 2, RETRY_WAIT_MAX_NS);
	return selection_can_grow(&collector->cpus.selection, collector->client, bind_all_cpus) ||
	       cgroups_can_grow(&collector->cgroups, collector->client);
}

static int try_sample(struct collector *collector) {
	int r = collector->client ? 0 : connect_and_bind(collector);
	if (r < 0 || (r = sample_tables(collector)) < 0)
		return r;
	bool withdrawn = was_withdrawn(&collector->cpus) || was_withdrawn(&collector->cgroups.table);
	if (withdrawn) {
		collector->retry_at_ns = 0;
		collector->retry_wait_ns = NS_PER_S;
	}
	if ((withdrawn || refusals_have_passed(collector)) &&
	    ((r = bind_tables(collector)) < 0 || (r = sample_tables(collector)) < 0))
		return r;
	return sample_health(collector);
}

static void lose_daemon(struct collector *collector, int error) {
	if (!collector->outage_logged && error != -ECANCELED)
		log_line(LOG_ERR, "not counting: %s",
		         error == -ENOMEM || error == -EMFILE ? strerror(-error) : cpcd_last_error());
	collector->outage_logged = true;
	if (error == -ECONNRESET && collector->client)
		forget_daemon(&collector->health);
	disconnect(collector);
}

void collector_sample(struct collector *collector) {
	bool was_connected = collector->client;
	int r = try_sample(collector);
	if (r == -ECONNRESET && was_connected) { /* It may have restarted since the previous sample. */
		lose_daemon(collector, r);
		r = try_sample(collector);
	}
	if (r < 0) {
		lose_daemon(collector, r);
		return;
	}
	if (collector->outage_logged)
		log_line(LOG_NOTICE, "connected to the daemon");
	collector->outage_logged = false;
	collector->samples++;
}
