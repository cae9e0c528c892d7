/* Devices that fail, and CPUs that come and go. */
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "pcbe/msr/diagnosis.h"
#include "tests/pcbe/simulation.h"

TestSuite(faults, .fini = simulation_end);

Test(faults, a_cpu_that_returns_counts_again) {
	/* The registers may or may not survive. */
	for (int reset = 0; reset < 2; reset++) {
		start_on("skylake", "0-1");
		const struct pmu *core = simulation.core;
		const struct frame *frame = FRAME(ENTRY("branches"), [FIXED_PIC_BASE] = ENTRY("instructions"));
		program(1, frame);
		set_online(1, false);
		uint64_t value;
		cr_assert_eq(core->ops->read_pic(core, 1, 0, &value), -ENXIO);
		cr_assert_eq(try_program(1, frame), -ENXIO);
		cr_assert(strstr(simulation.refusal.text, "CPU 1 is offline"));
		program(0, frame);
		if (reset)
			cpu_reset(machine.cpus[1]);
		set_online(1, true);
		assert_hex(free_pics(1), core->pics);
		program(1, frame);
		assert_hex(counting_pics(1), 0x100000001);
		stop();
		assert_nothing_left();
	}
}

Test(faults, a_reset_between_two_reads_is_noticed) {
	start_on("zen3", "0");
	program(0, FRAME(ENTRY("cycles")));
	cpu_reset(machine.cpus[0]);
	assert_hex(lost_pics(0), 0x1);
}

Test(faults, a_cpu_that_is_offline_at_the_start_counts_later) {
	simulate("skylake", "0-2");
	set_online(0, false);
	cr_assert_eq(unlink(path_of("cpu/2/msr")), 0);
	start();
	cr_assert(strstr(find_note("cpu-offline")->cause, "CPUs 0,2"));
	const struct frame *frame = FRAME(ENTRY("cycles"));
	cr_assert_eq(try_program(2, frame), -ENXIO);
	set_online(0, true);
	add_device_files(2);
	program(0, frame);
	program(2, frame);
	assert_hex(counting_pics(0) & counting_pics(2), 0x1);
}

Test(faults, an_offline_cpu_gets_no_guessed_core_type_or_domain) {
	simulate("alderlake", "0-3");
	set_online(3, false);
	start();
	cr_assert(!cpu_list_has(&find_pmu("cpu_core")->cpus, 3) && !cpu_list_has(&find_pmu("cpu_atom")->cpus, 3));
	cr_assert(strstr(find_note("cpu-offline")->fix, "restart"));

	simulate("zen3", "0-1,8-9");
	set_online(8, false);
	start();
	cr_assert_eq(encoding_reader(encode("amd_l3/event=4/"), 8), -1);
	cr_assert_eq(encoding_reader(encode("amd_l3/event=4/"), 9), 9);
	cr_assert_eq(encoding_reader(encode("cycles"), 8), 8);
}

Test(faults, the_driver_has_no_folder_for_a_cpu_that_sysfs_calls_offline) {
	simulate("zen3", "0");
	write_file(path_of("sys/devices/system/cpu/present"), "0-1\n", 4);
	write_file(path_of("sys/devices/system/cpu/offline"), "1-7\n", 4);
	cr_assert_eq(unlink(path_of("cpu/0/msr")), 0);
	int fd = -1;
	if (mknod(path_of("cpu/0/msr"), S_IFCHR | 0600, makedev(1, 3)) < 0 || (fd = open(path_of("cpu/0/msr"), O_RDWR)) < 0)
		skip_simulation("cannot make a null device here");
	close(fd);
	struct devices *devices;
	struct fault fault;
	cr_assert_eq(devices_open(simulation.device_root, path_of("sys"), &devices, &fault), 0);
	assert_hex(devices->cpus.words[0], 0x3);
	assert_hex(devices->offline.words[0], 0x2);
	devices_close(devices);
}

Test(faults, cpu_numbers_may_have_holes_and_lack_zero) {
	simulate("zen3", "3,5,70,200");
	write_file(path_of("cpu/microcode"), "", 0);
	write_file(path_of("cpu/99999/msr"), "", 0);
	start();
	cr_assert_eq(memcmp(&simulation.pcbe->cpus, &machine.numbers, sizeof(machine.numbers)), 0);
	cr_assert_eq(encoding_reader(encode("amd_l3/event=4/"), 5), 3);
	program(200, FRAME(ENTRY("cycles")));
	assert_hex(counting_pics(200), 0x1);
}

Test(faults, a_large_host_fits_the_usual_limit_on_descriptors) {
	simulate("zen4", "0-255");
	struct rlimit limit;
	cr_assert_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = 300;
	cr_assert_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
	start();
	const struct encoding *l3 = encode("amd_l3/event=4/"), *fabric = encode("amd_df/event=7/");
	const struct frame *frame = FRAME(ENTRY("cycles"));
	for (unsigned cpu = 0; cpu < 256; cpu++) {
		cr_assert_eq(encoding_reader(l3, cpu), (int)(cpu - cpu % 8));
		cr_assert_eq(encoding_reader(fabric, cpu), (int)(cpu - cpu % 64));
		program(cpu, frame);
		assert_hex(counting_pics(cpu), 0x1);
	}
	stop();
	assert_nothing_left();
}

Test(faults, a_daemon_confined_to_one_cpu_counts_the_others) {
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET((size_t)sched_getcpu(), &one);
	cr_assert_eq(sched_setaffinity(0, sizeof(one), &one), 0);
	start_on("alderlake", "0-7");
	assert_hex(find_pmu("cpu_atom")->cpus.words[0], 0xaa);
	program(7, FRAME(ENTRY("cpu_atom/event=0xc4/")));
	assert_hex(counting_pics(7), 0x1);
}

Test(faults, a_cpu_that_cannot_be_asked_is_named) {
	simulate("zen3", "0,8000");
	cr_assert_eq(unlink(path_of("cpu/8000/cpuid")), 0);
	start();
	cr_assert(strstr(find_note("no-cpuid")->cause, "CPU 8000"));
	program(8000, FRAME(ENTRY("cycles")));
	assert_hex(counting_pics(8000), 0x1);
}

Test(faults, lockdown_in_mid_run_is_named_and_survived) {
	start_on("zen3", "0");
	program(0, FRAME(ENTRY("cycles")));
	machine.cpus[0]->errors[OPERATION_WRITE] = EPERM;
	cr_assert_eq(try_program(0, FRAME(ENTRY("instructions"))), -EIO);
	cr_assert(strstr(simulation.refusal.text, "lockdown") || strstr(simulation.refusal.text, "allow_writes"));
	machine.cpus[0]->errors[OPERATION_WRITE] = 0;
	assert_hex(free_pics(0), 0x3f);
	program(0, EMPTY_FRAME);
	assert_nothing_left();
}

static unsigned steps_until_failure;

static int fail_once(void) {
	return steps_until_failure-- == 0 ? -EIO : 0;
}

Test(faults, a_failure_of_any_one_access_stops_all_our_pics) {
	simulate("skylake", "0");
	seize(0, 3);
	start();
	const struct frame *first =
		FRAME(ENTRY("cpu/event=0xb7,umask=1,offcore_rsp=1/"), ENTRY("r11"), [FIXED_PIC_BASE] = ENTRY("instructions"));
	const struct frame *second = FRAME(ENTRY("cpu/event=0xb7,umask=1,offcore_rsp=2/"), [2] = ENTRY("r12"),
	                                   [FIXED_PIC_BASE + 1] = ENTRY("cycles"));
	unsigned step = 0;
	for (;; step++) {
		program(0, first);
		steps_until_failure = step;
		simulation.intercept = fail_once;
		int r = try_program(0, second);
		simulation.intercept = NULL;
		if (r == 0)
			break;
		assert_refused(r, CPCD__CODE__DEVICE_FAULT, "EIO");
		assert_nothing_left();
	}
	cr_assert_gt(step, 20);
}

Test(faults, a_failed_check_loses_every_pic) {
	start_on("zen3", "0");
	program(0, FRAME(ENTRY("cycles"), ENTRY("instructions")));
	machine.cpus[0]->errors[OPERATION_READ] = EIO;
	uint64_t pics;
	cr_assert_eq(simulation.core->ops->find_lost(simulation.core, 0, UINT64_MAX, &pics), -EIO);
	assert_hex(pics, 0x3);
}

Test(faults, lockdown_and_writes_off_are_told_apart) {
	static const char *const cases[][3] = {
		{"[none] integrity confidentiality\n", "off\n", "writes-off"},
		{"", "off\n", "writes-off"},
		{"none [integrity] confidentiality\n", "default\n", "lockdown"},
		{"none integrity [confidentiality]\n", "off\n", "lockdown"},
		{"", "on\n", "lockdown"},
	};
	simulate("zen3", "0");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_file(path_of("kernel/security/lockdown"), cases[i][0], strlen(cases[i][0]));
		write_file(path_of("module/msr/parameters/allow_writes"), cases[i][1], strlen(cases[i][1]));
		struct pcbe_note note;
		diagnose_fault(&(struct fault){.error = -EPERM, .access = FAULT_WRITE}, "", simulation.folder, &note);
		cr_assert_str_eq(note.topic, cases[i][2]);
	}
}
