#include "client/libcpc/registry.h"

#include <pthread.h>
#include <sched.h>

#include "proto/util/cpu_list.h"

#define AFFINITY_SIZE CPU_ALLOC_SIZE(CPU_LIMIT)

const char version_1_owner;

static struct {
	pthread_mutex_t lock;
	sigset_t holder_mask;
	int holder_cancel_state;
	pthread_key_t thread_exit;
	struct cpcd_client *client;
	LIST_HEAD(, __cpc) handles;
	LIST_HEAD(, context) contexts;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
	struct context *contexts[CONTEXT_CPU + 1];
	cpu_set_t *unpinned; /* the affinity before the CPU was bound */
} this_thread;

static bool belongs_to_a_thread(const struct context *context) {
	return context->place.kind <= CONTEXT_CPU;
}

struct context *registry_own(enum context_kind kind) {
	struct context *context = this_thread.contexts[kind];
	return context && atomic_load_explicit(&context->owner, memory_order_relaxed) ? context : NULL;
}

static int set_affinity(int cpu) {
	cpu_set_t *only = CPU_ALLOC(CPU_LIMIT);
	if (!only)
		return -ENOMEM;
	CPU_ZERO_S(AFFINITY_SIZE, only);
	if (cpu >= 0)
		CPU_SET_S((size_t)cpu, AFFINITY_SIZE, only);
	int r = sched_setaffinity(0, AFFINITY_SIZE, only) < 0 ? -errno : 0;
	CPU_FREE(only);
	return r;
}

static int pin(int cpu) {
	if (!this_thread.unpinned) {
		if (!(this_thread.unpinned = CPU_ALLOC(CPU_LIMIT)))
			return fault_no_memory();
		sched_getaffinity(0, AFFINITY_SIZE, this_thread.unpinned);
	}
	int r = set_affinity(cpu);
	if (r < 0)
		return fault(-r, CPC_PBIND_FAILED,
		             "this thread cannot run on CPU %d; choose one that is online and in its cpuset", cpu);
	return 0;
}

/* Makes the thread's affinity that of its CPU context, or else what it was before. */
static void settle_affinity(void) {
	if (this_thread.contexts[CONTEXT_CPU]) {
		set_affinity(this_thread.contexts[CONTEXT_CPU]->place.id);
	} else if (this_thread.unpinned) {
		sched_setaffinity(0, AFFINITY_SIZE, this_thread.unpinned);
		CPU_FREE(this_thread.unpinned);
		this_thread.unpinned = NULL;
	}
}

static void discard(struct context *context) {
	if (belongs_to_a_thread(context) && this_thread.contexts[context->place.kind] == context)
		this_thread.contexts[context->place.kind] = NULL;
	LIST_REMOVE(context, link);
	context_free(context);
}

void registry_unbind(struct context *context) {
	enum context_kind kind = context->place.kind;
	if (belongs_to_a_thread(context) && this_thread.contexts[kind] != context) {
		context->owner = NULL;
		cpcd_disable(context->binding);
		return;
	}
	discard(context);
	if (kind == CONTEXT_CPU)
		settle_affinity();
}

static void at_thread_exit(void *unused UNUSED) {
	registry_lock();
	for (size_t kind = 0; kind < ARRAY_SIZE(this_thread.contexts); kind++)
		if (this_thread.contexts[kind])
			registry_unbind(this_thread.contexts[kind]);
	registry_unlock();
}

static void disconnect(void) {
	cpcd_disconnect(process.client);
	process.client = NULL;
}

static void in_child(void) {
	for (struct context *context = LIST_FIRST(&process.contexts), *next; context; context = next) {
		next = LIST_NEXT(context, link);
		discard(context);
	}
	settle_affinity();
	disconnect();
	registry_unlock();
}

static void set_up(void) {
	pthread_key_create(&process.thread_exit, at_thread_exit);
	pthread_atfork(registry_lock, registry_unlock, in_child);
}

void registry_lock(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	sigset_t mask;
	int cancel_state;
	block_notices(&mask);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_once(&once, set_up);
	pthread_mutex_lock(&process.lock);
	process.holder_mask = mask;
	process.holder_cancel_state = cancel_state;
}

void registry_unlock(void) {
	sigset_t mask = process.holder_mask;
	int cancel_state = process.holder_cancel_state;
	pthread_mutex_unlock(&process.lock);
	pthread_setcancelstate(cancel_state, NULL);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* A daemon that has restarted is simply connected to again. */
static int with_client(int (*action)(void *subject), void *subject) {
	if (process.client) {
		int r = action(subject);
		if (r != -EAGAIN || cpcd_last_error_code())
			return r;
		disconnect();
	}
	return cpcd_connect(NULL, &process.client) < 0 ? fault(ENOSYS, 0, "%s", cpcd_last_error()) : action(subject);
}

static int load_counters(void *counters) {
	counters_clear(counters);
	return counters_load(counters, process.client);
}

int registry_open_handle(cpc_t *cpc) {
	LIST_INSERT_HEAD(&process.handles, cpc, link);
	return with_client(load_counters, &cpc->counters);
}

void registry_close_handle(cpc_t *cpc) {
	LIST_REMOVE(cpc, link);
	if (LIST_EMPTY(&process.handles))
		disconnect();
}

bool registry_knows_set(const cpc_set_t *set) {
	const cpc_t *cpc;
	LIST_FOREACH (cpc, &process.handles, link)
		if (handle_check_set(cpc, set) == 0)
			return true;
	return false;
}

static int bind_context(void *context) {
	return context_bind(context, process.client);
}

static bool is_at(const struct context *context, const struct place *place) {
	const struct place *own = &context->place;
	if (own->kind != place->kind)
		return false;
	if (own->kind == CONTEXT_PCTX)
		return (!place->pctx || own->pctx == place->pctx) && (place->id < 0 || own->id == place->id);
	return own->kind == CONTEXT_SHARED ? own->fd == place->fd : this_thread.contexts[own->kind] == context;
}

struct context *registry_find(const void *owner, const struct place *place) {
	struct context *context;
	LIST_FOREACH (context, &process.contexts, link)
		if ((!owner || context->owner == owner) && (!place || is_at(context, place)))
			return context;
	return NULL;
}

int registry_bind(struct context *context, const void *owner) {
	if (!context)
		return fault_no_memory();
	enum context_kind kind = context->place.kind;
	int r = kind == CONTEXT_CPU ? pin(context->place.id) : 0;
	if (r < 0 || (r = with_client(bind_context, context)) < 0) {
		context_free(context);
		if (kind == CONTEXT_CPU)
			settle_affinity();
		return r;
	}
	struct context *replaced = registry_find(NULL, &context->place);
	if (replaced)
		discard(replaced);
	context->owner = owner;
	if (kind == CONTEXT_PCTX)
		context->terminations = context->place.cpc->terminations;
	LIST_INSERT_HEAD(&process.contexts, context, link);
	if (belongs_to_a_thread(context)) {
		this_thread.contexts[kind] = context;
		pthread_setspecific(process.thread_exit, &this_thread);
	}
	return 0;
}

int registry_toggle(struct context *context, uint_t mode, bool enabled) {
	return context_toggle(context, process.client, mode, enabled);
}

bool registry_is_terminated(const pctx_t *pctx) {
	const struct context *context;
	LIST_FOREACH (context, &process.contexts, link)
		if (context->place.pctx == pctx && context->terminations != context->place.cpc->terminations)
			return true;
	return false;
}
