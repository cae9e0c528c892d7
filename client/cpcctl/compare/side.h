/* One of the things that are compared: a command, or a saved run. */
#pragma once

#include "client/cpcctl/saved/saved_run.h"

struct side {
	const char *text; /* as typed */
	struct saved_run *runs;
};

static inline bool side_is_saved(const struct side *side) {
	return side->text[0] == '@';
}

static inline char side_letter(size_t index) {
	return (char)('A' + index);
}

/* Refuses sides whose counts mean different things, but for their modes. It needs no run of a command. */
int sides_check_alike(const struct side *sides, size_t n_sides, bool by_region);
