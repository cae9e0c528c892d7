#include "daemon/engine/timer/thread_cgroups.h"

#include "proto/util/id_map.h"

struct home {
	uint64_t tid;
	uint64_t cgroup;
	bool has_exited;
};

static struct home *find_home(const struct homes *homes, pid_t tid) {
	return id_map_find(&homes->by_tid, (uint64_t)tid);
}

uint64_t homes_find(const struct homes *homes, pid_t tid) {
	const struct home *home = find_home(homes, tid);
	return home ? home->cgroup : 0;
}

void homes_set(struct homes *homes, pid_t tid, uint64_t cgroup) {
	struct home *home = find_home(homes, tid);
	if (home || (tid > 0 && (home = id_map_add(&homes->by_tid, (uint64_t)tid, sizeof(*home)))))
		home->cgroup = cgroup;
}

static void forget(struct homes *homes, struct home *home) {
	id_map_remove(&homes->by_tid, home->tid);
	free(home);
}

void homes_take_fork(struct homes *homes, pid_t parent_tid, pid_t tid) {
	struct home *earlier = find_home(homes, tid);
	uint64_t cgroup = homes_find(homes, parent_tid);
	if (earlier)
		forget(homes, earlier);
	if (cgroup)
		homes_set(homes, tid, cgroup);
}

void homes_take_exit(struct homes *homes, pid_t tid) {
	struct home *home = find_home(homes, tid);
	if (!home)
		return;
	home->has_exited = true;
	pid_t *place = &homes->exited[homes->n_exits++ % HOMES_EXITS_KEPT];
	struct home *oldest = find_home(homes, *place);
	if (oldest && oldest != home && oldest->has_exited)
		forget(homes, oldest);
	*place = tid;
}

void homes_clear(struct homes *homes) {
	id_map_clear(&homes->by_tid, free);
	*homes = (struct homes){0};
}
