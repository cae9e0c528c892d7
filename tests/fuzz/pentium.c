/* libcpc's version 1 grammar. The first byte picks the processor. An event's text must parse to the same text. */
#include <string.h>

#include "client/libcpc/libcpc.h"
#include "tests/fuzz/fuzz.h"

static char *normal_form(int cpuver, const char *spec) {
	cpc_event_t event;
	if (cpc_strtoevent(cpuver, spec, &event) != 0)
		return NULL;
	char *text = cpc_eventtostr(&event);
	REQUIRE(text);
	return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	if (size == 0)
		return 0;
	int cpuver = CPC_PENTIUM + data[0] % (CPC_PENTIUM_PRO_MMX - CPC_PENTIUM + 1);
	char *spec = fuzz_string(data + 1, size - 1), *first = normal_form(cpuver, spec);
	if (first) {
		char *second = normal_form(cpuver, first);
		REQUIRE(second && strcmp(first, second) == 0);
		free(second);
	}
	free(first);
	free(spec);
	return 0;
}
