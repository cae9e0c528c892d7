/* A set bound to one thread or CPU, with libcpc's rules for values and states on top of libcpcd's binding. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "client/libcpc/requests.h"

#define NO_NOTICE SIZE_MAX

enum context_kind {
	CONTEXT_THREAD, /* the calling thread */
	CONTEXT_CPU,    /* the CPU that the calling thread is pinned to */
	CONTEXT_PCTX,   /* a thread of another process */
	CONTEXT_SHARED, /* a CPU, through a descriptor of version 1 */
};

/* What is bound, and how it is found again. */
struct place {
	enum context_kind kind;
	int id;         /* the CPU, or the other process's thread */
	pctx_t *pctx;   /* for CONTEXT_PCTX */
	int fd;         /* for CONTEXT_SHARED */
	bool inherited; /* by threads that the thread starts */
	cpc_t *cpc;
	cpc_event_t words; /* for version 1 */
};

/* Why a value is not exact. Zeroed if it is. */
struct doubt {
	bool estimated;
	const char *cause;
};

static inline struct doubt doubt_or(struct doubt first, struct doubt second) {
	return (struct doubt){first.estimated || second.estimated, first.cause ? first.cause : second.cause};
}

struct context {
	LIST_ENTRY(context) link;
	_Atomic(const void *) owner; /* the set or VERSION_1; NULL once another thread has unbound it */
	struct place place;
	unsigned terminations; /* of the handle, at the bind */
	struct requests requests;
	struct cpcd_binding *binding;
	struct cpcd_buf *sample;

	bool invalid;
	bool toggled; /* the modes are no longer the set's */
	bool frozen;
	uint64_t sampled_at_ns; /* stands still while frozen */
	uint64_t tick_offset;
	size_t notice;       /* the request that has overflow notice */
	uint64_t armed_from; /* its value when it last started */
	struct {
		uint64_t preset;    /* for the next restart */
		uint64_t start;     /* the value at the latest, which a request with no mode keeps */
		struct doubt doubt; /* from before the latest toggle */
	} * values;
};

struct reading {
	uint64_t value;
	struct doubt doubt;
};

/* Copies the requests, and binds nothing yet. NULL when out of memory. */
struct context *context_new(const struct requests *requests, const struct place *place);
void context_free(struct context *context);

/* Binds, starting from each `start`, and frozen if `frozen` is set. */
int context_bind(struct context *context, struct cpcd_client *client);

/* Turns counting in one mode on or off for every request, and keeps the values. */
int context_toggle(struct context *context, struct cpcd_client *client, uint_t mode, bool enabled);

/* The rest neither allocate nor take a lock that a handler of SIGEMT could find held. */
int context_sample(struct context *context, struct reading *readings, hrtime_t *time, uint64_t *tick);
int context_preset(struct context *context, size_t index, uint64_t preset);
int context_restart(struct context *context);
int context_set_frozen(struct context *context, bool frozen);

/* As good as binding the requests anew, with the presets that they hold now. */
int context_reload(struct context *context);

void block_notices(sigset_t *earlier);
