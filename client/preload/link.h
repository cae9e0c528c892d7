/* A connection for opening counters, inside a program that knows nothing of it. Failures are in last_failure(). */
#pragma once

#include "client/libcpcd/channel.h"

#define PRELOAD_VERBOSE_VARIABLE "CPCD_EXEC_VERBOSE"

/* Starts zeroed. Its user provides the locking. */
struct link {
	struct channel channel;
	ino_t inode; /* of the socket, since the program may have closed it and used its number again; 0 for none */
};

/* Gives a descriptor of ours another, high number if there is one. Gives the number that it then has. */
int move_out_of_the_way(int fd);

/* NULL: $CPCD_SOCKET or the default. */
int link_connect(struct link *link, const char *socket_path);

/* Whether its descriptor is still its socket. */
bool link_is_intact(const struct link *link);

void link_close(struct link *link);

/* Gives a close-on-exec descriptor and its binding, or the negative errno that perf_event_open would give. */
int link_open(struct link *link, Cpcd__Open *call, uint64_t *binding);
void link_release(struct link *link, uint64_t binding);

/* The description lasts until the link's next use. */
int link_describe(struct link *link, const Cpcd__Description **description);
