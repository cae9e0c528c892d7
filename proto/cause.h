/* The names that users see for the causes of lost counts. */
#pragma once

#include "proto/cpcd.pb-c.h"

/* Above every cause that this build knows. A set of causes is a mask, in which bit 0 stands for any other. */
#define CAUSE_LIMIT 32

unsigned cause_index(Cpcd__Cause cause);

/* "table-full" for the index of CAUSE_TABLE_FULL, "unknown" for 0, and "" for an index that no cause has. */
const char *cause_name(unsigned index);
