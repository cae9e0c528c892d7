/*
 * The memory that `cpcctl stat --regions` shares with the programs under it. Each thread adds up each region in a slot
 * of its own, so nobody waits for a lock, and a program that dies at any instruction leaves whole totals behind.
 */
#pragma once

#include <stdatomic.h>
#include <sys/un.h>

#include "proto/refusal.h"
#include "proto/spec.h"
#include "proto/tally.h"

/* "PID:FD:DEVICE:INODE" of the table: the collector's descriptor, which its command also inherits. */
#define REGION_VARIABLE "CPCD_REGIONS"

#define REGION_MAGIC UINT64_C(0x6e6f6967657243) /* "Cregion" */
#define REGION_VERSION 1                        /* of all that follows, struct tally included */

#define REGION_NAME_MAX 255
#define REGION_SLOTS 65536
#define REGION_CHAINS 4096
#define REGION_SPEC_SIZE 65536
#define REGION_ALIGNMENT 128

/* Slots are named by their index plus 1. */
#define NO_SLOT 0

/* Spans whose readings are all exact are the usual ones, and are summed here. The others are summed in tallies. */
struct region_sums {
	uint64_t calls;
	int64_t elapsed_ns; /* a span can take from it, if the stopwatch was ahead at its start */
	uint64_t n_tallied; /* spans */
	uint64_t exact_ns;  /* for which the thread ran */
	uint64_t exact_counts[];
};

enum region_slot_state {
	SLOT_UNNAMED,
	SLOT_OWNED,
	SLOT_VACANT /* its thread has ended, and a later one may add to it */
};

/* A span lasts from a begin to its end. A region that is begun within itself has more calls, but no more spans. */
struct region_slot {
	_Atomic uint32_t state;
	uint32_t next; /* in its chain */
	char name[REGION_NAME_MAX + 1];
	uint64_t crossed_by;   /* the slot of a region that ended while this one was open inside it */
	uint64_t n_crossed;    /* how often that happened */
	uint64_t n_stray_ends; /* that had no begin */
	uint64_t n_begun;      /* spans; those that none of the next three counts are open */
	uint64_t n_dropped;    /* for being crossed */
	uint64_t n_failed;     /* for want of a sample */
	_Atomic uint64_t n_summed;
	uint64_t sums[]; /* two of struct region_sums, then two tallies for each request */
};

struct region_table {
	/* The same in every version. */
	uint64_t magic;
	uint32_t version;
	_Atomic uint32_t saw_other_version;

	/* The collector's. */
	uint32_t n_requests;
	uint8_t modes[SET_REQUESTS_MAX];
	char socket_path[sizeof(((struct sockaddr_un *)NULL)->sun_path)];
	char spec[REGION_SPEC_SIZE];

	/* The programs'. */
	_Atomic uint32_t saw_library;
	_Atomic uint32_t saw_bad_name;
	_Atomic uint32_t saw_lost_marker; /* that could not even be told of in a slot */
	_Atomic uint32_t saw_failure;
	char failure[sizeof(((struct refusal *)NULL)->text)]; /* the first */
	_Atomic uint64_t n_slots;                             /* that were asked for, which may be too many */
	_Atomic uint32_t chains[REGION_CHAINS];               /* by a hash of the name, the newest slot first */
	_Alignas(REGION_ALIGNMENT) char slots[];
};

static inline size_t region_sums_size(size_t n_requests) {
	return sizeof(struct region_sums) + n_requests * sizeof(uint64_t);
}

static inline size_t region_slot_size(size_t n_requests) {
	size_t size = sizeof(struct region_slot) + 2 * (region_sums_size(n_requests) + n_requests * sizeof(struct tally));
	return (size + REGION_ALIGNMENT - 1) / REGION_ALIGNMENT * REGION_ALIGNMENT;
}

/* Only the pages that are used take memory. */
static inline size_t region_table_size(size_t n_requests) {
	return sizeof(struct region_table) + REGION_SLOTS * region_slot_size(n_requests);
}

/* NULL for a number that names no slot. */
static inline struct region_slot *region_table_slot(struct region_table *table, size_t n_requests, uint64_t number) {
	if (number == NO_SLOT || number > REGION_SLOTS)
		return NULL;
	return (struct region_slot *)(void *)(table->slots + (number - 1) * region_slot_size(n_requests));
}

/* The sums of this many spans. The owner writes the next ones in the other place, and only then raises `n_summed`. */
static inline struct region_sums *region_slot_sums(struct region_slot *slot, size_t n_requests, uint64_t n_summed) {
	return (struct region_sums *)(void *)((char *)slot->sums + n_summed % 2 * region_sums_size(n_requests));
}

/* Likewise, by `n_tallied` of those sums. */
static inline struct tally *region_slot_tallies(struct region_slot *slot, size_t n_requests, uint64_t n_tallied) {
	return (struct tally *)(void *)((char *)slot->sums + 2 * region_sums_size(n_requests)) + n_tallied % 2 * n_requests;
}
