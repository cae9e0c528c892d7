/* Frames on a healthy machine, alone and beside other users of the counters. */
#include "tests/pcbe/simulation.h"

TestSuite(programming, .fini = simulation_end);

#define FIXED(j) (FIXED_PIC_BASE + (j))
#define OFFCORE(value) "cpu/event=0xb7,umask=1,offcore_rsp=" #value "/"

Test(programming, every_processor_counts_instructions_on_every_pic_that_can) {
	static const char *const names[] = {"k8",         "fam10h",      "fam15h",   "zen2",    "zen3",
	                                    "zen4",       "p5",          "p6",       "skylake", "alderlake",
	                                    "meteorlake", "pantherlake", "novalake", "unknown"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		start_on(names[i], "0");
		const struct pmu *core = simulation.core;
		assert_hex(core->pics, cpu_pic_mask(machine.cpus[0]));
		const struct encoding *instructions = encode("instructions:uk");
		assert_hex(instructions->pics, core->pics & (GENERAL_PICS | BIT(FIXED(0))));
		FOR_EACH_BIT (pic, instructions->pics) {
			struct frame frame = {0};
			frame.pics[pic].encoding = instructions;
			program(0, &frame);
			assert_hex(counting_pics(0), BIT(pic));
			uint64_t first, last, before = monotonic_ns();
			cr_assert_eq(core->ops->read_pic(core, 0, pic, &first), 0);
			usleep(100);
			cr_assert_eq(core->ops->read_pic(core, 0, pic, &last), 0);
			uint64_t count = (last - first) & low_bits(pmu_pic_width(core, pic));
			cr_assert(count >= 450000 && count <= (monotonic_ns() - before) * 9 / 2 + 1, "%s, PIC %u", names[i], pic);
		}
		program(0, EMPTY_FRAME);
		assert_nothing_left();
	}
}

Test(programming, r3_touches_only_the_pics_of_the_frame) {
	start_on("k8", "0");
	size_t first = machine.n_logged;
	program(0, FRAME([2] = ENTRY("r41")));
	stop();
	cr_assert_eq(machine.n_logged - first, 2);
	for (size_t i = first; i < machine.n_logged; i++)
		assert_hex(machine.log[i].address, 0xc0010002);
}

Test(programming, r7_a_wrap_of_one_pic_disturbs_no_other) {
	start_on("k8", "0");
	const struct pmu *core = simulation.core;
	machine.cpus[0]->pics[0].value = low_bits(48);
	machine.cpus[0]->pics[1].value = BIT(40);
	program(0, FRAME(ENTRY("cycles"), ENTRY("instructions")));
	usleep(100);
	uint64_t wrapped, other;
	cr_assert(core->ops->read_pic(core, 0, 0, &wrapped) == 0 && core->ops->read_pic(core, 0, 1, &other) == 0);
	cr_assert(wrapped < BIT(40) && other > BIT(40));
	assert_hex(lost_pics(0), 0);
}

Test(programming, a_rotation_reads_and_writes_each_changed_select_once) {
	start_on("zen4", "0");
	program(0, FRAME(ENTRY("r10"), ENTRY("r11"), ENTRY("r12")));
	const struct frame *next = FRAME(ENTRY("r20"), ENTRY("r21"), ENTRY("r22"));
	simulation.n_accesses = 0;
	program(0, next);
	cr_assert_eq(simulation.n_accesses, 2 * 3 + 1, "%u", simulation.n_accesses);
	/* With no PIC seen to advance, the first check makes a test count. */
	assert_hex(lost_pics(0), 0);
	simulation.n_accesses = 0;
	program(0, next);
	cr_assert_eq(simulation.n_accesses, 0);
	assert_hex(lost_pics(0), 0);
	cr_assert_eq(simulation.n_accesses, 3 + 1);
}

Test(programming, an_unchanged_pic_is_not_written) {
	start_on("zen3", "0");
	program(0, FRAME(ENTRY("cycles"), ENTRY("r11")));
	size_t first = machine.n_logged;
	program(0, FRAME(ENTRY("cycles"), ENTRY("r12")));
	cr_assert_eq(machine.n_logged, first + 1);
	assert_hex(machine.log[first].address, 0xc0010202);
}

Test(programming, the_watchdog_keeps_its_fixed_pic) {
	simulate("skylake", "0");
	seize(0, FIXED(1));
	start();
	assert_hex(free_pics(0), 0xf | BIT(FIXED(0)) | BIT(FIXED(2)));
	program(0, FRAME([FIXED(0)] = ENTRY("instructions:u"), [FIXED(2)] = ENTRY("ref-cycles:k")));
	assert_hex(register_value(0, 0x38d), 0x1b2);
	assert_hex(register_value(0, 0x38f), 0x700000000);
	assert_hex(free_pics(0), 0xf | BIT(FIXED(0)) | BIT(FIXED(2)));
	assert_refused(try_program(0, FRAME([FIXED(1)] = ENTRY("cycles"))), CPCD__CODE__RESOURCE_UNAVAIL, "PIC 33");
	assert_nothing_left();
}

Test(programming, gates_that_were_open_stay_open) {
	simulate("zen4", "0");
	set_register(0, 0xc0000301, 0x3f);
	start();
	program(0, FRAME(ENTRY("cycles")));
	stop();
	assert_hex(register_value(0, 0xc0000301), 0x3f);
}

Test(programming, a_select_that_perf_left_disabled_is_free) {
	start_on("zen3", "0");
	set_register(0, 0xc0010200, 0x130076);
	program(0, FRAME(ENTRY("instructions")));
	assert_hex(register_value(0, 0xc0010200), 0x4100c0);
}

Test(programming, a_paused_perf_still_holds_its_pic) {
	start_on("skylake", "0");
	seize(0, 2);
	set_register(0, 0x38f, 0);
	assert_hex(free_pics(0) & GENERAL_PICS, 0xb);
}

Test(programming, a_taken_pic_is_noticed_and_left_alone) {
	static const char *const names[] = {"k8", "zen4", "p5", "p6", "skylake"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		for (unsigned taken = 0; taken < 2; taken++) {
			start_on(names[i], "0");
			const struct frame *frame = FRAME(ENTRY("instructions"), ENTRY("branches"));
			program(0, frame);
			seize(0, taken);
			assert_hex(lost_pics(0), BIT(taken));
			assert_hex(free_pics(0) & 0x3, 0x3 & ~BIT(taken));
			assert_refused(try_program(0, frame), CPCD__CODE__RESOURCE_UNAVAIL, "has taken PIC");
			assert_nothing_left();
		}
}

Test(programming, a_cleared_global_enable_is_noticed_and_mended) {
	start_on("zen4", "0");
	const struct frame *frame = FRAME(ENTRY("cycles"), ENTRY("instructions"));
	program(0, frame);
	set_register(0, 0xc0000301, 0);
	assert_hex(lost_pics(0), 0x3);
	program(0, frame);
	assert_hex(lost_pics(0), 0);
	assert_hex(counting_pics(0), 0x3);
}

Test(programming, starting_one_pic_does_not_hide_that_another_had_stopped) {
	start_on("p6", "0");
	program(0, FRAME([1] = ENTRY("cycles")));
	set_register(0, 0x186, 0);
	program(0, FRAME(ENTRY("instructions"), ENTRY("cycles")));
	assert_hex(lost_pics(0), BIT(1));
}

Test(programming, a_pair_is_lost_with_its_merge_event) {
	start_on("zen3", "0");
	program(0, FRAME([2] = ENTRY("rf03")));
	assert_hex(register_value(0, 0xc0010206), 0xf004000ff);
	set_register(0, 0xc0010206, 0);
	assert_hex(lost_pics(0), 0xc);
	program(0, FRAME([2] = ENTRY("rf03")));
	assert_hex(lost_pics(0), 0);
	cr_assert(counting_pics(0) & BIT(2));
}

Test(programming, the_second_offcore_register_has_its_own_event) {
	start_on("skylake", "0");
	program(0, FRAME({encode(OFFCORE(0x10001)), 0}, {encode(OFFCORE(0x10002)), 1}));
	assert_hex(register_value(0, 0x186), 0x4101b7);
	assert_hex(register_value(0, 0x187), 0x4101bb);
	assert_hex(register_value(0, 0x1a6), 0x10001);
	assert_hex(register_value(0, 0x1a7), 0x10002);
	set_register(0, 0x1a7, 0x10004);
	assert_hex(lost_pics(0), BIT(1));
}

Test(programming, an_extra_register_that_another_reads_is_not_free) {
	start_on("skylake", "0");
	set_register(0, 0x1a6, 0x10008);
	set_register(0, 0x189, 0x5301b7);
	uint64_t pics;
	unsigned extras;
	cr_assert_eq(simulation.core->ops->find_free(simulation.core, 0, &pics, &extras, &simulation.refusal), 0);
	assert_hex(extras, 0x6);
	assert_refused(try_program(0, FRAME({encode(OFFCORE(0x10001)), 0})), CPCD__CODE__RESOURCE_UNAVAIL,
	               "extra register");
	assert_hex(register_value(0, 0x1a6), 0x10008);
}

Test(programming, no_encoding_sets_the_interrupt_bit) {
	start_on("skylake", "0");
	struct encoding forged = *encode("cycles");
	forged.config[0] |= SELECT_INTERRUPT | BIT(50);
	program(0, FRAME({&forged, 0}, [FIXED(1)] = {&forged, 0}));
	assert_hex(register_value(0, 0x186), 0x41003c);
	assert_hex(register_value(0, 0x38d), 0x20);
}

Test(programming, a_frame_that_does_not_fit_writes_nothing) {
	start_on("zen3", "0");
	size_t first = machine.n_logged;
	assert_refused(try_program(0, FRAME([6] = ENTRY("cycles"))), CPCD__CODE__PIC_NOT_CAPABLE, "PIC 6");
	assert_refused(try_program(0, FRAME([1] = ENTRY("rf03"))), CPCD__CODE__PIC_NOT_CAPABLE, "PIC 1");
	assert_refused(try_program(0, FRAME(ENTRY("rf03"), ENTRY("cycles"))), CPCD__CODE__PIC_NOT_CAPABLE, "PIC 1");
	assert_refused(try_program(1, FRAME(ENTRY("cycles"))), CPCD__CODE__NO_SUCH_TARGET, "CPU 1");
	cr_assert_eq(machine.n_logged, first);
}

/* Fills PICs at random with whatever fits, and gives the PICs that are to count. */
static uint64_t random_frame(const struct encoding *const *choices, size_t n_choices, uint64_t pics, unsigned *seed,
                             struct frame *frame) {
	uint64_t extras[EXTRA_LIMIT] = {0}, used = 0;
	*frame = (struct frame){0};
	FOR_EACH_BIT (pic, pics) {
		const struct encoding *encoding = choices[(size_t)rand_r(seed) % n_choices];
		uint64_t needed = encoding->flags & ENCODING_PAIRED ? UINT64_C(3) << pic : BIT(pic);
		unsigned extra = next_bit(encoding->extras, (unsigned)rand_r(seed) % 2) % EXTRA_LIMIT;
		if (rand_r(seed) % 5 == 0 || !(encoding->pics & BIT(pic)) || needed & (used | ~pics) ||
		    (encoding->extras && extras[extra] && extras[extra] != encoding->config[1]))
			continue;
		if (encoding->extras)
			extras[extra] = encoding->config[1];
		frame->pics[pic] = (struct frame_entry){encoding, extra};
		used |= needed;
	}
	return used;
}

static void assert_counts_frame(const struct frame *frame) {
	for (unsigned pic = 0; pic < PIC_SLOTS; pic++) {
		const struct encoding *encoding = frame->pics[pic].encoding;
		if (!encoding)
			continue;
		const struct source *source = &machine.cpus[0]->pics[pic].source;
		assert_hex(source->modes, encoding->mode);
		assert_hex(source->extra, encoding->config[1]);
		if (!encoding->extras)
			assert_hex(source->config, encoding->config[0]);
	}
}

Test(programming, any_frame_can_follow_any_other) {
	static const struct {
		const char *processor;
		const char *specs[8];
	} cases[] = {
		{"zen4", {"cycles", "instructions:k", "rf03", "r103:uk", "r10000188e"}},
		{"fam15h", {"cycles", "r103", "r2e", "r8f", "rc0"}},
		{"p5", {"r16", "r12:k", "cpu/event=3,noedge/uk"}},
		{"p6", {"cycles", "rc1", "r12:k", "instructions:uk"}},
		{"skylake",
	     {"cycles", "instructions:k", "ref-cycles", OFFCORE(0x10001), OFFCORE(0x10002), OFFCORE(0x10004),
	      "cpu/event=0xc6,umask=1,frontend=0x11/", "cpu/event=0xc6,umask=1,frontend=0x12/"}},
	};
	for (unsigned seed = 0; seed < 2 * ARRAY_SIZE(cases); seed++) {
		const struct encoding *choices[8];
		size_t n_choices = 0;
		start_on(cases[seed / 2].processor, "0");
		for (; n_choices < ARRAY_SIZE(choices) && cases[seed / 2].specs[n_choices]; n_choices++)
			choices[n_choices] = encode(cases[seed / 2].specs[n_choices]);
		cr_assert_gt(n_choices, 0);
		uint64_t foreign = seed % 2 ? BIT(1) : 0;
		if (foreign)
			seize(0, 1);
		for (unsigned step = 0, state = seed; step < 500; step++) {
			struct frame frame;
			uint64_t used = random_frame(choices, n_choices, simulation.core->pics & ~foreign, &state, &frame);
			program(0, &frame);
			assert_counts_frame(&frame);
			assert_hex(counting_pics(0) & ~used, foreign);
			assert_hex(lost_pics(0), 0);
		}
		stop();
		assert_nothing_left();
	}
}
