/* Memory for the messages of one reply, freed together. */
#pragma once

#include "daemon/rpc/connection.h"
#include "proto/util/arena.h"

/* Starts zeroed. Once out of memory it gives NULL, and is `failed`. */
struct pool {
	struct arena arena;
	bool failed;
};

void *pool_array(struct pool *pool, size_t n, size_t size);
void *pool_message(struct pool *pool, const ProtobufCMessageDescriptor *type);

/* Neither gives NULL. */
char *pool_text(struct pool *pool, const char *text);
char *pool_cpus(struct pool *pool, const struct cpu_list *cpus);

/* Sends the reply, or a refusal if the pool has failed, and frees the pool. */
void pool_reply(struct pool *pool, struct connection *connection, Cpcd__Reply *reply);
