/* What the trees mean, and what to run next. */
#pragma once

#include "client/cpcctl/why/time.h"

/* Both are to be freed. */
struct verdict {
	char *sentence, *next;
};

struct verdict verdict_on(const struct time_watch *watch, char *const *command, const struct tree *time,
                          const struct tree *pipeline);
