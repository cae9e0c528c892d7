/* What a processor's id says about the events that it has. */
#pragma once

#include "proto/pentium_events.h"

/* A line of processors that share their events. Bits, so that a table row can name several. */
enum lineage {
	LINEAGE_UNKNOWN = 1 << 0,
	LINEAGE_P5 = PENTIUM_P5,
	LINEAGE_P5_MMX = PENTIUM_P5_MMX,
	LINEAGE_P6 = PENTIUM_P6,
	LINEAGE_P6_MMX = PENTIUM_P6_MMX,
	LINEAGE_INTEL = 1 << 5, /* with architectural performance monitoring */
	LINEAGE_K8 = 1 << 6,
	LINEAGE_K8_D = 1 << 7,
	LINEAGE_K8_E = 1 << 8,
	LINEAGE_10H = 1 << 9,
	LINEAGE_BEFORE_ZEN = 1 << 10, /* AMD's other families */
	LINEAGE_ZEN1 = 1 << 11,
	LINEAGE_ZEN2_3 = 1 << 12,
	LINEAGE_ZEN4 = 1 << 13,
	LINEAGE_ZEN5 = 1 << 14, /* and later */
	LINEAGE_ARM = 1 << 15,
	LINEAGE_POWER = 1 << 16,

	ANY_INTEL = ANY_P5 | ANY_P6 | LINEAGE_INTEL,
	ANY_K8 = LINEAGE_K8 | LINEAGE_K8_D | LINEAGE_K8_E,
	K8_AND_10H = ANY_K8 | LINEAGE_10H,
	ANY_ZEN = LINEAGE_ZEN1 | LINEAGE_ZEN2_3 | LINEAGE_ZEN4 | LINEAGE_ZEN5,
	ANY_AMD = K8_AND_10H | LINEAGE_BEFORE_ZEN | ANY_ZEN,
	ANY_LINEAGE = (1 << 17) - 1,
};

struct processor {
	char id[64]; /* spelled as Linux's map files expect it */
	enum lineage lineage;
	/* Empty or 0 except on x86. */
	char vendor[16];
	unsigned family;
	unsigned model;
	int stepping; /* -1 if the id has none */
};

/* `id` is VENDOR-FAMILY-MODEL[-STEPPING], a MIDR of 16 digits or a PVR of 8. Anything else gives false, and a
 * processor of no known lineage. */
bool processor_parse(const char *id, struct processor *out);

/* Whether an extended regular expression matches the id up to its end or a hyphen. -EINVAL: it is malformed, or too
 * intricate. */
int processor_matches(const struct processor *processor, const char *pattern);

/* Whether a select value of the core PMU counts the northbridge, which a package shares. */
bool processor_counts_northbridge(const struct processor *processor, uint64_t config);
