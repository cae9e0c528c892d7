/* From a client's request to the event that it names and the PMUs that count it. */
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/events/catalog.h"
#include "pcbe/events/fields.h"
#include "pcbe/events/layers.h"
#include "pcbe/events/sources/sysfs.h"
#include "pcbe/events/units.h"

struct resolver {
	const struct catalog *catalog;
	struct query query;
	char listed_name[NAME_SIZE]; /* holds the parts of "msr/tsc/" */
	bool may_name_pmu;           /* the query's name stood before a slash */
	struct resolution *out;
	const struct event *event; /* the first that was encoded */
	enum layer layer;          /* where it was found; N_LAYERS for a raw code */
	struct refusal *refusal;
};

static const struct pmu *first_pmu(const struct catalog *catalog, const char *unit) {
	for (size_t i = 0; i < catalog->pmus->n_pmus; i++)
		if (unit_has_pmu(unit, catalog->pmus->pmus[i]))
			return catalog->pmus->pmus[i];
	return NULL;
}

static int refuse_absent_pmu(const struct resolver *resolver, const char *unit) {
	enum pmu_kind kind;
	char subject[128] = "";
	if (resolver->query.name)
		snprintf(subject, sizeof(subject), "'%.96s' cannot be counted: ", resolver->query.name);
	if (unit_kind(unit, &kind) && kind == PMU_CORE && !count_core_pmus(resolver->catalog->pmus))
		return refuse(resolver->refusal, NOT_SUPPORTED,
		              "%sthis machine has no hardware counters, as is usual in a virtual machine; count software "
		              "events such as task-clock and page-faults, or see 'cpcctl info'",
		              subject);
	return refuse(resolver->refusal, NOT_SUPPORTED,
	              "%sthere is no %.64s PMU here; 'cpcctl info' shows the PMUs that there are", subject, unit);
}

static int refuse_unknown(const struct resolver *resolver) {
	const struct catalog *catalog = resolver->catalog;
	const char *name = resolver->query.name, *unit = resolver->query.unit;
	const struct name_parts *parts = &resolver->query.parts;
	int r = parts->pfm.n_umasks ? name_parts_explain(catalog, parts, resolver->refusal) : 0;
	if (r < 0)
		return r;
	char revisions[160];
	if (legacy_other_revisions(&catalog->processor, name, revisions, sizeof(revisions)))
		return refuse(resolver->refusal, INVALID_EVENT,
		              "'%s' is an event of another revision (%s), not of %s; 'cpcctl list' shows this one's", name,
		              revisions, catalog->processor.id);
	if (topdown_knows(name) && count_core_pmus(catalog->pmus))
		return refuse(
			resolver->refusal, INVALID_EVENT, "the %s PMU of %s has no '%s' here: %s", unit ? unit : "core",
			catalog->processor.id, name,
			kernel_drives(first_pmu(catalog, CORE_UNIT))
				? "only some of Intel's cores have it, and a hypervisor may hide it; see 'cpcctl list topdown'"
				: "only some of Intel's cores have it, and those before Ice Lake only through the kernel's "
				  "driver; see 'cpcctl list topdown', or use the perf back end");
	const char *nearest = catalog_nearest(catalog, name);
	if (aliases_know(name) || (!nearest && !strncasecmp(name, "PAPI_", 5)))
		return refuse(resolver->refusal, INVALID_EVENT,
		              "'%.96s' stands for no event of %s; 'cpcctl list' shows the names that do", name,
		              catalog->processor.id);
	char place[80] = "";
	if (unit)
		snprintf(place, sizeof(place), " on the %.64s PMU", unit);
	if (nearest)
		return refuse(resolver->refusal, INVALID_EVENT, "there is no event '%.96s'%s; did you mean '%s'?", name, place,
		              nearest);
	if (isdigit((unsigned char)name[tolower((unsigned char)name[0]) == 'r']))
		return refuse(resolver->refusal, INVALID_EVENT,
		              "'%.96s' is neither an event nor a raw code; write r and at most 16 hexadecimal digits, with "
		              "nothing after them",
		              name);
	if (resolver->may_name_pmu)
		return refuse(resolver->refusal, INVALID_EVENT,
		              "there is no %.96s PMU here, and no event of that name; 'cpcctl info' shows the PMUs, and "
		              "'cpcctl list' the events",
		              name);
	const char *hint = !count_core_pmus(catalog->pmus) ? " (this machine has no hardware counters)"
	                   : !catalog_layer(catalog, LAYER_TABLE)->n_events
	                       ? " (no event table is installed for this processor: see 'cpcctl info')"
	                       : "";
	return refuse(resolver->refusal, INVALID_EVENT, "there is no event '%.96s'%s%s; 'cpcctl list' shows the names",
	              name, place, hint);
}

/* A listing's "msr/tsc/" may come back whole as the event. */
static void split_listed_name(struct resolver *resolver) {
	const char *name = resolver->query.name;
	size_t length = strlen(name), unit_length = strcspn(name, "/");
	if (unit_length + 2 >= length || name[length - 1] != '/')
		return;
	memcpy(resolver->listed_name, name, length);
	resolver->listed_name[unit_length] = resolver->listed_name[length - 1] = '\0';
	resolver->query.unit = resolver->listed_name;
	resolver->query.name = resolver->listed_name + unit_length + 1;
}

/* Without loading libpfm4. */
static bool is_known_name(const struct catalog *catalog, const char *name) {
	const struct event_name *names;
	for (enum layer layer = 0; layer < LAYER_LIBPFM; layer++)
		if (event_list_find(catalog_layer(catalog, layer), name, &names))
			return true;
	return false;
}

static int take_names(struct resolver *resolver, const Cpcd__Request *request) {
	struct query *query = &resolver->query;
	query->unit = request->pmu && *request->pmu ? request->pmu : NULL;
	query->name = request->event && *request->event ? request->event : NULL;
	if ((query->unit && strnlen(query->unit, NAME_SIZE) == NAME_SIZE) ||
	    (query->name && strnlen(query->name, NAME_SIZE) == NAME_SIZE))
		return refuse(resolver->refusal, INVALID_EVENT, "no name is longer than %d characters; see 'cpcctl list'",
		              NAME_SIZE - 1);
	if (query->name)
		split_listed_name(resolver);
	if (!query->unit || first_pmu(resolver->catalog, query->unit))
		return 0;
	if (unit_is_never_opened(query->unit) && !is_known_name(resolver->catalog, query->unit))
		return refuse(resolver->refusal, NOT_SUPPORTED,
		              "cpcd never opens the %.64s PMU, which probes, traces or samples; use perf for that",
		              query->unit);
	enum pmu_kind kind;
	if (query->name || unit_kind(query->unit, &kind))
		return refuse_absent_pmu(resolver, query->unit);
	resolver->may_name_pmu = true;
	query->name = query->unit;
	query->unit = NULL;
	return 0;
}

static bool is_field(const struct resolver *resolver, const char *name) {
	const struct pmu_list *pmus = resolver->catalog->pmus;
	for (size_t i = 0; i < pmus->n_pmus; i++)
		if (unit_has_pmu(resolver->query.unit, pmus->pmus[i]) && field_find(pmus->pmus[i], name))
			return true;
	return false;
}

static int take_attributes(struct resolver *resolver, const Cpcd__Request *request) {
	struct query *query = &resolver->query;
	if (request->n_attributes > REQUEST_ATTRIBUTES_MAX)
		return refuse(resolver->refusal, INVALID_ATTRIBUTE, "a request takes at most %d attributes",
		              REQUEST_ATTRIBUTES_MAX);
	for (size_t i = 0; i < request->n_attributes; i++) {
		const Cpcd__Attribute *attribute = request->attributes[i];
		if (!*attribute->name || strnlen(attribute->name, NAME_SIZE) == NAME_SIZE)
			return refuse(resolver->refusal, INVALID_ATTRIBUTE, "give each attribute a name of 1 to %d characters",
			              NAME_SIZE - 1);
		for (size_t j = 0; j < i; j++)
			if (!strcasecmp(attribute->name, request->attributes[j]->name))
				return refuse(resolver->refusal, INVALID_ATTRIBUTE, "'%.64s' is given twice; keep one",
				              attribute->name);
		if (!strcasecmp(attribute->name, "picnum"))
			query->picnum = attribute;
		else if (!strcmp(attribute->name, ATTRIBUTE_GUEST))
			query->modifiers.guest = attribute->value;
		else if (!strcmp(attribute->name, ATTRIBUTE_HOST))
			query->modifiers.host = attribute->value;
		else if (!strcmp(attribute->name, ATTRIBUTE_WEAK))
			query->modifiers.weak = attribute->value;
		else if (attribute->bare && query->unit && !query->name && !is_field(resolver, attribute->name))
			query->name = attribute->name;
		else
			query->fields[query->n_fields++] = attribute;
	}
	if (!query->name && !(query->unit && query->n_fields))
		return refuse(resolver->refusal, INVALID_EVENT,
		              "the request names no event; give a name such as cycles, or a code such as cpu/event=0xc0/");
	return 0;
}

static int take_name_parts(struct resolver *resolver) {
	struct query *query = &resolver->query;
	struct name_parts *parts = &query->parts;
	int r = name_parts_read(resolver->catalog, query->name, parts, &query->modifiers, resolver->refusal);
	if (r < 0)
		return r;
	query->name = parts->dotted;
	for (const Cpcd__Attribute *setting = parts->settings; setting < parts->settings + parts->n_settings; setting++) {
		for (size_t i = 0; i < query->n_fields; i++)
			if (!strcasecmp(setting->name, query->fields[i]->name))
				return refuse(resolver->refusal, INVALID_ATTRIBUTE, "'%s' is given twice; keep one", setting->name);
		if (setting->value)
			query->fields[query->n_fields++] = setting;
	}
	return 0;
}

static void take_scale(struct resolution *out, const char *scale_unit) {
	char *unit = NULL;
	out->scale = scale_unit ? strtod(scale_unit, &unit) : 1;
	if (!(out->scale > 0 && out->scale < 1e30))
		out->scale = 1;
	snprintf(out->unit, sizeof(out->unit), "%s", unit ? unit + strspn(unit, " ") : "");
}

static int add_encoding(struct resolver *resolver, const struct event *event, const struct pmu *pmu) {
	struct resolution *out = resolver->out;
	const struct pmu *first = out->n_encodings ? out->encodings[0].pmu : NULL;
	if (first && event != resolver->event && !(first->kind == PMU_CORE && pmu->kind == PMU_CORE) &&
	    !units_are_one_family(first->name, pmu->name))
		return refuse(resolver->refusal, INVALID_EVENT, "both %s and %s have an event '%s'; choose, as in %.*s/%s/",
		              first->name, pmu->name, event->name, (int)unit_family_length(first->name), first->name,
		              event->name);
	struct encoding *encoding = ARRAY_APPEND(out->encodings, out->n_encodings);
	if (!encoding)
		return refuse_no_memory(resolver->refusal);
	const struct event *origin;
	int r = catalog_encode(resolver->catalog, &resolver->query, event, pmu, encoding, &origin, resolver->refusal);
	if (r < 0)
		return r;
	if (!first) {
		resolver->event = event;
		out->mode = encoding->mode;
		out->is_weak = resolver->query.modifiers.weak;
		take_scale(out, origin->scale_unit);
	}
	return 0;
}

/* Encodes `event`, or else the current layer's event of the query's name, on each PMU of `unit` that has it. */
static int add_encodings(struct resolver *resolver, const char *unit, const struct event *event) {
	const struct pmu_list *pmus = resolver->catalog->pmus;
	for (size_t i = 0; i < pmus->n_pmus; i++) {
		const struct pmu *pmu = pmus->pmus[i];
		if (unit && !unit_has_pmu(unit, pmu))
			continue;
		const struct event *own =
			event ? event : catalog_find(resolver->catalog, resolver->layer, resolver->query.name, pmu);
		int r = own ? add_encoding(resolver, own, pmu) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

static bool PRINTF_LIKE(2) append(struct resolution *out, const char *format, ...) {
	size_t length = strlen(out->event);
	va_list arguments;
	va_start(arguments, format);
	int added = vsnprintf(out->event + length, sizeof(out->event) - length, format, arguments);
	va_end(arguments);
	return length + (size_t)added < sizeof(out->event);
}

/* The PMU that the canonical name has to give, if any: its length, with the text at *unit. */
static size_t canonical_unit(const struct resolver *resolver, const char **unit) {
	const struct resolution *out = resolver->out;
	const struct pmu *pmu = out->encodings[0].pmu;
	bool named = resolver->event->name[0];
	*unit = pmu->name;
	if (pmu->kind == PMU_CORE) {
		if (out->n_encodings < count_core_pmus(resolver->catalog->pmus))
			return strlen(*unit);
		*unit = CORE_UNIT;
		return named ? 0 : strlen(*unit);
	}
	if (resolver->layer == LAYER_BUILT_IN || (resolver->layer != LAYER_SYSFS && !resolver->query.unit))
		return 0;
	return out->n_encodings > 1 ? unit_family_length(*unit) : strlen(*unit);
}

static int write_canonical_name(const struct resolver *resolver) {
	struct resolution *out = resolver->out;
	const struct query *query = &resolver->query;
	const char *name = resolver->event->name, *unit;
	size_t unit_length = canonical_unit(resolver, &unit);
	bool fits = unit_length ? append(out, "%.*s/%s", (int)unit_length, unit, name) : append(out, "%s", name);
	const char *separator = !unit_length ? "/" : *name ? "," : "";
	for (size_t i = 0; i < query->n_fields; i++, separator = ",") {
		const struct pmu_format *field = field_find(out->encodings[0].pmu, query->fields[i]->name);
		uint64_t value = query->fields[i]->value;
		fits &= append(out, value < 10 ? "%s%s=%" PRIu64 : "%s%s=%#" PRIx64, separator, field->name, value);
	}
	if (query->picnum)
		fits &= append(out, "%spicnum=%" PRIu64, separator, query->picnum->value);
	bool has_slash = unit_length || query->n_fields || query->picnum;
	unsigned sides = out->encodings[0].flags & ENCODING_SIDES;
	fits &= append(out, "%s%s%s",
	               has_slash ? "/"
	               : sides   ? ":"
	                         : "",
	               sides & ENCODING_IN_GUESTS ? "G" : "", sides & ENCODING_IN_HOST ? "H" : "");
	return fits ? 0 : refuse(resolver->refusal, BAD_SPEC, "the request is too long; give fewer attributes");
}

/* perf's r1c2 is a whole select value. A plain number is an event code, as in libcpc. */
static bool parse_raw_code(const char *name, char canonical[32], char terms[32]) {
	uint64_t code;
	char number[NAME_SIZE + 2];
	bool whole = tolower((unsigned char)name[0]) == 'r';
	snprintf(number, sizeof(number), "%s%s", whole && strncasecmp(name + 1, "0x", 2) != 0 ? "0x" : "", name + whole);
	if (parse_u64(number, &code) < 0)
		return false;
	snprintf(canonical, 32, "%s%" PRIx64, whole ? "r" : "0x", code);
	snprintf(terms, 32, "%s=0x%" PRIx64, whole ? "config" : "event", code);
	return true;
}

static int resolve_code(struct resolver *resolver, const char *name, const char *terms) {
	const char *unit = resolver->query.unit ? resolver->query.unit : CORE_UNIT;
	const struct event event = {.name = name, .unit = unit, .terms = terms};
	resolver->layer = N_LAYERS;
	int r = add_encodings(resolver, unit, &event);
	if (r == 0)
		r = resolver->event ? write_canonical_name(resolver) : refuse_absent_pmu(resolver, unit);
	resolver->event = NULL;
	return r;
}

/* A name with libpfm4's PMU, with several unit masks, or with a number for one. Gives 0 and no event if it is none. */
static int resolve_through_libpfm(struct resolver *resolver, bool *has_pmu) {
	const struct catalog *catalog = resolver->catalog;
	const struct query *query = &resolver->query;
	struct event_list list = {0};
	*has_pmu = catalog_layer(catalog, LAYER_LIBPFM)->n_events &&
	           pfm_add_named(&list, &catalog->processor, true, &query->parts.pfm);
	int r = list.out_of_memory ? refuse_no_memory(resolver->refusal) : 0;
	resolver->layer = LAYER_LIBPFM;
	for (size_t i = 0; r == 0 && i < catalog->pmus->n_pmus; i++) {
		const struct pmu *pmu = catalog->pmus->pmus[i];
		for (size_t j = 0; r == 0 && j < list.n_events; j++)
			if (unit_has_pmu(list.events[j].unit, pmu) && (!query->unit || unit_has_pmu(query->unit, pmu)))
				r = add_encoding(resolver, &list.events[j], pmu);
	}
	if (r == 0 && resolver->event)
		r = write_canonical_name(resolver);
	resolver->event = NULL;
	event_list_clear(&list);
	return r;
}

static int resolve_with_libpfm_pmu(struct resolver *resolver) {
	const struct catalog *catalog = resolver->catalog;
	const struct name_parts *parts = &resolver->query.parts;
	bool has_pmu;
	int r = resolve_through_libpfm(resolver, &has_pmu);
	if (r < 0 || resolver->out->n_encodings)
		return r;
	if (!count_core_pmus(catalog->pmus))
		return refuse_absent_pmu(resolver, CORE_UNIT);
	if (!has_pmu)
		return refuse(resolver->refusal, INVALID_EVENT,
		              "libpfm4 has no core PMU '%.64s' for %s, or is not installed; leave out '%.64s::'",
		              parts->pfm.pmu, catalog->processor.id, parts->pfm.pmu);
	return refuse(resolver->refusal, INVALID_EVENT,
	              "libpfm4 has no event '%.96s' with those unit masks on %.64s; 'cpcctl list' shows the names",
	              parts->pfm.event, parts->pfm.pmu);
}

static int resolve_name(struct resolver *resolver) {
	const struct query *query = &resolver->query;
	const struct event *elsewhere = NULL;
	for (resolver->layer = 0; resolver->layer < N_LAYERS; resolver->layer++) {
		const struct event_name *names;
		if (!event_list_find(catalog_layer(resolver->catalog, resolver->layer), query->name, &names))
			continue;
		/* Other PMUs reuse the names of a core's events, which must not become ambiguous when one appears. */
		int r = add_encodings(resolver, query->unit ? query->unit : CORE_UNIT, NULL);
		if (r == 0 && !resolver->event && !query->unit)
			r = add_encodings(resolver, NULL, NULL);
		if (r < 0 || resolver->event)
			return r < 0 ? r : write_canonical_name(resolver);
		elsewhere = elsewhere ? elsewhere : names->event;
	}
	if (!elsewhere) {
		bool has_pmu;
		/* The layer has each event with each of its unit masks, and loading the library takes milliseconds. */
		const struct pfm_name *name = &query->parts.pfm;
		bool is_unlisted = name->n_umasks > 1 || (name->n_umasks && isdigit((unsigned char)*name->umasks[0]));
		int r = is_unlisted ? resolve_through_libpfm(resolver, &has_pmu) : 0;
		return r < 0 || resolver->out->n_encodings ? r : refuse_unknown(resolver);
	}
	if (!query->unit || !first_pmu(resolver->catalog, elsewhere->unit))
		return refuse_absent_pmu(resolver, elsewhere->unit);
	return refuse(resolver->refusal, INVALID_EVENT, "'%s' is an event of the %s PMU, not of %.64s; write %s/%s/",
	              elsewhere->name, elsewhere->unit, query->unit, elsewhere->unit, elsewhere->name);
}

static int resolve(struct resolver *resolver, const Cpcd__Request *request, Cpcd__Mode default_mode) {
	struct query *query = &resolver->query;
	Cpcd__Mode mode = request->mode == CPCD__MODE__MODE_DEFAULT ? default_mode : request->mode;
	if (mode < CPCD__MODE__MODE_USER || mode > CPCD__MODE__MODE_ALL)
		return refuse(resolver->refusal, REQ_INVALID_FLAGS, "%d is not a mode; ask for user mode, kernel mode or both",
		              (int)mode);
	query->modifiers.mode = request->mode;
	query->default_mode = default_mode;
	int r;
	if ((r = take_names(resolver, request)) < 0 || (r = take_attributes(resolver, request)) < 0)
		return r;
	if (query->name && (r = take_name_parts(resolver)) < 0)
		return r;
	if (query->parts.pfm.pmu)
		return resolve_with_libpfm_pmu(resolver);
	char name[32] = "", terms[32] = "";
	/* Some PMUs have an event "read", which is not the raw code 0xead. */
	if (!query->name || (parse_raw_code(query->name, name, terms) && !is_known_name(resolver->catalog, query->name)))
		return resolve_code(resolver, name, terms);
	return resolve_name(resolver);
}

static int resolve_once(const struct catalog *catalog, const Cpcd__Request *request, Cpcd__Mode default_mode,
                        struct resolution *out, struct refusal *refusal) {
	*out = (struct resolution){0};
	struct resolver resolver = {.catalog = catalog, .out = out, .refusal = refusal};
	int r = resolve(&resolver, request, default_mode);
	if (catalog_missed_tables(catalog))
		r = CATALOG_NEEDS_TABLES;
	if (r != 0)
		resolution_clear(out);
	return r;
}

/* A box may be gone, or a new one may be missing from the sum. */
static bool may_be_outdated(const struct catalog *catalog, const struct resolution *resolution) {
	if (!catalog->sysfs || !resolution->n_encodings || resolution->encodings[0].pmu->kind < PMU_L3)
		return false;
	for (size_t i = 0; i < resolution->n_encodings; i++)
		if (sysfs_pmu_is_gone(catalog->sysfs, resolution->encodings[i].pmu))
			return true;
	return sysfs_has_unlisted_pmu(catalog->sysfs, catalog->pmus);
}

int catalog_resolve(const struct catalog *catalog, const Cpcd__Request *request, Cpcd__Mode default_mode,
                    struct resolution *out, struct refusal *refusal) {
	int r = resolve_once(catalog, request, default_mode, out, refusal);
	if (r == CATALOG_NEEDS_TABLES || (r == 0 && !may_be_outdated(catalog, out)) || !catalog_look_again(catalog))
		return r;
	resolution_clear(out);
	return resolve_once(catalog, request, default_mode, out, refusal);
}

int catalog_resolve_listed(const struct catalog *catalog, Cpcd__Event *event, Cpcd__Mode mode, struct resolution *out,
                           struct refusal *refusal) {
	Cpcd__Request request = CPCD__REQUEST__INIT;
	request.event = event->name;
	/* Each core type has an entry of its own. */
	if (!strncmp(event->pmu, "cpu_", strlen("cpu_")))
		request.pmu = event->pmu;
	int r = resolve_once(catalog, &request, mode, out, refusal);
	if (r == 0 && out->encodings) {
		event->pics = out->encodings[0].pics;
		event->cpus_only = (out->encodings[0].flags & ENCODING_PER_DOMAIN) != 0;
	}
	return r;
}

void resolution_clear(struct resolution *resolution) {
	free(resolution->encodings);
	memset(resolution, 0, sizeof(*resolution));
}
