#include "proto/spec.h"

#include <string.h>

#define NAME_LENGTH_MAX 255
#define BLANKS " \t\r\n"
#define MODIFIERS_TAKEN "ukGHWDSpP"
#define MODIFIERS_REFUSED "hIebRX"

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
	struct spec_notes notes;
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

static size_t term_length(const char *text) {
	size_t length = word_length(text);
	for (size_t qualifier; length && (qualifier = spec_qualifier_length(text + length));)
		length += qualifier + word_length(text + length + qualifier);
	return length;
}

/* Wildcards are for tracepoints, which are refused at the bind, one by one. */
static size_t part_length(const char *text) {
	size_t length = 0;
	while (is_name_character(text[length]) || (text[length] && strchr("=*?", text[length])))
		length++;
	return length;
}

static size_t name_length(const char *text) {
	size_t length = word_length(text);
	if (length && !strncmp(text + length, "::", 2) && word_length(text + length + 2))
		length += 2 + word_length(text + length + 2);
	for (size_t part; length && text[length] == ':' && (part = part_length(text + length + 1));)
		length += 1 + part;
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

static bool is_made_of(const char *text, size_t length, const char *letters) {
	return length && strspn(text, letters) >= length;
}

bool spec_are_modifiers(const char *text) {
	return is_made_of(text, strlen(text), MODIFIERS_TAKEN MODIFIERS_REFUSED);
}

int spec_read_modifiers(const char *letters, struct modifiers *modifiers, struct refusal *refusal) {
	static const struct {
		char letter;
		const char *meaning, *remedy;
	} refused[] = {
		{'h', "hypervisor mode", "write :uk, or :H or :G for the host or its guests"},
		{'I', "not while idle", "leave it out; a process or a cgroup is never idle"},
		{'e', "exclusive", "leave it out, or use 'cpcctl stat --passes'. For libpfm4's edge, write :e=1"},
		{'b', "through BPF", "leave it out, since cpcd shares equal counters by itself"},
		{'R', "retirement latency", "it needs sampling, so use perf"},
		{'X', "no regrouping", "leave it out, since cpcd keeps groups as they are written"},
	};
	if (!spec_are_modifiers(letters))
		return refuse(refusal, BAD_SPEC,
		              "':%.40s' is not a mode or a modifier: write :u for user mode, :k for kernel mode, or :uk, "
		              "with any of D, G, H, S, W and p",
		              letters);
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (strchr(letters, refused[i].letter))
			return refuse(refusal, BAD_SPEC, "cpcd does not take the modifier %c (%s): %s", refused[i].letter,
			              refused[i].meaning, refused[i].remedy);
	modifiers->mode |=
		(strchr(letters, 'u') ? CPCD__MODE__MODE_USER : 0) | (strchr(letters, 'k') ? CPCD__MODE__MODE_KERNEL : 0);
	modifiers->guest |= strchr(letters, 'G') != NULL;
	modifiers->host |= strchr(letters, 'H') != NULL;
	modifiers->weak |= strchr(letters, 'W') != NULL;
	return 0;
}

static int add_attribute(struct parser *parser, Cpcd__Request *request, const char *name, uint64_t value, bool bare) {
	if (request->n_attributes == REQUEST_ATTRIBUTES_MAX)
		return refuse(parser->refusal, BAD_SPEC, "a request takes at most %d attributes", REQUEST_ATTRIBUTES_MAX);
	Cpcd__Attribute *attribute = request_add_attribute(request, name, value);
	if (!attribute)
		return refuse_no_memory(parser->refusal);
	attribute->bare = bare;
	return 0;
}

static int add_flag(struct parser *parser, Cpcd__Request *request, const char *name, bool is_set) {
	for (size_t i = 0; i < request->n_attributes; i++)
		is_set &= strcmp(request->attributes[i]->name, name) != 0;
	return is_set ? add_attribute(parser, request, name, 1, false) : 0;
}

/* For the requests from `first` on. */
static int take_modifiers(struct parser *parser, size_t first, char letters[NAME_LENGTH_MAX + 1]) {
	struct modifiers modifiers = {0};
	int r = take_text(parser, word_length, "a mode (u, k or uk)", letters);
	if (r == 0)
		r = spec_read_modifiers(letters, &modifiers, parser->refusal);
	for (size_t i = first; r == 0 && i < parser->set->n_requests; i++) {
		Cpcd__Request *request = parser->set->requests[i];
		request->mode |= modifiers.mode;
		if ((r = add_flag(parser, request, ATTRIBUTE_GUEST, modifiers.guest)) == 0 &&
		    (r = add_flag(parser, request, ATTRIBUTE_HOST, modifiers.host)) == 0)
			r = add_flag(parser, request, ATTRIBUTE_WEAK, modifiers.weak);
	}
	return r;
}

/* With `out` NULL, it is skipped. As in perf, the first of two holds. */
static int take_label(struct parser *parser, char **out) {
	parser->at += strspn(parser->at, BLANKS);
	const char *quote = take(parser, '\'') ? "'" : take(parser, '"') ? "\"" : NULL, *label = parser->at;
	size_t length = strcspn(label, quote ? quote : ",/{}'\"" BLANKS);
	if (!length || length > NAME_LENGTH_MAX)
		return expected(parser, "a name of 1 to 255 characters");
	for (size_t step; parser->at < label + length; parser->at += step)
		if (!(step = utf8_length(parser->at, (size_t)(label + length - parser->at))) ||
		    is_control_character(parser->at, step))
			return expected(parser, "a printable character or the closing quote");
	if (quote && !take(parser, *quote))
		return expected(parser, "the closing quote");
	return !out || *out || (*out = strndup(label, length)) ? 0 : refuse_no_memory(parser->refusal);
}

/* perf's own terms that say how to sample or to report. */
static int check_term(const struct parser *parser, const char *name) {
	static const char *const for_sampling[] = {"freq",      "call-graph",   "stack-size", "max-stack",
	                                           "overwrite", "no-overwrite", "aux-output", "aux-sample-size"};
	for (size_t i = 0; i < ARRAY_SIZE(for_sampling); i++)
		if (!strcmp(name, for_sampling[i]))
			return refuse(parser->refusal, BAD_SPEC, "the term '%s' is for sampling, and cpcd counts; leave it out",
			              name);
	if (!strcmp(name, "percore"))
		return refuse(parser->refusal, BAD_SPEC, "the term 'percore' is not taken; use 'cpcctl stat --per-core'");
	return 0;
}

static int take_term(struct parser *parser, Cpcd__Request *request) {
	char name[NAME_LENGTH_MAX + 1], number[NAME_LENGTH_MAX + 1];
	uint64_t value = 1;
	int r;
	if ((r = take_text(parser, term_length, "an attribute or an event", name)) < 0 ||
	    (r = check_term(parser, name)) < 0)
		return r;
	if (!take(parser, '='))
		return add_attribute(parser, request, name, value, true);
	if (!strcasecmp(name, "name"))
		return take_label(parser, &parser->notes.requests[parser->notes.n_requests - 1].name);
	if (!strcasecmp(name, "metric-id"))
		return take_label(parser, NULL);
	if ((r = take_text(parser, word_length, "a number", number)) < 0)
		return r;
	if (parse_u64(number, &value) < 0)
		return refuse(parser->refusal, BAD_SPEC,
		              "'%s' is not a value for %s: write a decimal number, or a hexadecimal one after 0x, "
		              "of at most 64 bits",
		              number, name);
	/* A sampling period does not change a count. */
	return strcasecmp(name, "period") != 0 ? add_attribute(parser, request, name, value, false) : 0;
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

/* Whether a part of the name is perf's modifiers with a mode among them, or libpfm4's u or k. */
static bool name_has_mode(const char *name) {
	for (const char *part = name; (part = strchr(part, ':'));) {
		size_t length = strcspn(++part, ":=");
		if ((length == 1 && strchr("UK", *part)) ||
		    (is_made_of(part, length, MODIFIERS_TAKEN) && strcspn(part, "uk") < length))
			return true;
	}
	return false;
}

/* A last part that is only a mode is not left to the daemon, so that one of any release takes the request. */
static void leave_mode(struct parser *parser, char *name) {
	char *colon = strrchr(name, ':');
	if (!colon || colon[-1] == ':' || !is_made_of(colon + 1, strlen(colon + 1), "uk"))
		return;
	parser->at -= strlen(colon);
	*colon = '\0';
}

static int take_request(struct parser *parser) {
	char name[NAME_LENGTH_MAX + 1], letters[NAME_LENGTH_MAX + 1];
	int r = take_text(parser, name_length, "the name of an event", name);
	if (r < 0)
		return r;
	size_t index = parser->set->n_requests;
	if (index == SET_REQUESTS_MAX)
		return refuse(parser->refusal, BAD_SPEC, "a set holds at most %d requests; split it", SET_REQUESTS_MAX);
	const char *start = parser->at - strlen(name);
	leave_mode(parser, name);
	bool has_terms = take(parser, '/');
	Cpcd__Request *request = set_add_request(parser->set, has_terms ? name : "", has_terms ? "" : name, "");
	struct spec_note *note = request ? ARRAY_APPEND(parser->notes.requests, parser->notes.n_requests) : NULL;
	if (!note)
		return refuse_no_memory(parser->refusal);
	*note = (struct spec_note){.name_has_mode = name_has_mode(name)};
	if (has_terms && (r = take_terms(parser, request)) < 0)
		return r;
	if ((take(parser, ':') || is_name_character(*parser->at)) && (r = take_modifiers(parser, index, letters)) < 0)
		return r;
	return replace_text(&request->text, start, (size_t)(parser->at - start)) ? 0 : refuse_no_memory(parser->refusal);
}

static int take_group(struct parser *parser) {
	size_t first = parser->set->n_requests;
	char letters[NAME_LENGTH_MAX + 1] = "";
	int r;
	do {
		if ((r = take_request(parser)) < 0)
			return r;
	} while (take(parser, ','));
	if (!take(parser, '}'))
		return expected(parser, "',' or '}'");
	if (take(parser, ':') && (r = take_modifiers(parser, first, letters)) < 0)
		return r;
	parser->n_groups++;
	for (size_t i = first; i < parser->set->n_requests; i++) {
		parser->set->requests[i]->group = parser->n_groups;
		if (*letters && !(parser->notes.requests[i].group_modifiers = strdup(letters)))
			return refuse_no_memory(parser->refusal);
	}
	return 0;
}

/* A group may have a name before its brace, which nothing shows. */
static int take_item(struct parser *parser) {
	parser->at += strspn(parser->at, BLANKS);
	if (parser->at[word_length(parser->at)] != '{')
		return take_request(parser);
	parser->at += word_length(parser->at) + 1;
	return take_group(parser);
}

void spec_notes_clear(struct spec_notes *notes) {
	for (size_t i = 0; i < notes->n_requests; i++) {
		free(notes->requests[i].name);
		free(notes->requests[i].group_modifiers);
	}
	free(notes->requests);
	*notes = (struct spec_notes){0};
}

int spec_parse_with_notes(const char *spec, Cpcd__Set **out, struct spec_notes *notes, struct refusal *refusal) {
	struct parser parser = {.spec = spec, .at = spec, .set = set_new(), .refusal = refusal};
	if (!parser.set)
		return refuse_no_memory(refusal);
	int r;
	do
		r = take_item(&parser);
	while (r == 0 && take(&parser, ','));
	if (r == 0 && !take(&parser, '\0'))
		r = expected(&parser, "','");
	if (r < 0) {
		set_free(parser.set);
		spec_notes_clear(&parser.notes);
		return r;
	}
	*out = parser.set;
	*notes = parser.notes;
	return 0;
}

int spec_parse(const char *spec, Cpcd__Set **out, struct refusal *refusal) {
	struct spec_notes notes = {0};
	int r = spec_parse_with_notes(spec, out, &notes, refusal);
	spec_notes_clear(&notes);
	return r;
}
