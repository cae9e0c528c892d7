/* The fields of an encoding, by the names in its PMU's formats. */
#pragma once

#include "pcbe/pmu.h"

/* A format of the PMU, or a whole word: config, config1 or config2. NULL if there is none. */
const struct pmu_format *field_find(const struct pmu *pmu, const char *name);

uint64_t field_get(const struct encoding *encoding, const struct pmu_format *field);

/* Replaces the field's value. Refuses a name that the PMU lacks and a value that does not fit. */
int field_set(struct encoding *encoding, const char *name, uint64_t value, struct refusal *refusal);

/* Sets each of "event=0x3c,umask=1,edge". */
int fields_set_terms(struct encoding *encoding, const char *terms, struct refusal *refusal);

/* Refuses a bit that lies in no format: the mode, interrupt and enable bits are not for a client to set. */
int fields_check(const struct encoding *encoding, struct refusal *refusal);
