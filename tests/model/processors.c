/* The processors that can be modelled. */
#include <string.h>

#include "tests/model/model.h"

/* Cycles, instructions, branches, branch misses, cache references and cache misses have the same rates on all. */
static const struct known_rate opteron_rates[] = {
	{0x76, 3000}, {0xc0, 4500}, {0xc2, 800}, {0xc3, 16}, {0x077d, 80}, {0x077e, 8}, {0},
};
static const struct known_rate zen_rates[] = {
	{0x76, 3000}, {0xc0, 4500}, {0xc2, 800}, {0xc3, 16}, {0xff60, 80}, {0x0964, 8}, {0},
};
static const struct known_rate intel_rates[] = {
	{0x3c, 3000}, {0xc0, 4500}, {0xc4, 800}, {0xc5, 16}, {0x4f2e, 80}, {0x412e, 8}, {0x0300, 2000}, {0},
};
static const struct known_rate p6_rates[] = {{0x79, 3000}, {0xc0, 4500}, {0xc4, 800}, {0xc5, 16}, {0}};
static const struct known_rate p5_rates[] = {{0x16, 4500}, {0x12, 800}, {0}};

static const struct core_type no_pics = {0};
static const struct core_type two_pics = {.general_pics = 2};
static const struct core_type four_pics = {.general_pics = 4};
static const struct core_type six_pics = {.general_pics = 6};
static const struct core_type skylake = {4, 0x07, 0, {0x01b7, 0x01bb}, 0x3fffff8fff, true, {0}};
static const struct core_type sunny_cove = {8, 0x0f, 0, {0x01b7, 0x01bb}, 0x3fffffbfff, true, {0}};
static const struct core_type golden_cove = {8, 0x0f, 0x40, {0x012a, 0x012b}, 0x3fffffffff, true, {0}};
static const struct core_type cougar_cove = {10, 0x0f, 0x40, {0x012a, 0x012b}, 0xfffffffffff, true, {0}};
static const struct core_type coyote_cove = {8, 0x0f, 0x40, {0}, 0x40ffffff0000ffff, true, {0x2a, 0x4f, 0xd6}};
static const struct core_type gracemont = {6, 0x07, 0x20, {0x01b7, 0x02b7}, 0x3fffffffff, false, {0}};
static const struct core_type crestmont = {8, 0x07, 0x20, {0x01b7, 0x02b7}, 0x3fffffffff, false, {0}};
static const struct core_type darkmont = {8, 0x77, 0x20, {0x01b7, 0x02b7}, 0xff3ffffffffff, false, {0}};
static const struct core_type arctic_wolf = {8, 0x77, 0x20, {0}, 0xc0ffffffffffffff, false, {0xb7}};

static const struct processor processors[] = {
	{"k8", true, 0x0f, 0x05, 1, 0x01, 0x80000018, &amd_layout, 48, 0, &four_pics, NULL, 0, 0, opteron_rates},
	{"k8-revD", true, 0x0f, 0x15, 0, 0x01, 0x80000018, &amd_layout, 48, 0, &four_pics, NULL, 0, 0, opteron_rates},
	{"k8-revE", true, 0x0f, 0x21, 2, 0x01, 0x80000018, &amd_layout, 48, 0, &four_pics, NULL, 0, 0, opteron_rates},
	{"fam10h", true, 0x10, 0x02, 3, 0x05, 0x8000001a, &amd_layout, 48, 0, &four_pics, NULL, 0, 0, opteron_rates},
	{"fam15h", true, 0x15, 0x02, 0, 0x0d, 0x8000001e, &amd_layout, 48, 0, &six_pics, NULL, 0, 4, opteron_rates},
	{"zen2", true, 0x17, 0x31, 0, 0x10, 0x80000020, &amd_layout, 48, 0, &six_pics, NULL, 6, 4, zen_rates},
	{"zen3", true, 0x19, 0x01, 1, 0x10, 0x80000021, &amd_layout, 48, 0, &six_pics, NULL, 6, 4, zen_rates},
	{"zen4", true, 0x19, 0x11, 1, 0x10, 0x80000028, &amd_layout, 48, 2, &six_pics, NULL, 6, 4, zen_rates},
	{"zen5", true, 0x1a, 0x02, 1, 0x10, 0x80000028, &amd_layout, 48, 2, &six_pics, NULL, 6, 4, zen_rates},
	{"p5", false, 5, 0x02, 5, 0x01, 0, &p5_layout, 40, 0, &two_pics, NULL, 0, 0, p5_rates},
	{"p5-mmx", false, 5, 0x04, 3, 0x01, 0, &p5_layout, 40, 0, &two_pics, NULL, 0, 0, p5_rates},
	{"p6", false, 6, 0x08, 3, 0x02, 0, &p6_layout, 40, 0, &two_pics, NULL, 0, 0, p6_rates},
	{"skylake", false, 6, 0x55, 4, 0x16, 0x80000008, &intel_layout, 48, 4, &skylake, NULL, 0, 0, intel_rates},
	{"icelake", false, 6, 0x6a, 6, 0x1b, 0x80000008, &intel_layout, 48, 5, &sunny_cove, NULL, 0, 0, intel_rates},
	{"graniterapids", false, 6, 0xad, 1, 0x23, 0x80000008, &intel_layout, 48, 5, &golden_cove, NULL, 0, 0, intel_rates},
	{"alderlake", false, 6, 0x97, 2, 0x20, 0x80000008, &intel_layout, 48, 5, &golden_cove, &gracemont, 0, 0,
     intel_rates},
	{"meteorlake", false, 6, 0xaa, 4, 0x23, 0x80000008, &intel_layout, 48, 5, &golden_cove, &crestmont, 0, 0,
     intel_rates},
	{"pantherlake", false, 6, 0xcc, 2, 0x23, 0x80000008, &intel_layout, 48, 6, &cougar_cove, &darkmont, 0, 0,
     intel_rates},
	{"novalake", false, 18, 0x01, 0, 0x23, 0x80000008, &intel_layout, 48, 6, &coyote_cove, &arctic_wolf, 0, 0,
     intel_rates},
	/* A model number that no table lists, and a virtual machine that hides its PMU. */
	{"unknown", false, 6, 0xfe, 0, 0x16, 0x80000008, &intel_layout, 48, 4, &skylake, NULL, 0, 0, intel_rates},
	{"no-pmu", false, 6, 0x55, 4, 0x16, 0x80000008, &intel_layout, 0, 0, &no_pics, NULL, 0, 0, intel_rates},
};

const struct processor *processor_find(const char *name) {
	for (size_t i = 0; i < ARRAY_SIZE(processors); i++)
		if (strcmp(processors[i].name, name) == 0)
			return &processors[i];
	return NULL;
}
