#include "client/libcpcd/buf.h"

#include <math.h>
#include <string.h>

#include "client/libcpcd/failure.h"
#include "client/libcpcd/set.h"
#include "proto/cause.h"

struct cpcd_buf *buf_alloc(size_t n_readings) {
	struct cpcd_buf *buf = calloc(1, sizeof(*buf) + n_readings * sizeof(buf->readings[0]));
	if (buf)
		buf->n_readings = n_readings;
	return buf;
}

int cpcd_buf_new(const struct cpcd_set *set, struct cpcd_buf **out) {
	if (!set || !out)
		return fail_null_argument();
	struct cpcd_buf *buf = buf_alloc(cpcd_set_size(set));
	if (!buf)
		return fail_no_memory();
	for (size_t i = 0; i < buf->n_readings; i++) {
		Cpcd__Mode mode = set->wire->requests[i]->mode;
		buf->readings[i].mode = mode ? (enum cpcd_mode)mode : CPCD_MODE_ALL;
	}
	*out = buf;
	return 0;
}

void cpcd_buf_free(struct cpcd_buf *buf) {
	if (!buf)
		return;
	for (size_t i = 0; i < buf->rows.n_made; i++) {
		free(buf->rows.items[i]->row.name);
		free(buf->rows.items[i]);
	}
	free(buf->rows.items);
	free(buf);
}

static struct cpcd_buf *spare_row(struct cpcd_buf *buf) {
	struct buf_rows *rows = &buf->rows;
	if (rows->n_used == rows->n_made) {
		if (array_reserve(&rows->items, &rows->capacity, rows->n_made + 1, sizeof(*rows->items)) < 0 ||
		    !(rows->items[rows->n_made] = buf_alloc(buf->n_readings)))
			return NULL;
		rows->n_made++;
	}
	return rows->items[rows->n_used];
}

int buf_add_row(struct cpcd_buf *buf, const Cpcd__Row *wire) {
	struct cpcd_buf *row = spare_row(buf);
	if (!row || array_reserve(&row->row.name, &row->row.name_capacity, wire->name.len + 1, 1) < 0)
		return fail_no_memory();
	if (wire->name.len)
		memcpy(row->row.name, wire->name.data, wire->name.len);
	row->row.name[wire->name.len] = '\0';
	row->row.id = wire->id;
	row->row.pid = (pid_t)wire->pid;
	row->row.rest = wire->rest;
	row->row.made_ns = wire->made_ns;
	row->row.removed_ns = wire->removed_ns;
	row->time = buf->time;
	for (size_t i = 0; i < buf->n_readings; i++)
		row->readings[i] = (struct buf_reading){tally_of_reading(wire->readings[i]), 0, buf->readings[i].mode};
	buf->rows.n_used++;
	return 0;
}

void buf_move(struct cpcd_buf *to, struct cpcd_buf *from) {
	struct buf_rows spare = to->rows;
	to->rows = from->rows;
	from->rows = spare;
	to->brief = from->brief;
	to->has_offsets = from->has_offsets;
	to->time = from->time;
	to->tick = from->tick;
	to->ended = from->ended;
	memcpy(to->readings, from->readings, to->n_readings * sizeof(to->readings[0]));
}

static inline struct buf_reading reading_at(const struct cpcd_buf *buf, size_t index) {
	if (index >= buf->n_readings)
		return (struct buf_reading){.mode = CPCD_MODE_ALL};
	const struct buf_reading *held = &buf->readings[index];
	if (!buf->brief.modes)
		return *held;
	return (struct buf_reading){
		.tally = tally_of_counter(held->tally.count, held->tally.enabled_ns, held->tally.enabled_ns),
		.offset = buf->has_offsets ? held->offset : 0,
		.mode = (enum cpcd_mode)(buf->brief.modes >> 2 * index & 3),
	};
}

static int check_operands(const struct cpcd_buf *out, const struct cpcd_buf *a, const struct cpcd_buf *b) {
	if (!out || !a || !b)
		return fail(EINVAL, "a buffer is NULL; make one with cpcd_buf_new()");
	if (out->n_readings != a->n_readings || out->n_readings != b->n_readings)
		return fail(EINVAL, "the buffers hold %zu, %zu and %zu readings; make them all from one set", out->n_readings,
		            a->n_readings, b->n_readings);
	return 0;
}

static void finish_result(struct cpcd_buf *out, const struct cpcd_buf *later, uint64_t tick) {
	out->time = later->time;
	out->ended = cpcd_buf_ended(later);
	out->tick = tick;
	out->brief.modes = 0;
	out->rows.n_used = 0;
}

int cpcd_buf_sub(struct cpcd_buf *out, const struct cpcd_buf *later, const struct cpcd_buf *earlier) {
	int r = check_operands(out, later, earlier);
	if (r < 0)
		return r;
	for (size_t i = 0; i < out->n_readings; i++) {
		struct tally to = reading_at(later, i).tally, from = reading_at(earlier, i).tally;
		if (to.count < from.count || to.low < from.low || to.high < from.high || to.enabled_ns < from.enabled_ns ||
		    to.n_losses < from.n_losses)
			return fail(EINVAL, "the later sample has counted less than the earlier one; "
			                    "pass two samples of one binding, the later first");
	}
	uint64_t tick = cpcd_buf_tick(later);
	tick -= min_u64(cpcd_buf_tick(earlier), tick);
	for (size_t i = 0; i < out->n_readings; i++) {
		struct buf_reading to = reading_at(later, i), from = reading_at(earlier, i);
		/* The daemon and a direct sample can differ a little in the sum of the core types' running times. */
		from.tally.running_ns = min_u64(from.tally.running_ns, to.tally.running_ns);
		out->readings[i] = (struct buf_reading){tally_sub(&to.tally, &from.tally), to.offset - from.offset, to.mode};
	}
	finish_result(out, later, tick);
	return 0;
}

int cpcd_buf_add(struct cpcd_buf *out, const struct cpcd_buf *a, const struct cpcd_buf *b) {
	int r = check_operands(out, a, b);
	if (r < 0)
		return r;
	const struct cpcd_buf *later = ns_of(a->time) > ns_of(b->time) ? a : b, *other = later == a ? b : a;
	uint64_t tick = cpcd_buf_tick(a) + cpcd_buf_tick(b);
	for (size_t i = 0; i < out->n_readings; i++) {
		struct buf_reading sum = reading_at(other, i), term = reading_at(later, i);
		tally_add(&sum.tally, &term.tally);
		out->readings[i] = (struct buf_reading){sum.tally, sum.offset + term.offset, term.mode};
	}
	finish_result(out, later, tick);
	return 0;
}

uint64_t cpcd_buf_count(const struct cpcd_buf *buf, size_t index) {
	if (index >= buf->n_readings)
		return 0;
	const struct tally *tally = &buf->readings[index].tally;
	return buf->brief.modes ? tally->count : tally_count(tally);
}

uint64_t cpcd_buf_value(const struct cpcd_buf *buf, size_t index) {
	return cpcd_buf_count(buf, index) + reading_at(buf, index).offset;
}

uint64_t cpcd_buf_low(const struct cpcd_buf *buf, size_t index) {
	return reading_at(buf, index).tally.low;
}

uint64_t cpcd_buf_high(const struct cpcd_buf *buf, size_t index) {
	struct tally tally = reading_at(buf, index).tally;
	return index < buf->n_readings && tally_is_bounded(&tally) ? tally.high : CPCD_UNBOUNDED;
}

uint64_t cpcd_buf_enabled_ns(const struct cpcd_buf *buf, size_t index) {
	return reading_at(buf, index).tally.enabled_ns;
}

uint64_t cpcd_buf_running_ns(const struct cpcd_buf *buf, size_t index) {
	return reading_at(buf, index).tally.running_ns;
}

enum cpcd_mode cpcd_buf_mode(const struct cpcd_buf *buf, size_t index) {
	return reading_at(buf, index).mode;
}

enum cpcd_state cpcd_buf_state(const struct cpcd_buf *buf, size_t index) {
	struct tally tally = reading_at(buf, index).tally;
	return index < buf->n_readings ? (enum cpcd_state)tally_state(&tally) : CPCD_STATE_WAITING;
}

const char *cpcd_buf_cause(const struct cpcd_buf *buf, size_t index) {
	Cpcd__Cause cause = reading_at(buf, index).tally.cause;
	return cause ? cause_name(cause_index(cause)) : NULL;
}

double cpcd_buf_error(const struct cpcd_buf *buf, size_t index) {
	struct tally tally = reading_at(buf, index).tally;
	return index < buf->n_readings ? tally_error(&tally) : NAN;
}

uint64_t cpcd_buf_time_ns(const struct cpcd_buf *buf) {
	return ns_of(buf->time);
}

uint64_t cpcd_buf_tick(const struct cpcd_buf *buf) {
	return buf->brief.modes ? ticks_in(buf->readings[0].tally.enabled_ns, buf->brief.tick_hz) : buf->tick;
}

enum cpcd_ending cpcd_buf_ended(const struct cpcd_buf *buf) {
	return buf->brief.modes ? CPCD_NOT_ENDED : buf->ended;
}

size_t cpcd_buf_rows(const struct cpcd_buf *buf) {
	return buf->brief.modes ? 0 : buf->rows.n_used;
}

const struct cpcd_buf *cpcd_buf_row(const struct cpcd_buf *buf, size_t index) {
	return index < cpcd_buf_rows(buf) ? buf->rows.items[index] : NULL;
}

uint64_t cpcd_row_id(const struct cpcd_buf *row) {
	return row->row.id;
}

pid_t cpcd_row_pid(const struct cpcd_buf *row) {
	return row->row.pid;
}

const char *cpcd_row_name(const struct cpcd_buf *row) {
	return row->row.name ? row->row.name : "";
}

int cpcd_row_is_rest(const struct cpcd_buf *row) {
	return row->row.rest;
}
