/*
 * A thread that is in the middle of clone() while counters are attached to it may start a thread that neither
 * inherits them nor shows in /proc yet. A witness, opened just after the counters, finds out later whether that can
 * have happened.
 */
#pragma once

#include "pcbe/perf/ring.h"

struct clone_witness {
	struct ring ring;
	uint64_t running_since_ns; /* 0 while the thread is off the CPU */
	uint64_t ran_ns;
};

enum clone_verdict {
	CLONE_UNDECIDED, /* nothing was missed so far */
	CLONE_NONE_MISSED,
	CLONE_MAY_HAVE_MISSED,
};

/* Takes one descriptor. Close it with ring_close(). */
int clone_witness_open(struct clone_witness *witness, pid_t tid);
enum clone_verdict clone_witness_judge(struct clone_witness *witness);
