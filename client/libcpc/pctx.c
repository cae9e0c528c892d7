#include "client/libcpc/pctx.h"

#include "client/libcpc/registry.h"
#include "client/libcpc/tracer.h"

/* How soon pctx_run() notices a cpc_terminate() from another thread. */
#define TERMINATION_CHECK_NS (50 * NS_PER_MS)

/* Ends pctx_run() with success. */
#define RUN_IS_OVER 1

typedef int thread_callback(pctx_t *pctx, pid_t pid, id_t lwpid, void *arg);

struct __pctx {
	LIST_ENTRY(__pctx) link;
	struct tracer tracer;
	pid_t pid;
	void *arg;
	bool verbose;
	bool running;
	pctx_errfn_t *errfn;
	struct callbacks {
		pctx_sysc_execfn_t *exec;
		pctx_sysc_forkfn_t *fork;
		pctx_sysc_exitfn_t *exit;
		thread_callback *create, *init, *fini, *thread_exit;
	} on;
	pid_t *threads; /* those between their init and their fini */
	size_t n_threads;
	size_t capacity;
};

/* A program need not release a handle that a set has let go of, and this list keeps that from being a leak. */
static LIST_HEAD(, __pctx) handles;

static int told_result(const pctx_t *pctx, const char *function, int result) {
	if (result < 0 && pctx->verbose)
		fault_tell(pctx->errfn, "libpctx", function);
	return with_errno(result);
}

static pctx_t *pctx_new(const char *function, pctx_t *started) {
	pctx_t *pctx = started->pid < 0 ? NULL : malloc(sizeof(*pctx));
	if (!pctx) {
		int r = started->pid < 0 ? started->pid : fault_no_memory();
		tracer_finish(&started->tracer, true);
		told_result(started, function, r);
		return NULL;
	}
	*pctx = *started;
	tracer_hold(&pctx->tracer);
	registry_lock();
	LIST_INSERT_HEAD(&handles, pctx, link);
	registry_unlock();
	return pctx;
}

pctx_t *pctx_create(const char *filename, char *const *argv, void *arg, int verbose, pctx_errfn_t *errfn) {
	pctx_t pctx = {.arg = arg, .verbose = verbose, .errfn = errfn};
	pctx.pid = tracer_launch(&pctx.tracer, filename, argv);
	return pctx_new(__func__, &pctx);
}

pctx_t *pctx_capture(pid_t pid, void *arg, int verbose, pctx_errfn_t *errfn) {
	pctx_t pctx = {.arg = arg, .verbose = verbose, .errfn = errfn};
	pctx.pid = tracer_attach(&pctx.tracer, pid);
	return pctx_new(__func__, &pctx);
}

void pctx_let_go(pctx_t *pctx) {
	if (!pctx->running)
		tracer_finish(&pctx->tracer, true);
}

void pctx_release(pctx_t *pctx) {
	if (!pctx)
		return;
	registry_lock();
	struct place anywhere = {.kind = CONTEXT_PCTX, .id = -1, .pctx = pctx};
	for (struct context *context; (context = registry_find(NULL, &anywhere));)
		registry_unbind(context);
	LIST_REMOVE(pctx, link);
	registry_unlock();
	tracer_finish(&pctx->tracer, true);
	free(pctx->threads);
	free(pctx);
}

int pctx_place(pctx_t *pctx, id_t lwpid, struct place *place) {
	if (!pctx)
		return fault(EINVAL, 0, "the process handle is NULL");
	place->kind = CONTEXT_PCTX;
	place->pctx = pctx;
	/* On illumos a process's first thread is number 1, and programs count on it. */
	place->id = lwpid == 1 ? pctx->pid : (int)lwpid;
	registry_lock();
	bool known = place->id > 0 && (registry_find(NULL, place) || tgkill(pctx->pid, place->id, 0) == 0);
	registry_unlock();
	return known ? 0 : fault(ESRCH, 0, "process %d has no thread %u", pctx->pid, lwpid);
}

int pctx_set_events(pctx_t *pctx, ...) {
	struct callbacks on = pctx->on;
	thread_callback **of_threads[] = {&on.create, &on.init, &on.fini, &on.thread_exit};
	va_list pairs;
	va_start(pairs, pctx);
	int tag, r = 0;
	while (r == 0 && (tag = va_arg(pairs, int)) != PCTX_NULL_EVENT) {
		if (tag == PCTX_SYSC_EXEC_EVENT)
			on.exec = va_arg(pairs, pctx_sysc_execfn_t *);
		else if (tag == PCTX_SYSC_FORK_EVENT)
			on.fork = va_arg(pairs, pctx_sysc_forkfn_t *);
		else if (tag == PCTX_SYSC_EXIT_EVENT)
			on.exit = va_arg(pairs, pctx_sysc_exitfn_t *);
		else if (tag >= PCTX_SYSC_LWP_CREATE_EVENT && tag <= PCTX_SYSC_LWP_EXIT_EVENT)
			*of_threads[tag - PCTX_SYSC_LWP_CREATE_EVENT] = va_arg(pairs, thread_callback *);
		else
			r = fault(EINVAL, 0, "%d is not an event; end the list with PCTX_NULL_EVENT", tag);
	}
	va_end(pairs);
	if (r == 0)
		pctx->on = on;
	return told_result(pctx, __func__, r);
}

static int check_callback(int result) {
	return result ? fault(ECANCELED, 0, "a callback gave %d, which ends the run", result) : 0;
}

static int call(pctx_t *pctx, thread_callback *callback, pid_t tid) {
	return callback ? check_callback(callback(pctx, pctx->pid, (id_t)tid, pctx->arg)) : 0;
}

static int init_thread(pctx_t *pctx, pid_t tid) {
	if (array_reserve(&pctx->threads, &pctx->capacity, pctx->n_threads + 1, sizeof(tid)) < 0)
		return fault_no_memory();
	int r = call(pctx, pctx->on.init, tid);
	if (r == 0)
		pctx->threads[pctx->n_threads++] = tid;
	return r;
}

static int fini_thread(pctx_t *pctx, pid_t tid) {
	for (size_t i = 0; i < pctx->n_threads; i++) {
		if (pctx->threads[i] == tid) {
			memmove(&pctx->threads[i], &pctx->threads[i + 1], (--pctx->n_threads - i) * sizeof(tid));
			return call(pctx, pctx->on.fini, tid);
		}
	}
	return 0;
}

static int fini_all(pctx_t *pctx) {
	int result = 0;
	while (pctx->n_threads) {
		int r = fini_thread(pctx, pctx->threads[0]);
		result = result ? result : r;
	}
	return result;
}

static int on_exec(pctx_t *pctx) {
	char command[256];
	read_command(pctx->pid, command, sizeof(command));
	int r = fini_all(pctx);
	if (r == 0 && pctx->on.exec)
		r = check_callback(pctx->on.exec(pctx, pctx->pid, (id_t)pctx->pid, command, pctx->arg));
	return r < 0 ? r : init_thread(pctx, pctx->pid);
}

static int on_event(pctx_t *pctx, const struct trace_event *event) {
	int r;
	switch (event->kind) {
	case TRACE_THREAD_START:
		r = init_thread(pctx, event->tid);
		return r < 0 ? r : call(pctx, pctx->on.create, event->tid);
	case TRACE_THREAD_EXIT:
		r = fini_thread(pctx, event->tid);
		return r < 0 || event->is_last ? r : call(pctx, pctx->on.thread_exit, event->tid);
	case TRACE_FORK:
		tracer_drop(&pctx->tracer, event->child);
		if (pctx->on.fork)
			pctx->on.fork(pctx, pctx->pid, (id_t)event->tid, event->child, pctx->arg);
		return 0;
	case TRACE_EXEC:
		return on_exec(pctx);
	default:
		r = fini_all(pctx);
		if (pctx->on.exit)
			pctx->on.exit(pctx, pctx->pid, (id_t)event->tid, event->exit_status, pctx->arg);
		return r < 0 ? r : RUN_IS_OVER;
	}
}

static bool is_terminated(const pctx_t *pctx) {
	registry_lock();
	bool terminated = registry_is_terminated(pctx);
	registry_unlock();
	return terminated;
}

static int follow(pctx_t *pctx, uint64_t interval_ns, uint_t n_samples, thread_callback *tick) {
	uint64_t tick_at = interval_ns ? monotonic_ns() + interval_ns : NO_DEADLINE;
	int r = 0;
	while (r == 0 && !is_terminated(pctx)) {
		struct trace_event event;
		r = tracer_next(&pctx->tracer, min_u64(tick_at, monotonic_ns() + TERMINATION_CHECK_NS), &event);
		if (r == 0)
			r = on_event(pctx, &event);
		else if (r == -ETIMEDOUT || r == -EINTR)
			r = 0;
		else if (r == -ECHILD)
			r = fault(ESRCH, 0, "process %d has ended or been released", pctx->pid);
		if (r != 0 || monotonic_ns() < tick_at)
			continue;
		tracer_hold(&pctx->tracer);
		for (size_t i = 0; i < pctx->n_threads && r == 0; i++)
			r = call(pctx, tick, pctx->threads[i]);
		/* However long a tick takes, the process gets its interval. */
		tick_at = monotonic_ns() + interval_ns;
		if (r == 0 && n_samples && !--n_samples)
			r = RUN_IS_OVER;
	}
	return r < 0 ? r : 0;
}

int pctx_run(pctx_t *pctx, uint_t msec, uint_t nsamples, int (*tick)(pctx_t *pctx, pid_t pid, id_t lwpid, void *arg)) {
	int r = 0;
	size_t cursor = 0;
	pctx->running = true;
	for (pid_t tid; r == 0 && (tid = tracer_next_thread(&pctx->tracer, pctx->pid, &cursor));)
		r = init_thread(pctx, tid);
	if (r == 0)
		r = follow(pctx, msec * NS_PER_MS, nsamples, tick);
	tracer_hold(&pctx->tracer);
	int last = fini_all(pctx);
	pctx->running = false;
	/* A callback that ends the run has its own way to say why. */
	r = r < 0 ? r : last;
	return r == -ECANCELED ? with_errno(r) : told_result(pctx, __func__, r);
}
