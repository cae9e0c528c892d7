/* Tells when a CPU may have gone offline or come back, while anyone cares. */
#pragma once

#include <event2/event.h>

#include "proto/util/cpu_list.h"

/* For the event loop only. Starts zeroed but for the first three. */
struct hotplug {
	struct event_base *loop;
	void (*notice)(void *context);
	void *context;
	size_t n_users;
	struct event *event;
	struct cpu_list online;
};

/* Without memory it goes without, and a CPU that is back is then found at the next sample. */
void hotplug_get(struct hotplug *hotplug);
void hotplug_put(struct hotplug *hotplug);

/* For a thread with no event loop: a socket for the kernel's uevents, or -1. */
int hotplug_open_uevents(void);

/* Empties that socket, and adds the CPUs that have gone offline, for however short a time. After an overrun, all. */
void hotplug_find_departed(int fd, struct cpu_list *departed);
