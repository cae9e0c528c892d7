/* The server's certificate and key, and the CA of its clients, kept up to date with their files. */
#pragma once

#include <event2/bufferevent.h>

#include "client/exporter/settings.h"

struct tls;

/* *out is NULL if the settings ask for no TLS. They must outlive it. */
int tls_new(const struct settings *settings, struct tls **out, struct refusal *refusal);
void tls_free(struct tls *tls);

/* Reads the files again if they have changed. While they are unusable, as midway through a renewal, the old ones serve.
 */
void tls_refresh(struct tls *tls);

/* For a new connection; NULL when out of memory. */
struct bufferevent *tls_accept(struct tls *tls, struct event_base *base);

/* Whether a connection came from tls_accept(). Where that gives NULL, libevent goes on without TLS. */
bool tls_protects(struct bufferevent *connection);

/* In Unix time. */
uint64_t tls_expiry_s(const struct tls *tls);
