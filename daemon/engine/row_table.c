#include "daemon/engine/row_table.h"

#include <string.h>

#include "daemon/engine/id_map.h"

#define TABLE_SIZE_MAX ((size_t)8 * 1024 * 1024)
#define ROW_OVERHEAD 128 /* its name, and its node in the map */

struct gathered_row *row_table_get(struct row_table *table, uint64_t id) {
	struct gathered_row *row = id_map_find(&table->rows, id);
	size_t size = sizeof(*row) + table->n_requests * sizeof(row->tallies[0]);
	if (row)
		return row;
	if (table->n_rows * (size + ROW_OVERHEAD) > TABLE_SIZE_MAX || !(row = id_map_add(&table->rows, id, size))) {
		table->loss = CPCD__CAUSE__CAUSE_TABLE_FULL;
		return NULL;
	}
	row->next = table->first;
	table->first = row;
	table->n_rows++;
	return row;
}

void gathered_row_name(struct gathered_row *row, const char *name, uint64_t time_ns) {
	if (!name || time_ns < row->named_ns)
		return;
	row->named_ns = time_ns;
	if (row->name && !strcmp(row->name, name))
		return;
	free(row->name);
	row->name = strdup(name);
}

void gathered_row_add_owner(struct gathered_row *row, struct task_owner owner) {
	bool differs = task_owner_has_ids(&owner) && task_owner_has_ids(&row->owner) &&
	               (owner.uid != row->owner.uid || owner.gid != row->owner.gid);
	if (differs)
		row->owner.kind = OWNER_PRIVILEGED;
	else if (owner.kind > row->owner.kind)
		row->owner = owner;
}

void row_table_merge(struct row_table *table, struct row_table *from) {
	table->loss = cause_or(table->loss, from->loss);
	if (!table->n_rows) {
		from->loss = table->loss;
		*table = *from;
		*from = (struct row_table){.n_requests = table->n_requests};
		return;
	}
	for (const struct gathered_row *source = from->first; source; source = source->next) {
		struct gathered_row *row = row_table_get(table, source->id);
		if (!row)
			continue;
		row->pid = source->pid ? source->pid : row->pid;
		row->ended |= source->ended;
		row->loss = cause_or(row->loss, source->loss);
		gathered_row_name(row, source->name, source->named_ns);
		gathered_row_add_owner(row, source->owner);
		for (size_t i = 0; i < table->n_requests; i++)
			tally_add(&row->tallies[i], &source->tallies[i]);
	}
	row_table_clear(from);
}

static void free_row(void *row) {
	free(((struct gathered_row *)row)->name);
	free(row);
}

void row_table_clear(struct row_table *table) {
	id_map_clear(&table->rows, free_row);
	*table = (struct row_table){.n_requests = table->n_requests};
}
