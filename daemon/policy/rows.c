#include "daemon/policy/rows.h"

static bool may_have_been_own(const struct caller *caller, const struct task_owner *owner) {
	if (task_owner_has_ids(owner))
		return owner->uid == caller->uid && owner->gid == caller->gid;
	return owner->kind != OWNER_PRIVILEGED;
}

/* What is not known of the time when it was counted, /proc must tell while the task is still there. */
static bool is_own_task(const struct caller *caller, const struct task_owner *owner, const struct task *task) {
	if (task->dir_fd < 0 || task_has_exited(task->dir_fd))
		return owner->kind == OWNER_PLAIN;
	return !caller_disowns(caller, task->dir_fd, &task->status);
}

static bool judge_task(const struct applicant *applicant, struct gathered_row *row, uint64_t *id, pid_t *pid) {
	const struct caller *caller = applicant->caller;
	bool is_allowed = applicant->grants & GRANT_ANY_TASK || row->owner.kind == OWNER_INHERITED;
	if (!is_allowed && !(applicant->grants & GRANT_OWN_TASKS && may_have_been_own(caller, &row->owner)))
		return false;
	if (is_allowed && row->name && !caller->pid_level)
		return true;
	struct task task;
	if (task_open((pid_t)row->id, &task) < 0)
		row->ended = true;
	else if (!row->named_ns)
		gathered_row_name(row, task.status.name, 0);
	bool is_shown = is_allowed || is_own_task(caller, &row->owner, &task);
	/* A caller in a PID namespace gets its own ids, and a task that has none there can only go into the rest. */
	if (is_shown && caller->pid_level) {
		if (task.dir_fd >= 0 && caller_sees_task(caller, &task)) {
			*id = (uint64_t)task.status.tids[caller->pid_level];
			*pid = task.status.pids[caller->pid_level];
		} else {
			is_shown = false;
		}
	}
	task_close(&task);
	return is_shown;
}

bool policy_judge_row(const void *context, const struct binding *binding, struct gathered_row *row, uint64_t *id,
                      pid_t *pid) {
	const struct applicant *applicant = context;
	if (breakdown_is_by_task(binding->breakdown))
		return judge_task(applicant, row, id, pid);
	bool may_see = applicant->grants & GRANT_ANY_TASK ||
	               (applicant->grants & GRANT_OWN_CGROUPS && row->name && caller_may_own_cgroups(applicant->caller) &&
	                cgroup_path_is_owned(row->name, applicant->caller->uid));
	return may_see && row->name;
}
