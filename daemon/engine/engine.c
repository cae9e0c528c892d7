#include "daemon/engine/engine.h"

#include <limits.h>
#include <sys/timerfd.h>

#include "daemon/engine/bpf/bpf.h"
#include "daemon/engine/native/native.h"
#include "daemon/os/host.h"
#include "proto/util/cgroup_root.h"

#define KEEPALIVE_SECONDS 10

static void end_keepalive(evutil_socket_t fd, short what UNUSED, void *context) {
	struct engine *engine = context;
	uint64_t n_expiries;
	if (read(fd, &n_expiries, sizeof(n_expiries)) > 0)
		keepalive_drop(&engine->keepalive);
}

void engine_keep_alive(struct engine *engine, const struct binding *binding) {
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++)
		for (size_t i = 0; i < group->n_members; i++)
			keepalive_hold(&engine->keepalive, &group->members[i]);
	timerfd_settime(event_get_fd(engine->keepalive_timer), 0,
	                &(struct itimerspec){.it_value.tv_sec = KEEPALIVE_SECONDS}, NULL);
}

/* A timer of libevent's would have the kernel arm one at each wait, and so slow every sample that follows a bind. */
static struct event *add_keepalive_timer(struct event_base *loop, struct engine *engine) {
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	struct event *event = fd < 0 ? NULL : event_new(loop, fd, EV_READ | EV_PERSIST, end_keepalive, engine);
	if (event)
		event_add(event, NULL);
	else
		close_fd(&fd);
	return event;
}

static void notice_hotplug(void *engine) {
	shared_groups_read_all(engine);
	native_cpus_notice_hotplug(engine);
	collector_notice_hotplug(((struct engine *)engine)->collector);
}

static void follow_turns(struct engine *engine) {
	collector_follow_turns(engine->collector);
}

int engine_new(const struct pcbe *pcbe, struct event_base *loop, const struct reserve *reserve, struct engine **out) {
	struct engine *engine = calloc(1, sizeof(*engine));
	if (!engine)
		return -ENOMEM;
	engine->pcbe = pcbe;
	engine->tick_hz = host_tick_hz();
	engine->cpu_limit = host_cpu_limit();
	engine->shared_groups = calloc(engine->cpu_limit, sizeof(*engine->shared_groups));
	engine->keepalive_timer = add_keepalive_timer(loop, engine);
	engine->hotplug = (struct hotplug){.loop = loop, .notice = notice_hotplug, .context = engine};
	if (!engine->shared_groups || !engine->keepalive_timer || workers_new(loop, &engine->workers) < 0 ||
	    collector_new(engine, loop, &engine->collector) < 0 ||
	    arbiter_new(engine, loop, follow_turns, &engine->arbiter) < 0 || banks_new(pcbe, reserve, &engine->banks) < 0) {
		engine_free(engine);
		return -ENOMEM;
	}
	*out = engine;
	return 0;
}

const char *engine_cgroup_method(struct engine *engine, const char **why_not_bpf) {
	char root[PATH_MAX];
	*why_not_bpf = collector_unavailable(engine->collector, false);
	if (find_cgroup_root(root, sizeof(root), &(struct refusal){0}) < 0)
		return "";
	if (engine->banks->n_banks && cgroups_are_known_to_perf())
		return "timer";
	return !*why_not_bpf ? "bpf" : cgroups_are_known_to_perf() ? "kernel" : "";
}

void engine_free(struct engine *engine) {
	if (!engine)
		return;
	workers_free(engine->workers);
	arbiter_free(engine->arbiter);
	collector_free(engine->collector);
	banks_free(engine->banks);
	keepalive_drop(&engine->keepalive);
	if (engine->keepalive_timer) {
		int fd = event_get_fd(engine->keepalive_timer);
		event_free(engine->keepalive_timer);
		close(fd);
	}
	free(engine->shared_groups);
	free(engine);
}
