/* The kernel's names for Intel's top-down events, on the PMUs that the kernel does not drive. */
#include <string.h>

#include "pcbe/events/sources/sources.h"
#include "pcbe/models/layout.h"

#define SLOTS_NAME "slots"
#define SHARE_PREFIX "topdown-"

static const struct {
	const char *name, *brief;
} shares[N_METRIC_EVENTS] = {
	{SHARE_PREFIX "retiring", "Slots whose operations retired"},
	{SHARE_PREFIX "bad-spec", "Slots lost to bad speculation"},
	{SHARE_PREFIX "fe-bound", "Slots for which the front end delivered nothing"},
	{SHARE_PREFIX "be-bound", "Slots for which the back end accepted nothing"},
	{SHARE_PREFIX "heavy-ops", "Retiring slots of instructions that take several operations"},
	{SHARE_PREFIX "br-mispredict", "Slots lost to mispredicted branches"},
	{SHARE_PREFIX "fetch-lat", "Slots lost to the front end's latency"},
	{SHARE_PREFIX "mem-bound", "Slots lost to waiting for memory"},
};

static void add_event(struct event_list *list, const struct pmu *pmu, const char *name, const char *brief,
                      unsigned select) {
	struct event event = {
		.name = name,
		.unit = pmu->name,
		.terms = event_list_print(list, "config=%#x", select),
		.topic = "top-down",
		.brief = brief,
	};
	event_list_add(list, &event);
}

void topdown_add_events(struct event_list *list, const struct pmu_list *pmus) {
	for (size_t i = 0; i < pmus->n_pmus; i++) {
		const struct pmu *pmu = pmus->pmus[i];
		if (!pmu->model)
			continue;
		if (pmu->pics & BIT(FIXED_PIC_BASE + FIXED_SLOTS))
			add_event(list, pmu, SLOTS_NAME, "Slots in which an operation could have been issued",
			          FIXED_ONLY_EVENT(FIXED_SLOTS));
		for (size_t j = 0; j < N_METRIC_EVENTS && pmu->model->topdown[j]; j++)
			add_event(list, pmu, shares[j].name, shares[j].brief, pmu->model->topdown[j]);
	}
}

bool topdown_knows(const char *name) {
	/* The kernel works these out for each core before Ice Lake and Tremont, with SMT on or off. */
	static const char *const older[] = {"total-slots", "slots-issued", "slots-retired", "fetch-bubbles",
	                                    "recovery-bubbles"};
	bool known = !strcasecmp(name, SLOTS_NAME);
	for (size_t i = 0; i < ARRAY_SIZE(shares); i++)
		known |= !strcasecmp(name, shares[i].name);
	for (size_t i = 0; i < ARRAY_SIZE(older) && !strncasecmp(name, SHARE_PREFIX, strlen(SHARE_PREFIX)); i++)
		known |= !strcasecmp(name + strlen(SHARE_PREFIX), older[i]);
	return known;
}
