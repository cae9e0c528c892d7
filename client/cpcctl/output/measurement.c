#include "client/cpcctl/output/measurement.h"

#include <inttypes.h>
#include <string.h>

#include "client/libcpcd/set.h"
#include "proto/util/must.h"

struct measurement measurement_of(const struct cpcd_buf *buf, size_t index) {
	uint64_t high = cpcd_buf_high(buf, index);
	return (struct measurement){
		.state = cpcd_buf_state(buf, index),
		.count = cpcd_buf_count(buf, index),
		.low = cpcd_buf_low(buf, index),
		.high = high == CPCD_UNBOUNDED ? (long double)INFINITY : high,
		.enabled_ns = cpcd_buf_enabled_ns(buf, index),
		.running_ns = cpcd_buf_running_ns(buf, index),
		.stddev = NAN,
		.cause = cpcd_buf_cause(buf, index),
		.error = cpcd_buf_error(buf, index),
	};
}

double measurement_coverage(const struct measurement *measurement) {
	return measurement->running_ns >= measurement->enabled_ns
	           ? 1
	           : (double)measurement->running_ns / (double)measurement->enabled_ns;
}

void series_add(struct series *series, const struct measurement *measurement) {
	struct measurement *sum = &series->sum;
	series->n_runs++;
	series->estimated |= measurement->state != CPCD_STATE_EXACT;
	sum->cause = either_cause(measurement->cause, sum->cause);
	series->variance += measurement->error * measurement->error;
	sum->low += measurement->low;
	sum->high += measurement->high;
	sum->enabled_ns += measurement->enabled_ns;
	sum->running_ns += measurement->running_ns;
	if (measurement->state == CPCD_STATE_WAITING)
		return;
	long double previous_mean = series->n_counts ? sum->count / series->n_counts : measurement->count;
	sum->count += measurement->count;
	series->n_counts++;
	series->squares += (measurement->count - previous_mean) * (measurement->count - sum->count / series->n_counts);
}

struct measurement series_mean(const struct series *series) {
	unsigned n_runs = series->n_runs ? series->n_runs : 1;
	struct measurement mean = {
		.state = series->estimated ? CPCD_STATE_ESTIMATED : CPCD_STATE_EXACT,
		.count = series->n_counts ? series->sum.count / series->n_counts : 0,
		.low = series->sum.low / n_runs,
		.high = series->sum.high / n_runs,
		.enabled_ns = series->sum.enabled_ns / n_runs,
		.running_ns = series->sum.running_ns / n_runs,
		.stddev = series->n_counts > 1 ? square_root((double)(series->squares / (series->n_counts - 1))) : NAN,
		.cause = series->sum.cause,
		.error = isnan(series->variance) ? NAN : square_root(series->variance) / n_runs,
	};
	/* Rounding must not make the coverage whole. */
	if (series->sum.running_ns < series->sum.enabled_ns)
		mean.enabled_ns = max_u64(mean.enabled_ns, mean.running_ns + 1);
	if (series->estimated && !series->n_counts)
		mean.state = CPCD_STATE_WAITING;
	return mean;
}

static bool text_names_mode(const char *request) {
	struct cpcd_set *alone = NULL;
	bool names_mode = cpcd_set_new(request, &alone) == 0 && set_request_has_mode(alone, 0);
	cpcd_set_free(alone);
	return names_mode;
}

struct column *columns_new(const struct cpcd_set *set, const struct cpcd_binding *binding) {
	struct column *columns = NEW_ARRAY(struct column, cpcd_set_size(set));
	for (size_t i = 0; i < cpcd_set_size(set); i++) {
		const char *name = set_request_name(set, i);
		columns[i] = (struct column){
			.typed = must(strdup(cpcd_set_request(set, i))),
			.event = must(strdup(cpcd_set_request(set, i))),
			.unit = must(strdup("")),
			.scale = 1,
			.mode = CPCD_MODE_ALL,
			.name = name ? must(strdup(name)) : NULL,
			.group = set_request_group(set, i),
			.names_mode = set_request_has_mode(set, i) && text_names_mode(cpcd_set_request(set, i)),
			.is_given_mode = set_request_has_mode(set, i),
		};
		if (binding)
			column_describe(&columns[i], binding, i);
	}
	return columns;
}

void column_describe(struct column *column, const struct cpcd_binding *binding, size_t request) {
	free(column->event);
	free(column->unit);
	column->event = must(strdup(cpcd_binding_event(binding, request)));
	column->unit = must(strdup(cpcd_binding_unit(binding, request)));
	column->scale = cpcd_binding_scale(binding, request);
	column->mode = cpcd_binding_mode(binding, request);
}

void column_clear(struct column *column) {
	free(column->typed);
	free(column->event);
	free(column->unit);
	free(column->name);
}

void columns_free(struct column *columns, size_t n_columns) {
	for (size_t i = 0; columns && i < n_columns; i++)
		column_clear(&columns[i]);
	free(columns);
}

bool column_is_clock(const struct column *column) {
	return strcmp(column->event, "task-clock") == 0 || strcmp(column->event, "cpu-clock") == 0;
}

bool column_has_chosen_mode(const struct column *column) {
	return column->mode != CPCD_MODE_ALL && !column->names_mode;
}

char *column_label(const struct column *column) {
	char *label = must(strdup(column->name ? column->name : column->typed));
	if (column_has_chosen_mode(column))
		append_text(&label, strpbrk(label, "/:") ? "" : ":", "%c", column->mode == CPCD_MODE_USER ? 'u' : 'k');
	return label;
}

char *subject_label(const struct subject *subject) {
	char *label = NULL;
	if (subject->kind == SUBJECT_CPU)
		append_text(&label, "", "CPU%" PRIu64, subject->id);
	else if (subject->kind == SUBJECT_REST)
		append_text(&label, "", "(rest)");
	else if (subject->kind == SUBJECT_DOMAIN || subject->kind == SUBJECT_REGION)
		append_text(&label, "", "%s", subject->kind == SUBJECT_DOMAIN ? subject->domain : subject->region);
	else if (subject->kind != SUBJECT_TARGET)
		append_text(&label, "", "%s-%" PRIu64, subject->command, subject->id);
	return label;
}

const char *state_name(enum cpcd_state state) {
	return state == CPCD_STATE_EXACT ? "exact" : state == CPCD_STATE_WAITING ? "waiting" : "estimated";
}

const char *ending_name(enum cpcd_ending ending) {
	static const char *const names[] = {"", "exited", "privileged-exec", "removed", "withdrawn"};
	return (size_t)ending < ARRAY_SIZE(names) ? names[ending] : "ended";
}
