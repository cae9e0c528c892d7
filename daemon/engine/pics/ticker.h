/* A bank's insides, and what it does with its device: read, account, rotate. Callers hold its lock. */
#pragma once

#include "daemon/engine/pics/avoided_pics.h"
#include "daemon/engine/pics/ledger.h"
#include "daemon/engine/pics/pics.h"

struct bank {
	struct banks *all;
	const struct pmu *pmu;
	unsigned cpu;
	sem_t wake;

	pthread_mutex_t lock; /* held across device access */
	struct ledger ledger;
	uint64_t free_pics; /* before the reserve */
	struct resources available;
	struct avoided_pics avoided;
	uint64_t surveyed_ns; /* 0: survey before the next frame */
	uint64_t read_ns;
	uint64_t tapped_ns; /* when the latest tap was added */
	uint64_t frame_began_ns;
	uint64_t next_frame_ns; /* UINT64_MAX while everything is on a PIC */
	uint64_t frame_cost_ns;
	unsigned n_pics_in_use;
	bool is_rotating;
	bool is_hot; /* a watched task has run here lately */
	bool is_faulty;
	bool has_device_fault; /* that is why */
	bool is_offline;       /* at the last survey */
	uint64_t lost_pics;    /* since the last survey */
	unsigned seed;
	pthread_t thread;
	bool has_thread;
	bool stopping;
};

/* Reads the PICs, and books what they have counted. */
void ticker_settle(struct bank *bank);

/* The same, for no more PICs than these taps need. They must be in the ledger. */
void ticker_settle_for(struct bank *bank, struct tap *const *taps, size_t n_taps);

/* Finds out which PICs we may use. */
int ticker_survey(struct bank *bank, struct refusal *refusal);

/* Brings the PICs into line with the ledger after its claims have changed. They must just have been settled. */
int ticker_follow_claims(struct bank *bank, struct refusal *refusal);

/* Looks at the timeline without reading the device, and updates `is_hot`. Only for a holder of a watch. */
void ticker_check_timeline(struct bank *bank);

/* The bank's thread, which takes the lock itself. */
void *ticker_run(void *context);
