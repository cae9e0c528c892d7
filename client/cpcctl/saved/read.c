#include <jansson.h>
#include <stdarg.h>
#include <string.h>

#include "client/cpcctl/message.h"
#include "client/cpcctl/saved/saved_file.h"
#include "proto/spec.h"

struct reader {
	const char *path;
	struct saved_run *saved;
	char place[48]; /* the part of the file that is being read */
};

static int fail_damaged(const struct reader *reader, const char *cause) {
	return fail(-EINVAL, "the saved run %s is damaged, in %s: %s; save it again", reader->path, reader->place, cause);
}

/* As json_unpack(). Keys that the format does not name are passed over. */
static int unpack(const struct reader *reader, json_t *json, const char *format, ...) {
	json_error_t error;
	va_list arguments;
	va_start(arguments, format);
	int r = json_vunpack_ex(json, &error, 0, format, arguments);
	va_end(arguments);
	return r < 0 ? fail_damaged(reader, error.text) : 0;
}

static const char *keep_text(const struct reader *reader, const json_t *json, const char *if_none) {
	return json_is_string(json) ? saved_run_keep(reader->saved, json_string_value(json)) : if_none;
}

static double number_or(const json_t *json, double if_none) {
	return json_is_number(json) ? json_number_value(json) : if_none;
}

static uint64_t whole_number(double number) {
	return number >= 0x1p64 ? UINT64_MAX : number > 0 ? (uint64_t)number : 0;
}

static int read_quantity(const struct reader *reader, json_t *json) {
	struct quantity quantity = {.scale = 1};
	const char *mode;
	int r = json_object_get(json, "metric") ? unpack(reader, json, "{s:s,s:s}", "metric", &quantity.name, "mode", &mode)
	                                        : unpack(reader, json, "{s:s,s:s,s:s,s:F}", "event", &quantity.name, "mode",
	                                                 &mode, "canonical", &quantity.canonical, "scale", &quantity.scale);
	if (r < 0)
		return r;
	for (enum cpcd_mode known = CPCD_MODE_USER; known <= CPCD_MODE_ALL; known++)
		if (strcmp(mode, mode_name((Cpcd__Mode)known)) == 0)
			quantity.mode = known;
	if (!quantity.mode)
		return fail_damaged(reader, "a mode is not user, kernel or all");
	if (quantity.scale <= 0)
		return fail_damaged(reader, "a scale is not above 0");
	quantity.name = saved_run_keep(reader->saved, quantity.name);
	quantity.canonical = saved_run_keep(reader->saved, quantity.canonical);
	quantity.label = keep_text(reader, json_object_get(json, "label"), quantity.name);
	quantity.is_input = json_is_true(json_object_get(json, "input"));
	quantity.pmu = keep_text(reader, json_object_get(json, "pmu"), "");
	quantity.unit = keep_text(reader, json_object_get(json, "unit"), "");
	*APPEND(reader->saved->quantities, reader->saved->n_quantities) = quantity;
	return 0;
}

static int read_count(const struct reader *reader, json_t *json, struct measurement *out) {
	json_t *count, *high;
	double low;
	int r = unpack(reader, json, "{s:o,s:F,s:o}", "count", &count, "low", &low, "high", &high);
	if (r < 0)
		return r;
	out->count = number_or(count, out->state == CPCD_STATE_WAITING ? low : NAN);
	out->low = low;
	out->high = json_is_null(high) ? INFINITY : number_or(high, NAN);
	out->enabled_ns = whole_number(json_number_value(json_object_get(json, "enabled_ns")));
	out->running_ns = whole_number(json_number_value(json_object_get(json, "running_ns")));
	if (!(low >= 0 && low <= out->high && low <= 0x1p64 && out->count >= 0 && out->count <= 0x1p64))
		return fail_damaged(reader, "a count or a bound is not a number that a counter can have");
	if (out->state == CPCD_STATE_EXACT && (out->low != out->count || out->high != out->count))
		return fail_damaged(reader, "an exact count differs from its low or its high");
	return 0;
}

static int read_measurement(const struct reader *reader, json_t *json, bool is_event, struct measurement *out) {
	const char *state;
	json_t *value;
	int r = unpack(reader, json, "{s:s}", "state", &state);
	if (r < 0)
		return r;
	while (strcmp(state, state_name(out->state)) != 0)
		if (out->state++ == CPCD_STATE_WAITING)
			return fail_damaged(reader, "a state is not exact, estimated or waiting");
	out->cause = keep_text(reader, json_object_get(json, "cause"), NULL);
	if (is_event)
		return read_count(reader, json, out);
	if ((r = unpack(reader, json, "{s:o}", "value", &value)) < 0)
		return r;
	if (!json_is_number(value) && !json_is_null(value))
		return fail_damaged(reader, "a metric's value is neither a number nor null");
	*out = measurement_of_metric(out->state, number_or(value, NAN), out->cause);
	return 0;
}

static int read_part(const struct reader *reader, json_t *json, const struct saved_counts *run) {
	struct saved_run *saved = reader->saved;
	json_t *region, *readings;
	double elapsed_ns, calls = 0;
	int r = unpack(reader, json, "{s:o,s?F,s:F,s:o}", "region", &region, "calls", &calls, "elapsed_ns", &elapsed_ns,
	               "readings", &readings);
	if (r < 0)
		return r;
	if ((!json_is_string(region) && !json_is_null(region)) || saved_counts_find(run, json_string_value(region)))
		return fail_damaged(reader, "a part's region is not a name or null, or is that of another part");
	if (elapsed_ns < 0 || elapsed_ns > 0x1p64 || calls < 0 || calls > 0x1p64)
		return fail_damaged(reader, "elapsed_ns or calls is not a number that it can be");
	if (json_array_size(readings) != saved->n_quantities)
		return fail_damaged(reader, "there is not one reading for each column");
	struct saved_part *part = saved_run_add_part(saved, json_string_value(region));
	part->calls = calls;
	part->elapsed_ns = elapsed_ns;
	for (size_t i = 0; r == 0 && i < saved->n_quantities; i++)
		r = read_measurement(reader, json_array_get(readings, i), saved->quantities[i].canonical != NULL,
		                     &part->measurements[i]);
	return r;
}

static int read_run(const struct reader *reader, json_t *json) {
	json_t *parts;
	double status;
	int r = unpack(reader, json, "{s:F,s:o}", "exit_status", &status, "parts", &parts);
	if (r < 0)
		return r;
	if (status < 0 || status > 255 || !json_array_size(parts))
		return fail_damaged(reader, "its exit_status is not from 0 to 255, or it has no parts");
	struct saved_counts *run = APPEND(reader->saved->runs, reader->saved->n_runs);
	run->exit_status = (int)status;
	for (size_t i = 0; r == 0 && i < json_array_size(parts); i++)
		r = read_part(reader, json_array_get(parts, i), run);
	return r;
}

static int read_heading(const struct reader *reader, json_t *root) {
	struct saved_request request = {0};
	json_t *words, *processor;
	int by_region;
	int r = unpack(reader, root, "{s:o,s:s,s:o,s:b}", "processor", &processor, "target", &request.target, "command",
	               &words, "by_region", &by_region);
	if (r < 0)
		return r;
	char **command = NEW_ARRAY(char *, json_array_size(words) + 1);
	for (size_t i = 0; r == 0 && i < json_array_size(words); i++)
		r = unpack(reader, json_array_get(words, i), "s", &command[i]);
	request.command = command;
	request.events = json_string_value(json_object_get(root, "events"));
	request.metrics = json_string_value(json_object_get(root, "metrics"));
	request.regions = by_region;
	saved_run_set_request(reader->saved, &request);
	free(command);
	reader->saved->processor = keep_text(reader, processor, "");
	reader->saved->kernel = keep_text(reader, json_object_get(root, "kernel"), "");
	reader->saved->backend = keep_text(reader, json_object_get(root, "backend"), "");
	return r;
}

static int read_root(struct reader *reader, json_t *root) {
	const char *format = json_string_value(json_object_get(root, "format"));
	if (!format || strcmp(format, SAVED_FORMAT) != 0)
		return fail(-EINVAL, "%s is not a saved run; 'cpcctl stat --save FILE' makes one", reader->path);
	double version;
	int r = unpack(reader, root, "{s:F}", "version", &version);
	if (r == 0 && version != SAVED_VERSION)
		return fail(-EINVAL,
		            "the saved run %s has version %g, and this cpcctl reads version %d; use a newer cpcctl, or "
		            "save it again",
		            reader->path, version, SAVED_VERSION);
	if (r < 0 || (r = read_heading(reader, root)) < 0)
		return r;
	json_t *columns = json_object_get(root, "columns"), *runs = json_object_get(root, "runs");
	if (!json_array_size(columns) || !json_array_size(runs))
		return fail_damaged(reader, "it has no columns, or no runs");
	for (size_t i = 0; r == 0 && i < json_array_size(columns); i++) {
		snprintf(reader->place, sizeof(reader->place), "column %zu", i + 1);
		r = read_quantity(reader, json_array_get(columns, i));
	}
	for (size_t i = 0; r == 0 && i < json_array_size(runs); i++) {
		snprintf(reader->place, sizeof(reader->place), "run %zu", i + 1);
		r = read_run(reader, json_array_get(runs, i));
	}
	return r;
}

int saved_file_read(const char *path, struct saved_run **out) {
	struct reader reader = {path, *out = must(calloc(1, sizeof(**out))), "its heading"};
	FILE *file = fopen(path, "re");
	json_error_t error;
	/* A count may need all 64 bits, which is one more than jansson's integers have. */
	json_t *root = file ? json_loadf(file, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &error) : NULL;
	int r;
	if (!file || ferror(file))
		r = fail(-EIO, "cannot read the saved run %s: %s", path, strerror(errno));
	else if (!root)
		r = fail(-EINVAL,
		         "%s is not a saved run, which is one JSON object in UTF-8 with no byte order mark (line %d: %s); "
		         "'cpcctl stat --save FILE' makes one",
		         path, error.line, error.text);
	else
		r = read_root(&reader, root);
	json_decref(root);
	if (file)
		fclose(file);
	return r;
}
