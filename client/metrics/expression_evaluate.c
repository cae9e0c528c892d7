#include <math.h>
#include <strings.h>

#include "client/metrics/expression_tree.h"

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

static bool is_smt_metric_constant(const struct expression *expression) {
	return expression->operation == OPERATION_LEAF && expression->leaf == LEAF_METRIC_CONSTANT &&
	       strcasecmp(expression->name, "smt_on") == 0;
}

static bool has_name(const struct expression *expression) {
	if (!expression)
		return false;
	if (expression->operation == OPERATION_LEAF)
		return expression->leaf == LEAF_NAME;
	return has_name(expression->operands[0]) || has_name(expression->operands[1]) || has_name(expression->operands[2]);
}

/* An inner choice on #smt_on makes its own way round such an event. */
static bool has_withheld_event(const struct expression *expression, leaf_lookup *lookup, void *context) {
	if (!expression || (expression->operation == OPERATION_IF && is_smt_metric_constant(expression->operands[1])))
		return false;
	if (expression->operation == OPERATION_LEAF)
		return expression->leaf == LEAF_NAME && lookup(context, LEAF_IS_WITHHELD, expression->name) == 1;
	for (size_t i = 0; i < ARRAY_SIZE(expression->operands); i++)
		if (has_withheld_event(expression->operands[i], lookup, context))
			return true;
	return false;
}

static bool is_latency(const struct expression *expression) {
	return expression->operation == OPERATION_LEAF && expression->leaf == LEAF_LATENCY;
}

static bool is_latency_test(const struct expression *expression) {
	struct expression *const *operands = expression->operands;
	return expression->operation == '<' && operands[0]->operation == OPERATION_NUMBER && operands[0]->number == 0 &&
	       is_latency(operands[1]);
}

/* The cap is the constant that the same formula has for cores which cannot measure the latency. */
static bool caps_unknown_latency(const struct expression *expression, leaf_lookup *lookup, void *context) {
	return expression->operation == OPERATION_MIN && is_latency(expression->operands[0]) &&
	       lookup(context, LEAF_HAS_LATENCY, expression->operands[0]->name) == 0;
}

static double evaluate_if(struct expression *const *operands, leaf_lookup *lookup, void *context) {
	double condition = expression_evaluate(operands[1], lookup, context);
	if (condition == 1 && is_smt_metric_constant(operands[1]) && has_name(operands[2]) &&
	    has_withheld_event(operands[0], lookup, context))
		condition = 0;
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
	} else if (is_latency_test(expression)) {
		value = lookup(context, LEAF_HAS_LATENCY, expression->operands[1]->name);
	} else if (caps_unknown_latency(expression, lookup, context)) {
		value = expression_evaluate(expression->operands[1], lookup, context);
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
