/* Handles, and what they tell of the machine. */
#include "client/libcpc/handle.h"

static void PRINTF_LIKE(3) call_handler(const cpc_t *cpc, const char *function, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	cpc->handler(function, fault_subcode(), format, arguments);
	va_end(arguments);
}

int handle_result(cpc_t *cpc, const char *function, int result) {
	if (result < 0 && fault_subcode()) {
		if (cpc->handler)
			call_handler(cpc, function, "%s\n", cpc_last_error());
		else
			fault_tell(NULL, "libcpc", function);
	}
	return with_errno(result);
}

int handle_check_set(const cpc_t *cpc, const cpc_set_t *set) {
	const cpc_set_t *own;
	LIST_FOREACH (own, &cpc->sets, link)
		if (own == set)
			return 0;
	return fault(EINVAL, 0, "the set was not made from this handle, or has been destroyed");
}

uint_t cpc_npic(cpc_t *cpc) {
	return cpc->counters.bank.n_pics;
}

uint_t cpc_caps(cpc_t *cpc) {
	return cpc->counters.bank.has_notice ? CPC_CAP_OVERFLOW_INTERRUPT | CPC_CAP_OVERFLOW_PRECISE : 0;
}

const char *cpc_cciname(cpc_t *cpc) {
	return cpc->counters.name;
}

const char *cpc_cpuref(cpc_t *cpc) {
	return cpc->counters.reference;
}

int cpc_seterrhndlr(cpc_t *cpc, cpc_errhndlr_t *fn) {
	cpc->handler = fn;
	return 0;
}

void cpc_terminate(cpc_t *cpc) {
	cpc->terminations++;
}

static void walk_all(const cpc_t *cpc, bool generic, void *arg, void (*action)(void *, const char *)) {
	for (size_t i = 0; i < cpc->counters.n_events; i++)
		if (event_is_walked(cpc->counters.events[i], generic))
			action(arg, cpc->counters.events[i]->name);
}

static void walk_pic(const cpc_t *cpc, bool generic, uint_t pic, void *arg,
                     void (*action)(void *, uint_t, const char *)) {
	if (pic >= cpc->counters.bank.n_pics) {
		with_errno(fault(EINVAL, 0, "there is no counter %u; cpc_npic() gives their number", pic));
		return;
	}
	for (size_t i = 0; i < cpc->counters.n_events; i++) {
		const struct listed_event *event = cpc->counters.events[i];
		if (event_is_walked(event, generic) && event->pics & BIT(pic))
			action(arg, pic, event->name);
	}
}

void cpc_walk_events_all(cpc_t *cpc, void *arg, void (*action)(void *arg, const char *event)) {
	walk_all(cpc, false, arg, action);
}

void cpc_walk_generic_events_all(cpc_t *cpc, void *arg, void (*action)(void *arg, const char *event)) {
	walk_all(cpc, true, arg, action);
}

void cpc_walk_events_pic(cpc_t *cpc, uint_t picno, void *arg,
                         void (*action)(void *arg, uint_t picno, const char *event)) {
	walk_pic(cpc, false, picno, arg, action);
}

void cpc_walk_generic_events_pic(cpc_t *cpc, uint_t picno, void *arg,
                                 void (*action)(void *arg, uint_t picno, const char *event)) {
	walk_pic(cpc, true, picno, arg, action);
}

void cpc_walk_attrs(cpc_t *cpc, void *arg, void (*action)(void *arg, const char *attr)) {
	for (size_t i = 0; i < cpc->counters.n_attributes; i++)
		action(arg, cpc->counters.attributes[i]);
}
