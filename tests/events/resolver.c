/*
 * resolver PROCESSOR SYSFS TABLES: for each request on standard input, prints what the catalogue makes of it as JSON.
 * An empty SYSFS stands for the msr back end's PMUs of that processor.
 */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/events/sources/sysfs.h"
#include "pcbe/models/models.h"
#include "pcbe/perf/perf.h"
#include "proto/spec.h"

#define N_CPUS 8

static json_t *word_json(uint64_t word) {
	return json_sprintf("%llu", (unsigned long long)word);
}

static json_t *encoding_json(const struct encoding *encoding) {
	struct perf_event_attr attr;
	perf_fill_attr(encoding, &(struct native_target){.tid = -1}, true, &attr);
	json_t *readers = json_array();
	for (unsigned cpu = 0; cpu < N_CPUS; cpu++)
		json_array_append_new(readers, json_integer(encoding_reader(encoding, cpu)));
	return json_pack("{ss sI so so so sI si si sb sb sb so}", "pmu", encoding->pmu->name, "type", (json_int_t)attr.type,
	                 "config", word_json(attr.config), "config1", word_json(attr.config1), "config2",
	                 word_json(attr.config2), "pics", (json_int_t)encoding->pics, "extras", (int)encoding->extras,
	                 "flags", (int)encoding->flags, "exclude_user", (int)attr.exclude_user, "exclude_kernel",
	                 (int)attr.exclude_kernel, "exclude_hv", (int)attr.exclude_hv, "readers", readers);
}

static json_t *answer(const struct catalog *catalog, const char *spec) {
	Cpcd__Set *set = NULL;
	struct resolution resolution;
	struct refusal refusal;
	int r = spec_parse(spec, &set, &refusal);
	if (r == 0)
		r = catalog_resolve(catalog, set->requests[0], CPCD__MODE__MODE_USER, &resolution, &refusal);
	set_free(set);
	if (r != 0) {
		char code[32];
		refusal_code_name(refusal.code, code, sizeof(code));
		return json_pack("{ss ss}", "refusal", code, "text", refusal.text);
	}
	json_t *encodings = json_array();
	for (size_t i = 0; i < resolution.n_encodings; i++)
		json_array_append_new(encodings, encoding_json(&resolution.encodings[i]));
	json_t *result = json_pack("{ss ss ss sf so}", "event", resolution.event, "mode", mode_name(resolution.mode),
	                           "unit", resolution.unit, "scale", resolution.scale, "encodings", encodings);
	resolution_clear(&resolution);
	return result;
}

static void print_problem(void *context, const char *problem) {
	(void)context;
	fprintf(stderr, "%s\n", problem);
}

int main(int argc, char **argv) {
	if (argc != 4)
		return EXIT_FAILURE;
	struct pmu_list pmus = {0};
	struct catalog_config config = {
		.pmus = &pmus,
		.processor = argv[1],
		.sysfs = *argv[2] ? argv[2] : NULL,
		.event_tables = argv[3],
		.report = print_problem,
	};
	struct cpu_list cpus = {.words = {low_bits(N_CPUS)}};
	struct catalog *catalog = NULL;
	struct refusal refusal;
	bool ready = sysfs_find_pmus(config.sysfs, &cpus, false, &pmus) == 0 &&
	             (config.sysfs || models_typical_pmus(config.processor, &pmus) == 0) &&
	             catalog_new(&config, &catalog, &refusal) == 0;
	for (char line[1024]; ready && fgets(line, sizeof(line), stdin);) {
		json_t *result = answer(catalog, line);
		json_dumpf(result, stdout, JSON_COMPACT);
		printf("\n");
		json_decref(result);
	}
	catalog_free(catalog);
	pmu_list_clear(&pmus);
	return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
