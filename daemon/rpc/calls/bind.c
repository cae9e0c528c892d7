/* The bind call: from names and a target to counters that count. continue_bind() tells the story. */
#include <signal.h>
#include <string.h>

#include "daemon/engine/native/native.h"
#include "daemon/rpc/calls/calls.h"
#include "daemon/rpc/tables.h"
#include "proto/spec.h"

enum bind_stage {
	RESOLVE,
	JUDGE,
	OPEN,
	JUDGE_AGAIN,
	START,
	CLOSE,
	REGROUP,
	ANSWER,
};

static after_step_fn continue_bind;

static void name_request(struct refusal *refusal, int request, const char *name) {
	if (*name && !strstr(refusal->text, name))
		refusal_fill(refusal, refusal->code, "%.100s: %s", name, refusal->text);
	refusal->request = request;
}

/* Leaves the bind unfinished if its names take more than a turn, or need the tables. */
static int resolve_names(struct client_binding *client_binding, const Cpcd__Set *set, struct refusal *refusal) {
	struct connection *connection = client_binding->connection;
	uint64_t end_ns = monotonic_ns() + LOOP_TURN_NS;
	size_t first = client_binding->bind.n_resolved, i;
	for (i = first; i < set->n_requests && (i == first || monotonic_ns() <= end_ns); i++) {
		struct bound_request *request = &client_binding->binding->requests[i];
		request->group = set->requests[i]->group;
		int r = catalog_resolve(connection->server->engine->pcbe->catalog, set->requests[i],
		                        policy_default_mode(&connection->applicant), &request->resolution, refusal);
		if (r == CATALOG_NEEDS_TABLES) {
			tables_await(connection);
			break;
		}
		if (r < 0) {
			name_request(refusal, (int)i, set->requests[i]->text);
			return r;
		}
	}
	client_binding->bind.n_resolved = i;
	connection->unfinished = i < set->n_requests ? client_binding : NULL;
	return 0;
}

static int find_task(const struct caller *caller, const Cpcd__Bind *bind, struct target *target,
                     struct refusal *refusal) {
	bool is_thread = bind->target_case == CPCD__BIND__TARGET_THREAD;
	uint32_t id = is_thread ? bind->thread : bind->process;
	pid_t tid;
	int r = caller_find_task(caller, (pid_t)id, &tid);
	if (r == 0)
		r = task_open(tid, &target->task);
	if (r == -ESRCH)
		return refuse(refusal, NO_SUCH_TARGET, "there is no %s %u; check the id", is_thread ? "thread" : "process", id);
	if (r < 0)
		return refuse(refusal, OUT_OF_RESOURCES, "cpcd could not look at task %u (%s); try again", id, strerror(-r));
	if (!is_thread && target->task.pid != tid)
		return refuse(refusal, NO_SUCH_TARGET,
		              "%u is a thread, not a process; bind it as a thread (-t), or give its process's id", id);
	target->kind = is_thread ? TARGET_THREAD : TARGET_PROCESS;
	target->inherit = bind->inherit;
	target->on_exec = bind->on_exec;
	if (is_thread || tid != caller->pid)
		return 0;
	if (target->task.status.n_threads == 1 || caller_find_task(caller, (pid_t)bind->calling_thread, &tid) == 0)
		target->waiting_tid = tid;
	return 0;
}

static int find_cpus(const struct pcbe *pcbe, const Cpcd__Cpus *cpus, struct target *target, struct refusal *refusal) {
	target->kind = TARGET_CPUS;
	if ((target->all_cpus = !cpus->n_cpus))
		target->cpus = pcbe->cpus;
	for (size_t i = 0; i < cpus->n_cpus; i++) {
		if (!cpu_list_has(&pcbe->cpus, cpus->cpus[i])) {
			char *known = cpu_list_format(&pcbe->cpus);
			int r = refuse(refusal, NO_SUCH_TARGET, "there is no CPU %u; choose from %.200s", cpus->cpus[i],
			               known ? known : "those of 'cpcctl info'");
			free(known);
			return r;
		}
		cpu_list_add(&target->cpus, cpus->cpus[i]);
	}
	return 0;
}

static int find_target(const struct connection *connection, const Cpcd__Bind *bind, struct target *target,
                       struct refusal *refusal) {
	switch (bind->target_case) {
	case CPCD__BIND__TARGET_THREAD:
	case CPCD__BIND__TARGET_PROCESS:
		return find_task(&connection->caller, bind, target, refusal);
	case CPCD__BIND__TARGET_CPUS:
		if (bind->breakdown == CPCD__BREAKDOWN__BY_CGROUP &&
		    cgroups_check_paths_for(connection->caller.pid, refusal) < 0)
			return -ENOTSUP;
		return find_cpus(connection->server->engine->pcbe, bind->cpus, target, refusal);
	case CPCD__BIND__TARGET_CGROUP:
		target->kind = TARGET_CGROUP;
		target->cpus = connection->server->engine->pcbe->cpus;
		target->all_cpus = true;
		return cgroup_open(bind->cgroup, &target->cgroup, refusal);
	default:
		return refuse(refusal, BAD_CALL, "the bind has no target; name a thread, a process, a cgroup or CPUs");
	}
}

static int take_options(const Cpcd__Bind *bind, struct binding *binding, struct refusal *refusal) {
	const struct target *target = &binding->target;
	const Cpcd__Overflow *overflow = bind->overflow;
	if (!target_is_task(target) && (bind->inherit || bind->on_exec))
		return refuse(refusal, REQ_INVALID_FLAGS,
		              "only a thread or a process can be counted with its children, or from its exec");
	if (bind->on_exec && bind->disabled)
		return refuse(refusal, REQ_INVALID_FLAGS, "a binding starts either at an exec or at an enable; choose one");
	if (bind->breakdown == CPCD__BREAKDOWN__BY_CPU && target_is_task(target))
		return refuse(refusal, REQ_INVALID_FLAGS,
		              "a breakdown by CPU needs CPUs or a cgroup as its target (-a, -C or -G)");
	if (bind->breakdown == CPCD__BREAKDOWN__BY_CGROUP && target_is_task(target))
		return refuse(refusal, REQ_INVALID_FLAGS, "a breakdown by cgroup needs CPUs or a cgroup as its target");
	binding->breakdown = bind->breakdown;
	/* An inherited counter does not show that it has lost an heir. */
	binding->direct = bind->direct && target->kind == TARGET_THREAD && !bind->inherit && !bind->on_exec &&
	                  !bind->breakdown && !overflow;
	if (!overflow)
		return 0;
	if (target->kind != TARGET_THREAD || bind->inherit || bind->on_exec || bind->breakdown)
		return refuse(refusal, NOT_SUPPORTED,
		              "an overflow notice is for one thread of your own, without inheritance, on-exec or a breakdown");
	if (overflow->request >= binding->n_requests || !overflow->period || overflow->period > INT64_MAX ||
	    !overflow->signal || overflow->signal > (uint32_t)SIGRTMAX)
		return refuse(refusal, REQ_INVALID_FLAGS,
		              "an overflow notice needs a request of the set, a period from 1 to 2^63-1, and a signal");
	binding->overflow.period = overflow->period;
	binding->overflow.request = overflow->request;
	binding->overflow.signal = (int)overflow->signal;
	return 0;
}

static void answer_bound(struct connection *connection, const struct binding *binding, bool is_kept) {
	Cpcd__BoundRequest requests[SET_REQUESTS_MAX], *request_pointers[SET_REQUESTS_MAX];
	Cpcd__Bound bound = CPCD__BOUND__INIT;
	bound.binding = is_kept ? binding->id : 0;
	bound.requests = request_pointers;
	for (size_t i = 0; i < binding->n_requests; i++) {
		describe_request(&binding->requests[i], request_pointers[bound.n_requests++] = &requests[i]);
		requests[i].coverage = binding->requests[i].coverage;
	}

	Cpcd__DirectGroup groups[REPLY_FDS_MAX], *group_pointers[REPLY_FDS_MAX];
	uint32_t members[REPLY_FDS_MAX];
	int fds[REPLY_FDS_MAX];
	size_t n_fds = 0;
	bound.direct = group_pointers;
	for (size_t i = 0; binding->direct && i < binding->n_groups; i++) {
		const struct group *group = &binding->groups[i];
		cpcd__direct_group__init(group_pointers[bound.n_direct++] = &groups[i]);
		groups[i].same_as_previous = group->same_as_previous;
		groups[i].n_requests = group->n_members;
		groups[i].requests = &members[n_fds];
		for (size_t j = 0; j < group->n_members; j++, n_fds++) {
			members[n_fds] = (uint32_t)group->requests[j];
			fds[n_fds] = binding_direct_group(binding, i)->fds[j];
		}
	}
	connection_reply(connection, REPLY(BOUND, bound, &bound), fds, n_fds);
}

static void judge(struct job *job) {
	struct client_binding *client_binding = CONTAINER_OF(job, struct client_binding, bind.judging);
	struct connection *connection = client_binding->connection;
	struct refusal refusal;
	if (policy_decide(&connection->applicant, client_binding->binding, &client_binding->needed_grants, &refusal) < 0)
		connection->failure = refusal;
}

static void take_verdict(struct job *job) {
	struct client_binding *client_binding = CONTAINER_OF(job, struct client_binding, bind.judging);
	const struct refusal *failure = &client_binding->connection->failure;
	continue_bind(client_binding, failure->code ? failure : NULL);
}

static void drop_groups(struct job *job) {
	binding_drop_groups(CONTAINER_OF(job, struct client_binding, bind.judging)->binding);
}

/* By way of a worker, so that the loop serves others between the tries of a set with many weak groups. */
static void open_again(struct client_binding *client_binding) {
	struct binding *binding = client_binding->binding;
	client_binding->connection->failure.code = 0;
	client_binding->bind.next_stage = OPEN;
	client_binding->bind.judging =
		(struct job){.work = drop_groups, .finish = take_verdict, .line = &binding->charged_user->long_jobs};
	workers_submit(binding->engine->workers, &client_binding->bind.judging);
}

/* Takes all that the bind needs from its message, unless it is left unfinished. */
static int resolve(struct client_binding *client_binding, const Cpcd__Bind *call, struct refusal *refusal) {
	struct connection *connection = client_binding->connection;
	struct binding *binding = client_binding->binding;
	int r = resolve_names(client_binding, call->set, refusal);
	if (r < 0 || connection->unfinished || (r = find_target(connection, call, &binding->target, refusal)) < 0 ||
	    (r = take_options(call, binding, refusal)) < 0)
		return r;
	binding->direct = binding->direct && !call->dry_run && connection_can_pass_fds(connection);
	client_binding->bind.start = call->dry_run ? STEP_FORECAST : call->disabled ? STEP_DISABLE : STEP_ENABLE;
	return 0;
}

/* The whole bind, in order. A stage that may go to a worker comes back here when it is done. */
static void continue_bind(struct client_binding *client_binding, const struct refusal *failure) {
	struct connection *connection = client_binding->connection;
	struct binding *binding = client_binding->binding;
	struct bind_progress *bind = &client_binding->bind;
	struct refusal refusal;
	if (failure) {
		connection->failure = *failure;
		/* The policy and the engine speak of a request as "it". */
		if (failure->request >= 0)
			name_request(&connection->failure, failure->request, binding->requests[failure->request].resolution.event);
		bind->next_stage = CLOSE;
	}
	bool is_kept = !connection->failure.code && bind->start != STEP_FORECAST;
	switch ((enum bind_stage)bind->next_stage++) {
	case RESOLVE: /* the names, and the target */
		if (resolve(client_binding, bind->call, &refusal) < 0) {
			connection_refuse(connection, &refusal);
			client_binding_free(client_binding);
		} else if (!connection->unfinished) {
			continue_bind(client_binding, NULL);
		}
		return;
	case JUDGE:
	case JUDGE_AGAIN: /* since the task may have changed hands while its counters were opened */
		connection_begin_wait(connection);
		bind->judging = (struct job){.work = judge, .finish = take_verdict};
		binding_do_job(binding, &bind->judging);
		return;
	case OPEN: /* forms the groups, and opens a subset for each way that they are counted */
		client_binding_run(client_binding, STEP_OPEN, continue_bind);
		return;
	case START:
		client_binding_run(client_binding, bind->start, continue_bind);
		return;
	case CLOSE: /* a bind that failed, like a dry run, is answered once all that it opened is closed */
		if (is_kept)
			continue_bind(client_binding, NULL);
		else
			client_binding_run(client_binding, STEP_CLOSE, continue_bind);
		return;
	case REGROUP:
		if (connection->failure.code && binding_part_weak_group(binding, &connection->failure))
			open_again(client_binding);
		else
			continue_bind(client_binding, NULL);
		return;
	case ANSWER:
		if (connection->failure.code)
			connection_refuse(connection, &connection->failure);
		else
			answer_bound(connection, binding, is_kept);
		if (!is_kept)
			client_binding_free(client_binding);
	}
}

int call_bind(struct connection *connection, const Cpcd__Bind *bind, struct refusal *refusal) {
	if (!bind->set || !bind->set->n_requests || bind->set->n_requests > SET_REQUESTS_MAX)
		return refuse(refusal, BAD_CALL, "a set holds from 1 to %d requests", SET_REQUESTS_MAX);
	struct client_binding *client_binding = connection->unfinished;
	if (!client_binding && !(client_binding = client_binding_new(connection, bind->set->n_requests,
	                                                             breakdown_needs_judge(bind->breakdown), refusal)))
		return refusal_result(refusal);
	connection->failure.code = 0;
	client_binding->bind.call = bind;
	client_binding->bind.next_stage = RESOLVE;
	continue_bind(client_binding, NULL);
	return 0;
}
