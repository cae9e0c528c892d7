/* The layouts alone: limits and refusals, and CPUID answers that no register model gives. */
#include <criterion/criterion.h>
#include <string.h>

#include "pcbe/models/models.h"

#define FIXED(j) BIT(FIXED_PIC_BASE + (j))
#define K8 "AuthenticAMD-15-5-1"
#define BULLDOZER "AuthenticAMD-21-1-2"
#define ZEN3 "AuthenticAMD-25-1-1"
#define P6 "GenuineIntel-6-8-3"
#define SKYLAKE "GenuineIntel-6-55-4"
#define SILVERMONT "GenuineIntel-6-37-8"
#define SAPPHIRE_RAPIDS "GenuineIntel-6-8F-8"

static struct pmu_list pmus;

static void forget_pmus(void) {
	pmu_list_clear(&pmus);
}

TestSuite(models, .fini = forget_pmus);

static const struct pmu *typical(const char *processor) {
	forget_pmus();
	cr_assert(models_typical_pmus(processor, &pmus) == 0 && pmus.n_pmus, "%s", processor);
	return pmus.pmus[0];
}

Test(models, typical_pmus_have_perfs_names) {
	static const struct {
		const char *processor, *names[3];
	} cases[] = {
		{K8, {"cpu"}},
		{BULLDOZER, {"cpu", "amd_nb"}},
		{"AuthenticAMD-22-0-1", {"cpu", "amd_l2", "amd_nb"}},
		{"HygonGenuine-24-0-1", {"cpu", "amd_l3", "amd_df"}},
		{"GenuineIntel-6-97-2", {"cpu_core", "cpu_atom"}},
		{"GenuineIntel-15-2-7", {NULL}},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		forget_pmus();
		cr_assert_eq(models_typical_pmus(cases[i].processor, &pmus), 0);
		for (size_t j = 0; j < 3; j++)
			cr_assert(j < pmus.n_pmus ? cases[i].names[j] && !strcmp(pmus.pmus[j]->name, cases[i].names[j])
			                          : !cases[i].names[j],
			          "%s", cases[i].processor);
	}
	cr_assert_eq(models_typical_pmus("0x00000000410fd0c0", &pmus), -ENOENT);
}

Test(models, events_get_their_pics_and_extra_registers) {
	static const struct {
		const char *processor;
		uint64_t select, extra, table_limit, pics;
		unsigned extras, flags;
	} cases[] = {
		{K8, 0xe0, 0, 0, 0xf, 0, ENCODING_WIDE | ENCODING_PER_DOMAIN},
		{BULLDOZER, 0x0f00, 0, 0, 0x38, 0, 0},
		{BULLDOZER, 0x1100, 0, 0, 0x08, 0, 0},
		{BULLDOZER, 0x2e, 0, 0, 0x09, 0, 0},
		{BULLDOZER, 0x76, 0, 0, 0x07, 0, 0},
		{BULLDOZER, 0x100000087, 0, 0, 0x01, 0, 0},
		{BULLDOZER, 0x1000000c0, 0, 0, 0x38, 0, 0},
		{ZEN3, 0xff03, 0, 0, 0x15, 0, ENCODING_PAIRED},
		{ZEN3, 0x100000003, 0, 0, 0x3f, 0, 0},
		{P6, 0xc1, 0, 0, 0x1, 0, 0},
		{P6, 0x13, 0, 0, 0x2, 0, 0},
		{SKYLAKE, 0xc0, 0, 0, 0xf | FIXED(0), 0, 0},
		{SKYLAKE, 0x200, 0, 0, 0xf | FIXED(1), 0, 0},
		{SKYLAKE, 0x200200, 0, 0, 0xf | FIXED(1), 0, ENCODING_WIDE},
		{SKYLAKE, 0x100003c, 0, 0, 0xf, 0, 0},
		{SKYLAKE, 0x300, 0, 0, FIXED(2), 0, 0},
		{SKYLAKE, 0x1c0, 0, 0x2, 0x2, 0, 0},
		{SKYLAKE, 0x148, 0, 0xff, 0xf, 0, 0},
		{SKYLAKE, 0x1b7, 0x10001, 0, 0xf, 0x3, 0},
		{SKYLAKE, 0x1c6, 0x11, 0, 0xf, 0x4, 0},
		{SILVERMONT, 0x1b7, 0x4000000001, 0, 0x3, 0x1, 0},
		{SILVERMONT, 0x1cd, 0, 0, 0x3, 0, 0},
		{SAPPHIRE_RAPIDS, 0x400, 0, 0, FIXED(3), 0, 0},
		{SAPPHIRE_RAPIDS, 0x40ad, 0x7, 0, 0xff, 0x4, 0},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct encoding encoding = {
			.pmu = typical(cases[i].processor),
			.config = {cases[i].select, cases[i].extra},
			.pics = cases[i].table_limit,
		};
		struct refusal refusal;
		cr_assert_eq(model_complete(&encoding, &refusal), 0, "case %zu: %s", i, refusal.text);
		cr_assert(encoding.pics == cases[i].pics && encoding.extras == cases[i].extras &&
		              encoding.flags == cases[i].flags,
		          "case %zu", i);
	}
}

Test(models, what_would_count_wrongly_is_refused) {
	static const struct {
		const char *processor;
		uint64_t select, extra;
		const char *words;
	} cases[] = {
		{K8, 0x1000000f9, 0, "no field"},
		{ZEN3, 0x76 | SELECT_INTERRUPT, 0, "no field"},
		{ZEN3, 0x76 | SELECT_PIN, 0, "no field"},
		{ZEN3, 0xf000000ff, 0, "counts nothing"},
		{BULLDOZER, 0xe0, 0, "amd_nb"},
		{BULLDOZER, 0xa0, 0, "none of the PICs"},
		{BULLDOZER, 0x0331, 0, "none of the PICs"},
		{SKYLAKE, 0x3c | SELECT_PIN, 0, "no field"},
		{SKYLAKE, 0, 0, "fixed PIC"},
		{SKYLAKE, 0x400, 0, "fixed PIC"},
		{SKYLAKE, 0x40300, 0, "no cmask, edge"},
		{SKYLAKE, 0x1cd, 4, "PEBS"},
		{SKYLAKE, 0x1b7, 0, "offcore_rsp=N"},
		{SKYLAKE, 0x1b7, 0x4000, "reserved"},
		{SKYLAKE, 0xc4, 1, "no extra register"},
		{SAPPHIRE_RAPIDS, 0x3c | SELECT_ANY_THREAD, 0, "no field"},
		{SAPPHIRE_RAPIDS, 0x8000, 0, "perf back end"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct encoding encoding = {.pmu = typical(cases[i].processor), .config = {cases[i].select, cases[i].extra}};
		struct refusal refusal;
		cr_assert_lt(model_complete(&encoding, &refusal), 0, "case %zu", i);
		cr_assert(strstr(refusal.text, cases[i].words), "case %zu: %s", i, refusal.text);
	}
}

struct answer {
	uint32_t leaf, subleaf, registers[4];
};

/* An Emerald Rapids, apart from the answers in the context, which end with leaf 0. */
static int answer_cpuid(void *context, unsigned cpu, uint32_t leaf, uint32_t subleaf, uint32_t registers[4]) {
	(void)cpu;
	memset(registers, 0, 4 * sizeof(*registers));
	if (leaf == 0)
		memcpy(registers, "\x23\0\0\0GenuntelineI", 4 * sizeof(*registers));
	if (leaf == 1)
		registers[0] = 0xc06f2;
	for (const struct answer *answer = context; answer && answer->leaf; answer++)
		if (answer->leaf == leaf && answer->subleaf == subleaf)
			memcpy(registers, answer->registers, sizeof(answer->registers));
	return 0;
}

static const struct pmu *found(struct answer *answers) {
	forget_pmus();
	cr_assert_eq(models_find_pmus(&(struct cpuid_source){answer_cpuid, answers}, &(struct cpu_list){{1}}, &pmus), 0);
	return pmus.n_pmus ? pmus.pmus[0] : NULL;
}

#define FOUND(...) found((struct answer[]){__VA_ARGS__, {0}})

Test(models, the_id_has_the_extended_model) {
	char id[64];
	cr_assert_eq(models_processor_id(&(struct cpuid_source){answer_cpuid, NULL}, 0, id, sizeof(id)), 0);
	cr_assert_str_eq(id, "GenuineIntel-6-CF-2");
}

Test(models, version_1_has_no_gates_and_no_fixed_pics) {
	const struct pmu *pmu = FOUND({0xa, 0, {0x07280201, 0, 0, 0x503}});
	cr_assert(pmu->pics == 0x3 && pmu->general_width == 40);
	cr_assert_eq(layout_gate(pmu, 0).mask, 0);
}

Test(models, version_6_has_new_addresses_and_fields) {
	const struct pmu *pmu = FOUND({0xa, 0, {0x0d300806, 0, 0x7, 0x8603}}, {0x7, 1, {0x100}}, {0x23, 0, {0x3, 0x3}},
	                              {0x23, 1, {0x3ff, 0x77}});
	cr_assert_eq(pmu->pics, 0x77000003ff);
	cr_assert_eq(layout_control(pmu, 9).address, 0x1925);
	cr_assert_eq(layout_counter(pmu, 9), 0x1924);
	cr_assert_eq(layout_counter(pmu, FIXED_PIC_BASE + 6), 0x1998);
	cr_assert_eq(layout_control(pmu, FIXED_PIC_BASE + 6).mask, 0xf000000);
	cr_assert_eq(pmu_find_format(pmu, "umask")->mask, 0xff000000ff00);
	cr_assert(pmu_find_format(pmu, "eq") && !pmu_find_format(pmu, "any"));
}

Test(models, an_event_that_cpuid_calls_absent_has_no_generic_name) {
	const struct pmu *pmu = FOUND({0xa, 0, {0x06300404, 0x08, 0, 0x603}});
	uint64_t config;
	cr_assert(model_generic_event(pmu, PERF_COUNT_HW_CACHE_MISSES, &config) && config == 0x412e);
	cr_assert_not(model_generic_event(pmu, PERF_COUNT_HW_CACHE_REFERENCES, &config));
	cr_assert_not(model_generic_event(pmu, PERF_COUNT_HW_BRANCH_MISSES, &config));
}

Test(models, the_tsx_erratum_costs_pic_3) {
	cr_assert_eq(FOUND({0xa, 0, {0x07300404}}, {0x7, 0, {0, 0, 0, 0x2000}})->pics, 0x7);
	cr_assert_eq(FOUND({0xa, 0, {0x07300404}}, {0x7, 0, {0, 0, 0, 0x2800}})->pics, 0xf);
}

Test(models, absurd_answers_reach_no_other_register) {
	cr_assert_eq(FOUND({0xa, 0, {0x0730ff05, 0, 0xffffffff, 0x61f}})->pics, 0x7f000000ff);
	cr_assert_null(FOUND({0xa, 0, {0x07000404}}));
}
