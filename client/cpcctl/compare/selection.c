#include "client/cpcctl/compare/selection.h"

#include <string.h>

#include "client/cpcctl/message.h"
#include "proto/spec.h"

#define NO_COLUMN SIZE_MAX

static const struct quantity elapsed_time = {.name = "duration_time",
                                             .label = "duration_time",
                                             .canonical = "duration_time",
                                             .pmu = "",
                                             .unit = "ns",
                                             .scale = 1,
                                             .mode = CPCD_MODE_ALL};

struct saved_request request_for_sides(const struct compare_options *options, const struct side *sides) {
	struct saved_request request = {NULL, "command", options->events, options->metrics, options->regions};
	for (size_t i = 0; i < options->n_sides && !options->events && !options->metrics; i++)
		if (side_is_saved(&sides[i])) {
			request.events = sides[i].runs->request.events;
			request.metrics = sides[i].runs->request.metrics;
			break;
		}
	return request;
}

static bool is_text(const char *text, const char *start, size_t length) {
	return text && strlen(text) == length && strncasecmp(text, start, length) == 0;
}

/* By its name as typed or its canonical one, to which the mode may be added. */
static bool answers_to(const struct quantity *quantity, const char *name) {
	const char *mode = quantity->mode == CPCD_MODE_USER ? "u" : quantity->mode == CPCD_MODE_KERNEL ? "k" : "uk";
	size_t length = strlen(name), stem = length;
	if (length > strlen(mode) + 1 && strcasecmp(name + length - strlen(mode), mode) == 0) {
		char before = name[length - strlen(mode) - 1];
		stem -= before == ':' ? strlen(mode) + 1 : before == '/' ? strlen(mode) : 0;
	}
	return is_text(quantity->name, name, length) || is_text(quantity->label, name, length) ||
	       is_text(quantity->name, name, stem) || is_text(quantity->canonical, name, stem);
}

static bool is_same_but_for_mode(const struct quantity *a, const struct quantity *b) {
	if (a->canonical || b->canonical)
		return a->canonical && b->canonical && strcasecmp(a->canonical, b->canonical) == 0;
	return strcasecmp(a->name, b->name) == 0 && strcmp(a->pmu, b->pmu) == 0;
}

static bool is_same(const struct quantity *a, const struct quantity *b) {
	return is_same_but_for_mode(a, b) && a->mode == b->mode;
}

static size_t find_column(const struct saved_run *runs, const struct quantity *quantity,
                          bool (*matches)(const struct quantity *, const struct quantity *)) {
	for (size_t i = 0; i < runs->n_quantities; i++)
		if (matches(&runs->quantities[i], quantity))
			return i;
	return NO_COLUMN;
}

static const char *mode_words(enum cpcd_mode mode) {
	return mode == CPCD_MODE_ALL ? "user and kernel" : mode_name((Cpcd__Mode)mode);
}

static int fail_for_mode(const struct side *source, const struct quantity *quantity, const struct side *other,
                         enum cpcd_mode mode) {
	return fail(-EINVAL,
	            "'%s' has %s in %s mode, and '%s' in %s mode: their counts cannot be compared; count both with the "
	            "same grants, or give both the same mode, as in -e instructions:u",
	            source->text, quantity->name, mode_words(quantity->mode), other->text, mode_words(mode));
}

/* `source` is the side that has it. What was not asked for by name may be left out. */
static int add_topic(struct selection *selection, const struct side *source, const struct quantity *quantity,
                     bool is_named, struct notes *notes) {
	for (size_t i = 0; i < selection->n_topics; i++)
		if (is_same(&selection->topics[i].quantity, quantity))
			return 0;
	size_t n_sides = selection->options->n_sides, *columns = NEW_ARRAY(size_t, n_sides);
	for (size_t i = 0; i < n_sides; i++) {
		const struct side *side = &selection->sides[i];
		columns[i] = quantity == &elapsed_time ? ELAPSED_COLUMN : find_column(side->runs, quantity, is_same);
		if (columns[i] != NO_COLUMN)
			continue;
		free(columns);
		size_t similar = find_column(side->runs, quantity, is_same_but_for_mode);
		if (similar != NO_COLUMN)
			return fail_for_mode(source, quantity, side, side->runs->quantities[similar].mode);
		if (is_named)
			return fail(-ENOENT, "'%s' has no %s; save it with that, or name what both sides have with -e or -M",
			            side->text, quantity->name);
		notes_add(notes, "left out %s: %c has not counted it", quantity->name, side_letter(i));
		return 0;
	}
	*APPEND(selection->topics, selection->n_topics) = (struct topic){*quantity, columns, is_named};
	return 0;
}

static bool is_in_list(const char *list, const char *name) {
	char *copy = must(strdup(list ? list : "")), *rest;
	char *word = strtok_r(copy, ", ", &rest);
	while (word && strcasecmp(word, name) != 0)
		word = strtok_r(NULL, ", ", &rest);
	bool found = word != NULL;
	free(copy);
	return found;
}

/* A file does not say which metrics are in a group, so a group that it was saved with stands for all of them. */
static int add_saved_by_name(struct selection *selection, const char *name, bool is_event, struct notes *notes) {
	const struct side *source = &selection->sides[0];
	const struct quantity *all = source->runs->quantities, *end = all + source->runs->n_quantities;
	int r = 0, n_found = 0;
	for (int as_group = 0; !n_found && as_group <= (!is_event && is_in_list(source->runs->request.metrics, name));
	     as_group++)
		for (const struct quantity *quantity = all; r == 0 && quantity < end; quantity++)
			if ((quantity->canonical != NULL) == is_event && (as_group || answers_to(quantity, name))) {
				r = add_topic(selection, source, quantity, true, notes);
				n_found++;
			}
	if (!n_found && is_event && answers_to(&elapsed_time, name))
		return add_topic(selection, source, &elapsed_time, true, notes);
	return n_found ? r : fail(-ENOENT, "'%s' has no %s; save it with that", source->text, name);
}

/* With no command to count, -e and -M choose among what was saved. */
static int add_saved(struct selection *selection, struct notes *notes) {
	const struct compare_options *options = selection->options;
	struct cpcd_set *set = NULL;
	int r = options->events ? checked(cpcd_set_new(options->events, &set)) : 0;
	for (size_t i = 0; r == 0 && set && i < cpcd_set_size(set); i++)
		r = add_saved_by_name(selection, cpcd_set_request(set, i), true, notes);
	cpcd_set_free(set);
	char *copy = must(strdup(options->metrics ? options->metrics : "")), *rest;
	for (char *name = strtok_r(copy, ", ", &rest); r == 0 && name; name = strtok_r(NULL, ", ", &rest))
		r = add_saved_by_name(selection, name, false, notes);
	free(copy);
	return r;
}

/* What was asked for comes first, so that an event which is also a metric's input counts as named. */
static int add_all(struct selection *selection, const struct side *source, bool has_names, struct notes *notes) {
	const struct quantity *all = source->runs->quantities, *end = all + source->runs->n_quantities;
	int r = 0;
	for (int inputs = 0; inputs <= 1; inputs++)
		for (const struct quantity *quantity = all; r == 0 && quantity < end; quantity++)
			if (quantity->is_input == inputs)
				r = add_topic(selection, source, quantity, has_names && !inputs, notes);
	return r < 0 || has_names ? r : add_topic(selection, source, &elapsed_time, false, notes);
}

static bool gate(struct selection *selection, const char *name) {
	for (size_t i = 0; i < selection->n_topics; i++)
		if (answers_to(&selection->topics[i].quantity, name))
			return selection->topics[i].is_gated = true;
	return false;
}

/* Most of the default events are far too noisy for a limit. */
static void gate_defaults(struct selection *selection, struct notes *notes) {
	if (gate(selection, "instructions"))
		return;
	gate(selection, "task-clock");
	gate(selection, "page-faults");
	for (size_t i = 0; i < selection->options->n_limits; i++)
		if (!selection->options->limits[i].name)
			notes_add(notes, "instructions are missing, so the limit is for task-clock and page-faults; -e chooses "
			                 "others");
}

static bool limit_is_for(const struct limit *limit, const struct topic *topic) {
	return limit->name ? answers_to(&topic->quantity, limit->name) : topic->is_gated;
}

bool limit_covers(const struct limit *limit, const struct topic *topic, const char *region) {
	return limit_is_for(limit, topic) && (!limit->region || (region && strcmp(limit->region, region) == 0));
}

static int check_limit(const struct selection *selection, const struct limit *limit, struct notes *notes) {
	char *labels = NULL;
	for (const struct topic *topic = selection->topics; topic < selection->topics + selection->n_topics; topic++) {
		if (limit_is_for(limit, topic)) {
			free(labels);
			return 0;
		}
		append_text(&labels, ", ", "%s", topic->quantity.label);
	}
	notes_print(notes, NULL);
	complain("there is a limit for %s, which is not counted on every side; count it with -e or -M, or limit one of: %s",
	         limit->name ? limit->name : "instructions", labels ? labels : "(none)");
	free(labels);
	return -ENOENT;
}

static void note_differences(const struct side *sides, size_t n_sides, struct notes *notes) {
	for (size_t i = 1; i < n_sides; i++) {
		const struct saved_run *a = sides[0].runs, *b = sides[i].runs;
		if (strcmp(a->kernel, b->kernel) != 0)
			notes_add(notes, "A ran on Linux %s, and %c on %s", a->kernel, side_letter(i), b->kernel);
		if (strcmp(a->backend, b->backend) != 0)
			notes_add(notes, "A was counted by the %s back end, and %c by %s", a->backend, side_letter(i), b->backend);
	}
}

int selection_make(struct selection *selection, const struct compare_options *options, const struct side *sides,
                   struct notes *notes) {
	*selection = (struct selection){.options = options, .sides = sides};
	struct saved_request request = request_for_sides(options, sides);
	bool has_names = request.events || request.metrics;
	const struct side *source = sides;
	while (source < sides + options->n_sides && side_is_saved(source))
		source++;
	bool has_command = source < sides + options->n_sides;
	int r = !has_command && (options->events || options->metrics)
	            ? add_saved(selection, notes)
	            : add_all(selection, has_command ? source : sides, has_names, notes);
	if (r == 0 && !has_names)
		gate_defaults(selection, notes);
	for (size_t i = 0; r == 0 && i < options->n_limits; i++)
		r = check_limit(selection, &options->limits[i], notes);
	note_differences(sides, options->n_sides, notes);
	return r;
}

void selection_clear(struct selection *selection) {
	for (size_t i = 0; i < selection->n_topics; i++)
		free(selection->topics[i].columns);
	free(selection->topics);
}

bool topic_is_in_regions(const struct topic *topic) {
	const char *event = topic->quantity.canonical;
	return !event || (strcasecmp(event, "user_time") != 0 && strcasecmp(event, "system_time") != 0);
}

double selection_limit(const struct selection *selection, const struct topic *topic, const char *region) {
	double share = NAN;
	int best = 0;
	for (size_t i = 0; i < selection->options->n_limits; i++) {
		const struct limit *limit = &selection->options->limits[i];
		int rank = (limit->region ? 2 : 0) + (limit->name ? 1 : 0);
		if (rank >= best && limit_covers(limit, topic, region)) {
			share = limit->share;
			best = rank;
		}
	}
	return share;
}
