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

struct saved_part *saved_run_add_part(struct saved_run *saved, const char *region, uint64_t calls) {
	struct saved_counts *run = &saved->runs[saved->n_runs - 1];
	struct saved_part *part = APPEND(run->parts, run->n_parts);
	*part =
		(struct saved_part){saved_run_keep(saved, region), calls, NEW_ARRAY(struct measurement, saved->n_quantities)};
	return part;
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
		*APPEND(saved->quantities, saved->n_quantities) = (struct quantity){
			.name = saved_run_keep(saved, column->typed),
			.canonical = saved_run_keep(saved, column->event),
			.pmu = "",
			.unit = saved_run_keep(saved, column->unit),
			.scale = column->scale,
			.mode = column->mode,
		};
	}
	for (size_t i = 0; i < results->n_metrics; i++) {
		const struct metric_value *metric = &results->lines[0].metrics[i];
		*APPEND(saved->quantities, saved->n_quantities) = (struct quantity){
			.name = saved_run_keep(saved, metric->name),
			.pmu = saved_run_keep(saved, metric->pmu),
			.unit = saved_run_keep(saved, metric->unit),
			.scale = 1,
			.mode = metric->mode,
		};
	}
}

static void add_line(struct saved_run *saved, const struct results *results, const struct line *line) {
	struct saved_part *part = saved_run_add_part(saved, NULL, 0);
	memcpy(part->measurements, line->measurements, results->n_columns * sizeof(*line->measurements));
	for (size_t i = 0; i < results->n_metrics; i++)
		part->measurements[results->n_columns + i] =
			measurement_of_metric(line->metrics[i].state, line->metrics[i].value, line->metrics[i].cause);
	for (size_t i = 0; i < saved->n_quantities; i++)
		part->measurements[i].cause = saved_run_keep(saved, part->measurements[i].cause);
}

static bool is_whole_then_regions(const struct results *results) {
	return results->n_lines == 1 && results->lines[0].subject.kind == SUBJECT_TARGET;
}

int saved_run_add(struct saved_run *saved, const struct results *results, int exit_status) {
	if (!is_whole_then_regions(results))
		return fail(-EINVAL, "--save keeps one target as a whole; give no -A, no --per-thread and at most one cgroup");
	if (!saved->n_runs)
		take_quantities(saved, results);
	assert(saved->n_quantities == results->n_columns + results->n_metrics);
	*APPEND(saved->runs, saved->n_runs) = (struct saved_counts){exit_status, results->elapsed_ns, NULL, 0};
	for (size_t i = 0; i < results->n_lines; i++)
		add_line(saved, results, &results->lines[i]);
	return 0;
}
