/*
 * The grammar of cputrack and cpustat: tokens between commas, where N is the number of a PIC. A token without a number
 * applies to every PIC.
 *
 *   picN=EVENT | EVENT | sys[N] | nouser[N] | ATTRIBUTE[N][=VALUE]
 */
#pragma once

#include "client/libcpc/requests.h"

/* The requests rise with their PICs, which `pics` has a bit for. Failures are libcpc's faults. */
int pic_spec_parse(const char *spec, const struct counters *counters, struct requests *requests, uint64_t *pics);
