/*
 * Inheritance. The kernel can only add a new thread's counts to its creator's, where libcpc gives each its own. So the
 * library stands in for pthread_create() and thrd_create(), and the new thread binds itself before it starts its work.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <threads.h>

#include "client/libcpc/registry.h"

struct heir {
	struct context *context;
	const void *owner;
	void *(*posix_start)(void *);
	thrd_start_t iso_start;
	void *arg;
};

/* NULL if the calling thread passes nothing on. */
static struct heir *heir_new(struct heir start, bool *out_of_memory) {
	const struct context *own = registry_own(CONTEXT_THREAD);
	*out_of_memory = false;
	if (!own || !own->place.inherited)
		return NULL;
	struct heir *heir = malloc(sizeof(*heir));
	start.owner = own->owner;
	start.context = context_new(&own->requests, &own->place);
	if (!heir || !start.context) {
		context_free(start.context);
		free(heir);
		*out_of_memory = true;
		return NULL;
	}
	start.context->toggled = own->toggled;
	for (size_t i = 0; i < own->requests.n_items; i++) {
		/* A thread that is to have notice starts frozen at the brink, so that its handler can choose its presets. */
		bool notifies = own->notice != NO_NOTICE && own->requests.items[i].flags & CPC_OVF_NOTIFY_EMT;
		start.context->values[i].preset = own->values[i].preset;
		start.context->values[i].start = notifies ? UINT64_MAX : own->values[i].preset;
		start.context->frozen |= notifies;
	}
	*heir = start;
	return heir;
}

static void heir_free(struct heir *heir) {
	context_free(heir->context);
	free(heir);
}

static void notify_this_thread(void) {
	siginfo_t notice = {.si_signo = SIGEMT, .si_code = EMT_CPCOVF};
	syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGEMT, &notice);
}

/* A thread that cannot be bound runs unbound, which its first sample tells it. */
static struct heir take_inheritance(struct heir *heir) {
	struct heir start = *heir;
	free(heir);
	bool notifies = start.context->frozen;
	registry_lock();
	if (start.owner != VERSION_1 && !registry_knows_set(start.owner))
		context_free(start.context);
	else if (registry_bind(start.context, start.owner) == 0 && notifies)
		notify_this_thread();
	registry_unlock();
	return start;
}

static void *start_posix_heir(void *heir) {
	struct heir start = take_inheritance(heir);
	return start.posix_start(start.arg);
}

static int start_iso_heir(void *heir) {
	struct heir start = take_inheritance(heir);
	return start.iso_start(start.arg);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *arg) {
	__typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
	bool out_of_memory;
	struct heir *heir = heir_new((struct heir){.posix_start = start, .arg = arg}, &out_of_memory);
	if (!heir)
		return out_of_memory ? EAGAIN : create(thread, attributes, start, arg);
	int error = create(thread, attributes, start_posix_heir, heir);
	if (error)
		heir_free(heir);
	return error;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int thrd_create(thrd_t *thread, thrd_start_t start, void *arg) {
	__typeof__(thrd_create) *create = dlsym(RTLD_NEXT, "thrd_create");
	bool out_of_memory;
	struct heir *heir = heir_new((struct heir){.iso_start = start, .arg = arg}, &out_of_memory);
	if (!heir)
		return out_of_memory ? thrd_nomem : create(thread, start, arg);
	int result = create(thread, start_iso_heir, heir);
	if (result != thrd_success)
		heir_free(heir);
	return result;
}
