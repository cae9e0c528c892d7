#include "daemon/engine/timer/thread_cgroups.h"

#include "proto/util/id_map.h"

struct thread_cgroup {
	uint64_t tid;
	uint64_t cgroup;
	bool has_exited;
};

static struct thread_cgroup *find_thread(const struct thread_cgroups *thread_cgroups, pid_t tid) {
	return id_map_find(&thread_cgroups->by_tid, (uint64_t)tid);
}

uint64_t thread_cgroups_find(const struct thread_cgroups *thread_cgroups, pid_t tid) {
	const struct thread_cgroup *thread = find_thread(thread_cgroups, tid);
	return thread ? thread->cgroup : 0;
}

void thread_cgroups_set(struct thread_cgroups *thread_cgroups, pid_t tid, uint64_t cgroup) {
	struct thread_cgroup *thread = find_thread(thread_cgroups, tid);
	if (thread || (tid > 0 && (thread = id_map_add(&thread_cgroups->by_tid, (uint64_t)tid, sizeof(*thread)))))
		thread->cgroup = cgroup;
}

static void forget(struct thread_cgroups *thread_cgroups, struct thread_cgroup *thread) {
	id_map_remove(&thread_cgroups->by_tid, thread->tid);
	free(thread);
}

void thread_cgroups_take_fork(struct thread_cgroups *thread_cgroups, pid_t parent_tid, pid_t tid) {
	struct thread_cgroup *earlier = find_thread(thread_cgroups, tid);
	uint64_t cgroup = thread_cgroups_find(thread_cgroups, parent_tid);
	if (earlier)
		forget(thread_cgroups, earlier);
	if (cgroup)
		thread_cgroups_set(thread_cgroups, tid, cgroup);
}

void thread_cgroups_take_exit(struct thread_cgroups *thread_cgroups, pid_t tid) {
	struct thread_cgroup *thread = find_thread(thread_cgroups, tid);
	if (!thread)
		return;
	thread->has_exited = true;
	pid_t *place = &thread_cgroups->exited[thread_cgroups->n_exits++ % THREAD_CGROUPS_EXITS_KEPT];
	struct thread_cgroup *oldest = find_thread(thread_cgroups, *place);
	if (oldest && oldest != thread && oldest->has_exited)
		forget(thread_cgroups, oldest);
	*place = tid;
}

void thread_cgroups_clear(struct thread_cgroups *thread_cgroups) {
	id_map_clear(&thread_cgroups->by_tid, free);
	*thread_cgroups = (struct thread_cgroups){0};
}
