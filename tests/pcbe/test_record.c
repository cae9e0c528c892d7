/* What a start finds after a kill -9. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "pcbe/msr/record.h"
#include "tests/pcbe/simulation.h"

TestSuite(record, .fini = simulation_end);

/* The record as it was at the moment of death. */
static struct {
	char path[PATH_MAX];
	union {
		struct record_header header;
		char bytes[16384];
	};
	size_t size;
} remains;

static unsigned steps_to_live;
static bool dead;

static bool find_record(void) {
	glob_t found;
	bool exists = glob(path_of("state/pics-????????????????"), 0, NULL, &found) == 0;
	if (exists)
		snprintf(remains.path, sizeof(remains.path), "%s", found.gl_pathv[0]);
	globfree(&found);
	return exists;
}

/* From its death on, nothing that the back end does reaches the registers, and what it does to the record is undone. */
static int live_or_die(void) {
	if (!dead && steps_to_live-- == 0) {
		cr_assert(find_record());
		int fd = open(remains.path, O_RDONLY | O_CLOEXEC);
		remains.size = (size_t)read(fd, remains.bytes, sizeof(remains.bytes));
		cr_assert_lt(remains.size, sizeof(remains.bytes));
		close(fd);
		dead = true;
	}
	return dead ? -EIO : 0;
}

static void die_after(unsigned steps) {
	steps_to_live = steps;
	dead = false;
	simulation.intercept = live_or_die;
}

static void put_back_remains(void) {
	write_file(remains.path, remains.bytes, remains.size);
}

/* False if it lived to the end. */
static bool bury(void) {
	stop();
	simulation.intercept = NULL;
	if (dead)
		put_back_remains();
	return dead;
}

static void kill_while_counting(unsigned cpu) {
	program(cpu, FRAME(ENTRY("cycles"), ENTRY("instructions")));
	die_after(0);
	cr_assert(bury());
	assert_hex(counting_pics(cpu), 0x3);
}

static void die_at_every_step(const char *processor, unsigned foreign_pic, void (*work)(void)) {
	simulate(processor, "0");
	seize(0, foreign_pic);
	for (unsigned step = 0;; step++) {
		die_after(step);
		if (try_start(PCBE_MSR) == 0)
			work();
		if (!bury()) {
			cr_assert_gt(step, 20);
			return;
		}
		start();
		assert_nothing_left();
		stop();
	}
}

static void rotate_on_intel(void) {
	try_program(0, FRAME(ENTRY("cpu/event=0xb7,umask=1,offcore_rsp=1/"),
	                     ENTRY("r11"), [FIXED_PIC_BASE] = ENTRY("instructions")));
	try_program(0, FRAME(ENTRY("cpu/event=0xb7,umask=1,offcore_rsp=2/"), ENTRY("r12"),
	                     [FIXED_PIC_BASE + 2] = ENTRY("ref-cycles")));
}

static void rotate_on_zen(void) {
	try_program(0, FRAME(ENTRY("amd_l3/event=4/")));
	try_program(0, FRAME([2] = ENTRY("rf03")));
	try_program(0, FRAME([2] = ENTRY("cycles"), ENTRY("instructions")));
}

static void rotate_on_pic_1(void) {
	try_program(0, FRAME([1] = ENTRY("instructions")));
	try_program(0, FRAME([1] = ENTRY("branches")));
}

Test(record, a_kill_at_any_step_leaves_nothing_on_intel) {
	die_at_every_step("skylake", FIXED_PIC_BASE + 1, rotate_on_intel);
}

Test(record, a_kill_at_any_step_leaves_nothing_on_zen) {
	die_at_every_step("zen4", 0, rotate_on_zen);
}

Test(record, a_kill_at_any_step_leaves_nothing_in_a_shared_register) {
	die_at_every_step("p5", 0, rotate_on_pic_1);
}

Test(record, a_kill_during_the_clean_up_loses_no_claim) {
	simulate("zen4", "0");
	for (unsigned step = 0; step < 16; step++) {
		start();
		kill_while_counting(0);
		die_after(step);
		try_start(PCBE_MSR);
		cr_assert(bury());
		start();
		assert_nothing_left();
		stop();
	}
}

Test(record, a_pic_that_another_took_since_is_left_alone) {
	start_on("zen4", "0");
	kill_while_counting(0);
	seize(0, 1);
	start();
	assert_hex(counting_pics(0), 0x2);
	assert_nothing_left();
}

Test(record, claims_outlast_a_run_in_which_their_cpu_is_offline) {
	start_on("alderlake", "0,2");
	kill_while_counting(2);
	set_online(2, false);
	start();
	stop();
	set_online(2, true);
	start();
	assert_nothing_left();
}

Test(record, a_clean_stop_removes_it) {
	start_on("zen3", "0");
	program(0, FRAME(ENTRY("cycles")));
	cr_assert(find_record());
	stop();
	cr_assert_not(find_record());
}

Test(record, that_of_another_boot_is_void) {
	start_on("zen3", "0");
	kill_while_counting(0);
	if (!remains.header.boot_id[0])
		skip_simulation("the kernel's boot id is hidden here");
	remains.header.boot_id[0] = 'x';
	put_back_remains();
	start();
	assert_hex(free_pics(0), 0x3c);
	cr_assert_null(find_note("stale-record"));
}

Test(record, one_that_cannot_be_trusted_is_reported_and_not_obeyed) {
	enum {
		OTHER_VERSION,
		TRUNCATED,
		WRITABLE,
		LINK,
		N_DAMAGES
	};
	for (int damage = 0; damage < N_DAMAGES; damage++) {
		start_on("zen3", "0");
		kill_while_counting(0);
		remains.header.version += damage == OTHER_VERSION;
		remains.size -= damage == TRUNCATED;
		put_back_remains();
		if (damage == WRITABLE)
			cr_assert_eq(chmod(remains.path, 0666), 0);
		if (damage == LINK)
			cr_assert(rename(remains.path, path_of("target")) == 0 && symlink(path_of("target"), remains.path) == 0);
		start();
		cr_assert(find_note("stale-record"), "damage %d", damage);
		assert_hex(counting_pics(0), 0x3);
	}
}

Test(record, the_state_directory_must_be_ours_alone) {
	simulate("zen3", "0");
	cr_assert(mkdir(path_of("elsewhere"), 0700) == 0 && symlink("elsewhere", simulation.state_dir) == 0);
	assert_refused(try_start(PCBE_MSR), CPCD__CODE__DEVICE_FAULT, "it is a symbolic link");
	snprintf(simulation.state_dir, sizeof(simulation.state_dir), "%s", path_of("state/"));
	assert_refused(try_start(PCBE_MSR), CPCD__CODE__DEVICE_FAULT, "it is a symbolic link");
	snprintf(simulation.state_dir, sizeof(simulation.state_dir), "%s", path_of("elsewhere"));
	cr_assert_eq(chmod(simulation.state_dir, 01777), 0);
	assert_refused(try_start(PCBE_MSR), CPCD__CODE__DEVICE_FAULT, "can write to it");
	cr_assert_eq(machine.n_writes, 0);
}
