/* A peer's identity, from the kernel alone. */
#pragma once

#include "daemon/policy/caller.h"

/* Free the caller's groups whatever the result. Its pid and uid are set even on failure, if the kernel gave them. */
int peer_identify(int socket_fd, struct caller *caller, struct refusal *refusal);
