/* libcpc's requests, their checks, and the set of libcpcd that counts them. */
#pragma once

#include "client/libcpc/counters.h"

#define CPC_COUNT_MODES (CPC_COUNT_USER | CPC_COUNT_SYSTEM)
#define NO_PIC (-1)

struct request {
	char *event;
	uint64_t preset;
	uint_t flags;
	int picnum;
	bool on_core;
	cpc_attr_t *attrs;
	size_t n_attrs;
};

/* Starts zeroed, and owns all that it points to. */
struct requests {
	struct bank bank;
	struct request *items;
	size_t n_items;
};

/* Checks the names and picnum. Gives the index. */
int requests_add(struct requests *requests, const struct counters *counters, const char *event, uint64_t preset,
                 uint_t flags, size_t n_attrs, const cpc_attr_t *attrs);

/* Clear the copy afterwards, even on failure. */
int requests_copy(struct requests *copy, const struct requests *requests);
void requests_clear(struct requests *requests);

/* Checks the rest. A request with no mode is counted in user mode, and its count is for the caller to ignore. */
int requests_to_set(const struct requests *requests, struct cpcd_set **out);
