/* The listening socket, with HTTP and perhaps TLS on it. */
#pragma once

#include <event2/http.h>

#include "client/exporter/tls.h"

/* Starts zeroed, but for the first three. */
struct port {
	struct event_base *base;
	void (*serve)(void *context, struct evhttp_request *request, const char *path);
	void *context;

	struct evhttp *http;
	struct evhttp_bound_socket *socket;
	struct event *resumption;
	struct tls *tls;
	struct sockaddr_storage address; /* as it was asked for */
};

/* Takes new settings, which must outlive their use. If it fails, it goes on as it was. */
int port_configure(struct port *port, const struct settings *settings, struct refusal *refusal);
void port_finish(struct port *port);
