/* The choice of back end, and the diagnosis when there is none. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/pcbe/simulation.h"

TestSuite(open, .fini = simulation_end);

static bool has_core_pmu(void) {
	for (size_t i = 0; i < simulation.pcbe->pmus.n_pmus; i++)
		if (simulation.pcbe->pmus.pmus[i]->kind == PMU_CORE)
			return true;
	return false;
}

static bool kernel_drives_core(void) {
	cr_assert_eq(try_start(PCBE_PERF), 0);
	bool drives = has_core_pmu();
	stop();
	return drives;
}

/* By name the start fails. With auto it goes on, unless the kernel's own PMU spares it the attempt. */
static void assert_diagnosis(const char *topic) {
	char words[64];
	snprintf(words, sizeof(words), "(%s)", topic);
	assert_refused(try_start(PCBE_MSR), CPCD__CODE__DEVICE_FAULT, words);
	bool spared = kernel_drives_core();
	cr_assert_eq(try_start(PCBE_AUTO), 0);
	cr_assert_str_eq(simulation.pcbe->backend, "perf");
	cr_assert_eq(has_core_pmu(), spared);
	cr_assert_eq(encode("page-faults")->pmu->kind, PMU_SOFTWARE);
	const struct pcbe_note *note = find_note(topic);
	cr_assert(spared ? !note : note && note->cause[0] && note->fix[0]);
	stop();
}

Test(open, auto_takes_msr_only_where_the_kernel_drives_no_core_pmu) {
	simulate("zen3", "0-1");
	bool spared = kernel_drives_core();
	cr_assert_eq(try_start(PCBE_AUTO), 0);
	cr_assert_str_eq(simulation.pcbe->backend, spared ? "perf" : "msr");
	cr_assert_eq(machine.n_writes == 0, spared);
	cr_assert_null(find_note("no-pmu"));
	assert_nothing_left();
}

Test(open, auto_writes_no_msr_under_a_hypervisor) {
	simulate("zen3", "0-1");
	machine.is_virtual = true;
	set_online(0, false);
	bool spared = kernel_drives_core();
	cr_assert_eq(try_start(PCBE_AUTO), 0);
	cr_assert_str_eq(simulation.pcbe->backend, "perf");
	cr_assert_eq(machine.n_writes, 0);
	const struct pcbe_note *note = find_note("hypervisor");
	cr_assert(spared ? !note : note && strstr(note->fix, "backend = msr"));
	stop();
	start();
	cr_assert_gt(machine.n_writes, 0);
}

static int visit_highest_pic(void) {
	struct pic *pic = &machine.cpus[0]->pics[5];
	if (pic->select & SELECT_ENABLE) {
		pic->select = SELECT_INTERRUPT | SELECT_USER | 0xc0;
		cpu_refresh(machine.cpus[0]);
	}
	return 0;
}

Test(open, a_test_count_whose_pic_is_taken_does_not_blame_the_pmu) {
	simulate("zen3", "0");
	simulation.intercept = visit_highest_pic;
	start();
}

Test(open, msr_leaves_software_events_to_perf) {
	start_on("zen3", "0-1");
	cr_assert_str_eq(simulation.pcbe->processor, "AuthenticAMD-25-1-1");
	cr_assert_str_eq(encode("cycles")->pmu->ops->name, "msr");
	cr_assert_str_eq(encode("page-faults")->pmu->ops->name, "perf");
	cr_assert_eq(simulation.pcbe->n_notes, 0);
}

Test(open, perf_touches_no_device_and_makes_no_state_directory) {
	simulate("zen3", "0");
	cr_assert_eq(try_start(PCBE_PERF), 0);
	cr_assert_eq(find_note("no-pmu") == NULL, has_core_pmu());
	cr_assert_geq(cpu_list_count(&simulation.pcbe->cpus), sysconf(_SC_NPROCESSORS_ONLN));
	cr_assert_eq(simulation.n_accesses, 0);
	cr_assert_neq(access(simulation.state_dir, F_OK), 0);
}

Test(open, a_missing_module) {
	simulate("zen3", "0");
	cr_assert_eq(unlink(path_of("cpu/0/msr")), 0);
	assert_refused(try_start(PCBE_MSR), CPCD__CODE__DEVICE_FAULT, "(no-module)");
	snprintf(simulation.device_root, sizeof(simulation.device_root), "%s", path_of("absent"));
	assert_refused(try_start(PCBE_MSR), CPCD__CODE__DEVICE_FAULT, "modprobe msr");
	cr_assert_eq(try_start(PCBE_AUTO), 0);
	cr_assert_eq(find_note("no-pmu") == NULL, has_core_pmu());
	cr_assert_neq(access(simulation.state_dir, F_OK), 0);
}

Test(open, no_permission) {
	simulate("zen3", "0");
	cr_assert(chmod(simulation.folder, 0755) == 0 && chmod(path_of("cpu/0/msr"), 0) == 0);
	uid_t uid = geteuid();
	if (uid == 0 && seteuid(65534) < 0)
		skip_simulation("root cannot become another user here");
	assert_diagnosis("no-permission");
	cr_assert_eq(seteuid(uid), 0);
}

Test(open, no_pmu) {
	simulate("no-pmu", "0");
	assert_diagnosis("no-pmu");
	cr_assert_eq(machine.n_writes, 0);
	cr_assert_neq(access(simulation.state_dir, F_OK), 0);
}

Test(open, forbidden_writes) {
	simulate("zen3", "0");
	machine.cpus[0]->errors[OPERATION_WRITE] = EPERM;
	cr_assert_lt(try_start(PCBE_MSR), 0);
	assert_diagnosis(strstr(simulation.refusal.text, "allow_writes=off") ? "writes-off" : "lockdown");
}

Test(open, registers_that_fault) {
	for (enum operation operation = OPERATION_READ; operation <= OPERATION_WRITE; operation++) {
		simulate("skylake", "0");
		machine.cpus[0]->errors[operation] = EIO;
		assert_diagnosis("register-fault");
	}
}

Test(open, a_pmu_that_counts_slowly_or_never) {
	for (enum health health = HEALTH_FROZEN; health <= HEALTH_SLOW; health++) {
		simulate("zen4", "0-1");
		machine.health = health;
		assert_diagnosis("not-counting");
		assert_nothing_left();
	}
}

Test(open, a_second_daemon_is_refused_whatever_its_state_directory) {
	start_on("zen3", "0-1");
	program(0, FRAME(ENTRY("cycles")));
	struct pcbe *first = simulation.pcbe;
	simulation.pcbe = NULL;
	assert_diagnosis("devices-busy");
	snprintf(simulation.state_dir, sizeof(simulation.state_dir), "%s", path_of("other-state"));
	assert_diagnosis("devices-busy");
	assert_hex(counting_pics(0), 0x1);
	pcbe_close(first);
	start();
}

Test(open, a_device_that_is_a_symbolic_link_is_not_followed) {
	simulate("zen3", "0");
	cr_assert(unlink(path_of("cpu/0/msr")) == 0 && symlink("cpuid", path_of("cpu/0/msr")) == 0);
	assert_diagnosis("device-error");
}

Test(open, the_test_count_passes_over_a_cpu_with_no_free_pic) {
	simulate("k8", "0-1");
	for (unsigned pic = 0; pic < 4; pic++)
		seize(0, pic);
	start();
	cr_assert(machine.n_logged && machine.log[0].cpu == 1);
}
