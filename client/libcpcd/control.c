/* Enable, disable and restart. Presets are offsets that only the client knows, so they do not disturb sharing. */
#include "client/libcpcd/failure.h"
#include "client/libcpcd/sample.h"

static int switch_counting(struct cpcd_binding *binding, bool enabled) {
	Cpcd__BindingId id;
	Cpcd__Call call = binding_call(binding, enabled ? CPCD__CALL__BODY_ENABLE : CPCD__CALL__BODY_DISABLE, &id);
	const Cpcd__Reply *reply;
	int r = client_exchange(binding->client, &call, NULL, &reply);
	if (r == 0)
		binding->counting = enabled;
	return r;
}

/* Unfreezes and enables, with the next notice due when `value` wraps. */
static int arm_notice(struct cpcd_binding *binding, uint64_t value) {
	Cpcd__Restart restart = CPCD__RESTART__INIT;
	restart.binding = binding->id;
	restart.period = period_from(value);
	Cpcd__Call call = CALL(RESTART, restart, &restart);
	const Cpcd__Reply *reply;
	return client_exchange(binding->client, &call, NULL, &reply);
}

static int enable(struct cpcd_binding *binding) {
	if (!binding->has_notice)
		return switch_counting(binding, true);
	int r = sample_by_request(binding, binding->scratch);
	return r < 0 ? r : arm_notice(binding, cpcd_buf_value(binding->scratch, binding->notice_request));
}

static int disable(struct cpcd_binding *binding) {
	return switch_counting(binding, false);
}

static int restart(struct cpcd_binding *binding) {
	int r = sample_by_request(binding, binding->scratch);
	if (r < 0)
		return r;
	binding->has_offsets = true;
	for (size_t i = 0; i < binding->n_requests; i++)
		binding->requests[i].offset = binding->requests[i].preset - cpcd_buf_count(binding->scratch, i);
	if (binding->has_notice)
		return arm_notice(binding, binding->requests[binding->notice_request].preset);
	return binding->counting ? 0 : switch_counting(binding, true);
}

static int under_lock(struct cpcd_binding *binding, int (*action)(struct cpcd_binding *)) {
	int r = binding_check(binding);
	if (r < 0 || (r = client_lock(binding->client)) < 0)
		return r;
	r = action(binding);
	client_unlock(binding->client);
	return r;
}

int cpcd_enable(struct cpcd_binding *binding) {
	return under_lock(binding, enable);
}

int cpcd_disable(struct cpcd_binding *binding) {
	return under_lock(binding, disable);
}

int cpcd_restart(struct cpcd_binding *binding) {
	return under_lock(binding, restart);
}

int cpcd_preset(struct cpcd_binding *binding, size_t index, uint64_t preset) {
	int r = binding_check(binding);
	if (r < 0 || (r = client_check(binding->client)) < 0)
		return r;
	if (index >= binding->n_requests)
		return fail_index(index, binding->n_requests);
	binding->requests[index].preset = preset;
	return 0;
}
