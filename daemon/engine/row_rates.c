#include "daemon/engine/row_rates.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "proto/util/id_map.h"

/* A row that has run for this long needs no other rate than its own. Its earlier rows may supply the rest. */
#define OWN_NS (10 * NS_PER_MS)

/* Other rows supply no more than the rest of this. */
#define LEAST_NS NS_PER_MS

/* The weight that earlier samples have in a rate, at most. */
#define MEMORY_NS (100 * NS_PER_MS)

#define SLOT_BITS 12
#define N_PROBES 4
#define KIN BIT(63) /* marks the id of a process, for the pool of its threads */

struct rate {
	float count;
	float running_ns;
};

struct slot {
	uint64_t id;
	uint64_t used_in; /* the number of a sample */
	struct rate rates[];
};

/* A cache: a new id takes the slot that has been unused for longest. After those comes that of all brief rows. */
struct row_rates {
	uint64_t n_samples;
	size_t n_requests;
	uint64_t slots[];
};

static size_t slot_words(size_t n_requests) {
	return (sizeof(struct slot) + n_requests * sizeof(struct rate)) / sizeof(uint64_t);
}

static struct slot *slot_at(struct row_rates *rates, size_t index) {
	return (void *)&rates->slots[index * slot_words(rates->n_requests)];
}

/* The id's slot, or else the one that it would get. */
static struct slot *probe(struct row_rates *rates, uint64_t id) {
	struct slot *oldest = NULL;
	for (size_t i = 0; i < N_PROBES; i++) {
		struct slot *slot = slot_at(rates, (id_hash(id, SLOT_BITS) + i) & low_bits(SLOT_BITS));
		if (slot->id == id)
			return slot;
		if (!oldest || slot->used_in < oldest->used_in)
			oldest = slot;
	}
	return oldest;
}

static const struct slot *find(struct row_rates *rates, uint64_t id) {
	const struct slot *slot = probe(rates, id);
	return slot->id == id ? slot : NULL;
}

static void learn(const struct row_rates *rates, struct slot *slot, uint64_t id, const struct tally *tallies) {
	if (slot->id != id)
		memset(slot, 0, slot_words(rates->n_requests) * sizeof(uint64_t));
	for (size_t i = 0; i < rates->n_requests; i++) {
		struct rate *rate = &slot->rates[i];
		if (slot->used_in != rates->n_samples && rate->running_ns > (float)MEMORY_NS)
			*rate = (struct rate){rate->count * ((float)MEMORY_NS / rate->running_ns), (float)MEMORY_NS};
		rate->count += (float)tallies[i].count;
		rate->running_ns += (float)tallies[i].running_ns;
	}
	slot->id = id;
	slot->used_in = rates->n_samples;
}

static uint64_t off_ns(const struct tally *tally) {
	return tally->enabled_ns - min_u64(tally->running_ns + tally->offline_ns, tally->enabled_ns);
}

static bool has_time_off(const struct sample *sample) {
	for (const struct row *row = sample->rows; row < sample->rows + sample->n_rows; row++)
		for (size_t i = 0; i < sample->n_requests; i++)
			if (off_ns(&row->tallies[i]))
				return true;
	return false;
}

/* By the time that it ran, not by its time on a PIC, so that those which were counted are a fair draw of the rest. */
static bool is_brief(const struct row *row, size_t n_requests) {
	for (size_t i = 0; i < n_requests; i++)
		if (row->tallies[i].enabled_ns >= OWN_NS)
			return false;
	return true;
}

static void top_up(struct rate *basis, const struct slot *slot, size_t request, uint64_t wanted_ns) {
	if (!slot || slot->rates[request].running_ns <= 0 || basis->running_ns >= (float)wanted_ns)
		return;
	const struct rate *rate = &slot->rates[request];
	float lacking_ns = (float)wanted_ns - basis->running_ns;
	float share = lacking_ns < rate->running_ns ? lacking_ns / rate->running_ns : 1;
	basis->count += share * rate->count;
	basis->running_ns += share * rate->running_ns;
}

/* `raw` is room for a copy of its tallies. */
static void scale_row(struct row_rates *rates, struct row *row, bool by_thread, struct tally *raw) {
	const struct slot *own = find(rates, row->id), *kin = by_thread ? find(rates, KIN | (uint64_t)row->pid) : NULL;
	memcpy(raw, row->tallies, rates->n_requests * sizeof(raw[0]));
	for (size_t i = 0; i < rates->n_requests; i++) {
		struct tally *tally = &row->tallies[i];
		if (!off_ns(tally) || tally->running_ns >= OWN_NS) {
			*tally = meter_total(&(struct meter){0}, &raw[i], CPCD__CAUSE__NO_CAUSE);
			continue;
		}
		struct rate basis = {(float)tally->count, (float)tally->running_ns};
		top_up(&basis, own, i, OWN_NS);
		top_up(&basis, kin, i, LEAST_NS);
		top_up(&basis, slot_at(rates, BIT(SLOT_BITS)), i, LEAST_NS);
		double due = basis.running_ns > 0 ? (double)basis.count / basis.running_ns * (double)off_ns(tally) + 0.5 : 0;
		tally->count += due < 0x1p62 ? (uint64_t)due : BIT(62);
		tally->variance = INFINITY; /* nothing tells how well such a rate fits */
	}
	if (!row->ended)
		learn(rates, probe(rates, row->id), row->id, raw);
}

int row_rates_scale(struct row_rates **place, struct sample *sample, bool by_thread) {
	struct row_rates *rates = *place;
	size_t n = sample->n_requests;
	if (!rates && !has_time_off(sample))
		return 0;
	if (!rates &&
	    !(rates = *place = calloc(1, sizeof(*rates) + (BIT(SLOT_BITS) + 1) * slot_words(n) * sizeof(uint64_t))))
		return -ENOMEM;
	struct tally *raw = arena_alloc(&sample->arena, n * sizeof(*raw));
	if (!raw)
		return -ENOMEM;
	rates->n_requests = n;
	rates->n_samples++;
	for (const struct row *row = sample->rows; row < sample->rows + sample->n_rows; row++) {
		if (!is_brief(row, n))
			continue;
		learn(rates, slot_at(rates, BIT(SLOT_BITS)), 0, row->tallies);
		if (by_thread)
			learn(rates, probe(rates, KIN | (uint64_t)row->pid), KIN | (uint64_t)row->pid, row->tallies);
	}
	for (size_t i = 0; i < sample->n_rows; i++)
		scale_row(rates, &sample->rows[i], by_thread, raw);
	return 0;
}
