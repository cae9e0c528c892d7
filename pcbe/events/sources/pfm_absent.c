/* Stands in for pfm.c in a build without libpfm4. */
#include "pcbe/events/sources/sources.h"

void pfm_prepare(void) {
}

void pfm_add_events(struct event_list *list UNUSED, const struct processor *processor UNUSED, bool may_detect UNUSED) {
}
