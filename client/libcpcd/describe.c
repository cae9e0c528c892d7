/* The description, the listing and the status. Each opaque handle is a decoded message. */
#include <string.h>

#include "client/libcpcd/client.h"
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

int client_describe(struct cpcd_client *client, Cpcd__Reply **reply) {
	Cpcd__Call call = CALL(DESCRIBE, describe, &(Cpcd__Empty)CPCD__EMPTY__INIT);
	return client_call(client, &call, NULL, reply);
}

int client_list(struct cpcd_client *client, const char *pattern, bool metrics, uint32_t cursor, Cpcd__Reply **reply) {
	Cpcd__List list = CPCD__LIST__INIT;
	list.pattern = (char *)pattern;
	list.metrics = metrics;
	list.cursor = cursor;
	Cpcd__Call call = CALL(LIST, list, &list);
	return client_call(client, &call, NULL, reply);
}

int client_status(struct cpcd_client *client, bool health_only, uint32_t cursor, Cpcd__Reply **reply) {
	Cpcd__Page page = CPCD__PAGE__INIT;
	page.health_only = health_only;
	page.cursor = cursor;
	Cpcd__Call call = CALL(STATUS, status, &page);
	return client_call(client, &call, NULL, reply);
}

bool description_has_grant(const Cpcd__Description *description, const char *grant) {
	for (size_t i = 0; i < description->n_grants; i++)
		if (strcmp(description->grants[i], grant) == 0)
			return true;
	return false;
}

int cpcd_describe(struct cpcd_client *client, struct cpcd_description **out) {
	Cpcd__Reply *reply;
	int r = client && out ? client_describe(client, &reply) : fail_null_argument();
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
	return description_has_grant(description->reply.description, grant);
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
	uint32_t cursor = 0;
	int r;
	do {
		Cpcd__Reply *reply;
		if ((r = client_list(client, pattern ? pattern : "", false, cursor, &reply)) < 0)
			return r;
		for (size_t i = 0; i < reply->listing->n_events && r == 0; i++)
			r = visit((const struct cpcd_event *)reply->listing->events[i], arg);
		cursor = reply->listing->next;
		reply_free(reply);
	} while (r == 0 && cursor);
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
