#include "client/exporter/port.h"

#include <event2/event.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "client/exporter/log.h"

#define HEADERS_SIZE_MAX 8192
#define IDLE_CONNECTION_S 90
#define WHERE_SIZE (NI_MAXHOST + NI_MAXSERV + 4)

/* Connections leave this many for the daemon, the scan and the totals. */
#define SPARE_DESCRIPTORS 32

static struct evconnlistener *listener_of(const struct port *port) {
	return evhttp_bound_socket_get_listener(port->socket);
}

/* A new descriptor gets the lowest free number. */
static bool has_spare_descriptors(const struct port *port) {
	struct rlimit limit;
	int fd = fcntl(evhttp_bound_socket_get_fd(port->socket), F_DUPFD_CLOEXEC, 0);
	bool has_spare =
		fd >= 0 && (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)fd + SPARE_DESCRIPTORS < limit.rlim_cur);
	close_fd(&fd);
	return has_spare;
}

static void pause_accepting(struct port *port) {
	if (evtimer_add(port->resumption, &(struct timeval){.tv_sec = 1}) == 0)
		evconnlistener_disable(listener_of(port));
}

static void resume_accepting(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	struct port *port = context;
	if (has_spare_descriptors(port))
		evconnlistener_enable(listener_of(port));
	else
		pause_accepting(port);
}

/* A listener that fails stays readable, and would spin. Its context is libevent's own. */
static void on_accept_error(struct evconnlistener *listener UNUSED, void *context UNUSED) {
	log_line(LOG_WARNING, "cannot accept a connection: %s", strerror(errno));
	usleep(100 * NS_PER_MS / NS_PER_US);
}

static struct bufferevent *on_connection(struct event_base *base, void *context) {
	struct port *port = context;
	if (!has_spare_descriptors(port)) {
		log_line(LOG_WARNING, "there are too many connections; new ones wait until some have ended");
		pause_accepting(port);
	}
	return port->tls ? tls_accept(port->tls, base) : NULL;
}

/* A plain connection may be from before a reload that turned TLS on. */
static void on_request(struct evhttp_request *request, void *context) {
	struct port *port = context;
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	if (port->tls && !tls_protects(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request))))
		evhttp_send_error(request, HTTP_BADREQUEST, "This port takes HTTPS");
	else
		port->serve(port->context, request, path ? path : "");
}

static void spell_address(const struct sockaddr_storage *address, char where[WHERE_SIZE]) {
	char host[NI_MAXHOST] = "", service[NI_MAXSERV] = "";
	getnameinfo((const struct sockaddr *)address, sizeof(*address), host, sizeof(host), service, sizeof(service),
	            NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(where, WHERE_SIZE, address->ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, service);
}

static int start_listening(struct port *port, const struct settings *settings, struct refusal *refusal) {
	struct evconnlistener *listener = evconnlistener_new_bind(
		port->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, -1,
		(const struct sockaddr *)&settings->address, (int)settings->address_size);
	if (!listener) {
		int error = errno;
		char where[WHERE_SIZE];
		spell_address(&settings->address, where);
		return refuse(refusal, OUT_OF_RESOURCES, "cannot listen on %s: %s; choose another address with --listen%s",
		              where, strerror(error), port->socket ? ", or restart if the old one is in the way" : "");
	}
	/* Connections inherit this. Under TLS a reply takes several writes, and the last would wait for an ACK. */
	setsockopt(evconnlistener_get_fd(listener), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	struct evhttp_bound_socket *socket = evhttp_bind_listener(port->http, listener);
	if (!socket) {
		evconnlistener_free(listener);
		return refuse_no_memory(refusal);
	}
	evconnlistener_set_error_cb(listener, on_accept_error);
	if (port->socket)
		evhttp_del_accept_socket(port->http, port->socket);
	port->socket = socket;
	port->address = settings->address;
	return 0;
}

static int start_http(struct port *port, struct refusal *refusal) {
	port->http = evhttp_new(port->base);
	port->resumption = evtimer_new(port->base, resume_accepting, port);
	if (!port->http || !port->resumption)
		return refuse_no_memory(refusal);
	evhttp_set_gencb(port->http, on_request, port);
	evhttp_set_bevcb(port->http, on_connection, port);
	evhttp_set_allowed_methods(port->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_max_headers_size(port->http, HEADERS_SIZE_MAX);
	evhttp_set_max_body_size(port->http, 0);
	evhttp_set_timeout(port->http, IDLE_CONNECTION_S);
	return 0;
}

int port_configure(struct port *port, const struct settings *settings, struct refusal *refusal) {
	struct tls *tls = NULL;
	bool moves = memcmp(&port->address, &settings->address, settings->address_size) != 0;
	int r = port->http ? 0 : start_http(port, refusal);
	if (r < 0 || (r = tls_new(settings, &tls, refusal)) < 0 ||
	    (moves && (r = start_listening(port, settings, refusal)) < 0)) {
		tls_free(tls);
		return r;
	}
	tls_free(port->tls);
	port->tls = tls;
	struct sockaddr_storage address = settings->address;
	char where[WHERE_SIZE];
	getsockname(evhttp_bound_socket_get_fd(port->socket), (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	spell_address(&address, where);
	log_line(LOG_INFO, "serving %s://%s/metrics", tls ? "https" : "http", where);
	return 0;
}

void port_finish(struct port *port) {
	if (port->http)
		evhttp_free(port->http);
	if (port->resumption)
		event_free(port->resumption);
	tls_free(port->tls);
}
