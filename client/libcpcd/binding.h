#pragma once

#include "client/libcpcd/buf.h"
#include "client/libcpcd/client.h"

#define NO_DIRECT_SIZE SIZE_MAX

struct bound_request {
	_Atomic uint64_t offset; /* the value less the count */
	_Atomic uint64_t preset;
	enum cpcd_mode mode;
	uint64_t n_losses; /* at the latest sample from the daemon */
};

struct cpcd_binding {
	struct cpcd_client *client;
	struct direct *direct;   /* NULL if every sample asks the daemon */
	atomic_bool counting;    /* enabled, and not known to have ended */
	atomic_bool has_offsets; /* some request's offset may be other than 0 */
	/* The size of a buffer that can be sampled directly; none once the daemon has told of a loss, which no counter
	 * shows. */
	atomic_size_t direct_size;
	_Atomic uint64_t causes; /* see binding_take_causes() */
	_Atomic enum cpcd_ending ended;
	uint64_t id; /* 0 after a dry run */
	unsigned flags;
	bool has_notice;
	size_t notice_request;
	Cpcd__Reply *reply;       /* to the bind */
	struct cpcd_buf *scratch; /* for the library's own samples, under the client's lock */
	struct nowait_entry nowait;
	size_t n_requests;
	struct bound_request requests[];
};

/* A call whose body is the binding's id, which `id` holds for it. */
Cpcd__Call binding_call(const struct cpcd_binding *binding, Cpcd__Call__BodyCase body, Cpcd__BindingId *id);

/* Refuses NULL and a dry run. */
int binding_check(const struct cpcd_binding *binding);

/* The events until a value wraps, or a number that is never reached and that the kernel accepts. */
static inline uint64_t period_from(uint64_t value) {
	return value ? min_u64(-value, BIT(62)) : BIT(62);
}
