/* Named events and metrics, as each source of names describes them. */
#pragma once

#include "pcbe/pmu.h"

/* The unit of an event that every core PMU has. */
#define CORE_UNIT "cpu"

#define LOAD_LATENCY_OBSTACLE "it needs PEBS, since load latency is measured only while sampling; use perf mem"

enum event_form {
	EVENT_TERMS,   /* `terms` is in the notation of sysfs: "event=0x3c,umask=1,edge" */
	EVENT_GENERIC, /* one of the kernel's generic events: `generic_type` and `generic_config` */
	EVENT_ALIAS,   /* `terms` is a list of candidates between blanks: terms, perhaps after an event's name */
};

enum event_flag {
	EVENT_NEEDS_PEBS = 1 << 0,
	EVENT_LIMITS_UMASK = 1 << 1,     /* only the bits of `valid_umask` are defined */
	EVENT_TAKES_NO_FIELDS = 1 << 2,  /* no attribute may change what it counts */
	EVENT_FIRST_EXTRA_ONLY = 1 << 3, /* its value works only in the first of its extra registers */
	EVENT_FROM_KERNEL = 1 << 4,      /* an alias in sysfs */
};

/* Strings from `synonyms` on may be NULL. */
struct event {
	const char *name;
	const char *unit;     /* the name of a PMU, or of a family of them: uncore_imc */
	const char *synonyms; /* between blanks */
	const char *terms;
	const char *topic;
	const char *brief;
	const char *details;
	const char *obstacle;   /* why it cannot be counted on any back end */
	const char *scale_unit; /* a number and a unit: "64Bytes" */
	uint64_t period;
	double retire_latency; /* typical, in cycles; 0 if the table gives none */
	uint32_t pics;         /* the general PICs that can count it; 0 for no limit */
	uint32_t pics_smt_off; /* the same where a core gives all its PICs to one thread; 0 for no difference */
	uint32_t generic_config;
	uint8_t generic_type;
	uint8_t valid_umask;
	uint8_t form;
	uint8_t flags;
};

/* Strings from `groups` on may be NULL. */
struct metric {
	const char *name;
	const char *expression;
	const char *groups; /* between semicolons */
	const char *scale_unit;
	const char *brief;
	const char *details;
	const char *core_type;
	const char *constraint;
};

struct event_name {
	const char *name;
	const struct event *event;
};

/* Starts zeroed. Add events and metrics, then index it once. */
struct event_list {
	struct event *events;
	size_t n_events;
	struct metric *metrics;
	size_t n_metrics;
	struct event_name *names; /* sorted; events of one name are in the order they were added */
	size_t n_names;
	struct text_block *texts;
	bool out_of_memory; /* something was dropped; event_list_index() reports it */
};

/* A copy of the first `length` bytes that lasts as long as the list. */
char *event_list_keep_part(struct event_list *list, const char *text, size_t length);
char *event_list_keep(struct event_list *list, const char *text);
char *event_list_print(struct event_list *list, const char *format, ...) PRINTF_LIKE(2);

/* These copy the structure, not its strings. */
void event_list_add(struct event_list *list, const struct event *event);
void event_list_add_metric(struct event_list *list, const struct metric *metric);

int event_list_index(struct event_list *list);
void event_list_clear(struct event_list *list);

/* How many events have this name or synonym, in any letter case, and the first of them. */
size_t event_list_find(const struct event_list *list, const char *name, const struct event_name **first);

/* Copies the next word of the list at *cursor, cut to fit, and moves past it. False at the end, or for NULL. */
bool next_word(const char **cursor, const char *separators, char *word, size_t size);

void make_lower_case(char *text);

/* Turns Intel's "EVENT:request=A:response=B" into Linux's name for the same, "EVENT.A.B". */
void make_dotted(char *name);
