/*
 * What a process shares: one connection, and the list of its contexts. The context of a thread, or of the CPU that it
 * is pinned to, is used without the lock, and so is freed only by that thread. A child of fork() starts unbound.
 */
#pragma once

#include "client/libcpc/handle.h"

/* The owner of every context that version 1 makes. */
extern const char version_1_owner;
#define VERSION_1 ((const void *)&version_1_owner)

/* Also guards each handle's lists. SIGEMT is held off meanwhile. */
void registry_lock(void);
void registry_unlock(void);

/* The calling thread's own context of this kind, or NULL. Needs no lock. */
struct context *registry_own(enum context_kind kind);

static inline int fault_thread_unbound(void) {
	return fault(EINVAL, 0, "no set is bound to this thread; bind one first");
}

/* The rest need the lock. */

/* The connection lasts while a handle is open. A lost one is made anew when it is next needed. */
int registry_open_handle(cpc_t *cpc);
void registry_close_handle(cpc_t *cpc);

/* Whether the set has not been destroyed. */
bool registry_knows_set(const cpc_set_t *set);

/* Binds a new context, and only then drops any that had its place. Frees the context on failure. */
int registry_bind(struct context *context, const void *owner);
int registry_toggle(struct context *context, uint_t mode, bool enabled);
void registry_unbind(struct context *context);

/* The first context that fits. NULL fits any owner; a place's negative id fits any thread. */
struct context *registry_find(const void *owner, const struct place *place);

/* Whether cpc_terminate() has been called since one of the process's sets was bound. */
bool registry_is_terminated(const pctx_t *pctx);
