/* Raw calls, for this project's own programs, which link the library statically. The shared library hides them. */
#pragma once

#include "client/libcpcd/cpcd.h"
#include "proto/cpcd.pb-c.h"

/* Makes a client of a connected socket, which it owns from then on, even on failure. */
int client_adopt(int socket_fd, struct cpcd_client **out);

/* Like cpcd_connect(), with another limit on how long any call waits for a silent daemon. */
int client_connect(const char *socket_path, unsigned patience_s, struct cpcd_client **out);

/* Sets the call's id, sends it and waits. A refusal is a failure. Free the reply with reply_free(). */
int client_call(struct cpcd_client *client, Cpcd__Call *call, Cpcd__Reply **reply);
void reply_free(Cpcd__Reply *reply);

/* Where the version 2 cgroups are mounted, on a unified or a hybrid host. */
int cgroup_root_path(char *path, size_t size);

/* The id of a cgroup, given its directory or its path below the root. */
int cgroup_id_of_path(const char *path, uint64_t *id);
