/*
 * The socket to the daemon, with at most one call in flight. Its user provides the locking. It never calls malloc():
 * a signal handler may be waiting for that lock, having interrupted a malloc() in its own thread.
 */
#pragma once

#include <stdatomic.h>

#include "proto/cpcd.pb-c.h"
#include "proto/framing.h"

struct passed_fds {
	int fds[REPLY_FDS_MAX];
	size_t n_fds;
};

struct channel {
	int fd;
	atomic_int broken; /* 0, or the errno that every call gives from now on; needs no lock */
	unsigned patience_s;
	uint64_t call_id;
	uint8_t *bytes; /* the call while it is sent, then what has come of the reply */
	size_t capacity;
	size_t received;
	struct decode_space space;
};

/* A socket connected to `path`, or a negative errno. */
int channel_dial(const char *path, unsigned patience_s);

/* Owns the socket from then on, even on failure. */
int channel_init(struct channel *channel, int socket_fd, unsigned patience_s);
void channel_finish(struct channel *channel);

/* Makes sure that samples of this many requests need no allocation. */
int channel_reserve(struct channel *channel, size_t n_requests);

int channel_send(struct channel *channel, Cpcd__Call *call);

/*
 * The reply to the call in flight, which lasts until the next use of the channel. A refusal is a failure. Without
 * `wait`, gives -EAGAIN until all of it has come. Descriptors go to `passed`, even on failure; NULL discards them.
 */
int channel_receive(struct channel *channel, bool wait, struct passed_fds *passed, const Cpcd__Reply **reply);

/* Carries a reply out from under the lock. */
struct saved_reply {
	uint8_t *bytes;
	size_t size;
	uint8_t small[2048];
};

/* Saves the reply just received. Opening ends the saved one, needs no lock, and gives a reply for reply_free(). */
int channel_save_reply(const struct channel *channel, struct saved_reply *saved);
int saved_reply_open(struct saved_reply *saved, Cpcd__Reply **reply);

void passed_fds_close(struct passed_fds *passed);

/* These need no lock. Each gives the failure of a broken channel; only channel_probe() makes a system call to see. */
int channel_check(const struct channel *channel);
int channel_probe(struct channel *channel);
int channel_break(struct channel *channel, int error);

/* Breaks the channel over a reply that the protocol does not allow. */
int channel_reject_reply(struct channel *channel);
