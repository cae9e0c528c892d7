#include "client/exporter/server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>

#include "client/exporter/log.h"
#include "client/exporter/metrics.h"
#include "client/exporter/sampling.h"

#define HEADERS_SIZE_MAX 8192
#define IDLE_CONNECTION_S 90
/* Without scrapes, rows would pile up in the daemon, and cgroups that need a binding would not get one. */
#define UNSCRAPED_SAMPLE_S 300

struct server {
	struct collector *collector;
	struct event_base *base;
	struct evhttp *http;
	struct event *timer, *interrupt, *terminate;
	char *state;           /* how the page begins */
	struct evbuffer *page; /* the rest; replies share its memory, which lives until the last of them is sent */
	size_t page_size;
	uint64_t fresh_until_ns;
};

static void free_page(const void *bytes UNUSED, size_t length UNUSED, void *context) {
	free(context);
}

static void render_totals(struct server *server) {
	if (server->page)
		evbuffer_free(server->page);
	struct text text = {0};
	text.failed = array_reserve(&text.bytes, &text.capacity, server->page_size + server->page_size / 8, 1) < 0;
	metrics_write_totals(&text, server->collector);
	server->page_size = text.length;
	char *bytes = text_take(&text);
	server->page = bytes ? evbuffer_new() : NULL;
	if (server->page && evbuffer_add_reference(server->page, bytes, server->page_size, free_page, bytes) == 0)
		return;
	free(bytes);
	if (server->page)
		evbuffer_free(server->page);
	server->page = NULL;
}

static void render_state(struct server *server, const struct collector *collector) {
	struct text text = {0};
	metrics_write_state(&text, collector);
	free(server->state);
	server->state = text_take(&text);
}

static void sample(struct server *server) {
	uint64_t start_ns = monotonic_ns();
	bool has_ended = sampling_advance(server->collector);
	render_state(server, has_ended ? server->collector : NULL);
	if (has_ended)
		render_totals(server);
	bool is_up = has_ended && server->collector->client;
	/* An attempt that has failed must not be followed at once by another. */
	server->fresh_until_ns = (is_up ? start_ns : monotonic_ns()) + NS_PER_S;
	event_base_update_cache_time(server->base);
	evtimer_add(server->timer, &(struct timeval){.tv_sec = is_up ? UNSCRAPED_SAMPLE_S : 1});
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	sample(context);
}

static void on_metrics(struct evhttp_request *request, void *context) {
	struct server *server = context;
	if (monotonic_ns() >= server->fresh_until_ns)
		sample(server);
	bool wants_body = evhttp_request_get_command(request) != EVHTTP_REQ_HEAD;
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	if (!server->state || !server->page ||
	    (wants_body && (evbuffer_add(body, server->state, strlen(server->state)) < 0 ||
	                    evbuffer_add_buffer_reference(body, server->page) < 0))) {
		evhttp_send_error(request, HTTP_SERVUNAVAIL, "Out of memory");
		return;
	}
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
	                  "text/plain; version=0.0.4; charset=utf-8");
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void on_index(struct evhttp_request *request, void *context UNUSED) {
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add_printf(evhttp_request_get_output_buffer(request),
		                    "<!DOCTYPE html><title>cpcd-exporter</title><a href=\"metrics\">metrics</a>\n");
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "text/html");
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *base) {
	event_base_loopbreak(base);
}

static void resume_accepting(evutil_socket_t fd UNUSED, short what UNUSED, void *listener) {
	evconnlistener_enable(listener);
}

/* Out of descriptors, the listener stays readable, and would spin. */
static void on_accept_error(struct evconnlistener *listener, void *context UNUSED) {
	log_line(LOG_WARNING, "cannot accept a connection: %s", strerror(errno));
	if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
	                    &(struct timeval){.tv_sec = 1}) == 0)
		evconnlistener_disable(listener);
}

static int start_listening(struct server *server, struct refusal *refusal) {
	const struct settings *settings = server->collector->settings;
	struct sockaddr_storage address = settings->address;
	socklen_t size = settings->address_size;
	struct evconnlistener *listener = evconnlistener_new_bind(
		server->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, -1,
		(struct sockaddr *)&address, (int)size);
	int error = listener ? getsockname(evconnlistener_get_fd(listener), (struct sockaddr *)&address, &size) : errno;
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "", where[NI_MAXHOST + NI_MAXSERV + 4];
	getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
	            NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(where, sizeof(where), address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
	if (!listener)
		return refuse(refusal, OUT_OF_RESOURCES, "cannot listen on %s: %s; choose another address with --listen", where,
		              strerror(error));
	if (!evhttp_bind_listener(server->http, listener)) {
		evconnlistener_free(listener);
		return refuse_no_memory(refusal);
	}
	evconnlistener_set_error_cb(listener, on_accept_error);
	log_line(LOG_INFO, "serving http://%s/metrics", where);
	return 0;
}

static int server_start(struct server *server, struct refusal *refusal) {
	struct event_base *base = server->base = event_base_new();
	if (!base)
		return refuse_no_memory(refusal);
	server->http = evhttp_new(base);
	server->timer = evtimer_new(base, on_timer, server);
	server->interrupt = evsignal_new(base, SIGINT, on_signal, base);
	server->terminate = evsignal_new(base, SIGTERM, on_signal, base);
	if (!server->http || !server->timer || !server->interrupt || !server->terminate ||
	    evsignal_add(server->interrupt, NULL) < 0 || evsignal_add(server->terminate, NULL) < 0 ||
	    evhttp_set_cb(server->http, "/metrics", on_metrics, server) < 0 ||
	    evhttp_set_cb(server->http, "/", on_index, NULL) < 0)
		return refuse_no_memory(refusal);
	evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_max_headers_size(server->http, HEADERS_SIZE_MAX);
	evhttp_set_max_body_size(server->http, 0);
	evhttp_set_timeout(server->http, IDLE_CONNECTION_S);
	return start_listening(server, refusal);
}

static void server_finish(struct server *server) {
	struct event *events[] = {server->timer, server->interrupt, server->terminate};
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		if (events[i])
			event_free(events[i]);
	if (server->http)
		evhttp_free(server->http);
	if (server->page)
		evbuffer_free(server->page);
	free(server->state);
	if (server->base)
		event_base_free(server->base);
}

int server_run(struct collector *collector, struct refusal *refusal) {
	struct server server = {.collector = collector};
	signal(SIGPIPE, SIG_IGN);
	int r = server_start(&server, refusal);
	if (r == 0) {
		render_totals(&server); /* in case the first sample is late */
		sample(&server);
		event_base_dispatch(server.base);
		sampling_finish();
	}
	server_finish(&server);
	return r;
}
