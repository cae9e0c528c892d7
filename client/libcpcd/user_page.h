/* Reading a perf_event group with no system call, through the page that the kernel keeps for each member. */
#pragma once

#include <linux/perf_event.h>
#include <stdatomic.h>

#include "proto/tally.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Read it only between user_page_sequence() and user_page_has_changed(). */
typedef const struct perf_event_mmap_page user_page;

/* How a processor reads its clock, and a PIC by the kernel's number for it. */
struct user_instructions {
	bool (*can_read)(uint32_t pic); /* the same for all the PICs that one event is put on */
	int64_t (*read_pic)(uint32_t pic, unsigned width);
	uint64_t (*read_cycles)(void);
	unsigned usual_width; /* 0 if there is none */
	bool may_have_short_clock;
};

static inline int64_t extend_sign(uint64_t value, unsigned width) {
	return (int64_t)(value << (64 - width)) >> (64 - width);
}

#if defined(__x86_64__)

#define MAY_HAVE_SHORT_CLOCK false
#define USUAL_WIDTH 48
#define METRICS_PIC (UINT32_C(1) << 29)

/* Intel's top-down metrics register holds fractions, which only the kernel turns into counts. */
static inline bool can_read_native(uint32_t pic) {
	return !(pic & METRICS_PIC);
}

static inline int64_t read_native_pic(uint32_t pic, unsigned width) {
	uint64_t low, high;
	__asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(pic) : "memory");
	return width == USUAL_WIDTH ? (int64_t)(((uint64_t)(int16_t)high << 32) + low)
	                            : extend_sign(high << 32 | low, width);
}

static inline uint64_t read_native_cycles(void) {
	return __builtin_ia32_rdtsc();
}

#elif defined(__aarch64__)

#define MAY_HAVE_SHORT_CLOCK true
#define USUAL_WIDTH 0
#define CYCLE_PIC 31

static inline bool can_read_native(uint32_t pic) {
	return pic <= CYCLE_PIC;
}

/* Each PIC has its own register name, which must be part of the instruction. */
// clang-format off
#define READ_PIC(n) case n: __asm__ volatile("mrs %0, pmevcntr" #n "_el0" : "=r"(value)); break;
#define READ_FIVE(a, b, c, d, e) READ_PIC(a) READ_PIC(b) READ_PIC(c) READ_PIC(d) READ_PIC(e)

static inline int64_t read_native_pic(uint32_t pic, unsigned width) {
	uint64_t value;
	switch (pic) {
	READ_FIVE(0, 1, 2, 3, 4) READ_FIVE(5, 6, 7, 8, 9) READ_FIVE(10, 11, 12, 13, 14) READ_FIVE(15, 16, 17, 18, 19)
	READ_FIVE(20, 21, 22, 23, 24) READ_FIVE(25, 26, 27, 28, 29) READ_PIC(30)
	default:
		__asm__ volatile("mrs %0, pmccntr_el0" : "=r"(value));
	}
	return extend_sign(value, width);
}
// clang-format on

static inline uint64_t read_native_cycles(void) {
	uint64_t cycles;
	__asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(cycles) : : "memory");
	return cycles;
}

#endif

/* This processor's; NULL where it has none. They give the truth only in the thread that is counted. */
static inline const struct user_instructions *native_instructions(void) {
#if defined(__x86_64__) || defined(__aarch64__)
	static const struct user_instructions native = {
		can_read_native, read_native_pic, read_native_cycles, USUAL_WIDTH, MAY_HAVE_SHORT_CLOCK,
	};
	return &native;
#else
	return NULL;
#endif
}

/* The kernel writes a thread's pages only on that thread's CPU, so holding the compiler back is enough. */
static ALWAYS_INLINE uint32_t user_page_sequence(user_page *page) {
	atomic_signal_fence(memory_order_seq_cst);
	uint32_t sequence = page->lock;
	atomic_signal_fence(memory_order_seq_cst);
	return sequence;
}

static ALWAYS_INLINE bool user_page_has_changed(user_page *page, uint32_t sequence) {
	atomic_signal_fence(memory_order_seq_cst);
	return UNLIKELY(page->lock != sequence);
}

/* With `time_offset` added, the time since the page was written. */
static ALWAYS_INLINE uint64_t user_page_clock_ns(user_page *page, const struct user_instructions *instructions) {
	uint64_t cycles = instructions->read_cycles();
	if (instructions->may_have_short_clock && page->cap_user_time_short)
		cycles = page->time_cycles + ((cycles - page->time_cycles) & page->time_mask);
	unsigned shift = page->time_shift % 64U;
	uint64_t multiplier = page->time_mult;
#if defined(__SIZEOF_INT128__)
	return (uint64_t)((unsigned __int128)cycles * multiplier >> shift);
#else
	return (cycles >> shift) * multiplier + ((cycles & low_bits(shift)) * multiplier >> shift);
#endif
}

/* The number of the PIC plus 1, or 0. Volatile, since the PIC that is read must be the one that was checked. */
static ALWAYS_INLINE uint32_t user_page_index(user_page *page) {
	return *(const volatile uint32_t *)&page->index;
}

/* The width of the event's PIC; 0 while it has none, or if it cannot be read from here. */
static inline unsigned user_page_width(user_page *page, const struct user_instructions *instructions) {
	uint32_t index = user_page_index(page);
	unsigned width = page->pmc_width;
	return page->cap_user_rdpmc && index && width <= 64 && instructions->can_read(index - 1) ? width : 0;
}

/* Needs a width that user_page_width() has given at some time. Fails while the event is off its PIC. */
static ALWAYS_INLINE bool user_page_count(user_page *page, const struct user_instructions *instructions, unsigned width,
                                          uint64_t *count) {
	uint32_t pic;
	if (UNLIKELY(__builtin_sub_overflow(user_page_index(page), 1U, &pic)))
		return false;
	*count = (uint64_t)instructions->read_pic(pic, width);
	*count += (uint64_t)page->offset;
	return true;
}

/* Fails while the group is off its PICs, and wherever the kernel withholds the PICs or its clock. */
bool user_pages_read(user_page *const *pages, size_t n_members, const struct user_instructions *instructions,
                     struct perf_group_values *values);
