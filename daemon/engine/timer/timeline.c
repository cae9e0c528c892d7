#include "daemon/engine/timer/timeline.h"

#include <errno.h>
#include <string.h>

/* Reached only if a CPU's device stalls for long; the time until it answers is then unknown. */
#define SLICES_MAX ((size_t)1 << 18)

static void watch_unref(struct watch *watch) {
	if (!--watch->n_references)
		free(watch);
}

bool watch_has_everything(const struct watch *watch) {
	return watch->kind == WATCH_EVERYTHING;
}

bool watch_needs_tree(const struct watch *watch) {
	return watch->tree;
}

void membership_unref(struct membership *membership) {
	if (!membership || --membership->n_references)
		return;
	for (size_t i = 0; i < membership->n_entries; i++)
		watch_unref(membership->entries[i].watch);
	free(membership);
}

static void doubt_watches(struct timeline *timeline, Cpcd__Cause cause) {
	struct watch *watch;
	LIST_FOREACH (watch, &timeline->watches, link)
		watch->loss = cause_or(watch->loss, cause);
}

static struct membership **find_link(struct timeline *timeline, pid_t tid) {
	struct membership **link = &timeline->buckets[(unsigned)tid % TIMELINE_BUCKETS];
	while (*link && (*link)->tid != tid)
		link = &(*link)->next_in_bucket;
	return link;
}

static struct slice *current_slice(const struct cpu_timeline *line) {
	return &line->slices[line->n_slices - 1];
}

static void set_task(struct timeline *timeline, struct slice *slice, pid_t tid) {
	membership_unref(slice->membership);
	slice->tid = tid;
	slice->membership = tid > 0 ? *find_link(timeline, tid) : NULL;
	if (slice->membership)
		slice->membership->n_references++;
}

/* Adds to the run time of each watch of a cgroup, or of one above it. Gives whether there is any. */
static bool credit_cgroup(const struct timeline *timeline, uint64_t cgroup, unsigned cpu, uint64_t run_ns) {
	bool is_watched = false;
	for (const struct cgroup_node *node = timeline->tree ? cgroup_tree_find(timeline->tree, cgroup) : NULL; node;
	     node = node->parent) {
		struct cgroup_user *user;
		LIST_FOREACH (user, &node->users, link) {
			CONTAINER_OF(user, struct watch, user)->run_ns[cpu] += run_ns;
			is_watched = true;
		}
	}
	return is_watched;
}

static bool is_known_cgroup(const struct cgroup_tree *tree, uint64_t cgroup) {
	const struct cgroup_node *node = cgroup_tree_find(tree, cgroup);
	return node && node->path;
}

/* A cgroup that the tree lacks may be below any. */
static bool is_watched(const struct timeline *timeline, const struct slice *slice, unsigned cpu, uint64_t run_ns) {
	uint64_t former = slice->cgroup ? slice->former_cgroup : thread_cgroups_find(&timeline->thread_cgroups, slice->tid);
	return credit_cgroup(timeline, slice->cgroup, cpu, run_ns) || slice->membership || slice->tid == TID_UNKNOWN ||
	       (slice->tid && !LIST_EMPTY(&timeline->everything)) || credit_cgroup(timeline, former, cpu, 0) ||
	       (slice->cgroup && timeline->tree && !is_known_cgroup(timeline->tree, slice->cgroup));
}

static void start_slice(struct timeline *timeline, unsigned cpu, pid_t tid, uint64_t time_ns) {
	struct cpu_timeline *line = &timeline->cpus[cpu];
	const struct slice *ending = current_slice(line);
	time_ns = max_u64(time_ns, ending->start_ns);
	if (line->n_slices == SLICES_MAX ||
	    array_reserve(&line->slices, &line->capacity, line->n_slices + 1, sizeof(*line->slices)) < 0) {
		set_task(timeline, current_slice(line), TID_UNKNOWN);
		return;
	}
	ending = current_slice(line);
	for (size_t i = 0; ending->membership && i < ending->membership->n_entries; i++)
		if (!ending->membership->entries[i].awaits_exec)
			ending->membership->entries[i].watch->run_ns[cpu] += time_ns - ending->start_ns;
	if (is_watched(timeline, ending, cpu, time_ns - ending->start_ns))
		line->last_watched_ns = time_ns;
	struct slice next = {.start_ns = time_ns, .pid = ending->pid, .cgroup = tid == ending->tid ? ending->cgroup : 0};
	line->slices[line->n_slices++] = next;
	set_task(timeline, current_slice(line), tid);
}

/* A membership with room for `capacity` entries. Without memory, the task is lost to its watches, which say so. */
static struct membership *membership_new(struct timeline *timeline, pid_t tid, size_t capacity, uint64_t time_ns) {
	struct membership *membership = calloc(1, sizeof(*membership) + capacity * sizeof(membership->entries[0]));
	if (!membership) {
		doubt_watches(timeline, CPCD__CAUSE__CAUSE_MISSED_THREAD);
		return NULL;
	}
	membership->tid = tid;
	membership->since_ns = time_ns;
	membership->n_references = 1;
	return membership;
}

static void membership_append(struct membership *membership, struct membership_entry entry) {
	if (!membership || entry.watch->is_dropped)
		return;
	entry.watch->n_references++;
	entry.tid = membership->tid;
	membership->entries[membership->n_entries++] = entry;
}

static void membership_add(struct membership *membership, struct membership_entry entry) {
	for (size_t i = 0; membership && i < membership->n_entries; i++)
		if (membership->entries[i].watch == entry.watch)
			return;
	membership_append(membership, entry);
}

/* A copy of `old`, which may be NULL, without dropped watches and with room for more. */
static struct membership *membership_copy(struct timeline *timeline, const struct membership *old, pid_t tid,
                                          size_t n_more, uint64_t time_ns) {
	size_t n_old = old ? old->n_entries : 0;
	struct membership *copy = membership_new(timeline, tid, n_old + n_more, time_ns);
	for (size_t i = 0; i < n_old; i++)
		membership_append(copy, old->entries[i]);
	if (copy && old)
		copy->awaits_map = old->awaits_map;
	return copy;
}

/* Takes over `membership`, which may be NULL or empty. If the task is running, a new slice starts. */
static void replace_membership(struct timeline *timeline, pid_t tid, struct membership *membership, uint64_t time_ns) {
	struct membership **link = find_link(timeline, tid), *old = *link;
	if (old)
		*link = old->next_in_bucket;
	for (size_t i = 0; old && i < old->n_entries; i++)
		LIST_REMOVE(&old->entries[i], link);
	if (membership && membership->n_entries) {
		membership->next_in_bucket = *link;
		*link = membership;
		for (size_t i = 0; i < membership->n_entries; i++)
			LIST_INSERT_HEAD(&membership->entries[i].watch->members, &membership->entries[i], link);
	} else {
		membership_unref(membership);
		if (!old)
			return;
	}
	membership_unref(old);
	for (unsigned cpu = 0; cpu < timeline->n_cpus; cpu++)
		if (timeline->cpus[cpu].n_slices && current_slice(&timeline->cpus[cpu])->tid == tid)
			start_slice(timeline, cpu, tid, time_ns);
}

/* Whether a watch may count one of these tasks and not the other. */
static bool differ_to_a_watch(struct timeline *timeline, const struct slice *slice, pid_t tid, unsigned cpu) {
	uint64_t last_known = thread_cgroups_find(&timeline->thread_cgroups, slice->tid),
			 other = thread_cgroups_find(&timeline->thread_cgroups, tid);
	return slice->membership || *find_link(timeline, tid) ||
	       (last_known != other &&
	        (credit_cgroup(timeline, last_known, cpu, 0) || credit_cgroup(timeline, other, cpu, 0)));
}

static void take_switch(struct timeline *timeline, const struct switch_record *record) {
	struct cpu_timeline *line = &timeline->cpus[record->cpu];
	if (line->is_new) {
		set_task(timeline, current_slice(line), record->tid);
		current_slice(line)->pid = record->pid;
	}
	line->is_new = false;
	pid_t current = current_slice(line)->tid;
	if (record->next_tid == current)
		return;
	/* One task has taken over from another with no record of when. */
	if (record->tid > 0 && record->tid != current && current != -1 &&
	    differ_to_a_watch(timeline, current_slice(line), record->tid, record->cpu))
		set_task(timeline, current_slice(line), TID_UNKNOWN);
	start_slice(timeline, record->cpu, record->next_tid, record->time_ns);
	current_slice(line)->pid = record->next_pid;
}

/* A task's cgroup is known only at instants, so when two in a row differ, nothing says when it was moved. */
static void take_cgroup(struct timeline *timeline, const struct switch_record *record) {
	struct cpu_timeline *line = &timeline->cpus[record->cpu];
	pid_t tid = current_slice(line)->tid;
	if (!tid || tid == TID_UNKNOWN || (record->tid != tid && record->tid != -1))
		return;
	uint64_t former =
		current_slice(line)->cgroup ? current_slice(line)->cgroup : thread_cgroups_find(&timeline->thread_cgroups, tid);
	bool has_moved = former && former != record->cgroup;
	thread_cgroups_set(&timeline->thread_cgroups, tid, record->cgroup);
	for (size_t i = line->n_slices;
	     i-- && line->slices[i].tid == tid && (i + 1 == line->n_slices || !line->slices[i].cgroup);) {
		line->slices[i].cgroup = record->cgroup;
		line->slices[i].former_cgroup = has_moved ? former : 0;
	}
	if (has_moved)
		start_slice(timeline, record->cpu, tid, record->time_ns);
}

bool slice_is_stray(const struct slice *slice, const struct watch *watch) {
	return watch->kind == WATCH_CGROUP && slice->cgroup && !is_known_cgroup(watch->tree, slice->cgroup);
}

bool slice_is_unsure(const struct slice *slice, const struct watch *watch) {
	if (watch->kind != WATCH_CGROUP || !slice->tid)
		return false;
	return !is_known_cgroup(watch->tree, slice->cgroup) ||
	       (slice->former_cgroup &&
	        watch_has_cgroup(watch, slice->former_cgroup) != watch_has_cgroup(watch, slice->cgroup));
}

static void take_fork(struct timeline *timeline, const struct switch_record *record) {
	const struct membership *parent = *find_link(timeline, record->parent_tid);
	const struct membership *present = *find_link(timeline, record->tid);
	if (!parent && !present)
		return;
	/* A membership from before the fork was an earlier task's. A later one came from /proc, ahead of this record. */
	if (present && present->since_ns < record->time_ns)
		present = NULL;
	size_t n_inherited = parent ? parent->n_entries : 0;
	struct membership *child = membership_copy(timeline, present, record->tid, n_inherited, record->time_ns);
	for (size_t i = 0; i < n_inherited; i++) {
		const struct watch *watch = parent->entries[i].watch;
		if (record->pid == record->parent_pid ? watch->follow_threads : watch->follow_processes)
			membership_add(child, parent->entries[i]);
	}
	replace_membership(timeline, record->tid, child, record->time_ns);
}

/* An exec ends all other threads. So a watch of that process, or of a thread that has not exited, has lost its task. */
static void note_unwatched_exec(struct timeline *timeline, pid_t pid) {
	struct watch *watch;
	LIST_FOREACH (watch, &timeline->watches, link)
		if (watch->pid == pid && (!watch->is_of_thread || !LIST_EMPTY(&watch->members)))
			watch->loss = cause_or(watch->loss, CPCD__CAUSE__CAUSE_MISSED_THREAD);
}

static void take_exec(struct timeline *timeline, const struct switch_record *record) {
	/* A thread that is not the leader takes the leader's id when it execs. */
	pid_t former_tid = current_slice(&timeline->cpus[record->cpu])->tid;
	if (former_tid <= 0)
		former_tid = record->tid;
	const struct membership *old = *find_link(timeline, former_tid);
	if (old) {
		struct membership *started = membership_copy(timeline, old, record->tid, 0, record->time_ns);
		for (size_t i = 0; started && i < started->n_entries; i++)
			started->entries[i].awaits_exec = started->entries[i].watch->awaits_exec = false;
		if (started)
			started->awaits_map = true;
		replace_membership(timeline, record->tid, started, record->time_ns);
	} else {
		note_unwatched_exec(timeline, record->pid);
	}
	if (former_tid != record->tid) {
		start_slice(timeline, record->cpu, record->tid, record->time_ns);
		replace_membership(timeline, former_tid, NULL, record->time_ns);
	}
}

static void take_map(struct timeline *timeline, const struct switch_record *record) {
	struct membership *membership = *find_link(timeline, record->tid);
	if (membership)
		membership->awaits_map = false;
}

/* The kernel reports a privileged exec as an exit, before the new program has been mapped. */
static void take_exit(struct timeline *timeline, const struct switch_record *record) {
	const struct membership *last = *find_link(timeline, record->tid);
	for (size_t i = 0; last && last->awaits_map && i < last->n_entries; i++)
		last->entries[i].watch->loss = CPCD__CAUSE__CAUSE_PRIVILEGED_EXEC;
	bool has_exited = last && !last->awaits_map;
	replace_membership(timeline, record->tid, NULL, record->time_ns);
	struct slice *rest = current_slice(&timeline->cpus[record->cpu]);
	rest->has_exited |= has_exited && rest->tid == record->tid && rest->start_ns >= record->time_ns;
}

static void take_loss(struct timeline *timeline, const struct switch_record *record) {
	timeline->cpus[record->cpu].is_new = false;
	start_slice(timeline, record->cpu, TID_UNKNOWN, record->time_ns);
	struct watch *watch;
	LIST_FOREACH (watch, &timeline->watches, link)
		if (watch->follow_threads || watch->awaits_exec)
			watch->loss = cause_or(watch->loss, CPCD__CAUSE__CAUSE_LOST_RECORDS);
}

void timeline_take(struct timeline *timeline, const struct switch_record *record) {
	switch (record->kind) {
	case SWITCH_RUNNING:
		take_switch(timeline, record);
		break;
	case SWITCH_FORK:
		thread_cgroups_take_fork(&timeline->thread_cgroups, record->parent_tid, record->tid);
		take_fork(timeline, record);
		break;
	case SWITCH_CGROUP:
		take_cgroup(timeline, record);
		break;
	case SWITCH_EXEC:
		take_exec(timeline, record);
		break;
	case SWITCH_MAP:
		take_map(timeline, record);
		break;
	case SWITCH_EXIT:
		thread_cgroups_take_exit(&timeline->thread_cgroups, record->tid);
		take_exit(timeline, record);
		break;
	case SWITCH_LOST:
		take_loss(timeline, record);
		break;
	}
}

int timeline_follow(struct timeline *timeline, unsigned cpu, uint64_t now_ns) {
	struct cpu_timeline *line = &timeline->cpus[cpu];
	if (line->n_slices) {
		start_slice(timeline, cpu, TID_UNKNOWN, now_ns);
	} else {
		if (array_reserve(&line->slices, &line->capacity, 1, sizeof(*line->slices)) < 0)
			return -ENOMEM;
		line->slices[line->n_slices++] = (struct slice){.start_ns = now_ns, .tid = TID_UNKNOWN};
	}
	line->is_new = true;
	doubt_watches(timeline, CPCD__CAUSE__CAUSE_CPU_OFFLINE);
	return 0;
}

void timeline_trim(struct timeline *timeline, unsigned cpu) {
	struct cpu_timeline *line = &timeline->cpus[cpu];
	size_t n_past = 0;
	while (n_past + 1 < line->n_slices && line->slices[n_past + 1].start_ns < line->keep_from_ns)
		membership_unref(line->slices[n_past++].membership);
	if (!n_past)
		return;
	line->n_slices -= n_past;
	memmove(line->slices, line->slices + n_past, line->n_slices * sizeof(*line->slices));
}

bool timeline_was_watched(const struct timeline *timeline, unsigned cpu, uint64_t since_ns) {
	const struct cpu_timeline *line = &timeline->cpus[cpu];
	return line->n_slices && (line->last_watched_ns >= since_ns || is_watched(timeline, current_slice(line), cpu, 0));
}

static void visit_users(const struct cgroup_user *user, void (*visit)(void *context, const struct watch *watch),
                        void *context) {
	for (; user; user = LIST_NEXT(user, link))
		visit(context, CONTAINER_OF(user, struct watch, user));
}

bool timeline_visit_watches(const struct timeline *timeline, const struct cpu_timeline *line,
                            void (*visit)(void *context, const struct watch *watch), void *context) {
	bool is_sure = true;
	visit_users(LIST_FIRST(&timeline->everything), visit, context);
	for (const struct slice *slice = line->slices; slice && slice < line->slices + line->n_slices; slice++) {
		is_sure &= slice->tid != TID_UNKNOWN &&
		           (!slice->tid || !timeline->tree || is_known_cgroup(timeline->tree, slice->cgroup));
		for (size_t i = 0; slice->membership && i < slice->membership->n_entries; i++)
			visit(context, slice->membership->entries[i].watch);
		const uint64_t cgroups[] = {slice->cgroup, slice->former_cgroup};
		for (size_t i = 0; timeline->tree && i < ARRAY_SIZE(cgroups); i++)
			for (const struct cgroup_node *node = cgroup_tree_find(timeline->tree, cgroups[i]); node;
			     node = node->parent)
				visit_users(LIST_FIRST(&node->users), visit, context);
	}
	return is_sure;
}

struct watch *timeline_add_watch(struct timeline *timeline) {
	struct watch *watch = calloc(1, sizeof(*watch) + timeline->n_cpus * sizeof(watch->run_ns[0]));
	if (!watch)
		return NULL;
	watch->run_ns = (uint64_t *)(watch + 1);
	watch->n_references = 1;
	LIST_INSERT_HEAD(&timeline->watches, watch, link);
	return watch;
}

void timeline_widen_watch(struct timeline *timeline, struct watch *watch, struct cgroup_node *node) {
	watch->kind = node ? WATCH_CGROUP : WATCH_EVERYTHING;
	if (!node) {
		LIST_INSERT_HEAD(&timeline->everything, &watch->user, link);
		return;
	}
	watch->cgroup = node->id;
	LIST_INSERT_HEAD(&node->users, &watch->user, link);
}

void timeline_add_task(struct timeline *timeline, struct watch *watch, pid_t tid, bool awaits_exec, uint64_t now_ns) {
	struct membership *membership = membership_copy(timeline, *find_link(timeline, tid), tid, 1, now_ns);
	membership_add(membership, (struct membership_entry){.watch = watch, .awaits_exec = awaits_exec});
	watch->awaits_exec = awaits_exec;
	replace_membership(timeline, tid, membership, now_ns);
}

void timeline_drop_watch(struct timeline *timeline, struct watch *watch, uint64_t now_ns) {
	LIST_REMOVE(watch, link);
	watch->is_dropped = true;
	if (watch->kind != WATCH_TASKS)
		LIST_REMOVE(&watch->user, link);
	while (!LIST_EMPTY(&watch->members)) {
		pid_t tid = LIST_FIRST(&watch->members)->tid;
		replace_membership(timeline, tid, membership_copy(timeline, *find_link(timeline, tid), tid, 0, now_ns), now_ns);
	}
	watch_unref(watch);
}

uint64_t timeline_run_ns(const struct timeline *timeline, const struct watch *watch, unsigned cpu, uint64_t now_ns) {
	const struct cpu_timeline *line = &timeline->cpus[cpu];
	if (!line->n_slices || !slice_belongs_to(current_slice(line), watch))
		return watch->run_ns[cpu];
	return watch->run_ns[cpu] + excess(now_ns, current_slice(line)->start_ns);
}

int timeline_new(unsigned n_cpus, bool zero_is_idle, struct timeline **out) {
	struct timeline *timeline = calloc(1, sizeof(*timeline));
	if (!timeline || !(timeline->cpus = calloc(n_cpus, sizeof(*timeline->cpus)))) {
		free(timeline);
		return -ENOMEM;
	}
	timeline->n_cpus = n_cpus;
	timeline->zero_is_idle = zero_is_idle;
	for (unsigned cpu = 0; cpu < n_cpus; cpu++)
		timeline->cpus[cpu].keep_from_ns = UINT64_MAX;
	*out = timeline;
	return 0;
}

/* Its watches must have been dropped. */
void timeline_free(struct timeline *timeline) {
	if (!timeline)
		return;
	for (unsigned cpu = 0; cpu < timeline->n_cpus; cpu++) {
		for (size_t i = 0; i < timeline->cpus[cpu].n_slices; i++)
			membership_unref(timeline->cpus[cpu].slices[i].membership);
		free(timeline->cpus[cpu].slices);
	}
	thread_cgroups_clear(&timeline->thread_cgroups);
	free(timeline->cpus);
	free(timeline);
}
