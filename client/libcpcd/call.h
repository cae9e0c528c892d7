/* Raw calls, for this project's own programs, which link the library statically. The shared library hides them. */
#pragma once

#include "client/libcpcd/cpcd.h"
#include "proto/cpcd.pb-c.h"

#include <stdbool.h>

/* Makes a client of a connected socket, which it owns from then on, even on failure. */
int client_adopt(int socket_fd, struct cpcd_client **out);

/* Like cpcd_connect(), with another limit on how long any call waits for a silent daemon. */
int client_connect(const char *socket_path, unsigned patience_s, struct cpcd_client **out);

/*
 * For all clients of this process: `gives_up` is asked after each second of a wait for the daemon, in the thread that
 * waits. If it says so, the call fails with -ECANCELED, and the connection ends. Set it before any call.
 */
void client_watch_waits(bool (*gives_up)(unsigned waited_s));

/* One call each. A refusal is a failure. A reply has the body that answers the call; free it with reply_free(). */
int client_describe(struct cpcd_client *client, Cpcd__Reply **reply);
int client_list(struct cpcd_client *client, const char *pattern, bool metrics, uint32_t cursor, Cpcd__Reply **reply);
int client_status(struct cpcd_client *client, bool health_only, uint32_t cursor, Cpcd__Reply **reply);
int binding_explain(const struct cpcd_binding *binding, Cpcd__Reply **reply);
void reply_free(Cpcd__Reply *reply);

bool description_has_grant(const Cpcd__Description *description, const char *grant);

/* The causes of the losses that samples have told of since the previous call, rows included; see proto/cause.h. */
uint64_t binding_take_causes(struct cpcd_binding *binding);

/* The rate of cpcd_buf_tick(). */
uint64_t client_tick_hz(const struct cpcd_client *client);

/* The id of a cgroup, given its directory or its path below the root. */
int cgroup_id_of_path(const char *path, uint64_t *id);
