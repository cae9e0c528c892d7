/* Work whose counts are known beforehand. Each gives false if it could not be done. */
#pragma once

#include "proto/util/support.h"

#if defined(__x86_64__) || defined(__i386__) || defined(__aarch64__)
#define HAVE_KNOWN_LOOP true
#else
#define HAVE_KNOWN_LOOP false
#endif

#define LOOP_INSTRUCTIONS 2
#define LOOP_BRANCHES 1

/* `n` must not be 0. */
bool run_loop(unsigned long n);

/* One page fault in user mode for each. */
bool touch_pages(unsigned long n);

/* At least one context switch for each. */
bool take_naps(unsigned long n);

bool spin_for_ms(unsigned long n);
