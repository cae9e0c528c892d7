#include "tests/engine/records.h"

enum {
	IDLE = 0,
	EXITING = -1,
	LEADER = 100,
	THREAD = 101,
	CHILD = 200,
	STRANGER = 300,
};

static struct timeline *timeline;

static void start(void) {
	timeline = idle_timeline(2);
}

static void finish(void) {
	discard_timeline(timeline);
}

TestSuite(timeline, .init = start, .fini = finish);

static void record_fork(uint64_t time_ns, pid_t parent, pid_t pid, pid_t tid) {
	struct switch_record record = {
		.kind = SWITCH_FORK, .time_ns = time_ns, .pid = pid, .tid = tid, .parent_pid = parent, .parent_tid = parent};
	timeline_take(timeline, &record);
}

static void record_exec(uint64_t time_ns, pid_t pid) {
	timeline_take(timeline, &(struct switch_record){.kind = SWITCH_EXEC, .time_ns = time_ns, .pid = pid, .tid = pid});
}

static void record_exit(uint64_t time_ns, pid_t tid) {
	timeline_take(timeline, &(struct switch_record){.kind = SWITCH_EXIT, .time_ns = time_ns, .tid = tid});
}

static void run_between(pid_t tid, unsigned cpu, uint64_t from_ns, uint64_t to_ns) {
	record_switch(timeline, cpu, from_ns, IDLE, tid);
	record_switch(timeline, cpu, to_ns, tid, IDLE);
}

static struct watch *watch_process(pid_t pid, bool inherit, uint64_t time_ns) {
	struct watch *watch = watch_thread(timeline, pid, false, time_ns);
	watch->pid = pid;
	watch->follow_threads = true;
	watch->follow_processes = inherit;
	return watch;
}

/* On both CPUs, up to time 1000. */
static uint64_t run_ns(const struct watch *watch) {
	return timeline_run_ns(timeline, watch, 0, 1000) + timeline_run_ns(timeline, watch, 1, 1000);
}

Test(timeline, a_thread_is_followed_across_cpus) {
	const struct watch *watch = watch_thread(timeline, THREAD, false, 0);
	run_between(THREAD, 0, 10, 30);
	run_between(STRANGER, 0, 30, 50);
	record_switch(timeline, 1, 900, IDLE, THREAD);
	cr_expect_eq(timeline_run_ns(timeline, watch, 0, 1000), 20);
	cr_expect_eq(timeline_run_ns(timeline, watch, 1, 1000), 100);
}

Test(timeline, both_records_of_a_switch_make_one_slice) {
	size_t n_slices = timeline->cpus[0].n_slices;
	record_switch(timeline, 0, 10, IDLE, THREAD);
	record_switch(timeline, 0, 11, IDLE, THREAD);
	cr_expect_eq(timeline->cpus[0].n_slices, n_slices + 1);
}

Test(timeline, a_running_task_counts_from_when_it_is_watched) {
	record_switch(timeline, 0, 10, IDLE, THREAD);
	const struct watch *first = watch_thread(timeline, THREAD, false, 400);
	const struct watch *second = watch_thread(timeline, THREAD, false, 700);
	cr_expect_eq(run_ns(first), 600);
	cr_expect_eq(run_ns(second), 300);
}

Test(timeline, a_cpus_first_record_says_who_was_running) {
	const struct watch *watch = watch_thread(timeline, THREAD, false, 0);
	cr_assert_eq(timeline_follow(timeline, 1, 100), 0);
	cr_expect_eq(watch->loss, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
	record_switch(timeline, 1, 150, THREAD, IDLE);
	cr_expect_eq(run_ns(watch), 50);
}

Test(timeline, each_watch_follows_only_the_forks_that_it_asked_for) {
	const struct watch *thread = watch_thread(timeline, LEADER, false, 0);
	const struct watch *process = watch_process(LEADER, false, 0), *family = watch_process(LEADER, true, 0);
	record_fork(1, LEADER, LEADER, THREAD);
	record_fork(2, LEADER, CHILD, CHILD);
	record_fork(3, CHILD, CHILD, CHILD + 1);
	record_fork(4, STRANGER, STRANGER + 1, STRANGER + 1);
	run_between(LEADER, 0, 10, 11);
	run_between(THREAD, 0, 20, 22);
	run_between(CHILD, 1, 30, 34);
	run_between(CHILD + 1, 1, 40, 48);
	run_between(STRANGER + 1, 1, 50, 66);
	cr_expect_eq(run_ns(thread), 1);
	cr_expect_eq(run_ns(process), 1 + 2);
	cr_expect_eq(run_ns(family), 1 + 2 + 4 + 8);
}

Test(timeline, a_child_outlives_its_parent) {
	const struct watch *watch = watch_process(LEADER, true, 0);
	record_fork(1, LEADER, CHILD, CHILD);
	record_exit(2, LEADER);
	run_between(CHILD, 0, 10, 30);
	cr_expect_eq(run_ns(watch), 20);
}

Test(timeline, a_thread_that_is_both_listed_and_forked_counts_once) {
	struct watch *process = watch_process(LEADER, false, 5);
	timeline_add_task(timeline, process, THREAD, false, 5);
	const struct watch *thread = watch_thread(timeline, THREAD, false, 5);
	record_fork(4, LEADER, LEADER, THREAD);
	run_between(THREAD, 0, 10, 30);
	cr_expect_eq(run_ns(process), 20);
	cr_expect_eq(run_ns(thread), 20);
}

Test(timeline, a_watch_can_wait_for_the_exec) {
	const struct watch *waiting = watch_thread(timeline, LEADER, true, 0), *eager = watch_process(LEADER, false, 0);
	record_switch(timeline, 0, 100, IDLE, LEADER);
	cr_expect_eq(run_ns(waiting), 0);
	record_exec(400, LEADER);
	cr_expect_eq(run_ns(waiting), 600);
	cr_expect_eq(run_ns(eager), 900);
}

/* The kernel ends the leader, and the thread goes on under the leader's id. */
static void exec_in_thread(void) {
	record_switch(timeline, 0, 100, IDLE, THREAD);
	record_exit(150, LEADER);
	record_exec(200, LEADER);
}

Test(timeline, a_thread_that_execs_keeps_its_watches_under_its_new_id) {
	const struct watch *thread = watch_thread(timeline, THREAD, false, 0);
	const struct watch *leader = watch_thread(timeline, LEADER, false, 0);
	exec_in_thread();
	record_switch(timeline, 0, 300, LEADER, IDLE);
	run_between(LEADER, 1, 400, 410);
	run_between(THREAD, 1, 500, 505);
	cr_expect_eq(run_ns(thread), 210);
	cr_expect_eq(run_ns(leader), 0);
}

static void exec_privileged(pid_t former_tid, pid_t pid) {
	record_switch(timeline, 0, 100, IDLE, former_tid);
	record_exec(150, pid);
	record_exit(150, pid);
}

Test(timeline, a_childs_privileged_exec_is_a_loss_to_those_who_follow_it) {
	const struct watch *process = watch_process(LEADER, false, 0), *family = watch_process(LEADER, true, 0);
	record_fork(1, LEADER, CHILD, CHILD);
	exec_privileged(CHILD, CHILD);
	cr_expect_eq(run_ns(family), 50);
	cr_expect_eq(family->loss, CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC);
	cr_expect_not(process->loss);
}

Test(timeline, a_thread_is_not_followed_into_a_privileged_program) {
	const struct watch *thread = watch_thread(timeline, THREAD, false, 0);
	exec_privileged(THREAD, LEADER);
	cr_expect_eq(run_ns(thread), 50);
	cr_expect_eq(thread->loss, CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC);
}

Test(timeline, an_exit_after_an_ordinary_exec_is_no_loss) {
	const struct watch *family = watch_process(LEADER, true, 0);
	record_switch(timeline, 0, 100, IDLE, LEADER);
	record_exec(150, LEADER);
	timeline_take(timeline, &(struct switch_record){.kind = SWITCH_MAP, .time_ns = 151, .tid = LEADER});
	record_exit(152, LEADER);
	cr_expect_not(family->loss);
}

Test(timeline, a_thread_that_is_preempted_as_it_takes_the_leaders_id_is_missed_aloud) {
	struct watch *thread = watch_thread(timeline, THREAD, false, 0);
	thread->pid = LEADER;
	thread->is_of_thread = true;
	record_switch(timeline, 0, 100, IDLE, THREAD);
	record_switch(timeline, 0, 110, LEADER, IDLE);
	record_switch(timeline, 0, 120, IDLE, LEADER);
	record_exec(150, LEADER);
	cr_expect_eq(thread->loss, CPCD__CAUSE__CAUSE_MISSED_THREAD);
}

Test(timeline, a_thread_that_has_execed_unwatched_is_known_by_its_new_id) {
	exec_in_thread();
	cr_expect_eq(run_ns(watch_process(LEADER, false, 300)), 700);
}

Test(timeline, counting_ends_at_the_exit) {
	const struct watch *watch = watch_thread(timeline, THREAD, false, 0);
	record_switch(timeline, 0, 100, IDLE, THREAD);
	record_exit(150, THREAD);
	record_switch(timeline, 0, 170, EXITING, IDLE);
	run_between(EXITING, 0, 200, 220);
	cr_expect_eq(run_ns(watch), 50);
	cr_expect_not(watch->loss);
}

Test(timeline, a_last_record_without_a_tid_belongs_to_the_task_last_switched_in) {
	const struct watch *watch = watch_thread(timeline, THREAD, false, 0);
	record_switch(timeline, 0, 100, IDLE, THREAD);
	record_switch(timeline, 0, 170, EXITING, STRANGER);
	cr_expect_eq(run_ns(watch), 70);
}

Test(timeline, a_watched_task_that_came_with_no_record_makes_the_slice_unknown) {
	watch_thread(timeline, THREAD, false, 0);
	record_switch(timeline, 0, 10, IDLE, STRANGER);
	record_switch(timeline, 0, 30, THREAD, IDLE);
	cr_expect_eq(timeline->cpus[0].slices[1].tid, TID_UNKNOWN);
}

Test(timeline, a_reused_tid_is_a_new_task) {
	const struct watch *exited = watch_thread(timeline, THREAD, false, 0);
	const struct watch *vanished = watch_thread(timeline, CHILD, false, 0);
	const struct watch *new_parent = watch_process(STRANGER, true, 0);
	record_exit(10, THREAD);
	record_fork(20, STRANGER, THREAD, THREAD);
	record_fork(21, STRANGER, CHILD, CHILD);
	run_between(THREAD, 0, 30, 40);
	run_between(CHILD, 0, 50, 55);
	cr_expect_eq(run_ns(exited), 0);
	cr_expect_eq(run_ns(vanished), 0);
	cr_expect_eq(run_ns(new_parent), 15);
}

Test(timeline, lost_records_put_in_doubt_the_watches_that_follow_forks) {
	const struct watch *thread = watch_thread(timeline, THREAD, false, 0), *process = watch_process(LEADER, false, 0);
	record_switch(timeline, 0, 100, IDLE, THREAD);
	record_loss(timeline, 0, 120);
	cr_expect(timeline_was_watched(timeline, 0, 500));
	record_switch(timeline, 0, 900, STRANGER, THREAD);
	cr_expect_eq(run_ns(thread), 120);
	cr_expect_not(thread->loss);
	cr_expect_eq(process->loss, CPCD__CAUSE__CAUSE_LOST_RECORDS);
}

Test(timeline, lost_records_put_in_doubt_a_watch_that_waits_for_an_exec) {
	const struct watch *watch = watch_thread(timeline, THREAD, true, 0);
	record_loss(timeline, 0, 120);
	cr_expect_eq(watch->loss, CPCD__CAUSE__CAUSE_LOST_RECORDS);
}

Test(timeline, a_cpu_is_watched_only_around_a_watched_task) {
	watch_thread(timeline, THREAD, false, 0);
	record_switch(timeline, 0, 100, IDLE, THREAD);
	record_switch(timeline, 1, 100, IDLE, STRANGER);
	cr_expect(timeline_was_watched(timeline, 0, 500));
	cr_expect_not(timeline_was_watched(timeline, 1, 50));
	record_switch(timeline, 0, 200, THREAD, STRANGER);
	cr_expect(timeline_was_watched(timeline, 0, 200));
	cr_expect_not(timeline_was_watched(timeline, 0, 201));
}

Test(timeline, trimming_keeps_what_is_needed_and_all_run_time) {
	const struct watch *watch = watch_thread(timeline, THREAD, false, 0);
	for (uint64_t time_ns = 100; time_ns < 900; time_ns += 100)
		run_between(THREAD, 0, time_ns, time_ns + 10);
	timeline->cpus[0].keep_from_ns = 705;
	timeline_trim(timeline, 0);
	cr_expect_eq(timeline->cpus[0].slices[0].start_ns, 700);
	timeline->cpus[0].keep_from_ns = UINT64_MAX;
	timeline_trim(timeline, 0);
	cr_expect_eq(timeline->cpus[0].n_slices, 1);
	cr_expect_eq(run_ns(watch), 80);
}

Test(timeline, dropping_a_watch_leaves_the_others_their_tasks) {
	struct watch *dropped = watch_process(LEADER, true, 0);
	const struct watch *kept = watch_process(LEADER, false, 0);
	const pid_t n_tasks = 3 * TIMELINE_BUCKETS;
	for (pid_t tid = 1000; tid < 1000 + n_tasks; tid++)
		record_fork(1, LEADER, tid % 3 ? tid : LEADER, tid);
	timeline_drop_watch(timeline, dropped, 2);
	for (pid_t tid = 1000; tid < 1000 + n_tasks; tid++)
		run_between(tid, 0, (uint64_t)tid, (uint64_t)tid + 1);
	cr_expect_eq(run_ns(kept), (uint64_t)n_tasks / 3);
}
