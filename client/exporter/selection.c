#include "client/exporter/selection.h"

#include <stdio.h>

#include "client/exporter/log.h"
#include "client/exporter/text.h"
#include "client/libcpcd/set.h"

int selection_init(struct selection *selection, const char *target, const char *spec, bool is_default,
                   struct refusal *refusal) {
	*selection = (struct selection){.target = target, .is_default = is_default};
	if (cpcd_set_new(spec, &selection->wanted) < 0)
		return refuse(refusal, BAD_SPEC, "%s", cpcd_last_error());
	selection->columns = calloc(cpcd_set_size(selection->wanted), sizeof(*selection->columns));
	if (!selection->columns)
		return refuse_no_memory(refusal);
	selection->n_columns = cpcd_set_size(selection->wanted);
	for (size_t i = 0; i < selection->n_columns; i++)
		selection->columns[i].index = -1;
	return 0;
}

void selection_finish(struct selection *selection) {
	for (size_t i = 0; i < selection->n_columns; i++)
		free(selection->columns[i].labels);
	free(selection->columns);
	cpcd_set_free(selection->wanted);
	cpcd_set_free(selection->set);
}

/* *out is NULL if no request is kept. */
static int make_set(const struct cpcd_set *wanted, const bool *kept, struct cpcd_set **out) {
	size_t indexes[SET_REQUESTS_MAX], n_kept = 0;
	for (size_t i = 0; i < cpcd_set_size(wanted); i++)
		if (kept[i])
			indexes[n_kept++] = i;
	*out = NULL;
	if (!n_kept)
		return 0;
	char *spec = set_select(wanted, indexes, n_kept);
	int r = spec ? cpcd_set_new(spec, out) : -ENOMEM;
	free(spec);
	return r;
}

static bool may_pass(Cpcd__Code code) {
	return code == CPCD__CODE__RESOURCE_UNAVAIL || code == CPCD__CODE__DENIED || code == CPCD__CODE__OVER_QUOTA ||
	       code == CPCD__CODE__ATTR_REQUIRES_PRIVILEGE || code == CPCD__CODE__DEVICE_FAULT ||
	       code == CPCD__CODE__OUT_OF_RESOURCES;
}

/* Drops the request that the last refusal blames, or all of them if it blames none. */
static void drop_refused(struct selection *selection, bool *kept) {
	Cpcd__Code code = (Cpcd__Code)cpcd_last_error_code();
	int at_fault = cpcd_last_error_request(), index = 0;
	bool is_news = false;
	const char *what = "any event";
	for (size_t i = 0; i < selection->n_columns; i++) {
		if (!kept[i] || (at_fault >= 0 && at_fault != index++))
			continue;
		kept[i] = false;
		is_news |= selection->columns[i].refused != code;
		selection->columns[i].refused = code;
		if (at_fault >= 0)
			what = cpcd_set_request(selection->wanted, i);
	}
	bool is_expected = selection->is_default && at_fault >= 0 && !may_pass(code);
	if (is_news)
		log_line(is_expected ? LOG_NOTICE : LOG_ERR, "cannot count %s per %s: %s", what, selection->target,
		         cpcd_last_error());
}

static int label_column(struct column *column, const struct cpcd_binding *binding, size_t index, Cpcd__Mode mode) {
	struct text text = {0};
	text_add_label(&text, "event", cpcd_binding_event(binding, index));
	text_add(&text, ",");
	text_add_label(&text, "mode", mode_name(mode));
	char *labels = text_take(&text);
	if (!labels)
		return -ENOMEM;
	column->relabelled |= column->labels && strcmp(column->labels, labels) != 0;
	free(column->labels);
	column->labels = labels;

	const char *unit = cpcd_binding_unit(binding, index);
	column->unit = !strcmp(unit, "ns") ? UNIT_NANOSECONDS : !strcmp(unit, "Joules") ? UNIT_JOULES : UNIT_EVENTS;
	snprintf(column->unit_name, sizeof(column->unit_name), "%s", unit);
	column->mode = mode;
	column->scale = cpcd_binding_scale(binding, index);
	column->index = (int)index;
	return 0;
}

static int label_columns(struct selection *selection, const bool *kept, const struct cpcd_binding *binding) {
	for (size_t i = 0, index = 0; i < selection->n_columns; i++) {
		struct column *column = &selection->columns[i];
		if (!kept[i])
			continue;
		int r = label_column(column, binding, index, (Cpcd__Mode)cpcd_binding_mode(binding, index));
		if (r < 0)
			return r;
		index++;
		if (column->refused)
			log_line(LOG_NOTICE, "now counting %s per %s", cpcd_set_request(selection->wanted, i), selection->target);
		column->refused = CPCD__CODE__CODE_NONE;
		column->repeated = false;
		for (size_t earlier = 0; earlier < i; earlier++)
			column->repeated |= kept[earlier] && !strcmp(selection->columns[earlier].labels, column->labels);
	}
	return 0;
}

static bool breakdown_was_refused(unsigned flags) {
	return flags & CPCD_BIND_BY_CGROUP && cpcd_last_error_code() == CPCD__CODE__NOT_SUPPORTED &&
	       cpcd_last_error_request() < 0;
}

int selection_bind(struct selection *selection, struct cpcd_client *client, selection_binder *bind, unsigned flags,
                   struct cpcd_binding **out) {
	bool kept[SET_REQUESTS_MAX];
	memset(kept, true, sizeof(kept));
	*out = NULL;
	for (;;) {
		cpcd_set_free(selection->set);
		int r = make_set(selection->wanted, kept, &selection->set);
		if (r < 0)
			return r;
		if (!selection->set || (r = bind(client, selection->set, flags, out)) == 0)
			break;
		if (!was_refusal() || breakdown_was_refused(flags))
			return r;
		drop_refused(selection, kept);
	}
	for (size_t i = 0; i < selection->n_columns; i++)
		selection->columns[i].index = -1;
	return label_columns(selection, kept, *out);
}

bool selection_can_grow(const struct selection *selection, struct cpcd_client *client, selection_binder *bind) {
	bool accepted = false;
	for (size_t i = 0; i < selection->n_columns && !accepted; i++) {
		if (!may_pass(selection->columns[i].refused))
			continue;
		bool kept[SET_REQUESTS_MAX] = {false};
		struct cpcd_set *set = NULL;
		struct cpcd_binding *plan = NULL;
		kept[i] = true;
		accepted = make_set(selection->wanted, kept, &set) == 0 && bind(client, set, CPCD_BIND_DRY_RUN, &plan) == 0;
		cpcd_release(plan);
		cpcd_set_free(set);
	}
	return accepted;
}
