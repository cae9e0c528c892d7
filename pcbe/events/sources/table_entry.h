/* One JSON object of an event table, as an event, a metric or both. */
#pragma once

#include <jansson.h>

#include "pcbe/events/event_list.h"
#include "pcbe/events/processor.h"

/* What the entries of one file have in common. The strings last as long as the list. */
struct table_file {
	struct event_list *list;
	const struct processor *processor;
	const char *topic;
	const char *core_unit; /* of an entry that names none */
};

/* Gives NULL, or what is wrong with the entry. A faulty event is still added, so that its name is refused for cause. */
const char *table_entry_add(const struct table_file *file, const json_t *entry);
