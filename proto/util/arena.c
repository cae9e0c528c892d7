#include "proto/util/arena.h"

#define FIRST_BLOCK_SIZE ((size_t)16 * 1024)
#define BLOCK_SIZE (2 * ARENA_MAPPED_SIZE)

struct arena_block {
	struct arena_block *previous;
	size_t n_used;
	size_t n_words;
	uint64_t words[];
};

void *arena_alloc(struct arena *arena, size_t size) {
	size_t n_words = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
	struct arena_block *block = arena->latest;
	if (!block || block->n_used + n_words > block->n_words) {
		size_t capacity = max_u64(n_words, (block ? BLOCK_SIZE : FIRST_BLOCK_SIZE) / sizeof(uint64_t));
		if (!(block = calloc(1, sizeof(*block) + capacity * sizeof(uint64_t))))
			return NULL;
		block->previous = arena->latest;
		block->n_words = capacity;
		arena->latest = block;
	}
	block->n_used += n_words;
	arena->n_bytes += n_words * sizeof(uint64_t);
	return &block->words[block->n_used - n_words];
}

void arena_clear(struct arena *arena) {
	for (struct arena_block *block = arena->latest, *previous; block; block = previous) {
		previous = block->previous;
		free(block);
	}
	*arena = (struct arena){0};
}
