#include "pcbe/perf/ring.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "pcbe/perf/perf.h"

#define LARGEST_RECORD 128

static void ask_for_record_id(struct perf_event_attr *attr) {
	attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attr->sample_id_all = true;
	attr->use_clockid = true;
	attr->clockid = CLOCK_MONOTONIC;
}

int ring_join(const struct ring *ring, struct perf_event_attr *attr, pid_t tid, int cpu) {
	ask_for_record_id(attr);
	int fd = perf_open(attr, tid, cpu, -1);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0)
		return fd;
	int r = -errno;
	close(fd);
	return r;
}

int ring_open(struct ring *ring, struct perf_event_attr *attr, pid_t tid, int cpu, size_t data_size) {
	size_t page_size = (size_t)getpagesize();
	ask_for_record_id(attr);
	*ring = (struct ring){
		.fd = perf_open(attr, tid, cpu, -1),
		.data_size = data_size ? max_u64(data_size, page_size) : 0,
		.has_event_ids = attr->sample_type & PERF_SAMPLE_IDENTIFIER,
	};
	if (ring->fd < 0)
		return ring->fd;
	/* The kernel overwrites old records only in a ring whose tail we cannot move. */
	int access = attr->write_backward ? PROT_READ : PROT_READ | PROT_WRITE;
	void *page = mmap(NULL, page_size + ring->data_size, access, MAP_SHARED, ring->fd, 0);
	if (page == MAP_FAILED) {
		close_fd(&ring->fd);
		return -ENOMEM;
	}
	ring->page = page;
	return 0;
}

void ring_close(struct ring *ring) {
	if (!ring->page)
		return;
	munmap(ring->page, (size_t)getpagesize() + ring->data_size);
	close_fd(&ring->fd);
	ring->page = NULL;
}

static uint64_t head_of(const struct ring *ring) {
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static uint64_t bytes_waiting(const struct ring *ring) {
	return head_of(ring) - ring->page->data_tail;
}

static void copy_out(const struct ring *ring, size_t offset, void *out, size_t size) {
	const char *data = (const char *)ring->page + ring->page->data_offset;
	size_t start = (ring->page->data_tail + offset) & (ring->data_size - 1);
	size_t before_wrap = min_u64(size, ring->data_size - start);
	memcpy(out, data + start, before_wrap);
	memcpy((char *)out + before_wrap, data, size - before_wrap);
}

bool ring_peek(const struct ring *ring, struct ring_record *record) {
	if (!ring->page || !bytes_waiting(ring))
		return false;
	copy_out(ring, 0, &record->header, sizeof(record->header));
	*record = (struct ring_record){.header = record->header};
	copy_out(ring, 0, record, min_u64(record->header.size, offsetof(struct ring_record, id)));
	size_t end = record->header.size;
	if (ring->has_event_ids)
		copy_out(ring, end -= sizeof(record->event_id), &record->event_id, sizeof(record->event_id));
	if (record->header.type == PERF_RECORD_SAMPLE)
		record->id = record->sample.id;
	else
		copy_out(ring, end - sizeof(record->id), &record->id, sizeof(record->id));
	return true;
}

void ring_drop(struct ring *ring, const struct ring_record *record) {
	__atomic_store_n(&ring->page->data_tail, ring->page->data_tail + record->header.size, __ATOMIC_RELEASE);
}

bool ring_is_full(const struct ring *ring) {
	return ring->page && !ring_had_room(ring, ring_position(ring), LARGEST_RECORD);
}

bool ring_had_room(const struct ring *ring, uint64_t position, size_t size) {
	return head_of(ring) - position + size <= ring->data_size;
}

/* Its head goes down from 0, and its tail stays there. */
size_t ring_newest_headers(const struct ring *ring, struct perf_event_header *headers, size_t n) {
	uint64_t head = head_of(ring), kept = min_u64(-head, ring->data_size);
	size_t i = 0;
	for (uint64_t offset = 0; i < n && offset < kept; offset += headers[i++].size)
		copy_out(ring, head + offset, &headers[i], sizeof(*headers));
	return i;
}
