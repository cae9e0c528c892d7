#include "daemon/os/hotplug.h"

#include <errno.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "daemon/os/host.h"

#define KERNEL_UEVENTS 1

/* A message is only a hint to look at the counters, so it does not matter who sent it. */
static void take_uevent(evutil_socket_t fd, short what UNUSED, void *context) {
	struct hotplug *hotplug = context;
	char summary[128] = "";
	bool has_overrun = recv(fd, summary, sizeof(summary) - 1, 0) < 0 && errno == ENOBUFS;
	if (has_overrun || strstr(summary, "@/devices/system/cpu/"))
		hotplug->notice(hotplug->context);
}

static void compare_cpus(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	struct hotplug *hotplug = context;
	if (host_online_cpus_changed(&hotplug->online))
		hotplug->notice(hotplug->context);
}

int hotplug_open_uevents(void) {
	struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS};
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);
	if (fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		close_fd(&fd);
	return fd;
}

void hotplug_find_departed(int fd, struct cpu_list *departed) {
	static const char prefix[] = "offline@/devices/system/cpu/cpu";
	while (fd >= 0) {
		char summary[128] = "";
		uint64_t cpu;
		if (recv(fd, summary, sizeof(summary) - 1, 0) < 0) {
			if (errno != ENOBUFS)
				return;
			memset(departed, 0xff, sizeof(*departed));
		} else if (!strncmp(summary, prefix, strlen(prefix)) && parse_u64(summary + strlen(prefix), &cpu) == 0 &&
		           cpu < CPU_LIMIT) {
			cpu_list_add(departed, (unsigned)cpu);
		}
	}
}

/* Where a sandbox denies the kernel's uevents, it looks once a second. */
void hotplug_get(struct hotplug *hotplug) {
	if (hotplug->n_users++)
		return;
	int fd = hotplug_open_uevents();
	if (fd < 0)
		host_online_cpus(&hotplug->online);
	hotplug->event = fd < 0 ? event_new(hotplug->loop, -1, EV_PERSIST, compare_cpus, hotplug)
	                        : event_new(hotplug->loop, fd, EV_READ | EV_PERSIST, take_uevent, hotplug);
	if (hotplug->event)
		event_add(hotplug->event, fd < 0 ? &(struct timeval){.tv_sec = 1} : NULL);
	else
		close_fd(&fd);
}

void hotplug_put(struct hotplug *hotplug) {
	if (--hotplug->n_users || !hotplug->event)
		return;
	int fd = event_get_fd(hotplug->event);
	event_free(hotplug->event);
	close_fd(&fd);
	hotplug->event = NULL;
}
