/* A core PMU for one emulated x86-64 CPU. QEMU loads it as a library; qemu.py adds the calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Not a register of any processor: every rate is divided by what was last written here. */
#define PMU_MSR_SLOWDOWN 0x5c0de000

struct pmu_emulator {
	/* Since the start. One instruction takes 1 ns of the guest's time. */
	uint64_t (*instructions)(void);
	/* Asks for a call of pmu_wake() no later than this. */
	void (*wake_within)(uint64_t ns);
	/* Raises an NMI unless the APIC's performance entry is masked, and then masks the entry if told to. */
	void (*interrupt)(bool then_mask);
};

void pmu_attach(const struct pmu_emulator *emulator);
void pmu_wake(void);
/* Comes before the CPU's privilege level changes. */
void pmu_enter_level(int level);
/* Amends the answer of CPUID: EAX, EBX, ECX and EDX. */
void pmu_cpuid(uint32_t leaf, uint32_t answer[4]);

/* These fail for a register that is not the PMU's. */
bool pmu_read_msr(uint32_t number, uint64_t *value);
bool pmu_write_msr(uint32_t number, uint64_t value);
bool pmu_read_pmc(uint32_t index, uint64_t *value);
