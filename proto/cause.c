#include "proto/cause.h"

#include <string.h>

#define PREFIX "CAUSE_"

static char names[CAUSE_LIMIT][32] = {"unknown"};

/* At load time, so that a signal handler may ask for a name. */
static void __attribute__((constructor)) spell_names(void) {
	for (unsigned i = 0; i < cpcd__cause__descriptor.n_values; i++) {
		const ProtobufCEnumValue *cause = &cpcd__cause__descriptor.values[i];
		if (cause->value <= 0 || cause->value >= CAUSE_LIMIT)
			continue;
		const char *word = cause->name + strlen(PREFIX);
		for (size_t at = 0; word[at] && at + 1 < sizeof(names[0]); at++)
			names[cause->value][at] = (char)(word[at] == '_' ? '-' : word[at] | 0x20);
	}
}

unsigned cause_index(Cpcd__Cause cause) {
	return (unsigned)cause < CAUSE_LIMIT && *names[cause] ? (unsigned)cause : 0;
}

const char *cause_name(unsigned index) {
	return names[index];
}
