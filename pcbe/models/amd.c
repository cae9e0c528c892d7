/* AMD from K8 to Zen: the core, the last-level cache, and the northbridge or data fabric. */
#include "pcbe/models/families.h"

#define FAMILY_K8 0x0f
#define FAMILY_10H 0x10
#define FAMILY_15H 0x15
#define FAMILY_16H 0x16
#define FAMILY_ZEN 0x17
#define FAMILY_ZEN3 0x19

#define PIC_WIDTH 48
#define EVENT_HIGH UINT64_C(0xf00000000)
#define PAIRED_CODE 0x003
#define MERGE_CODE 0xfff
#define EVEN_PICS UINT64_C(0x55555555)
/* The registers that follow the last of these belong to something else. */
#define CORE_PICS_MAX 6
#define FABRIC_PICS_MAX 16

#define L3_ZEN_SLICES (UINT64_C(0xf) << 48)
#define L3_ZEN_THREADS (UINT64_C(0xff) << 56)
#define L3_CORE_ID (UINT64_C(0x7) << 42)
#define L3_ALL_SLICES BIT(46)
#define L3_ALL_CORES BIT(47)
#define L3_SLICE_ID (UINT64_C(0x7) << 48)
#define L3_THREADS (UINT64_C(0x3) << 56)

#define LEAF_FEATURES 0x80000001
#define LEAF_SIZES 0x80000008
#define LEAF_CACHES 0x8000001d
#define LEAF_TOPOLOGY 0x8000001e
#define LEAF_PERFMON 0x80000022
#define HAS_TOPOLOGY BIT(22)
#define HAS_CORE_EXTENSION BIT(23)
#define HAS_FABRIC_PICS BIT(24)
#define HAS_CACHE_PICS BIT(28)

struct amd_traits {
	uint32_t features; /* ECX of LEAF_FEATURES */
	bool perfmon_v2;
	unsigned n_core_pics;   /* under PerfMonV2 */
	unsigned n_fabric_pics; /* likewise */
};

static unsigned event_code(const struct encoding *encoding) {
	return (unsigned)((encoding->config[0] & SELECT_EVENT) | (encoding->config[0] & EVENT_HIGH) >> 24);
}

static bool is_northbridge_event(const struct encoding *encoding) {
	return (event_code(encoding) & 0xe0) == 0xe0;
}

/* The package has one set of northbridge counters behind all its cores' PICs, so one core must do all such counting. */
static int complete_k8(struct encoding *encoding, struct refusal *refusal UNUSED) {
	if (is_northbridge_event(encoding))
		encoding->flags |= ENCODING_WIDE | ENCODING_PER_DOMAIN;
	return 0;
}

static int complete_16h(struct encoding *encoding, struct refusal *refusal) {
	if (is_northbridge_event(encoding))
		return refuse(refusal, PIC_NOT_CAPABLE, "event %#x belongs to the northbridge; count it as amd_nb/event=%#x/",
		              event_code(encoding), event_code(encoding));
	return 0;
}

static uint64_t pics_of_15h(unsigned code, uint64_t umask) {
	switch (code) {
	case 0x000:
		return umask & 0x0f && umask & 0xf0 ? 0x08 : 0x38;
	case 0x004:
		return count_bits(umask) > 1 ? 0x08 : 0x38;
	case 0x031:
		return count_bits(umask) > 1 ? 0 : 0x07;
	case 0x003:
	case 0x00b:
	case 0x00d:
	case 0x02d:
		return 0x08;
	case 0x023:
	case 0x043:
	case 0x045:
	case 0x046:
	case 0x054:
	case 0x055:
		return 0x07;
	case 0x02e:
		return 0x09;
	case 0x1c0:
		return 0x38;
	case 0x08f:
	case 0x187:
	case 0x188:
		return 0x01;
	case 0x0db ... 0x0df:
	case 0x1d6:
	case 0x1d8:
		return 0x3f;
	default: {
		static const uint8_t by_unit[16] = {0x38, 0x38, 0x3f, 0x3f, 0x3f, 0x3f, 0x07,
		                                    0x07, 0x07, 0x07, 0,    0,    0x3f, 0x07};
		return by_unit[code >> 4 & 0xf];
	}
	}
}

static int complete_15h(struct encoding *encoding, struct refusal *refusal) {
	encoding->pics &= pics_of_15h(event_code(encoding), (encoding->config[0] & SELECT_UMASK) >> 8);
	return complete_16h(encoding, refusal);
}

static int complete_zen(struct encoding *encoding, struct refusal *refusal) {
	if (event_code(encoding) == MERGE_CODE)
		return refuse(refusal, INVALID_EVENT,
		              "event %#x counts nothing by itself; ask for event %#x, and cpcd adds it on the next PIC",
		              MERGE_CODE, PAIRED_CODE);
	if (event_code(encoding) == PAIRED_CODE) {
		encoding->flags |= ENCODING_PAIRED;
		encoding->pics &= EVEN_PICS & encoding->pmu->pics >> 1;
	}
	return 0;
}

/* An empty slice or thread field would count nothing, so it stands for all. */
static int complete_zen_l3(struct encoding *encoding, struct refusal *refusal UNUSED) {
	uint64_t *select = &encoding->config[0];
	*select |= (*select & L3_ZEN_SLICES ? 0 : L3_ZEN_SLICES) | (*select & L3_ZEN_THREADS ? 0 : L3_ZEN_THREADS);
	return 0;
}

/* As in Linux, only a request with a thread mask can mean core 0 or slice 0 alone. */
static int complete_zen3_l3(struct encoding *encoding, struct refusal *refusal UNUSED) {
	uint64_t *select = &encoding->config[0];
	if (!(*select & L3_THREADS))
		*select |= L3_THREADS | (*select & L3_CORE_ID ? 0 : L3_ALL_CORES) | (*select & L3_SLICE_ID ? 0 : L3_ALL_SLICES);
	return 0;
}

static struct amd_traits read_traits(const struct machine *machine) {
	struct cpuid_leaf perfmon = machine_cpuid(machine, machine->first, LEAF_PERFMON, 0);
	return (struct amd_traits){
		.features = machine_cpuid(machine, machine->first, LEAF_FEATURES, 0).ecx,
		.perfmon_v2 = perfmon.eax & 1,
		.n_core_pics = bit_range(perfmon.ebx, 3, 0),
		.n_fabric_pics = bit_range(perfmon.ebx, 15, 10),
	};
}

static struct amd_traits typical_traits(const struct machine *machine) {
	unsigned family = machine->family;
	return (struct amd_traits){
		.features = (family == FAMILY_15H || family >= FAMILY_ZEN ? HAS_CORE_EXTENSION : 0) |
	                (family >= FAMILY_15H ? HAS_FABRIC_PICS : 0) | (family >= FAMILY_16H ? HAS_CACHE_PICS : 0),
		.perfmon_v2 = machine->lineage & (LINEAGE_ZEN4 | LINEAGE_ZEN5),
		.n_core_pics = CORE_PICS_MAX,
		.n_fabric_pics = FABRIC_PICS_MAX,
	};
}

static bool has_topology(const struct machine *machine, unsigned cpu) {
	return machine_cpuid(machine, cpu, LEAF_FEATURES, 0).ecx & HAS_TOPOLOGY;
}

static uint32_t apic_id(const struct machine *machine, unsigned cpu) {
	if (has_topology(machine, cpu))
		return machine_cpuid(machine, cpu, LEAF_TOPOLOGY, 0).eax;
	return bit_range(machine_cpuid(machine, cpu, 1, 0).ebx, 31, 24);
}

static unsigned bits_to_hold(unsigned largest) {
	return largest ? 32 - (unsigned)__builtin_clz(largest) : 0;
}

static uint32_t package_id(const struct machine *machine, unsigned cpu) {
	uint32_t sizes = machine_cpuid(machine, cpu, LEAF_SIZES, 0).ecx;
	unsigned core_bits = bit_range(sizes, 15, 12);
	return apic_id(machine, cpu) >> (core_bits ? core_bits : bits_to_hold(bit_range(sizes, 7, 0)));
}

static uint32_t node_id(const struct machine *machine, unsigned cpu) {
	if (!has_topology(machine, cpu))
		return package_id(machine, cpu);
	return bit_range(machine_cpuid(machine, cpu, LEAF_TOPOLOGY, 0).ecx, 7, 0);
}

static uint32_t last_cache_id(const struct machine *machine, unsigned cpu) {
	/* The first Zen numbers its core complexes in eights, however many threads each has. */
	if (machine->family == FAMILY_ZEN && machine->model < 0x20)
		return apic_id(machine, cpu) >> 3;
	uint32_t last = 0;
	for (uint32_t index = 0; index < 8; index++) {
		uint32_t cache = machine_cpuid(machine, cpu, LEAF_CACHES, index).eax;
		if (!bit_range(cache, 4, 0))
			break;
		last = cache;
	}
	return last ? apic_id(machine, cpu) >> bits_to_hold(bit_range(last, 25, 14)) : node_id(machine, cpu);
}

/* The lowest CPU of each domain reads it. A CPU that does not answer joins its neighbour, so that nothing doubles. */
static int assign_domains(const struct machine *machine, struct pmu *pmu,
                          uint32_t (*domain_id)(const struct machine *, unsigned)) {
	if (!pmu)
		return -ENOMEM;
	unsigned limit = cpu_list_limit(machine->cpus);
	struct domain {
		uint32_t id;
		uint16_t reader;
	} *domains = calloc(limit, sizeof(*domains));
	if (!domains || !(pmu->domain_cpu = calloc(limit, sizeof(*pmu->domain_cpu)))) {
		free(domains);
		return -ENOMEM;
	}
	size_t n_domains = 0;
	uint16_t reader = (uint16_t)machine->first;
	FOR_EACH_CPU (cpu, machine->cpus) {
		if (machine->cpuid && cpu_list_has(&machine->known, cpu)) {
			uint32_t id = domain_id(machine, cpu);
			size_t i = 0;
			while (i < n_domains && domains[i].id != id)
				i++;
			if (i == n_domains)
				domains[n_domains++] = (struct domain){id, (uint16_t)cpu};
			reader = domains[i].reader;
		}
		pmu->domain_cpu[cpu] = reader;
	}
	free(domains);
	return 0;
}

static int add_core(const struct machine *machine, const struct amd_traits *traits, struct pmu_list *pmus) {
	unsigned family = machine->family;
	struct pmu_plan plan = {
		.name = "cpu",
		.kind = PMU_CORE,
		.pics = low_bits(4),
		.general_width = PIC_WIDTH,
		.formats = {{"event", 0, SELECT_EVENT | (family >= FAMILY_10H ? EVENT_HIGH : 0)},
	                {"umask", 0, SELECT_UMASK},
	                {"edge", 0, SELECT_EDGE},
	                {"pc", 0, family <= FAMILY_10H ? SELECT_PIN : 0},
	                {"inv", 0, SELECT_INVERT},
	                {"cmask", 0, SELECT_CMASK}},
		.model.name = "AMD legacy",
		.model.selects = {0xc0010000, 1},
		.model.counters = {0xc0010004, 1},
		.model.generic =
			{
				[PERF_COUNT_HW_CPU_CYCLES] = 0x76,
				[PERF_COUNT_HW_INSTRUCTIONS] = 0xc0,
				[PERF_COUNT_HW_CACHE_REFERENCES] = family >= FAMILY_ZEN ? 0xff60 : 0x077d,
				[PERF_COUNT_HW_CACHE_MISSES] = family >= FAMILY_ZEN ? 0x0964 : 0x077e,
				[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = 0xc2,
				[PERF_COUNT_HW_BRANCH_MISSES] = 0xc3,
			},
		.model.complete = family >= FAMILY_ZEN   ? complete_zen
	                      : family == FAMILY_16H ? complete_16h
	                      : family == FAMILY_15H ? complete_15h
	                                             : complete_k8,
	};
	if (traits->features & HAS_CORE_EXTENSION || traits->perfmon_v2) {
		plan.pics = low_bits(CORE_PICS_MAX);
		plan.model.name = "AMD core extension";
		plan.model.selects = (struct register_row){0xc0010200, 2};
		plan.model.counters = (struct register_row){0xc0010201, 2};
	}
	if (traits->perfmon_v2) {
		plan.pics &= low_bits(traits->n_core_pics);
		plan.model.name = "AMD PerfMonV2";
		plan.model.global_control = 0xc0000301;
	}
	if (!plan.pics)
		return 0;
	struct pmu *pmu = plan_add_pmu(&plan, machine->cpus, pmus);
	if (family < FAMILY_15H)
		return assign_domains(machine, pmu, package_id);
	return pmu ? 0 : -ENOMEM;
}

static int add_cache(const struct machine *machine, struct pmu_list *pmus) {
	bool zen = machine->family >= FAMILY_ZEN, zen3 = machine->family >= FAMILY_ZEN3;
	struct pmu_plan plan = {
		.name = zen ? "amd_l3" : "amd_l2",
		.kind = PMU_L3,
		.pics = low_bits(zen ? 6 : 4),
		.general_width = PIC_WIDTH,
		.formats = {{"event", 0, SELECT_EVENT | (zen ? 0 : EVENT_HIGH)},
	                {"umask", 0, SELECT_UMASK},
	                {"coreid", 0, zen3 ? L3_CORE_ID : 0},
	                {"enallslices", 0, zen3 ? L3_ALL_SLICES : 0},
	                {"enallcores", 0, zen3 ? L3_ALL_CORES : 0},
	                {"sliceid", 0, zen3 ? L3_SLICE_ID : 0},
	                {"slicemask", 0, zen && !zen3 ? L3_ZEN_SLICES : 0},
	                {"threadmask", 0,
	                 zen3  ? L3_THREADS
	                 : zen ? L3_ZEN_THREADS
	                       : 0}},
		.model.name = zen ? "AMD L3" : "AMD L2",
		.model.style = CONTROL_MODELESS,
		.model.selects = {0xc0010230, 2},
		.model.counters = {0xc0010231, 2},
		.model.complete = zen3  ? complete_zen3_l3
	                      : zen ? complete_zen_l3
	                            : NULL,
	};
	return assign_domains(machine, plan_add_pmu(&plan, &machine->known, pmus), last_cache_id);
}

static int add_fabric(const struct machine *machine, const struct amd_traits *traits, struct pmu_list *pmus) {
	bool zen = machine->family >= FAMILY_ZEN, v2 = traits->perfmon_v2;
	uint64_t event_high = v2 ? UINT64_C(0x3f) << 32 : zen ? EVENT_HIGH | UINT64_C(0x3) << 59 : EVENT_HIGH;
	struct pmu_plan plan = {
		.name = zen ? "amd_df" : "amd_nb",
		.kind = PMU_FABRIC,
		.pics = v2 ? low_bits(traits->n_fabric_pics) & low_bits(FABRIC_PICS_MAX) : low_bits(4),
		.general_width = PIC_WIDTH,
		.formats = {{"event", 0, SELECT_EVENT | event_high}, {"umask", 0, SELECT_UMASK | (v2 ? 0xf000000 : 0)}},
		.model.name = zen ? "AMD data fabric" : "AMD northbridge",
		.model.style = CONTROL_MODELESS,
		.model.selects = {0xc0010240, 2},
		.model.counters = {0xc0010241, 2},
	};
	return plan.pics ? assign_domains(machine, plan_add_pmu(&plan, &machine->known, pmus), node_id) : 0;
}

int amd_add_pmus(const struct machine *machine, struct pmu_list *pmus) {
	if (machine->family < FAMILY_K8)
		return 0;
	struct amd_traits traits = machine->cpuid ? read_traits(machine) : typical_traits(machine);
	int r = add_core(machine, &traits, pmus);
	if (r == 0 && traits.features & HAS_CACHE_PICS)
		r = add_cache(machine, pmus);
	if (r == 0 && traits.features & HAS_FABRIC_PICS)
		r = add_fabric(machine, &traits, pmus);
	return r;
}
