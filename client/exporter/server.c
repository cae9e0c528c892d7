#include "client/exporter/server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <signal.h>

#include "client/exporter/log.h"
#include "client/exporter/metrics.h"
#include "client/exporter/page.h"
#include "client/exporter/port.h"
#include "client/exporter/sampling.h"
#include "client/exporter/scrapers.h"

/* Nothing is counted between the daemon's start and the next attempt. */
#define RECONNECT_NS (200 * NS_PER_MS)
/* Without scrapes, rows would pile up in the daemon, and cgroups that need a binding would not get one. */
#define UNSCRAPED_SAMPLE_NS (60 * NS_PER_S)
/* Totals are due soon, but a sample's cost grows with its rows. */
#define TOTALS_WAIT_PER_ROW_NS (20 * NS_PER_MS)
#define TOTALS_WAIT_MAX_NS (20 * NS_PER_S)

static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

struct server {
	const struct settings_source *source;
	struct settings **settings;
	struct collector collector; /* the sampling thread's while a sample is late */
	struct event_base *base;
	struct event *timer, *sentinel, *signals[ARRAY_SIZE(signals)];
	struct port port;
	struct scrapers scrapers;
	struct process_facts facts;
	struct page page;
	uint64_t page_number; /* of its totals */
	bool has_news;        /* that the page lacks */
	bool is_late;
	bool wants_reload;
	uint64_t fresh_until_ns;
};

static bool is_up(const struct server *server) {
	return !server->is_late && server->collector.client;
}

static void render(struct server *server) {
	struct text text = {0};
	if (server->port.tls)
		tls_refresh(server->port.tls);
	server->facts.certificate_expiry_s = server->port.tls ? tls_expiry_s(server->port.tls) : 0;
	metrics_write_state(&text, server->is_late ? NULL : &server->collector);
	metrics_write_process(&text, &server->facts);
	page_set_head(&server->page, &text);
	server->has_news = false;
	if (server->is_late)
		return;
	/* The old totals go first, so that two pages are not in memory at once. */
	size_t size = server->page.totals ? evbuffer_get_length(server->page.totals) : 0;
	page_set_totals(&server->page, &text);
	text.failed = array_reserve(&text.bytes, &text.capacity, size + size / 8, 1) < 0;
	cgroups_prepare_page(&server->collector.cgroups, ++server->page_number);
	metrics_write_totals(&text, &server->collector);
	page_set_totals(&server->page, &text);
}

/* The collector comes last, and can hardly fail, since only the port can be put back as it was. */
static int configure(struct server *server, const struct settings *settings, struct refusal *refusal) {
	int r = settings->totals ? totals_check(settings->totals, refusal) : 0;
	if (r == 0 && !patterns_are_empty(&settings->patterns))
		r = cgroups_open_root(&server->collector.cgroups, refusal);
	if (r < 0 || (r = port_configure(&server->port, settings, refusal)) < 0)
		return r;
	if ((r = collector_configure(&server->collector, settings, refusal)) < 0 && settings != *server->settings)
		port_configure(&server->port, *server->settings, &(struct refusal){0});
	return r;
}

static void reload(struct server *server) {
	struct settings *settings = NULL;
	struct refusal refusal;
	server->wants_reload = false;
	server->facts.reload_has_failed =
		settings_load(server->source, &settings, &refusal) < 0 || configure(server, settings, &refusal) < 0;
	if (server->facts.reload_has_failed) {
		log_line(LOG_ERR, "keeping the previous settings: %s", refusal.text);
		settings_free(settings);
		return;
	}
	settings_free(*server->settings);
	*server->settings = settings;
	log_line(LOG_INFO, "reloaded the settings");
}

static uint64_t time_to_next_sample(const struct server *server) {
	if (!is_up(server))
		return RECONNECT_NS;
	if (!(*server->settings)->totals)
		return UNSCRAPED_SAMPLE_NS;
	return max_u64(NS_PER_S, min_u64(server->collector.cgroups.n_busy * TOTALS_WAIT_PER_ROW_NS, TOTALS_WAIT_MAX_NS));
}

static void on_wake(evutil_socket_t fd, short what, void *context);

static void advance(struct server *server) {
	if (!server->is_late)
		server->collector.cgroups.seen_page = scrapers_seen_page(&server->scrapers, monotonic_ns());
	server->is_late = !sampling_advance(&server->collector);
}

static void sample(struct server *server) {
	uint64_t start_ns = monotonic_ns();
	event_del(server->sentinel);
	advance(server);
	/* Between two samples, so that no count is lost. */
	if (server->wants_reload && !server->is_late) {
		reload(server);
		advance(server);
	}
	server->has_news = true;
	/* An attempt that has failed must not be followed at once by another. */
	server->fresh_until_ns = (is_up(server) ? start_ns : monotonic_ns()) + NS_PER_S;
	struct timespec wait = timespec_of(time_to_next_sample(server));
	event_base_update_cache_time(server->base);
	evtimer_add(server->timer, (&(struct timeval){wait.tv_sec, wait.tv_nsec / (long)NS_PER_US}));
	if (is_up(server) && server->collector.sentinel_fd >= 0 &&
	    event_assign(server->sentinel, server->base, server->collector.sentinel_fd, EV_READ, on_wake, server) == 0)
		event_add(server->sentinel, NULL);
}

static void on_wake(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	sample(context);
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *context) {
	struct server *server = context;
	if (number != SIGHUP) {
		event_base_loopbreak(server->base);
		return;
	}
	server->wants_reload = true;
	sample(server);
}

static void on_scraper_close(struct evhttp_connection *connection, void *scrapers) {
	scrapers_note_close(scrapers, connection);
}

static void serve_metrics(struct server *server, struct evhttp_request *request) {
	if (monotonic_ns() >= server->fresh_until_ns)
		sample(server);
	if (server->has_news)
		render(server);
	/* Prometheus and its kin send this, and a person with curl does not. */
	if (evhttp_find_header(evhttp_request_get_input_headers(request), "X-Prometheus-Scrape-Timeout-Seconds")) {
		struct evhttp_connection *connection = evhttp_request_get_connection(request);
		char *host;
		evhttp_connection_get_peer(connection, &host, &(uint16_t){0});
		scrapers_note_scrape(&server->scrapers, connection, host, server->page_number, monotonic_ns());
		evhttp_connection_set_closecb(connection, on_scraper_close, &server->scrapers);
	}
	page_send(&server->page, request);
}

static void send_text(struct evhttp_request *request, int status, const char *type, const char *text) {
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
	evhttp_send_reply(request, status, NULL, NULL);
}

static void serve(void *context, struct evhttp_request *request, const char *path) {
	struct server *server = context;
	if (!strcmp(path, "/metrics"))
		serve_metrics(server, request);
	else if (!strcmp(path, "/healthz") || (!strcmp(path, "/readyz") && is_up(server)))
		send_text(request, HTTP_OK, "text/plain", "ok\n");
	else if (!strcmp(path, "/readyz"))
		send_text(request, HTTP_SERVUNAVAIL, "text/plain", "the daemon does not answer\n");
	else if (!strcmp(path, "/"))
		send_text(request, HTTP_OK, "text/html",
		          "<!DOCTYPE html><title>cpcd-exporter</title><a href=\"metrics\">metrics</a>\n");
	else
		evhttp_send_error(request, HTTP_NOTFOUND, NULL);
}

static int server_start(struct server *server, struct refusal *refusal) {
	struct event_base *base = server->base = event_base_new();
	if (!base || !(server->timer = evtimer_new(base, on_wake, server)) ||
	    !(server->sentinel = event_new(base, -1, 0, on_wake, server)))
		return refuse_no_memory(refusal);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (!(server->signals[i] = evsignal_new(base, signals[i], on_signal, server)) ||
		    evsignal_add(server->signals[i], NULL) < 0)
			return refuse_no_memory(refusal);
	server->port = (struct port){.base = base, .serve = serve, .context = server};
	return configure(server, *server->settings, refusal);
}

static void server_finish(struct server *server) {
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (server->signals[i])
			event_free(server->signals[i]);
	if (server->timer)
		event_free(server->timer);
	if (server->sentinel)
		event_free(server->sentinel);
	port_finish(&server->port);
	page_finish(&server->page);
	collector_finish(&server->collector);
	if (server->base)
		event_base_free(server->base);
}

int server_run(const struct settings_source *source, struct settings **settings, struct refusal *refusal) {
	struct server server = {.source = source, .settings = settings, .facts.start_ns = read_clock_ns(CLOCK_REALTIME)};
	collector_init(&server.collector);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	int r = server_start(&server, refusal);
	if (r == 0) {
		render(&server); /* in case the first sample is late */
		sample(&server);
		event_base_dispatch(server.base);
		if ((*settings)->totals && is_up(&server)) {
			server.collector.is_ending = true;
			sample(&server);
		}
		sampling_finish();
	}
	server_finish(&server);
	return r;
}
