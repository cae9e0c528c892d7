/* The CPUID leaves that tell of the processor, its counters and its topology. */
#include <string.h>

#include "tests/model/model.h"

enum {
	EAX,
	EBX,
	ECX,
	EDX,
};

#define EXTENDED 0x80000000u

static uint32_t flag(bool set, unsigned bit) {
	return (uint32_t)set << bit;
}

static uint32_t package_bits(void) {
	return (uint32_t)__builtin_ctz(machine.cpus_per_package);
}

static uint32_t signature(const struct processor *processor) {
	unsigned base_family = processor->family < 0xf ? processor->family : 0xf;
	return (processor->family - base_family) << 20 | (processor->model >> 4) << 16 | base_family << 8 |
	       (processor->model & 0xf) << 4 | processor->stepping;
}

static void vendor_leaf(uint32_t last_leaf, uint32_t out[4]) {
	const char *vendor = machine.processor->amd ? "AuthenticAMD" : "GenuineIntel";
	out[EAX] = last_leaf;
	memcpy(&out[EBX], vendor, 4);
	memcpy(&out[EDX], vendor + 4, 4);
	memcpy(&out[ECX], vendor + 8, 4);
}

static void feature_leaf(const struct cpu *cpu, uint32_t out[4]) {
	const struct processor *processor = machine.processor;
	bool mmx = processor->family > 5 || processor->model >= 4;
	out[EAX] = signature(processor);
	out[EBX] = (cpu->number & 0xff) << 24 | (machine.cpus_per_package & 0xff) << 16;
	out[ECX] = flag(!processor->amd && processor->version, 15); /* PERF_CAPABILITIES */
	out[ECX] |= flag(machine.is_virtual, 31);
	out[EDX] = flag(true, 4) | flag(true, 5) | flag(mmx, 23) | flag(true, 28); /* TSC, MSRs, MMX, several cores */
}

/* On a hybrid, this leaf shows only what both core types have. */
static void architectural_leaf(uint32_t out[4]) {
	const struct processor *processor = machine.processor;
	const struct core_type *type = processor->efficient_core ? processor->efficient_core : processor->core;
	if (processor->amd || !processor->version)
		return;
	out[EAX] = 7u << 24 | machine.width << 16 | type->general_pics << 8 | processor->version;
	out[ECX] = processor->version >= 5 ? type->fixed_pics : 0;
	out[EDX] = flag(processor->version >= 5, 15) | machine.width << 5 | (uint32_t)__builtin_ctz(~type->fixed_pics);
}

static void topology_leaf(const struct cpu *cpu, uint32_t level, uint32_t out[4]) {
	out[ECX] = level & 0xff;
	out[EDX] = cpu->number;
	if (level > 1)
		return;
	out[EAX] = level ? package_bits() : 0;
	out[EBX] = level ? machine.cpus_per_package : 1;
	out[ECX] |= (level + 1) << 8;
}

static void cache_leaf(uint32_t index, uint32_t out[4]) {
	static const uint32_t level_and_type[] = {0x21, 0x22, 0x43, 0x63};
	if (index < ARRAY_SIZE(level_and_type))
		out[EAX] = level_and_type[index] | (index == 3 ? machine.cpus_per_l3 - 1 : 0) << 14;
}

static void basic_leaf(const struct cpu *cpu, uint32_t leaf, uint32_t subleaf, uint32_t out[4]) {
	const struct processor *processor = machine.processor;
	switch (leaf) {
	case 0x00:
		vendor_leaf(processor->last_leaf, out);
		break;
	case 0x01:
		feature_leaf(cpu, out);
		break;
	case 0x02:
		out[EAX] = processor->amd ? 0 : 0x03020101; /* cache descriptors, which could pass for leaf 0xA */
		break;
	case 0x07:
		if (subleaf == 0) {
			out[EAX] = processor->efficient_core ? 1 : 0;
			out[EDX] = flag(processor->efficient_core, 15);
		} else if (subleaf == 1) {
			out[EAX] = flag(processor->last_leaf >= 0x23, 8);
		}
		break;
	case 0x0a:
		architectural_leaf(out);
		break;
	case 0x0b:
		if (processor->family != 0x15)
			topology_leaf(cpu, subleaf, out);
		break;
	case 0x1a:
		out[EAX] = cpu->type->hybrid_id << 24;
		break;
	case 0x23:
		if (subleaf == 0) {
			out[EAX] = 0x3;
			out[EBX] = processor->version >= 6 ? 0x3 : 0; /* the second unit mask, and the test for equality */
		} else if (subleaf == 1) {
			out[EAX] = (uint32_t)low_bits(cpu->type->general_pics);
			out[EBX] = cpu->type->fixed_pics;
		}
		break;
	default:
		break;
	}
}

static void amd_extended_leaf(const struct cpu *cpu, uint32_t leaf, uint32_t subleaf, uint32_t out[4]) {
	const struct processor *processor = machine.processor;
	bool extended_core = cpu->type->general_pics == 6;
	switch (leaf - EXTENDED) {
	case 0x01:
		out[EAX] = signature(processor);
		out[ECX] = flag(extended_core, 22) | flag(extended_core, 23) | flag(processor->fabric_pics, 24) |
		           flag(processor->l3_pics, 28);
		break;
	case 0x08: /* K8 leaves the width of the core number to be derived from the number of cores. */
		out[ECX] = (processor->family > 0xf ? package_bits() << 12 : 0) | ((machine.cpus_per_package - 1) & 0xff);
		break;
	case 0x1d:
		cache_leaf(subleaf, out);
		break;
	case 0x1e:
		out[EAX] = cpu->number;
		out[EBX] = cpu->number % machine.cpus_per_package & 0xff;
		out[ECX] = cpu->number / machine.cpus_per_package & 0xff;
		break;
	case 0x22:
		out[EAX] = 1;
		out[EBX] = processor->fabric_pics << 10 | cpu->type->general_pics;
		break;
	default:
		break;
	}
}

void cpuid_read(const struct cpu *cpu, uint32_t leaf, uint32_t subleaf, uint32_t out[4]) {
	const struct processor *processor = machine.processor;
	memset(out, 0, 4 * sizeof(*out));
	if (leaf > (leaf < EXTENDED ? processor->last_leaf : processor->last_extended_leaf)) {
		/* Past the last leaf AMD gives zeros, and Intel repeats its last basic leaf. */
		if (!processor->amd)
			basic_leaf(cpu, processor->last_leaf, subleaf, out);
	} else if (leaf < EXTENDED) {
		basic_leaf(cpu, leaf, subleaf, out);
	} else if (leaf == EXTENDED) {
		vendor_leaf(processor->last_extended_leaf, out);
	} else if (processor->amd) {
		amd_extended_leaf(cpu, leaf, subleaf, out);
	}
}
