#include "daemon/policy/decide.h"

#include <stdio.h>
#include <sys/stat.h>

#include "daemon/engine/passed.h"
#include "daemon/policy/rows.h"

void policy_remedy(const struct applicant *applicant, unsigned grant, char *text, size_t size) {
	if (applicant->is_private)
		snprintf(text, size, "a standalone cpcd has only your own privileges, so use the cpcd service, or run as root");
	else
		snprintf(text, size, "ask an administrator to add you to the group cpcd, or to allow '%s' for you in cpcd.conf",
		         grant_name(grant));
}

static int require(const struct applicant *applicant, unsigned grant, const char *what, unsigned *needed,
                   struct refusal *refusal) {
	*needed |= grant;
	if (grants_cover(applicant->grants, grant))
		return 0;
	char remedy[160];
	policy_remedy(applicant, grant, remedy, sizeof(remedy));
	return refuse(refusal, DENIED, "%s needs the '%s' grant, which uid %u lacks; %s", what, grant_name(grant),
	              applicant->caller->uid, remedy);
}

int policy_decide_request(const struct applicant *applicant, const struct resolution *resolution, bool for_cpus,
                          unsigned *needed, struct refusal *refusal) {
	int r = 0;
	for (size_t i = 0; r == 0 && i < resolution->n_encodings; i++) {
		const struct encoding *encoding = &resolution->encodings[i];
		if (encoding->flags & ENCODING_WIDE || encoding->pmu->kind > PMU_THREAD) {
			r = require(applicant, GRANT_CPUS, "an event that sees more than one hardware thread", needed, refusal);
			if (r < 0 && encoding->pmu->kind == PMU_CORE)
				refusal->code = CPCD__CODE__ATTR_REQUIRES_PRIVILEGE;
		}
		if (r == 0 && !for_cpus && pmu_is_programmed(encoding->pmu) && !(encoding->flags & ENCODING_PER_DOMAIN))
			r = require(applicant, GRANT_APPORTIONED, "a share of a CPU's counters on the msr back end", needed,
			            refusal);
		if (r == 0 && encoding->mode & CPCD__MODE__MODE_KERNEL && !(encoding->flags & ENCODING_MODELESS))
			r = require(applicant, GRANT_KERNEL, "counting in kernel mode", needed, refusal);
	}
	return r;
}

/* -ESRCH for a thread that has exited, whose files no longer say whose it is. */
static int judge_thread(const struct caller *caller, int dir_fd, const char **why_not) {
	struct task_status status;
	int r = task_read_status(dir_fd, &status);
	if (r < 0)
		return r;
	*why_not = caller_disowns(caller, dir_fd, &status);
	return *why_not && task_has_exited(dir_fd) ? -ESRCH : 0;
}

/* Each thread has credentials of its own. */
static int judge_threads(const struct caller *caller, const struct binding *binding, const char **why_not) {
	const struct target *target = &binding->target;
	/* Until the binding is opened, the status that was read to find the thread is fresh. */
	if (target->kind == TARGET_THREAD && !binding->n_subsets &&
	    !caller_disowns(caller, target->task.dir_fd, &target->task.status))
		return 0;
	if (target->kind == TARGET_THREAD)
		return judge_thread(caller, target->task.dir_fd, why_not);
	struct tid_list threads = {0};
	int r = target_list_threads(target, &threads), n_alive = 0;
	for (size_t i = 0; r == 0 && !*why_not && i < threads.n_tids; i++) {
		int dir_fd = task_open_thread(&target->task, threads.tids[i]);
		r = dir_fd < 0 ? dir_fd : judge_thread(caller, dir_fd, why_not);
		close_fd(&dir_fd);
		n_alive += r == 0;
		if (r == -ESRCH) {
			*why_not = NULL;
			r = 0;
		}
	}
	free(threads.tids);
	return r == 0 && !n_alive ? -ESRCH : r;
}

static int decide_task(const struct applicant *applicant, struct binding *binding, unsigned *needed,
                       struct refusal *refusal) {
	const struct caller *caller = applicant->caller;
	const struct target *target = &binding->target;
	const char *why_not = NULL, *noun = target->kind == TARGET_THREAD ? "thread" : "process";
	pid_t id = caller_id_of_task(caller, caller, &target->task);
	int r = judge_threads(caller, binding, &why_not);
	if (r == -ESRCH)
		return refuse(refusal, NO_SUCH_TARGET, "%s %d has exited; bind to one that is running", noun, id);
	if (r < 0)
		return refuse(refusal, OUT_OF_RESOURCES, "cpcd could not look at %s %d; try again", noun, id);

	bool is_callers_thread = !why_not && target->kind == TARGET_THREAD && target->task.pid == caller->pid;
	if (binding->overflow.period && !is_callers_thread)
		return refuse(refusal, DENIED, "an overflow notice can go only to a thread of the calling process");
	binding->direct &= is_callers_thread && applicant->grants & GRANT_DIRECT;
	*needed |= binding->direct ? GRANT_DIRECT : 0;
	if (!why_not)
		return require(applicant, GRANT_OWN_TASKS, "counting your own tasks", needed, refusal);
	char what[160];
	snprintf(what, sizeof(what), "%s %d %s, so counting it", noun, id, why_not);
	return require(applicant, GRANT_ANY_TASK, what, needed, refusal);
}

static int decide_cgroup(const struct applicant *applicant, const struct cgroup *cgroup, unsigned *needed,
                         struct refusal *refusal) {
	struct stat directory;
	if (fstat(cgroup->dir_fd, &directory) == 0 && directory.st_uid == applicant->caller->uid &&
	    caller_may_own_cgroups(applicant->caller))
		return require(applicant, GRANT_OWN_CGROUPS, "counting a cgroup of your own", needed, refusal);
	return require(applicant, GRANT_ANY_TASK, "the cgroup's directory belongs to another user, so counting it", needed,
	               refusal);
}

/* Without the `cpus` grant, a breakdown of CPUs shows a caller its own rows, and totals of those alone. */
static int decide_cpus(const struct applicant *applicant, struct binding *binding, unsigned *needed,
                       struct refusal *refusal) {
	if (!breakdown_needs_judge(binding->breakdown) || applicant->grants & GRANT_CPUS)
		return require(applicant, GRANT_CPUS, "counting whole CPUs", needed, refusal);
	binding->row_judge.hides_totals = true;
	if (breakdown_is_by_task(binding->breakdown))
		return require(applicant, GRANT_OWN_TASKS, "counting your own tasks", needed, refusal);
	return require(applicant, GRANT_OWN_CGROUPS, "counting your own cgroups", needed, refusal);
}

/*
 * The kernel serves a CPU's counters before any task's, and the arbiter cannot pause one that it has passed on. So that
 * goes only to a caller who could open it without us.
 */
static int decide_passing(const struct applicant *applicant, const struct binding *binding, unsigned *needed,
                          struct refusal *refusal) {
	int r = require(applicant, GRANT_DIRECT, "receiving a counter's descriptor", needed, refusal);
	bool takes_cores_pic = binding->requests[0].resolution.encodings[0].pmu->kind == PMU_CORE;
	if (r < 0 || target_is_task(&binding->target) || !takes_cores_pic || applicant->caller->is_root ||
	    applicant->is_private)
		return r;
	return refuse(refusal, NOT_SUPPORTED,
	              "a core's hardware counter for a whole CPU is not passed on, since it would take no turns with other "
	              "users' tasks; count it with 'cpcctl stat -a'");
}

int policy_decide(const struct applicant *applicant, struct binding *binding, unsigned *needed,
                  struct refusal *refusal) {
	const struct target *target = &binding->target;
	*needed = 0;

	binding->row_judge = (struct row_judge){
		.judge = policy_judge_row,
		.context = applicant,
		.shows_all = applicant->grants & GRANT_ANY_TASK,
		.uid = applicant->caller->uid,
	};
	int r = target_is_task(target)          ? decide_task(applicant, binding, needed, refusal)
	        : target->kind == TARGET_CGROUP ? decide_cgroup(applicant, &target->cgroup, needed, refusal)
	                                        : decide_cpus(applicant, binding, needed, refusal);
	bool for_cpus = binding_counts_whole_cpus(binding);
	for (size_t i = 0; r == 0 && i < binding->n_requests; i++)
		if ((r = policy_decide_request(applicant, &binding->requests[i].resolution, for_cpus, needed, refusal)) < 0)
			refusal->request = (int)i;
	return r == 0 && binding_is_passed(binding) ? decide_passing(applicant, binding, needed, refusal) : r;
}
