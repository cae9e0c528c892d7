/* Whether there are event tables for a processor. */
#pragma once

#include "pcbe/events/catalog.h"
#include "pcbe/events/processor.h"

enum tables_state {
	TABLES_ABSENT,
	TABLES_LACK_PROCESSOR,
	TABLES_KNOW_PROCESSOR,
	TABLES_IN_USE, /* or about to be read */
};

/* Goes by the map file alone, and so never gives TABLES_IN_USE. `directory` may be NULL. */
enum tables_state tables_look(const char *directory, const struct processor *processor);

/* Looks only if the catalogue has nothing of a table. */
enum tables_state tables_state_of(const struct catalog *catalog);
