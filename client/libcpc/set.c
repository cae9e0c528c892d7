/* The sets of version 2, and their bindings. */
#include <sched.h>

#include "client/libcpc/pctx.h"
#include "client/libcpc/registry.h"

static const struct place any_other_process = {.kind = CONTEXT_PCTX, .id = -1};

cpc_set_t *cpc_set_create(cpc_t *cpc) {
	cpc_set_t *set = calloc(1, sizeof(*set));
	if (!set) {
		with_errno(fault_no_memory());
		return NULL;
	}
	registry_lock();
	LIST_INSERT_HEAD(&cpc->sets, set, link);
	registry_unlock();
	return set;
}

static void unbind_everywhere(const cpc_set_t *set) {
	for (struct context *context; (context = registry_find(set, NULL));)
		registry_unbind(context);
}

int cpc_set_destroy(cpc_t *cpc, cpc_set_t *set) {
	pctx_t *attached = NULL;
	registry_lock();
	int r = handle_check_set(cpc, set);
	if (r == 0) {
		const struct context *remote = registry_find(set, &any_other_process);
		attached = remote ? remote->place.pctx : NULL;
		unbind_everywhere(set);
		if (attached && registry_find(NULL, &(struct place){.kind = CONTEXT_PCTX, .id = -1, .pctx = attached}))
			attached = NULL;
		LIST_REMOVE(set, link);
		requests_clear(&set->requests);
		free(set);
	}
	registry_unlock();
	if (attached)
		pctx_let_go(attached);
	return with_errno(r);
}

int cpc_set_add_request(cpc_t *cpc, cpc_set_t *set, const char *event, uint64_t preset, uint_t flags, uint_t nattrs,
                        const cpc_attr_t *attrs) {
	registry_lock();
	int r = handle_check_set(cpc, set);
	if (r == 0 && registry_find(set, NULL))
		r = fault(EINVAL, 0, "the set is bound; unbind it before you add to it");
	if (r == 0)
		r = requests_add(&set->requests, &cpc->counters, event, preset, flags, nattrs, attrs);
	registry_unlock();
	return handle_result(cpc, __func__, r);
}

void cpc_walk_requests(cpc_t *cpc UNUSED, cpc_set_t *set, void *arg,
                       void (*action)(void *arg, int index, const char *event, uint64_t preset, uint_t flags,
                                      int nattrs, const cpc_attr_t *attrs)) {
	for (size_t i = set->requests.n_items; i--;) {
		const struct request *request = &set->requests.items[i];
		action(arg, (int)i, request->event, request->preset, request->flags, (int)request->n_attrs, request->attrs);
	}
}

static int bind_set(cpc_set_t *set, const struct place *place, uint_t stray_flags) {
	if (stray_flags)
		return fault(EINVAL, 0, "this bind does not take the flags %#x", stray_flags);
	registry_lock();
	int r = handle_check_set(place->cpc, set);
	/* A sample finds its binding by the set, so a set serves one other thread, or else this process. */
	if (r == 0 && (place->kind == CONTEXT_PCTX ? registry_find(set, NULL) && !registry_find(set, place)
	                                           : registry_find(set, &any_other_process) != NULL))
		r = fault(EINVAL, 0, "the set is bound to another thread; unbind it, or make a set for each thread");
	if (r == 0)
		r = registry_bind(context_new(&set->requests, place), set);
	if (r == 0 && place->kind != CONTEXT_PCTX) {
		struct context *other = registry_own(place->kind == CONTEXT_CPU ? CONTEXT_THREAD : CONTEXT_CPU);
		if (other && other->owner == set)
			registry_unbind(other);
	}
	registry_unlock();
	return r;
}

int cpc_bind_curlwp(cpc_t *cpc, cpc_set_t *set, uint_t flags) {
	struct place place = {.kind = CONTEXT_THREAD, .inherited = flags & CPC_BIND_LWP_INHERIT, .cpc = cpc};
	uint_t stray_flags = flags & ~(uint_t)CPC_SET_ALL_FLAGS;
	struct context *own = registry_own(CONTEXT_THREAD);
	if (own && own->owner == set && own->place.cpc == cpc && !own->toggled && !stray_flags &&
	    context_reload(own) == 0) {
		own->place.inherited = place.inherited;
		return 0;
	}
	return handle_result(cpc, __func__, bind_set(set, &place, stray_flags));
}

int cpc_bind_pctx(cpc_t *cpc, pctx_t *pctx, id_t id, cpc_set_t *set, uint_t flags) {
	struct place place = {.cpc = cpc};
	int r = pctx_place(pctx, id, &place);
	return handle_result(cpc, __func__, r < 0 ? r : bind_set(set, &place, flags));
}

int cpc_bind_cpu(cpc_t *cpc, processorid_t id, cpc_set_t *set, uint_t flags) {
	return handle_result(cpc, __func__,
	                     bind_set(set, &(struct place){.kind = CONTEXT_CPU, .id = id, .cpc = cpc}, flags));
}

static struct context *own_context_of(const cpc_set_t *set) {
	for (enum context_kind kind = CONTEXT_THREAD; kind <= CONTEXT_CPU; kind++) {
		struct context *context = registry_own(kind);
		if (context && atomic_load_explicit(&context->owner, memory_order_relaxed) == set)
			return context;
	}
	return NULL;
}

int cpc_unbind(cpc_t *cpc, cpc_set_t *set) {
	registry_lock();
	int r = handle_check_set(cpc, set);
	if (r == 0 && !registry_find(set, NULL))
		r = fault(EINVAL, 0, "the set is not bound");
	if (r == 0) {
		struct context *own = own_context_of(set);
		if (own)
			registry_unbind(own);
		else
			unbind_everywhere(set);
	}
	registry_unlock();
	return with_errno(r);
}

static int sample_into(struct context *context, cpc_buf_t *buf) {
	if (!context)
		return fault(EINVAL, 0, "the set is bound neither by this thread nor to another process");
	if (buf->n_readings != context->requests.n_items)
		return fault(EINVAL, 0, "the buffer holds %zu values and the set has %zu requests; create it after the last",
		             buf->n_readings, context->requests.n_items);
	if (context->place.kind == CONTEXT_CPU && sched_getcpu() != context->place.id)
		return fault(EAGAIN, 0, "the thread has left CPU %d; bind again", context->place.id);
	return context_sample(context, buf->readings, &buf->time, &buf->tick);
}

int cpc_set_sample(cpc_t *cpc UNUSED, cpc_set_t *set, cpc_buf_t *buf) {
	if (!set || !buf)
		return with_errno(fault(EINVAL, 0, "the set or the buffer is NULL"));
	struct context *own = own_context_of(set);
	if (own)
		return with_errno(sample_into(own, buf));
	registry_lock();
	int r = sample_into(registry_find(set, &any_other_process), buf);
	registry_unlock();
	return with_errno(r);
}

int cpc_request_preset(cpc_t *cpc UNUSED, int index, uint64_t preset) {
	struct context *own = registry_own(CONTEXT_THREAD);
	return with_errno(own ? context_preset(own, (size_t)index, preset) : fault_thread_unbound());
}

int cpc_set_restart(cpc_t *cpc UNUSED, cpc_set_t *set UNUSED) {
	struct context *own = registry_own(CONTEXT_THREAD);
	return with_errno(own ? context_restart(own) : fault_thread_unbound());
}

static int set_frozen(bool frozen) {
	struct context *own = registry_own(CONTEXT_THREAD);
	return with_errno(own ? context_set_frozen(own, frozen) : fault_thread_unbound());
}

int cpc_enable(cpc_t *cpc UNUSED) {
	return set_frozen(false);
}

int cpc_disable(cpc_t *cpc UNUSED) {
	return set_frozen(true);
}
