#include "client/exporter/collector.h"

#include <limits.h>

#include "client/exporter/cpus.h"
#include "client/exporter/log.h"
#include "client/exporter/text.h"
#include "client/libcpcd/call.h"
#include "client/libcpcd/client.h"

/* Four hardware events leave PICs for other users. Those that a host lacks are left out, and reported. */
#define DEFAULT_EVENTS                                                                                                 \
	"{cycles,instructions},cache-misses,branch-misses,cpu-clock,context-switches,cpu-migrations,page-faults"
#define DEFAULT_CPU_EVENTS DEFAULT_EVENTS ",power/energy-pkg/"

/* Hanging up would lose the bindings, and all that they have counted since the previous sample. */
#define CALL_PATIENCE_S UINT_MAX
#define RETRY_WAIT_MAX_NS (300 * NS_PER_S)

void collector_init(struct collector *collector) {
	*collector = (struct collector){.sentinel_fd = -1};
	cgroups_init(&collector->cgroups);
}

static void disconnect(struct collector *collector) {
	cpcd_disconnect(collector->client);
	collector->client = NULL;
	close_fd(&collector->sentinel_fd);
	table_unbind(&collector->cpus);
	cgroups_unbind(&collector->cgroups);
}

void collector_finish(struct collector *collector) {
	disconnect(collector);
	table_finish(&collector->cpus);
	cgroups_finish(&collector->cgroups);
	free(collector->daemon_labels);
}

/* NULL if no cgroups are wanted. */
static const char *cgroup_spec(const struct settings *settings) {
	return patterns_are_empty(&settings->patterns) ? NULL
	       : settings->cgroup_events               ? settings->cgroup_events
	       : settings->events                      ? settings->events
	                                               : DEFAULT_EVENTS;
}

static bool differs(const char *a, const char *b) {
	return a && b ? strcmp(a, b) != 0 : a != b;
}

static void replace_selection(struct table *table, struct selection *selection) {
	table_finish(table);
	table->selection = *selection;
	*selection = (struct selection){0};
}

int collector_configure(struct collector *collector, const struct settings *settings, struct refusal *refusal) {
	const struct settings *old = collector->settings;
	const char *events = settings->events, *spec = cgroup_spec(settings);
	struct selection cpus, cgroups = {0};
	int r = selection_init(&cpus, "cpu", events ? events : DEFAULT_CPU_EVENTS, !events, refusal);
	if (r == 0 && spec)
		r = selection_init(&cgroups, "cgroup", spec, !events && !settings->cgroup_events, refusal);
	if (r == 0 && spec)
		r = cgroups_open_root(&collector->cgroups, refusal);
	if (r == 0 && old && differs(old->socket, settings->socket))
		disconnect(collector);
	if (r == 0 && (!old || differs(old->events, events)))
		replace_selection(&collector->cpus, &cpus);
	if (r == 0 && differs(old ? cgroup_spec(old) : NULL, spec)) {
		cgroups_unbind(&collector->cgroups);
		lives_filter(&collector->cgroups.lives, NULL);
		replace_selection(&collector->cgroups.table, &cgroups);
	}
	if (r == 0)
		cgroups_configure(&collector->cgroups, collector->settings = settings);
	selection_finish(&cpus);
	selection_finish(&cgroups);
	return r;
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
	int r = collector->cpus.is_bound ? 0 : cpus_bind(&collector->cpus, collector->client);
	if (r < 0 || collector->cgroups.table.is_bound || (r = cgroups_bind(&collector->cgroups, collector->client)) < 0)
		return r;
	/* The daemon knows for sure how it counts cgroups only once it has tried. */
	return describe_daemon(collector);
}

/* By its next answer, the daemon has accepted the sentinel. An old daemon refuses to linger. */
static int connect_to_daemon(struct collector *collector) {
	int r = client_connect(collector->settings->socket, CALL_PATIENCE_S, &collector->client);
	if (r < 0 || (r = collector->sentinel_fd = channel_dial(collector->settings->socket, CALL_PATIENCE_S)) < 0)
		return r;
	collector->connections++;
	collector->retry_wait_ns = NS_PER_S;
	collector->retry_at_ns = monotonic_ns() + NS_PER_S;
	Cpcd__Call call = CALL(LINGER, linger, &(Cpcd__Empty)CPCD__EMPTY__INIT);
	Cpcd__Reply *reply;
	if ((r = client_call(collector->client, &call, NULL, &reply)) == 0)
		reply_free(reply);
	return r < 0 && !was_refusal() ? r : 0;
}

/* A sentinel that has been sent something was turned away, and tells nothing. */
static bool daemon_is_stopping(struct collector *collector) {
	char byte;
	ssize_t size = collector->sentinel_fd < 0 ? 1 : recv(collector->sentinel_fd, &byte, 1, MSG_DONTWAIT);
	if (size > 0)
		close_fd(&collector->sentinel_fd);
	return !size || (size < 0 && errno != EAGAIN);
}

static int sample_tables(struct collector *collector) {
	struct table *cpus = &collector->cpus, *cgroups = &collector->cgroups.table;
	size_t max_series = collector->settings->max_series;
	table_set_room(cpus, max_series);
	int r = cpus_sample(cpus);
	table_count_losses(cpus);
	if (r < 0)
		return r;
	table_set_room(cgroups, max_series - cpus->n_targets * table_series_per_target(cpus));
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

/* Ever more rarely, since each refusal is a line in the daemon's log. */
static bool retry_is_due(struct collector *collector) {
	uint64_t now_ns = monotonic_ns();
	if (now_ns < collector->retry_at_ns)
		return false;
	collector->retry_at_ns = now_ns + collector->retry_wait_ns;
	collector->retry_wait_ns = min_u64(collector->retry_wait_ns * 2, RETRY_WAIT_MAX_NS);
	return true;
}

/* Gives whether a table has to be bound again, to follow the daemon's policy. */
static bool unbind_outdated(struct collector *collector) {
	bool cpus = was_withdrawn(&collector->cpus), cgroups = was_withdrawn(&collector->cgroups.table);
	if (cpus || cgroups) {
		collector->retry_at_ns = 0;
		collector->retry_wait_ns = NS_PER_S;
	} else if (retry_is_due(collector)) {
		cpus = selection_can_grow(&collector->cpus.selection, collector->client, bind_all_cpus);
		cgroups = cgroups_can_grow(&collector->cgroups, collector->client);
	}
	if (cpus)
		table_unbind(&collector->cpus);
	if (cgroups)
		cgroups_unbind(&collector->cgroups);
	return cpus || cgroups;
}

static int try_sample(struct collector *collector) {
	int r = collector->client ? 0 : connect_to_daemon(collector);
	if (r < 0 || (r = bind_tables(collector)) < 0 || (r = sample_tables(collector)) < 0)
		return r;
	if (unbind_outdated(collector) && ((r = bind_tables(collector)) < 0 || (r = sample_tables(collector)) < 0))
		return r;
	return sample_health(collector);
}

/* NULL for libcpcd's reason. */
static void lose_daemon(struct collector *collector, int error, const char *reason) {
	if (!reason)
		reason = error == -ENOMEM || error == -EMFILE ? strerror(-error) : cpcd_last_error();
	if (!collector->outage_logged && error != -ECANCELED)
		log_line(LOG_ERR, "not counting: %s", reason);
	collector->outage_logged = true;
	if (error == -ECONNRESET && collector->client)
		forget_daemon(&collector->health);
	disconnect(collector);
}

/* A cgroup that has only just ended takes a second sample. */
static int take_last_sample(struct collector *collector) {
	int r = sample_tables(collector);
	if (r == 0 && lives_are_settling(&collector->cgroups.lives)) {
		usleep(SETTLE_NS / NS_PER_US);
		r = sample_tables(collector);
	}
	return r < 0 ? r : sample_health(collector);
}

void collector_sample(struct collector *collector) {
	bool was_connected = collector->client;
	if (was_connected && (collector->is_ending || daemon_is_stopping(collector))) {
		int r = take_last_sample(collector);
		if (!collector->is_ending)
			lose_daemon(collector, -ECONNRESET,
			            r < 0 ? NULL : "cpcd has stopped; all that it counted is in the totals");
		return;
	}
	int r = try_sample(collector);
	if (r < 0) {
		lose_daemon(collector, r, NULL);
		return;
	}
	if (collector->outage_logged)
		log_line(LOG_NOTICE, "connected to the daemon");
	collector->outage_logged = false;
	collector->samples++;
}
