#include "daemon/engine/workers.h"

#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>

#define WORKERS_MAX 64
#define GIVE_WAY_NS (100 * NS_PER_US)
#define NEW_WORK_NS (400 * NS_PER_US) /* after a longer gap between two calls, the thread has been idle */
#define STACK_SIZE ((size_t)512 * 1024)

struct workers {
	pthread_t threads[WORKERS_MAX];
	size_t n_threads;
	size_t n_jobs; /* submitted and not yet finished */
	int done_fd;
	struct event *done_event;

	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct job_queue waiting;
	struct job_queue done;
	bool stopping;
};

int start_thread(pthread_t *thread, const char *name, void *(*run)(void *context), void *context) {
	sigset_t all, previous;
	pthread_attr_t attributes;
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	int error = pthread_create(thread, &attributes, run, context);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_attr_destroy(&attributes);
	if (error)
		return -ENOMEM;
	pthread_setname_np(*thread, name);
	return 0;
}

bool wait_until(sem_t *semaphore, uint64_t deadline_ns) {
	struct timespec deadline = timespec_of(deadline_ns);
	int r;
	do
		r = deadline_ns == NO_DEADLINE ? sem_wait(semaphore) : sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline);
	while (r < 0 && errno == EINTR);
	return r == 0;
}

void give_way(void) {
	static _Thread_local uint64_t latest_ns, due_ns;
	uint64_t now_ns = monotonic_ns();
	if (now_ns - latest_ns > NEW_WORK_NS) {
		due_ns = max_u64(due_ns, now_ns + GIVE_WAY_NS);
	} else if (now_ns >= due_ns) {
		sched_yield();
		uint64_t waited_ns = monotonic_ns() - now_ns;
		now_ns += waited_ns;
		due_ns = now_ns + max_u64(waited_ns, GIVE_WAY_NS);
	}
	latest_ns = now_ns;
}

static _Thread_local bool is_worker;

void give_way_if_worker(void) {
	if (is_worker)
		give_way();
}

static struct job *take_job(struct job_queue *queue) {
	struct job *job = TAILQ_FIRST(queue);
	if (job)
		TAILQ_REMOVE(queue, job, link);
	return job;
}

static void *do_jobs(void *context) {
	struct workers *workers = context;
	is_worker = true;
	pthread_mutex_lock(&workers->lock);
	while (!workers->stopping) {
		struct job *job = take_job(&workers->waiting);
		if (!job) {
			pthread_cond_wait(&workers->wake, &workers->lock);
			continue;
		}
		pthread_mutex_unlock(&workers->lock);
		job->work(job);
		pthread_mutex_lock(&workers->lock);
		TAILQ_INSERT_TAIL(&workers->done, job, link);
		pthread_mutex_unlock(&workers->lock);
		eventfd_write(workers->done_fd, 1);
		pthread_mutex_lock(&workers->lock);
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

static void start_job(struct workers *workers, struct job *job);

static void finish_job(struct workers *workers, struct job *job) {
	struct job *next = job->line ? take_job(&job->line->waiting) : NULL;
	if (next)
		start_job(workers, next);
	else if (job->line)
		job->line->is_busy = false;
	job->finish(job);
}

static void finish_jobs(evutil_socket_t fd, short what UNUSED, void *context) {
	struct workers *workers = context;
	eventfd_t n_posts;
	eventfd_read(fd, &n_posts);
	for (;;) {
		pthread_mutex_lock(&workers->lock);
		struct job *job = take_job(&workers->done);
		pthread_mutex_unlock(&workers->lock);
		if (!job)
			return;
		workers->n_jobs--;
		finish_job(workers, job);
	}
}

static void start_job(struct workers *workers, struct job *job) {
	if (workers->n_jobs >= workers->n_threads && workers->n_threads < WORKERS_MAX &&
	    start_thread(&workers->threads[workers->n_threads], "cpcd-worker", do_jobs, workers) == 0)
		workers->n_threads++;
	if (!workers->n_threads) {
		job->work(job);
		finish_job(workers, job);
		return;
	}
	workers->n_jobs++;
	pthread_mutex_lock(&workers->lock);
	TAILQ_INSERT_TAIL(&workers->waiting, job, link);
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_signal(&workers->wake);
}

void workers_submit(struct workers *workers, struct job *job) {
	if (job->line && job->line->is_busy) {
		TAILQ_INSERT_TAIL(&job->line->waiting, job, link);
		return;
	}
	if (job->line) {
		job->line->is_busy = true;
		TAILQ_INIT(&job->line->waiting);
	}
	start_job(workers, job);
}

int workers_new(struct event_base *loop, struct workers **out) {
	struct workers *workers = calloc(1, sizeof(*workers));
	if (!workers)
		return -ENOMEM;
	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->wake, NULL);
	TAILQ_INIT(&workers->waiting);
	TAILQ_INIT(&workers->done);
	workers->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (workers->done_fd >= 0)
		workers->done_event = event_new(loop, workers->done_fd, EV_READ | EV_PERSIST, finish_jobs, workers);
	if (!workers->done_event || event_add(workers->done_event, NULL) < 0) {
		workers_free(workers);
		return -ENOMEM;
	}
	*out = workers;
	return 0;
}

void workers_retire(struct workers *workers) {
	if (workers->n_jobs || !workers->n_threads)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_broadcast(&workers->wake);
	for (size_t i = 0; i < workers->n_threads; i++)
		pthread_join(workers->threads[i], NULL);
	workers->n_threads = 0;
	workers->stopping = false;
	malloc_trim(0);
}

void workers_free(struct workers *workers) {
	if (!workers)
		return;
	workers_retire(workers);
	if (workers->done_event)
		event_free(workers->done_event);
	close_fd(&workers->done_fd);
	free(workers);
}
