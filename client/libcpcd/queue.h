/*
 * Samples that nobody waits for. They queue in the client, and only the first is in flight, so that sending never
 * blocks. Whoever next holds the lock collects answers for all of them.
 */
#pragma once

#include <sys/queue.h>

#include "client/libcpcd/cpcd.h"
#include "proto/refusal.h"

struct nowait_entry {
	enum {
		NOWAIT_IDLE,
		NOWAIT_QUEUED,
		NOWAIT_ANSWERED,
	} state;
	STAILQ_ENTRY(nowait_entry) link;
	int (*advance)(struct nowait_entry *entry, bool wait); /* gives -EAGAIN until it has all its pages */
	bool first_page;
	struct cpcd_buf *_Atomic answer; /* made at the first need, outside the lock */
	int result;
	struct refusal failure;
};

struct nowait_queue {
	STAILQ_HEAD(, nowait_entry) entries;
	bool in_flight;
	size_t n_answered;
	int answered_fd; /* an eventfd, readable while an answer waits to be collected */
	int poll_fd;     /* an epoll of that and the socket; both are -1 until the user asks for it */
};

void nowait_queue_init(struct nowait_queue *queue);
void nowait_queue_finish(struct nowait_queue *queue);

/* These need the client's lock. With `wait`, the queue ends up empty and the channel idle. */
void nowait_advance(struct nowait_queue *queue, bool wait);
void nowait_forget(struct nowait_queue *queue, struct nowait_entry *entry);
