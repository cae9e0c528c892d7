/* One bank's side of timer sampling: its copy of the slices, its filters' memory, and when it reads next. */
#include "daemon/engine/timer/apportion.h"
#include "daemon/engine/timer/remembered_rates.h"
#include "daemon/engine/timer/sole_task.h"
#include "daemon/engine/timer/tracker.h"

#define COOL_DOWN_NS (20 * NS_PER_MS) /* after a watched task has left */

/* A watch is young until it has run for this long on a CPU. */
#define YOUTH_NS (10 * NS_PER_MS)

/* It is unsure while its standard error is over this part of what the intervals with it have counted. */
#define TOLERANCE 0.005

/* With this many in one interval, a tick seldom sees a task alone. */
#define CHOPPY_SLICES 3

#define TICK_NS NS_PER_MS

/* For a while after a watch has been found young or unsure. */
#define HASTY_TICK_NS (200 * NS_PER_US)
#define HASTE_NS (2 * NS_PER_MS)

/* Among short slices every other read comes this soon, so that some intervals show one task's rate by itself. */
#define GLIMPSE_NS (20 * NS_PER_US)

/* A task that has just left, or is new, may soon come. So ticks come after this part of the time since then. */
#define ABSENCE_PART 32
#define SLOWEST_TICK_NS (50 * NS_PER_MS)

/*
 * Where we read from the CPU itself and interrupt one task, each tick only adds our own events to that task's. So ticks
 * come after this part of the time for which that has been so.
 */
#define ALONE_PART 8
#define LONGEST_ALONE_TICK_NS (12 * NS_PER_MS)

struct cpu_timer {
	struct tracker *tracker;
	unsigned cpu;
	pid_t daemon;
	sem_t *alarm;
	struct timeline *locked;
	uint64_t locked_ns;
	struct remembered_rates remembered_rates;

	/* The copy shares memberships with the timeline, so taking and dropping it need the tracker's lock. */
	struct cpu_timeline line;
	bool zero_is_idle;
	struct slice *room;
	size_t capacity;
	struct slice unknown; /* stands for all of them when there is no memory */
	struct watch absent_cgroup;

	struct sole_task sole_task;
	uint64_t alone_ns;   /* see sole_task_follow() */
	uint64_t watched_ns; /* when a watched task last ran on the CPU, or a watch was added */
	uint64_t unsure_ns;  /* when a watch was last found young, or its estimate poor */
	bool is_unsure;      /* in the read that is being booked, like the next */
	bool is_choppy;      /* a very short interval would help to tell a watch from its neighbours */
	bool is_in_the_way;  /* the latest read was made on the CPU itself, and so took it from a task */
	bool wants_glimpse;
	bool was_glimpse; /* the same, but it lasts until the next read is booked */
};

struct cpu_timer *cpu_timer_new(struct tracker *tracker, unsigned cpu, sem_t *alarm) {
	struct cpu_timer *timer = calloc(1, sizeof(*timer));
	if (timer) {
		timer->tracker = tracker;
		timer->cpu = cpu;
		timer->daemon = getpid();
		timer->alarm = alarm;
	}
	return timer;
}

static void drop_slices(struct cpu_timer *timer, bool frees_room) {
	while (timer->line.n_slices)
		membership_unref(timer->line.slices[--timer->line.n_slices].membership);
	if (frees_room) {
		free(timer->room);
		timer->room = NULL;
		timer->capacity = 0;
	}
}

void cpu_timer_free(struct cpu_timer *timer) {
	if (timer)
		drop_slices(timer, true);
	free(timer);
}

void cpu_timer_keep_slices(struct cpu_timer *timer) {
	uint64_t now_ns;
	struct timeline *timeline = tracker_lock(timer->tracker, &now_ns);
	timeline->cpus[timer->cpu].keep_from_ns = now_ns;
	tracker_unlock(timer->tracker);
}

const struct timeline *cpu_timer_lock(struct cpu_timer *timer) {
	timer->locked = tracker_lock(timer->tracker, &timer->locked_ns);
	tracker_find_cgroup(timer->tracker, timer->cpu, timer->locked_ns);
	return timer->locked;
}

bool cpu_timer_unlock(struct cpu_timer *timer, bool has_watches, uint64_t read_ns, bool is_booked) {
	struct cpu_timeline *line = &timer->locked->cpus[timer->cpu];
	bool is_hot = has_watches && timeline_was_watched(timer->locked, timer->cpu, read_ns - COOL_DOWN_NS);
	timer->watched_ns = max_u64(timer->watched_ns, line->last_watched_ns);
	tracker_set_alarm(timer->tracker, timer->cpu, has_watches && !is_hot ? timer->alarm : NULL);
	line->keep_from_ns = !has_watches ? UINT64_MAX
	                     : is_booked  ? read_ns
	                                  : min_u64(line->keep_from_ns, timer->locked_ns);
	timeline_trim(timer->locked, timer->cpu);
	if (!has_watches)
		drop_slices(timer, true);
	tracker_unlock(timer->tracker);
	return is_hot;
}

bool cpu_timer_take_slices(struct cpu_timer *timer, const struct timeline *timeline,
                           void (*visit)(void *context, const struct watch *watch), void *context) {
	const struct cpu_timeline *line = &timeline->cpus[timer->cpu];
	drop_slices(timer, false);
	timer->zero_is_idle = timeline->zero_is_idle;
	timer->absent_cgroup = (struct watch){.kind = WATCH_CGROUP, .cgroup = UINT64_MAX, .tree = timeline->tree};
	timer->watched_ns = max_u64(timer->watched_ns, line->last_watched_ns);
	if (array_reserve(&timer->room, &timer->capacity, line->n_slices, sizeof(*timer->room)) < 0) {
		timer->unknown = (struct slice){.tid = TID_UNKNOWN};
		timer->line = (struct cpu_timeline){.slices = &timer->unknown, .n_slices = 1};
		return false;
	}
	timer->line =
		(struct cpu_timeline){.slices = timer->room, .n_slices = line->n_slices, .switch_ns = line->switch_ns};
	for (size_t i = 0; i < line->n_slices; i++) {
		timer->room[i] = line->slices[i];
		if (line->slices[i].membership)
			line->slices[i].membership->n_references++;
	}
	return timeline_visit_watches(timeline, &timer->line, visit, context);
}

const struct cpu_timeline *cpu_timer_slices(const struct cpu_timer *timer) {
	return &timer->line;
}

const struct watch *cpu_timer_absent_watch(const struct cpu_timer *timer, bool of_cgroup) {
	static const struct watch absent_tasks = {.kind = WATCH_TASKS};
	return of_cgroup ? &timer->absent_cgroup : &absent_tasks;
}

int cpu_timer_apportion(struct cpu_timer *timer, struct apportionment **place, const struct encoding *encoding,
                        const struct interval *interval) {
	if (!*place) {
		if (!(*place = calloc(1, sizeof(**place))))
			return -ENOMEM;
		remembered_rates_read(&timer->remembered_rates, encoding, &(*place)->estimator);
	}
	bool idle_counts = !timer->zero_is_idle || encoding->mode & CPCD__MODE__MODE_KERNEL;
	return apportion_interval(*place, &timer->line, interval, idle_counts);
}

void cpu_timer_retire(struct cpu_timer *timer, struct apportionment *apportionment, const struct encoding *encoding) {
	if (!apportionment)
		return;
	remembered_rates_write(&timer->remembered_rates, encoding, &apportionment->estimator);
	apportionment_clear(apportionment);
	free(apportionment);
}

void cpu_timer_note_tap(struct cpu_timer *timer, bool has_watch, uint64_t read_ns) {
	timer->sole_task = (struct sole_task){0};
	timer->alone_ns = 0;
	if (has_watch)
		timer->watched_ns = timer->unsure_ns = read_ns;
}

/* Or a device too slow for a tick would be read without a pause. */
void cpu_timer_note_tick(struct cpu_timer *timer) {
	timer->wants_glimpse = false;
}

void cpu_timer_note_share(struct cpu_timer *timer, const struct apportionment *apportionment, const struct carry *carry,
                          const struct tally *before, const struct tally *after) {
	timer->is_unsure |= after->enabled_ns > before->enabled_ns && before->enabled_ns < YOUTH_NS;
	if (!(after->variance > before->variance))
		return;
	double tolerance = TOLERANCE * (double)after->high;
	/* Reading more often does nothing for the drift. */
	bool is_poor = after->variance - carry->drift * carry->drift > tolerance * tolerance;
	timer->is_unsure |= is_poor;
	timer->is_choppy |= is_poor || apportionment->n_portions >= CHOPPY_SLICES;
}

void cpu_timer_note_read(struct cpu_timer *timer, uint64_t now_ns) {
	const struct cpu_timeline *line = &timer->line;
	timer->alone_ns = sole_task_follow(&timer->sole_task, line, timer->daemon);
	timer->is_in_the_way = line->n_slices && line->slices[line->n_slices - 1].pid == timer->daemon;
	timer->unsure_ns = timer->is_unsure ? now_ns : timer->unsure_ns;
	timer->wants_glimpse = timer->is_choppy && !timer->was_glimpse && !timer->is_in_the_way;
	timer->was_glimpse = timer->wants_glimpse;
	timer->is_unsure = timer->is_choppy = false;
}

static uint64_t mean_tick_ns(const struct cpu_timer *timer, uint64_t cost_ns, uint64_t now_ns, bool is_hot) {
	if (!timer->is_in_the_way && now_ns < timer->unsure_ns + HASTE_NS)
		return max_u64(HASTY_TICK_NS, min_u64(cost_ns, TICK_NS));
	if (is_hot)
		return max_u64(TICK_NS, min_u64(timer->alone_ns / ALONE_PART, LONGEST_ALONE_TICK_NS));
	return max_u64(TICK_NS, min_u64((excess(now_ns, timer->watched_ns)) / ABSENCE_PART, SLOWEST_TICK_NS));
}

uint64_t cpu_timer_next_read_ns(const struct cpu_timer *timer, uint64_t read_ns, uint64_t now_ns, bool is_hot,
                                double chance) {
	/* Haste must not keep a slow device, or the bank's lock, busy all the time. */
	uint64_t cost_ns = now_ns - read_ns;
	if (timer->wants_glimpse && cost_ns < HASTY_TICK_NS)
		return read_ns + GLIMPSE_NS;
	return now_ns + (uint64_t)((double)mean_tick_ns(timer, cost_ns, now_ns, is_hot) * (0.5 + chance));
}
