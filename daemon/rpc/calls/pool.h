/* Memory for the messages of one reply, freed together. */
#pragma once

#include "daemon/rpc/connection.h"

/* Starts zeroed. Once out of memory it gives NULL, and is `failed`. */
struct pool {
	void **blocks;
	size_t n_blocks;
	bool failed;
};

void *pool_array(struct pool *pool, size_t n, size_t size);
void *pool_message(struct pool *pool, const ProtobufCMessageDescriptor *type);

/* Takes over a malloc'ed text, or copies one. Never NULL. */
char *pool_keep(struct pool *pool, char *text);
char *pool_text(struct pool *pool, const char *text);

/* Sends the reply unless the pool has failed, and frees the pool. */
int pool_reply(struct pool *pool, struct connection *connection, Cpcd__Reply *reply, struct refusal *refusal);
