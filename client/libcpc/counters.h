/* The machine as libcpc shows it: one bank of numbered PICs, each with its events. */
#pragma once

#include "client/libcpc/fault.h"
#include "client/libcpcd/cpcd.h"
#include "proto/listing.h"

struct listed_event {
	uint64_t pics;
	bool on_core; /* the others take no real PIC, and are listed on all */
	bool hidden;  /* a synonym: accepted, but not walked */
	char name[];
};

/* What a set needs to know of the machine when it is bound. */
struct bank {
	unsigned n_pics;
	unsigned n_general; /* fixed PICs come after these; 0 if unknown */
	bool pins;          /* whether picnum chooses a real PIC */
	bool has_notice;    /* of overflow */
	bool has_edge_flag; /* so that noedge is its opposite */
};

struct counters {
	struct bank bank;
	char name[CPC_MAX_IMPL_NAME];
	const char *reference;
	struct listed_event **events;
	size_t n_events;
	void *events_by_name;                 /* for tfind() */
	char (*attributes)[CPC_MAX_ATTR_LEN]; /* picnum is the last */
	size_t n_attributes;
};

/* Clear the counters afterwards, even on failure. */
int counters_load(struct counters *counters, struct cpcd_client *client);
void counters_clear(struct counters *counters);

const struct listed_event *counters_find_event(const struct counters *counters, const char *name);
bool counters_have_attribute(const struct counters *counters, const char *name);

static inline bool event_is_generic(const char *name) {
	return strncmp(name, "PAPI", 4) == 0;
}

static inline bool event_is_walked(const struct listed_event *event, bool generic) {
	return !event->hidden && event_is_generic(event->name) == generic;
}

/* Whether all of `text` is an unsigned C integer: decimal, octal or hexadecimal. */
bool parse_c_integer(const char *text, uint64_t *value);
