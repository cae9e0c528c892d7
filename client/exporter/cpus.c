#include "client/exporter/cpus.h"

#include <inttypes.h>
#include <stdio.h>

int bind_all_cpus(struct cpcd_client *client, const struct cpcd_set *set, unsigned flags, struct cpcd_binding **out) {
	return cpcd_bind_cpus(client, set, NULL, flags, out);
}

int cpus_bind(struct table *table, struct cpcd_client *client) {
	return table_bind(table, client, bind_all_cpus, CPCD_BIND_BY_CPU);
}

int cpus_sample(struct table *table) {
	if (!table->binding)
		return 0;
	int r = table_sample(table, table->binding);
	for (size_t i = 0; r == 0 && i < cpcd_buf_rows(table->buf); i++) {
		const struct cpcd_buf *row = cpcd_buf_row(table->buf, i);
		char key[24], number[24];
		snprintf(key, sizeof(key), "%08" PRIu64, cpcd_row_id(row));
		struct target *target = table_find(table, key);
		if (!target) {
			snprintf(number, sizeof(number), "%" PRIu64, cpcd_row_id(row));
			r = table_add(table, key, number, &target);
		}
		if (target)
			table_charge(table, target, row);
	}
	table_sort(table);
	return r;
}
