#include "daemon/rpc/calls/pool.h"

void *pool_array(struct pool *pool, size_t n, size_t size) {
	void *array = arena_alloc(&pool->arena, n * size);
	pool->failed |= !array;
	return array;
}

void *pool_message(struct pool *pool, const ProtobufCMessageDescriptor *type) {
	void *message = pool_array(pool, 1, type->sizeof_message);
	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

char *pool_text(struct pool *pool, const char *text) {
	char *copy = text ? pool_array(pool, strlen(text) + 1, 1) : NULL;
	return copy ? memcpy(copy, text, strlen(text) + 1) : (char *)protobuf_c_empty_string;
}

char *pool_cpus(struct pool *pool, const struct cpu_list *cpus) {
	char *text = cpu_list_format(cpus), *copy = pool_text(pool, text);
	pool->failed |= !text;
	free(text);
	return copy;
}

void pool_reply(struct pool *pool, struct connection *connection, Cpcd__Reply *reply) {
	struct refusal refusal;
	if (pool->failed && refuse_no_memory(&refusal))
		connection_refuse(connection, &refusal);
	else
		connection_reply(connection, reply, NULL, 0);
	arena_clear(&pool->arena);
}
