/* Stands in for pfm.c in a build without libpfm4. */
#include "pcbe/events/sources/pfm.h"

void pfm_prepare(void) {
}

void pfm_add_events(struct event_list *list UNUSED, const struct processor *processor UNUSED, bool may_detect UNUSED) {
}

bool pfm_add_named(struct event_list *list UNUSED, const struct processor *processor UNUSED, bool may_detect UNUSED,
                   const struct pfm_name *name UNUSED) {
	return false;
}
