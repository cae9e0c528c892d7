/* perf's --control: another program enables and disables the counting, and is told when that is done. */
#pragma once

#include "client/cpcctl/output/notes.h"

struct control {
	int fd, ack_fd; /* -1 for none */
};

enum control_order {
	CONTROL_NOTHING,
	CONTROL_ENABLE,
	CONTROL_DISABLE,
	CONTROL_PING
};

/* `spec` is fd:N[,N], fifo:PATH[,PATH] or NULL. Close it even after a failure. */
int control_open(struct control *control, const char *spec);
void control_close(struct control *control);

/* Never waits. Every order wants control_acknowledge(), since its sender may be waiting; a bad one is noted. */
enum control_order control_next(struct control *control, struct notes *notes);
void control_acknowledge(struct control *control, struct notes *notes);
