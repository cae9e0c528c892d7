#include "proto/spec.h"

#include <string.h>

#define NAME_LENGTH_MAX 255
#define BLANKS " \t\r\n"

Cpcd__Set *set_new(void) {
	Cpcd__Set *set = malloc(sizeof(*set));
	if (set)
		cpcd__set__init(set);
	return set;
}

void set_free(Cpcd__Set *set) {
	if (set)
		cpcd__set__free_unpacked(set, NULL);
}

static bool replace_text(char **field, const char *text, size_t length) {
	char *copy = strndup(text, length);
	if (!copy)
		return false;
	if (*field != protobuf_c_empty_string)
		free(*field);
	*field = copy;
	return true;
}

Cpcd__Request *set_add_request(Cpcd__Set *set, const char *pmu, const char *event, const char *text) {
	Cpcd__Request *request = malloc(sizeof(*request));
	if (!request)
		return NULL;
	cpcd__request__init(request);
	if (!replace_text(&request->pmu, pmu, strlen(pmu)) || !replace_text(&request->event, event, strlen(event)) ||
	    !replace_text(&request->text, text, strlen(text)) || !ARRAY_APPEND(set->requests, set->n_requests)) {
		cpcd__request__free_unpacked(request, NULL);
		return NULL;
	}
	return set->requests[set->n_requests - 1] = request;
}

Cpcd__Attribute *request_add_attribute(Cpcd__Request *request, const char *name, uint64_t value) {
	Cpcd__Attribute *attribute = malloc(sizeof(*attribute));
	if (!attribute)
		return NULL;
	cpcd__attribute__init(attribute);
	attribute->value = value;
	if (!replace_text(&attribute->name, name, strlen(name)) ||
	    !ARRAY_APPEND(request->attributes, request->n_attributes)) {
		cpcd__attribute__free_unpacked(attribute, NULL);
		return NULL;
	}
	return request->attributes[request->n_attributes - 1] = attribute;
}

const char *mode_name(Cpcd__Mode mode) {
	return mode == CPCD__MODE__MODE_USER ? "user" : mode == CPCD__MODE__MODE_KERNEL ? "kernel" : "all";
}

struct parser {
	const char *spec;
	const char *at;
	Cpcd__Set *set;
	uint32_t n_groups;
	struct refusal *refusal;
};

static int expected(const struct parser *parser, const char *what) {
	if (!*parser->at)
		return refuse(parser->refusal, BAD_SPEC, "expected %s at the end of '%.200s'", what, parser->spec);
	return refuse(parser->refusal, BAD_SPEC, "expected %s at '%.40s' in '%.200s'", what, parser->at, parser->spec);
}

static bool take(struct parser *parser, char mark) {
	const char *next = parser->at + strspn(parser->at, BLANKS);
	if (*next != mark)
		return false;
	parser->at = next + 1;
	return true;
}

/* Not isalnum(), which follows the locale of the program that we are a guest in. */
static bool is_name_character(char c) {
	return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '-' || c == '.';
}

static size_t word_length(const char *text) {
	size_t length = 0;
	while (is_name_character(text[length]))
		length++;
	return length;
}

size_t spec_qualifier_length(const char *text) {
	static const char *const qualifiers[] = {":request=", ":response="};
	for (size_t i = 0; i < ARRAY_SIZE(qualifiers); i++)
		if (!strncasecmp(text, qualifiers[i], strlen(qualifiers[i])))
			return strlen(qualifiers[i]);
	return 0;
}

static size_t name_length(const char *text) {
	size_t length = word_length(text);
	for (size_t qualifier; length && (qualifier = spec_qualifier_length(text + length));)
		length += qualifier + word_length(text + length + qualifier);
	return length;
}

static int take_text(struct parser *parser, size_t (*measure)(const char *), const char *what,
                     char word[NAME_LENGTH_MAX + 1]) {
	parser->at += strspn(parser->at, BLANKS);
	size_t length = measure(parser->at);
	if (!length || length > NAME_LENGTH_MAX)
		return expected(parser, length ? "a word of at most 255 characters" : what);
	memcpy(word, parser->at, length);
	word[length] = '\0';
	parser->at += length;
	return 0;
}

static int take_mode(struct parser *parser, Cpcd__Mode *mode) {
	char word[NAME_LENGTH_MAX + 1];
	int r = take_text(parser, word_length, "a mode (u, k or uk)", word);
	if (r < 0)
		return r;
	if (word[strspn(word, "uk")])
		return refuse(parser->refusal, BAD_SPEC,
		              "':%s' in '%.200s' is not a mode: write :u for user mode, :k for kernel mode, or :uk. "
		              "cpcd takes no other modifiers, and does not count tracepoints",
		              word, parser->spec);
	*mode = (strchr(word, 'u') ? CPCD__MODE__MODE_USER : 0) | (strchr(word, 'k') ? CPCD__MODE__MODE_KERNEL : 0);
	return 0;
}

static int take_term(struct parser *parser, Cpcd__Request *request) {
	char name[NAME_LENGTH_MAX + 1], number[NAME_LENGTH_MAX + 1];
	uint64_t value = 1;
	int r = take_text(parser, name_length, "an attribute or an event", name);
	if (r < 0)
		return r;
	bool bare = !take(parser, '=');
	if (!bare && (r = take_text(parser, word_length, "a number", number)) < 0)
		return r;
	if (!bare && parse_u64(number, &value) < 0)
		return refuse(parser->refusal, BAD_SPEC,
		              "'%s' is not a value for %s: write a decimal number, or a hexadecimal one after 0x, "
		              "of at most 64 bits",
		              number, name);
	if (request->n_attributes == REQUEST_ATTRIBUTES_MAX)
		return refuse(parser->refusal, BAD_SPEC, "a request takes at most %d attributes", REQUEST_ATTRIBUTES_MAX);
	Cpcd__Attribute *attribute = request_add_attribute(request, name, value);
	if (!attribute)
		return refuse_no_memory(parser->refusal);
	attribute->bare = bare;
	return 0;
}

static int take_terms(struct parser *parser, Cpcd__Request *request) {
	if (take(parser, '/'))
		return 0;
	do {
		int r = take_term(parser, request);
		if (r < 0)
			return r;
	} while (take(parser, ','));
	return take(parser, '/') ? 0 : expected(parser, "',' or the closing '/'");
}

static int take_request(struct parser *parser) {
	char name[NAME_LENGTH_MAX + 1];
	int r = take_text(parser, name_length, "the name of an event", name);
	if (r < 0)
		return r;
	if (parser->set->n_requests == SET_REQUESTS_MAX)
		return refuse(parser->refusal, BAD_SPEC, "a set holds at most %d requests; split it", SET_REQUESTS_MAX);
	const char *start = parser->at - strlen(name);
	bool has_terms = take(parser, '/');
	Cpcd__Request *request = set_add_request(parser->set, has_terms ? name : "", has_terms ? "" : name, "");
	if (!request)
		return refuse_no_memory(parser->refusal);
	if (has_terms && (r = take_terms(parser, request)) < 0)
		return r;
	if ((take(parser, ':') || is_name_character(*parser->at)) && (r = take_mode(parser, &request->mode)) < 0)
		return r;
	return replace_text(&request->text, start, (size_t)(parser->at - start)) ? 0 : refuse_no_memory(parser->refusal);
}

static int take_group(struct parser *parser) {
	size_t first = parser->set->n_requests;
	Cpcd__Mode mode = CPCD__MODE__MODE_DEFAULT;
	int r;
	do {
		if ((r = take_request(parser)) < 0)
			return r;
	} while (take(parser, ','));
	if (!take(parser, '}'))
		return expected(parser, "',' or '}'");
	if (take(parser, ':') && (r = take_mode(parser, &mode)) < 0)
		return r;
	parser->n_groups++;
	for (size_t i = first; i < parser->set->n_requests; i++) {
		parser->set->requests[i]->group = parser->n_groups;
		parser->set->requests[i]->mode |= mode;
	}
	return 0;
}

int spec_parse(const char *spec, Cpcd__Set **out, struct refusal *refusal) {
	struct parser parser = {.spec = spec, .at = spec, .set = set_new(), .refusal = refusal};
	if (!parser.set)
		return refuse_no_memory(refusal);
	int r;
	do
		r = take(&parser, '{') ? take_group(&parser) : take_request(&parser);
	while (r == 0 && take(&parser, ','));
	if (r == 0 && !take(&parser, '\0'))
		r = expected(&parser, "','");
	if (r < 0) {
		set_free(parser.set);
		return r;
	}
	*out = parser.set;
	return 0;
}
