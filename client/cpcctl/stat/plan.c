#include "client/cpcctl/stat/plan.h"

#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/default_set.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/regions/collector.h"
#include "client/libcpcd/set.h"

#define DEFAULT_SOFTWARE "context-switches,cpu-migrations,page-faults"
#define DEFAULT_HARDWARE "cycles,instructions,branches,branch-misses"
#define KEEP_GOING_HINT ". With --keep-going, stat goes on without it"

/* What -d, -dd and -ddd add. */
static const char *const details[DETAIL_MAX] = {
	"L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
	"L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
	"L1-dcache-prefetches,L1-dcache-prefetch-misses",
};

/* Where the parts of the spec end: the user's events, the metrics' inputs, and the defaults that need no PMU. */
struct spec_parts {
	size_t typed, named, software;
};

static int add_wished_groups(struct plan *plan, char **spec) {
	const struct stat_options *options = plan->options;
	int r = metrics_begin(plan->client, plan->target, *spec, &plan->metrics);
	for (const char *const *group = options->wished_groups; r == 0 && *group; group++) {
		struct refusal refusal;
		bool is_first = group == options->wished_groups;
		if (metrics_add_group(plan->metrics, *group, &refusal) == 0 || !(is_first || options->topdown))
			continue;
		if (is_first && options->topdown && !options->keep_going)
			return fail(-ENOTSUP, "cannot count --topdown: %s" KEEP_GOING_HINT, refusal.text);
		notes_add(plan->notes, "left out %s: %s", *group, refusal.text);
	}
	if (r == 0 && metrics_count(plan->metrics))
		metrics_end(plan->metrics, spec);
	if (!*spec)
		append_text(spec, "", "duration_time");
	return r;
}

static int write_spec(struct plan *plan, char **spec, struct spec_parts *ends) {
	const struct stat_options *options = plan->options;
	bool as_group = options->as_group && options->events && !strchr(options->events, '{');
	if (options->events)
		append_text(spec, "", as_group ? "{%s}" : "%s", options->events);
	int r = count_requests(*spec, &ends->typed);
	if (r == 0 && options->metrics)
		r = (options->keep_going ? metrics_plan_keeping_going : metrics_plan)(plan->client, plan->target,
		                                                                      options->metrics, spec, &plan->metrics);
	if (r == METRICS_UNCOUNTABLE && options->offers_keep_going)
		complain("with --keep-going, stat goes on without what it cannot count");
	if (r == 0 && options->wished_groups)
		r = add_wished_groups(plan, spec);
	if (r < 0 || (r = count_requests(*spec, &ends->named)) < 0)
		return r;
	if (options->metrics || options->topdown)
		notes_add_omissions(plan->notes, metrics_left_out(plan->metrics));
	bool wants_defaults = !*spec;
	if (wants_defaults)
		append_text(spec, "", "%s," DEFAULT_SOFTWARE, target_clock(plan->target));
	r = count_requests(*spec, &ends->software);
	if (wants_defaults)
		append_text(spec, ",", DEFAULT_HARDWARE);
	for (unsigned level = 0; level < options->detail && level < DETAIL_MAX; level++)
		append_text(spec, ",", "%s", details[level]);
	return r;
}

static void recognize_time(struct column *column, const Cpcd__Request *request) {
	static const char *const names[] = {"duration_time", "user_time", "system_time"};
	const char *name = *request->event ? request->event : request->pmu;
	for (unsigned i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcspn(name, ":") != strlen(names[i]) || strncasecmp(name, names[i], strlen(names[i])) != 0)
			continue;
		column->source = SOURCE_ELAPSED_TIME + i;
		append_text(&column->unit, "", "ns");
	}
}

static void give_mode(struct column *column, Cpcd__Request *request, enum cpcd_mode mode) {
	if (column->is_given_mode || mode == CPCD_MODE_DEFAULT)
		return;
	append_text(&request->text, *request->pmu ? "" : ":", mode == CPCD_MODE_USER ? "u" : "k");
	column->is_given_mode = true;
}

/* Marks a column or, if it is a default, removes it. Gives whether it is still there. */
static bool give_up(struct plan *plan, size_t index, const char *cause) {
	const struct stat_options *options = plan->options;
	struct column *column = &plan->columns[index];
	if (options->keep_going) {
		/* The mark says enough where a script reads perf's columns from standard error. */
		if (options->printer.format != FORMAT_SEPARATED || options->output || options->log_fd != STDERR_FILENO)
			omissions_add_as(&plan->left_out, "cannot count", column->typed, cause);
		column->source = SOURCE_NOWHERE;
		return true;
	}
	omissions_add(&plan->left_out, column->typed, cause);
	column_clear(column);
	size_t n_after = --plan->n_columns - index;
	memmove(column, column + 1, n_after * sizeof(*column));
	memmove(&plan->request_of[index], &plan->request_of[index + 1], n_after * sizeof(*plan->request_of));
	return false;
}

static int give_up_hardware(struct plan *plan, size_t first) {
	Cpcd__Reply *reply = NULL;
	int r = first < plan->n_columns ? checked(client_describe(plan->client, &reply)) : 0;
	if (reply && !has_core_pmu(reply->description))
		while (first < plan->n_columns)
			first += give_up(plan, first, NO_HARDWARE_COUNTERS);
	reply_free(reply);
	return r;
}

static int make_columns(struct plan *plan) {
	char *spec = NULL;
	struct spec_parts ends;
	int r = write_spec(plan, &spec, &ends);
	if (r == 0)
		r = checked(cpcd_set_new(spec, &plan->requests));
	free(spec);
	if (r < 0)
		return r;
	plan->columns = columns_new(plan->requests, NULL);
	plan->n_columns = cpcd_set_size(plan->requests);
	plan->n_named = ends.named;
	plan->request_of = NEW_ARRAY(size_t, plan->n_columns);
	for (size_t i = 0; i < plan->n_columns; i++) {
		plan->request_of[i] = i;
		plan->columns[i].is_metric_input = i >= ends.typed && i < ends.named;
		recognize_time(&plan->columns[i], plan->requests->wire->requests[i]);
		give_mode(&plan->columns[i], plan->requests->wire->requests[i], plan->options->mode);
	}
	return give_up_hardware(plan, ends.software);
}

/* To be freed. */
static char *spec_of(const struct plan *plan, const size_t *columns, size_t n_columns) {
	size_t requests[SET_REQUESTS_MAX];
	for (size_t i = 0; i < n_columns; i++)
		requests[i] = plan->request_of[columns[i]];
	return must(set_select(plan->requests, requests, n_columns));
}

static void clear_passes(struct plan *plan) {
	for (size_t i = 0; i < plan->n_passes; i++) {
		free(plan->passes[i].columns);
		free(plan->passes[i].spec);
		cpcd_set_free(plan->passes[i].set);
	}
	free(plan->passes);
	plan->passes = NULL;
	plan->n_passes = 0;
}

static struct pass *add_pass(struct plan *plan) {
	struct pass *pass = APPEND(plan->passes, plan->n_passes);
	pass->columns = NEW_ARRAY(size_t, plan->n_columns);
	return pass;
}

/* Even with no request of its own, a pass needs a binding to check its target and to find its lines. */
static int make_set(const struct plan *plan, struct pass *pass) {
	free(pass->spec);
	cpcd_set_free(pass->set);
	pass->set = NULL;
	pass->spec = spec_of(plan, pass->columns, pass->n_columns);
	pass->stands_in = !pass->n_columns || plan->regions_only;
	return checked(cpcd_set_new(pass->stands_in ? target_clock(plan->target) : pass->spec, &pass->set));
}

static int make_one_pass(struct plan *plan) {
	clear_passes(plan);
	struct pass *pass = add_pass(plan);
	for (size_t i = 0; i < plan->n_columns; i++)
		if (plan->columns[i].source == SOURCE_DAEMON)
			pass->columns[pass->n_columns++] = i;
	return plan->options->null_run ? 0 : make_set(plan, pass);
}

/* After a failed bind. Gives 0 if there is another set to try. */
static int do_without_refused(struct plan *plan, const struct pass *pass, int error) {
	size_t request = refused_request();
	if (plan->is_settled || request >= pass->n_columns)
		return checked(error);
	size_t column = pass->columns[request];
	if (column < plan->n_named && !plan->options->keep_going)
		return fail(error, "%s%s", cpcd_last_error(), plan->options->offers_keep_going ? KEEP_GOING_HINT : "");
	if (plan->n_columns == 1 && !plan->options->keep_going)
		return checked(error);
	give_up(plan, column, cpcd_last_error());
	return make_one_pass(plan);
}

int plan_bind(struct plan *plan, size_t pass, bool dry_run, struct counting **out) {
	for (;;) {
		*out = counting_new(plan->target, plan->passes[pass].set);
		int r = counting_bind(*out, plan->client, dry_run);
		if (r == 0)
			break;
		r = do_without_refused(plan, &plan->passes[pass], r);
		counting_free(*out);
		*out = NULL;
		if (r < 0)
			return r;
	}
	for (size_t i = 0; !plan->is_settled && i < plan->passes[pass].n_columns; i++)
		column_describe(&plan->columns[plan->passes[pass].columns[i]], counting_first_binding(*out), i);
	notes_add_omissions(plan->notes, &plan->left_out);
	plan->is_settled = true;
	return 0;
}

static bool fits_at_once(const struct plan *plan, const size_t *columns, size_t n_columns) {
	char *spec = spec_of(plan, columns, n_columns);
	bool fits = target_coverage(plan->target, plan->client, spec) >= 1;
	free(spec);
	return fits;
}

/* Adds a group, or a lone request, to the first pass that has room for it. */
static void place(struct plan *plan, const size_t *columns, size_t n_columns) {
	size_t index = 0;
	for (;; index++) {
		struct pass *pass = index < plan->n_passes ? &plan->passes[index] : add_pass(plan);
		memcpy(pass->columns + pass->n_columns, columns, n_columns * sizeof(*columns));
		bool fits = fits_at_once(plan, pass->columns, pass->n_columns + n_columns);
		if (!fits && pass->n_columns)
			continue;
		if (!fits)
			notes_add(plan->notes,
			          "%s would take turns even in a pass of its own; 'cpcctl status' shows who has the PICs",
			          plan->columns[*columns].typed);
		pass->n_columns += n_columns;
		break;
	}
	for (size_t i = 0; i < n_columns; i++)
		plan->columns[columns[i]].pass = (unsigned)index + 1;
}

static void divide_into_passes(struct plan *plan) {
	size_t columns[SET_REQUESTS_MAX], n_columns = plan->passes[0].n_columns;
	memcpy(columns, plan->passes[0].columns, n_columns * sizeof(*columns));
	clear_passes(plan);
	add_pass(plan);
	for (size_t first = 0, end = 1; first < n_columns; first = end++) {
		unsigned group = plan->columns[columns[first]].group;
		while (group && end < n_columns && plan->columns[columns[end]].group == group)
			end++;
		place(plan, columns + first, end - first);
	}
	if (plan->n_passes > 1)
		notes_add(plan->notes, "the events need %zu passes, so the command runs once for each", plan->n_passes);
}

static int make_sets(struct plan *plan) {
	int r = 0;
	for (size_t i = 0; r == 0 && i < plan->n_passes; i++)
		r = make_set(plan, &plan->passes[i]);
	return r;
}

static int make_room_for_regions(struct plan *plan) {
	for (size_t i = 0; i < plan->n_passes; i++) {
		if (!plan->passes[i].n_columns)
			return fail(-EINVAL, "--regions has no event to count; name one with -e");
		plan->regions_only |= regions_need_the_pics(plan->client, plan->passes[i].spec);
	}
	if (plan->regions_only)
		notes_add(plan->notes, "the whole command is not counted, since that would take PICs from its regions");
	return make_sets(plan);
}

int plan_make(struct plan *plan) {
	const struct stat_options *options = plan->options;
	int r = options->null_run ? 0 : make_columns(plan);
	if (r < 0 || (r = make_one_pass(plan)) < 0 || options->null_run || (!options->passes && !options->regions))
		return r;
	struct counting *trial;
	r = plan_bind(plan, 0, true, &trial);
	counting_free(trial);
	if (r == 0 && options->passes) {
		divide_into_passes(plan);
		r = make_sets(plan);
	}
	return r == 0 && options->regions && !options->dry_run ? make_room_for_regions(plan) : r;
}

void plan_clear(struct plan *plan) {
	clear_passes(plan);
	omissions_clear(&plan->left_out);
	columns_free(plan->columns, plan->n_columns);
	free(plan->request_of);
	cpcd_set_free(plan->requests);
	metrics_free(plan->metrics);
	*plan = (struct plan){0};
}

struct results plan_new_results(const struct plan *plan) {
	return (struct results){
		.columns = plan->columns, .n_columns = plan->n_columns, .n_metrics = metrics_count(plan->metrics)};
}

static struct measurement own_measurement(const struct results *results, const struct line *line,
                                          enum column_source source) {
	bool has_cpu_times = results->has_cpu_times && line->subject.kind != SUBJECT_REGION;
	if (source == SOURCE_NOWHERE || (source != SOURCE_ELAPSED_TIME && !has_cpu_times))
		return NO_MEASUREMENT;
	uint64_t ns = (uint64_t)(source == SOURCE_USER_TIME     ? results->user_ns
	                         : source == SOURCE_SYSTEM_TIME ? results->system_ns
	                                                        : results_elapsed_ns(results, line));
	return (struct measurement){.count = ns, .low = ns, .high = ns, .enabled_ns = ns, .running_ns = ns, .stddev = NAN};
}

void plan_complete_results(const struct plan *plan, struct results *results) {
	for (size_t i = 0; i < results->n_lines; i++)
		for (size_t column = 0; column < plan->n_columns; column++)
			if (plan->columns[column].source != SOURCE_DAEMON)
				results->lines[i].measurements[column] =
					own_measurement(results, &results->lines[i], plan->columns[column].source);
	metrics_fill(plan->metrics, results);
}
