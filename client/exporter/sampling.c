#include "client/exporter/sampling.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "client/exporter/log.h"
#include "client/libcpcd/call.h"

/* Prometheus gives up on a scrape after 10 s, and should hear by then that the daemon does not answer. */
#define LATE_S 3

static struct {
	pthread_t thread;
	bool has_thread;
	sem_t news; /* posted when either of the next two is set */
	atomic_bool is_done, is_late;
	atomic_bool is_abandoned;
} sampling;

static bool gives_up(unsigned waited_s) {
	if (waited_s >= LATE_S && !atomic_exchange(&sampling.is_late, true)) {
		log_line(LOG_WARNING, "the daemon has not answered for %u s; waiting for it, which loses no counts", waited_s);
		sem_post(&sampling.news);
	}
	return sampling.is_abandoned;
}

static void *take_sample(void *collector) {
	collector_sample(collector);
	sampling.is_done = true;
	sem_post(&sampling.news);
	return NULL;
}

static void start(struct collector *collector) {
	client_watch_waits(gives_up);
	sampling.is_done = sampling.is_late = false;
	sem_init(&sampling.news, 0, 0);
	sampling.has_thread = !pthread_create(&sampling.thread, NULL, take_sample, collector);
	if (!sampling.has_thread)
		take_sample(collector);
}

static void join(void) {
	if (sampling.has_thread)
		pthread_join(sampling.thread, NULL);
	sampling.has_thread = false;
}

bool sampling_advance(struct collector *collector) {
	if (!sampling.has_thread)
		start(collector);
	while (!sampling.is_done && !sampling.is_late)
		sem_wait(&sampling.news);
	if (!sampling.is_done)
		return false;
	join();
	if (sampling.is_late && collector->client)
		log_line(LOG_NOTICE, "the daemon answers again");
	return true;
}

void sampling_finish(void) {
	sampling.is_abandoned = true;
	join();
}
