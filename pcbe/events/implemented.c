/* Codes that the kernel accepts on a PMU that does not implement them, where they read 0. Its aliases tell. */
#include <fnmatch.h>
#include <inttypes.h>

#include "pcbe/events/catalog.h"
#include "pcbe/events/fields.h"
#include "pcbe/events/layers.h"
#include "pcbe/events/units.h"

/* The event code on Arm; the code and the unit mask on Intel. */
#define CODE_BITS UINT64_C(0xffff)

/* Arm's common events that Linux has a name for, and lists if the PMCEID registers show them. */
static const struct {
	uint16_t first, last;
} arm_common_events[] = {
	{0x0001, 0x001d}, {0x001f, 0x003f}, {0x4000, 0x4006}, {0x4009, 0x400c}, {0x400e, 0x400e},
	{0x4010, 0x4013}, {0x4018, 0x401b}, {0x4020, 0x4022}, {0x4024, 0x4026},
};

static bool is_arm_common_event(const struct pmu *pmu, uint64_t code) {
	bool common = false;
	for (size_t i = 0; i < ARRAY_SIZE(arm_common_events); i++)
		common |= code >= arm_common_events[i].first && code <= arm_common_events[i].last;
	return common && fnmatch("armv[89]_*", pmu->name, 0) == 0;
}

/* A PMU with no alias at all tells nothing. */
static bool kernel_leaves_out(const struct catalog *catalog, const struct pmu *pmu, uint64_t code) {
	const struct event_list *aliases = catalog_layer(catalog, LAYER_SYSFS);
	bool has_aliases = false;
	for (size_t i = 0; i < aliases->n_events; i++) {
		if (aliases->events[i].unit != pmu->name)
			continue;
		struct encoding listed = {.pmu = pmu};
		struct refusal ignored;
		if (fields_set_terms(&listed, aliases->events[i].terms, &ignored) == 0 &&
		    (listed.config[0] & CODE_BITS) == code)
			return false;
		has_aliases = true;
	}
	return has_aliases;
}

int catalog_check_implemented(const struct catalog *catalog, const struct encoding *encoding, struct refusal *refusal) {
	const struct pmu *pmu = encoding->pmu;
	uint64_t code = encoding->config[0] & CODE_BITS;
	bool is_topdown = encoding->flags & (ENCODING_SLOTS | ENCODING_NEEDS_SLOTS);
	if (!kernel_drives(pmu) || !(is_topdown || is_arm_common_event(pmu, code)) ||
	    !kernel_leaves_out(catalog, pmu, code))
		return 0;
	return refuse(refusal, NOT_SUPPORTED,
	              "the %s PMU does not implement event %#" PRIx64 " (the kernel does not list it%s), so it would read "
	              "0; %s'cpcctl list --available' shows the events that it has",
	              pmu->name, code,
	              is_topdown ? ": top-down takes a performance core since Ice Lake, and a hypervisor may hide it" : "",
	              count_core_pmus(catalog->pmus) > 1 ? "PMU/EVENT/ chooses another type of core, and " : "");
}
