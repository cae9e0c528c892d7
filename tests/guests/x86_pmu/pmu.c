/* Every event is a fixed multiple of the instructions that ran. The family and model decide which PMU this is. */
#include "pmu.h"

#include <stddef.h>

#define BIT(n) (UINT64_C(1) << (n))
#define WRAP BIT(48)

enum {
	EAX,
	EBX,
	ECX,
	EDX
};
enum {
	MAX_GENERAL = 8,
	MAX_FIXED = 4,
	FIRST_FIXED_BIT = 32,
	SLOTS_PIC = 3
};

/* Events for every RATE_UNIT instructions. */
enum {
	RATE_UNIT = 64,
	INSTRUCTIONS = 64,
	CYCLES = 128,
	REF_CYCLES = 64,
	SLOTS = 640,
	BRANCHES = 32, /* as in the loop that the self-test knows */
	MISSES = 1
};

/* In 255ths, from the low byte: retiring, bad speculation, front end, back end. */
#define TOPDOWN_SHARES 0x4c331a66

enum {
	SELECT_USER = 16,
	SELECT_KERNEL = 17,
	SELECT_INTERRUPT = 20,
	SELECT_ENABLE = 22
};
enum {
	SELECT_GUEST_ONLY = 40,
	SELECT_HOST_ONLY = 41
};
enum {
	FIXED_KERNEL = 0,
	FIXED_USER = 1,
	FIXED_INTERRUPT = 3
};

enum {
	INTEL_PMC = 0xc1,
	INTEL_SELECT = 0x186,
	INTEL_FIXED = 0x309,
	INTEL_METRICS = 0x329,
	INTEL_CAPABILITIES = 0x345,
	INTEL_FIXED_CONTROL = 0x38d,
	INTEL_STATUS = 0x38e,
	INTEL_GLOBAL_CONTROL = 0x38f,
	INTEL_STATUS_RESET = 0x390,
	INTEL_FULL_PMC = 0x4c1,
};
#define AMD_OLD_SELECT 0xc0010000
#define AMD_OLD_PMC 0xc0010004
#define AMD_PAIRS 0xc0010200

struct profile {
	bool intel, metrics;
	unsigned version, n_general, n_fixed;
};

static const struct profile skylake = {.intel = true, .version = 4, .n_general = 4, .n_fixed = 3};
static const struct profile icelake = {.intel = true, .metrics = true, .version = 5, .n_general = 8, .n_fixed = 4};
static const struct profile zen3 = {.n_general = 6};

struct pic {
	uint64_t count, fraction;
};

/* What a PIC does at the present privilege level. */
struct duty {
	struct pic *pic;
	uint64_t rate, status_bit;
	bool interrupts;
};

static struct {
	const struct pmu_emulator *emulator;
	const struct profile *profile;
	int level;
	uint64_t counted_until, slowdown;
	bool interrupt_due;
	struct pic general[MAX_GENERAL], fixed[MAX_FIXED];
	uint64_t select[MAX_GENERAL], fixed_control, global_control, status;
	uint64_t offcore[2], latency, frontend;
} pmu = {.profile = &zen3, .slowdown = 1, .global_control = BIT(MAX_GENERAL) - 1};

static bool has(uint64_t value, unsigned bit) {
	return value >> bit & 1;
}

static uint64_t rate_of(uint64_t select) {
	uint64_t event = (select & 0xff) | (select >> 24 & 0xf00), umask = select >> 8 & 0xff;
	bool intel = pmu.profile->intel;
	if (event == 0xc0)
		return INSTRUCTIONS;
	if (event == (intel ? 0x3c : 0x76))
		return intel && umask ? REF_CYCLES : CYCLES;
	if (event == (intel ? 0xc4 : 0xc2))
		return BRANCHES;
	if (event == (intel ? 0xc5 : 0xc3))
		return MISSES;
	if (intel && event == 0xa4 && umask == 1)
		return SLOTS;
	/* Intel's formulas correct the shares by recovery cycles. AMD's 0xfff only lends its PIC to a neighbour. */
	if (event == (intel ? 0x0d : 0xfff))
		return 0;
	return 1 + (event * 7 + umask * 3) % 31;
}

static size_t list_duties(struct duty *duties) {
	static const uint64_t fixed_rates[MAX_FIXED] = {INSTRUCTIONS, CYCLES, REF_CYCLES, SLOTS};
	size_t n = 0;
	for (unsigned i = 0; i < pmu.profile->n_general; i++) {
		uint64_t select = pmu.select[i];
		if (has(select, SELECT_ENABLE) && has(select, pmu.level ? SELECT_USER : SELECT_KERNEL) &&
		    has(pmu.global_control, i) && (has(select, SELECT_HOST_ONLY) || !has(select, SELECT_GUEST_ONLY)))
			duties[n++] = (struct duty){&pmu.general[i], rate_of(select), BIT(i), has(select, SELECT_INTERRUPT)};
	}
	for (unsigned i = 0; i < pmu.profile->n_fixed && i < MAX_FIXED; i++) {
		uint64_t control = pmu.fixed_control >> 4 * i;
		unsigned bit = FIRST_FIXED_BIT + i;
		if (has(control, pmu.level ? FIXED_USER : FIXED_KERNEL) && has(pmu.global_control, bit))
			duties[n++] = (struct duty){&pmu.fixed[i], fixed_rates[i], BIT(bit), has(control, FIXED_INTERRUPT)};
	}
	return n;
}

/* Counts what ran since the last call, and tells whether anything did. Comes before each change of a duty. */
static bool catch_up(void) {
	uint64_t now = pmu.emulator->instructions(), ran = now - pmu.counted_until, unit = RATE_UNIT * pmu.slowdown;
	struct duty duties[MAX_GENERAL + MAX_FIXED];
	pmu.counted_until = now;
	for (size_t i = 0, n = list_duties(duties); i < n; i++) {
		struct pic *pic = duties[i].pic;
		pic->fraction = pic->fraction % unit + ran * duties[i].rate; /* the unit shrinks when a slowdown ends */
		pic->count += pic->fraction / unit;
		pic->fraction %= unit;
		if (pic->count >= WRAP) {
			pic->count %= WRAP;
			pmu.status |= duties[i].status_bit;
			pmu.interrupt_due |= duties[i].interrupts;
		}
	}
	return ran > 0;
}

/* Comes after each change of a duty. */
static void await_wrap(uint64_t at_least_ns) {
	struct duty duties[MAX_GENERAL + MAX_FIXED];
	uint64_t soonest = pmu.interrupt_due ? 0 : UINT64_MAX;
	for (size_t i = 0, n = list_duties(duties); i < n; i++) {
		if (!duties[i].interrupts || !duties[i].rate)
			continue;
		uint64_t ns = (WRAP - duties[i].pic->count) * RATE_UNIT / duties[i].rate;
		soonest = ns < soonest ? ns : soonest;
	}
	if (soonest != UINT64_MAX)
		pmu.emulator->wake_within(soonest > at_least_ns ? soonest : at_least_ns);
}

void pmu_attach(const struct pmu_emulator *emulator) {
	pmu.emulator = emulator;
}

void pmu_wake(void) {
	/* A halted CPU lets time pass and counts nothing, so a PIC that is about to wrap would wake us without end. */
	enum {
		HALTED_NS = 50000
	};
	bool running = catch_up();
	if (pmu.interrupt_due)
		pmu.emulator->interrupt(pmu.profile->intel);
	pmu.interrupt_due = false;
	await_wrap(running ? 1 : HALTED_NS);
}

void pmu_enter_level(int level) {
	if (level == pmu.level)
		return;
	catch_up();
	pmu.level = level;
	await_wrap(1);
}

void pmu_cpuid(uint32_t leaf, uint32_t answer[4]) {
	enum {
		PDCM = 15,
		PERFCTR_CORE = 23,
		NO_ANY_THREAD = 15,
		WIDTH = 48,
		ARCHITECTURAL_EVENTS = 7
	};
	const struct profile *profile = pmu.profile;
	if (leaf == 1 && (answer[EAX] >> 8 & 0xf) == 6) {
		uint32_t model = (answer[EAX] >> 4 & 0xf) | (answer[EAX] >> 12 & 0xf0);
		pmu.profile = model == 106 ? &icelake : &skylake;
		answer[ECX] |= 1U << PDCM;
	} else if (leaf == 0xa && profile->intel) {
		answer[EAX] = profile->version | profile->n_general << 8 | WIDTH << 16 |
		              (unsigned)(ARCHITECTURAL_EVENTS + profile->metrics) << 24;
		answer[EBX] = 0;
		answer[ECX] = profile->version >= 5 ? (1U << profile->n_fixed) - 1 : 0;
		answer[EDX] = profile->n_fixed | WIDTH << 5 | (unsigned)(profile->version >= 5) << NO_ANY_THREAD;
	} else if (leaf == 0x80000001 && !profile->intel) {
		answer[ECX] |= 1U << PERFCTR_CORE;
	}
}

static struct pic *pic_at(uint32_t number) {
	const struct profile *profile = pmu.profile;
	if (!profile->intel) {
		if (number - AMD_OLD_PMC < 4)
			return &pmu.general[number - AMD_OLD_PMC];
		return number - AMD_PAIRS < 2 * profile->n_general && number % 2 ? &pmu.general[(number - AMD_PAIRS) / 2]
		                                                                 : NULL;
	}
	if (number - INTEL_PMC < profile->n_general)
		return &pmu.general[number - INTEL_PMC];
	if (number - INTEL_FULL_PMC < profile->n_general)
		return &pmu.general[number - INTEL_FULL_PMC];
	return number - INTEL_FIXED < profile->n_fixed ? &pmu.fixed[number - INTEL_FIXED] : NULL;
}

/* A register that reads what was written. */
static uint64_t *setting_at(uint32_t number) {
	const struct profile *profile = pmu.profile;
	if (number == PMU_MSR_SLOWDOWN)
		return &pmu.slowdown;
	if (!profile->intel) {
		if (number - AMD_OLD_SELECT < 4)
			return &pmu.select[number - AMD_OLD_SELECT];
		return number - AMD_PAIRS < 2 * profile->n_general ? &pmu.select[(number - AMD_PAIRS) / 2] : NULL;
	}
	switch (number) {
	case INTEL_FIXED_CONTROL:
		return &pmu.fixed_control;
	case INTEL_GLOBAL_CONTROL:
		return &pmu.global_control;
	case 0x1a6:
	case 0x1a7:
		return &pmu.offcore[number - 0x1a6];
	case 0x3f6:
		return &pmu.latency;
	case 0x3f7:
		return &pmu.frontend;
	default:
		return number - INTEL_SELECT < profile->n_general ? &pmu.select[number - INTEL_SELECT] : NULL;
	}
}

bool pmu_read_msr(uint32_t number, uint64_t *value) {
	enum {
		FULL_WIDTH_WRITES = 13,
		HAS_METRICS = 15
	};
	const struct pic *pic = pic_at(number);
	const uint64_t *setting = setting_at(number);
	catch_up();
	await_wrap(1);
	if (pic)
		*value = pic->count;
	else if (setting)
		*value = *setting;
	else if (pmu.profile->intel && number == INTEL_STATUS)
		*value = pmu.status;
	else if (pmu.profile->intel && number == INTEL_CAPABILITIES)
		*value = BIT(FULL_WIDTH_WRITES) | (pmu.profile->metrics ? BIT(HAS_METRICS) : 0);
	else if (pmu.profile->metrics && number == INTEL_METRICS)
		*value = pmu.fixed[SLOTS_PIC].count ? TOPDOWN_SHARES : 0;
	else
		return false;
	return true;
}

bool pmu_write_msr(uint32_t number, uint64_t value) {
	struct pic *pic = pic_at(number);
	uint64_t *setting = setting_at(number);
	if (!pic && !setting && number != INTEL_STATUS_RESET)
		return false;
	catch_up();
	if (pic) /* Through Intel's oldest numbers, only a signed 32-bit value can be written. */
		pic->count = (number < INTEL_SELECT ? (uint64_t)(int64_t)(int32_t)value : value) % WRAP;
	else if (setting)
		*setting = value || setting != &pmu.slowdown ? value : 1;
	else
		pmu.status &= ~value;
	await_wrap(1);
	return true;
}

bool pmu_read_pmc(uint32_t index, uint64_t *value) {
	enum {
		FIXED = 1 << 30,
		METRICS = 1 << 29
	};
	const struct profile *profile = pmu.profile;
	if (index < profile->n_general)
		return pmu_read_msr(profile->intel ? INTEL_PMC + index : AMD_PAIRS + 2 * index + 1, value);
	if (index - FIXED < profile->n_fixed)
		return pmu_read_msr(INTEL_FIXED + index - FIXED, value);
	return index == METRICS && pmu_read_msr(INTEL_METRICS, value);
}
