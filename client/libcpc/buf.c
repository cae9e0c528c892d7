/* The buffers of version 2. */
#include "client/libcpc/registry.h"

cpc_buf_t *cpc_buf_create(cpc_t *cpc, cpc_set_t *set) {
	cpc_buf_t *buf = NULL;
	registry_lock();
	int r = handle_check_set(cpc, set);
	if (r == 0 && !(buf = calloc(1, sizeof(*buf) + set->requests.n_items * sizeof(buf->readings[0]))))
		r = fault_no_memory();
	if (r == 0) {
		buf->n_readings = set->requests.n_items;
		LIST_INSERT_HEAD(&cpc->bufs, buf, link);
	}
	registry_unlock();
	with_errno(r);
	return buf;
}

int cpc_buf_destroy(cpc_t *cpc, cpc_buf_t *buf) {
	cpc_buf_t *own;
	registry_lock();
	LIST_FOREACH (own, &cpc->bufs, link)
		if (own == buf)
			break;
	if (own)
		LIST_REMOVE(own, link);
	registry_unlock();
	int r = own ? 0 : fault(EINVAL, 0, "the buffer was not made from this handle, or has been destroyed");
	free(own);
	return with_errno(r);
}

static int check_index(const cpc_buf_t *buf, int index) {
	if (index >= 0 && (size_t)index < buf->n_readings)
		return 0;
	return with_errno(fault(EINVAL, 0, "there is no value %d in a buffer of %zu", index, buf->n_readings));
}

int cpc_buf_get(cpc_t *cpc UNUSED, cpc_buf_t *buf, int index, uint64_t *val) {
	if (check_index(buf, index) < 0)
		return -1;
	*val = buf->readings[index].value;
	return 0;
}

int cpc_buf_set(cpc_t *cpc UNUSED, cpc_buf_t *buf, int index, uint64_t val) {
	if (check_index(buf, index) < 0)
		return -1;
	buf->readings[index] = (struct reading){.value = val};
	return 0;
}

int cpc_buf_is_exact(cpc_t *cpc UNUSED, cpc_buf_t *buf, int index) {
	return check_index(buf, index) < 0 ? -1 : !buf->readings[index].doubt.estimated;
}

const char *cpc_buf_cause(cpc_t *cpc UNUSED, cpc_buf_t *buf, int index) {
	return check_index(buf, index) < 0 ? NULL : buf->readings[index].doubt.cause;
}

hrtime_t cpc_buf_hrtime(cpc_t *cpc UNUSED, cpc_buf_t *buf) {
	return buf->time;
}

uint64_t cpc_buf_tick(cpc_t *cpc UNUSED, cpc_buf_t *buf) {
	return buf->tick;
}

/* a + factor * b, modulo 2^64. */
static void combine(cpc_buf_t *out, const cpc_buf_t *a, const cpc_buf_t *b, uint64_t factor) {
	if (out->n_readings != a->n_readings || out->n_readings != b->n_readings)
		return;
	for (size_t i = 0; i < out->n_readings; i++) {
		struct reading x = a->readings[i], y = b->readings[i];
		out->readings[i] = (struct reading){x.value + factor * y.value, doubt_or(x.doubt, y.doubt)};
	}
	out->tick = a->tick + factor * b->tick;
	out->time = a->time > b->time ? a->time : b->time;
}

void cpc_buf_sub(cpc_t *cpc UNUSED, cpc_buf_t *ds, cpc_buf_t *a, cpc_buf_t *b) {
	combine(ds, a, b, UINT64_MAX);
}

void cpc_buf_add(cpc_t *cpc UNUSED, cpc_buf_t *ds, cpc_buf_t *a, cpc_buf_t *b) {
	combine(ds, a, b, 1);
}

void cpc_buf_copy(cpc_t *cpc UNUSED, cpc_buf_t *ds, cpc_buf_t *src) {
	combine(ds, src, src, 0);
}

void cpc_buf_zero(cpc_t *cpc UNUSED, cpc_buf_t *buf) {
	buf->time = 0;
	buf->tick = 0;
	memset(buf->readings, 0, buf->n_readings * sizeof(buf->readings[0]));
}
