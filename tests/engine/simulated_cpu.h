/* One CPU with a scheduler and wrapping PICs, which drives a ledger as a bank does, and knows the truth. */
#pragma once

#include "daemon/engine/pics/ledger.h"
#include "daemon/engine/timer/timeline.h"
#include "tests/engine/dice.h"

#define SIMULATED_EVENTS 12
#define SIMULATED_TASKS 25 /* a task's tid is its index, and 0 is idle */

struct truth {
	uint64_t counts[SIMULATED_EVENTS][SIMULATED_TASKS];
};

struct simulated_cpu {
	/* The test may change these at any time. Tasks take the CPU in random order. */
	unsigned rates[SIMULATED_EVENTS][SIMULATED_TASKS]; /* per microsecond */
	unsigned first_task;
	unsigned last_task;
	unsigned mean_slice_us;
	unsigned longest_read_us;
	uint64_t unreadable_pics;
	uint64_t passed_over; /* PICs that a read leaves out on purpose */
	bool loses_records;
	/* If set, it gives the next task in place of chance, and sets `slice_left_us`. It may change rates. */
	pid_t (*schedule)(struct simulated_cpu *cpu);
	void *scene; /* for its use */

	struct truth truth; /* at the latest snapshot */
	struct encoding events[SIMULATED_EVENTS];
	struct ledger ledger;
	struct timeline *timeline;
	struct dice dice;
	uint64_t now_ns;
	unsigned n_wraps;

	struct pmu pmu;
	struct truth running_truth;
	uint64_t values[PIC_LIMIT];
	int programmed[PIC_LIMIT]; /* an event, or -1 */
	pid_t running;
	unsigned slice_left_us;
};

/* A binding of one group. */
struct simulated_binding {
	struct tap tap;
	pid_t tid; /* 0: the whole CPU */
	struct watch *watch;
	struct encoding members[SIMULATED_EVENTS];
	struct tally totals[SIMULATED_EVENTS];
	struct tap_detail details[SIMULATED_EVENTS];
	struct truth at_start;
};

struct simulated_cpu *simulated_cpu_new(unsigned seed, unsigned n_pics, unsigned width);

/* Its bindings must have been released. */
void simulated_cpu_free(struct simulated_cpu *cpu);

void simulate_time(struct simulated_cpu *cpu, unsigned us);
void simulate_read(struct simulated_cpu *cpu);
void simulate_rotation(struct simulated_cpu *cpu);

/* `events` is a mask. */
struct simulated_binding *simulate_bind(struct simulated_cpu *cpu, uid_t uid, pid_t tid, uint64_t events);
void simulate_release(struct simulated_cpu *cpu, struct simulated_binding *binding);

/* What a member should have counted up to the latest snapshot. */
uint64_t true_count(const struct simulated_cpu *cpu, const struct simulated_binding *binding, size_t member);
