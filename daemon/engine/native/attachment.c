#include "daemon/engine/native/attachment.h"

#include <string.h>

#include "pcbe/perf/perf.h"

/*
 * A thread that starts while we attach may or may not have inherited the counters, and nothing tells which. So we
 * try until no thread has started meanwhile, and if that does not happen we leave the new ones alone, and say so.
 */
#define ATTEMPTS 20
#define ATTEMPTS_NS (20 * NS_PER_MS)

/* Every step on more threads than this is long, whatever heirs they have. */
#define TIMED_THREADS_MAX (LONG_STEP_NS / EVENT_READ_NS / 2)

struct native_target attachment_target(const struct attachment *attachment, pid_t tid) {
	const struct binding *binding = attachment->binding;
	return (struct native_target){
		.tid = tid,
		.cpu = -1,
		.follow_threads = target_follows_threads(&binding->target),
		.follow_processes = binding->target.inherit,
		.on_exec = binding->target.on_exec,
		.direct = binding->direct,
	};
}

static int charge(struct attachment *attachment, size_t n, struct refusal *refusal) {
	struct charged_user *charged_user = attachment->binding->charged_user;
	int r = charged_user->charge_descriptors(charged_user, n, refusal);
	attachment->n_charged += r == 0 ? n : 0;
	return r;
}

static void close_thread(struct attachment *attachment, size_t thread) {
	const struct binding *binding = attachment->binding;
	for (size_t i = 0; i < binding->n_groups; i++) {
		struct native_group **native = &attachment->natives[thread * binding->n_groups + i];
		native_close(binding->engine, binding->charged_user, group_ops(&binding->groups[i]), *native);
		*native = NULL;
	}
}

static int open_thread(struct attachment *attachment, pid_t tid, struct refusal *refusal) {
	const struct binding *binding = attachment->binding;
	struct native_target target = attachment_target(attachment, tid);
	int r = charge(attachment, exit_watch_descriptors(&target), refusal);
	if (r == 0 && (r = exit_watch_add(&attachment->exit_watch, &target)) < 0)
		r = perf_refuse(refusal, r);
	if (r == 0)
		exec_watch_add_thread(&attachment->exec_watch, &target);
	struct native_group **natives = &attachment->natives[attachment->n_threads * binding->n_groups];
	for (size_t i = 0; r == 0 && i < binding->n_groups; i++)
		if (group_is_attached(binding, &binding->groups[i]))
			r = native_open(binding->engine, binding->charged_user, &binding->groups[i], &target, &natives[i], refusal);
	/* Last, so that no child is forked with clocks that excuse the absence of counters. */
	if (r == 0)
		r = core_clocks_add_thread(&attachment->core_clocks, binding, &target, refusal);
	if (r < 0)
		close_thread(attachment, attachment->n_threads);
	else
		attachment->n_threads++;
	return r;
}

static int add_witnesses(struct attachment *attachment, const struct tid_list *threads, struct refusal *refusal) {
	const struct target *target = &attachment->binding->target;
	if (!(attachment->witnesses = calloc(threads->n_tids, sizeof(*attachment->witnesses))))
		return refuse_no_memory(refusal);
	for (size_t i = 0; i < threads->n_tids; i++) {
		int dir_fd = threads->tids[i] == target->waiting_tid ? -1 : task_open_thread(&target->task, threads->tids[i]);
		bool is_busy = dir_fd >= 0 && task_is_busy(dir_fd);
		close_fd(&dir_fd);
		if (!is_busy)
			continue;
		int r = charge(attachment, 1, refusal);
		if (r < 0)
			return r;
		r = clone_witness_open(&attachment->witnesses[attachment->n_witnesses], threads->tids[i]);
		attachment->n_witnesses += r == 0;
		attachment->may_have_missed |= r < 0 && r != -ESRCH;
	}
	return 0;
}

/* A child that was forked between two members of a group has only a part of it, and makes it unreadable. */
static bool has_torn_group(const struct attachment *attachment) {
	const struct binding *binding = attachment->binding;
	struct perf_group_values values;
	for (size_t i = 0; i < attachment->n_threads * binding->n_groups; i++) {
		const struct native_group *native = attachment->natives[i];
		if (native && native->n_members > 1 &&
		    group_ops(&binding->groups[i % binding->n_groups])->read_group(native, &values) < 0)
			return true;
	}
	return false;
}

static bool has_native_group(const struct binding *binding) {
	for (size_t i = 0; i < binding->n_groups; i++)
		if (group_is_attached(binding, &binding->groups[i]))
			return true;
	return false;
}

/* Sets `may_have_missed` if another attempt could do better. */
static int attempt(struct attachment *attachment, bool watches_execs, struct tid_list *before, struct tid_list *after,
                   struct refusal *refusal) {
	const struct binding *binding = attachment->binding;
	const struct target *target = &binding->target;
	int r = target_list_threads(target, before);
	if (r < 0)
		return perf_refuse(refusal, r);
	if (!(attachment->natives = calloc(before->n_tids * binding->n_groups, sizeof(*attachment->natives))))
		return refuse_no_memory(refusal);
	if (watches_execs)
		exec_watch_open(&attachment->exec_watch, binding->charged_user, target, before->n_tids);
	size_t n_opened = 0;
	for (size_t i = 0; i < before->n_tids; i++) {
		if ((r = open_thread(attachment, before->tids[i], refusal)) < 0 && r != -ESRCH)
			return r;
		before->tids[n_opened] = before->tids[i];
		n_opened += r == 0;
	}
	if (!(before->n_tids = n_opened))
		return perf_refuse(refusal, -ESRCH);
	if (target_follows_threads(target) && has_torn_group(attachment))
		return refuse(refusal, CONFLICTING_REQS, "the task forks too fast to take a group; count its requests apart");
	if (target->kind != TARGET_PROCESS)
		return 0;
	if (!target->on_exec && has_native_group(binding) && (r = add_witnesses(attachment, before, refusal)) < 0)
		return r;
	if ((r = target_list_threads(target, after)) < 0)
		return perf_refuse(refusal, r);
	/* A zombie leader is listed, but cannot be opened. */
	for (size_t i = 0; i < after->n_tids; i++)
		attachment->may_have_missed |= !tid_list_has(before, after->tids[i]) && after->tids[i] != target->task.pid;
	return 0;
}

int attachment_open(struct attachment *attachment, struct refusal *refusal) {
	struct tid_list before = {0}, after = {0};
	uint64_t deadline_ns = monotonic_ns() + ATTEMPTS_NS;
	bool watches_execs = target_follows_threads(&attachment->binding->target);
	int r;
	for (int n = 1;; n++) {
		r = attempt(attachment, watches_execs, &before, &after, refusal);
		/* The counters come first. */
		if (r < 0 && exec_watch_is_open(&attachment->exec_watch) &&
		    (refusal->code == CPCD__CODE__OVER_QUOTA || refusal->code == CPCD__CODE__OUT_OF_RESOURCES)) {
			attachment_close(attachment);
			r = attempt(attachment, watches_execs = false, &before, &after, refusal);
		}
		/* A fork in mid-group can also make the kernel refuse the next member, as if the group were too large. */
		bool raced = r < 0 ? refusal->code == CPCD__CODE__CONFLICTING_REQS &&
		                         target_follows_threads(&attachment->binding->target)
		                   : attachment->may_have_missed;
		if (!raced || n == ATTEMPTS || (n > 3 && monotonic_ns() > deadline_ns))
			break;
		attachment_close(attachment);
	}
	free(before.tids);
	free(after.tids);
	return r;
}

bool attachment_may_have_missed(struct attachment *attachment) {
	for (size_t i = attachment->n_witnesses; i--;) {
		enum clone_verdict verdict = clone_witness_judge(&attachment->witnesses[i]);
		if (verdict == CLONE_UNDECIDED)
			continue;
		attachment->may_have_missed |= verdict == CLONE_MAY_HAVE_MISSED;
		ring_close(&attachment->witnesses[i].ring);
		attachment->witnesses[i] = attachment->witnesses[--attachment->n_witnesses];
	}
	return attachment->may_have_missed;
}

void attachment_close(struct attachment *attachment) {
	for (size_t i = 0; i < attachment->n_threads; i++)
		close_thread(attachment, i);
	for (size_t i = 0; i < attachment->n_witnesses; i++)
		ring_close(&attachment->witnesses[i].ring);
	core_clocks_close(&attachment->core_clocks, attachment->binding);
	exec_watch_close(&attachment->exec_watch);
	exit_watch_clear(&attachment->exit_watch);
	free(attachment->natives);
	free(attachment->witnesses);
	const struct binding *binding = attachment->binding;
	binding->charged_user->refund_descriptors(binding->charged_user, attachment->n_charged);
	memset(attachment, 0, sizeof(*attachment));
	attachment->binding = binding;
}

/* The kernel does not tell how many heirs there are, but the time that it takes to visit them does. */
uint64_t attachment_walk_ns(const struct attachment *attachment) {
	if (!attachment->binding)
		return 0;
	uint64_t known_ns = attachment->n_threads * EVENT_READ_NS;
	if (!target_follows_threads(&attachment->binding->target) || attachment->n_threads > TIMED_THREADS_MAX)
		return known_ns;
	return max_u64(known_ns, exit_watch_time_heirs(&attachment->exit_watch));
}
