#include "daemon/engine/timer/thread_cgroups.h"

#include "proto/util/id_map.h"

struct home {
	uint64_t tid;
	uint64_t cgroup;
	bool has_exited;
};

static struct home *find_home(const struct thread_cgroups *thread_cgroups, pid_t tid) {
	return id_map_find(&thread_cgroups->by_tid, (uint64_t)tid);
}

uint64_t thread_cgroups_find(const struct thread_cgroups *thread_cgroups, pid_t tid) {
	const struct home *home = find_home(thread_cgroups, tid);
	return home ? home->cgroup : 0;
}

void thread_cgroups_set(struct thread_cgroups *thread_cgroups, pid_t tid, uint64_t cgroup) {
	struct home *home = find_home(thread_cgroups, tid);
	if (home || (tid > 0 && (home = id_map_add(&thread_cgroups->by_tid, (uint64_t)tid, sizeof(*home)))))
		home->cgroup = cgroup;
}

static void forget(struct thread_cgroups *thread_cgroups, struct home *home) {
	id_map_remove(&thread_cgroups->by_tid, home->tid);
	free(home);
}

void thread_cgroups_take_fork(struct thread_cgroups *thread_cgroups, pid_t parent_tid, pid_t tid) {
	struct home *earlier = find_home(thread_cgroups, tid);
	uint64_t cgroup = thread_cgroups_find(thread_cgroups, parent_tid);
	if (earlier)
		forget(thread_cgroups, earlier);
	if (cgroup)
		thread_cgroups_set(thread_cgroups, tid, cgroup);
}

void thread_cgroups_take_exit(struct thread_cgroups *thread_cgroups, pid_t tid) {
	struct home *home = find_home(thread_cgroups, tid);
	if (!home)
		return;
	home->has_exited = true;
	pid_t *place = &thread_cgroups->exited[thread_cgroups->n_exits++ % THREAD_CGROUPS_EXITS_KEPT];
	struct home *oldest = find_home(thread_cgroups, *place);
	if (oldest && oldest != home && oldest->has_exited)
		forget(thread_cgroups, oldest);
	*place = tid;
}

void thread_cgroups_clear(struct thread_cgroups *thread_cgroups) {
	id_map_clear(&thread_cgroups->by_tid, free);
	*thread_cgroups = (struct thread_cgroups){0};
}
