#include "client/libcpcd/sample.h"

#include "client/libcpcd/direct_exact.h"
#include "client/libcpcd/direct_read.h"
#include "client/libcpcd/failure.h"
#include "proto/cause.h"

static inline void apply_binding(const struct cpcd_binding *binding, struct cpcd_buf *buf) {
	for (size_t i = 0; i < binding->n_requests; i++) {
		buf->readings[i].offset = atomic_load_explicit(&binding->requests[i].offset, memory_order_relaxed);
		buf->readings[i].mode = binding->requests[i].mode;
	}
	buf->ended = atomic_load_explicit(&binding->ended, memory_order_relaxed);
	buf->rows.n_used = 0;
	buf->brief.modes = 0;
}

static ALWAYS_INLINE void apply_binding_briefly(const struct cpcd_binding *binding, const struct direct *direct,
                                                struct cpcd_buf *buf) {
	buf->brief = direct->brief;
	buf->has_offsets = atomic_load_explicit(&binding->has_offsets, memory_order_relaxed);
	if (UNLIKELY(buf->has_offsets))
		for (size_t i = 0; i < binding->n_requests; i++)
			buf->readings[i].offset = atomic_load_explicit(&binding->requests[i].offset, memory_order_relaxed);
}

static void note_loss(struct cpcd_binding *binding, Cpcd__Cause cause) {
	binding->causes |= BIT(cause_index(cause));
	binding->direct_size = NO_DIRECT_SIZE;
}

static int store_rows(struct cpcd_binding *binding, struct cpcd_buf *buf, const Cpcd__Sample *sample) {
	enum cpcd_ending ending = binding->flags & CPCD_BIND_BY_CGROUP ? CPCD_ENDED_REMOVED : CPCD_ENDED_EXITED;
	for (size_t i = 0; i < sample->n_rows; i++) {
		const Cpcd__Row *row = sample->rows[i];
		if (row->n_readings != binding->n_requests)
			return channel_reject_reply(&binding->client->channel);
		int r = buf_add_row(buf, row);
		if (r < 0)
			return r;
		for (size_t j = 0; j < row->n_readings; j++)
			if (row->readings[j]->cause)
				note_loss(binding, row->readings[j]->cause);
		struct cpcd_buf *added = buf->rows.items[buf->rows.n_used - 1];
		added->ended = row->ended ? ending : CPCD_NOT_ENDED;
		added->tick = ticks_in(row->readings[0]->enabled_ns, binding->client->tick_hz);
	}
	return 0;
}

int sample_store(struct cpcd_binding *binding, struct cpcd_buf *buf, const Cpcd__Sample *sample, bool first_page) {
	if (first_page) {
		if (sample->n_readings != binding->n_requests)
			return channel_reject_reply(&binding->client->channel);
		for (size_t i = 0; i < binding->n_requests; i++) {
			const Cpcd__Reading *reading = sample->readings[i];
			buf->readings[i].tally = tally_of_reading(reading);
			if (reading->losses != binding->requests[i].n_losses)
				note_loss(binding, reading->cause);
			binding->requests[i].n_losses = reading->losses;
		}
		buf->time = timespec_of(sample->time_ns);
		buf->tick = sample->tick;
		if (sample->ended) {
			binding->ended = (enum cpcd_ending)sample->ended;
			binding->counting = false;
		}
		if (binding->direct)
			direct_reconcile(binding->direct, buf, binding->client->tick_hz);
		apply_binding(binding, buf);
	}
	return store_rows(binding, buf, sample);
}

int sample_by_request(struct cpcd_binding *binding, struct cpcd_buf *buf) {
	for (bool first_page = true;; first_page = false) {
		Cpcd__BindingId id;
		Cpcd__Call call = binding_call(binding, first_page ? CPCD__CALL__BODY_SAMPLE : CPCD__CALL__BODY_MORE_ROWS, &id);
		const Cpcd__Reply *reply;
		int r = client_exchange(binding->client, &call, NULL, &reply);
		if (r < 0 || (r = sample_store(binding, buf, reply->sample, first_page)) < 0 || !reply->sample->more_rows)
			return r;
	}
}

static int __attribute__((cold)) explain_unfit(const struct cpcd_binding *binding, const struct cpcd_buf *buf) {
	int r = binding_check(binding);
	if (!binding || r < 0 || (r = client_check(binding->client)) < 0)
		return as_negative(-r);
	return fail(EINVAL, "the buffer holds %zu readings and the binding has %zu requests; make both from one set",
	            buf ? buf->n_readings : 0, binding->n_requests);
}

static ALWAYS_INLINE int try_direct(struct cpcd_binding *binding, struct cpcd_buf *buf) {
	if (!binding || !binding->id || !buf || buf->n_readings != binding->n_requests ||
	    !client_is_usable(binding->client))
		return explain_unfit(binding, buf);
	struct cpcd_client *client = binding->client;
	struct direct *direct = binding->direct;
	if (atomic_load_explicit(&binding->direct_size, memory_order_relaxed) == NO_DIRECT_SIZE || !direct_enter(direct))
		return SAMPLE_NEEDS_DAEMON;
	enum direct_outcome outcome = direct_read(direct, buf);
	bool is_brief = direct->is_all_exact && !atomic_load_explicit(&binding->ended, memory_order_relaxed);
	bool is_on_pics = direct_leave(direct);
	if (outcome == DIRECT_UNAVAILABLE)
		return SAMPLE_NEEDS_DAEMON;
	if (is_brief) {
		apply_binding_briefly(binding, direct, buf);
	} else {
		apply_binding(binding, buf);
		buf->tick = ticks_in(buf->readings[0].tally.enabled_ns, client->tick_hz);
	}
	if (outcome == DIRECT_STOPPED && atomic_load_explicit(&binding->counting, memory_order_relaxed))
		return SAMPLE_NEEDS_DAEMON;
	/* A daemon that lives takes the counters off their PICs when it hangs up. */
	if (is_on_pics && !(*client->lifeline & LIFELINE_CUT))
		return 0;
	return direct_probe_is_due(direct, ns_of(buf->time)) ? channel_probe(&client->channel) : 0;
}

int sample_directly(struct cpcd_binding *binding, struct cpcd_buf *buf) {
	return try_direct(binding, buf);
}

static int __attribute__((noinline)) sample_long_way(struct cpcd_binding *binding, struct cpcd_buf *buf) {
	if (!binding)
		return binding_check(binding);
	int r = try_direct(binding, buf);
	if (r != SAMPLE_NEEDS_DAEMON || (r = client_lock(binding->client)) < 0)
		return r;
	r = sample_by_request(binding, buf);
	client_unlock(binding->client);
	return r;
}

static ALWAYS_INLINE int sample_short_way(struct cpcd_binding *binding, struct direct *direct, bool has_clock,
                                          struct cpcd_buf *buf) {
	direct_set_gate(direct, GATE_BUSY);
	if (UNLIKELY(has_clock ? !read_exact_by_page_clock(direct, native_instructions(), buf)
	                       : !read_exact_by_stopwatch(direct, native_instructions(), buf))) {
		direct_set_gate(direct, GATE_LONG);
		return sample_long_way(binding, buf);
	}
	direct_set_gate(direct, direct->owner);
	apply_binding_briefly(binding, direct, buf);
	/* This clock cannot fail, and as the last call it needs no registers saved. */
	return !has_clock && direct->stopwatch.tells_time ? 0 : clock_gettime(CLOCK_MONOTONIC, &buf->time);
}

static int __attribute__((noinline)) sample_by_stopwatch(struct cpcd_binding *binding, struct cpcd_buf *buf) {
	return sample_short_way(binding, binding->direct, false, buf);
}

int cpcd_sample(struct cpcd_binding *binding, struct cpcd_buf *buf) {
	uint64_t serial = LOAD_THREAD_LOCAL(direct_thread_serial);
	/* Whatever is amiss is left for the long way to find. */
	if (!native_instructions() || !binding || !buf ||
	    buf->n_readings != atomic_load_explicit(&binding->direct_size, memory_order_relaxed) ||
	    atomic_load_explicit(&binding->direct->gate, memory_order_relaxed) != serial ||
	    !client_is_usable(binding->client) || *binding->client->lifeline & LIFELINE_CUT)
		return sample_long_way(binding, buf);
	if (UNLIKELY(binding->direct->stopwatch.span))
		return sample_by_stopwatch(binding, buf);
	return sample_short_way(binding, binding->direct, true, buf);
}
