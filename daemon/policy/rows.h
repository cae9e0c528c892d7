/* Which rows of a breakdown a caller may see. */
#pragma once

#include "daemon/engine/binding.h"
#include "daemon/policy/grants.h"

/* A row_judge's function. `context` is the applicant, whose grants it takes as they are at each sample. */
bool policy_judge_row(const void *context, const struct binding *binding, struct gathered_row *row, uint64_t *id,
                      pid_t *pid);
