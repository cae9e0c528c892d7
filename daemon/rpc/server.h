/* Gives the connections their turns, so that each user has a fair share of the event loop. */
#pragma once

#include "daemon/rpc/server_state.h"

int server_init(struct server *server, const struct policy *policy);
void server_clear(struct server *server);

/* Serves until it has been stopped and every binding is released. */
void server_run(struct server *server);
void server_stop(struct server *server);

/* Gives each client its grants anew, and ends the bindings that they no longer allow. */
void server_apply_policy(struct server *server);
