#include "daemon/policy/rows.h"

/* It must have been the caller's while it was counted and, if it is still there, be so now. */
static bool is_own_task(const struct caller *caller, const struct gathered_row *row, const struct task *task) {
	const struct task_owner *owner = &row->owner;
	bool is_plain = owner->kind == OWNER_PLAIN;
	if (owner->kind == OWNER_INHERITED)
		return true;
	if (owner->kind == OWNER_PRIVILEGED || (is_plain && (owner->uid != caller->uid || owner->gid != caller->gid)))
		return false;
	if (task->dir_fd < 0 || task_has_exited(task->dir_fd))
		return is_plain;
	return !caller_disowns(caller, task->dir_fd, &task->status);
}

static enum row_verdict judge_task(const struct applicant *applicant, const struct binding *binding,
                                   struct gathered_row *row, uint64_t *id, pid_t *pid) {
	const struct caller *caller = applicant->caller;
	bool sees_all = applicant->grants & GRANT_ANY_TASK;
	bool may_be_own = applicant->grants & GRANT_OWN_TASKS && row->owner.kind != OWNER_PRIVILEGED &&
	                  (row->owner.kind != OWNER_PLAIN || row->owner.uid == caller->uid);
	if (!sees_all && !may_be_own)
		return ROW_HIDDEN;
	if (sees_all && row->name && !caller->pid_level)
		return ROW_SHOWN;
	struct task task;
	if (task_open((pid_t)row->id, &task) < 0)
		row->ended = true;
	else if (!row->named_ns)
		gathered_row_name(row, task.status.name, 0);
	enum row_verdict verdict = sees_all || is_own_task(caller, row, &task) ? ROW_SHOWN : ROW_HIDDEN;
	/* A caller in a PID namespace gets its own ids, and a task that has none there can only go into the rest. */
	if (verdict == ROW_SHOWN && caller->pid_level) {
		if (task.dir_fd >= 0 && caller_sees_task(caller, &task)) {
			*id = (uint64_t)task.status.tids[caller->pid_level];
			*pid = task.status.pids[caller->pid_level];
		} else {
			verdict = target_is_task(&binding->target) ? ROW_UNNAMED : ROW_HIDDEN;
		}
	}
	task_close(&task);
	return verdict;
}

enum row_verdict policy_judge_row(const void *context, const struct binding *binding, struct gathered_row *row,
                                  uint64_t *id, pid_t *pid) {
	const struct applicant *applicant = context;
	if (breakdown_is_by_task(binding->breakdown))
		return judge_task(applicant, binding, row, id, pid);
	bool may_see = applicant->grants & GRANT_ANY_TASK ||
	               (applicant->grants & GRANT_OWN_CGROUPS && row->name && caller_may_own_cgroups(applicant->caller) &&
	                cgroup_path_is_owned(row->name, applicant->caller->uid));
	return may_see && row->name ? ROW_SHOWN : ROW_HIDDEN;
}
