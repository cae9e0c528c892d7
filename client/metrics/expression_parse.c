#include <math.h>
#include <string.h>

#include "client/metrics/expression_tree.h"
#include "proto/util/must.h"

#define NESTING_MAX 64
#define HEIGHT_MAX 256
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "_.:@?="

/* Loosest first. */
static const char *const binary_levels[] = {"|", "^", "&", "<>", "+-", "*/%"};

static const struct {
	const char *name;
	enum operation operation;
	enum leaf_kind leaf;
} functions[] = {
	{"min", OPERATION_MIN, LEAF_NAME},
	{"max", OPERATION_MAX, LEAF_NAME},
	{"d_ratio", OPERATION_RATIO, LEAF_NAME},
	{"has_event", OPERATION_LEAF, LEAF_HAS_EVENT},
	{"source_count", OPERATION_LEAF, LEAF_SOURCE_COUNT},
	{"strcmp_cpuid_str", OPERATION_LEAF, LEAF_IS_PROCESSOR},
};

/* After an error every rule returns at once, with whatever it has built. The whole tree is then freed. */
struct parser {
	const char *at;
	unsigned nesting;
	int error;
	struct refusal *refusal;
};

void expression_free(struct expression *expression) {
	if (!expression)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(expression->operands); i++)
		expression_free(expression->operands[i]);
	free(expression->name);
	free(expression);
}

static void expected(struct parser *parser, const char *what) {
	if (!parser->error && *parser->at)
		parser->error = refuse(parser->refusal, BAD_SPEC, "expected %s at '%.40s'", what, parser->at);
	else if (!parser->error)
		parser->error = refuse(parser->refusal, BAD_SPEC, "expected %s at the end", what);
}

static void skip_blanks(struct parser *parser) {
	parser->at += strspn(parser->at, " \t\r\n");
}

/* Takes the next character if it is one of `marks`, and gives it; else 0. */
static char take(struct parser *parser, const char *marks) {
	skip_blanks(parser);
	if (parser->error || !*parser->at || !strchr(marks, *parser->at))
		return '\0';
	return *parser->at++;
}

static void require(struct parser *parser, char mark) {
	if (!take(parser, (char[]){mark, '\0'}))
		expected(parser, (char[]){'\'', mark, '\'', '\0'});
}

static size_t name_length(const char *text) {
	size_t length = strspn(text, NAME_CHARACTERS);
	while (text[length] == '\\' && text[length + 1] && strchr("-,=", text[length + 1]))
		length += 2 + strspn(text + length + 2, NAME_CHARACTERS);
	return length;
}

static size_t number_length(const char *text) {
	size_t whole = strspn(text, DIGITS), fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
	if (!whole && !fraction)
		return 0;
	size_t length = whole + (text[whole] == '.') + fraction;
	if (text[length] != 'e' && text[length] != 'E')
		return length;
	size_t sign = text[length + 1] == '-' || text[length + 1] == '+';
	size_t exponent = strspn(text + length + 1 + sign, DIGITS);
	return exponent ? length + 1 + sign + exponent : length;
}

static bool is_word(struct parser *parser, const char *word) {
	skip_blanks(parser);
	return strncmp(parser->at, word, strlen(word)) == 0 && name_length(parser->at) == strlen(word);
}

static bool take_word(struct parser *parser, const char *word) {
	bool found = !parser->error && is_word(parser, word);
	parser->at += found ? strlen(word) : 0;
	return found;
}

static struct expression *new_node(struct parser *parser, int operation, struct expression *first,
                                   struct expression *second, struct expression *third) {
	struct expression *node = must(malloc(sizeof(*node)));
	*node = (struct expression){.operation = operation, .operands = {first, second, third}};
	for (size_t i = 0; i < ARRAY_SIZE(node->operands); i++)
		if (node->operands[i] && node->operands[i]->height >= node->height)
			node->height = node->operands[i]->height + 1;
	if (node->height > HEIGHT_MAX && !parser->error)
		parser->error = refuse(parser->refusal, BAD_SPEC, "it chains more than %d operations", HEIGHT_MAX);
	return node;
}

static struct expression *new_number(struct parser *parser, double number) {
	struct expression *node = new_node(parser, OPERATION_NUMBER, NULL, NULL, NULL);
	node->number = number;
	return node;
}

static struct expression *take_leaf(struct parser *parser, enum leaf_kind kind, const char *what) {
	skip_blanks(parser);
	size_t length = name_length(parser->at);
	if (!length || is_word(parser, "if") || is_word(parser, "else")) {
		expected(parser, what);
		return NULL;
	}
	struct expression *node = new_node(parser, OPERATION_LEAF, NULL, NULL, NULL);
	node->leaf = kind;
	char *to = node->name = NEW_ARRAY(char, length);
	for (; length--; parser->at++) {
		if (*parser->at == '@')
			*to++ = '/';
		else if (*parser->at != '\\')
			*to++ = *parser->at;
	}
	return node;
}

static struct expression *take_name(struct parser *parser) {
	struct expression *node = take_leaf(parser, LEAF_NAME, "a number, a name or '('");
	size_t length = node ? strlen(node->name) : 0;
	if (length > 2 && node->name[length - 1] == 'R' && strchr(":/", node->name[length - 2])) {
		node->leaf = LEAF_LATENCY;
		node->name[length - (node->name[length - 2] == ':' ? 2 : 1)] = '\0';
	}
	return node;
}

static struct expression *take_conditional(struct parser *parser);

static struct expression *take_arguments(struct parser *parser, size_t function) {
	struct expression *node;
	require(parser, '(');
	if (functions[function].operation == OPERATION_LEAF) {
		node = take_leaf(parser, functions[function].leaf, "a name");
	} else {
		struct expression *first = take_conditional(parser);
		require(parser, ',');
		node = new_node(parser, (int)functions[function].operation, first, take_conditional(parser), NULL);
	}
	require(parser, ')');
	return node;
}

static struct expression *take_primary(struct parser *parser) {
	if (take(parser, "(")) {
		struct expression *node = take_conditional(parser);
		require(parser, ')');
		return node;
	}
	if (take(parser, "#"))
		return take_leaf(parser, LEAF_METRIC_CONSTANT, "the name of a fact");
	if (take_word(parser, "NaN"))
		return new_number(parser, NAN);
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (take_word(parser, functions[i].name))
			return take_arguments(parser, i);
	size_t length = number_length(parser->at);
	if (!length || name_length(parser->at + length))
		return take_name(parser);
	struct expression *node = new_number(parser, strtod(parser->at, NULL));
	parser->at += length;
	return node;
}

static struct expression *take_unary(struct parser *parser) {
	bool negated = false;
	while (take(parser, "-"))
		negated = !negated;
	struct expression *node = take_primary(parser);
	return negated ? new_node(parser, OPERATION_NEGATE, node, NULL, NULL) : node;
}

static struct expression *take_binary(struct parser *parser, size_t level) {
	if (level == ARRAY_SIZE(binary_levels))
		return take_unary(parser);
	struct expression *node = take_binary(parser, level + 1);
	for (char mark; (mark = take(parser, binary_levels[level]));)
		node = new_node(parser, mark, node, take_binary(parser, level + 1), NULL);
	return node;
}

static struct expression *take_conditional(struct parser *parser) {
	if (parser->nesting == NESTING_MAX && !parser->error)
		parser->error = refuse(parser->refusal, BAD_SPEC, "it nests more than %d deep", NESTING_MAX);
	if (parser->error)
		return NULL;
	parser->nesting++;
	struct expression *node = take_binary(parser, 0);
	if (take_word(parser, "if")) {
		struct expression *condition = take_binary(parser, 0);
		if (!take_word(parser, "else"))
			expected(parser, "'else'");
		node = new_node(parser, OPERATION_IF, node, condition, take_conditional(parser));
	}
	parser->nesting--;
	return node;
}

int expression_parse(const char *text, struct expression **out, struct refusal *refusal) {
	struct parser parser = {.at = text, .refusal = refusal};
	struct expression *expression = take_conditional(&parser);
	skip_blanks(&parser);
	if (*parser.at)
		expected(&parser, "an operator");
	if (parser.error) {
		expression_free(expression);
		return parser.error;
	}
	*out = expression;
	return 0;
}
