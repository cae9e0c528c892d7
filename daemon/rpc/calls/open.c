/* The open call: one counter of the kernel's, judged like a bind, whose descriptor goes to the client. */
#include <inttypes.h>
#include <string.h>

#include "daemon/engine/passed.h"
#include "daemon/rpc/calls/calls.h"
#include "daemon/rpc/tables.h"
#include "pcbe/perf/counter.h"
#include "proto/util/id_map.h"

static int find_target(const struct connection *connection, const Cpcd__Open *call, struct target *target,
                       struct refusal *refusal) {
	if (call->cpu != -1 &&
	    (call->cpu < 0 || !cpu_list_has(&connection->server->engine->pcbe->cpus, (unsigned)call->cpu)))
		return refuse(refusal, REQ_INVALID_FLAGS, "there is no CPU %d; 'cpcctl info' lists them", call->cpu);
	if (!call->thread && call->cpu == -1)
		return refuse(refusal, REQ_INVALID_FLAGS, "the counter has no target; name a thread, a CPU or both");
	if (!call->thread) {
		target->kind = TARGET_CPUS;
		cpu_list_add(&target->cpus, (unsigned)call->cpu);
		return 0;
	}
	pid_t tid;
	int r = caller_find_task(&connection->caller, (pid_t)call->thread, &tid);
	if (r == 0)
		r = task_open(tid, &target->task);
	if (r == -ESRCH)
		return refuse(refusal, NO_SUCH_TARGET, "there is no thread %u; check the id", call->thread);
	if (r < 0)
		return refuse(refusal, OUT_OF_RESOURCES, "cpcd could not look at thread %u (%s); try again", call->thread,
		              strerror(-r));
	target->kind = TARGET_THREAD;
	target->inherit = call->counter->inherit;
	return 0;
}

static int find_leader(struct connection *connection, uint64_t id, const struct binding **out,
                       struct refusal *refusal) {
	const struct client_binding *leader = id_map_find(&connection->client_bindings_by_id, id);
	if (!leader || !leader->is_passed)
		return refuse(refusal, NO_SUCH_BINDING, "this connection has opened no counter %" PRIu64 " to lead the group",
		              id);
	if (leader->open.leader_id)
		return refuse(refusal, REQ_INVALID_FLAGS, "counter %" PRIu64 " is a member of a group; name its leader", id);
	*out = leader->binding;
	return 0;
}

/* What the leader and its members so far take of the PICs of this PMU. */
static size_t list_fellows(const struct connection *connection, uint64_t leader_id, const struct pmu *pmu,
                           struct encoding *fellows) {
	size_t n_fellows = 0;
	const struct client_binding *other;
	if (!leader_id || pmu_needs_no_pic(pmu))
		return 0;
	LIST_FOREACH (other, &connection->client_bindings, link) {
		const struct encoding *encoding = other->binding->requests[0].resolution.encodings;
		if ((other->id == leader_id || other->open.leader_id == leader_id) && encoding->pmu == pmu &&
		    n_fellows < PERF_GROUP_MAX - 1)
			fellows[n_fellows++] = *encoding;
		/* The newest come first. */
		if (other->id == leader_id)
			break;
	}
	return n_fellows;
}

static int prepare(struct client_binding *client_binding, const Cpcd__Open *call, struct refusal *refusal) {
	struct connection *connection = client_binding->connection;
	struct binding *binding = client_binding->binding;
	struct open_progress *open = &client_binding->open;
	int r = find_target(connection, call, &binding->target, refusal);
	if (r < 0)
		return r;
	struct encoding fellows[PERF_GROUP_MAX];
	size_t n_fellows = list_fellows(connection, call->leader, binding->requests[0].resolution.encodings->pmu, fellows);
	open->counter = *call->counter;
	open->cpu = call->cpu;
	open->leader_id = call->leader;
	return passed_prepare(binding, fellows, n_fellows, refusal);
}

/* It is judged again since the task may have changed hands meanwhile. A counter that fails this is never passed. */
static void judge_and_open(struct job *job) {
	struct client_binding *client_binding = CONTAINER_OF(job, struct client_binding, open.job);
	struct connection *connection = client_binding->connection;
	struct binding *binding = client_binding->binding;
	struct open_progress *open = &client_binding->open;
	struct refusal refusal;
	int r = policy_decide(&connection->applicant, binding, &client_binding->needed_grants, &refusal);
	if (r == 0)
		r = passed_open(binding, &open->counter, open->cpu, open->leader, &open->error, &refusal);
	if (r == 0)
		r = policy_decide(&connection->applicant, binding, &client_binding->needed_grants, &refusal);
	if (r < 0) {
		passed_let_go(binding);
		connection->failure = refusal;
	}
}

static void answer_failure(struct client_binding *client_binding, const struct refusal *failure UNUSED) {
	struct connection *connection = client_binding->connection;
	Cpcd__Opened opened = CPCD__OPENED__INIT;
	opened.error = (uint32_t)client_binding->open.error;
	if (connection->failure.code)
		connection_refuse(connection, &connection->failure);
	else
		connection_reply(connection, REPLY(OPENED, opened, &opened), NULL, 0);
	client_binding_free(client_binding);
}

static void answer_opened(struct client_binding *client_binding, const struct refusal *failure UNUSED) {
	int fd = passed_fd(client_binding->binding);
	Cpcd__Opened opened = CPCD__OPENED__INIT;
	opened.binding = client_binding->id;
	connection_reply(client_binding->connection, REPLY(OPENED, opened, &opened), &fd, 1);
	/* Else a member that the client closes would stay in its group. */
	if (client_binding->open.leader_id)
		passed_let_go(client_binding->binding);
}

static void finish_opening(struct job *job) {
	struct client_binding *client_binding = CONTAINER_OF(job, struct client_binding, open.job);
	struct binding *binding = client_binding->binding;
	if (client_binding->connection->failure.code || client_binding->open.error) {
		client_binding_run(client_binding, STEP_CLOSE, answer_failure);
		return;
	}
	if (target_is_task(&binding->target))
		engine_keep_alive(binding->engine, binding);
	client_binding_run(client_binding, STEP_ENABLE, answer_opened);
}

int call_open(struct connection *connection, const Cpcd__Open *call, struct refusal *refusal) {
	if (!call->counter)
		return refuse(refusal, BAD_CALL, "the call names no counter to open");
	if (!connection_can_pass_fds(connection))
		return refuse(refusal, BAD_CALL,
		              "to open a counter, name the feature 'direct' in hello, and read each reply first");
	const struct binding *leader = NULL;
	struct resolution resolution;
	int r = call->leader ? find_leader(connection, call->leader, &leader, refusal) : 0;
	if (r == 0)
		r = perf_counter_resolve(connection->server->engine->pcbe, call->counter, &resolution, refusal);
	if (r == CATALOG_NEEDS_TABLES)
		tables_await(connection);
	if (r != 0)
		return r < 0 ? r : 0;
	struct client_binding *client_binding = client_binding_new(connection, 1, false, refusal);
	if (!client_binding) {
		resolution_clear(&resolution);
		return refusal_result(refusal);
	}
	client_binding->binding->requests[0].resolution = resolution;
	client_binding->is_passed = true;
	client_binding->open.leader = leader;
	client_binding->open.job = (struct job){.work = judge_and_open, .finish = finish_opening};
	connection->failure.code = 0;
	connection_begin_wait(connection);
	if (prepare(client_binding, call, &connection->failure) < 0)
		finish_opening(&client_binding->open.job);
	else
		binding_do_job(client_binding->binding, &client_binding->open.job);
	return 0;
}
