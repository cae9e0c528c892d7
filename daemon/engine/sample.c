#include "daemon/engine/sample.h"

#include <errno.h>
#include <string.h>

int sample_init(struct sample *sample, size_t n_requests) {
	*sample = (struct sample){.n_requests = n_requests, .totals = calloc(n_requests, sizeof(*sample->totals))};
	sample->gathered.n_requests = n_requests;
	return sample->totals ? 0 : -ENOMEM;
}

void sample_drop_rows(struct sample *sample) {
	arena_clear(&sample->arena);
	sample->n_rows = 0;
}

void sample_clear(struct sample *sample) {
	sample_drop_rows(sample);
	row_table_clear(&sample->gathered);
	free(sample->rows);
	free(sample->totals);
	*sample = (struct sample){0};
}

struct row *sample_add_row(struct sample *sample, uint64_t id) {
	if (array_reserve(&sample->rows, &sample->rows_capacity, sample->n_rows + 1, sizeof(*sample->rows)) < 0)
		return NULL;
	struct row *row = &sample->rows[sample->n_rows];
	*row = (struct row){.id = id, .tallies = arena_alloc(&sample->arena, sample->n_requests * sizeof(*row->tallies))};
	if (!row->tallies)
		return NULL;
	sample->n_rows++;
	return row;
}

/* Adds the row if need be. The rows stay in the order of their CPUs. */
static struct row *cpu_row(struct sample *sample, unsigned cpu) {
	size_t low = 0;
	for (size_t high = sample->n_rows; low < high;) {
		size_t middle = (low + high) / 2;
		if (sample->rows[middle].id < cpu)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < sample->n_rows && sample->rows[low].id == cpu)
		return &sample->rows[low];
	if (!sample_add_row(sample, cpu))
		return NULL;
	struct row added = sample->rows[sample->n_rows - 1];
	memmove(&sample->rows[low + 1], &sample->rows[low], (sample->n_rows - 1 - low) * sizeof(added));
	sample->rows[low] = added;
	return &sample->rows[low];
}

int sample_add_cpu(struct sample *sample, bool by_cpu, unsigned cpu, size_t request, struct meter *meter,
                   const struct tally *raw) {
	struct row *row = by_cpu ? cpu_row(sample, cpu) : NULL;
	if (by_cpu && !row)
		return -ENOMEM;
	meter_advance(meter, raw);
	struct tally gain = tally_sub(&meter->scaler.total, &meter->sampled);
	meter->sampled = meter->scaler.total;
	tally_add(&sample->totals[request], &meter->scaler.total);
	if (row)
		tally_add(&row->tallies[request], &gain);
	return 0;
}
