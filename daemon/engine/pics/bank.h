/*
 * The PICs of one programmed PMU on one CPU. A bank shares nothing with another, and has a thread of its own to rotate
 * frames, stay ahead of wrap and sample for watches, so a slow device delays only those who count on it.
 * Every call may block, and may come from any thread.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/engine/pics/ledger.h"
#include "daemon/engine/pics/pic_faults.h"
#include "daemon/engine/pics/reserve.h"
#include "daemon/engine/timer/tracker.h"

/* What all banks have in common. */
struct bank_setting {
	struct tracker *tracker;
	struct reserve reserve;
	pid_t pid; /* the daemon's */
	unsigned n_host_cpus;
	atomic_uint n_rotating;
	atomic_uint n_pics_in_use;
	struct pic_faults pic_faults;
};

struct bank;

int bank_new(struct bank_setting *setting, const struct pmu *pmu, unsigned cpu, struct bank **out);

/* It must have no taps. */
void bank_free(struct bank *bank);

/*
 * Starts all the taps or none. A refusal's request is the index of a tap. With `persist`, they start even if they
 * cannot count now, and that shows in their coverage.
 */
int bank_add_taps(struct bank *bank, struct tap *const *taps, size_t n_taps, bool persist, struct refusal *refusal);
void bank_remove_taps(struct bank *bank, struct tap *const *taps, size_t n_taps);

/* Calls `use` with the taps' totals fresh, and still. */
void bank_sample(struct bank *bank, struct tap *const *taps, size_t n_taps, void (*use)(void *context), void *context);

/* Only for `use`: whether the device has failed, and whether these taps would take turns even with no others there. */
bool bank_is_faulty(const struct bank *bank);
bool bank_splits(const struct bank *bank, struct tap *const *taps, size_t n_taps);

/* Refuses as bank_add_taps() would, or gives each tap's coverage if they were started. `coverage` may be NULL. */
int bank_forecast(struct bank *bank, struct tap *const *taps, size_t n_taps, double *coverage, struct refusal *refusal);

struct pic_report {
	const struct pmu *pmu;
	unsigned cpu;
	unsigned pic;
	const char *use;       /* as in Pic.use */
	const struct tap *tap; /* NULL in a PIC's first report, then each of its taps in turn */
	const char *event;     /* the tap's name for it */
	double coverage;
};

void bank_report(struct bank *bank, void (*take)(void *context, const struct pic_report *report), void *context);
