/* The description and the list of events. Each opaque handle is a decoded message. */
#include <string.h>

#include "client/libcpcd/call.h"
#include "client/libcpcd/failure.h"

struct cpcd_description {
	Cpcd__Reply reply;
};

struct cpcd_pmu {
	Cpcd__Pmu wire;
};

struct cpcd_event {
	Cpcd__Event wire;
};

int cpcd_describe(struct cpcd_client *client, struct cpcd_description **out) {
	if (!client || !out)
		return fail_null_argument();
	Cpcd__Empty empty = CPCD__EMPTY__INIT;
	Cpcd__Call call = CPCD__CALL__INIT;
	call.body_case = CPCD__CALL__BODY_DESCRIBE;
	call.describe = &empty;
	Cpcd__Reply *reply;
	int r = client_call(client, &call, &reply);
	if (r == 0)
		*out = (struct cpcd_description *)reply;
	return r;
}

void cpcd_description_free(struct cpcd_description *description) {
	reply_free((Cpcd__Reply *)description);
}

const char *cpcd_description_backend(const struct cpcd_description *description) {
	return description->reply.description->backend;
}

const char *cpcd_description_processor(const struct cpcd_description *description) {
	return description->reply.description->processor;
}

const char *cpcd_description_cpus(const struct cpcd_description *description) {
	return description->reply.description->cpus;
}

int cpcd_description_has_grant(const struct cpcd_description *description, const char *grant) {
	const Cpcd__Description *wire = description->reply.description;
	for (size_t i = 0; i < wire->n_grants; i++)
		if (strcmp(wire->grants[i], grant) == 0)
			return 1;
	return 0;
}

const struct cpcd_pmu *cpcd_description_pmu(const struct cpcd_description *description, size_t index) {
	const Cpcd__Description *wire = description->reply.description;
	return index < wire->n_pmus ? (const struct cpcd_pmu *)wire->pmus[index] : NULL;
}

const char *cpcd_pmu_name(const struct cpcd_pmu *pmu) {
	return pmu->wire.name;
}

const char *cpcd_pmu_kind(const struct cpcd_pmu *pmu) {
	return pmu->wire.kind;
}

const char *cpcd_pmu_model(const struct cpcd_pmu *pmu) {
	return pmu->wire.model;
}

unsigned cpcd_pmu_general_pics(const struct cpcd_pmu *pmu) {
	return pmu->wire.general_pics;
}

unsigned cpcd_pmu_fixed_pics(const struct cpcd_pmu *pmu) {
	return pmu->wire.fixed_pics;
}

int cpcd_pmu_has_overflow_notice(const struct cpcd_pmu *pmu) {
	return pmu->wire.overflow_notice;
}

const char *cpcd_pmu_attribute(const struct cpcd_pmu *pmu, size_t index) {
	return index < pmu->wire.n_attributes ? pmu->wire.attributes[index] : NULL;
}

int cpcd_list_events(struct cpcd_client *client, const char *pattern,
                     int (*visit)(const struct cpcd_event *event, void *arg), void *arg) {
	if (!client || !visit)
		return fail_null_argument();
	Cpcd__List list = CPCD__LIST__INIT;
	if (pattern)
		list.pattern = (char *)pattern;
	Cpcd__Call call = CPCD__CALL__INIT;
	call.body_case = CPCD__CALL__BODY_LIST;
	call.list = &list;
	int r;
	do {
		Cpcd__Reply *reply;
		if ((r = client_call(client, &call, &reply)) < 0)
			return r;
		for (size_t i = 0; i < reply->listing->n_events && r == 0; i++)
			r = visit((const struct cpcd_event *)reply->listing->events[i], arg);
		list.cursor = reply->listing->next;
		reply_free(reply);
	} while (r == 0 && list.cursor);
	return r;
}

const char *cpcd_event_name(const struct cpcd_event *event) {
	return event->wire.name;
}

const char *cpcd_event_alias(const struct cpcd_event *event, size_t index) {
	return index < event->wire.n_aliases ? event->wire.aliases[index] : NULL;
}

const char *cpcd_event_pmu(const struct cpcd_event *event) {
	return event->wire.pmu;
}

const char *cpcd_event_brief(const struct cpcd_event *event) {
	return event->wire.brief;
}

uint64_t cpcd_event_pics(const struct cpcd_event *event) {
	return event->wire.pics;
}

const char *cpcd_event_unavailable(const struct cpcd_event *event) {
	return event->wire.unavailable[0] ? event->wire.unavailable : NULL;
}
