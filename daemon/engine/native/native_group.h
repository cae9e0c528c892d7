/* The kernel's groups, with their descriptors counted and charged. For any thread. */
#pragma once

#include "daemon/engine/native/native.h"

int native_open(struct engine *engine, struct charged_user *charged_user, const struct group *group,
                const struct native_target *target, struct native_group **out, struct refusal *refusal);
void native_close(struct engine *engine, struct charged_user *charged_user, const struct pcbe_ops *ops,
                  struct native_group *native);
