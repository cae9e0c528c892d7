/* A processor's PMUs and catalogue, without a daemon or a device. */
#pragma once

#include "pcbe/events/catalog.h"

struct encode_machine {
	char processor[64];
	struct pmu_list pmus;
	struct catalog *catalog;
};

/* NULL stands for this machine's processor, and for the installed tables. */
int encode_machine_open(const char *cpuid, const char *event_tables, struct encode_machine *out,
                        struct refusal *refusal);
void encode_machine_close(struct encode_machine *machine);
