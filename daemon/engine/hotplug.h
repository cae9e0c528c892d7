/* Tells when a CPU may have gone offline or come back, while anyone cares. For the event loop only. */
#pragma once

#include <event2/event.h>

#include "proto/cpu_list.h"

/* Starts zeroed but for the first three. */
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
