/*
 * Many small things that are freed together. They lie in a few blocks of their own, so their memory goes back to the
 * system at once, however it was interleaved with that of others.
 */
#pragma once

#include "proto/util/support.h"

/* malloc() must map blocks of this size, and not take them from its heap. */
#define ARENA_MAPPED_SIZE ((size_t)128 * 1024)

/* Starts zeroed. */
struct arena {
	struct arena_block *latest;
	size_t n_bytes; /* that have been given out */
};

/* Zeroed, and aligned for a uint64_t. NULL when out of memory. */
void *arena_alloc(struct arena *arena, size_t size);
void arena_clear(struct arena *arena);
