/* The truth: one event follows the CPU's real page faults, and every other one follows the clock. */
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "tests/model/model.h"

#define FAULT_CODE 0x45
#define P5_FAULT_CODE 0x02

void events_open(struct cpu *cpu) {
	for (unsigned i = 0; i < ARRAY_SIZE(cpu->fault_fds); i++) {
		struct perf_event_attr attr = {
			.size = sizeof(attr),
			.type = PERF_TYPE_SOFTWARE,
			.config = PERF_COUNT_SW_PAGE_FAULTS,
			.exclude_kernel = BIT(i) == USER,
			.exclude_user = BIT(i) == KERNEL,
		};
		cpu->fault_fds[i] = (int)syscall(SYS_perf_event_open, &attr, -1, cpu->number, -1, PERF_FLAG_FD_CLOEXEC);
	}
}

static const struct known_rate *set_rate(const struct source *source) {
	for (size_t i = 0; source->bank == BANK_CORE && i < machine.n_set_rates; i++)
		if (machine.set_rates[i].config == source->config)
			return &machine.set_rates[i];
	return NULL;
}

static bool follows_faults(const struct source *source) {
	if (set_rate(source))
		return false;
	uint64_t code = source->config & UINT64_C(0xf000000ff);
	return source->bank == BANK_CORE && code == (machine.processor->layout == &p5_layout ? P5_FAULT_CODE : FAULT_CODE);
}

static uint64_t page_faults(const struct cpu *cpu, unsigned modes) {
	uint64_t total = 0;
	FOR_EACH_BIT (i, modes) {
		uint64_t count;
		if (cpu->fault_fds[i] >= 0 && read(cpu->fault_fds[i], &count, sizeof(count)) == sizeof(count))
			total += count;
	}
	return total;
}

static unsigned full_rate(const struct source *source) {
	const struct known_rate *chosen = set_rate(source);
	if (chosen)
		return chosen->per_us;
	for (const struct known_rate *known = machine.processor->rates; known->per_us; known++)
		if (source->bank == BANK_CORE && known->config == source->config)
			return known->per_us;
	/* Modulo a prime, every bit matters and neighbouring codes are far apart: a wrong event gives a wrong count. */
	uint64_t identity = (source->extra ? source->extra : source->config) % 251 + source->bank;
	return 100 + 4 * (unsigned)(identity * 29 % 251);
}

unsigned events_rate(const struct cpu *cpu, const struct source *source) {
	if (follows_faults(source))
		return 0;
	unsigned quarters = (source->modes & USER ? 3u : 0u) + (source->modes & KERNEL ? 1u : 0u);
	unsigned rate = full_rate(source) / 4 * quarters;
	return cpu->type == machine.processor->efficient_core ? rate / 2 : rate;
}

uint64_t events_total(const struct cpu *cpu, const struct source *source) {
	if (follows_faults(source))
		return page_faults(cpu, source->modes);
	return (monotonic_ns() - machine.start_ns) * events_rate(cpu, source) / NS_PER_US;
}
