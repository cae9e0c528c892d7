/* A handle with one set, and a record of what the error handler heard. */
#pragma once

#include <errno.h>
#include <libcpc.h>
#include <sched.h>
#include <stdio.h>

#include "tests/libcpcd/work.h"

#define BOTH_MODES (CPC_COUNT_USER | CPC_COUNT_SYSTEM)

#define OK(call) cr_assert_eq(call, 0, "%s: %s", #call, cpc_last_error())

/* A subcode of 0 means that the handler must not be called. */
#define FAILS(call, error, subcode)                                                                                    \
	do {                                                                                                               \
		heard.code = errno = 0;                                                                                        \
		int result_ = (call), errno_ = errno;                                                                          \
		cr_assert(result_ == -1 && errno_ == (error) && heard.code == (subcode),                                       \
		          "%s gave %d, errno %d, subcode %d: %s", #call, result_, errno_, heard.code, cpc_last_error());       \
	} while (0)

extern cpc_t *cpc;
extern cpc_set_t *set;
extern struct heard {
	int code;
	char function[64];
	char text[600];
} heard;

void open_handle(void);
void close_handle(void);

/* A new set with one request. `attribute` may be NULL. */
cpc_set_t *set_of(const char *event, uint64_t preset, uint_t flags, const char *attribute, uint64_t value);

/* Samples a set, and gives one value. */
uint64_t value_in(cpc_set_t *bound, int index);

/* Uses this much of the thread's time. */
void spin_ms(long milliseconds);

/* Pins the thread to the CPU that it is on, and gives that. */
int pin_here(void);

/* The path of the rig's workload. */
char *workload(void);
