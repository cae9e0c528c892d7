/* One event on one PMU: from its definition and a request's attributes to a complete, checked encoding. */
#include <inttypes.h>
#include <string.h>

#include "pcbe/events/catalog.h"
#include "pcbe/events/fields.h"
#include "pcbe/events/layers.h"
#include "pcbe/events/units.h"
#include "pcbe/models/models.h"

/* Where a generic event names its core type (PERF_PMU_TYPE_SHIFT). */
#define GENERIC_PMU_SHIFT 32
/* Intel cores that have this many general PICs with SMT off have half with it on. */
#define PICS_WITH_SMT_OFF 8

struct draft {
	const struct catalog *catalog;
	const struct query *query;
	struct encoding *encoding;
	const struct event *origin; /* the event whose terms were used */
	bool left_to_kernel;        /* a generic event, whose config is not a select value */
	struct refusal *refusal;
};

static int apply_event(struct draft *draft, const struct event *event);

static int apply_terms(struct draft *draft, const struct event *event) {
	const struct pmu *pmu = draft->encoding->pmu;
	if (event->obstacle)
		return refuse(draft->refusal, NOT_SUPPORTED, "'%s' cannot be counted: %s", event->name, event->obstacle);
	if (event->flags & EVENT_NEEDS_PEBS && pmu->model)
		return refuse(draft->refusal, NOT_SUPPORTED,
		              "'%s' needs PEBS, which only the kernel can set up; use the perf back end", event->name);
	draft->origin = event;
	if (pmu->model) {
		bool smt_off = event->pics_smt_off && count_bits(pmu->pics & GENERAL_PICS) >= PICS_WITH_SMT_OFF;
		draft->encoding->pics = smt_off ? event->pics_smt_off : event->pics;
	}
	return fields_set_terms(draft->encoding, event->terms, draft->refusal);
}

/* A candidate is terms, or a name and then perhaps terms. Gives 1 if the layers up to `last` lack the name. */
static int apply_candidate(struct draft *draft, const char *candidate, enum layer last) {
	char name[96];
	const char *terms = candidate;
	next_word(&terms, ",", name, sizeof(name));
	if (strchr(name, '='))
		return fields_set_terms(draft->encoding, candidate, draft->refusal);
	for (enum layer layer = 0; layer <= last; layer++) {
		const struct event *event = catalog_find(draft->catalog, layer, name, draft->encoding->pmu);
		if (!event || event->form == EVENT_ALIAS)
			continue;
		int r = apply_event(draft, event);
		return r < 0 ? r : fields_set_terms(draft->encoding, terms, draft->refusal);
	}
	return 1;
}

static int apply_alias(struct draft *draft, const struct event *alias) {
	draft->encoding->pics = draft->encoding->pmu->model ? alias->pics : 0;
	const struct encoding blank = *draft->encoding;
	int r = refuse(draft->refusal, NOT_SUPPORTED,
	               "'%s' stands for an event that is not known on the %s PMU of %s (it tried: %s); "
	               "'cpcctl list' shows those that are",
	               alias->name, blank.pmu->name, draft->catalog->processor.id, alias->terms);
	/* libpfm4 is loaded only if no candidate does without it. */
	for (enum layer last = LAYER_SYSFS; last <= LAYER_LIBPFM; last++) {
		char candidate[128];
		for (const char *rest = alias->terms; next_word(&rest, " ", candidate, sizeof(candidate));) {
			*draft->encoding = blank;
			draft->origin = alias;
			int outcome = apply_candidate(draft, candidate, last);
			if (outcome == 0)
				return 0;
			r = outcome < 0 ? outcome : r;
		}
	}
	return r;
}

/* The same event by its select value: among our aliases or the kernel's. */
static const struct event *find_spelled_out(const struct draft *draft, const struct event *generic) {
	const struct pmu *pmu = draft->encoding->pmu;
	const struct event *event = catalog_find(draft->catalog, LAYER_SYSFS, generic->name, pmu);
	char synonym[64];
	for (const char *rest = generic->synonyms; !event && next_word(&rest, " ", synonym, sizeof(synonym));)
		event = catalog_find(draft->catalog, LAYER_SYSFS, synonym, pmu);
	return event ? event : catalog_find(draft->catalog, LAYER_ALIAS, generic->name, pmu);
}

/* Arm's driver in Linux 6.1 refuses a generic event that names a core type. These are what it would count. */
static const struct event *find_on_arm_core_type(const struct draft *draft, const struct event *generic) {
	static const char *const names[PERF_COUNT_HW_MAX][2] = {
		[PERF_COUNT_HW_CPU_CYCLES] = {"cpu_cycles"},
		[PERF_COUNT_HW_INSTRUCTIONS] = {"inst_retired"},
		[PERF_COUNT_HW_CACHE_REFERENCES] = {"l1d_cache"},
		[PERF_COUNT_HW_CACHE_MISSES] = {"l1d_cache_refill"},
		[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = {"br_retired", "pc_write_retired"},
		[PERF_COUNT_HW_BRANCH_MISSES] = {"br_mis_pred_retired", "br_mis_pred"},
		[PERF_COUNT_HW_BUS_CYCLES] = {"bus_cycles"},
		[PERF_COUNT_HW_STALLED_CYCLES_FRONTEND] = {"stall_frontend"},
		[PERF_COUNT_HW_STALLED_CYCLES_BACKEND] = {"stall_backend"},
	};
	if (generic->generic_type != PERF_TYPE_HARDWARE || count_core_pmus(draft->catalog->pmus) < 2)
		return NULL;
	const char *const *candidates = names[generic->generic_config];
	const struct event *event = NULL;
	for (size_t i = 0; !event && i < ARRAY_SIZE(names[0]) && candidates[i]; i++)
		event = catalog_find(draft->catalog, LAYER_SYSFS, candidates[i], draft->encoding->pmu);
	return event;
}

static int apply_generic(struct draft *draft, const struct event *event) {
	struct encoding *encoding = draft->encoding;
	const struct pmu *pmu = encoding->pmu;
	if (pmu->model && event->generic_type == PERF_TYPE_HARDWARE &&
	    model_generic_event(pmu, event->generic_config, &encoding->config[0]))
		return 0;
	const struct event *on_arm = find_on_arm_core_type(draft, event);
	if (on_arm)
		return apply_event(draft, on_arm);
	if (kernel_drives(pmu) && !draft->query->n_fields) {
		draft->left_to_kernel = true;
		encoding->perf_type = event->generic_type;
		encoding->config[0] = event->generic_config;
		if (count_core_pmus(draft->catalog->pmus) > 1)
			encoding->config[0] |= (uint64_t)pmu->perf_type << GENERIC_PMU_SHIFT;
		return 0;
	}
	const struct event *spelled_out = find_spelled_out(draft, event);
	if (spelled_out)
		return apply_event(draft, spelled_out);
	if (kernel_drives(pmu))
		return refuse(draft->refusal, INVALID_ATTRIBUTE,
		              "'%s' takes no attributes here, since only the kernel knows its code; use the processor's own "
		              "name for the event",
		              event->name);
	return refuse(draft->refusal, NOT_SUPPORTED,
	              "no event of the %s PMU of %s is known to count '%s'; 'cpcctl list' shows the events that it has",
	              pmu->name, draft->catalog->processor.id, event->name);
}

static int apply_event(struct draft *draft, const struct event *event) {
	switch (event->form) {
	case EVENT_GENERIC:
		return apply_generic(draft, event);
	case EVENT_ALIAS:
		return apply_alias(draft, event);
	default:
		return apply_terms(draft, event);
	}
}

/* Some events leave a field for the user: the plain off-core event, and a kernel alias with "name=?". */
static int check_open_fields(const struct draft *draft) {
	if (!strncmp(draft->origin->name, "offcore_response", strlen("offcore_response")) && !draft->encoding->config[1])
		return refuse(draft->refusal, INVALID_ATTRIBUTE, "'%s' counts nothing without a filter; add offcore_rsp=N",
		              draft->origin->name);
	char term[128];
	for (const char *rest = draft->origin->terms; next_word(&rest, ",", term, sizeof(term));) {
		char *mark = strstr(term, "=?");
		if (!mark)
			continue;
		*mark = '\0';
		bool given = false;
		for (size_t i = 0; i < draft->query->n_fields; i++)
			given |= !strcasecmp(draft->query->fields[i]->name, term);
		if (!given)
			return refuse(draft->refusal, INVALID_ATTRIBUTE, "'%s' needs a value for %s; add %s=N", draft->origin->name,
			              term, term);
	}
	return 0;
}

static int check_umask(const struct draft *draft) {
	const struct event *event = draft->origin;
	const struct pmu_format *field = pmu_find_format(draft->encoding->pmu, "umask");
	if (!field || !(event->flags & EVENT_LIMITS_UMASK))
		return 0;
	uint64_t umask = field_get(draft->encoding, field);
	if (umask && !event->valid_umask)
		return refuse(draft->refusal, ATTRIBUTE_OUT_OF_RANGE, "'%s' has no unit mask; leave out umask=%#" PRIx64,
		              event->name, umask);
	if (umask & ~(uint64_t)event->valid_umask)
		return refuse(draft->refusal, ATTRIBUTE_OUT_OF_RANGE,
		              "umask=%#" PRIx64 " sets a reserved bit of '%s'; use only the bits of %#x", umask, event->name,
		              event->valid_umask);
	if (!umask && event->valid_umask)
		return refuse(draft->refusal, ATTRIBUTE_OUT_OF_RANGE, "'%s' counts nothing with umask=0; use bits of %#x",
		              event->name, event->valid_umask);
	return 0;
}

/* As in libpfm4, a setting may not undo a part of the event's definition. */
static int check_settings(const struct draft *draft, const struct event *event) {
	const struct name_parts *parts = &draft->query->parts;
	for (size_t i = 0; i < parts->n_settings && !draft->left_to_kernel; i++) {
		const Cpcd__Attribute *setting = &parts->settings[i];
		const struct pmu_format *field = field_find(draft->encoding->pmu, setting->name);
		uint64_t own = field ? field_get(draft->encoding, field) : 0;
		if (own && own != setting->value)
			return refuse(draft->refusal, INVALID_ATTRIBUTE,
			              "'%s' has %s=%" PRIu64 " already; to replace that, write %s/%s=%" PRIu64 "/", event->name,
			              field->name, own, event->name, field->name, setting->value);
	}
	return 0;
}

static int check_edge_setting(const struct draft *draft) {
	const struct name_parts *parts = &draft->query->parts;
	if (draft->catalog->processor.lineage != LINEAGE_INTEL || draft->encoding->config[0] & SELECT_CMASK)
		return 0;
	for (size_t i = 0; i < parts->n_settings; i++)
		if (parts->settings[i].value && !strcmp(parts->settings[i].name, "edge"))
			return refuse(draft->refusal, INVALID_ATTRIBUTE, "on Intel, :e needs a threshold; add :c=1");
	return 0;
}

static int apply_attributes(struct draft *draft, const struct event *event) {
	const struct query *query = draft->query;
	if (query->n_fields && event->flags & EVENT_TAKES_NO_FIELDS)
		return refuse(draft->refusal, ATTRIBUTE_OUT_OF_RANGE,
		              "'%s' is a generic name, and takes no attributes; use the processor's own name for the event",
		              event->name);
	int r = check_settings(draft, event);
	for (size_t i = 0; r == 0 && i < query->n_fields; i++)
		r = field_set(draft->encoding, query->fields[i]->name, query->fields[i]->value, draft->refusal);
	if (r < 0 || (r = check_edge_setting(draft)) < 0 || (r = check_open_fields(draft)) < 0)
		return r;
	return check_umask(draft);
}

/* libpfm4 prints a select value with its control bits. One mode bit alone chooses the mode, unless a modifier does. */
static void take_control_bits(const struct draft *draft) {
	struct encoding *encoding = draft->encoding;
	if (encoding->pmu->kind != PMU_CORE || !(draft->catalog->processor.lineage & (ANY_P6 | LINEAGE_INTEL | ANY_AMD)))
		return;
	uint64_t bits = encoding->config[0] & SELECT_CONTROL & ~pmu_format_bits(encoding->pmu, 0);
	uint64_t mode_bits = bits & (SELECT_USER | SELECT_KERNEL);
	encoding->config[0] &= ~bits;
	if (!draft->query->modifiers.mode && count_bits(mode_bits) == 1)
		encoding->mode = mode_bits == SELECT_USER ? CPCD__MODE__MODE_USER : CPCD__MODE__MODE_KERNEL;
}

/* The kernel takes :G and :H for any event, but most drivers then count as if they were not there. */
static int mark_sides(const struct draft *draft) {
	const struct modifiers *modifiers = &draft->query->modifiers;
	const struct pmu *pmu = draft->encoding->pmu;
	unsigned sides = (modifiers->guest ? ENCODING_IN_GUESTS : 0) | (modifiers->host ? ENCODING_IN_HOST : 0);
	unsigned able = LINEAGE_INTEL | LINEAGE_10H | LINEAGE_BEFORE_ZEN | ANY_ZEN | LINEAGE_ARM;
	if (pmu->kind == PMU_CORE && kernel_drives(pmu) && draft->catalog->processor.lineage & able &&
	    !(draft->encoding->flags & ENCODING_PER_DOMAIN)) {
		draft->encoding->flags |= sides;
		return 0;
	}
	if (!sides || sides == ENCODING_SIDES || (pmu->kind == PMU_SOFTWARE && modifiers->host))
		return 0;
	return refuse(draft->refusal, NOT_SUPPORTED, "the %s PMU cannot tell guests from their host%s; leave out :%c",
	              pmu->name, pmu->kind == PMU_CORE && pmu->model ? " on the msr back end" : "",
	              modifiers->guest ? 'G' : 'H');
}

static int complete_software(struct encoding *encoding, struct refusal *refusal) {
	bool modeless;
	if (!generic_software_event(encoding->config[0], &modeless) || encoding->config[1] || encoding->config[2])
		return refuse(refusal, INVALID_EVENT,
		              "that is not a software event that cpcd counts; see 'cpcctl list software'");
	encoding->flags |= modeless ? ENCODING_MODELESS : 0;
	return 0;
}

/* From the final bits, so that a raw code needs the same grants as a name. */
static void mark_scope(const struct draft *draft) {
	struct encoding *encoding = draft->encoding;
	const struct pmu *pmu = encoding->pmu;
	const struct pmu_format *any_thread = pmu_find_format(pmu, "any");
	if (pmu->kind == PMU_THREAD)
		encoding->flags |= ENCODING_MODELESS;
	else if (pmu->kind == PMU_OTHER && !pmu->domain_cpu)
		encoding->flags |= ENCODING_MODELESS | ENCODING_WIDE;
	else if (pmu->kind != PMU_CORE)
		encoding->flags |= ENCODING_MODELESS | ENCODING_WIDE | ENCODING_PER_DOMAIN;
	else if (!pmu->model && processor_counts_northbridge(&draft->catalog->processor, encoding->config[0]))
		encoding->flags |= ENCODING_WIDE | ENCODING_PER_DOMAIN;
	else if (any_thread && field_get(encoding, any_thread))
		encoding->flags |= ENCODING_WIDE;
}

static void mark_topdown(const struct draft *draft) {
	struct encoding *encoding = draft->encoding;
	if (encoding->pmu->kind != PMU_CORE || draft->catalog->processor.lineage != LINEAGE_INTEL)
		return;
	if (select_is_slots(encoding->config[0]))
		encoding->flags |= ENCODING_SLOTS;
	else if (select_is_metric(encoding->config[0]))
		encoding->flags |= ENCODING_NEEDS_SLOTS;
}

static int complete(const struct draft *draft) {
	struct encoding *encoding = draft->encoding;
	if (encoding->pmu->kind == PMU_SOFTWARE)
		return complete_software(encoding, draft->refusal);
	if (draft->left_to_kernel)
		return 0;
	take_control_bits(draft);
	/* Some drivers, such as i915, name events with bits that lie in none of their formats. */
	bool is_kernels_own =
		encoding->pmu->kind == PMU_OTHER && draft->origin->flags & EVENT_FROM_KERNEL && !draft->query->n_fields;
	int r = is_kernels_own ? 0 : fields_check(encoding, draft->refusal);
	if (r == 0 && encoding->pmu->model)
		r = model_complete(encoding, draft->refusal);
	if (r < 0)
		return r;
	if (draft->origin->flags & EVENT_FIRST_EXTRA_ONLY)
		encoding->extras &= ~encoding->extras + 1;
	mark_scope(draft);
	mark_topdown(draft);
	return catalog_check_implemented(draft->catalog, encoding, draft->refusal);
}

static int pin_to_pic(struct encoding *encoding, uint64_t pic, struct refusal *refusal) {
	const struct pmu *pmu = encoding->pmu;
	if (!pmu->model)
		return refuse(refusal, INVALID_ATTRIBUTE,
		              "picnum works only on the msr back end: the kernel places the events of the %s PMU itself; "
		              "leave it out",
		              pmu->name);
	if (pic >= PIC_LIMIT || !(pmu->pics & BIT(pic)))
		return refuse(refusal, INVALID_PICNUM, "the %s PMU has no PIC %" PRIu64 "; it has %u general PICs, from 0%s",
		              pmu->name, pic, count_bits(pmu->pics & GENERAL_PICS),
		              pmu->pics & ~GENERAL_PICS ? ", and fixed PICs from 32" : "");
	if (!(encoding->pics & BIT(pic))) {
		struct cpu_list capable = {.words = {encoding->pics}};
		char *numbers = cpu_list_format(&capable);
		int r = refuse(refusal, PIC_NOT_CAPABLE, "PIC %" PRIu64 " cannot count this event; leave picnum out, or use %s",
		               pic, numbers ? numbers : "another");
		free(numbers);
		return r;
	}
	encoding->pics = BIT(pic);
	return 0;
}

int catalog_encode(const struct catalog *catalog, const struct query *query, const struct event *event,
                   const struct pmu *pmu, struct encoding *out, const struct event **origin, struct refusal *refusal) {
	Cpcd__Mode mode = query->modifiers.mode ? query->modifiers.mode : query->default_mode;
	*out = (struct encoding){.pmu = pmu, .perf_type = pmu->perf_type, .mode = mode};
	struct draft draft = {.catalog = catalog, .query = query, .encoding = out, .origin = event, .refusal = refusal};
	int r;
	if ((r = apply_event(&draft, event)) < 0 || (r = apply_attributes(&draft, event)) < 0 ||
	    (r = complete(&draft)) < 0 || (r = mark_sides(&draft)) < 0 ||
	    (query->picnum && (r = pin_to_pic(out, query->picnum->value, refusal)) < 0))
		return r;
	if (out->flags & ENCODING_MODELESS)
		out->mode = CPCD__MODE__MODE_ALL;
	*origin = draft.origin;
	return 0;
}
