/*
 * Direct sampling: the bound thread reads the counters that the daemon passed. Other threads ask the daemon, which
 * scales the same counters over other intervals; a shared floor keeps the two estimates from ever stepping back.
 */
#pragma once

#include <signal.h>

#include "client/libcpcd/buf.h"
#include "client/libcpcd/channel.h"
#include "client/libcpcd/user_page.h"

struct direct_group {
	size_t first; /* its leader's index among all members */
	size_t n_members;
	bool same_as_previous;
	bool has_sequel; /* the next group is the same as this one */
	bool mapped;
};

struct direct_request {
	struct tally raw; /* the counter at the latest sample */
	bool scaled;      /* until then the counter is the count, and the scaler is not kept up */
	struct scaler scaler;
	_Atomic uint64_t floor; /* the largest estimate that any thread has been given */
};

struct direct {
	uint64_t owner;                /* the bound thread's serial number */
	volatile sig_atomic_t reading; /* keeps a signal handler out of the scalers */
	uint64_t probed_at_ns;
	size_t n_groups;
	size_t n_members;
	struct direct_group groups[REPLY_FDS_MAX];
	int fds[REPLY_FDS_MAX];
	uint32_t request_of[REPLY_FDS_MAX];
	user_page *pages[REPLY_FDS_MAX];
	struct direct_request requests[];
};

/* Unlike a pthread_t or a thread id, a serial number is never given to a later thread. */
extern _Thread_local uint64_t direct_thread_serial __attribute__((visibility("hidden")));

/* For the calling thread; takes the descriptors. NULL if they do not serve the whole set, which is no failure. */
struct direct *direct_new(const Cpcd__Bound *bound, struct passed_fds *passed, bool may_map);
void direct_free(struct direct *direct, bool after_fork);

/* Turns a counter's totals into the estimate. */
void direct_scale(struct direct_request *request, struct tally *tally);

/* Brings a sample from the daemon in line with the direct ones. Any thread may call it. */
void direct_reconcile(struct direct *direct, struct cpcd_buf *buf, uint64_t tick_hz);
