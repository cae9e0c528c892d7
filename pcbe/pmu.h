/* PMUs and encodings: the words that the catalogue, the back ends and the engine have in common. */
#pragma once

#include "proto/listing.h"
#include "proto/refusal.h"
#include "proto/util/cpu_list.h"

/* A PMU has at most this many extra registers, such as Intel's off-core response filters. */
#define EXTRA_LIMIT 8

enum pmu_kind {
	PMU_SOFTWARE, /* the kernel's software events */
	PMU_CORE,
	PMU_THREAD, /* free-running counters of a hardware thread, such as msr/tsc/ */
	/* The rest are wider than one hardware thread. */
	PMU_L3,
	PMU_FABRIC,
	PMU_UNCORE,
	PMU_ENERGY,
	PMU_OTHER, /* any other that counts; since its scope is not known, it is taken to be as wide */
};

/* An attribute's place in an encoding, as in sysfs: its value fills the mask's bits from the lowest up. */
struct pmu_format {
	char name[32];
	unsigned word; /* the index into encoding.config */
	uint64_t mask;
};

struct pmu {
	char name[64]; /* perf's name for it on both back ends: software, cpu, cpu_core, amd_l3, uncore_imc_0 */
	enum pmu_kind kind;
	struct cpu_list cpus; /* the CPUs whose work it sees */
	uint16_t *domain_cpu; /* by CPU: the one CPU that reads the domain's shared counters; NULL if it has none */
	struct pmu_format *formats;
	size_t n_formats;

	uint32_t perf_type;
	const struct pmu_model *model; /* the register layout; NULL where the kernel drives the PMU */
	uint64_t pics;                 /* those that exist; 0 where only the kernel knows */
	unsigned general_width;
	unsigned fixed_width;

	/* Set by the back end that drives it. NULL in a PMU that serves only to encode. */
	const struct pcbe_ops *ops;
	void *backend;
	bool is_shared; /* we program it, and the kernel drives it too, and takes its PICs without asking */
};

/* Owns its PMUs, whose addresses never change. Starts zeroed. */
struct pmu_list {
	struct pmu **pmus;
	size_t n_pmus;
	struct pmu **retired; /* those that the kernel no longer has, to which encodings may still point */
	size_t n_retired;
};

enum encoding_flag {
	ENCODING_MODELESS = 1 << 0,   /* cannot tell user mode from kernel mode, and reads the same for everyone */
	ENCODING_WIDE = 1 << 1,       /* sees more than one hardware thread, so it takes the `cpus` grant */
	ENCODING_PER_DOMAIN = 1 << 2, /* counted once for each domain, through pmu.domain_cpu; only for CPUs */
	ENCODING_PAIRED = 1 << 3,     /* also occupies the PIC after its own */
	ENCODING_SLOTS = 1 << 4,      /* Intel's top-down slots, on fixed PIC 3 */
	/* A share of the slots, from Intel's metrics register. Its group's leader must be slots, whose mode it has. */
	ENCODING_NEEDS_SLOTS = 1 << 5,
	/* Where it counts, if the request says. With neither, a task is counted without its guests. */
	ENCODING_IN_GUESTS = 1 << 6,
	ENCODING_IN_HOST = 1 << 7,
	ENCODING_SIDES = ENCODING_IN_GUESTS | ENCODING_IN_HOST,
};

/* One request on one PMU, complete and checked. */
struct encoding {
	const struct pmu *pmu;
	/* perf's config, config1 and config2. With a model: the select value without the mode, interrupt and enable
	 * bits, then the value of the extra register. */
	uint64_t config[3];
	uint32_t perf_type; /* not the PMU's own for the kernel's generic events */
	Cpcd__Mode mode;    /* never the default; MODE_ALL if modeless */
	unsigned flags;
	unsigned extras; /* bit n: extra register n can serve it; 0 if it needs none */
	uint64_t pics;   /* those that can count it; 0 where only the kernel knows */
};

/* Appends a zeroed PMU with this name and kind. NULL when out of memory. */
struct pmu *pmu_list_add(struct pmu_list *list, const char *name, enum pmu_kind kind);
/* Takes a PMU off the list without freeing it. Those after it move up. */
int pmu_list_retire(struct pmu_list *list, size_t index);
void pmu_list_clear(struct pmu_list *list);

int pmu_add_format(struct pmu *pmu, const char *name, unsigned word, uint64_t mask);

/* In any letter case. NULL if there is none. */
const struct pmu_format *pmu_find_format(const struct pmu *pmu, const char *name);

/* The bits of one word of an encoding that lie in a format. */
uint64_t pmu_format_bits(const struct pmu *pmu, unsigned word);

const char *pmu_kind_name(enum pmu_kind kind);

/* The kernel's software events and free-running counters always count, and can join any native group. */
static inline bool pmu_needs_no_pic(const struct pmu *pmu) {
	return pmu->kind == PMU_SOFTWARE || pmu->kind == PMU_THREAD;
}

static inline unsigned pmu_pic_width(const struct pmu *pmu, unsigned pic) {
	return pic < FIXED_PIC_BASE ? pmu->general_width : pmu->fixed_width;
}

/* Whether it has nothing to count while the CPU that reads it is offline. A domain's other CPUs work on. */
static inline bool encoding_stops_with_cpu(const struct encoding *encoding) {
	return !(encoding->flags & ENCODING_PER_DOMAIN);
}

/* Whether one counter can serve both. */
bool encoding_equal(const struct encoding *a, const struct encoding *b);
bool encodings_equal(const struct encoding *a, const struct encoding *b, size_t n);

/* The CPU through which an encoding sees the work of `cpu`, or -1 if its PMU does not cover that CPU. */
int encoding_reader(const struct encoding *encoding, unsigned cpu);
