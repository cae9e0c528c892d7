/* The socket that clients connect to: systemd's if it passed one, else our own. */
#pragma once

#include "daemon/rpc/server_state.h"

struct listener;

int listener_new(struct server *server, const char *path, struct listener **out, struct refusal *refusal);
void listener_free(struct listener *listener);
