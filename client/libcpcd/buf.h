#pragma once

#include "client/libcpcd/cpcd.h"
#include "proto/tally.h"

struct buf_reading {
	struct tally tally;
	uint64_t offset; /* the value less the count */
	enum cpcd_mode mode;
};

/* Rows are kept from one sample to the next, to be used again. */
struct buf_rows {
	struct cpcd_buf **items;
	size_t n_used;
	size_t n_made;
	size_t capacity;
};

/*
 * A brief buffer leaves out what its reader may never ask for. Its readings are exact, and hold only the count, the
 * enabled time and, with `has_offsets`, the offset. It has not ended, and has no rows and no `tick`.
 */
#define BRIEF_READINGS_MAX 32
struct buf_brief {
	uint64_t tick_hz;
	uint64_t modes; /* two bits for each reading; 0 if the buffer is not brief */
};

struct cpcd_buf {
	size_t n_readings;
	struct buf_brief brief;
	bool has_offsets;
	struct timespec time;
	uint64_t tick;
	enum cpcd_ending ended;
	struct buf_rows rows;
	struct {
		uint64_t id;
		pid_t pid;
		bool rest;
		uint64_t made_ns, removed_ns; /* of a cgroup that has ended; 0 if not known */
		char *name;
		size_t name_capacity;
	} row;
	struct buf_reading readings[];
};

/* A zeroed buffer, or NULL. */
struct cpcd_buf *buf_alloc(size_t n_readings);

/* Appends a row that has a reading for each request. The buffer's time and modes must be in place. */
int buf_add_row(struct cpcd_buf *buf, const Cpcd__Row *wire);

/* Copies a sample between buffers of one size, and trades their rows. */
void buf_move(struct cpcd_buf *to, struct cpcd_buf *from);
