#include "daemon/engine/engine_state.h"

#include <limits.h>
#include <sys/timerfd.h>

#include "daemon/engine/bpf/collector.h"
#include "daemon/engine/native/arbiter.h"
#include "daemon/engine/native/shared_group.h"
#include "daemon/os/host.h"
#include "proto/util/cgroup_root.h"

#define WARM_SECONDS 10

static void cool_down(evutil_socket_t fd, short what, void *context) {
	(void)what;
	struct engine *engine = context;
	uint64_t n_expiries;
	if (read(fd, &n_expiries, sizeof(n_expiries)) > 0)
		keepalive_drop(&engine->keepalive);
}

void engine_keep_alive(struct engine *engine, const struct binding *binding) {
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++)
		for (size_t i = 0; i < group->n_members; i++)
			keepalive_hold(&engine->keepalive, &group->members[i]);
	timerfd_settime(event_get_fd(engine->cool_down), 0, &(struct itimerspec){.it_value.tv_sec = WARM_SECONDS}, NULL);
}

/* A timer of libevent's would have the kernel arm one at each wait, and so slow every sample that follows a bind. */
static struct event *add_cool_down(struct event_base *loop, struct engine *engine) {
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	struct event *event = fd < 0 ? NULL : event_new(loop, fd, EV_READ | EV_PERSIST, cool_down, engine);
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

static int add_banks(struct engine *engine) {
	for (size_t i = 0; i < engine->pcbe->pmus.n_pmus; i++) {
		const struct pmu *pmu = engine->pcbe->pmus.pmus[i];
		FOR_EACH_CPU (cpu, &pmu->cpus) {
			bool reads_domain = pmu->kind == PMU_CORE || !pmu->domain_cpu || pmu->domain_cpu[cpu] == cpu;
			if (!pmu_is_programmed(pmu) || !reads_domain)
				continue;
			struct engine_bank *entry = ARRAY_APPEND(engine->banks, engine->n_banks);
			if (!entry || bank_new(&engine->bank_setting, pmu, cpu, &entry->bank) < 0)
				return -ENOMEM;
			entry->pmu = pmu;
			entry->cpu = cpu;
		}
	}
	return 0;
}

int engine_new(const struct pcbe *pcbe, struct event_base *loop, const struct reserve *reserve, struct engine **out) {
	struct engine *engine = calloc(1, sizeof(*engine));
	if (!engine)
		return -ENOMEM;
	struct cpu_list online;
	engine->pcbe = pcbe;
	engine->tick_hz = host_tick_hz();
	engine->bank_setting.reserve = *reserve;
	engine->bank_setting.pid = getpid();
	pthread_mutex_init(&engine->bank_setting.pic_faults.lock, NULL);
	engine->bank_setting.n_host_cpus = host_online_cpus(&online) == 0 ? cpu_list_count(&online) : 1;
	engine->cpu_limit = host_cpu_limit();
	engine->shared_groups = calloc(engine->cpu_limit, sizeof(*engine->shared_groups));
	engine->cool_down = add_cool_down(loop, engine);
	engine->hotplug = (struct hotplug){.loop = loop, .notice = notice_hotplug, .context = engine};
	if (!engine->shared_groups || !engine->cool_down || workers_new(loop, &engine->workers) < 0 ||
	    tracker_new(&engine->bank_setting.tracker) < 0 || collector_new(engine, loop, &engine->collector) < 0 ||
	    arbiter_new(engine, loop, &engine->arbiter) < 0 || add_banks(engine) < 0) {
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
	if (engine->n_banks && cgroups_are_known_to_perf())
		return "timer";
	return !*why_not_bpf ? "bpf" : cgroups_are_known_to_perf() ? "kernel" : "";
}

void engine_free(struct engine *engine) {
	if (!engine)
		return;
	workers_free(engine->workers);
	arbiter_free(engine->arbiter);
	collector_free(engine->collector);
	for (size_t i = 0; i < engine->n_banks; i++)
		bank_free(engine->banks[i].bank);
	free(engine->banks);
	tracker_free(engine->bank_setting.tracker);
	keepalive_drop(&engine->keepalive);
	if (engine->cool_down) {
		int fd = event_get_fd(engine->cool_down);
		event_free(engine->cool_down);
		close(fd);
	}

	free(engine->shared_groups);
	free(engine);
}
