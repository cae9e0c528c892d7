/* A binding's readings at one time. */
#pragma once

#include "daemon/engine/row_table.h"
#include "proto/util/arena.h"

/* One part of a breakdown, since the previous sample. */
struct row {
	uint64_t id; /* first, for compare_ids() */
	pid_t pid;
	char *name; /* may be NULL */
	bool ended;
	bool rest;
	struct lifetime lifetime;
	struct tally *tallies;
};

struct sample {
	size_t n_requests;
	uint64_t time_ns;
	Cpcd__Ending ended;
	struct tally *totals;
	struct row *rows;
	size_t n_rows;
	size_t rows_capacity;
	struct arena arena;        /* holds the rows' names and tallies */
	struct row_table gathered; /* from the subsets, until it is made into rows */
};

int sample_init(struct sample *sample, size_t n_requests);
void sample_clear(struct sample *sample);
void sample_drop_rows(struct sample *sample);

/* A zeroed row at the end, valid until the next is added. NULL when out of memory. */
struct row *sample_add_row(struct sample *sample, uint64_t id);

/* Scales one request's counts, on one CPU or for a whole task, from each sample to the next. Starts zeroed. */
struct meter {
	struct tally raw;
	struct scaler scaler;
	struct tally sampled; /* the scaled totals at the latest sample_add_cpu() */
};

/* Takes the unscaled totals as they are now, and gives what the scaled ones have gained. */
static inline struct tally meter_advance(struct meter *meter, const struct tally *raw) {
	struct tally interval = tally_sub(raw, &meter->raw), before = meter->scaler.total;
	meter->raw = *raw;
	scaler_add(&meter->scaler, &interval);
	return tally_sub(&meter->scaler.total, &before);
}

/* Advances a meter, and gives its scaled totals. With a cause, the present interval may have lost counts. */
static inline struct tally meter_total(struct meter *meter, const struct tally *raw, Cpcd__Cause cause) {
	meter_advance(meter, raw);
	tally_lose(&meter->scaler.total, cause);
	return meter->scaler.total;
}

/* Advances a CPU's meter, and adds the result to the totals and, with `by_cpu`, to the CPU's row. */
int sample_add_cpu(struct sample *sample, bool by_cpu, unsigned cpu, size_t request, struct meter *meter,
                   const struct tally *raw);
