/* The parts of a name with colons: libpfm4's PMU, unit masks and settings, and perf's modifiers. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/events/layers.h"

enum effect {
	SETS_FIELD,
	SETS_USER,
	SETS_KERNEL,
	SETS_GUEST,
	SETS_HOST,
	SETS_NOTHING, /* it is for sampling, or a wish */
	IS_REFUSED,   /* unless it is 0 */
};

static const struct setting {
	const char *name;
	enum effect effect;
	bool is_flag;
	const char *field_or_remedy;
} settings[] = {
	{"c", SETS_FIELD, false, "cmask"},
	{"i", SETS_FIELD, true, "inv"},
	{"e", SETS_FIELD, true, "edge"},
	{"t", SETS_FIELD, true, "any"},
	{"intx", SETS_FIELD, true, "in_tx"},
	{"intxcp", SETS_FIELD, true, "in_tx_cp"},
	{"u", SETS_USER, true, NULL},
	{"k", SETS_KERNEL, true, NULL},
	{"g", SETS_GUEST, true, NULL},
	{"mg", SETS_GUEST, true, NULL},
	{"mh", SETS_HOST, true, NULL},
	{"period", SETS_NOTHING, false, NULL},
	{"freq", SETS_NOTHING, false, NULL},
	{"precise", SETS_NOTHING, false, NULL},
	{"pinned", SETS_NOTHING, true, NULL},
	{"h", IS_REFUSED, true, "write :u:k, or :H or :G for the host or its guests"},
	{"excl", IS_REFUSED, true, "leave it out, or use 'cpcctl stat --passes'"},
	{"hw_smpl", IS_REFUSED, true, "it is for sampling, so leave it out"},
	{"ldlat", IS_REFUSED, false, "load latency is measured only while sampling, so use perf mem"},
	{"fe_thres", IS_REFUSED, false, "use one of the events frontend_retired.latency_ge_N"},
};

struct reader {
	const struct catalog *catalog;
	struct name_parts *parts;
	struct modifiers *modifiers;
	unsigned given; /* by index into `settings` */
	bool names_mode;
	struct refusal *refusal;
};

static const struct setting *find_setting(const char *part) {
	size_t length = strcspn(part, "=");
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (strlen(settings[i].name) == length && !strncasecmp(part, settings[i].name, length))
			return &settings[i];
	return NULL;
}

/* As libpfm4 reads it: 010 is octal, and a flag may be y, n, t or f. */
static bool read_value(const struct setting *setting, const char *part, uint64_t *value) {
	const char *text = strchr(part, '=');
	*value = 1;
	if (!text)
		return setting->is_flag;
	text++;
	if (setting->is_flag && *text && !text[1] && strchr("yYtTnNfF", *text)) {
		*value = strchr("yYtT", *text) != NULL;
		return true;
	}
	char *end;
	*value = strtoull(text, &end, 0);
	return isdigit((unsigned char)*text) && !*end && (!setting->is_flag || *value <= 1);
}

static int take_setting(struct reader *reader, const char *part) {
	const struct setting *setting = find_setting(part);
	struct name_parts *parts = reader->parts;
	struct modifiers *modifiers = reader->modifiers;
	uint64_t value;
	if (!setting)
		return refuse(reader->refusal, INVALID_ATTRIBUTE,
		              "':%.64s' is none of libpfm4's settings that cpcd takes (c, i, e, t, u, k, g, intx, intxcp); "
		              "an attribute goes between slashes, as in EVENT/%.64s/",
		              part, part);
	if (!read_value(setting, part, &value))
		return refuse(reader->refusal, INVALID_ATTRIBUTE, "':%.64s' needs %s, as in :%s=1", part,
		              setting->is_flag ? "0 or 1" : "a number", setting->name);
	unsigned bit = 1U << (setting - settings);
	if (reader->given & bit)
		return refuse(reader->refusal, INVALID_ATTRIBUTE, "':%s' is given twice; keep one", setting->name);
	reader->given |= bit;
	if (setting->effect == IS_REFUSED && value)
		return refuse(reader->refusal, NOT_SUPPORTED, "cpcd does not take ':%.64s': %s", part,
		              setting->field_or_remedy);
	if (setting->effect == SETS_FIELD) {
		Cpcd__Attribute *attribute = &parts->settings[parts->n_settings++];
		cpcd__attribute__init(attribute);
		attribute->name = (char *)setting->field_or_remedy;
		attribute->value = value;
	}
	if (setting->effect == SETS_USER || setting->effect == SETS_KERNEL) {
		reader->names_mode = true;
		modifiers->mode |= !value ? 0 : setting->effect == SETS_USER ? CPCD__MODE__MODE_USER : CPCD__MODE__MODE_KERNEL;
	}
	modifiers->guest |= setting->effect == SETS_GUEST && value;
	modifiers->host |= setting->effect == SETS_HOST && value;
	parts->is_libpfm_form = true;
	return 0;
}

static bool is_in_layers(const struct catalog *catalog, const char *name, enum layer end) {
	const struct event_name *names;
	for (enum layer layer = 0; layer < end; layer++)
		if (event_list_find(catalog_layer(catalog, layer), name, &names))
			return true;
	return false;
}

/* Our own names have none, and must not wait for the tables. */
static bool has_umask(const struct reader *reader, const char *part) {
	const char *event = reader->parts->pfm.event;
	char name[2 * NAME_SIZE];
	snprintf(name, sizeof(name), "%s.%s", event, part);
	return !is_in_layers(reader->catalog, event, LAYER_TABLE) && is_in_layers(reader->catalog, name, N_LAYERS);
}

static int take_umask(struct reader *reader, const char *part) {
	struct name_parts *parts = reader->parts;
	if (parts->pfm.n_umasks == ARRAY_SIZE(parts->pfm.umasks))
		return refuse(reader->refusal, INVALID_EVENT, "an event takes at most %zu unit masks; use a raw code",
		              ARRAY_SIZE(parts->pfm.umasks));
	parts->pfm.umasks[parts->pfm.n_umasks++] = part;
	size_t length = strlen(parts->dotted);
	snprintf(parts->dotted + length, sizeof(parts->dotted) - length, ".%s", part);
	parts->is_libpfm_form = true;
	return 0;
}

/* A lone e is "exclusive" to perf, and "edge" to libpfm4. */
static int take_part(struct reader *reader, const char *part, bool is_last) {
	bool is_perfs = spec_are_modifiers(part);
	if (strchr(part, '='))
		return take_setting(reader, part);
	if ((!is_perfs && !find_setting(part)) || has_umask(reader, part))
		return take_umask(reader, part);
	if (!is_perfs || (!strcmp(part, "e") && (reader->parts->is_libpfm_form || !is_last)))
		return take_setting(reader, part);
	return spec_read_modifiers(part, reader->modifiers, reader->refusal);
}

/* libpfm4's two PMUs of portable names stand for our own. */
static void take_portable_name(const struct catalog *catalog, struct name_parts *parts, char *event) {
	bool is_perf = !strcasecmp(parts->pfm.pmu, "perf");
	if (!is_perf && (strcasecmp(parts->pfm.pmu, "ix86arch") != 0 || catalog->processor.lineage != LINEAGE_INTEL))
		return;
	parts->pfm.pmu = NULL;
	if (is_perf && (!strncasecmp(event, "PERF_COUNT_HW_", 14) || !strncasecmp(event, "PERF_COUNT_SW_", 14))) {
		parts->pfm.event = event += strlen("PERF_COUNT_HW_");
		while ((event = strchr(event, '_')))
			*event = '-';
	}
}

int name_parts_read(const struct catalog *catalog, const char *name, struct name_parts *parts,
                    struct modifiers *modifiers, struct refusal *refusal) {
	struct reader reader = {.catalog = catalog, .parts = parts, .modifiers = modifiers, .refusal = refusal};
	snprintf(parts->text, sizeof(parts->text), "%s", name);
	make_dotted(parts->text);
	char *rest = parts->text, *event = strsep(&rest, ":");
	if (rest && *rest == ':') {
		rest++;
		parts->pfm.pmu = event;
		event = strsep(&rest, ":");
		parts->is_libpfm_form = true;
	}
	parts->pfm.event = event;
	if (parts->pfm.pmu)
		take_portable_name(catalog, parts, event);
	memcpy(parts->dotted, parts->pfm.event, strlen(parts->pfm.event) + 1);
	char *dot = parts->pfm.pmu ? strchr(event, '.') : NULL;
	if (dot) {
		*dot = '\0';
		parts->pfm.umasks[parts->pfm.n_umasks++] = dot + 1;
	}
	for (const char *part; (part = strsep(&rest, ":"));) {
		int r = take_part(&reader, part, !rest);
		if (r < 0)
			return r;
	}
	if (reader.names_mode && !modifiers->mode)
		return refuse(refusal, REQ_INVALID_FLAGS, "to libpfm4 that is no mode at all; add :u=1 or :k=1");
	return 0;
}

/* Whether any event is called `event`.SOMETHING. */
static bool has_family(const struct catalog *catalog, const char *event) {
	size_t length = strlen(event);
	for (enum layer layer = 0; layer < N_LAYERS; layer++) {
		const struct event_list *list = catalog_layer(catalog, layer);
		for (size_t i = 0; i < list->n_names; i++)
			if (!strncasecmp(list->names[i].name, event, length) && list->names[i].name[length] == '.')
				return true;
	}
	return false;
}

int name_parts_explain(const struct catalog *catalog, const struct name_parts *parts, struct refusal *refusal) {
	const struct pfm_name *name = &parts->pfm;
	if (has_family(catalog, name->event))
		return name->n_umasks < 2
		           ? 0
		           : refuse(refusal, INVALID_EVENT,
		                    "only libpfm4 knows which unit masks go together, and it does not give these "
		                    "for %s; check them, count them apart, or write cpu/event=N,umask=N/",
		                    catalog->processor.id);
	if (is_in_layers(catalog, name->event, N_LAYERS))
		return refuse(refusal, INVALID_EVENT,
		              "':%.64s' is not a mode, a modifier or a unit mask of '%.96s': write :u for user mode, :k for "
		              "kernel mode, or :uk, with any of D, G, H, S, W and p",
		              name->umasks[0], name->event);
	if (strpbrk(name->event, "ABCDEFGHIJKLMNOPQRSTUVWXYZ."))
		return 0;
	return refuse(
		refusal, NOT_SUPPORTED,
		"'%.96s' is no event here, and cpcd does not count tracepoints or breakpoints; use perf for those, or "
		"see 'cpcctl list'",
		name->event);
}
