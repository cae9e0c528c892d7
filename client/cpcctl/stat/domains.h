/* The core, die, socket or node of each CPU, named as perf names it. */
#pragma once

#include "client/cpcctl/output/measurement.h"

enum domain_kind {
	NO_DOMAINS,
	DOMAIN_CORE,
	DOMAIN_DIE,
	DOMAIN_SOCKET,
	DOMAIN_NODE
};

struct domains;

/* For the online CPUs of a list, or for all with NULL. Free *out even after a failure. */
int domains_new(enum domain_kind kind, const char *cpus, struct domains **out);
void domains_free(struct domains *domains);

/* A CPU that came online later belongs to the rest. The subject's text lasts as long as the domains. */
struct subject domains_subject(const struct domains *domains, unsigned cpu);
