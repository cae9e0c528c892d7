/* From the arguments of perf_event_open to what the daemon can be asked for. */
#pragma once

#include <linux/perf_event.h>

#include "proto/cpcd.pb-c.h"
#include "proto/util/support.h"

struct arguments {
	struct perf_event_attr *attr;
	pid_t pid;
	int cpu;
	int group_fd;
	unsigned long flags;
};

struct wanted {
	Cpcd__Counter counter;
	Cpcd__Open call; /* complete but for its leader */
	int leader_fd;   /* -1 for none */
	bool closes_on_exec;
	bool expects_no_turns; /* it wished to be pinned or exclusive, and reads no times that would show turns */
};

/* Fails with the kernel's errno, and with the reason in last_failure(). */
int arguments_translate(const struct arguments *arguments, struct wanted *wanted);
