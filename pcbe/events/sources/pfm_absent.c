/* Stands in for pfm.c in a build without libpfm4. */
#include "pcbe/events/sources/sources.h"

void pfm_prepare(void) {
}

void pfm_add_events(struct event_list *list, const struct processor *processor, bool may_detect) {
	(void)list;
	(void)processor;
	(void)may_detect;
}
