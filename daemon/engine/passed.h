/*
 * A passed counter: a binding of one request, whose client reads, enables and closes the kernel's counter by itself.
 * The engine only opens it, has the arbiter make room for it, and tells when its last descriptor has been closed.
 */
#pragma once

#include "daemon/engine/binding.h"

/*
 * Stands in for STEP_OPEN's grouping. `fellows` are what else of its group needs PICs, so that the arbiter makes room
 * for all of that at once. From then on the binding must be closed, even after a failure.
 */
int passed_prepare(struct binding *binding, const struct encoding *fellows, size_t n_fellows, struct refusal *refusal);

bool binding_is_passed(const struct binding *binding);

/*
 * On any thread. `leader` may be NULL. If the kernel rejects the counter as it would for anyone, that is no failure:
 * there is then no descriptor, and `error` has the errno.
 */
int passed_open(struct binding *binding, const Cpcd__Counter *counter, int cpu, const struct binding *leader,
                int *error, struct refusal *refusal);

/* The daemon's own descriptor, or -1. It keeps the counter alive, and is needed only to add members to it. */
int passed_fd(const struct binding *binding);

/* On any thread: closes that descriptor. If it is the last, the kernel visits each heir of the counter. */
void passed_let_go(struct binding *binding);

/* Whether any process still has a descriptor or a mapping of the counter. */
bool passed_is_held(const struct binding *binding);
