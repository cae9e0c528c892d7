#include "client/libcpc/context.h"

#include <stdio.h>

/* No counter gets this far. */
#define UNREACHABLE_COUNT BIT(62)

void block_notices(sigset_t *earlier) {
	sigset_t notice;
	sigemptyset(&notice);
	sigaddset(&notice, SIGEMT);
	pthread_sigmask(SIG_BLOCK, &notice, earlier);
}

static bool can_wrap(uint64_t value) {
	return value && -value < UNREACHABLE_COUNT;
}

static bool is_counted(const struct context *context, size_t index) {
	return context->requests.items[index].flags & CPC_COUNT_MODES;
}

static bool wants_notice(const struct context *context, size_t index) {
	return context->requests.items[index].flags & CPC_OVF_NOTIFY_EMT && is_counted(context, index);
}

struct context *context_new(const struct requests *requests, const struct place *place) {
	struct context *context = calloc(1, sizeof(*context));
	if (!context || requests_copy(&context->requests, requests) < 0 ||
	    !(context->values = calloc(requests->n_items + 1, sizeof(*context->values)))) {
		context_free(context);
		return NULL;
	}
	context->place = *place;
	context->notice = NO_NOTICE;
	for (size_t i = 0; i < requests->n_items; i++)
		context->values[i].start = context->values[i].preset = requests->items[i].preset;
	return context;
}

void context_free(struct context *context) {
	if (!context)
		return;
	cpcd_release(context->binding);
	cpcd_buf_free(context->sample);
	requests_clear(&context->requests);
	free(context->values);
	free(context);
}

/* A binding has notice for one request. That serves for all that ask, as long as only one can ever wrap. */
static int choose_notice(struct context *context) {
	bool chosen_wraps = false;
	context->notice = NO_NOTICE;
	if (context->place.kind == CONTEXT_CPU || context->place.kind == CONTEXT_SHARED)
		return 0;
	for (size_t i = 0; i < context->requests.n_items; i++) {
		if (!wants_notice(context, i))
			continue;
		if (!context->requests.bank.has_notice)
			return fault(ENOTSUP, 0, "these counters give no overflow notice; it needs cpcd's perf back end");
		if (context->place.kind == CONTEXT_PCTX)
			return fault(ENOTSUP, 0, "cpcd signals no other process; leave out CPC_OVF_NOTIFY_EMT");
		bool wraps = can_wrap(context->values[i].preset);
		if (wraps && chosen_wraps)
			return fault(EINVAL, CPC_CONFLICTING_REQS,
			             "requests %zu and %zu both wait for an overflow, and a set has notice for one; leave out "
			             "one CPC_OVF_NOTIFY_EMT",
			             context->notice, i);
		if (wraps || context->notice == NO_NOTICE)
			context->notice = i;
		chosen_wraps |= wraps;
	}
	return 0;
}

static int bind_set(struct context *context, struct cpcd_client *client, const struct cpcd_set *set) {
	unsigned flags = context->frozen ? CPCD_BIND_DISABLED : 0;
	if (context->place.kind == CONTEXT_THREAD)
		return cpcd_bind_this_thread(client, set, flags, &context->binding);
	if (context->place.kind == CONTEXT_PCTX)
		return cpcd_bind_thread(client, set, context->place.id, flags, &context->binding);
	char cpu[16];
	snprintf(cpu, sizeof(cpu), "%d", context->place.id);
	return cpcd_bind_cpus(client, set, cpu, flags, &context->binding);
}

int context_bind(struct context *context, struct cpcd_client *client) {
	struct cpcd_set *set;
	int r = requests_to_set(&context->requests, &set);
	if (r < 0)
		return r;
	if ((r = choose_notice(context)) == 0) {
		for (size_t i = 0; i < context->requests.n_items; i++)
			cpcd_set_preset(set, i, context->values[i].start);
		if (context->notice != NO_NOTICE) {
			cpcd_set_notify(set, context->notice, SIGEMT);
			context->armed_from = context->values[context->notice].start;
		}
		if ((!context->sample && (r = cpcd_buf_new(set, &context->sample)) < 0) ||
		    (r = bind_set(context, client, set)) < 0)
			r = fault_from_libcpcd(r);
	}
	context->sampled_at_ns = monotonic_ns();
	cpcd_set_free(set);
	return r;
}

static int fault_invalid(void) {
	return fault(EAGAIN, 0, "the binding has been invalidated; unbind, and bind again");
}

static uint64_t value_of(const struct context *context, size_t index) {
	return is_counted(context, index) ? cpcd_buf_value(context->sample, index) : context->values[index].start;
}

static struct doubt doubt_of(const struct context *context, size_t index) {
	if (!is_counted(context, index) || cpcd_buf_state(context->sample, index) == CPCD_STATE_EXACT)
		return context->values[index].doubt;
	return doubt_or((struct doubt){true, cpcd_buf_cause(context->sample, index)}, context->values[index].doubt);
}

/* Samples, which is also how a freeze at an overflow comes to be known. */
static int refresh(struct context *context) {
	if (context->invalid)
		return fault_invalid();
	int r = cpcd_sample(context->binding, context->sample);
	if (r < 0)
		return fault_from_libcpcd(r);
	enum cpcd_ending ended = cpcd_buf_ended(context->sample);
	if (ended != CPCD_NOT_ENDED && ended != CPCD_ENDED_EXITED)
		return fault_invalid();
	if (!context->frozen) {
		context->sampled_at_ns = cpcd_buf_time_ns(context->sample);
		context->frozen = context->notice != NO_NOTICE && value_of(context, context->notice) < context->armed_from;
	}
	return 0;
}

/* Keeps the handler from changing a context that is in use. Only a context with notice has to pay for that. */
static void enter(const struct context *context, sigset_t *earlier) {
	if (context->notice != NO_NOTICE)
		block_notices(earlier);
}

static int leave(const struct context *context, const sigset_t *earlier, int result) {
	if (context->notice != NO_NOTICE)
		pthread_sigmask(SIG_SETMASK, earlier, NULL);
	return result;
}

int context_sample(struct context *context, struct reading *readings, hrtime_t *time, uint64_t *tick) {
	sigset_t earlier;
	enter(context, &earlier);
	int r = refresh(context);
	if (r == 0) {
		for (size_t i = 0; i < context->requests.n_items; i++)
			readings[i] = (struct reading){value_of(context, i), doubt_of(context, i)};
		*time = (hrtime_t)context->sampled_at_ns;
		*tick = cpcd_buf_tick(context->sample) + context->tick_offset;
	}
	return leave(context, &earlier, r);
}

int context_preset(struct context *context, size_t index, uint64_t preset) {
	if (index >= context->requests.n_items)
		return fault(EINVAL, 0, "the thread's set has only %zu requests", context->requests.n_items);
	if (wants_notice(context, index) && index != context->notice && can_wrap(preset))
		return fault(ENOTSUP, 0, "the set's one overflow notice is on request %zu; bind it anew", context->notice);
	context->values[index].preset = preset;
	return 0;
}

/* Starts again from each `start`. */
static int resume_from_starts(struct context *context) {
	for (size_t i = 0; i < context->requests.n_items; i++)
		cpcd_preset(context->binding, i, context->values[i].start);
	if (context->notice != NO_NOTICE)
		context->armed_from = context->values[context->notice].start;
	int r = cpcd_restart(context->binding);
	if (r < 0)
		return fault_from_libcpcd(r);
	context->frozen = false;
	return 0;
}

int context_restart(struct context *context) {
	if (context->invalid)
		return fault_invalid();
	sigset_t earlier;
	enter(context, &earlier);
	for (size_t i = 0; i < context->requests.n_items; i++) {
		context->values[i].start = context->values[i].preset;
		context->values[i].doubt = (struct doubt){0};
	}
	return leave(context, &earlier, resume_from_starts(context));
}

int context_reload(struct context *context) {
	sigset_t earlier;
	enter(context, &earlier);
	int r = refresh(context);
	for (size_t i = 0; i < context->requests.n_items && r == 0; i++)
		r = context_preset(context, i, context->requests.items[i].preset);
	if (r == 0) {
		context->tick_offset = -cpcd_buf_tick(context->sample);
		r = context_restart(context);
	}
	return leave(context, &earlier, r);
}

static int change_state(struct context *context, bool frozen) {
	int r = refresh(context);
	if (r < 0)
		return r;
	if (context->frozen == frozen)
		return fault(EINVAL, 0, "the thread's set is already %s", frozen ? "frozen" : "counting");
	if ((r = frozen ? cpcd_disable(context->binding) : cpcd_enable(context->binding)) < 0)
		return fault_from_libcpcd(r);
	if (frozen)
		context->sampled_at_ns = monotonic_ns();
	else if (context->notice != NO_NOTICE)
		context->armed_from = value_of(context, context->notice);
	context->frozen = frozen;
	return 0;
}

int context_set_frozen(struct context *context, bool frozen) {
	sigset_t earlier;
	enter(context, &earlier);
	return leave(context, &earlier, change_state(context, frozen));
}

/* Stops `from` before it reads it, so that nothing is counted after the read. */
static int hand_over(struct context *from, struct context *to) {
	int r = cpcd_disable(from->binding);
	if (r < 0)
		return fault_from_libcpcd(r);
	if ((r = refresh(from)) < 0)
		return r;
	for (size_t i = 0; i < from->requests.n_items; i++) {
		to->values[i].start = value_of(from, i);
		to->values[i].doubt = doubt_of(from, i);
	}
	to->tick_offset = from->tick_offset + cpcd_buf_tick(from->sample);
	to->sampled_at_ns = from->sampled_at_ns;
	return from->frozen ? 0 : resume_from_starts(to);
}

static void trade_bindings(struct context *context, struct context *next) {
	struct context old = *context;
	*context = *next;
	*next = old;
	context->link = old.link;
	context->owner = old.owner;
}

/* The new binding is made first, so that a refusal leaves the old one counting. */
int context_toggle(struct context *context, struct cpcd_client *client, uint_t mode, bool enabled) {
	int r = refresh(context);
	if (r < 0)
		return r;
	struct context *next = context_new(&context->requests, &context->place);
	if (!next)
		return fault_no_memory();
	bool changes = false;
	for (size_t i = 0; i < next->requests.n_items; i++) {
		uint_t *flags = &next->requests.items[i].flags;
		changes |= !(*flags & mode) == enabled;
		*flags = enabled ? *flags | mode : *flags & ~mode;
		next->values[i].preset = context->values[i].preset;
		next->values[i].start = value_of(context, i);
	}
	next->frozen = next->toggled = true;
	if (changes && (r = context_bind(next, client)) == 0) {
		r = hand_over(context, next);
		if (r == 0)
			trade_bindings(context, next);
		else
			context->invalid = true;
	}
	context_free(next);
	return r;
}
