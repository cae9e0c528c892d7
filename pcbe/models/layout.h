/* Where a PMU's registers are and what goes into them. The msr back end writes no register that is not named here. */
#pragma once

#include <linux/perf_event.h>

#include "pcbe/pmu.h"

/* Executes CPUID on a CPU, giving EAX, EBX, ECX and EDX. */
struct cpuid_source {
	int (*read)(void *context, unsigned cpu, uint32_t leaf, uint32_t subleaf, uint32_t registers[4]);
	void *context;
};

/* The select layout that P6, Intel's architectural PICs and AMD share. */
#define SELECT_EVENT UINT64_C(0xff)
#define SELECT_UMASK UINT64_C(0xff00)
#define SELECT_USER BIT(16)
#define SELECT_KERNEL BIT(17)
#define SELECT_EDGE BIT(18)
#define SELECT_PIN BIT(19)
#define SELECT_INTERRUPT BIT(20)
#define SELECT_ANY_THREAD BIT(21)
#define SELECT_ENABLE BIT(22)
#define SELECT_INVERT BIT(23)
#define SELECT_CMASK UINT64_C(0xff000000)
/* Those that say when to count, and not what. */
#define SELECT_CONTROL (SELECT_USER | SELECT_KERNEL | SELECT_INTERRUPT | SELECT_ENABLE)

/* Intel's tables and Linux give code 0 to what no general PIC counts: the fixed PICs and the metrics register. */
#define FIXED_ONLY_EVENT(index) (((index) + 1) << 8)
#define FIXED_SLOTS 3
#define METRIC_EVENT(index) ((0x80 + (index)) << 8)
#define N_METRIC_EVENTS 8

/* The code with which a general PIC counts what this fixed PIC does; 0 if there is none. */
uint16_t layout_fixed_equivalent(unsigned index);

static inline bool select_is_slots(uint64_t select) {
	return (select & (SELECT_EVENT | SELECT_UMASK)) == FIXED_ONLY_EVENT(FIXED_SLOTS);
}

static inline bool select_is_metric(uint64_t select) {
	uint64_t event = select & (SELECT_EVENT | SELECT_UMASK);
	return !(event & SELECT_EVENT) && event >= METRIC_EVENT(0) && event < METRIC_EVENT(N_METRIC_EVENTS);
}

/* What the second PIC of a pair holds: AMD's merge event. */
#define MERGE_SELECT (UINT64_C(0xf000000ff) | SELECT_ENABLE)

enum control_style {
	CONTROL_SELECTS,  /* each general PIC has a select with its own enable bit */
	CONTROL_MODELESS, /* the same, without user and kernel bits */
	CONTROL_P6,       /* the enable bit of select 0 runs both PICs */
	CONTROL_P5,       /* one register holds both selects, and nothing enables them but the mode */
};

struct register_row {
	uint32_t first;
	uint32_t stride;
};

#define EXTRA_EVENTS_MAX 5

struct extra_register {
	uint32_t address;
	uint64_t valid; /* writing another bit faults */
	const char *attribute;
	/* The codes and unit masks that use it. Registers with one attribute stand in for each other, and then the
	 * select must hold the event that has the same place here in the one that is taken. */
	uint16_t events[EXTRA_EVENTS_MAX];
	uint32_t pics; /* if not 0, only these can use it, and it stands in for no other */
};

/* Owned by its PMU. */
struct pmu_model {
	const char *name;
	enum control_style style;
	struct register_row selects;
	struct register_row counters;
	struct register_row fixed_counters;
	uint32_t fixed_control;
	uint32_t global_control; /* 0 if there is none */
	struct extra_register extras[EXTRA_LIMIT];
	unsigned n_extras;
	uint16_t load_latency_event;
	uint16_t generic[PERF_COUNT_HW_MAX]; /* 0 where there is no such event */
	uint16_t topdown[N_METRIC_EVENTS];   /* the shares of the slots, in the metrics register's order; likewise */
	/* The family's own part of model_complete(), or NULL. */
	int (*complete)(struct encoding *encoding, struct refusal *refusal);
};

/* Some bits of a register. */
struct register_field {
	uint32_t address;
	uint64_t mask;
};

uint32_t layout_counter(const struct pmu *pmu, unsigned pic);

/* The bits that say what a PIC counts. With all of them clear it is stopped. */
struct register_field layout_control(const struct pmu *pmu, unsigned pic);

/* The bit that must be set as well for a PIC to count; the mask is 0 if there is none. A PMU's gates are all in one
 * register, and PICs may share one. */
struct register_field layout_gate(const struct pmu *pmu, unsigned pic);

/* Those of a PIC's control bits of which any one enables it. */
uint64_t layout_enable_bits(const struct pmu *pmu, unsigned pic);

/* The control bits, in their place in the register, that make a PIC count an encoding with the help of extra register
 * `extra`, if it needs one. Whatever the encoding holds, only its PMU's formats get through: never an interrupt bit. */
uint64_t layout_control_value(const struct encoding *encoding, unsigned pic, unsigned extra);

/* The extra registers that a general PIC with this select reads: one, or none. */
unsigned layout_extras_of(const struct pmu *pmu, uint64_t select);
