#include "pcbe/events/sources/legacy.h"

#include <stdio.h>
#include <string.h>

#include "pcbe/events/sources/sources.h"

static const struct {
	const char *prefix, *topic;
} amd_topics[] = {
	{"FP_", "floating point"},   {"LS_", "load and store"},    {"DC_", "data cache"},
	{"BU_", "l2 cache and bus"}, {"IC_", "instruction cache"}, {"FR_", "retirement and dispatch"},
	{"NB_", "northbridge"},      {"CB_", "crossbar"},          {"L3_", "l3 cache"},
};

static const struct {
	enum lineage lineage;
	const char *words;
} lineage_names[] = {
	{LINEAGE_K8, "the first K8 revisions"},
	{LINEAGE_K8_D, "K8 revision D"},
	{LINEAGE_K8_E, "K8 revisions E to G"},
	{LINEAGE_10H, "family 10h"},
	{LINEAGE_P5, "the Pentium"},
	{LINEAGE_P5_MMX, "the Pentium MMX"},
	{LINEAGE_P6, "the Pentium Pro"},
	{LINEAGE_P6_MMX, "the Pentium II and III"},
};

/* NULL for a processor that has no built-in table. */
static const struct legacy_event *table_for(const struct processor *processor) {
	if (processor->lineage & K8_AND_10H)
		return legacy_amd_events;
	return processor->lineage & (ANY_P5 | ANY_P6) ? pentium_events : NULL;
}

static void describe(struct event_list *list, const struct legacy_event *row, struct event *event) {
	const char *words = row->name;
	event->topic = row->lineages & ANY_P5 ? "p5" : "p6";
	for (size_t i = 0; i < ARRAY_SIZE(amd_topics); i++)
		if (!strncmp(row->name, amd_topics[i].prefix, strlen(amd_topics[i].prefix))) {
			event->topic = amd_topics[i].topic;
			words += strlen(amd_topics[i].prefix);
		}
	char *brief = event_list_print(list, "Event 0x%02x: %s", row->code, words);
	for (char *c = brief; (c = strchr(c, '_'));)
		*c = ' ';
	event->brief = brief;
	if (row->umask)
		event->details =
			event_list_print(list, "Its unit mask has the bits %#x, all set unless umask is given.", row->umask);
}

void legacy_add_events(struct event_list *list, const struct processor *processor) {
	for (const struct legacy_event *row = table_for(processor); row && row->name; row++) {
		if (!(row->lineages & processor->lineage))
			continue;
		struct event event = {
			.name = row->name,
			.unit = CORE_UNIT,
			.terms = event_list_print(list, row->umask ? "event=%#x,umask=%#x" : "event=%#x", row->code, row->umask),
			.pics = row->pics,
			.valid_umask = row->umask,
			.flags = row->lineages & K8_AND_10H ? EVENT_LIMITS_UMASK : 0,
		};
		describe(list, row, &event);
		event_list_add(list, &event);
	}
}

bool legacy_other_revisions(const struct processor *processor, const char *name, char *words, size_t size) {
	enum lineage lineages = 0;
	for (const struct legacy_event *row = table_for(processor); row && row->name; row++)
		if (!strcasecmp(row->name, name))
			lineages |= row->lineages;
	size_t length = 0;
	for (size_t i = 0; i < ARRAY_SIZE(lineage_names) && length < size; i++)
		if (lineages & lineage_names[i].lineage)
			length +=
				(size_t)snprintf(words + length, size - length, "%s%s", length ? ", " : "", lineage_names[i].words);
	return lineages && !(lineages & processor->lineage);
}
