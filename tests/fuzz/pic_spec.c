/* The grammar of cputrack and cpustat, as far as the set that would be bound. The first byte varies the machine. */
#include "client/cpcctl/illumos/pic_spec.h"

#include <search.h>

#include "tests/fuzz/fuzz.h"

static int compare_names(const void *a, const void *b) {
	return strcmp(a, b);
}

static void add_event(struct counters *counters, const char *name, uint64_t pics, bool on_core) {
	struct listed_event *event = malloc(sizeof(*event) + strlen(name) + 1);
	REQUIRE(event);
	*event = (struct listed_event){.pics = pics, .on_core = on_core};
	memcpy(event->name, name, strlen(name) + 1);
	REQUIRE(tsearch(event->name, &counters->events_by_name, compare_names));
}

static const struct counters *counters_for(uint8_t variant) {
	static char attributes[][CPC_MAX_ATTR_LEN] = {"umask", "cmask", "edge", "inv", "anythr", "noedge", "int", "picnum"};
	static struct counters counters = {.attributes = attributes, .n_attributes = ARRAY_SIZE(attributes)};
	if (!counters.events_by_name) {
		add_event(&counters, "cycles", 0xf, true);
		add_event(&counters, "PAPI_tot_ins", 0x2, true);
		add_event(&counters, "page-faults", 0xf, false);
	}
	counters.bank = (struct bank){.n_pics = variant & 1 ? 4 : 64, .pins = variant & 2, .has_edge_flag = variant & 4};
	return &counters;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	if (size == 0)
		return 0;
	const struct counters *counters = counters_for(data[0]);
	char *spec = fuzz_string(data + 1, size - 1);
	struct requests requests = {.bank = counters->bank};
	struct cpcd_set *set = NULL;
	uint64_t pics;
	if (pic_spec_parse(spec, counters, &requests, &pics) == 0) {
		REQUIRE(pics && !(pics & ~low_bits(counters->bank.n_pics)) && count_bits(pics) == requests.n_items);
		if (requests_to_set(&requests, &set) == 0)
			cpcd_set_free(set);
	}
	requests_clear(&requests);
	free(spec);
	return 0;
}
