/* From a spec to the bits that reach the register. R1 to R7 are defects of illumos's Opteron back end. */
#include <stdio.h>
#include <string.h>

#include "tests/pcbe/simulation.h"

TestSuite(vectors, .fini = simulation_end);

static void assert_written(const char *spec, unsigned pic, uint32_t address, uint64_t expected) {
	struct frame frame = {0};
	const struct pmu *pmu = (frame.pics[pic].encoding = encode(spec))->pmu;
	program(0, &frame);
	cr_assert_eq(register_value(0, address), expected, "%s gives %#llx", spec,
	             (unsigned long long)register_value(0, address));
	cr_assert_eq(pmu->ops->program(pmu, 0, EMPTY_FRAME, &simulation.refusal), 0);
}

Test(vectors, k8_and_10h) {
	start_on("k8", "0");
	assert_written("DC_miss:u", 0, 0xc0010000, 0x410041);
	assert_written("cpu/DC_miss,edge/u", 1, 0xc0010001, 0x450041);
	assert_written("cpu/DC_refill_from_L2,umask=0x1e/uk", 2, 0xc0010002, 0x431e42);
	assert_written("cpu/FR_retired_uops,cmask=2,inv/u", 3, 0xc0010003, 0x2c100c1);
	assert_refused(try_encode("cpu/DC_miss,umask=1/", NULL), CPCD__CODE__ATTRIBUTE_OUT_OF_RANGE, "umask");
	assert_refused(try_encode("cpu/DC_miss,cmask=256/", NULL), CPCD__CODE__ATTRIBUTE_OUT_OF_RANGE, "cmask");
	assert_refused(try_encode("cpu/DC_miss,any=1/", NULL), CPCD__CODE__INVALID_ATTRIBUTE, "any");
	assert_refused(try_encode("NB_sized_blocks", NULL), CPCD__CODE__INVALID_EVENT, "NB_sized_blocks");

	start_on("fam10h", "0");
	assert_written("cpu/L3_miss,umask=0xf7/uk", 0, 0xc0010000, 0x40043f7e1);
	assert_written("cpu/NB_ht_bus3_bandwidth,umask=0x3f/u", 0, 0xc0010000, 0x100413ff9);
	assert_refused(try_encode("cpu/L3_miss,umask=8/", NULL), CPCD__CODE__ATTRIBUTE_OUT_OF_RANGE, "umask");
	assert_refused(try_encode("NB_sized_blocks", NULL), CPCD__CODE__INVALID_EVENT, "NB_sized_blocks");
}

Test(vectors, r1_no_raw_code_is_cut) {
	start_on("k8", "0");
	static const char *const specs[] = {"cpu/event=0x1f9/",  "r1000000f9",          "r200076",      "r10000000076",
	                                    "rffffffffffffffff", "cpu/event=0x76junk/", "cpu/event=-1/"};
	for (size_t i = 0; i < ARRAY_SIZE(specs); i++)
		cr_assert_lt(try_encode(specs[i], NULL), 0, "%s", specs[i]);
	/* The control bits of a whole select value are not a part of the code. A lone mode bit is obeyed. */
	assert_hex(encode("r530076")->config[0], 0x76);
	cr_assert_eq(encode("r10076")->mode, CPCD__MODE__MODE_USER);
}

Test(vectors, r2_one_look_up_knows_names_and_raw_codes) {
	start_on("k8", "0");
	assert_refused(try_encode("no_such_event", NULL), CPCD__CODE__INVALID_EVENT, "no_such_event");
	assert_hex(encode("r41")->pics, 0xf);
}

Test(vectors, r4_one_core_counts_the_northbridge_for_its_package) {
	start_on("fam10h", "0-1,64-65");
	const struct encoding *northbridge = encode("r40000f7e1"), *own = encode("r41");
	assert_hex(northbridge->flags, ENCODING_WIDE | ENCODING_PER_DOMAIN);
	FOR_EACH_CPU (cpu, &machine.numbers) {
		cr_assert_eq(encoding_reader(northbridge, cpu), (int)(cpu - cpu % 64));
		cr_assert_eq(encoding_reader(own, cpu), (int)cpu);
	}
}

Test(vectors, r5_an_event_that_its_mask_defines_never_gets_an_empty_one) {
	start_on("k8", "0");
	assert_hex(encode("DC_refill_from_L2")->config[0], 0x1f42);
}

Test(vectors, r6_guest_and_host_are_both_counted) {
	start_on("fam10h", "0");
	assert_written("cycles:uk", 0, 0xc0010000, 0x430076);
	cr_assert_lt(try_encode("r10000000076", NULL), 0);
}

Test(vectors, pentium) {
	start_on("p5", "0");
	assert_written("r16:u", 0, 0x11, 0x96);
	assert_written("cpu/event=0x12,noedge/k", 1, 0x11, 0x1520000);
	start_on("p6", "0");
	assert_written("rf2e:u", 0, 0x186, 0x410f2e);
	assert_written("r12:k", 1, 0x187, 0x20012);
	assert_written("r12:k", 1, 0x186, 0x400000);
}

Test(vectors, l3_and_fabric) {
	start_on("fam15h", "0");
	assert_written("amd_nb/event=0x4e1,umask=0xf7/", 1, 0xc0010242, 0x40040f7e1);
	start_on("zen2", "0");
	assert_written("amd_l3/event=4,umask=0xff/", 0, 0xc0010230, 0xff0f00000040ff04);
	assert_written("amd_l3/event=4,slicemask=1/", 5, 0xc001023a, 0xff01000000400004);
	assert_written("amd_df/event=0x3fff,umask=2/", 3, 0xc0010246, 0x1800000f004002ff);
	start_on("zen4", "0");
	assert_written("amd_l3/event=4,umask=0xff/", 0, 0xc0010230, 0x0300c0000040ff04);
	assert_written("amd_l3/event=4,coreid=2/", 0, 0xc0010230, 0x0300480000400004);
	assert_written("amd_df/event=0x3fff,umask=0x7fe/", 0, 0xc0010240, 0x3f0740feff);
}

Test(vectors, hybrid_cores_have_their_own_offcore_events) {
	start_on("alderlake", "0-1");
	program(0, FRAME({encode("cpu_core/event=0x2a,umask=1,offcore_rsp=0x10001/"), 1}));
	program(1, FRAME({encode("cpu_atom/event=0xb7,umask=1,offcore_rsp=0x10001/"), 1}));
	assert_hex(register_value(0, 0x186), 0x41012b);
	assert_hex(register_value(1, 0x186), 0x4102b7);
	assert_hex(find_pmu("cpu_atom")->pics, cpu_pic_mask(machine.cpus[1]));
}

/* The value with which likwid enabled the PIC of a setting. */
static bool find_likwid_write(FILE *file, const char *setting, uint32_t *address, uint64_t *value) {
	char line[512];
	rewind(file);
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, setting, strlen(setting)) != 0 || line[strlen(setting)] != ' ')
			continue;
		for (char *at = line; (at = strstr(at, " 0:"));) {
			*address = (uint32_t)strtoul(at + 3, &at, 16);
			*value = strtoull(at + 1, &at, 16);
			if (*value & SELECT_ENABLE)
				return true;
		}
	}
	return false;
}

Test(vectors, zen3_agrees_with_likwid) {
	static const struct {
		const char *setting, *spec;
		unsigned pic;
		uint64_t difference; /* explained in docs/processors.md */
	} cases[] = {
		{"RETIRED_INSTRUCTIONS:PMC0", "instructions", 0, 0},
		{"CPU_CLOCKS_UNHALTED:PMC1", "cycles", 1, 0},
		{"RETIRED_BRANCH_INSTR:PMC2", "branches", 2, 0},
		{"RETIRED_MISP_BRANCH_INSTR:PMC3", "branch-misses", 3, 0},
		{"RETIRED_UOPS:PMC4", "rc1", 4, 0},
		{"LS_DISPATCH_LOADS:PMC5", "cpu/event=0x29,umask=1/", 5, 0},
		{"L1_DTLB_MISS_4K_L2_MISS:PMC0", "cpu/event=0x45,umask=0x10/", 0, 0},
		{"RETIRED_SSE_AVX_FLOPS_ALL:PMC0", "cpu/event=3,umask=0xf/", 0, 0},
		{"IC_TAG_MISS:PMC0", "cpu/event=0x18e,umask=0x18/", 0, 0},
		{"RETIRED_FUSED_BRANCH_INSTR:PMC0", "cpu/event=0x1d0/", 0, 0},
		{"RETIRED_INSTRUCTIONS:PMC0:KERNEL", "instructions:uk", 0, 0},
		{"RETIRED_UOPS:PMC0:EDGEDETECT", "cpu/event=0xc1,edge/", 0, 0x1000000},
		{"RETIRED_UOPS:PMC0:THRESHOLD=0x2:INVERT", "cpu/event=0xc1,cmask=2,inv/", 0, 0},
		{"L3_CACHE_REQ:CPMC0", "amd_l3/event=4,umask=0xff/", 0, 0xff0f000000000000 ^ 0x0300c00000000000},
		{"DRAM_CHANNEL_4:DFC0", "amd_df/event=0x107,umask=0x38/", 0, 0},
	};
	const char *data = getenv("CPCD_TEST_DATA");
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/likwid-zen3-writes.txt", data ? data : "");
	FILE *file = data ? fopen(path, "re") : NULL;
	if (!file) {
		cr_skip_test("CPCD_TEST_DATA names no directory with likwid-zen3-writes.txt");
		return;
	}
	start_on("zen3", "0");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint32_t address = 0;
		uint64_t value = 0;
		cr_assert(find_likwid_write(file, cases[i].setting, &address, &value), "%s", cases[i].setting);
		assert_written(cases[i].spec, cases[i].pic, address, value ^ cases[i].difference);
	}
	fclose(file);
}
