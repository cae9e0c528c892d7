#include "client/cpcctl/saved/saved_run.h"

#include <assert.h>
#include <string.h>
#include <sys/utsname.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"

const char *saved_run_keep(struct saved_run *saved, const char *text) {
	return text ? (*APPEND(saved->texts, saved->n_texts) = must(strdup(text))) : NULL;
}

void saved_run_set_request(struct saved_run *saved, const struct saved_request *request) {
	size_t n_words = 0;
	while (request->command && request->command[n_words])
		n_words++;
	saved->command = NEW_ARRAY(char *, n_words + 1);
	for (size_t i = 0; i < n_words; i++)
		saved->command[i] = (char *)saved_run_keep(saved, request->command[i]);
	saved->request = (struct saved_request){
		.command = saved->command,
		.target = saved_run_keep(saved, request->target),
		.events = saved_run_keep(saved, request->events),
		.metrics = saved_run_keep(saved, request->metrics),
		.regions = request->regions,
	};
}

int saved_run_new(struct cpcd_client *client, const struct saved_request *request, struct saved_run **out) {
	struct saved_run *saved = *out = must(calloc(1, sizeof(*saved)));
	saved_run_set_request(saved, request);
	struct utsname system = {0};
	uname(&system);
	saved->kernel = saved_run_keep(saved, system.release);
	Cpcd__Reply *reply;
	int r = checked(client_describe(client, &reply));
	if (r < 0)
		return r;
	saved->processor = saved_run_keep(saved, reply->description->processor);
	saved->backend = saved_run_keep(saved, reply->description->backend);
	reply_free(reply);
	return 0;
}

void saved_run_free(struct saved_run *saved) {
	if (!saved)
		return;
	for (size_t run = 0; run < saved->n_runs; run++) {
		for (size_t part = 0; part < saved->runs[run].n_parts; part++)
			free(saved->runs[run].parts[part].measurements);
		free(saved->runs[run].parts);
	}
	for (size_t i = 0; i < saved->n_texts; i++)
		free(saved->texts[i]);
	free(saved->texts);
	free(saved->command);
	free(saved->runs);
	free(saved->quantities);
	free(saved);
}

struct saved_part *saved_run_add_part(struct saved_run *saved, const char *region) {
	struct saved_counts *run = &saved->runs[saved->n_runs - 1];
	struct saved_part *part = APPEND(run->parts, run->n_parts);
	*part = (struct saved_part){.region = saved_run_keep(saved, region),
	                            .measurements = NEW_ARRAY(struct measurement, saved->n_quantities)};
	return part;
}

const struct saved_part *saved_counts_find(const struct saved_counts *run, const char *region) {
	for (size_t i = 0; i < run->n_parts; i++) {
		const char *name = run->parts[i].region;
		if (name && region ? strcmp(name, region) == 0 : name == region)
			return &run->parts[i];
	}
	return NULL;
}

struct measurement measurement_of_metric(enum cpcd_state state, double value, const char *cause) {
	bool is_known = state == CPCD_STATE_EXACT && !isnan(value);
	return (struct measurement){
		.state = state,
		.count = value,
		.low = is_known ? value : -INFINITY,
		.high = is_known ? value : INFINITY,
		.cause = cause,
	};
}

static void take_quantities(struct saved_run *saved, const struct results *results) {
	for (size_t i = 0; i < results->n_columns; i++) {
		const struct column *column = &results->columns[i];
		char *label = column_label(column);
		*APPEND(saved->quantities, saved->n_quantities) = (struct quantity){
			.name = saved_run_keep(saved, column->name ? column->name : column->typed),
			.label = saved_run_keep(saved, label),
			.canonical = saved_run_keep(saved, column->event),
			.pmu = "",
			.unit = saved_run_keep(saved, column->unit),
			.scale = column->scale,
			.mode = column->mode == CPCD_MODE_DEFAULT ? CPCD_MODE_ALL : column->mode,
			.is_input = column->is_metric_input,
		};
		free(label);
	}
	for (size_t i = 0; i < results->n_metrics; i++) {
		const struct metric_value *metric = &results->lines[0].metrics[i];
		char *label = NULL;
		append_text(&label, "", *metric->pmu ? "%s [%s]" : "%s", metric->name, metric->pmu);
		*APPEND(saved->quantities, saved->n_quantities) = (struct quantity){
			.name = saved_run_keep(saved, metric->name),
			.label = saved_run_keep(saved, label),
			.pmu = saved_run_keep(saved, metric->pmu),
			.unit = saved_run_keep(saved, metric->unit),
			.scale = 1,
			.mode = metric->mode,
		};
		free(label);
	}
}

static void add_line(struct saved_run *saved, const struct results *results, const struct line *line) {
	struct saved_part *part = saved_run_add_part(saved, line->subject.region);
	part->calls = line->subject.calls;
	part->elapsed_ns = results_elapsed_ns(results, line);
	memcpy(part->measurements, line->measurements, results->n_columns * sizeof(*line->measurements));
	for (size_t i = 0; i < results->n_metrics; i++)
		part->measurements[results->n_columns + i] =
			measurement_of_metric(line->metrics[i].state, line->metrics[i].value, line->metrics[i].cause);
	for (size_t i = 0; i < saved->n_quantities; i++)
		part->measurements[i].cause = saved_run_keep(saved, part->measurements[i].cause);
}

static bool is_broken_down(const struct results *results) {
	for (size_t i = 0; i < results->n_lines; i++)
		if (results->lines[i].subject.kind != SUBJECT_REGION && (i || results->lines[i].subject.kind != SUBJECT_TARGET))
			return true;
	return false;
}

int saved_run_add(struct saved_run *saved, const struct results *results, int exit_status) {
	if (is_broken_down(results))
		return fail(-EINVAL, "--save keeps one target as a whole; give no -A, no --per-thread and at most one cgroup");
	if (!results->n_lines)
		return fail(-ENODATA, "a run entered no region, so nothing was counted; mark one, or leave out --regions");
	if (!saved->n_runs)
		take_quantities(saved, results);
	assert(saved->n_quantities == results->n_columns + results->n_metrics);
	APPEND(saved->runs, saved->n_runs)->exit_status = exit_status;
	for (size_t i = 0; i < results->n_lines; i++)
		add_line(saved, results, &results->lines[i]);
	return 0;
}
