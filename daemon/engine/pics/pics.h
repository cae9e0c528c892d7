/*
 * Counting on PICs that cpcd programs itself, with a bank for each PMU and CPU. A CPU is counted by tapping its banks,
 * and a task or cgroup by tapping every CPU's with a watch of the timer's. For any thread.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/engine/reserve.h"
#include "daemon/engine/subset.h"
#include "daemon/engine/timer/timer.h"

enum pic_fault_kind {
	PIC_FAULT_TAKEN,
	PIC_FAULT_STOPPED,
	PIC_FAULT_DEVICE,
	N_PIC_FAULTS,
};

/* What has gone wrong since the daemon started, for `cpcctl info`. */
struct pic_faults {
	pthread_mutex_t lock;
	struct {
		uint64_t time_ns; /* 0: never */
		char text[400];
	} latest[N_PIC_FAULTS];
};

/* The latest fault of a kind, if there has been any. */
bool pic_faults_describe(struct pic_faults *pic_faults, enum pic_fault_kind kind, struct pcbe_note *note);

struct banks {
	struct tracker *tracker;
	struct reserve reserve;
	unsigned n_host_cpus;
	atomic_uint n_rotating;
	atomic_uint n_pics_in_use;
	struct pic_faults faults;
	struct bank **banks; /* by PMU, then CPU */
	size_t n_banks;
};

/* Free `*out` even after a failure; it may be NULL. No bank may then have a tap. */
int banks_new(const struct pcbe *pcbe, const struct reserve *reserve, struct banks **out);
void banks_free(struct banks *banks);

extern const struct subset_ops pics_subset_ops;

struct pic_report {
	const struct pmu *pmu;
	unsigned cpu;
	unsigned pic;
	const char *use;     /* as in Pic.use */
	uint64_t binding_id; /* 0 in a PIC's first report, then each binding that counts on it in turn */
	const char *event;   /* that binding's name for it */
	double coverage;
};

/* Blocks. */
void bank_report(struct bank *bank, void (*take)(void *context, const struct pic_report *report), void *context);
