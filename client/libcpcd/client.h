/* A connection, which threads and bindings share. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "client/libcpcd/call.h"
#include "client/libcpcd/channel.h"
#include "client/libcpcd/queue.h"

struct cpcd_client {
	volatile bool *original; /* on a page that the kernel clears in a child of fork() */
	struct channel channel;
	uint64_t tick_hz;
	bool offers_direct;
	const volatile uint32_t *lifeline; /* a word of the daemon's, or NULL; see LIFELINE_CUT */
	atomic_size_t references;          /* the user's, and one for each binding */

	pthread_mutex_t lock; /* guards the channel and the queue */
	struct nowait_queue queue;
	sigset_t holder_mask; /* what unlocking gives back to the thread that holds the lock */
	int holder_cancel_state;
};

#define CALL(CASE, member, message)                                                                                    \
	{                                                                                                                  \
		.base = PROTOBUF_C_MESSAGE_INIT(&cpcd__call__descriptor), .body_case = CPCD__CALL__BODY_##CASE,                \
		.member = (message)                                                                                            \
	}

void client_unref(struct cpcd_client *client);

static inline bool client_is_usable(const struct cpcd_client *client) {
	return *client->original && !atomic_load_explicit(&client->channel.broken, memory_order_relaxed);
}

/* Gives -ECHILD, or the failure of a broken channel. */
int client_check(const struct cpcd_client *client);

/* From now on this thread blocks the signal while it holds a client's lock, so that the handler can take it. */
void client_hold_off(int signal_number);

/* Succeeds on a broken channel too. Only rows may be allocated under the lock; channel.h says why. */
int client_lock(struct cpcd_client *client);
void client_unlock(struct cpcd_client *client);

/* One round trip under the lock. The reply has the body that answers the call, and lasts until the next or unlock. */
int client_exchange(struct cpcd_client *client, Cpcd__Call *call, struct passed_fds *passed, const Cpcd__Reply **reply);

/* The same, but it takes the lock, and the reply is for reply_free(). Descriptors go to `passed`, even on failure. */
int client_call(struct cpcd_client *client, Cpcd__Call *call, struct passed_fds *passed, Cpcd__Reply **reply);
