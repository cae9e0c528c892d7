/* A model of x86 counter registers. It shares no code with the daemon's layouts, so that each checks the other. */
#pragma once

#include "proto/util/cpu_list.h"

#define FIRST_FIXED 32 /* fixed PIC j is PIC 32 + j, as in the global control register */
#define PIC_SLOTS 39
#define SHARED_PICS 6
#define SLOWDOWN 10000

#define SELECT_USER BIT(16)
#define SELECT_KERNEL BIT(17)
#define SELECT_PIN BIT(19)
#define SELECT_INTERRUPT BIT(20)
#define SELECT_ANY_THREAD BIT(21)
#define SELECT_ENABLE BIT(22)

enum mode {
	USER = 1,
	KERNEL = 2,
	BOTH_MODES = USER | KERNEL,
};

enum bank {
	BANK_CORE,
	BANK_L3,
	BANK_FABRIC,
	BANK_COUNT,
};

/* What a PIC counts. With no mode, it stands still. */
struct source {
	enum bank bank;
	unsigned modes;
	uint64_t config; /* the select value without the mode, interrupt and enable bits */
	uint64_t extra;
};

struct pic {
	uint64_t select; /* for a fixed PIC or a P5, its own part of the shared control register */
	uint64_t value;  /* as of `mark` */
	unsigned width;  /* 0: there is no such PIC */
	bool foreign;    /* someone other than the driver under test holds it */
	unsigned writer; /* the CPU through which the select was last written */
	struct source source;
	uint64_t mark; /* the source's total when `value` was last brought up to date */
};

enum extra_register {
	OFFCORE_0,
	OFFCORE_1,
	FRONT_END,
	OFFMODULE_0,
	OFFMODULE_3 = OFFMODULE_0 + 3,
	EXTRA_COUNT,
};

struct core_type {
	unsigned general_pics;
	uint32_t fixed_pics;        /* one bit for each */
	unsigned hybrid_id;         /* CPUID 0x1A */
	uint16_t offcore_events[2]; /* unit mask and code */
	uint64_t offcore_bits;      /* or those of the off-module registers */
	bool front_end;
	uint8_t offmodule_codes[3]; /* with unit mask 1 << n, they use off-module register n */
};

enum operation {
	OPERATION_OPEN,
	OPERATION_READ,
	OPERATION_WRITE,
	OPERATION_COUNT,
};

struct cpu {
	unsigned number;
	const struct core_type *type;
	struct pic pics[PIC_SLOTS];
	struct pic *l3, *fabric; /* SHARED_PICS each: the `own_` ones of the domain's first CPU */
	struct pic own_l3[SHARED_PICS], own_fabric[SHARED_PICS];
	uint64_t global_control, global_status;
	uint64_t extras[EXTRA_COUNT];
	int fault_fds[2]; /* real page faults in user and in kernel mode; -1 if they cannot be had */
	uint64_t reads;

	bool offline;
	int errors[OPERATION_COUNT];
	uint64_t delay_ns;
};

/* The registers of one line of processors. `read` and `write` give -EIO where the instruction would fault. */
struct layout {
	int (*read)(struct cpu *cpu, uint32_t address, uint64_t *value);
	int (*write)(struct cpu *cpu, uint32_t address, uint64_t value);
	struct source (*source)(const struct cpu *cpu, unsigned pic);
	/* Programs a PIC as the kernel's lock-up detector would. */
	void (*seize)(struct cpu *cpu, unsigned pic);
};

struct known_rate {
	uint64_t config;
	unsigned per_us; /* 0 ends a processor's list */
};

struct processor {
	const char *name;
	bool amd;
	unsigned family, model, stepping;
	uint32_t last_leaf, last_extended_leaf;
	const struct layout *layout;
	unsigned width;
	unsigned version; /* of Intel's architectural counters, or 2 for AMD's PerfMonV2 */
	const struct core_type *core, *efficient_core;
	unsigned l3_pics, fabric_pics;
	const struct known_rate *rates;
};

enum health {
	HEALTH_COUNTS,
	HEALTH_FROZEN, /* registers keep what is written, but no PIC advances */
	HEALTH_DEAF,   /* registers accept any write and read 0, as under an emulator */
	HEALTH_SLOW,   /* every PIC advances SLOWDOWN times too slowly, as in some virtual machines */
};

struct logged_write {
	unsigned cpu;
	uint32_t address;
	uint64_t value;
	int error;
};

struct machine {
	const struct processor *processor;
	unsigned width;
	unsigned cpus_per_l3, cpus_per_package; /* powers of two; a CPU's APIC id is its number */
	struct cpu_list numbers;
	struct cpu *cpus[CPU_LIMIT];
	enum health health;
	bool is_virtual; /* CPUID shows a hypervisor */
	uint64_t start_ns;
	struct known_rate *set_rates; /* those that the test has chosen, which may be 0 */
	size_t n_set_rates;

	struct logged_write *log;
	size_t n_logged, log_capacity;
	uint64_t n_writes;        /* more than n_logged once the log is full */
	char complaints[16][200]; /* the first careless writes */
	size_t n_complaints;
};

extern struct machine machine;
extern const struct layout amd_layout, intel_layout, p6_layout, p5_layout;

/* processors.c */
const struct processor *processor_find(const char *name);

/* cpuid.c */
void cpuid_read(const struct cpu *cpu, uint32_t leaf, uint32_t subleaf, uint32_t out[4]);

/* events.c */
void events_open(struct cpu *cpu);
/* Events per microsecond; 0 for the event that follows page faults. */
unsigned events_rate(const struct cpu *cpu, const struct source *source);
/* The true number of events since the model started. */
uint64_t events_total(const struct cpu *cpu, const struct source *source);

/* machine.c */
int machine_add_cpu(unsigned number, bool efficient);
void machine_clear(void);
/* Records that the write in progress is one that a careful driver would not make. */
PRINTF_LIKE(1) void careless(const char *format, ...);

int cpu_read(struct cpu *cpu, uint32_t address, uint64_t *value);
int cpu_write(struct cpu *cpu, uint32_t address, uint64_t value);
struct pic *cpu_bank(struct cpu *cpu, enum bank bank, unsigned *n_pics);
uint64_t cpu_pic_mask(const struct cpu *cpu);
/* Makes the PICs follow the registers; due after any change to those. */
void cpu_refresh(struct cpu *cpu);
void cpu_reset(struct cpu *cpu);

uint64_t pic_read(struct cpu *cpu, struct pic *pic);
int pic_write_counter(struct cpu *cpu, struct pic *pic, uint64_t value);
/* For counters that take the low 32 bits, and copy bit 31 upward. */
int pic_write_counter_32(struct cpu *cpu, struct pic *pic, uint64_t value);
int pic_write_select(struct cpu *cpu, struct pic *pic, uint64_t value, uint64_t valid_bits);
/* What a select in the common layout counts while it is enabled. */
struct source select_source(uint64_t select);
int write_masked(uint64_t *reg, uint64_t value, uint64_t valid_bits);
int clear_overflows(struct cpu *cpu, uint64_t bits);
int no_such_register(void);

/* amd.c */
struct source amd_shared_source(enum bank bank, const struct pic *pic);

/* Whether `address` is one of `count` registers that lie `stride` apart from `base`, and which. */
static inline bool in_range(uint32_t address, uint32_t base, unsigned stride, unsigned count, unsigned *index) {
	*index = (address - base) / stride;
	return address >= base && (address - base) % stride == 0 && *index < count;
}
