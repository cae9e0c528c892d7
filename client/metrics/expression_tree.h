/* What the parser hands to the evaluator. */
#pragma once

#include "client/metrics/expression.h"

/* A binary operator is its own character. */
enum operation {
	OPERATION_NUMBER = 0x100,
	OPERATION_LEAF,
	OPERATION_NEGATE,
	OPERATION_IF, /* operands[0] if operands[1] else operands[2] */
	OPERATION_MIN,
	OPERATION_MAX,
	OPERATION_RATIO
};

struct expression {
	int operation;
	unsigned height;
	struct expression *operands[3];
	double number;
	enum leaf_kind leaf;
	char *name;
};
