#include "daemon/engine/timer/tracker.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "daemon/engine/workers.h"
#include "daemon/os/host.h"
#include "daemon/os/hotplug.h"
#include "pcbe/perf/perf.h"

/* Looking at the rings touches no device, so it can be frequent on every CPU. */
#define GLANCE_NS (2 * NS_PER_MS)
#define HOTPLUG_CHECK_NS (100 * NS_PER_MS)
#define FIRST_RECORD_WAIT_NS (50 * NS_PER_MS)
#define DEAREST_SLEEP_NS (40 * NS_PER_US)
#define SLEEP_MEMORY 16

struct tracker {
	pthread_mutex_t life; /* held while a watch is added or dropped */
	pthread_t thread;
	sem_t stop;
	atomic_uint_fast64_t n_lost;
	uint64_t sleep_ns; /* the thread's own */

	pthread_mutex_t lock;
	struct timeline *timeline; /* NULL, like the next two, while nothing is watched */
	struct switches *switches;
	sem_t **alarms;
	struct cpu_list followed;
	int uevents_fd;        /* negative where they cannot be had */
	size_t n_tree_watches; /* those that need the tree of cgroups */
};

struct tracker *tracker_new(void) {
	struct tracker *tracker = calloc(1, sizeof(*tracker));
	if (tracker) {
		pthread_mutex_init(&tracker->life, NULL);
		pthread_mutex_init(&tracker->lock, NULL);
		sem_init(&tracker->stop, 0, 0);
	}
	return tracker;
}

static void take_record(void *context, const struct switch_record *record) {
	struct tracker *tracker = context;
	if (record->kind == SWITCH_LOST)
		tracker->n_lost += record->n_lost;
	if (record->kind == SWITCH_CGROUP && tracker->timeline->tree)
		cgroup_tree_seek(tracker->timeline->tree, record->cgroup);
	timeline_take(tracker->timeline, record);
}

void tracker_find_cgroup(struct tracker *tracker, unsigned cpu, uint64_t now_ns) {
	const struct cpu_timeline *line = &tracker->timeline->cpus[cpu];
	pid_t tid = tracker->timeline->tree && line->n_slices ? line->slices[line->n_slices - 1].tid : 0;
	uint64_t last_known = tid > 0 ? thread_cgroups_find(&tracker->timeline->thread_cgroups, tid) : 0;
	uint64_t cgroup = tid > 0 ? cgroup_tree_task_cgroup(tracker->timeline->tree, tid, last_known) : 0;
	/* A task that has gone from /proc has left its cgroup in the record of its last switch, or is about to. */
	if (cgroup)
		take_record(tracker, &(struct switch_record){
								 .kind = SWITCH_CGROUP, .cpu = cpu, .time_ns = now_ns, .tid = tid, .cgroup = cgroup});
	else if (tid > 0 || tid == -1)
		switches_drain(tracker->switches, monotonic_ns(), take_record, tracker);
}

struct timeline *tracker_lock(struct tracker *tracker, uint64_t *now_ns) {
	pthread_mutex_lock(&tracker->lock);
	*now_ns = monotonic_ns();
	switches_drain(tracker->switches, *now_ns, take_record, tracker);
	return tracker->timeline;
}

void tracker_unlock(struct tracker *tracker) {
	pthread_mutex_unlock(&tracker->lock);
}

void tracker_set_alarm(struct tracker *tracker, unsigned cpu, sem_t *alarm) {
	tracker->alarms[cpu] = alarm;
}

uint64_t tracker_lost_records(const struct tracker *tracker) {
	return tracker->n_lost;
}

/* The kernel drops a CPU's events when it goes offline, so one that is back needs a new ring. */
static int follow_cpus(struct tracker *tracker, const struct cpu_list *online) {
	struct cpu_list departed = {0}, followed = {0};
	int r = 0;
	hotplug_find_departed(tracker->uevents_fd, &departed);
	FOR_EACH_CPU (cpu, online) {
		int status = cpu < tracker->timeline->n_cpus ? 0 : -ERANGE;
		if (status == 0 && (!cpu_list_has(&tracker->followed, cpu) || cpu_list_has(&departed, cpu)) &&
		    (status = timeline_follow(tracker->timeline, cpu, monotonic_ns())) == 0)
			status = switches_follow(tracker->switches, cpu);
		if (status == 0)
			cpu_list_add(&followed, cpu);
		else
			r = status;
	}
	tracker->followed = followed;
	if (r == 0 && tracker->timeline->tree)
		r = switches_tell_cgroups(tracker->switches, true);
	return r;
}

/* A CPU that has come online is followed from now on, with a loss for every watch. */
static struct timeline *lock_checked(struct tracker *tracker, uint64_t *now_ns) {
	struct cpu_list online;
	int r = host_online_cpus(&online);
	struct timeline *timeline = tracker_lock(tracker, now_ns);
	if (r == 0)
		follow_cpus(tracker, &online);
	return timeline;
}

Cpcd__Cause tracker_read_watch(struct tracker *tracker, const struct watch *watch, uint64_t *run_ns) {
	uint64_t now_ns;
	const struct timeline *timeline = lock_checked(tracker, &now_ns);
	for (unsigned cpu = 0; cpu < timeline->n_cpus; cpu++)
		run_ns[cpu] = timeline_run_ns(timeline, watch, cpu, now_ns);
	Cpcd__Cause loss = watch->loss;
	tracker_unlock(tracker);
	return loss;
}

/* False once it is told to stop. A sleep has two switches, so its CPU time says what they cost on this machine. */
static bool sleep_until(struct tracker *tracker, uint64_t deadline_ns) {
	uint64_t before_ns = thread_cpu_ns();
	if (wait_until(&tracker->stop, deadline_ns))
		return false;
	uint64_t cost_ns = min_u64(thread_cpu_ns() - before_ns, DEAREST_SLEEP_NS);
	tracker->sleep_ns = tracker->sleep_ns ? (tracker->sleep_ns * (SLEEP_MEMORY - 1) + cost_ns) / SLEEP_MEMORY : cost_ns;
	return true;
}

static void *glance_at_rings(void *context) {
	struct tracker *tracker = context;
	host_ask_for_short_slices();
	uint64_t now_ns = monotonic_ns(), checked_ns = now_ns;
	while (sleep_until(tracker, now_ns + GLANCE_NS)) {
		uint64_t previous_ns = now_ns;
		bool check_is_due = now_ns - checked_ns > HOTPLUG_CHECK_NS;
		struct timeline *timeline = (check_is_due ? lock_checked : tracker_lock)(tracker, &now_ns);
		checked_ns = check_is_due ? now_ns : checked_ns;
		for (unsigned cpu = 0; cpu < timeline->n_cpus; cpu++) {
			if (!cpu_list_has(&tracker->followed, cpu))
				continue;
			timeline->cpus[cpu].switch_ns = tracker->sleep_ns / 2;
			timeline_trim(timeline, cpu);
			if (tracker->alarms[cpu] && timeline_was_watched(timeline, cpu, previous_ns)) {
				sem_post(tracker->alarms[cpu]);
				tracker->alarms[cpu] = NULL;
			}
		}
		tracker_unlock(tracker);
	}
	return NULL;
}

static void await_first_records(struct tracker *tracker) {
	uint64_t deadline_ns = monotonic_ns() + FIRST_RECORD_WAIT_NS;
	FOR_EACH_CPU (cpu, &tracker->followed) {
		while (tracker->timeline->cpus[cpu].is_new && monotonic_ns() < deadline_ns) {
			usleep(100);
			switches_drain(tracker->switches, monotonic_ns(), take_record, tracker);
		}
	}
}

static void forget_timeline(struct tracker *tracker) {
	close_fd(&tracker->uevents_fd);
	switches_free(tracker->switches);
	timeline_free(tracker->timeline);
	free(tracker->alarms);
	tracker->switches = NULL;
	tracker->timeline = NULL;
	tracker->alarms = NULL;
	tracker->followed = (struct cpu_list){0};
}

static int start_tracking(struct tracker *tracker, struct refusal *refusal) {
	unsigned n_cpus = host_cpu_limit();
	struct cpu_list online;
	tracker->uevents_fd = hotplug_open_uevents();
	tracker->alarms = calloc(n_cpus, sizeof(*tracker->alarms));
	int r = tracker->alarms ? timeline_new(n_cpus, host_sees_all_tasks(), &tracker->timeline) : -ENOMEM;
	if (r == 0 && (r = switches_new(&tracker->switches)) == 0 && (r = host_online_cpus(&online)) == 0 &&
	    (r = follow_cpus(tracker, &online)) == 0) {
		await_first_records(tracker);
		r = start_thread(&tracker->thread, "cpcd-tracker", glance_at_rings, tracker);
	}
	if (r == 0)
		return 0;
	forget_timeline(tracker);
	perf_refuse(refusal, r);
	return refuse(refusal, NOT_SUPPORTED, "counting a task on msr takes every CPU's context switches, but %s",
	              refusal->text);
}

static void note_thread(void *thread_cgroups, pid_t tid, uint64_t cgroup) {
	thread_cgroups_set(thread_cgroups, tid, cgroup);
}

static int start_following_cgroups(struct tracker *tracker, struct refusal *refusal) {
	if (tracker->timeline->tree)
		return 0;
	if (!cgroups_are_known_to_perf())
		return refuse(
			refusal, NOT_SUPPORTED,
			"counting a cgroup on msr takes the perf_event controller, which a version 1 mount has; unmount that");
	int r = cgroup_tree_new(&tracker->timeline->tree, refusal);
	if (r < 0)
		return r;
	/* Or a task that is moved in its first slice would seem to have been in the new cgroup all along. */
	cgroup_tree_visit_threads(tracker->timeline->tree, note_thread, &tracker->timeline->thread_cgroups);
	return (r = switches_tell_cgroups(tracker->switches, true)) < 0 ? perf_refuse(refusal, r) : 0;
}

static void stop_following_cgroups_if_unwatched(struct tracker *tracker) {
	struct timeline *timeline = tracker->timeline;
	if (tracker->n_tree_watches || !timeline->tree)
		return;
	switches_tell_cgroups(tracker->switches, false);
	cgroup_tree_free(timeline->tree);
	timeline->tree = NULL;
	thread_cgroups_clear(&timeline->thread_cgroups);
}

static void stop_if_unwatched(struct tracker *tracker) {
	if (!LIST_EMPTY(&tracker->timeline->watches))
		return;
	sem_post(&tracker->stop);
	pthread_join(tracker->thread, NULL);
	forget_timeline(tracker);
	malloc_trim(0); /* slices grow with each burst of switches, and leave holes that the heap would keep */
}

struct enrolment {
	struct timeline *timeline;
	struct watch *watch;
	bool awaits_exec;
	uint64_t now_ns;
};

static void enrol_thread(void *context, pid_t tid) {
	const struct enrolment *enrolment = context;
	timeline_add_task(enrolment->timeline, enrolment->watch, tid, enrolment->awaits_exec, enrolment->now_ns);
}

static int aim_watch(struct tracker *tracker, struct watch *watch, const struct target *target, bool by_cgroup,
                     uint64_t now_ns, struct refusal *refusal) {
	struct timeline *timeline = tracker->timeline;
	int r = 0;
	if ((by_cgroup || target->kind == TARGET_CGROUP) && (r = start_following_cgroups(tracker, refusal)) == 0) {
		watch->tree = timeline->tree;
		tracker->n_tree_watches++;
	}
	if (r < 0)
		return r;
	if (target_is_task(target)) {
		watch->pid = target->task.pid;
		watch->is_of_thread = target->kind == TARGET_THREAD;
		watch->follow_threads = target_follows_threads(target);
		watch->follow_processes = target->inherit;
		/* With the lock held since the drain, each thread is in /proc or in a fork record still to be taken. */
		r = target_visit_threads(target, enrol_thread, &(struct enrolment){timeline, watch, target->on_exec, now_ns});
		return r < 0 ? perf_refuse(refusal, r) : 0;
	}
	struct cgroup_node *node = NULL;
	if (target->kind == TARGET_CGROUP && !(node = cgroup_tree_seek(timeline->tree, target->cgroup.id)))
		return refuse_no_memory(refusal);
	timeline_widen_watch(timeline, watch, node);
	return 0;
}

int tracker_add_watch(struct tracker *tracker, const struct target *target, bool by_cgroup, struct watch **out,
                      struct refusal *refusal) {
	pthread_mutex_lock(&tracker->life);
	int r = tracker->timeline ? 0 : start_tracking(tracker, refusal);
	if (r == 0) {
		uint64_t now_ns;
		*out = timeline_add_watch(tracker_lock(tracker, &now_ns));
		r = *out ? aim_watch(tracker, *out, target, by_cgroup, now_ns, refusal) : refuse_no_memory(refusal);
		tracker_unlock(tracker);
		stop_if_unwatched(tracker);
	}
	pthread_mutex_unlock(&tracker->life);
	return r;
}

void tracker_drop_watch(struct tracker *tracker, struct watch *watch) {
	if (!watch)
		return;
	uint64_t now_ns;
	pthread_mutex_lock(&tracker->life);
	struct timeline *timeline = tracker_lock(tracker, &now_ns);
	tracker->n_tree_watches -= watch->tree != NULL;
	timeline_drop_watch(timeline, watch, now_ns);
	stop_following_cgroups_if_unwatched(tracker);
	tracker_unlock(tracker);
	stop_if_unwatched(tracker);
	pthread_mutex_unlock(&tracker->life);
}
