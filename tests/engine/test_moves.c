/* Tasks that change their cgroup, which the timeline learns only afterwards. */
#include "daemon/engine/timer/apportion.h"
#include "tests/engine/records.h"

enum {
	IDLE = 0,
	TASK = 100,
	CHILD = 200,
	STRANGER = 300,
};

enum {
	ROOT = 1,
	WATCHED,
	OTHER,
};

static struct cgroup_tree *tree;
static struct timeline *timeline;
static struct watch *watch;

static void start(void) {
	tree = calloc(1, sizeof(*tree));
	cr_assert_not_null(tree);
	tree->root_fd = -1;
	TAILQ_INIT(&tree->parents_first);
	struct cgroup_node *root = cgroup_tree_add(tree, NULL, ROOT, "");
	cgroup_tree_add(tree, root, OTHER, "other");

	timeline = idle_timeline(1);
	watch = timeline_add_watch(timeline);
	watch->tree = timeline->tree = tree;
	timeline_widen_watch(timeline, watch, cgroup_tree_add(tree, root, WATCHED, "watched"));
}

static void finish(void) {
	discard_timeline(timeline);
	cgroup_tree_free(tree);
}

TestSuite(moves, .init = start, .fini = finish);

static void record_cgroup(uint64_t time_ns, pid_t tid, uint64_t cgroup) {
	timeline_take(timeline,
	              &(struct switch_record){.kind = SWITCH_CGROUP, .time_ns = time_ns, .tid = tid, .cgroup = cgroup});
}

static void record_fork(pid_t parent, pid_t child) {
	timeline_take(timeline, &(struct switch_record){.kind = SWITCH_FORK, .tid = child, .parent_tid = parent});
}

static void record_exit(pid_t tid) {
	timeline_take(timeline, &(struct switch_record){.kind = SWITCH_EXIT, .tid = tid});
}

/* The task runs from 100 to 200 and ends up in `cgroup`. Gives the watch's share of the 1,000 events of that time. */
static struct tally share_of_slice(pid_t tid, uint64_t cgroup) {
	record_switch(timeline, 0, 100, IDLE, tid);
	record_cgroup(200, tid, cgroup);
	record_switch(timeline, 0, 200, tid, IDLE);

	struct apportionment apportionment = {0};
	struct tally tally = {0};
	struct carry carry = {0};
	cr_assert_eq(
		apportion_interval(&apportionment, &timeline->cpus[0], &(struct interval){{50, 50}, {250, 250}, 1000}, false),
		0);
	apportion_to_watch(&apportionment, watch, &tally, &carry);
	apportionment_clear(&apportionment);
	return tally;
}

Test(moves, a_task_that_stays_in_has_it_all) {
	thread_cgroups_set(&timeline->thread_cgroups, TASK, WATCHED);
	cr_expect_eq(share_of_slice(TASK, WATCHED).low, 1000);
}

Test(moves, a_task_that_stays_out_has_nothing) {
	thread_cgroups_set(&timeline->thread_cgroups, TASK, ROOT);
	cr_expect_eq(share_of_slice(TASK, OTHER).high, 0);
}

Test(moves, a_task_that_leaves_in_its_first_slice_may_have_had_it_all) {
	thread_cgroups_set(&timeline->thread_cgroups, TASK, WATCHED);
	struct tally share = share_of_slice(TASK, OTHER);
	cr_expect(share.low == 0 && share.high == 1000);
}

Test(moves, a_child_that_is_moved_in_may_have_had_nothing) {
	thread_cgroups_set(&timeline->thread_cgroups, TASK, OTHER);
	record_fork(TASK, CHILD);
	struct tally share = share_of_slice(CHILD, WATCHED);
	cr_expect(share.low == 0 && share.high == 1000);
}

Test(moves, a_cpu_is_watched_from_the_start_of_a_members_slice) {
	thread_cgroups_set(&timeline->thread_cgroups, TASK, WATCHED);
	record_switch(timeline, 0, 100, IDLE, STRANGER);
	cr_expect_not(timeline_was_watched(timeline, 0, 50));
	record_switch(timeline, 0, 200, STRANGER, TASK);
	cr_expect(timeline_was_watched(timeline, 0, 50));
}

Test(moves, a_member_that_came_with_no_record_makes_the_slice_unknown) {
	thread_cgroups_set(&timeline->thread_cgroups, TASK, WATCHED);
	record_switch(timeline, 0, 100, IDLE, STRANGER);
	record_cgroup(150, STRANGER, OTHER);
	record_switch(timeline, 0, 200, TASK, IDLE);
	cr_expect_eq(apportion_run_ns(&timeline->cpus[0], watch, 0, 300), 100);
}

Test(moves, exited_threads_are_forgotten_but_not_a_reused_id) {
	thread_cgroups_set(&timeline->thread_cgroups, TASK, WATCHED);
	for (pid_t tid = CHILD; tid < CHILD + 2 * THREAD_CGROUPS_EXITS_KEPT; tid++) {
		record_fork(TASK, tid);
		record_exit(tid);
		cr_assert_eq(thread_cgroups_find(&timeline->thread_cgroups, tid), WATCHED);
		if (tid == CHILD)
			record_fork(TASK, tid);
	}
	cr_expect_eq(thread_cgroups_find(&timeline->thread_cgroups, CHILD), WATCHED);
	cr_expect_eq(thread_cgroups_find(&timeline->thread_cgroups, CHILD + 1), 0);
}
