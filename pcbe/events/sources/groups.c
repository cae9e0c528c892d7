/* The built-in groups of metrics, and the events that they count. */
#include <string.h>

#include "pcbe/events/sources/group_files.h"
#include "pcbe/events/sources/sources.h"
#include "pcbe/events/sources/table_entry.h"
#include "pcbe/events/units.h"
#include "pcbe/models/layout.h"

/* The name, group, unit and description of each metric. The other files give only formulas, and events. */
#define MEANINGS "meanings"

#define INTEL(models) "GenuineIntel-6-(" models ")"
#define ICE_LAKE "intel p-core slots ice-lake "
#define GOLDEN_COVE "intel p-core slots cove golden-cove "

enum role {
	ROLE_MAIN,
	ROLE_EFFICIENT,
	ROLE_LOW_POWER,
	N_ROLES
};

/* The first row that matches holds. Of two files that define a metric, the later one holds. */
static const struct {
	const char *processor; /* as in a mapfile.csv */
	const char *files[N_ROLES];
} processors[] = {
	{INTEL("4E|5E|8E|9E|A5|A6"), {"intel p-core skylake avx2"}},
	{INTEL("55"), {"intel p-core skylake avx512"}},
	{INTEL("7D|7E|6A|6C|8C|8D|A7"), {ICE_LAKE "avx512"}},
	{INTEL("8F|CF|AD|AE"), {GOLDEN_COVE "avx512"}},
	{INTEL("97|9A|B7|BA|BF"), {GOLDEN_COVE "avx2", "intel e-core gracemont"}},
	{INTEL("AA|AC|B5"), {GOLDEN_COVE "avx2", "intel e-core crestmont e-core-l3"}},
	{INTEL("BD"), {"intel p-core slots cove lion-cove avx2", "intel e-core skymont"}},
	{INTEL("C5|C6|CC|D5|E5"),
     {"intel p-core slots cove lion-cove avx2", "intel e-core skymont e-core-l3", "intel e-core crestmont"}},
	{INTEL("BE"), {"intel e-core gracemont"}},
	{INTEL("AF|B6"), {"intel e-core crestmont e-core-l3"}},
	{INTEL("DD"), {"intel e-core skymont e-core-l3"}},
	/* Nova Lake and Diamond Rapids have only what rests on architectural events. */
	{"GenuineIntel-(18-[13]|19-1)", {"intel slots panther-cove", "intel arctic-wolf"}},
	{"AuthenticAMD-23-[3-9A-F][0-9A-F]", {"zen zen2"}},
	{"AuthenticAMD-25-[2-5]?[0-9A-F]", {"zen zen3"}},
	{"AuthenticAMD-25-[0-9A-F]+", {"zen zen-slots zen4"}},
	/* The family's other models are Zen 6, which has other events. */
	{"AuthenticAMD-26-[12467]?[0-9A-F]", {"zen zen-slots zen5"}},
	{"0x410fd0c0", {"neoverse"}},
	{"0x410fd493", {"neoverse neoverse-slots neoverse-n2"}},
	/* Before r0p3, N2 counts one stalled front-end slot too many in each cycle. */
	{"0x410fd490", {"neoverse neoverse-slots neoverse-n2 neoverse-n2-early"}},
	{"0x410fd4f0", {"neoverse neoverse-slots neoverse-v2"}},
};

static bool is_named(const struct processor *processor, const char *pattern) {
	uint64_t named, midr;
	if (parse_u64(pattern, &named) < 0)
		return processor_matches(processor, pattern) > 0;
	return processor->lineage == LINEAGE_ARM && parse_u64(processor->id, &midr) == 0 && midr_is_covered(midr, named);
}

static json_t *parse_file(struct event_list *list, const char *name) {
	const struct group_file *file = group_files;
	while (file->name && strcmp(file->name, name) != 0)
		file++;
	json_t *entries = file->name ? json_loads(file->text, 0, NULL) : NULL;
	list->out_of_memory |= !entries;
	return entries;
}

static void add_event(const struct table_file *file, json_t *entry, const char *name) {
	if (!json_object_get(entry, "BriefDescription"))
		json_object_set_new(entry, "BriefDescription",
		                    json_sprintf("The vendor's %s, with no table", name + strlen(GROUP_EVENT_PREFIX)));
	table_entry_add(file, entry);
}

/* Adds its events, and puts its formulas in `formulas` by name. */
static void read_file(const struct table_file *file, const char *name, json_t *formulas) {
	json_t *entries = parse_file(file->list, name);
	for (size_t i = 0; i < json_array_size(entries); i++) {
		json_t *entry = json_array_get(entries, i);
		const char *event = json_string_value(json_object_get(entry, "EventName"));
		if (event)
			add_event(file, entry, event);
		else if (json_object_set(formulas, json_string_value(json_object_get(entry, "MetricName")), entry) < 0)
			file->list->out_of_memory = true;
	}
	json_decref(entries);
}

static void add_core(const struct table_file *file, const char *names) {
	json_t *formulas = json_object(), *meanings = parse_file(file->list, MEANINGS);
	for (char name[32]; next_word(&names, " ", name, sizeof(name));)
		read_file(file, name, formulas);
	for (size_t i = 0; i < json_array_size(meanings); i++) {
		json_t *meaning = json_array_get(meanings, i);
		json_t *formula = json_object_get(formulas, json_string_value(json_object_get(meaning, "MetricName")));
		if (formula && json_object_update(meaning, formula) == 0)
			table_entry_add(file, meaning);
	}
	json_decref(meanings);
	json_decref(formulas);
}

/* A part of a hybrid model may have E-cores alone, as "cpu". Their shares of the slots are ordinary events. */
static enum role role_of(const struct pmu *pmu, bool is_hybrid_model) {
	if (!strcmp(pmu->name, "cpu_lowpower"))
		return ROLE_LOW_POWER;
	bool has_efficient_shares = pmu->model && pmu->model->topdown[0] && !select_is_metric(pmu->model->topdown[0]);
	return is_hybrid_model && (has_efficient_shares || !strcmp(pmu->name, "cpu_atom")) ? ROLE_EFFICIENT : ROLE_MAIN;
}

/* Arrow Lake H has two kinds of E-core, with other codes. Only a recent kernel gives each a PMU of its own. */
static bool mixes_cores(const struct processor *processor, const struct pmu_list *pmus, const struct pmu *pmu) {
	bool is_real = pmu->ops || kernel_drives(pmu);
	return is_real && count_core_pmus(pmus) == 2 && !strcmp(pmu->name, "cpu_atom") && is_named(processor, INTEL("C5"));
}

void groups_add_events(struct event_list *list, const struct processor *processor, const struct pmu_list *pmus) {
	size_t n_cores = count_core_pmus(pmus), row = 0;
	/* The id of an Arm system with several kinds of core is that of only one. */
	if (!n_cores || (n_cores > 1 && processor->lineage != LINEAGE_INTEL))
		return;
	while (row < ARRAY_SIZE(processors) && !is_named(processor, processors[row].processor))
		row++;
	for (size_t i = 0; row < ARRAY_SIZE(processors) && i < pmus->n_pmus; i++) {
		const struct pmu *pmu = pmus->pmus[i];
		const char *const *files = processors[row].files;
		struct table_file file = {list, processor, "inputs of the built-in metrics",
		                          n_cores > 1 ? pmu->name : CORE_UNIT};
		if (pmu->kind == PMU_CORE)
			add_core(&file,
			         mixes_cores(processor, pmus, pmu) ? "intel" : files[role_of(pmu, files[ROLE_EFFICIENT] != NULL)]);
	}
}
