#include "daemon/engine/bpf/target_threads.h"

#include <errno.h>
#include <signal.h>

#include "proto/util/id_map.h"

#define AWAITS_EXEC UINT64_MAX

struct member {
	uint64_t tid;
	uint64_t first_exec_id; /* it counts from this program on */
	uint64_t end_exec_id;   /* and no longer from this one on; 0 if there is none */
	bool was_listed;        /* in /proc, perhaps ahead of the news of its fork */
	bool is_gone;
};

static struct member *set_member(struct target_threads *threads, uint64_t tid, uint64_t first_exec_id,
                                 uint64_t end_exec_id) {
	struct member *member = id_map_find(&threads->members, tid);
	if (!member && !(member = id_map_add(&threads->members, tid, sizeof(*member))))
		threads->loss = CPCD__CAUSE__CAUSE_TABLE_FULL;
	else
		*member = (struct member){.tid = tid, .first_exec_id = first_exec_id, .end_exec_id = end_exec_id};
	return member;
}

static void remove_member(struct target_threads *threads, struct member *member) {
	id_map_remove(&threads->members, member->tid);
	free(member);
}

static void add_listed(void *context, pid_t tid) {
	struct target_threads *threads = context;
	struct member *member = set_member(threads, (uint64_t)tid, threads->target->on_exec ? AWAITS_EXEC : 0, 0);
	if (member)
		member->was_listed = true;
}

int target_threads_add_present(struct target_threads *threads) {
	const struct task_status *status = &threads->target->task.status;
	bool is_mixed = !status->is_dumpable || status->uids[0] != status->uids[1];
	threads->users = is_mixed ? UINT64_MAX : SLICE_USER_BIT(status->uids[0]);
	return target_visit_threads(threads->target, add_listed, threads);
}

/* A privileged program and what it starts stay members, so that it is known when they run. */
bool target_threads_take_news(struct target_threads *threads, const struct slice_news *news) {
	const struct member *parent = id_map_find(&threads->members, news->parent);
	struct member *present = id_map_find(&threads->members, news->id);
	bool is_fork = news->kind == NEWS_FORK;
	bool follows = !is_fork || (news->detail ? target_follows_threads(threads->target) : threads->target->inherit);
	if (!parent || !follows) {
		if (present && !(present->was_listed && is_fork && news->detail))
			remove_member(threads, present);
		return false;
	}
	bool is_barred = news->kind == NEWS_PRIVILEGED_EXEC && !parent->end_exec_id;
	bool starts = news->kind == NEWS_EXEC && parent->first_exec_id == AWAITS_EXEC;
	set_member(threads, news->id, starts ? news->detail : parent->first_exec_id,
	           is_barred ? news->detail : parent->end_exec_id);
	return is_barred;
}

enum standing target_threads_place(struct target_threads *threads, const struct slice_key *key,
                                   const struct slice_totals *totals) {
	const struct member *member = id_map_find(&threads->members, key->tid);
	if (!member)
		return STANDING_OUTSIDE;
	if (totals->flags & SLICE_EXITED)
		tid_list_add(&threads->exited, (pid_t)key->tid);
	if (totals->latest_ns)
		threads->users |= totals->flags & SLICE_PRIVILEGED ? UINT64_MAX : SLICE_USER_BIT(totals->uid);
	if (member->end_exec_id && key->exec_id >= member->end_exec_id)
		return STANDING_BARRED;
	return key->exec_id >= member->first_exec_id ? STANDING_COUNTED : STANDING_OUTSIDE;
}

/* A thread can still be on its CPU just after it has left /proc, so it is kept for one more collection. */
void target_threads_prune(struct target_threads *threads) {
	struct tid_list *exited = &threads->exited;
	for (size_t i = exited->n_tids; i--;) {
		struct member *member = id_map_find(&threads->members, (uint64_t)exited->tids[i]);
		if (member && !member->is_gone) {
			member->is_gone = kill(exited->tids[i], 0) < 0 && errno == ESRCH;
			continue;
		}
		if (member)
			remove_member(threads, member);
		exited->tids[i] = exited->tids[--exited->n_tids];
	}
}

void target_threads_clear(struct target_threads *threads) {
	id_map_clear(&threads->members, free);
	free(threads->exited.tids);
	threads->exited = (struct tid_list){0};
}
