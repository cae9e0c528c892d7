/* Map files and event tables. The first byte picks the processor; a zero byte ends the map file and starts a table. */
#include <string.h>

#include "tests/fuzz/fuzz.h"

static void check_problem(void *context, const char *problem) {
	(void)context;
	REQUIRE(*problem && !strchr(problem, '\n'));
}

static void use_tables(const struct catalog *catalog) {
	for (size_t i = 0, n = catalog_n_events(catalog); i < n; i++) {
		Cpcd__Event event = CPCD__EVENT__INIT;
		Cpcd__Request request = CPCD__REQUEST__INIT;
		catalog_event(catalog, i, &event);
		REQUIRE(cpcd__event__get_packed_size(&event) > 0);
		if (strcmp(event.source, "table") != 0)
			continue;
		request.event = strdup(event.name);
		fuzz_resolve(catalog, &request);
		free(request.event);
	}
	for (size_t i = 0, n = catalog_n_metrics(catalog); i < n; i++) {
		Cpcd__Metric metric = CPCD__METRIC__INIT;
		catalog_metric(catalog, i, &metric);
		REQUIRE(cpcd__metric__get_packed_size(&metric) > 0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	const uint8_t *end = data + size, *map = data + 1, *table = size ? memchr(map, 0, size - 1) : NULL;
	/* A map file may name any path. These runs stay in their own directory. */
	if (!table || memmem(map, (size_t)(table - map), "..", 2))
		return 0;
	fuzz_write("mapfile.csv", map, (size_t)(table - map));
	fuzz_write("table.json", table + 1, (size_t)(end - table - 1));

	struct catalog_config config = {.event_tables = fuzz_directory(), .report = check_problem};
	config.processor = fuzz_processor(data[0], &config.pmus);
	struct catalog *catalog;
	struct refusal refusal;
	REQUIRE(catalog_new(&config, &catalog, &refusal) == 0);
	use_tables(catalog);
	catalog_free(catalog);
	return 0;
}
