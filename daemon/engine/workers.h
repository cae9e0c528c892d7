/* Threads for work that is long or may block on a device, so that the event loop never waits. */
#pragma once

#include <event2/event.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/queue.h>

#include "proto/util/support.h"

/* `work` runs on a worker, and then `finish` on the event loop. The submitter owns it. */
struct job {
	void (*work)(struct job *job);
	void (*finish)(struct job *job);
	struct job_line *line; /* may be NULL */
	TAILQ_ENTRY(job) link;
};

TAILQ_HEAD(job_queue, job);

/* Its jobs run one after another, so that together they take one CPU at most. Starts zeroed. Not thread-safe. */
struct job_line {
	bool is_busy;
	struct job_queue waiting;
};

struct workers;

/* Threads start as they are needed. */
int workers_new(struct event_base *loop, struct workers **out);

/* No job may be under way. */
void workers_free(struct workers *workers);

/* Unless a job is under way, ends the threads, which gives back their stacks and their caches of the heap. */
void workers_retire(struct workers *workers);

/* If no thread can be had, does the job before it returns. */
void workers_submit(struct workers *workers, struct job *job);

/*
 * For each piece of long work. The kernel may leave a client that has just been answered waiting for our CPU, so this
 * yields it now and then, for at most half of the time.
 */
void give_way(void);
void give_way_if_worker(void);

/* A thread with a small stack that takes no signals. */
int start_thread(pthread_t *thread, const char *name, void *(*run)(void *context), void *context);

/* Whether the semaphore was posted before the deadline, which may be NO_DEADLINE. */
bool wait_until(sem_t *semaphore, uint64_t deadline_ns);
