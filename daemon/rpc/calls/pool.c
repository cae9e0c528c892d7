#include "daemon/rpc/calls/pool.h"

#include <string.h>

static void *adopt(struct pool *pool, void *block) {
	void **place = block ? ARRAY_APPEND(pool->blocks, pool->n_blocks) : NULL;
	if (place)
		return *place = block;
	free(block);
	pool->failed = true;
	return NULL;
}

void *pool_array(struct pool *pool, size_t n, size_t size) {
	return adopt(pool, calloc(n ? n : 1, size));
}

void *pool_message(struct pool *pool, const ProtobufCMessageDescriptor *type) {
	void *message = pool_array(pool, 1, type->sizeof_message);
	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

char *pool_keep(struct pool *pool, char *text) {
	char *kept = adopt(pool, text);
	return kept ? kept : (char *)protobuf_c_empty_string;
}

char *pool_text(struct pool *pool, const char *text) {
	return text && *text ? pool_keep(pool, strdup(text)) : (char *)protobuf_c_empty_string;
}

int pool_reply(struct pool *pool, struct connection *connection, Cpcd__Reply *reply, struct refusal *refusal) {
	if (!pool->failed)
		connection_reply(connection, reply, NULL, 0);
	for (size_t i = 0; i < pool->n_blocks; i++)
		free(pool->blocks[i]);
	free(pool->blocks);
	return pool->failed ? refuse_no_memory(refusal) : 0;
}
