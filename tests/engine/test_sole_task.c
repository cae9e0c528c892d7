#include "daemon/engine/timer/sole_task.h"
#include "tests/engine/records.h"

enum {
	IDLE,
	DAEMON = 100,
	HOG,
	WORKER,
	WATCHED
};

static struct timeline *timeline;
static struct sole_task sole_task;
static uint64_t now_ns;

static void set_up(void) {
	timeline = idle_timeline(1);
	watch_thread(timeline, WATCHED, false, 0);
}

static void tear_down(void) {
	discard_timeline(timeline);
}

TestSuite(sole_task, .init = set_up, .fini = tear_down);

static void run(pid_t task, uint64_t us) {
	timeline_take(timeline, &(struct switch_record){
								.kind = SWITCH_RUNNING, .time_ns = now_ns, .next_pid = task, .next_tid = task});
	now_ns += us * NS_PER_US;
}

/* Runs a task, and then has the daemon look. */
static uint64_t solo_us_after(pid_t task, uint64_t us) {
	run(task, us);
	run(DAEMON, 10);
	return sole_task_follow(&sole_task, &timeline->cpus[0], DAEMON) / NS_PER_US;
}

Test(sole_task, it_outlasts_the_daemon_and_some_housekeeping) {
	cr_expect_eq(solo_us_after(IDLE, 5000), 0);
	cr_expect_eq(solo_us_after(HOG, 5000), 5000);
	cr_expect_eq(solo_us_after(WORKER, 15), 5025);
	cr_expect_eq(solo_us_after(HOG, 100), 5135);
}

Test(sole_task, it_ends_with_a_watched_task_or_too_much_of_others) {
	solo_us_after(HOG, 5000);
	cr_expect_eq(solo_us_after(WATCHED, 1), 1);
	solo_us_after(HOG, 5000);
	solo_us_after(WORKER, 15);
	cr_expect_eq(solo_us_after(WORKER, 15), 15);
	solo_us_after(HOG, 3600000000);
	cr_expect_eq(solo_us_after(WORKER, 1000), 1000);
}

Test(sole_task, a_daemon_on_another_cpu_disturbs_nobody) {
	solo_us_after(HOG, 5000);
	run(HOG, 5000);
	cr_expect_eq(sole_task_follow(&sole_task, &timeline->cpus[0], DAEMON), 0);
}
