#include <math.h>

#include "client/cpcctl/expression_tree.h"

static bool fits_integer(double value) {
	return value > -0x1p63 && value < 0x1p63;
}

static double apply(int operation, double a, double b) {
	if (isnan(a) || isnan(b))
		return NAN;
	switch (operation) {
	case '|':
		return a != 0 || b != 0;
	case '^':
		return (a != 0) != (b != 0);
	case '&':
		return a != 0 && b != 0;
	case '<':
		return a < b;
	case '>':
		return a > b;
	case '+':
		return a + b;
	case '-':
		return a - b;
	case '*':
		return a * b;
	case '/':
		return b != 0 ? a / b : NAN;
	case '%':
		return fits_integer(a) && fits_integer(b) && (int64_t)b ? (double)((int64_t)a % (int64_t)b) : NAN;
	case OPERATION_MIN:
		return a < b ? a : b;
	case OPERATION_MAX:
		return a > b ? a : b;
	case OPERATION_RATIO:
		return b != 0 ? a / b : 0;
	default:
		return NAN;
	}
}

static double evaluate_if(struct expression *const *operands, leaf_lookup *lookup, void *context) {
	double condition = expression_evaluate(operands[1], lookup, context);
	if (!isnan(condition))
		return expression_evaluate(operands[condition != 0 ? 0 : 2], lookup, context);
	expression_evaluate(operands[0], lookup, context);
	expression_evaluate(operands[2], lookup, context);
	return NAN;
}

double expression_evaluate(const struct expression *expression, leaf_lookup *lookup, void *context) {
	double value;
	if (expression->operation == OPERATION_NUMBER) {
		value = expression->number;
	} else if (expression->operation == OPERATION_LEAF) {
		value = lookup(context, expression->leaf, expression->name);
	} else if (expression->operation == OPERATION_IF) {
		value = evaluate_if(expression->operands, lookup, context);
	} else {
		value = expression_evaluate(expression->operands[0], lookup, context);
		value =
			expression->operation == OPERATION_NEGATE
				? -value
				: apply(expression->operation, value, expression_evaluate(expression->operands[1], lookup, context));
	}
	return isfinite(value) ? value : NAN;
}
