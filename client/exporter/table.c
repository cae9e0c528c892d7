#include "client/exporter/table.h"

#include "client/exporter/text.h"
#include "client/libcpcd/call.h"

void target_unbind(struct target *target) {
	cpcd_release(target->binding);
	cpcd_buf_free(target->previous);
	target->binding = NULL;
	target->previous = NULL;
}

static void target_free(struct target *target) {
	target_unbind(target);
	free(target->key);
	free(target->labels);
	free(target->names);
	free(target);
}

void table_unbind(struct table *table) {
	for (size_t i = 0; i < table->n_targets; i++)
		target_unbind(table->targets[i]);
	cpcd_release(table->binding);
	cpcd_buf_free(table->buf);
	table->binding = NULL;
	table->buf = NULL;
	table->is_bound = false;
}

void table_finish(struct table *table) {
	table_unbind(table);
	for (size_t i = 0; i < table->n_targets; i++)
		target_free(table->targets[i]);
	free(table->targets);
	selection_finish(&table->selection);
	*table = (struct table){0};
}

int table_bind(struct table *table, struct cpcd_client *client, selection_binder *bind, unsigned flags) {
	struct selection *selection = &table->selection;
	int r = selection_bind(selection, client, bind, flags, &table->binding);
	if (r < 0 || flags & CPCD_BIND_DRY_RUN)
		table_unbind(table);
	if (r < 0)
		return r;
	for (size_t c = 0; c < selection->n_columns; c++) {
		for (size_t i = 0; selection->columns[c].relabelled && i < table->n_targets; i++)
			table->targets[i]->totals[c] = (struct total){0};
		selection->columns[c].relabelled = false;
	}
	table->is_bound = true;
	return selection->set ? cpcd_buf_new(selection->set, &table->buf) : 0;
}

size_t table_series_per_target(const struct table *table) {
	return table->selection.set ? SERIES_PER_TOTAL * cpcd_set_size(table->selection.set) : 0;
}

void table_set_room(struct table *table, size_t max_series) {
	size_t series_per_target = table_series_per_target(table);
	table->room = series_per_target ? max_series / series_per_target : table->n_targets;
	table->n_dropped = 0;
}

void table_filter(struct table *table, bool (*keeps)(void *context, const struct target *target), void *context) {
	size_t n_kept = 0;
	for (size_t i = 0; i < table->n_targets; i++) {
		if (keeps(context, table->targets[i]))
			table->targets[n_kept++] = table->targets[i];
		else
			target_free(table->targets[i]);
	}
	table->n_targets = n_kept;
}

/* Where a key is, or would be. */
static size_t place_of(const struct table *table, const char *key) {
	size_t low = 0;
	for (size_t high = table->n_targets; low < high;) {
		size_t middle = (low + high) / 2;
		if (strcmp(table->targets[middle]->key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct target *table_find(const struct table *table, const char *key) {
	size_t place = place_of(table, key);
	return place < table->n_targets && !strcmp(table->targets[place]->key, key) ? table->targets[place] : NULL;
}

struct target *table_add(struct table *table, const char *key, const char *label_value) {
	if (array_reserve(&table->targets, &table->capacity, table->n_targets + 1, sizeof(*table->targets)) < 0)
		return NULL;
	struct target *target = calloc(1, sizeof(*target) + table->selection.n_columns * sizeof(struct total));
	if (!target)
		return NULL;
	struct text labels = {0};
	text_add_label(&labels, table->selection.target, label_value);
	target->labels = text_take(&labels);
	target->key = strdup(key);
	if (!target->labels || !target->key) {
		target_free(target);
		return NULL;
	}
	size_t place = place_of(table, key);
	memmove(&table->targets[place + 1], &table->targets[place], (table->n_targets++ - place) * sizeof(*table->targets));
	return table->targets[place] = target;
}

int table_sample(struct table *table, struct cpcd_binding *binding) {
	int r = cpcd_sample(binding, table->buf);
	table->causes |= binding_take_causes(binding);
	return r;
}

void table_count_losses(struct table *table) {
	FOR_EACH_BIT (cause, table->causes)
		table->n_losses[cause]++;
	table->causes = 0;
}

void table_charge(const struct table *table, struct target *target, const struct cpcd_buf *interval) {
	for (size_t c = 0; c < table->selection.n_columns; c++) {
		if (table->selection.columns[c].index < 0)
			continue;
		size_t index = (size_t)table->selection.columns[c].index;
		target->totals[c].count += cpcd_buf_count(interval, index);
		target->totals[c].enabled_ns += cpcd_buf_enabled_ns(interval, index);
		target->totals[c].running_ns += cpcd_buf_running_ns(interval, index);
		const char *cause = cpcd_buf_cause(interval, index);
		if (cause)
			target->cause = cause;
	}
}
