/* The bind call: resolve the names, decide, open disabled, decide again, enable. */
#include <signal.h>
#include <string.h>

#include "daemon/rpc/calls/calls.h"
#include "daemon/rpc/tables.h"
#include "proto/spec.h"

/* Between two looks at the clock. */
#define NAMES_AT_ONCE 16

void describe_request(const struct bound_request *request, Cpcd__BoundRequest *out) {
	cpcd__bound_request__init(out);
	out->event = (char *)request->resolution.event;
	out->mode = request->resolution.mode;
	out->unit = (char *)request->resolution.unit;
	out->scale = request->resolution.scale;
}

static void name_request(struct refusal *refusal, int request, const char *name) {
	if (*name && !strstr(refusal->text, name))
		refusal_fill(refusal, refusal->code, "%.100s: %s", name, refusal->text);
	refusal->request = request;
}

/* For refusals by the policy and the engine, which speak of a request as "it". */
static void name_bound_request(const struct binding *binding, struct refusal *refusal) {
	if (refusal->request >= 0)
		name_request(refusal, refusal->request, binding->requests[refusal->request].resolution.event);
}

/* Leaves the subject unfinished if its names take more than a turn. */
static int resolve_set(struct connection *connection, const Cpcd__Set *set, struct refusal *refusal) {
	const struct catalog *catalog = connection->server->engine->pcbe->catalog;
	struct binding *binding = connection->subject->binding;
	size_t first = connection->unfinished ? connection->n_resolved : 0;
	uint64_t end_ns = monotonic_ns() + LOOP_TURN_NS;
	connection->unfinished = NULL;
	for (size_t i = first; i < set->n_requests; i++) {
		if (i > first && i % NAMES_AT_ONCE == 0 && monotonic_ns() > end_ns) {
			connection->unfinished = connection->subject;
			connection->n_resolved = i;
			break;
		}
		const Cpcd__Request *request = set->requests[i];
		binding->requests[i].group = request->group;
		int r = catalog_resolve(catalog, request, policy_default_mode(&connection->applicant),
		                        &binding->requests[i].resolution, refusal);
		if (r == CATALOG_NEEDS_TABLES) {
			connection->unfinished = connection->subject;
			connection->n_resolved = i;
			tables_await(connection);
			break;
		}
		if (r < 0) {
			name_request(refusal, (int)i, request->text);
			return r;
		}
	}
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
	if (bind->breakdown == CPCD__BREAKDOWN__BY_CPU && target->kind != TARGET_CPUS)
		return refuse(refusal, REQ_INVALID_FLAGS, "a breakdown by CPU needs CPUs as its target (-a or -C)");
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

static void answer_bound(struct connection *connection, const struct binding *binding) {
	Cpcd__BoundRequest requests[SET_REQUESTS_MAX], *request_pointers[SET_REQUESTS_MAX];
	Cpcd__Bound bound = CPCD__BOUND__INIT;
	bound.binding = connection->is_dry_run ? 0 : binding->id;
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
	Cpcd__Reply reply = CPCD__REPLY__INIT;
	reply.body_case = CPCD__REPLY__BODY_BOUND;
	reply.bound = &bound;
	connection_reply(connection, &reply, fds, n_fds);
}

/* A bind that failed, like a dry run, is answered once all that it opened is closed. */
static void finish_discard(struct binding *binding, int result, const struct refusal *refusal, void *context) {
	(void)result;
	(void)refusal;
	struct connection *connection = context;
	if (connection->failure.code)
		connection_refuse(connection, &connection->failure);
	else
		answer_bound(connection, binding);
	client_binding_free(connection, connection->subject);
	connection_end_wait(connection);
}

static void discard(struct connection *connection) {
	name_bound_request(connection->subject->binding, &connection->failure);
	client_binding_run(connection, STEP_CLOSE, finish_discard);
}

static void finish_start(struct binding *binding, int result, const struct refusal *refusal, void *context) {
	struct connection *connection = context;
	if (result == 0 && !connection->is_dry_run) {
		answer_bound(connection, binding);
		connection_end_wait(connection);
		return;
	}
	connection->failure = result < 0 ? *refusal : (struct refusal){.request = -1};
	discard(connection);
}

static void make_decision(struct job *job) {
	struct connection *connection = CONTAINER_OF(job, struct connection, decision);
	struct client_binding *client_binding = connection->subject;
	if (policy_decide(&connection->applicant, client_binding->binding, &client_binding->needed_grants,
	                  &connection->failure) == 0)
		connection->failure = (struct refusal){.request = -1};
}

/* The policy looks at every thread of a process, which can be long work. */
static void decide(struct connection *connection, void (*then)(struct job *job)) {
	connection->decision = (struct job){.work = make_decision, .finish = then};
	binding_do_job(connection->subject->binding, &connection->decision);
}

static void start_if_allowed(struct job *job) {
	struct connection *connection = CONTAINER_OF(job, struct connection, decision);
	if (connection->failure.code)
		discard(connection);
	else if (connection->is_dry_run)
		client_binding_run(connection, STEP_FORECAST, finish_start);
	else
		client_binding_run(connection, connection->starts_disabled ? STEP_DISABLE : STEP_ENABLE, finish_start);
}

static void finish_open(struct binding *binding, int result, const struct refusal *refusal, void *context) {
	if (result < 0)
		finish_start(binding, result, refusal, context);
	else
		decide(context, start_if_allowed);
}

static void open_if_allowed(struct job *job) {
	struct connection *connection = CONTAINER_OF(job, struct connection, decision);
	if (connection->failure.code)
		discard(connection);
	else
		client_binding_run(connection, STEP_OPEN, finish_open);
}

int call_bind(struct connection *connection, const Cpcd__Bind *bind, struct refusal *refusal) {
	if (!bind->set || !bind->set->n_requests || bind->set->n_requests > SET_REQUESTS_MAX)
		return refuse(refusal, BAD_CALL, "a set holds from 1 to %d requests", SET_REQUESTS_MAX);
	connection->subject = connection->unfinished;
	int r = connection->subject ? 0
	                            : client_binding_new(connection, bind->set->n_requests,
	                                                 breakdown_needs_judge(bind->breakdown), refusal);
	if (r < 0)
		return r;
	struct client_binding *client_binding = connection->subject;
	struct binding *binding = client_binding->binding;
	if ((r = resolve_set(connection, bind->set, refusal)) == 0 && connection->unfinished)
		return 0;
	if (r < 0 || (r = find_target(connection, bind, &binding->target, refusal)) < 0 ||
	    (r = take_options(bind, binding, refusal)) < 0) {
		client_binding_free(connection, client_binding);
		return r;
	}
	binding->direct = binding->direct && !bind->dry_run && connection_can_pass_fds(connection);
	connection->is_dry_run = bind->dry_run;
	connection->starts_disabled = bind->disabled;
	connection_begin_wait(connection);
	decide(connection, open_if_allowed);
	return 0;
}
