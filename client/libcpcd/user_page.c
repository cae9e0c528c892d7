#include "client/libcpcd/user_page.h"

#if defined(__x86_64__)

static bool read_native_pic(uint32_t pic, uint64_t *value) {
	/* Intel's top-down metrics register holds fractions, which only the kernel turns into counts. */
	if (pic & BIT(29))
		return false;
	uint32_t low, high;
	__asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(pic));
	*value = (uint64_t)high << 32 | low;
	return true;
}

static uint64_t read_native_cycles(void) {
	return __builtin_ia32_rdtsc();
}

#elif defined(__aarch64__)

#define CYCLE_PIC 31

/* Each PIC has its own register name, which must be part of the instruction. */
// clang-format off
#define READ_PIC(n) case n: __asm__ volatile("mrs %0, pmevcntr" #n "_el0" : "=r"(*value)); return true;
#define READ_FIVE(a, b, c, d, e) READ_PIC(a) READ_PIC(b) READ_PIC(c) READ_PIC(d) READ_PIC(e)

static bool read_native_pic(uint32_t pic, uint64_t *value) {
	switch (pic) {
	READ_FIVE(0, 1, 2, 3, 4) READ_FIVE(5, 6, 7, 8, 9) READ_FIVE(10, 11, 12, 13, 14) READ_FIVE(15, 16, 17, 18, 19)
	READ_FIVE(20, 21, 22, 23, 24) READ_FIVE(25, 26, 27, 28, 29) READ_PIC(30)
	case CYCLE_PIC:
		__asm__ volatile("mrs %0, pmccntr_el0" : "=r"(*value));
		return true;
	default:
		return false;
	}
}
// clang-format on

static uint64_t read_native_cycles(void) {
	uint64_t cycles;
	__asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(cycles) : : "memory");
	return cycles;
}

#endif

#if defined(__x86_64__) || defined(__aarch64__)
const struct user_instructions *const native_instructions =
	&(const struct user_instructions){read_native_pic, read_native_cycles};
#else
const struct user_instructions *const native_instructions = NULL;
#endif

/* The kernel writes a thread's pages only on that thread's CPU, so holding the compiler back is enough. */
static uint32_t read_sequence(user_page *page) {
	atomic_signal_fence(memory_order_seq_cst);
	uint32_t sequence = page->lock;
	atomic_signal_fence(memory_order_seq_cst);
	return sequence;
}

static uint64_t ns_since_update(user_page *page, uint64_t cycles) {
	if (page->cap_user_time_short)
		cycles = page->time_cycles + ((cycles - page->time_cycles) & page->time_mask);
	unsigned shift = page->time_shift;
	uint64_t multiplier = page->time_mult;
	return page->time_offset + (cycles >> shift) * multiplier + ((cycles & low_bits(shift)) * multiplier >> shift);
}

static bool read_member(user_page *page, const struct user_instructions *instructions, uint64_t *count) {
	uint32_t sequence;
	do {
		sequence = read_sequence(page);
		uint32_t index = page->index;
		unsigned width = page->pmc_width;
		uint64_t raw;
		if (!page->cap_user_rdpmc || !index || width < 1 || width > 64 || !instructions->read_pic(index - 1, &raw))
			return false;
		uint64_t sign = BIT(width - 1);
		*count = (uint64_t)page->offset + (((raw & low_bits(width)) ^ sign) - sign);
	} while (read_sequence(page) != sequence);
	return true;
}

bool user_pages_read(user_page *const *pages, size_t n_members, const struct user_instructions *instructions,
                     struct perf_group_values *values) {
	user_page *leader = pages[0];
	uint32_t sequence;
	/* A group moves as one, so the leader's lock also says that all counts belong to the same times. */
	do {
		sequence = read_sequence(leader);
		if (!leader->cap_user_time)
			return false;
		for (size_t i = 0; i < n_members; i++)
			if (!read_member(pages[i], instructions, &values->counts[i]))
				return false;
		uint64_t elapsed_ns = ns_since_update(leader, instructions->read_cycles());
		values->enabled_ns = leader->time_enabled + elapsed_ns;
		values->running_ns = leader->time_running + elapsed_ns;
	} while (read_sequence(leader) != sequence);
	values->n_members = n_members;
	return true;
}
