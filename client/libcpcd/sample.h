/* The steps of a sample, which the waiting and the non-waiting way share. */
#pragma once

#include "client/libcpcd/binding.h"

/* A sample that only the daemon can give. Positive, unlike a failure. */
#define SAMPLE_NEEDS_DAEMON 1

/* Checks the arguments, and samples directly if it can. Gives 0, SAMPLE_NEEDS_DAEMON or a failure. */
int sample_directly(struct cpcd_binding *binding, struct cpcd_buf *buf);

/* The rest need the client's lock. */
int sample_by_request(struct cpcd_binding *binding, struct cpcd_buf *buf);

/* Stores the answer to a sample call, or appends the answer to a more_rows call. */
int sample_store(struct cpcd_binding *binding, struct cpcd_buf *buf, const Cpcd__Sample *sample, bool first_page);
