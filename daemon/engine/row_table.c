#include "daemon/engine/row_table.h"

#include <string.h>

#include "proto/util/arena.h"
#include "proto/util/id_map.h"

#define TABLE_SIZE_MAX ((size_t)8 * 1024 * 1024)
#define FIRST_BUCKET_BITS 6
#define TASK_NAME_SIZE 16 /* a task can rename itself at will, so its name must always fit in place */

struct row_store {
	struct arena arena;
	struct gathered_row **buckets;
	unsigned n_bucket_bits;
};

static void add_to_bucket(struct gathered_row *row) {
	struct gathered_row **bucket = &row->store->buckets[id_hash(row->id, row->store->n_bucket_bits)];
	row->next_in_bucket = *bucket;
	*bucket = row;
}

static bool make_room(struct row_table *table) {
	if (!table->store && !(table->store = calloc(1, sizeof(*table->store))))
		return false;
	struct row_store *store = table->store;
	if (store->arena.n_bytes > TABLE_SIZE_MAX)
		return false;
	if (store->buckets && table->n_rows < 2 * BIT(store->n_bucket_bits))
		return true;
	unsigned n_bits = store->buckets ? store->n_bucket_bits + 2 : FIRST_BUCKET_BITS;
	struct gathered_row **buckets = arena_alloc(&store->arena, BIT(n_bits) * sizeof(struct gathered_row *));
	if (!buckets)
		return false;
	store->buckets = buckets;
	store->n_bucket_bits = n_bits;
	for (struct gathered_row *row = table->first; row; row = row->next)
		add_to_bucket(row);
	return true;
}

struct gathered_row *row_table_get(struct row_table *table, uint64_t id) {
	struct gathered_row *row = table->n_rows ? table->store->buckets[id_hash(id, table->store->n_bucket_bits)] : NULL;
	while (row && row->id != id)
		row = row->next_in_bucket;
	if (row)
		return row;
	size_t size = sizeof(*row) + table->n_requests * sizeof(row->tallies[0]);
	if (!make_room(table) || !(row = arena_alloc(&table->store->arena, size))) {
		table->loss = CPCD__CAUSE__CAUSE_TABLE_FULL;
		return NULL;
	}
	row->id = id;
	row->store = table->store;
	add_to_bucket(row);
	row->next = table->first;
	table->first = row;
	table->n_rows++;
	return row;
}

void gathered_row_name(struct gathered_row *row, const char *name, uint64_t time_ns) {
	if (!name || time_ns < row->named_ns)
		return;
	row->named_ns = time_ns;
	size_t size = strlen(name) + 1;
	if (!row->name || size > max_u64(strlen(row->name) + 1, TASK_NAME_SIZE))
		row->name = arena_alloc(&row->store->arena, max_u64(size, TASK_NAME_SIZE));
	if (row->name)
		memcpy(row->name, name, size);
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
	table->crowded_users |= from->crowded_users;
	if (!table->store) {
		from->loss = table->loss;
		from->crowded_users = table->crowded_users;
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
		row->lifetime = source->lifetime.removed_ns ? source->lifetime : row->lifetime;
		row->loss = cause_or(row->loss, source->loss);
		gathered_row_name(row, source->name, source->named_ns);
		gathered_row_add_owner(row, source->owner);
		for (size_t i = 0; i < table->n_requests; i++)
			tally_add(&row->tallies[i], &source->tallies[i]);
	}
	row_table_clear(from);
}

void row_table_clear(struct row_table *table) {
	if (table->store)
		arena_clear(&table->store->arena);
	free(table->store);
	*table = (struct row_table){.n_requests = table->n_requests};
}
