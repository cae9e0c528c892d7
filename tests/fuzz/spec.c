/* perf's spec grammar, and then the names in the spec. The first byte picks the processor. */
#include "proto/spec.h"
#include "tests/fuzz/fuzz.h"

static const struct catalog *catalog_for(size_t index) {
	static struct catalog *catalogs[FUZZ_N_PROCESSORS];
	struct catalog **catalog = &catalogs[index % FUZZ_N_PROCESSORS];
	if (!*catalog) {
		struct catalog_config config = {0};
		struct refusal refusal;
		config.processor = fuzz_processor(index, &config.pmus);
		REQUIRE(catalog_new(&config, catalog, &refusal) == 0);
	}
	return *catalog;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	if (size == 0)
		return 0;
	char *spec = fuzz_string(data + 1, size - 1);
	Cpcd__Set *set = NULL;
	struct refusal refusal = {0};
	if (spec_parse(spec, &set, &refusal) < 0) {
		fuzz_check_refusal(&refusal);
	} else {
		REQUIRE(set->n_requests > 0 && set->n_requests <= SET_REQUESTS_MAX);
		for (size_t i = 0; i < set->n_requests; i++) {
			REQUIRE(set->requests[i]->n_attributes <= REQUEST_ATTRIBUTES_MAX);
			if (i < 4)
				fuzz_resolve(catalog_for(data[0]), set->requests[i]);
		}
		set_free(set);
	}
	free(spec);
	return 0;
}
