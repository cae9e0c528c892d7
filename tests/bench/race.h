/* Times rivals in short turns, so that whatever else the machine does befalls them all alike. */
#pragma once

#include "proto/util/support.h"

#define RUNNERS_MAX 4

struct runner {
	const char *name;
	void (*step)(void *context);
	void *context;
};

/* Prints the mean time of a step in each round. */
void race(const struct runner *runners, size_t n_runners, int n_rounds);

void print_times(const char *name, const double *times_ns, int n_times);
double *new_times(int n_times);
