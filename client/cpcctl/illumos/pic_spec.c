#include "client/cpcctl/illumos/pic_spec.h"

#include "proto/util/must.h"

#define EVERY_PIC (-1)

/* sys, nouser or an attribute. */
struct setting {
	const char *name;
	int pic;
	uint64_t value;
};

struct parser {
	const struct counters *counters;
	const char *events[PIC_LIMIT];
	uint64_t used;
	uint64_t pinned;
	struct setting *settings;
	size_t n_settings;
};

/* Whether `word` is `stem`, alone or with a decimal number after it. */
static bool has_stem(const char *word, const char *stem, int *pic) {
	if (strncmp(word, stem, strlen(stem)) != 0)
		return false;
	const char *digits = word + strlen(stem);
	*pic = *digits ? (int)min_u64(strtoull(digits, NULL, 10), INT32_MAX) : EVERY_PIC;
	return !digits[strspn(digits, "0123456789")];
}

static const char *find_setting(const struct counters *counters, const char *word, int *pic) {
	if (has_stem(word, "sys", pic))
		return "sys";
	if (has_stem(word, "nouser", pic))
		return "nouser";
	for (size_t i = 0; i < counters->n_attributes; i++)
		if (strcmp(counters->attributes[i], "picnum") != 0 && has_stem(word, counters->attributes[i], pic))
			return counters->attributes[i];
	return NULL;
}

static bool is_mode(const struct setting *setting) {
	return strcmp(setting->name, "sys") == 0 || strcmp(setting->name, "nouser") == 0;
}

static int take_event(struct parser *parser, const char *event, int pic) {
	unsigned n_pics = parser->counters->bank.n_pics;
	const struct listed_event *listed = counters_find_event(parser->counters, event);
	uint64_t code;
	if (!listed && !(parse_c_integer(event, &code) && code))
		return fault(EINVAL, 0, "'%.100s' is not an event here, nor a code above 0; -h lists the events", event);
	/* A code can mean another event on another PIC. */
	bool pins = pic != EVERY_PIC || !listed;
	if (pic == EVERY_PIC) {
		unsigned above = parser->used ? highest_bit(parser->used) + 1 : 0;
		pic = (int)next_bit(listed ? listed->pics : low_bits(n_pics), above);
		if (pic == PIC_LIMIT)
			return fault(EINVAL, 0, "no counter is left for '%.100s'; write it earlier, or in another -c", event);
	}
	if (pic >= (int)n_pics || pic >= PIC_LIMIT)
		return fault(EINVAL, 0, "there is no pic%d; the counters are pic0 to pic%u", pic, n_pics - 1);
	if (parser->used & BIT(pic))
		return fault(EINVAL, 0, "pic%d has two events; give the second another counter", pic);
	parser->events[pic] = event;
	parser->used |= BIT(pic);
	parser->pinned |= pins ? BIT(pic) : 0;
	return 0;
}

static int take_token(struct parser *parser, char *token) {
	char *value = token;
	const char *word = strsep(&value, "=");
	struct setting setting = {.value = 1};
	if (has_stem(word, "pic", &setting.pic) && setting.pic != EVERY_PIC)
		return value ? take_event(parser, value, setting.pic) : fault(EINVAL, 0, "%s needs an event, after '='", word);
	if (!(setting.name = find_setting(parser->counters, word, &setting.pic)))
		return value ? fault(EINVAL, 0, "'%.100s' is not an attribute here; -h lists the attributes", word)
		             : take_event(parser, word, EVERY_PIC);
	if (value && !is_mode(&setting) && !parse_c_integer(value, &setting.value))
		return fault(EINVAL, 0, "'%.100s' is not a value for %s; give a whole number", value, word);
	*APPEND(parser->settings, parser->n_settings) = setting;
	return 0;
}

static int check_settings(const struct parser *parser) {
	if (!parser->used)
		return fault(EINVAL, 0, "it names no event; -h lists the events");
	for (size_t i = 0; i < parser->n_settings; i++) {
		const struct setting *setting = &parser->settings[i];
		if (setting->pic != EVERY_PIC && (setting->pic >= PIC_LIMIT || !(parser->used & BIT(setting->pic))))
			return fault(EINVAL, 0, "%s%d is for pic%d, which has no event", setting->name, setting->pic, setting->pic);
	}
	return 0;
}

static int add_request(const struct parser *parser, unsigned pic, struct requests *requests) {
	const struct listed_event *listed = counters_find_event(parser->counters, parser->events[pic]);
	cpc_attr_t *attrs = NULL;
	size_t n_attrs = 0;
	uint_t flags = CPC_COUNT_USER;
	/* A PIC's own settings come last, and so prevail. Software events have no attributes to share. */
	const int scopes[] = {EVERY_PIC, (int)pic};
	for (size_t scope = 0; scope < ARRAY_SIZE(scopes); scope++) {
		for (size_t i = 0; i < parser->n_settings; i++) {
			const struct setting *setting = &parser->settings[i];
			if (setting->pic != scopes[scope])
				continue;
			if (is_mode(setting))
				flags = strcmp(setting->name, "sys") == 0 ? flags | CPC_COUNT_SYSTEM : flags & ~(uint_t)CPC_COUNT_USER;
			else if (setting->pic != EVERY_PIC || !listed || listed->on_core)
				*APPEND(attrs, n_attrs) = (cpc_attr_t){(char *)setting->name, setting->value};
		}
	}
	if (parser->pinned & BIT(pic))
		*APPEND(attrs, n_attrs) = (cpc_attr_t){"picnum", pic};
	int r = requests_add(requests, parser->counters, parser->events[pic], 0, flags, n_attrs, attrs);
	free(attrs);
	return r < 0 ? r : 0;
}

int pic_spec_parse(const char *spec, const struct counters *counters, struct requests *requests, uint64_t *pics) {
	struct parser parser = {.counters = counters};
	char *copy = must(strdup(spec));
	int r = 0;
	for (char *rest = copy; r == 0 && rest && *rest;)
		r = take_token(&parser, strsep(&rest, ","));
	if (r == 0)
		r = check_settings(&parser);
	FOR_EACH_BIT (pic, parser.used)
		if (r == 0)
			r = add_request(&parser, pic, requests);
	*pics = parser.used;
	free(parser.settings);
	free(copy);
	return r;
}
