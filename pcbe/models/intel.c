/* Intel's architectural performance monitoring, versions 1 to 6: general and fixed PICs, extra registers, hybrids. */
#include <inttypes.h>
#include <string.h>

#include "pcbe/models/intel_cores.h"

#define SELECT_EQUAL BIT(36)
#define SELECT_UMASK_HIGH (UINT64_C(0xff) << 40)

#define LEAF_FEATURES 0x07
#define LEAF_PERFMON 0x0a
#define LEAF_CORE_TYPE 0x1a
#define LEAF_PERFMON_EXTENDED 0x23
#define TSX_ALWAYS_ABORTS BIT(11)
#define TSX_CAN_BE_FORCED_TO_ABORT BIT(13)
#define IS_HYBRID BIT(15)
#define PERFORMANCE_CORE 0x40
#define EFFICIENT_CORE 0x20

/* Before version 6, the registers that follow these belong to something else. */
#define LEGACY_GENERAL_PICS UINT64_C(0xff)
#define KNOWN_FIXED_PICS UINT64_C(0x7f)
#define FIXED_REFERENCE_CYCLES 2

#define MSR_OFFCORE 0x1a6
#define MSR_OFFMODULE 0x3e0

/* In the order of their bits in CPUID. */
static const struct {
	enum perf_hw_id id;
	uint16_t select;
} architectural_events[] = {
	{PERF_COUNT_HW_CPU_CYCLES, 0x3c},     {PERF_COUNT_HW_INSTRUCTIONS, 0xc0},
	{PERF_COUNT_HW_BUS_CYCLES, 0x013c},   {PERF_COUNT_HW_CACHE_REFERENCES, 0x4f2e},
	{PERF_COUNT_HW_CACHE_MISSES, 0x412e}, {PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 0xc4},
	{PERF_COUNT_HW_BRANCH_MISSES, 0xc5},
};

struct intel_traits {
	unsigned version;
	uint64_t general_pics, fixed_pics;
	unsigned general_width, fixed_width;
	uint64_t events; /* bit n: it has architectural_events[n] */
	bool any_thread, wide_umask, equal;
};

static int complete_fixed_only(struct encoding *encoding, struct refusal *refusal) {
	const struct pmu *pmu = encoding->pmu;
	unsigned index = (unsigned)((encoding->config[0] & SELECT_UMASK) >> 8) - 1;
	if (select_is_metric(encoding->config[0]))
		return refuse(refusal, NOT_SUPPORTED,
		              "it is a share in the top-down metrics register, which is of use only to whoever resets it with "
		              "the slots at each read, as the kernel does; use the perf back end, or count slots beside "
		              "events such as uops_retired.slots and topdown.backend_bound_slots");
	if (index >= PIC_LIMIT - FIXED_PIC_BASE || !(pmu->pics & BIT(FIXED_PIC_BASE + index)))
		return refuse(refusal, PIC_NOT_CAPABLE,
		              "event 0 with umask=%#x stands for a fixed PIC that the %s PMU does not show here; choose "
		              "another event, or use the perf back end",
		              index + 1, pmu->name);
	if (encoding->config[0] & ~(SELECT_UMASK | SELECT_ANY_THREAD))
		return refuse(refusal, INVALID_ATTRIBUTE,
		              "only fixed PIC %u counts this event, and it has no cmask, edge, inv or pc; leave them out",
		              index);
	encoding->pics = BIT(FIXED_PIC_BASE + index);
	return 0;
}

static int complete_extras(struct encoding *encoding, struct refusal *refusal) {
	const struct pmu_model *model = encoding->pmu->model;
	uint64_t event = encoding->config[0] & (SELECT_EVENT | SELECT_UMASK), value = encoding->config[1];
	if (model->load_latency_event && event == model->load_latency_event)
		return refuse(refusal, NOT_SUPPORTED,
		              "load latency needs PEBS, which only the kernel can set up; use the perf back end");
	unsigned used = layout_extras_of(encoding->pmu, event);
	if (!used && value)
		return refuse(refusal, INVALID_ATTRIBUTE,
		              "event %#" PRIx64 " reads no extra register, so %#" PRIx64 " would have no effect; leave out "
		              "offcore_rsp, offmodule_rsp, frontend and ldlat",
		              event, value);
	if (!used)
		return 0;
	const struct extra_register *named = &model->extras[next_bit(used, 0)];
	if (!value)
		return refuse(refusal, INVALID_ATTRIBUTE, "event %#" PRIx64 " counts nothing without a filter; add %s=N", event,
		              named->attribute);
	for (unsigned extra = 0; extra < model->n_extras; extra++)
		if (!strcmp(model->extras[extra].attribute, named->attribute) && !(value & ~model->extras[extra].valid))
			encoding->extras |= 1U << extra;
	if (named->pics) {
		encoding->extras &= used;
		encoding->pics &= named->pics;
	}
	if (!encoding->extras)
		return refuse(refusal, ATTRIBUTE_OUT_OF_RANGE,
		              "%s=%#" PRIx64 " sets a bit that is reserved on this processor; use only the bits of %#" PRIx64,
		              named->attribute, value, named->valid);
	return 0;
}

static int complete_intel(struct encoding *encoding, struct refusal *refusal) {
	uint64_t *select = &encoding->config[0];
	if (*select & SELECT_ANY_THREAD)
		encoding->flags |= ENCODING_WIDE;
	FOR_EACH_BIT (index, KNOWN_FIXED_PICS) {
		uint64_t equivalent = layout_fixed_equivalent(index), fixed = encoding->pmu->pics & BIT(FIXED_PIC_BASE + index);
		/* Every core has instructions and cycles. The later codes mean this only on a core that has the fixed PIC. */
		if (!equivalent || (!fixed && index > FIXED_SLOTS))
			continue;
		/* The watchdog often holds the fixed PIC, so a general one must be able to stand in. */
		if ((*select & (SELECT_EVENT | SELECT_UMASK)) == FIXED_ONLY_EVENT(index))
			*select = (*select & ~SELECT_UMASK) | equivalent;
		if ((*select & ~SELECT_ANY_THREAD) == equivalent)
			encoding->pics |= fixed;
	}
	int r = complete_extras(encoding, refusal);
	return r < 0 || *select & SELECT_EVENT ? r : complete_fixed_only(encoding, refusal);
}

static bool is_hybrid(const struct machine *machine) {
	return machine_cpuid(machine, machine->first, LEAF_FEATURES, 0).edx & IS_HYBRID;
}

static struct intel_traits read_traits(const struct machine *machine, const struct intel_core *core, unsigned cpu) {
	struct cpuid_leaf perfmon = machine_cpuid(machine, cpu, LEAF_PERFMON, 0);
	unsigned version = bit_range(perfmon.eax, 7, 0);
	struct intel_traits traits = {
		.version = version,
		.general_pics = low_bits(bit_range(perfmon.eax, 15, 8)),
		.fixed_pics = (version >= 2 ? low_bits(bit_range(perfmon.edx, 4, 0)) : 0) | (version >= 5 ? perfmon.ecx : 0),
		.general_width = bit_range(perfmon.eax, 23, 16),
		.fixed_width = bit_range(perfmon.edx, 12, 5),
		.events = low_bits(bit_range(perfmon.eax, 31, 24)) & ~(uint64_t)perfmon.ebx,
		.any_thread = version >= 3 && !(version >= 5 && perfmon.edx & BIT(15)),
	};
	/* On Alder Lake this leaf shows what both core types have. A P-core has two general PICs and a fixed one more. */
	if (is_hybrid(machine) && core->version == 5 && count_bits(traits.general_pics) + 2 == core->n_general) {
		traits.general_pics = low_bits(core->n_general);
		traits.fixed_pics |= core->fixed_pics;
	}
	if (machine_cpuid(machine, cpu, LEAF_FEATURES, 1).eax & BIT(8)) {
		struct cpuid_leaf extended = machine_cpuid(machine, cpu, LEAF_PERFMON_EXTENDED, 0);
		traits.wide_umask = extended.ebx & BIT(0);
		traits.equal = extended.ebx & BIT(1);
		if (extended.eax & BIT(1)) {
			struct cpuid_leaf pics = machine_cpuid(machine, cpu, LEAF_PERFMON_EXTENDED, 1);
			traits.general_pics = pics.eax;
			traits.fixed_pics = pics.ebx;
		}
	}
	/* With this erratum, a transaction corrupts PIC 3. */
	uint32_t features = machine_cpuid(machine, cpu, LEAF_FEATURES, 0).edx;
	if (features & TSX_CAN_BE_FORCED_TO_ABORT && !(features & TSX_ALWAYS_ABORTS))
		traits.general_pics &= ~BIT(3);
	return traits;
}

static struct intel_traits typical_traits(const struct intel_core *core) {
	unsigned width = core->n_general > 2 ? 48 : 40;
	return (struct intel_traits){
		.version = core->version,
		.general_pics = low_bits(core->n_general),
		.fixed_pics = core->fixed_pics,
		.general_width = width,
		.fixed_width = width,
		.events = UINT64_MAX,
		.any_thread = core->version == 3 || core->version == 4,
		.wide_umask = core->version >= 6,
		.equal = core->version >= 6,
	};
}

static struct extra_register offmodule_register(const struct offmodule *offmodule, unsigned index) {
	struct extra_register extra = {
		.address = MSR_OFFMODULE + index,
		.valid = offmodule->valid,
		.attribute = "offmodule_rsp",
		.pics = offmodule->tied_to_pics ? 1U << index : 0,
	};
	for (size_t i = 0; i < ARRAY_SIZE(offmodule->codes) && offmodule->codes[i]; i++)
		extra.events[i] = (uint16_t)(offmodule->codes[i] | 0x100U << index);
	return extra;
}

static void add_extras(struct pmu_model *model, const struct intel_core *core) {
	for (unsigned i = 0; i < ARRAY_SIZE(core->offcore_events) && core->offcore_events[i]; i++)
		model->extras[model->n_extras++] = (struct extra_register){
			MSR_OFFCORE + i, core->offcore_valid[i], "offcore_rsp", {core->offcore_events[i]}, 0};
	for (unsigned i = 0; core->offmodule && i < N_OFFMODULE_REGISTERS; i++)
		model->extras[model->n_extras++] = offmodule_register(core->offmodule, i);
	if (core->frontend)
		model->extras[model->n_extras++] = *core->frontend;
	model->load_latency_event = core->load_latency_event;
}

static bool is_sane_width(unsigned width) {
	return width >= 32 && width <= 64;
}

static int add_core(const struct machine *machine, const char *name, const struct intel_core *core,
                    const struct cpu_list *cpus, struct pmu_list *pmus) {
	static const char *const layouts[] = {"Intel architectural v1", "Intel architectural v2", "Intel architectural v3",
	                                      "Intel architectural v4", "Intel architectural v5", "Intel architectural v6"};
	unsigned cpu = cpu_list_next(cpus, machine->first);
	if (cpu == CPU_LIMIT)
		return 0;
	struct intel_traits traits = machine->cpuid ? read_traits(machine, core, cpu) : typical_traits(core);
	bool v6 = traits.version >= 6;
	uint64_t general = traits.general_pics & (v6 ? GENERAL_PICS : LEGACY_GENERAL_PICS);
	uint64_t fixed = is_sane_width(traits.fixed_width) ? traits.fixed_pics & KNOWN_FIXED_PICS : 0;
	if (!traits.version || !general || !is_sane_width(traits.general_width))
		return 0;
	struct pmu_plan plan = {
		.name = name,
		.kind = PMU_CORE,
		.pics = general | fixed << FIXED_PIC_BASE,
		.general_width = traits.general_width,
		.fixed_width = fixed ? traits.fixed_width : 0,
		.formats = {{"event", 0, SELECT_EVENT},
	                {"umask", 0, SELECT_UMASK | (traits.wide_umask ? SELECT_UMASK_HIGH : 0)},
	                {"edge", 0, SELECT_EDGE},
	                {"pc", 0, traits.version < 3 ? SELECT_PIN : 0},
	                {"any", 0, traits.any_thread ? SELECT_ANY_THREAD : 0},
	                {"inv", 0, SELECT_INVERT},
	                {"cmask", 0, SELECT_CMASK},
	                {"eq", 0, traits.equal ? SELECT_EQUAL : 0},
	                {"offcore_rsp", 1, core->offcore_events[0] ? UINT64_MAX : 0},
	                {"offmodule_rsp", 1, core->offmodule ? UINT64_MAX : 0},
	                {"ldlat", 1, core->load_latency_event ? 0xffff : 0},
	                {"frontend", 1, core->frontend ? 0xffffff : 0}},
		.model.name = layouts[min_u64(traits.version, ARRAY_SIZE(layouts)) - 1],
		.model.selects = {v6 ? 0x1901 : 0x186, v6 ? 4 : 1},
		.model.counters = {v6 ? 0x1900 : 0xc1, v6 ? 4 : 1},
		.model.fixed_counters = {v6 ? 0x1980 : 0x309, v6 ? 4 : 1},
		.model.fixed_control = 0x38d,
		.model.global_control = traits.version >= 2 ? 0x38f : 0,
		.model.complete = complete_intel,
	};
	for (size_t i = 0; i < ARRAY_SIZE(architectural_events); i++)
		if (traits.events & BIT(i))
			plan.model.generic[architectural_events[i].id] = architectural_events[i].select;
	if (fixed & BIT(FIXED_REFERENCE_CYCLES))
		plan.model.generic[PERF_COUNT_HW_REF_CPU_CYCLES] = FIXED_ONLY_EVENT(FIXED_REFERENCE_CYCLES);
	if (core->topdown)
		memcpy(plan.model.topdown, core->topdown, sizeof(plan.model.topdown));
	add_extras(&plan.model, core);
	return plan_add_pmu(&plan, cpus, pmus) ? 0 : -ENOMEM;
}

static unsigned core_type(const struct machine *machine, unsigned cpu) {
	return bit_range(machine_cpuid(machine, cpu, LEAF_CORE_TYPE, 0).eax, 31, 24);
}

static struct cpu_list cpus_of_type(const struct machine *machine, unsigned type) {
	struct cpu_list cpus = {0};
	FOR_EACH_CPU (cpu, &machine->known)
		if (!machine->cpuid || core_type(machine, cpu) == type)
			cpu_list_add(&cpus, cpu);
	return cpus;
}

int intel_add_pmus(const struct machine *machine, struct pmu_list *pmus) {
	bool netburst = machine->family == 15;
	if (!machine->cpuid && (machine->lineage & (ANY_P5 | ANY_P6) || netburst))
		return 0;
	struct intel_cores cores = intel_cores_of(machine);
	if (machine->cpuid ? !is_hybrid(machine) : !cores.efficient) {
		/* Some parts of a hybrid model have one type of core alone. */
		bool efficient = cores.efficient && core_type(machine, machine->first) == EFFICIENT_CORE;
		return add_core(machine, "cpu", efficient ? cores.efficient : cores.main, machine->cpus, pmus);
	}
	struct cpu_list cpus = cpus_of_type(machine, PERFORMANCE_CORE);
	int r = add_core(machine, "cpu_core", cores.main, &cpus, pmus);
	cpus = cpus_of_type(machine, EFFICIENT_CORE);
	return r < 0 ? r : add_core(machine, "cpu_atom", cores.efficient ? cores.efficient : cores.main, &cpus, pmus);
}
