/* What all connections have in common. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/policy/decide.h"
#include "daemon/policy/quota.h"
#include "proto/framing.h"

/* Starts zeroed. Its owner sets the loop and the engine before server_init(), and frees them afterwards. */
struct server {
	struct event_base *loop;
	struct engine *engine;
	const struct policy *policy;
	struct quotas quotas;
	bool stops_when_empty;
	int lifeline_fd; /* not its own; may be -1 */

	TAILQ_HEAD(, connection) connections;
	TAILQ_HEAD(, connection) ready; /* those with something to do */
	size_t n_ready;
	struct loop_users users;
	struct event *debt_timer;
	size_t n_clients;
	size_t n_bindings;
	uint64_t last_binding_id;
	uint64_t n_refusals[CODE_LIMIT];
	bool is_reading_tables;
	struct job table_reading;

	/* Scratch, for the one call that is being handled. */
	struct decode_space decode_space;
	uint8_t *reply_bytes;
};
