/* The floors: the same system calls as cpcd must make, and nothing else. */
#pragma once

#include "proto/util/support.h"

#define BARE_EVENTS "{cpu-clock,page-faults,context-switches,cpu-migrations}"
#define N_BARE_EVENTS 4

struct bare_group {
	int fds[N_BARE_EVENTS];
};

/* Of a thread if `cpu` is -1, else of that CPU. */
struct bare_group bare_group_open(pid_t tid, int cpu);
void bare_group_read(const struct bare_group *group);
void bare_group_close(struct bare_group *group);

enum bare_call {
	BARE_NOTHING,
	BARE_OPEN,
	BARE_READ,
	BARE_CLOSE,
};

/* A process that waits in epoll, and answers each call with as many bytes as a sample has. */
struct bare_server {
	pid_t pid;
	int fd;
};

/* It counts the caller's thread if `counted_cpu` is -1. */
struct bare_server bare_server_start(int server_cpu, int counted_cpu);
void bare_server_call(const struct bare_server *server, enum bare_call call);
void bare_server_stop(struct bare_server *server);
