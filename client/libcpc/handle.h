/* The objects of version 2. The registry's lock guards the lists. */
#pragma once

#include "client/libcpc/context.h"

struct __cpc_set {
	LIST_ENTRY(__cpc_set) link;
	struct requests requests;
};

struct __cpc_buf {
	LIST_ENTRY(__cpc_buf) link;
	hrtime_t time;
	uint64_t tick;
	size_t n_readings;
	struct reading readings[];
};

struct __cpc {
	LIST_ENTRY(__cpc) link;
	struct counters counters;
	cpc_errhndlr_t *handler;
	atomic_uint terminations;
	LIST_HEAD(, __cpc_set) sets;
	LIST_HEAD(, __cpc_buf) bufs;
};

/* Turns a result into that of a public call: it tells the handler of a subcode, and sets errno. */
int handle_result(cpc_t *cpc, const char *function, int result);

/* Needs the lock. */
int handle_check_set(const cpc_t *cpc, const cpc_set_t *set);
