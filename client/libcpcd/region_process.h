/* What the threads of a program share when it runs under `cpcctl stat --regions`: the table, and a connection. */
#pragma once

#include <pthread.h>

#include "client/libcpcd/cpcd.h"
#include "client/libcpcd/region_table.h"

/* On a page that the kernel clears in a child of fork(). */
struct region_unforked {
	pthread_mutex_t lock;
	_Atomic uint64_t generation;
};

/* Set when the library is loaded. */
struct region_process {
	struct region_table *table; /* NULL if nobody collects regions */
	struct region_unforked *unforked;
	size_t n_requests;
};

extern struct region_process region_process __attribute__((visibility("hidden")));

/* Never 0, and in a child of fork() never that of an ancestor. */
uint64_t region_process_generation(void);

/* Binds the collector's set to the calling thread. */
int region_process_bind(struct cpcd_binding **out);

/* Tells the collector of this thread's last failure. */
void region_process_report_failure(void);

/* The number of a slot with this name that the caller then owns; NO_SLOT if the table is full. */
uint32_t region_process_take_slot(const char *name);
