#include "client/libcpc/counters.h"

#include <search.h>
#include <stdio.h>

/* Where there is no PMU, or the kernel does not say how large it is. */
#define NOMINAL_PICS 8

struct loader {
	struct counters *counters;
	const struct cpcd_description *description;
	size_t capacity;
};

bool parse_c_integer(const char *text, uint64_t *value) {
	if (text[0] < '0' || text[0] > '9')
		return false;
	char *end;
	int earlier = errno;
	errno = 0;
	*value = strtoull(text, &end, 0);
	bool whole = !errno && !*end;
	errno = earlier;
	return whole;
}

static int compare_names(const void *a, const void *b) {
	return strcmp(a, b);
}

const struct listed_event *counters_find_event(const struct counters *counters, const char *name) {
	char *const *found = tfind(name, &counters->events_by_name, compare_names);
	return found ? CONTAINER_OF(*found, struct listed_event, name) : NULL;
}

bool counters_have_attribute(const struct counters *counters, const char *name) {
	for (size_t i = 0; i < counters->n_attributes; i++)
		if (strcmp(counters->attributes[i], name) == 0)
			return true;
	return false;
}

static int add_event(struct loader *loader, const char *name, const struct listed_event *properties) {
	struct counters *counters = loader->counters;
	if (counters_find_event(counters, name))
		return 0;
	size_t size = strlen(name) + 1;
	struct listed_event *event;
	if (array_reserve(&counters->events, &loader->capacity, counters->n_events + 1, sizeof(*counters->events)) < 0 ||
	    !(event = malloc(sizeof(*event) + size)))
		return -ENOMEM;
	*event = *properties;
	memcpy(event->name, name, size);
	counters->events[counters->n_events++] = event;
	return tsearch(event->name, &counters->events_by_name, compare_names) ? 0 : -ENOMEM;
}

static const char *kind_of_pmu(const struct cpcd_description *description, const char *name) {
	const struct cpcd_pmu *pmu;
	for (size_t i = 0; (pmu = cpcd_description_pmu(description, i)); i++)
		if (strcmp(cpcd_pmu_name(pmu), name) == 0)
			return cpcd_pmu_kind(pmu);
	return strcmp(name, "cpu") == 0 ? "core" : "";
}

static int visit_event(const struct cpcd_event *event, void *arg) {
	struct loader *loader = arg;
	const char *kind = kind_of_pmu(loader->description, cpcd_event_pmu(event));
	struct listed_event properties = {low_bits(loader->counters->bank.n_pics), strcmp(kind, "core") == 0, false};
	if (cpcd_event_unavailable(event) ||
	    !(properties.on_core || strcmp(kind, "software") == 0 || strcmp(kind, "thread") == 0))
		return 0;
	uint64_t pics = cpcd_event_pics(event);
	unsigned n_general = loader->counters->bank.n_general;
	if (properties.on_core && pics && n_general)
		properties.pics &= (pics & low_bits(n_general)) | pics >> FIXED_PIC_BASE << n_general;

	int r = add_event(loader, cpcd_event_name(event), &properties);
	const char *alias;
	for (size_t i = 0; r == 0 && (alias = cpcd_event_alias(event, i)); i++) {
		properties.hidden = !event_is_generic(alias);
		r = add_event(loader, alias, &properties);
	}
	return r;
}

static void add_attribute(struct counters *counters, const char *name) {
	if (strlen(name) < CPC_MAX_ATTR_LEN)
		memcpy(counters->attributes[counters->n_attributes++], name, strlen(name) + 1);
}

static int load_attributes(struct counters *counters, const struct cpcd_pmu *core) {
	size_t n_listed = 0;
	while (core && cpcd_pmu_attribute(core, n_listed))
		n_listed++;
	if (!(counters->attributes = calloc(n_listed + 3, sizeof(*counters->attributes))))
		return -ENOMEM;
	for (size_t i = 0; i < n_listed; i++) {
		const char *name = cpcd_pmu_attribute(core, i);
		if (strcmp(name, "event") != 0 && strcmp(name, "picnum") != 0)
			add_attribute(counters, strcmp(name, "any") == 0 ? "anythr" : name);
	}
	counters->bank.has_edge_flag = counters_have_attribute(counters, "edge");
	/* Programs for the P6, which this event marks, name these two. */
	if (counters->bank.has_edge_flag && counters_find_event(counters, "l2_m_lines_inm")) {
		add_attribute(counters, "noedge");
		add_attribute(counters, "int");
	}
	add_attribute(counters, "picnum");
	return 0;
}

static void name_counters(struct counters *counters, const struct cpcd_pmu *core, const char *processor) {
	const char *model = !core ? "Software events" : *cpcd_pmu_model(core) ? cpcd_pmu_model(core) : "perf_event";
	snprintf(counters->name, sizeof(counters->name), "%s (%s)", model, processor);
	if (!core)
		counters->reference = "See perf_event_open(2), PERF_TYPE_SOFTWARE; 'cpcctl info' says why there is no PMU.";
	else if (strstr(processor, "Intel"))
		counters->reference = "See the Intel 64 and IA-32 Architectures Software Developer's Manual, Volume 3B.";
	else if (strstr(processor, "AMD"))
		counters->reference = "See AMD's Processor Programming Reference, or its BIOS and Kernel Developer's Guide.";
	else
		counters->reference = "See the processor's reference manual, and 'cpcctl list'.";
}

static int load_described(struct counters *counters, struct cpcd_client *client,
                          const struct cpcd_description *description) {
	const struct cpcd_pmu *core = NULL, *pmu;
	bool any_notice = false;
	for (size_t i = 0; (pmu = cpcd_description_pmu(description, i)); i++) {
		if (!core && strcmp(cpcd_pmu_kind(pmu), "core") == 0)
			core = pmu;
		any_notice |= cpcd_pmu_has_overflow_notice(pmu) != 0;
	}
	struct loader loader = {counters, description, 0};
	unsigned n_general = counters->bank.n_general = core ? cpcd_pmu_general_pics(core) : 0;
	counters->bank.n_pics = n_general ? n_general + cpcd_pmu_fixed_pics(core) : NOMINAL_PICS;
	counters->bank.pins = strcmp(cpcd_description_backend(description), "msr") == 0;
	counters->bank.has_notice = core ? cpcd_pmu_has_overflow_notice(core) : any_notice;
	name_counters(counters, core, cpcd_description_processor(description));
	int r = cpcd_list_events(client, NULL, visit_event, &loader);
	if (r == 0)
		r = load_attributes(counters, core);
	return r == -ENOMEM ? fault_no_memory() : r < 0 ? fault_from_libcpcd(r) : 0;
}

int counters_load(struct counters *counters, struct cpcd_client *client) {
	*counters = (struct counters){0};
	struct cpcd_description *description;
	int r = cpcd_describe(client, &description);
	if (r < 0)
		return fault_from_libcpcd(r);
	r = load_described(counters, client, description);
	cpcd_description_free(description);
	return r;
}

static void keep_name(void *name UNUSED) {
}

void counters_clear(struct counters *counters) {
	tdestroy(counters->events_by_name, keep_name);
	for (size_t i = 0; i < counters->n_events; i++)
		free(counters->events[i]);
	free(counters->events);
	free(counters->attributes);
	*counters = (struct counters){0};
}
