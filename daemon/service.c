#include "daemon/service.h"

#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>

#include "build_config.h"
#include "daemon/log.h"
#include "daemon/rpc/listener.h"
#include "daemon/rpc/server.h"
#include "daemon/rpc/tables.h"
#include "daemon/safe_path.h"

enum service_event {
	ON_TERMINATE,
	ON_INTERRUPT,
	ON_HANG_UP,
	ON_WATCHDOG,
	N_EVENTS
};

struct service {
	const struct config_source *source;
	struct config config;
	uint64_t descriptors_per_user;
	struct pcbe *pcbe;
	struct server server;
	struct listener *listener;
	struct event *events[N_EVENTS];
};

/* Gives how many descriptors one user may have, so that others always have some. */
static uint64_t raise_descriptor_limit(void) {
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur / 2;
}

/* Only the msr back end needs it. Each thread has its own capabilities, so this must come before any starts. */
static void drop_raw_io(void) {
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	if (syscall(SYS_capget, &header, sets) < 0)
		return;
	sets[0].effective &= ~(1U << CAP_SYS_RAWIO);
	sets[0].permitted &= ~(1U << CAP_SYS_RAWIO);
	syscall(SYS_capset, &header, sets);
}

static void apply_limits(struct service *service) {
	for (enum quota_kind kind = 0; kind < N_QUOTAS; kind++)
		service->server.quotas.limits[kind] = min_u64(
			service->config.limits[kind], kind == QUOTA_DESCRIPTORS ? service->descriptors_per_user : UINT64_MAX);
}

static void show_status(const struct service *service) {
	sd_notifyf(false, "STATUS=Back end %s; clients: %zu; bindings: %zu", service->pcbe->backend,
	           service->server.n_clients, service->server.n_bindings);
}

static void reload(struct service *service) {
	struct config loaded;
	struct refusal refusal;
	sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%ju", (uintmax_t)(monotonic_ns() / NS_PER_US));
	if (config_load(service->source, &loaded, &refusal) < 0) {
		log_message(LOG_ERR, "keeping the old policy: %s", refusal.text);
	} else {
		const char *key = config_needs_restart(&service->config, &loaded);
		if (key)
			log_message(LOG_WARNING, "the new value of %s takes effect only when cpcd is restarted", key);
		struct policy old = service->config.policy;
		service->config.policy = loaded.policy;
		loaded.policy = old;
		memcpy(service->config.limits, loaded.limits, sizeof(loaded.limits));
		apply_limits(service);
		server_apply_policy(&service->server);
		log_message(LOG_INFO, "reloaded %s", service->source->path);
	}
	config_clear(&loaded);
	if (service->listener)
		tables_reload(&service->server);
	sd_notify(false, "READY=1");
}

static void take_signal(evutil_socket_t signal_number, short what UNUSED, void *context) {
	struct service *service = context;
	if (signal_number == SIGHUP) {
		reload(service);
		return;
	}
	sd_notify(false, "STOPPING=1");
	listener_free(service->listener);
	service->listener = NULL;
	server_stop(&service->server);
}

static void feed_watchdog(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	sd_notify(false, "WATCHDOG=1");
	show_status(context);
}

static int add_events(struct service *service, bool is_private, struct refusal *refusal) {
	static const int signals[] = {[ON_TERMINATE] = SIGTERM, [ON_INTERRUPT] = SIGINT, [ON_HANG_UP] = SIGHUP};
	struct event_base *loop = service->server.loop;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		/* A private daemon shares its client's terminal, and must outlast the client's reaction to it. */
		if (is_private && i != ON_TERMINATE)
			signal(signals[i], SIG_IGN);
		else if (!(service->events[i] = evsignal_new(loop, signals[i], take_signal, service)) ||
		         evsignal_add(service->events[i], NULL) < 0)
			return refuse_no_memory(refusal);
	}
	uint64_t watchdog_us;
	if (is_private || sd_watchdog_enabled(false, &watchdog_us) <= 0)
		return 0;
	struct timeval period = {(time_t)(watchdog_us / 2000000), (suseconds_t)(watchdog_us / 2 % 1000000)};
	service->events[ON_WATCHDOG] = event_new(loop, -1, EV_PERSIST, feed_watchdog, service);
	return service->events[ON_WATCHDOG] && event_add(service->events[ON_WATCHDOG], &period) == 0
	           ? 0
	           : refuse_no_memory(refusal);
}

static int check_proc(struct refusal *refusal) {
	char self[32] = "";
	if (readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid())
		return 0;
	return refuse(refusal, NOT_SUPPORTED, "/proc is missing, or is another PID namespace's; mount one for cpcd's own");
}

static int open_back_end(struct service *service, struct refusal *refusal) {
	const struct config *config = &service->config;
	struct pcbe_config wanted = {
		.choice = config->backend,
		.device_root = config->paths[KEY_DEVICE_ROOT],
		.state_dir = config->paths[KEY_STATE_DIR],
		.event_tables = config->paths[KEY_EVENT_TABLES],
		.defers_tables = true,
	};
	int r = pcbe_open(&wanted, &service->pcbe, refusal);
	if (r < 0)
		return r;
	if (strcmp(service->pcbe->backend, "msr") != 0)
		drop_raw_io();
	log_stop_waiting();
	for (size_t i = 0; i < service->pcbe->n_notes; i++)
		log_message(LOG_WARNING, "%s; %s", service->pcbe->notes[i].cause, service->pcbe->notes[i].fix);
	return 0;
}

static int make_private(struct policy *policy, struct refusal *refusal) {
	log_be_quiet();
	signal(SIGQUIT, SIG_IGN);
	policy->is_private = true;
	return policy_add_rule(policy, (struct rule){RULE_EVERYONE, 0, grants_within_reach()}, refusal);
}

/* Calls are served outside libevent's callbacks, where the time that it would read after each wait is of no use. */
static struct event_base *new_loop(void) {
	struct event_config *config = event_config_new();
	if (!config)
		return NULL;
	event_config_set_flag(config, EVENT_BASE_FLAG_NO_CACHE_TIME);
	struct event_base *loop = event_base_new_with_config(config);
	event_config_free(config);
	return loop;
}

static int start(struct service *service, int private_fd, struct refusal *refusal) {
	struct server *server = &service->server;
	struct config *config = &service->config;
	bool is_private = private_fd >= 0;
	int r = config_load(service->source, config, refusal);
	if (r == 0)
		r = is_private ? make_private(&config->policy, refusal)
		               : safe_path_check(config->paths[KEY_STATE_DIR], "state-dir", refusal);
	if (r < 0 || (r = check_proc(refusal)) < 0)
		return r;
	service->descriptors_per_user = raise_descriptor_limit() * (is_private ? 2 : 1);
	if (!(server->loop = new_loop()))
		return refuse_no_memory(refusal);
	if ((r = add_events(service, is_private, refusal)) < 0 || (r = open_back_end(service, refusal)) < 0)
		return r;
	if (engine_new(service->pcbe, server->loop, &config->reserve, &server->engine) < 0 ||
	    server_init(server, &config->policy) < 0)
		return refuse_no_memory(refusal);
	apply_limits(service);
	/* A private daemon listens only where it is told to: in a directory that its client keeps others out of. */
	if (!is_private || service->source->flags[KEY_SOCKET])
		r = listener_new(server, config->paths[KEY_SOCKET], &service->listener, refusal);
	if (r < 0 || !is_private)
		return r;
	connection_admit(server, private_fd);
	server->stops_when_empty = true;
	return 0;
}

int service_run(const struct config_source *source, int private_fd, struct refusal *refusal) {
	struct service service = {.source = source};
	signal(SIGPIPE, SIG_IGN);
	umask(022);
	int r = start(&service, private_fd, refusal);
	if (r == 0 && private_fd < 0) {
		log_message(LOG_INFO, "version %s is ready, with the %s back end", CPCD_VERSION, service.pcbe->backend);
		show_status(&service);
		sd_notify(false, "READY=1");
		/* Before any name needs them, so that a broken one is in the log at the start. */
		tables_start_reading(&service.server);
	}
	if (r == 0)
		server_run(&service.server);

	listener_free(service.listener);
	for (size_t i = 0; i < N_EVENTS; i++)
		if (service.events[i])
			event_free(service.events[i]);
	server_clear(&service.server);
	engine_free(service.server.engine);
	pcbe_close(service.pcbe);
	if (service.server.loop)
		event_base_free(service.server.loop);
	config_clear(&service.config);
	return r;
}
