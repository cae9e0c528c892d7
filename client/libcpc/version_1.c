/* The calls of version 1 that count. They share one hidden handle, which is never closed. */
#include <sched.h>
#include <sys/eventfd.h>

#include "client/libcpc/pctx.h"
#include "client/libcpc/pentium.h"
#include "client/libcpc/registry.h"
#include "proto/util/cpu_list.h"

struct shared_cpu {
	LIST_ENTRY(shared_cpu) link;
	int fd;
	int cpu;
};

static _Atomic(cpc_t *) hidden_handle;
static LIST_HEAD(, shared_cpu) shared_cpus; /* under the registry's lock */
static const struct place this_thread = {.kind = CONTEXT_THREAD};

static cpc_t *handle(void) {
	if (hidden_handle)
		return hidden_handle;
	cpc_t *none = NULL, *cpc = cpc_open(CPC_VER_CURRENT);
	if (cpc && !atomic_compare_exchange_strong(&hidden_handle, &none, cpc))
		cpc_close(cpc);
	return hidden_handle;
}

static int told_result(const char *function, int result) {
	if (result < 0 && fault_subcode())
		version_1_tell(function);
	return with_errno(result);
}

int cpc_access(void) {
	if (handle())
		return 0;
	int error = errno;
	version_1_tell(__func__);
	return with_errno(-error);
}

/* The daemon has read CPUID, and lists these events only for the processors that have them. */
int cpc_getcpuver(void) {
	static const struct {
		const char *event;
		int cpuver;
	} marks[] = {
		{"ret_seg_renames", CPC_PENTIUM_PRO_MMX},
		{"l2_m_lines_inm", CPC_PENTIUM_PRO},
		{"mmx_instr_upipe", CPC_PENTIUM_MMX},
		{"instr_exec_V_pipe", CPC_PENTIUM},
	};
	const cpc_t *cpc = handle();
	for (size_t i = 0; cpc && i < ARRAY_SIZE(marks); i++)
		if (counters_find_event(&cpc->counters, marks[i].event))
			return marks[i].cpuver;
	return -1;
}

static int to_requests(const cpc_t *cpc, const cpc_event_t *event, int flags, struct requests *requests) {
	int cpuver = cpc_getcpuver();
	if (!is_pentium(event->ce_cpuver) || !is_pentium(cpuver) || is_p6(cpuver) != is_p6(event->ce_cpuver))
		return fault(EINVAL, 0, "the event is for cpuver %d, and this machine's is %d; use version 2 of libcpc",
		             event->ce_cpuver, cpuver);
	int r = 0;
	for (unsigned pic = 0; pic < PENTIUM_PICS && r >= 0; pic++) {
		struct pentium_request request;
		pentium_request(event, pic, &request);
		/* Version 1 alone detects edges on the P6 unless told not to. */
		if (is_p6(cpuver) && strcmp(request.attrs[request.n_attrs - 1].ca_name, "noedge") != 0)
			request.attrs[request.n_attrs++] = (cpc_attr_t){"edge", 1};
		r = requests_add(requests, &cpc->counters, request.event, event->ce_pic[pic],
		                 request.flags | (flags & CPC_BIND_EMT_OVF ? CPC_OVF_NOTIFY_EMT : 0), request.n_attrs,
		                 request.attrs);
	}
	return r < 0 ? r : 0;
}

static struct context *find_locked(const struct place *place) {
	struct context *context = registry_find(NULL, place);
	return context && context->owner ? context : NULL;
}

static int fault_unbound(void) {
	return fault(EINVAL, 0, "no event is bound there; bind one first");
}

static int release_at(const struct place *place) {
	registry_lock();
	struct context *context = find_locked(place);
	int r = context ? 0 : fault_unbound();
	if (context)
		registry_unbind(context);
	registry_unlock();
	return r;
}

static int bind_at(struct place place, const cpc_event_t *event, int flags) {
	if (!event)
		return release_at(&place);
	if (flags & ~(place.kind == CONTEXT_THREAD ? CPC_BIND_LWP_INHERIT | CPC_BIND_EMT_OVF : 0))
		return fault(EINVAL, 0, "the flags %#x are not valid for this bind", (unsigned)flags);
	if (!(place.cpc = handle()))
		return -ENXIO;
	place.inherited = flags & CPC_BIND_LWP_INHERIT;
	place.words = *event;
	struct requests requests = {0};
	int r = to_requests(place.cpc, event, flags, &requests);
	if (r == 0) {
		registry_lock();
		r = registry_bind(context_new(&requests, &place), VERSION_1);
		registry_unlock();
	}
	requests_clear(&requests);
	return r;
}

static int sample_into(struct context *context, cpc_event_t *event) {
	if (!event || !context || context->owner != VERSION_1)
		return fault_unbound();
	cpc_event_t sample = context->place.words;
	struct reading readings[PENTIUM_PICS];
	int r = context_sample(context, readings, &sample.ce_hrt, &sample.ce_tsc);
	if (r < 0)
		return r;
	for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
		sample.ce_pic[pic] = readings[pic].value;
	*event = sample;
	return 0;
}

static int sample_at(const struct place *place, cpc_event_t *event) {
	registry_lock();
	int r = sample_into(find_locked(place), event);
	registry_unlock();
	return r;
}

/* Version 1 has no restart: a handler binds the same event again, which must then not allocate. */
static bool reload(struct context *own, const cpc_event_t *event, int flags) {
	if (!own || !event || own->owner != VERSION_1 || own->toggled)
		return false;
	const cpc_event_t *bound = &own->place.words;
	int bound_flags = (own->place.inherited ? CPC_BIND_LWP_INHERIT : 0) |
	                  (own->requests.items[0].flags & CPC_OVF_NOTIFY_EMT ? CPC_BIND_EMT_OVF : 0);
	if (flags != bound_flags || event->ce_cpuver != bound->ce_cpuver ||
	    memcmp(event->ce_pes, bound->ce_pes, sizeof(bound->ce_pes)) != 0)
		return false;
	for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
		own->requests.items[pic].preset = event->ce_pic[pic];
	return context_reload(own) == 0;
}

int cpc_bind_event(cpc_event_t *event, int flags) {
	if (reload(registry_own(CONTEXT_THREAD), event, flags))
		return 0;
	return told_result(__func__, bind_at(this_thread, event, flags));
}

int cpc_take_sample(cpc_event_t *event) {
	return with_errno(sample_into(registry_own(CONTEXT_THREAD), event));
}

static int toggle(uint_t mode, bool enabled) {
	registry_lock();
	struct context *own = registry_own(CONTEXT_THREAD);
	int r = own ? registry_toggle(own, mode, enabled) : fault_thread_unbound();
	registry_unlock();
	return r;
}

int cpc_count_usr_events(int enable) {
	return told_result(__func__, toggle(CPC_COUNT_USER, enable));
}

int cpc_count_sys_events(int enable) {
	return told_result(__func__, toggle(CPC_COUNT_SYSTEM, enable));
}

int cpc_rele(void) {
	return with_errno(release_at(&this_thread));
}

int cpc_pctx_bind_event(pctx_t *pctx, id_t lwpid, cpc_event_t *event, int flags) {
	struct place place = {0};
	int r = pctx_place(pctx, lwpid, &place);
	return told_result(__func__, r < 0 ? r : bind_at(place, event, flags));
}

int cpc_pctx_take_sample(pctx_t *pctx, id_t lwpid, cpc_event_t *event) {
	struct place place = {0};
	int r = pctx_place(pctx, lwpid, &place);
	return with_errno(r < 0 ? r : sample_at(&place, event));
}

int cpc_pctx_rele(pctx_t *pctx, id_t lwpid) {
	return cpc_pctx_bind_event(pctx, lwpid, NULL, 0);
}

int cpc_pctx_invalidate(pctx_t *pctx, id_t lwpid) {
	struct place place = {0};
	int r = pctx_place(pctx, lwpid, &place);
	if (r < 0)
		return with_errno(r);
	registry_lock();
	struct context *context = find_locked(&place);
	if (context) {
		context->invalid = true;
		cpcd_disable(context->binding);
	}
	registry_unlock();
	return with_errno(context ? 0 : fault_unbound());
}

static int pinned_cpu(void) {
	cpu_set_t *allowed = CPU_ALLOC(CPU_LIMIT);
	if (!allowed)
		return fault_no_memory();
	size_t size = CPU_ALLOC_SIZE(CPU_LIMIT);
	bool pinned = sched_getaffinity(0, size, allowed) == 0 && CPU_COUNT_S(size, allowed) == 1;
	CPU_FREE(allowed);
	return pinned ? sched_getcpu() : fault(EINVAL, 0, "the thread is not pinned to one CPU; call sched_setaffinity()");
}

int cpc_shared_open(void) {
	int cpu = pinned_cpu();
	struct shared_cpu *shared = cpu < 0 ? NULL : malloc(sizeof(*shared));
	if (!shared)
		return with_errno(cpu < 0 ? cpu : fault_no_memory());
	/* The descriptor serves only as a number that nothing else in the process has. */
	int fd = eventfd(0, EFD_CLOEXEC), error = errno;
	if (fd < 0) {
		free(shared);
		return with_errno(fault(error, 0, "out of descriptors; raise the limit on open files"));
	}
	*shared = (struct shared_cpu){.fd = fd, .cpu = cpu};
	registry_lock();
	LIST_INSERT_HEAD(&shared_cpus, shared, link);
	registry_unlock();
	return fd;
}

static int shared_place(int fd, bool forget, struct place *place) {
	struct shared_cpu *shared;
	registry_lock();
	LIST_FOREACH (shared, &shared_cpus, link)
		if (shared->fd == fd)
			break;
	int r = shared ? 0 : fault(EBADF, 0, "descriptor %d did not come from cpc_shared_open()", fd);
	if (shared)
		*place = (struct place){.kind = CONTEXT_SHARED, .id = shared->cpu, .fd = fd};
	if (shared && forget) {
		LIST_REMOVE(shared, link);
		free(shared);
	}
	registry_unlock();
	return r;
}

void cpc_shared_close(int fd) {
	struct place place;
	if (with_errno(shared_place(fd, true, &place)) == 0) {
		release_at(&place);
		close(fd);
	}
}

int cpc_shared_bind_event(int fd, cpc_event_t *event, int flags) {
	struct place place;
	int r = shared_place(fd, false, &place);
	return told_result(__func__, r < 0 ? r : bind_at(place, event, flags));
}

int cpc_shared_take_sample(int fd, cpc_event_t *event) {
	struct place place;
	int r = shared_place(fd, false, &place);
	return with_errno(r < 0 ? r : sample_at(&place, event));
}

int cpc_shared_rele(int fd) {
	return cpc_shared_bind_event(fd, NULL, 0);
}
