/* A peer's identity, from the kernel alone. */
#pragma once

#include "daemon/policy/caller.h"

/* Clear `caller` whatever the result. Its pid and uid are set even on failure, where the kernel gave them. */
int peer_identify(int socket_fd, struct caller *caller, struct refusal *refusal);
void peer_clear(struct caller *caller);
