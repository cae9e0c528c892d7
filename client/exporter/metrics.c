#include "client/exporter/metrics.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>

#include "build_config.h"

static void write_header(struct text *page, const char *name, const char *type, const char *help) {
	const char *const parts[] = {"# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n"};
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		text_add(page, parts[i]);
}

static void write_single(struct text *page, const char *name, const char *type, const char *help, uint64_t value) {
	write_header(page, name, type, help);
	text_add(page, name);
	text_add(page, " ");
	text_add_u64(page, value);
	text_add(page, "\n");
}

enum field {
	FIELD_COUNT,
	FIELD_ENABLED,
	FIELD_RUNNING,
};

struct family {
	const char *suffix;
	enum field field;
	enum unit unit; /* of the columns whose counts it shows */
	const char *help;
};

static const struct family families[] = {
	{"events_total", FIELD_COUNT, UNIT_EVENTS, "Events counted, with an estimate for any time off a counter."},
	{"clock_seconds_total", FIELD_COUNT, UNIT_NANOSECONDS, "Time counted by a clock event."},
	{"energy_joules_total", FIELD_COUNT, UNIT_JOULES, "Energy used by the part of the machine that this CPU reads."},
	{"event_enabled_seconds_total", FIELD_ENABLED, 0, "Time for which the event should have been counted."},
	{"event_running_seconds_total", FIELD_RUNNING, 0, "Time for which the event was on a counter."},
};

static bool is_shown(const struct family *family, const struct column *column, const struct total *total, bool is_cpu) {
	if (column->index < 0 || column->repeated)
		return false;
	/* A cgroup that has not run has truly counted 0. A CPU with no enabled time lacks the event's PMU. */
	if (is_cpu && !total->enabled_ns)
		return false;
	bool is_waiting = total->enabled_ns && !total->running_ns;
	return family->field != FIELD_COUNT || (column->unit == family->unit && !is_waiting);
}

static void write_value(struct text *page, enum field field, const struct column *column, const struct total *total) {
	if (field != FIELD_COUNT)
		text_add_seconds(page, field == FIELD_ENABLED ? total->enabled_ns : total->running_ns);
	else if (column->unit == UNIT_NANOSECONDS)
		text_add_seconds(page, total->count);
	else if (column->unit == UNIT_JOULES)
		text_add_double(page, (double)total->count * column->scale);
	else
		text_add_u64(page, total->count);
}

static void write_family(struct text *page, const struct table *table, const struct family *family, bool is_cpu) {
	char name[64];
	snprintf(name, sizeof(name), "cpcd_%s_%s", table->selection.target, family->suffix);
	bool has_header = false;
	for (size_t i = 0; i < table->n_targets; i++) {
		const struct target *target = table->targets[i];
		for (size_t c = 0; c < table->selection.n_columns && !target->uncounted; c++) {
			const struct column *column = &table->selection.columns[c];
			const struct total *total = target->is_held ? &(struct total){0} : &target->totals[c];
			if (!is_shown(family, column, total, is_cpu))
				continue;
			if (!has_header)
				write_header(page, name, "counter", family->help);
			has_header = true;
			text_add(page, name);
			text_add(page, "{");
			text_add(page, target->labels);
			text_add(page, ",");
			text_add(page, column->labels);
			text_add(page, "} ");
			write_value(page, family->field, column, total);
			text_add(page, "\n");
		}
	}
}

static void write_cause(struct text *page, const char *name, Cpcd__Code code) {
	char cause[32];
	refusal_code_name(code, cause, sizeof(cause));
	text_add(page, name);
	text_add(page, "{");
	text_add_label(page, "cause", cause);
}

static void write_seconds(struct text *page, const char *name, const char *type, const char *help, uint64_t ns) {
	write_header(page, name, type, help);
	text_add(page, name);
	text_add(page, " ");
	text_add_seconds(page, ns);
	text_add(page, "\n");
}

static void write_descriptors(struct text *page) {
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		write_single(page, "process_max_fds", "gauge", "The limit on open descriptors.", limit.rlim_cur);
	DIR *directory = opendir("/proc/self/fd");
	if (!directory)
		return;
	uint64_t n_open = 0;
	for (const struct dirent *entry; (entry = readdir(directory));)
		n_open += entry->d_name[0] != '.';
	closedir(directory);
	write_single(page, "process_open_fds", "gauge", "Open descriptors.", excess(n_open, 1));
}

void metrics_write_process(struct text *page, const struct process_facts *facts) {
	write_single(page, "cpcd_exporter_config_last_reload_successful", "gauge",
	             "Whether the settings could be taken when they were last read.", !facts->reload_has_failed);
	if (facts->certificate_expiry_s)
		write_single(page, "cpcd_exporter_certificate_expiry_time_seconds", "gauge",
		             "When the certificate in use expires, in Unix time.", facts->certificate_expiry_s);
	write_seconds(page, "process_cpu_seconds_total", "counter", "CPU time in user and kernel mode.",
	              read_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	write_seconds(page, "process_start_time_seconds", "gauge", "The start, in Unix time.", facts->start_ns);
	write_descriptors(page);
	char sizes[160], *rest;
	if (read_text_at(AT_FDCWD, "/proc/self/statm", sizes, sizeof(sizes)) < 0)
		return;
	uint64_t page_size = (uint64_t)getpagesize();
	write_single(page, "process_virtual_memory_bytes", "gauge", "Virtual size.",
	             strtoull(sizes, &rest, 10) * page_size);
	write_single(page, "process_resident_memory_bytes", "gauge", "Resident size.",
	             strtoull(rest, NULL, 10) * page_size);
}

void metrics_write_state(struct text *page, const struct collector *collector) {
	bool is_up = collector && collector->client;
	write_single(page, "cpcd_up", "gauge", "Whether the daemon answered.", is_up);
	if (is_up) {
		const struct health *health = &collector->health;
		write_header(page, "cpcd_info", "gauge", "How the daemon counts.");
		text_add(page, "cpcd_info{");
		text_add(page, collector->daemon_labels);
		text_add(page, "} 1\n");
		write_single(page, "cpcd_clients", "gauge", "Connections to the daemon.", health->clients);
		write_single(page, "cpcd_bindings", "gauge", "Bindings of all clients.", health->bindings);
		write_single(page, "cpcd_pics_in_use", "gauge", "PICs that the msr back end holds.", health->pics_in_use);
		write_single(page, "cpcd_perf_counters", "gauge", "Open perf_event counters.", health->perf_counters);
	}
}

static void write_losses(struct text *page, const struct table *table) {
	for (unsigned cause = 0; table->selection.target && cause < CAUSE_LIMIT; cause++) {
		if (!*cause_name(cause))
			continue;
		text_add(page, "cpcd_losses_total{");
		text_add_label(page, "cause", cause_name(cause));
		text_add(page, ",");
		text_add_label(page, "target", table->selection.target);
		text_add(page, "} ");
		text_add_u64(page, table->n_losses[cause]);
		text_add(page, "\n");
	}
}

static void write_incomplete(struct text *page, const struct table *table) {
	for (size_t i = 0; i < table->n_targets; i++) {
		const struct target *target = table->targets[i];
		if (!target->cause || target->uncounted)
			continue;
		text_add(page, "cpcd_incomplete{");
		text_add(page, target->labels);
		text_add(page, ",");
		text_add_label(page, "cause", target->cause);
		text_add(page, "} 1\n");
	}
}

static void write_health(struct text *page, const struct collector *collector) {
	const struct health *health = &collector->health;
	if (!collector->samples)
		return;
	write_single(page, "cpcd_lost_records_total", "counter", "Context-switch records that the daemon lost.",
	             health->lost_records.total);
	write_header(page, "cpcd_incomplete", "gauge", "A CPU or cgroup whose totals may lack counts.");
	write_incomplete(page, &collector->cpus);
	write_incomplete(page, &collector->cgroups.table);
	/* Every cause starts at 0, so that increase() sees the first loss or refusal. */
	write_header(page, "cpcd_losses_total", "counter", "Samples from which counts may be missing.");
	write_losses(page, &collector->cpus);
	write_losses(page, &collector->cgroups.table);
	write_header(page, "cpcd_refusals_total", "counter", "Calls that the daemon refused.");
	for (unsigned i = 0; i < cpcd__code__descriptor.n_values; i++) {
		int code = cpcd__code__descriptor.values[i].value;
		if (code == CPCD__CODE__CODE_NONE || code >= CODE_LIMIT)
			continue;
		write_cause(page, "cpcd_refusals_total", (Cpcd__Code)code);
		text_add(page, "} ");
		text_add_u64(page, health->refusals[code].total);
		text_add(page, "\n");
	}
}

static bool was_reported(const struct selection *selection, size_t c) {
	for (size_t earlier = 0; earlier < c; earlier++)
		if (selection->columns[earlier].refused == selection->columns[c].refused &&
		    !strcmp(cpcd_set_request(selection->wanted, earlier), cpcd_set_request(selection->wanted, c)))
			return true;
	return false;
}

static void write_event_errors(struct text *page, const struct selection *selection) {
	for (size_t c = 0; c < selection->n_columns; c++) {
		if (!selection->columns[c].refused || was_reported(selection, c))
			continue;
		write_cause(page, "cpcd_exporter_event_error", selection->columns[c].refused);
		text_add(page, ",");
		text_add_label(page, "event", cpcd_set_request(selection->wanted, c));
		text_add(page, selection->is_default ? ",origin=\"default\"," : ",origin=\"configured\",");
		text_add_label(page, "target", selection->target);
		text_add(page, "} 1\n");
	}
}

static void write_match(struct text *page, const char *key, const char *pattern, size_t n_matches) {
	text_add(page, "cpcd_exporter_cgroups_matched{");
	text_add_label(page, key, pattern);
	text_add(page, "} ");
	text_add_u64(page, n_matches);
	text_add(page, "\n");
}

static void write_matches(struct text *page, const struct cgroups *cgroups) {
	const struct patterns *patterns = &cgroups->settings->patterns;
	const size_t *n_matches = cgroups->scan.n_matches;
	if (!n_matches)
		return;
	write_header(page, "cpcd_exporter_cgroups_matched", "gauge", "Cgroups that a glob or a kind of discovery finds.");
	FOR_EACH_BIT (discovery, patterns->discoveries)
		write_match(page, "discover", discovery_name(discovery), n_matches[discovery]);
	for (size_t i = 0; i < patterns->n_globs; i++)
		write_match(page, "glob", patterns->globs[i].text, n_matches[N_DISCOVERIES + i]);
}

static void write_lines(struct text *page, const struct totals *totals) {
	write_single(page, "cpcd_exporter_totals_written_total", "counter", "Lines of totals written.", totals->n_written);
	write_single(page, "cpcd_exporter_totals_pending", "gauge", "Lines that the file of totals has not taken yet.",
	             totals->n_pending);
	write_single(page, "cpcd_exporter_totals_dropped_total", "counter", "Lines lost because too many were pending.",
	             totals->n_dropped);
}

static void write_names(struct text *page, const struct table *table) {
	if (!table->selection.set)
		return;
	write_header(page, "cpcd_cgroup_info", "gauge", "What a cgroup's path says of it.");
	for (size_t i = 0; i < table->n_targets; i++) {
		if (table->targets[i]->uncounted)
			continue;
		text_add(page, "cpcd_cgroup_info{");
		text_add(page, table->targets[i]->names);
		text_add(page, "} 1\n");
	}
	write_header(page, "cpcd_cgroup_overlap", "gauge", "A cgroup to leave out of sums, since it nests with another.");
	for (size_t i = 0; i < table->n_targets; i++) {
		if (!table->targets[i]->overlaps)
			continue;
		text_add(page, "cpcd_cgroup_overlap{");
		text_add(page, table->targets[i]->labels);
		text_add(page, "} 1\n");
	}
}

static void write_exporter(struct text *page, const struct collector *collector) {
	write_header(page, "cpcd_exporter_build_info", "gauge", "The exporter's version.");
	text_add(page, "cpcd_exporter_build_info{version=\"" CPCD_VERSION "\"} 1\n");
	write_header(page, "cpcd_exporter_event_error", "gauge", "An event that is wanted, but not counted.");
	write_event_errors(page, &collector->cpus.selection);
	write_event_errors(page, &collector->cgroups.table.selection);
	write_single(page, "cpcd_exporter_series_dropped", "gauge", "Series that are left out because of max-series.",
	             collector->series_dropped);
	write_single(page, "cpcd_exporter_cgroups_refused", "gauge", "Cgroups that the daemon would not bind.",
	             collector->cgroups.n_uncounted);
	write_single(page, "cpcd_exporter_samples_total", "counter", "Samples taken.", collector->samples);
	write_single(page, "cpcd_exporter_connections_total", "counter",
	             "Connections made to the daemon. Events between two of them are not counted.", collector->connections);
}

void metrics_write_totals(struct text *page, const struct collector *collector) {
	write_health(page, collector);
	write_exporter(page, collector);
	write_matches(page, &collector->cgroups);
	if (collector->settings->totals)
		write_lines(page, &collector->cgroups.totals);
	write_names(page, &collector->cgroups.table);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		write_family(page, &collector->cpus, &families[i], true);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		write_family(page, &collector->cgroups.table, &families[i], false);
}
