/* Making, describing and releasing bindings. */
#include "client/libcpcd/binding.h"

#include "client/libcpcd/direct.h"
#include "client/libcpcd/failure.h"
#include "client/libcpcd/set.h"
#include "proto/util/cpu_list.h"

#define BREAKDOWN_FLAGS (CPCD_BIND_BY_CPU | CPCD_BIND_BY_THREAD | CPCD_BIND_BY_PROCESS | CPCD_BIND_BY_CGROUP)
#define START_FLAGS (CPCD_BIND_ON_EXEC | CPCD_BIND_DISABLED)
#define KNOWN_FLAGS (BREAKDOWN_FLAGS | START_FLAGS | CPCD_BIND_INHERIT | CPCD_BIND_DRY_RUN | CPCD_BIND_NO_DIRECT)
#define INDIRECT_FLAGS                                                                                                 \
	(BREAKDOWN_FLAGS | CPCD_BIND_INHERIT | CPCD_BIND_ON_EXEC | CPCD_BIND_DRY_RUN | CPCD_BIND_NO_DIRECT)

Cpcd__Call binding_call(const struct cpcd_binding *binding, Cpcd__Call__BodyCase body, Cpcd__BindingId *id) {
	*id = (Cpcd__BindingId)CPCD__BINDING_ID__INIT;
	id->binding = binding->id;
	Cpcd__Call call = CALL(SAMPLE, sample, id); /* which shares its place with the other bodies */
	call.body_case = body;
	return call;
}

int binding_explain(const struct cpcd_binding *binding, Cpcd__Reply **reply) {
	Cpcd__BindingId id;
	Cpcd__Call call = binding_call(binding, CPCD__CALL__BODY_EXPLAIN, &id);
	return client_call(binding->client, &call, NULL, reply);
}

uint64_t binding_take_causes(struct cpcd_binding *binding) {
	return atomic_exchange(&binding->causes, 0);
}

int binding_check(const struct cpcd_binding *binding) {
	if (!binding)
		return fail(EINVAL, "the binding is NULL; check the result of the bind");
	return binding->id ? 0 : fail(EINVAL, "a dry run counts nothing; bind without CPCD_BIND_DRY_RUN");
}

void cpcd_release(struct cpcd_binding *binding) {
	if (!binding)
		return;
	struct cpcd_client *client = binding->client;
	struct refusal earlier = *last_failure();
	direct_free(binding->direct, !*client->original);
	binding->direct = NULL;
	if (binding->id && client_lock(client) == 0) {
		Cpcd__BindingId id;
		Cpcd__Call call = binding_call(binding, CPCD__CALL__BODY_RELEASE, &id);
		const Cpcd__Reply *reply;
		nowait_forget(&binding->client->queue, &binding->nowait);
		client_exchange(client, &call, NULL, &reply);
		client_unlock(client);
	}
	cpcd_buf_free(binding->nowait.answer);
	cpcd_buf_free(binding->scratch);
	reply_free(binding->reply);
	free(binding);
	client_unref(client);
	*last_failure() = earlier;
}

static struct cpcd_binding *binding_new(struct cpcd_client *client, const struct cpcd_set *set, unsigned flags) {
	size_t n_requests = cpcd_set_size(set);
	struct cpcd_binding *binding = calloc(1, sizeof(*binding) + n_requests * sizeof(binding->requests[0]));
	if (!binding || !(binding->scratch = buf_alloc(n_requests))) {
		free(binding);
		return NULL;
	}
	atomic_fetch_add(&client->references, 1);
	binding->client = client;
	binding->flags = flags;
	binding->counting = !(flags & CPCD_BIND_DISABLED);
	binding->has_notice = set->notice_signal;
	binding->notice_request = set->notice_request;
	binding->n_requests = n_requests;
	binding->direct_size = NO_DIRECT_SIZE;
	for (size_t i = 0; i < n_requests; i++) {
		binding->requests[i].offset = binding->requests[i].preset = set->presets[i];
		if (set->presets[i])
			binding->has_offsets = true;
	}
	return binding;
}

static int take_bound(struct cpcd_binding *binding, const Cpcd__Bound *bound, struct passed_fds *passed) {
	if (bound->n_requests != binding->n_requests)
		return channel_reject_reply(&binding->client->channel);
	binding->id = bound->binding;
	for (size_t i = 0; i < binding->n_requests; i++)
		binding->requests[i].mode = (enum cpcd_mode)bound->requests[i]->mode;
	binding->direct = direct_new(binding->client, bound, passed);
	if (binding->direct)
		binding->direct_size = binding->n_requests;
	return 0;
}

static int send_bind(struct cpcd_binding *binding, Cpcd__Bind *bind, struct cpcd_binding **out) {
	Cpcd__Call call = CALL(BIND, bind, bind);
	/* The handler of the first notice needs to find the binding in place. */
	sigset_t notice, earlier;
	if (bind->overflow) {
		sigemptyset(&notice);
		sigaddset(&notice, (int)bind->overflow->signal);
		pthread_sigmask(SIG_BLOCK, &notice, &earlier);
	}
	struct passed_fds passed = {.n_fds = 0};
	int r = client_call(binding->client, &call, bind->direct ? &passed : NULL, &binding->reply);
	if (r == 0 && (r = take_bound(binding, binding->reply->bound, &passed)) == 0)
		*out = binding;
	passed_fds_close(&passed);
	if (bind->overflow)
		pthread_sigmask(SIG_SETMASK, &earlier, NULL);
	return r;
}

static Cpcd__Breakdown breakdown_of(unsigned flags) {
	return flags & CPCD_BIND_BY_CPU       ? CPCD__BREAKDOWN__BY_CPU
	       : flags & CPCD_BIND_BY_THREAD  ? CPCD__BREAKDOWN__BY_THREAD
	       : flags & CPCD_BIND_BY_PROCESS ? CPCD__BREAKDOWN__BY_PROCESS
	       : flags & CPCD_BIND_BY_CGROUP  ? CPCD__BREAKDOWN__BY_CGROUP
	                                      : CPCD__BREAKDOWN__BREAKDOWN_NONE;
}

/* `bind` holds only the target. */
static int bind_target(struct cpcd_client *client, const struct cpcd_set *set, Cpcd__Bind bind, unsigned flags,
                       struct cpcd_binding **out) {
	if (!client || !set || !out)
		return fail(EINVAL, "a bind needs a client, a set and a place for the binding, and one of them is NULL");
	if (flags & ~(unsigned)KNOWN_FLAGS || count_bits(flags & BREAKDOWN_FLAGS) > 1)
		return fail(EINVAL, "the flags %#x are not valid: use enum cpcd_bind_flag, with at most one breakdown", flags);
	if (!cpcd_set_size(set))
		return refuse(last_failure(), BAD_SPEC, "the set is empty; add a request to it");

	pid_t self = gettid();
	bool own_thread = bind.target_case == CPCD__BIND__TARGET_THREAD && bind.thread == (uint32_t)self;
	bind.set = set->wire;
	bind.inherit = !!(flags & CPCD_BIND_INHERIT);
	bind.on_exec = !!(flags & CPCD_BIND_ON_EXEC);
	bind.disabled = !!(flags & CPCD_BIND_DISABLED);
	bind.dry_run = !!(flags & CPCD_BIND_DRY_RUN);
	bind.breakdown = breakdown_of(flags);
	bind.direct = own_thread && client->offers_direct && !(flags & INDIRECT_FLAGS) && !set->notice_signal;

	Cpcd__Overflow overflow = CPCD__OVERFLOW__INIT;
	if (set->notice_signal) {
		if (!own_thread || bind.inherit)
			return refuse(last_failure(), NOT_SUPPORTED,
			              "a set with overflow notice counts only the calling thread; bind it with "
			              "cpcd_bind_this_thread(), without inheritance");
		overflow.request = (uint32_t)set->notice_request;
		overflow.period = period_from(set->presets[set->notice_request]);
		overflow.signal = (uint32_t)set->notice_signal;
		bind.overflow = &overflow;
		client_hold_off(set->notice_signal);
	}

	struct cpcd_binding *binding = binding_new(client, set, flags);
	if (!binding)
		return fail_no_memory();
	int r = send_bind(binding, &bind, out);
	if (r < 0)
		cpcd_release(binding);
	return r;
}

static int fail_task_id(pid_t id) {
	return refuse(last_failure(), NO_SUCH_TARGET, "%d is not the id of a task; ids start at 1", id);
}

int cpcd_bind_this_thread(struct cpcd_client *client, const struct cpcd_set *set, unsigned flags,
                          struct cpcd_binding **out) {
	return cpcd_bind_thread(client, set, gettid(), flags, out);
}

int cpcd_bind_thread(struct cpcd_client *client, const struct cpcd_set *set, pid_t tid, unsigned flags,
                     struct cpcd_binding **out) {
	Cpcd__Bind bind = CPCD__BIND__INIT;
	bind.target_case = CPCD__BIND__TARGET_THREAD;
	bind.thread = (uint32_t)tid;
	return tid > 0 ? bind_target(client, set, bind, flags, out) : fail_task_id(tid);
}

int cpcd_bind_process(struct cpcd_client *client, const struct cpcd_set *set, pid_t pid, unsigned flags,
                      struct cpcd_binding **out) {
	Cpcd__Bind bind = CPCD__BIND__INIT;
	bind.target_case = CPCD__BIND__TARGET_PROCESS;
	bind.process = (uint32_t)pid;
	if (pid == getpid())
		bind.calling_thread = (uint32_t)gettid();
	return pid > 0 ? bind_target(client, set, bind, flags, out) : fail_task_id(pid);
}

int cpcd_bind_cgroup(struct cpcd_client *client, const struct cpcd_set *set, const char *path, unsigned flags,
                     struct cpcd_binding **out) {
	Cpcd__Bind bind = CPCD__BIND__INIT;
	bind.target_case = CPCD__BIND__TARGET_CGROUP;
	int r = path ? cgroup_id_of_path(path, &bind.cgroup) : fail_null_argument();
	return r < 0 ? r : bind_target(client, set, bind, flags, out);
}

static int parse_cpus(const char *text, Cpcd__Cpus *wire) {
	struct cpu_list list;
	if (cpu_list_parse(text, &list) < 0 || !cpu_list_count(&list))
		return fail(EINVAL, "'%.200s' is not a list of CPUs; write numbers below %d and ranges, as in 0-3,8", text,
		            CPU_LIMIT);
	wire->cpus = calloc(cpu_list_count(&list), sizeof(*wire->cpus));
	if (!wire->cpus)
		return fail_no_memory();
	FOR_EACH_CPU (cpu, &list)
		wire->cpus[wire->n_cpus++] = cpu;
	return 0;
}

int cpcd_bind_cpus(struct cpcd_client *client, const struct cpcd_set *set, const char *cpus, unsigned flags,
                   struct cpcd_binding **out) {
	Cpcd__Cpus wire = CPCD__CPUS__INIT;
	Cpcd__Bind bind = CPCD__BIND__INIT;
	bind.target_case = CPCD__BIND__TARGET_CPUS;
	bind.cpus = &wire;
	int r = cpus ? parse_cpus(cpus, &wire) : 0;
	if (r == 0)
		r = bind_target(client, set, bind, flags, out);
	free(wire.cpus);
	return r;
}

int cpcd_binding_is_direct(const struct cpcd_binding *binding) {
	return binding->direct_size != NO_DIRECT_SIZE;
}

static const Cpcd__BoundRequest *request_at(const struct cpcd_binding *binding, size_t index) {
	static const Cpcd__BoundRequest none = CPCD__BOUND_REQUEST__INIT;
	return index < binding->n_requests ? binding->reply->bound->requests[index] : &none;
}

const char *cpcd_binding_event(const struct cpcd_binding *binding, size_t index) {
	return request_at(binding, index)->event;
}

const char *cpcd_binding_unit(const struct cpcd_binding *binding, size_t index) {
	return request_at(binding, index)->unit;
}

double cpcd_binding_scale(const struct cpcd_binding *binding, size_t index) {
	return request_at(binding, index)->scale;
}

enum cpcd_mode cpcd_binding_mode(const struct cpcd_binding *binding, size_t index) {
	return (enum cpcd_mode)request_at(binding, index)->mode;
}

double cpcd_binding_coverage(const struct cpcd_binding *binding, size_t index) {
	return request_at(binding, index)->coverage;
}
