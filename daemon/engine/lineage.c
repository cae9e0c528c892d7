#include "daemon/engine/lineage.h"

#include <errno.h>
#include <signal.h>

#include "daemon/engine/id_map.h"

#define AWAITS_EXEC UINT64_MAX

struct member {
	uint64_t tid;
	uint64_t first_exec_id; /* it counts from this program on */
	uint64_t end_exec_id;   /* and no longer from this one on; 0 if there is none */
	bool was_listed;        /* in /proc, perhaps ahead of the news of its fork */
	bool is_gone;
};

static struct member *set_member(struct lineage *lineage, uint64_t tid, uint64_t first_exec_id) {
	struct member *member = id_map_find(&lineage->members, tid);
	if (!member && !(member = id_map_add(&lineage->members, tid, sizeof(*member))))
		lineage->may_have_missed = true;
	else
		*member = (struct member){.tid = tid, .first_exec_id = first_exec_id};
	return member;
}

static void remove_member(struct lineage *lineage, struct member *member) {
	id_map_remove(&lineage->members, member->tid);
	free(member);
}

static void add_listed(void *context, pid_t tid) {
	struct lineage *lineage = context;
	struct member *member = set_member(lineage, (uint64_t)tid, lineage->target->on_exec ? AWAITS_EXEC : 0);
	if (member)
		member->was_listed = true;
}

int lineage_add_present_threads(struct lineage *lineage) {
	return target_visit_threads(lineage->target, add_listed, lineage);
}

void lineage_take_news(struct lineage *lineage, const struct slice_news *news) {
	const struct member *parent = id_map_find(&lineage->members, news->parent);
	struct member *present = id_map_find(&lineage->members, news->id);
	bool follows = news->detail ? target_follows_threads(lineage->target) : lineage->target->inherit;
	if (parent && parent->end_exec_id)
		parent = NULL;
	if (present && present->end_exec_id && news->kind != NEWS_FORK)
		return;
	if (news->kind == NEWS_PRIVILEGED_EXEC && present)
		present->end_exec_id = news->detail;
	else if (parent && news->kind == NEWS_EXEC)
		set_member(lineage, news->id, parent->first_exec_id == AWAITS_EXEC ? news->detail : parent->first_exec_id);
	else if (parent && news->kind == NEWS_FORK && follows)
		set_member(lineage, news->id, parent->first_exec_id);
	else if (present && !(present->was_listed && news->kind == NEWS_FORK && news->detail))
		remove_member(lineage, present);
}

bool lineage_has(struct lineage *lineage, const struct slice_key *key, const struct slice_totals *totals) {
	const struct member *member = id_map_find(&lineage->members, key->tid);
	if (member && totals->flags & SLICE_EXITED)
		tid_list_add(&lineage->exited, (pid_t)key->tid);
	return member && key->exec_id >= member->first_exec_id &&
	       (!member->end_exec_id || key->exec_id < member->end_exec_id);
}

/* A thread can still be on its CPU just after it has left /proc, so it is kept for one more collection. */
void lineage_prune(struct lineage *lineage) {
	struct tid_list *exited = &lineage->exited;
	for (size_t i = exited->n_tids; i--;) {
		struct member *member = id_map_find(&lineage->members, (uint64_t)exited->tids[i]);
		if (member && !member->is_gone) {
			member->is_gone = kill(exited->tids[i], 0) < 0 && errno == ESRCH;
			continue;
		}
		if (member)
			remove_member(lineage, member);
		exited->tids[i] = exited->tids[--exited->n_tids];
	}
}

void lineage_clear(struct lineage *lineage) {
	id_map_clear(&lineage->members, free);
	free(lineage->exited.tids);
	lineage->exited = (struct tid_list){0};
}
