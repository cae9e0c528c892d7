/*
 * Direct sampling: the bound thread reads the counters that the daemon passed. Other threads ask the daemon, which
 * scales the same counters over other intervals; a shared floor keeps the two estimates from ever stepping back.
 */
#pragma once

#include "client/libcpcd/buf.h"
#include "client/libcpcd/client.h"
#include "client/libcpcd/stopwatch.h"
#include "client/libcpcd/thread_local.h"
#include "client/libcpcd/user_page.h"

struct direct_group {
	size_t first; /* its leader's index among all members */
	size_t n_members;
	bool same_as_previous;
	bool has_sequel; /* the next group is the same as this one */
	bool mapped;
};

struct direct_request {
	user_page *page;
	unsigned width;
	uint64_t exact_count; /* the counter at the latest sample before `scaled` */
	uint64_t exact_ns;
	uint64_t read_ns; /* the kernel's enabled time at the latest direct_read(), where the stopwatch starts */
	bool scaled;      /* until then the counter is the count, and the scaler is not kept up */
	struct tally raw; /* from then on, the counter at the latest sample */
	struct scaler scaler;
	_Atomic uint64_t floor; /* the largest estimate that any thread has been given */
};

/* No thread has these serial numbers. */
#define GATE_BUSY UINT64_MAX       /* a sample is under way, which a signal handler must keep out of */
#define GATE_LONG (UINT64_MAX - 1) /* the short way is closed */

struct direct {
	uint64_t owner;        /* the bound thread's serial number */
	_Atomic uint64_t gate; /* the same while that thread may take the short way, of direct_exact.h */
	bool has_short_way;    /* each request has a page, and there is a lifeline */
	bool is_all_exact;     /* each request has one counter, none is scaled, and `brief` is set */
	struct buf_brief brief;
	struct direct_request *end;
	struct stopwatch stopwatch;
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
struct direct *direct_new(const struct cpcd_client *client, const Cpcd__Bound *bound, struct passed_fds *passed);
void direct_free(struct direct *direct, bool after_fork);

static ALWAYS_INLINE void direct_set_gate(struct direct *direct, uint64_t gate) {
	atomic_signal_fence(memory_order_seq_cst);
	atomic_store_explicit(&direct->gate, gate, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
}

/* Fails for any thread but the bound one, and for a signal handler that has interrupted a sample. */
static ALWAYS_INLINE bool direct_enter(struct direct *direct) {
	if (direct->owner != LOAD_THREAD_LOCAL(direct_thread_serial) ||
	    atomic_load_explicit(&direct->gate, memory_order_relaxed) == GATE_BUSY)
		return false;
	direct_set_gate(direct, GATE_BUSY);
	return true;
}

/* Whether each request is on a PIC that the short way can read. */
bool direct_vet_pics(struct direct *direct, const struct user_instructions *instructions);

/* Gives whether the short way is open. */
static ALWAYS_INLINE bool direct_leave(struct direct *direct) {
	bool is_open = direct->has_short_way && direct->is_all_exact && direct_vet_pics(direct, native_instructions());
	direct_set_gate(direct, is_open ? direct->owner : GATE_LONG);
	return is_open;
}

/* Turns a counter's totals into the estimate. */
void direct_scale(struct direct *direct, struct direct_request *request, struct tally *tally);

/* Comes right after a whole sample, at whose beginning the first request's page had this sequence. */
void direct_start_stopwatch(struct direct *direct, uint32_t sequence, uint64_t cycles, struct cpcd_buf *buf);

/* Brings a sample from the daemon in line with the direct ones. Any thread may call it. */
void direct_reconcile(struct direct *direct, struct cpcd_buf *buf, uint64_t tick_hz);
