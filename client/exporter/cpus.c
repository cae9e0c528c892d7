#include "client/exporter/cpus.h"

#include <inttypes.h>
#include <stdio.h>

int bind_all_cpus(struct cpcd_client *client, const struct cpcd_set *set, unsigned flags, struct cpcd_binding **out) {
	return cpcd_bind_cpus(client, set, NULL, flags, out);
}

int cpus_bind(struct table *table, struct cpcd_client *client) {
	return table_bind(table, client, bind_all_cpus, CPCD_BIND_BY_CPU);
}

static bool takes_room(void *room, const struct target *target UNUSED) {
	size_t *left = room;
	return *left && (*left)--;
}

int cpus_sample(struct table *table) {
	table_filter(table, takes_room, &(size_t){table->room});
	if (!table->binding)
		return 0;
	int r = table_sample(table, table->binding);
	for (size_t i = 0; r == 0 && i < cpcd_buf_rows(table->buf); i++) {
		const struct cpcd_buf *row = cpcd_buf_row(table->buf, i);
		char key[24], number[24];
		snprintf(key, sizeof(key), "%08" PRIu64, cpcd_row_id(row));
		struct target *target = table_find(table, key);
		if (!target && table->n_targets >= table->room) {
			table->n_dropped++;
			continue;
		}
		snprintf(number, sizeof(number), "%" PRIu64, cpcd_row_id(row));
		if (!target && !(target = table_add(table, key, number)))
			return -ENOMEM;
		table_charge(table, target, row);
	}
	return r;
}
