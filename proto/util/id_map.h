/* Things by a 64-bit id, which must be their first member. A map is a pointer that starts as NULL. */
#pragma once

#include <search.h>

#include "proto/util/support.h"

static inline int compare_ids(const void *left, const void *right) {
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return a < b ? -1 : a > b;
}

/* For a table of 2^n_bits places. */
static inline size_t id_hash(uint64_t id, unsigned n_bits) {
	return (size_t)(id * UINT64_C(0x9e3779b97f4a7c15) >> (64 - n_bits));
}

static inline void *id_map_find(void *const *map, uint64_t id) {
	void **node = tfind(&id, map, compare_ids);
	return node ? *node : NULL;
}

/* A zeroed thing with an id that is not in the map yet; NULL when out of memory. */
static inline void *id_map_add(void **map, uint64_t id, size_t size) {
	uint64_t *thing = calloc(1, size);
	if (thing)
		*thing = id;
	if (thing && tsearch(thing, map, compare_ids))
		return thing;
	free(thing);
	return NULL;
}

/* Does not free it. */
static inline void id_map_remove(void **map, uint64_t id) {
	tdelete(&id, map, compare_ids);
}

static inline void id_map_clear(void **map, void (*free_thing)(void *thing)) {
	tdestroy(*map, free_thing);
	*map = NULL;
}
