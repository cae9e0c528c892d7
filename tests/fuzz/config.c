/* cpcd.conf. What is accepted must print as a file that is accepted too, and that prints the same. */
#include <string.h>

#include "daemon/config.h"
#include "tests/fuzz/fuzz.h"

/* The effective configuration as a malloc'ed text, or NULL if the file is refused. */
static char *effective(const void *text, size_t size) {
	FILE *in = fmemopen((void *)text, size, "r");
	REQUIRE(in);
	struct config config;
	struct refusal refusal = {0};
	char *printed = NULL;
	if (config_read(in, &(struct config_source){.path = "cpcd.conf"}, &config, &refusal) < 0) {
		fuzz_check_refusal(&refusal);
	} else {
		FILE *out = open_memstream(&printed, &size);
		REQUIRE(out);
		config_print(&config, out);
		fclose(out);
	}
	config_clear(&config);
	fclose(in);
	return printed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	char *first = size ? effective(data, size) : NULL;
	if (first) {
		char *second = effective(first, strlen(first));
		REQUIRE(second && strcmp(first, second) == 0);
		free(second);
	}
	free(first);
	return 0;
}
