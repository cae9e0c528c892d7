#include "pcbe/events/sources/table_entry.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/models/layout.h"

/* The event code of an uncore unit's own fixed counter, for perf. */
#define UNCORE_FIXED_CODE 0xff
#define MSR_OFFCORE_0 0x1a6
#define MSR_OFFCORE_1 0x1a7
#define MSR_OFFMODULE_FIRST 0x3e0
#define MSR_OFFMODULE_LAST 0x3e3
#define MSR_LOAD_LATENCY 0x3f6
#define MSR_FRONTEND 0x3f7
#define NOT_FIXED (-1)

struct reader {
	const struct table_file *file;
	const json_t *entry;
	struct event event;
	char terms[384];
	const char *fault; /* the first thing that is malformed */
};

/* JSON fields whose value goes into a format as it is. */
static const struct {
	const char *key, *term;
} plain_fields[] = {
	{"CounterMask", "cmask"},
	{"Invert", "inv"},
	{"EdgeDetect", "edge"},
	{"AnyThread", "any"},
	{"Equal", "eq"},
	{"FCMask", "fc_mask"},
	{"PortMask", "ch_mask"},
	{"SliceId", "sliceid"},
	{"ThreadMask", "threadmask"},
	{"EnAllCores", "enallcores"},
	{"EnAllSlices", "enallslices"},
	{"RdWrMask", "rdwrmask"},
};

/* Any other unit is "uncore_" and its name in lower case. */
static const struct {
	const char *unit, *pmu;
} unit_names[] = {
	{"cpu_core", "cpu_core"}, {"cpu_atom", "cpu_atom"}, {"cpu_lowpower", "cpu_lowpower"}, {"L3PMC", "amd_l3"},
	{"DFPMC", "amd_df"},      {"UMCPMC", "amd_umc"},    {"CBO", "uncore_cbox"},           {"SBO", "uncore_sbox"},
	{"QPI LL", "uncore_qpi"}, {"UPI LL", "uncore_upi"}, {"iMPH-U", "uncore_arb"},
};

/* Tables disagree on how to number and encode the fixed PICs, but not on these names. */
static const struct {
	const char *name;
	int index;
} fixed_names[] = {
	{"inst_retired.any", 0},      {"cpu_clk_unhalted.thread", 1}, {"cpu_clk_unhalted.thread_any", 1},
	{"cpu_clk_unhalted.core", 1}, {"cpu_clk_unhalted.ref", 2},    {"cpu_clk_unhalted.ref_tsc", 2},
	{"topdown.slots", 3},
};

/* NULL for a field that is absent or has a placeholder. */
static const char *text_of(const struct reader *reader, const char *key) {
	const char *text = json_string_value(json_object_get(reader->entry, key));
	return text && *text && strcasecmp(text, "null") != 0 && strcasecmp(text, "na") != 0 ? text : NULL;
}

static const char *keep_text(const struct reader *reader, const char *key) {
	const char *text = text_of(reader, key);
	if (!text)
		return NULL;
	char *copy = event_list_keep(reader->file->list, text);
	for (char *c = copy; (c = strpbrk(c, "\t\r\n"));)
		*c = ' ';
	make_printable(copy);
	return copy;
}

static void note_fault(struct reader *reader, const char *key) {
	if (!reader->fault)
		reader->fault = event_list_print(reader->file->list, "its %s in the event table is malformed", key);
}

/* The first of a list, whose other items are other ways to count the same. 0 if the field is absent. */
static uint64_t number_of(struct reader *reader, const char *key) {
	const json_t *field = json_object_get(reader->entry, key);
	if (json_is_integer(field) && json_integer_value(field) >= 0)
		return (uint64_t)json_integer_value(field);
	const char *text = text_of(reader, key);
	char word[32];
	uint64_t value = 0;
	if (text ? !next_word(&text, ", ", word, sizeof(word)) || parse_u64(word, &value) < 0
	         : field && !json_is_string(field) && !json_is_null(field))
		note_fault(reader, key);
	return value;
}

static void add_terms(struct reader *reader, const char *terms) {
	size_t length = strlen(reader->terms), room = sizeof(reader->terms) - length;
	if ((size_t)snprintf(reader->terms + length, room, "%s%s", length ? "," : "", terms) >= room)
		note_fault(reader, "Filter");
}

static void add_term(struct reader *reader, const char *name, uint64_t value) {
	char term[64];
	snprintf(term, sizeof(term), "%s=%#" PRIx64, name, value);
	if (value)
		add_terms(reader, term);
}

static const char *unit_of(const struct reader *reader) {
	const char *unit = text_of(reader, "Unit");
	if (!unit || !strcasecmp(unit, "cpu") || !strcasecmp(unit, "core"))
		return reader->file->core_unit;
	for (size_t i = 0; i < ARRAY_SIZE(unit_names); i++)
		if (!strcasecmp(unit, unit_names[i].unit))
			return unit_names[i].pmu;
	char *pmu =
		event_list_print(reader->file->list, "%s%.48s", reader->file->processor->vendor[0] ? "uncore_" : "", unit);
	make_lower_case(pmu);
	make_printable(pmu);
	return pmu;
}

static bool is_on_core(const struct reader *reader) {
	return reader->event.unit == reader->file->core_unit || !strncmp(reader->event.unit, "cpu_", 4);
}

/* A list of general PICs. Gives 0 for a fixed one, which is named in words or numbered from FIXED_PIC_BASE. */
static uint32_t pics_of(struct reader *reader, const char *key, bool *fixed) {
	const char *text = text_of(reader, key);
	*fixed = text && !strncasecmp(text, "fixed", 5);
	uint32_t pics = 0;
	char word[32];
	for (uint64_t pic; !*fixed && next_word(&text, ", ", word, sizeof(word));) {
		if (parse_u64(word, &pic) < 0 || pic >= PIC_LIMIT)
			note_fault(reader, key);
		else if (pic < FIXED_PIC_BASE)
			pics |= (uint32_t)BIT(pic);
		else
			*fixed = !pics;
	}
	return pics;
}

static void encode_fixed(struct reader *reader, uint64_t *code, uint64_t *umask) {
	int index = NOT_FIXED;
	for (size_t i = 0; i < ARRAY_SIZE(fixed_names); i++)
		if (!strcmp(reader->event.name, fixed_names[i].name))
			index = fixed_names[i].index;
	if (index == NOT_FIXED && (*code || !*umask)) {
		reader->event.obstacle = "its table does not say which fixed PIC counts it; use a raw code";
		return;
	}
	/* On a general PIC, code 0 counts nothing, and Linux 6.12 puts it there for the fixed PICs after the slots. */
	if (index == NOT_FIXED && *umask - 1 > FIXED_SLOTS && *umask <= UINT8_MAX)
		index = (int)*umask - 1;
	if (index == NOT_FIXED)
		return;
	uint64_t equivalent = layout_fixed_equivalent((unsigned)index);
	*code = equivalent & SELECT_EVENT;
	*umask = equivalent ? equivalent >> 8 : (uint64_t)index + 1;
}

static void add_code(struct reader *reader) {
	uint64_t code = number_of(reader, "EventCode") | number_of(reader, "ExtSel") << 8;
	uint64_t umask = number_of(reader, "UMask") | number_of(reader, "UMaskExt") << 8;
	/* Some tables of Intel's IIO units repeat these two fields where they would lie in a wide unit mask. */
	if (umask >> 8 == (number_of(reader, "PortMask") << 4 | number_of(reader, "FCMask") << 16))
		umask &= 0xff;
	const char *counter = text_of(reader, "Counter");
	if (is_on_core(reader)) {
		bool fixed;
		reader->event.pics_smt_off = pics_of(reader, "CounterHTOff", &fixed);
		reader->event.pics = pics_of(reader, "Counter", &fixed);
		if (fixed)
			encode_fixed(reader, &code, &umask);
	} else if (counter && !strcasecmp(counter, "fixed") && code != UNCORE_FIXED_CODE) {
		code = UNCORE_FIXED_CODE;
		umask = 0;
	}
	add_term(reader, "config", number_of(reader, "ConfigCode"));
	add_term(reader, "event", code);
	add_term(reader, "umask", umask);
}

static void add_extra_register(struct reader *reader) {
	uint64_t msr = number_of(reader, "MSRIndex"), value = number_of(reader, "MSRValue");
	const char *registers = text_of(reader, "MSRIndex");
	if (msr == MSR_OFFCORE_0 || msr == MSR_OFFCORE_1) {
		add_term(reader, "offcore_rsp", value);
		if (msr == MSR_OFFCORE_0 && registers && !strchr(registers, ','))
			reader->event.flags |= EVENT_FIRST_EXTRA_ONLY;
	} else if (msr >= MSR_OFFMODULE_FIRST && msr <= MSR_OFFMODULE_LAST) {
		add_term(reader, "offmodule_rsp", value);
	} else if (msr == MSR_FRONTEND) {
		add_term(reader, "frontend", value);
	} else if (msr == MSR_LOAD_LATENCY) {
		reader->event.obstacle = LOAD_LATENCY_OBSTACLE;
	} else if (msr || value) {
		reader->event.obstacle =
			event_list_print(reader->file->list, "it needs MSR %#" PRIx64 ", which cpcd does not program", msr);
	}
}

static void add_filter(struct reader *reader) {
	const char *filter = text_of(reader, "Filter"), *type = text_of(reader, "CounterType");
	if (filter && strchr(filter, '='))
		add_terms(reader, filter);
	else if (filter && strcmp(filter, "0") != 0)
		reader->event.obstacle = "it needs a filter that its table does not spell out; use Linux's pmu-events tables";
	if (type && !strcasecmp(type, "FREERUN"))
		reader->event.obstacle = "its table has no code for a free-running counter; use Linux's pmu-events tables";
}

static const char *keep_details(const struct reader *reader) {
	const char *brief = text_of(reader, "BriefDescription"), *details = text_of(reader, "PublicDescription");
	return brief && details && !strcmp(brief, details) ? NULL : keep_text(reader, "PublicDescription");
}

static void describe(struct reader *reader) {
	struct event *event = &reader->event;
	event->topic = reader->file->topic;
	event->brief = keep_text(reader, "BriefDescription");
	event->details = keep_details(reader);
	if (!event->brief) {
		event->brief = event->details;
		event->details = NULL;
	}
	event->period = number_of(reader, "SampleAfterValue");
	event->retire_latency = json_number_value(json_object_get(reader->entry, "RetirementLatencyMean"));
	event->scale_unit = keep_text(reader, "ScaleUnit");
}

static void add_event(struct reader *reader, const char *name) {
	struct event *event = &reader->event;
	char *lower = event_list_keep_part(reader->file->list, name, strnlen(name, 128));
	make_lower_case(lower);
	make_printable(lower);
	if (strchr(lower, '=')) {
		event->synonyms = event_list_keep(reader->file->list, lower);
		make_dotted(lower);
	}
	event->name = lower;
	event->unit = unit_of(reader);
	describe(reader);
	add_code(reader);
	for (size_t i = 0; i < ARRAY_SIZE(plain_fields); i++)
		add_term(reader, plain_fields[i].term, number_of(reader, plain_fields[i].key));
	add_extra_register(reader);
	add_filter(reader);
	if (number_of(reader, "PEBS") == 2)
		event->flags |= EVENT_NEEDS_PEBS;
	if (reader->fault)
		event->obstacle = reader->fault;
	event->terms = event_list_keep(reader->file->list, reader->terms);
	event_list_add(reader->file->list, event);
}

static void add_metric(struct reader *reader) {
	const char *unit = unit_of(reader);
	bool one_core_type = !strncmp(unit, "cpu_", 4) || (unit == reader->file->core_unit && strcmp(unit, CORE_UNIT) != 0);
	struct metric metric = {
		.name = keep_text(reader, "MetricName"),
		.expression = keep_text(reader, "MetricExpr"),
		.groups = keep_text(reader, "MetricGroup"),
		.scale_unit = keep_text(reader, "ScaleUnit"),
		.brief = keep_text(reader, "BriefDescription"),
		.details = keep_details(reader),
		.core_type = one_core_type ? unit : NULL,
		.constraint = keep_text(reader, "MetricConstraint"),
	};
	if (metric.expression)
		event_list_add_metric(reader->file->list, &metric);
	else
		note_fault(reader, "MetricExpr");
}

const char *table_entry_add(const struct table_file *file, const json_t *entry) {
	if (!json_is_object(entry))
		return "it is not an object";
	struct reader reader = {.file = file, .entry = entry};
	const char *name = text_of(&reader, "EventName");
	if (name)
		add_event(&reader, name);
	if (text_of(&reader, "MetricName"))
		add_metric(&reader);
	return reader.fault;
}
