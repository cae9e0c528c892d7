/* Metric expressions. What parses must come to a finite number or to NAN, whatever its leaves are. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "client/metrics/expression.h"
#include "tests/fuzz/fuzz.h"

static const double values[] = {0, 1, NAN, 1e-300, DBL_MAX, -3, 1e19};

static double look_up(void *context, enum leaf_kind kind, const char *name) {
	return values[(*(size_t *)context + kind + strlen(name)) % ARRAY_SIZE(values)];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	char *text = fuzz_string(data, size);
	struct expression *expression;
	struct refusal refusal = {0};
	int r = expression_parse(text, &expression, &refusal);
	free(text);
	if (r < 0) {
		fuzz_check_refusal(&refusal);
		return 0;
	}
	for (size_t shift = 0; shift < ARRAY_SIZE(values); shift++)
		REQUIRE(!isinf(expression_evaluate(expression, look_up, &shift)));
	expression_free(expression);
	return 0;
}
