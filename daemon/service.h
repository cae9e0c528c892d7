/* The life of the daemon: start, reload and stop, and what it tells systemd. */
#pragma once

#include "daemon/config.h"

/* Serves until SIGTERM or SIGINT; or, if `private_fd` is not negative, that one connection until it hangs up. */
int service_run(const struct config_source *source, int private_fd, struct refusal *refusal);
