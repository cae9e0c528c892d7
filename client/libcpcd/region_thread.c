#include "client/libcpcd/region_thread.h"

#include <search.h>
#include <string.h>

#include "client/libcpcd/binding.h"
#include "client/libcpcd/failure.h"

/* Deeper than any stack of calls, so it is reached only by a loop that begins a region and never ends it. */
#define OPEN_MAX ((size_t)1 << 20)

_Thread_local struct region_thread *this_region_thread __attribute__((used));

/* A program may have markers in its malloc(). Volatile, since the compiler takes that to be libc's. */
static _Thread_local volatile bool is_preparing;

static pthread_key_t exit_key;
static bool has_exit_key;

/* What the program must find unchanged after a marker. */
struct callers_state {
	int error;
	int cancel_state;
	struct refusal failure;
	struct region_thread *thread;
};

static void begin_preparing(struct callers_state *state) {
	state->error = errno;
	state->failure = *last_failure();
	state->thread = this_region_thread;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state->cancel_state);
	this_region_thread = NULL;
	is_preparing = true;
	atomic_signal_fence(memory_order_seq_cst);
}

static void end_preparing(const struct callers_state *state) {
	atomic_signal_fence(memory_order_seq_cst);
	is_preparing = false;
	this_region_thread = state->thread;
	pthread_setcancelstate(state->cancel_state, NULL);
	*last_failure() = state->failure;
	errno = state->error;
}

static void vacate_slot(const void *node, VISIT visit, int depth UNUSED) {
	if (visit == postorder || visit == leaf)
		(*(struct region *const *)node)->slot->state = SLOT_VACANT;
}

static void region_free(void *item) {
	struct region *region = item;
	cpcd_buf_free(region->start);
	free(region);
}

/* Also for the thread that calls exit(). A marker in a later destructor starts afresh. */
static void __attribute__((destructor(101))) finish_thread(void) {
	struct region_thread *thread = this_region_thread;
	if (!thread || thread->generation != region_process.unforked->generation)
		return;
	struct callers_state state;
	begin_preparing(&state);
	twalk(thread->tree, vacate_slot);
	tdestroy(thread->tree, region_free);
	cpcd_release(thread->binding);
	cpcd_buf_free(thread->end);
	free(thread->open);
	state.thread = thread->forked_from;
	free(thread);
	end_preparing(&state);
}

static void on_thread_exit(void *thread UNUSED) {
	finish_thread();
}

static void make_exit_key(void) {
	has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static void stop_counting(struct region_thread *thread) {
	region_process_report_failure();
	thread->quick = NULL;
	struct callers_state state;
	begin_preparing(&state);
	cpcd_release(thread->binding);
	thread->binding = NULL;
	end_preparing(&state);
}

/* The stopwatch spares a sample the call for the time, which would be a third of its cost. */
static void prefer_stopwatch(struct cpcd_binding *binding) {
	struct direct *direct = binding->direct;
	if (direct && direct->has_short_way && !direct->stopwatch.span)
		direct->stopwatch = stopwatch_new(binding->client->tick_hz);
}

static struct region_thread *thread_new(struct region_thread *forked_from) {
	struct region_thread *thread = calloc(1, sizeof(*thread));
	if (!thread || !(thread->end = buf_alloc(region_process.n_requests))) {
		free(thread);
		region_process.table->saw_lost_marker = true;
		return NULL;
	}
	thread->generation = region_process_generation();
	thread->forked_from = forked_from;
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_exit_key);
	if (has_exit_key)
		pthread_setspecific(exit_key, thread);
	if (region_process_bind(&thread->binding) < 0)
		region_process_report_failure();
	else
		prefer_stopwatch(thread->binding);
	return thread;
}

struct region_thread *region_thread_start(void) {
	if (is_preparing)
		return NULL;
	struct callers_state state;
	begin_preparing(&state);
	struct region_thread *thread = thread_new(state.thread);
	if (thread)
		state.thread = thread;
	end_preparing(&state);
	/* The page faults of a first sample are not for a region to count. */
	if (thread)
		region_thread_sample(thread, thread->end);
	return thread;
}

static int compare_names(const void *a, const void *b) {
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct region *find_region(const struct region_thread *thread, const char *name) {
	struct region **found = name ? tfind(&name, &thread->tree, compare_names) : NULL;
	return found ? *found : NULL;
}

struct region *region_thread_find_open(const struct region_thread *thread, const char *name) {
	struct region *region = find_region(thread, name);
	return region && region->depth ? region : NULL;
}

/* Writes to each page, so that no fault comes later, inside a region. */
static void touch(void *memory, size_t size) {
	volatile char *bytes = memory;
	for (size_t at = 0; at < size; at += REGION_ALIGNMENT)
		bytes[at] = bytes[at];
	bytes[size - 1] = bytes[size - 1];
}

static struct region *add_region(struct region_thread *thread, const char *name, uint32_t slot_number) {
	size_t n_requests = region_process.n_requests, name_size = strlen(name) + 1;
	struct region *region = calloc(1, sizeof(*region) + name_size);
	if (!region)
		return NULL;
	region->name = memcpy(region->own_name, name, name_size);
	if (!(region->start = buf_alloc(n_requests)) || !tsearch(region, &thread->tree, compare_names)) {
		region_free(region);
		return NULL;
	}
	region->slot_number = slot_number;
	region->slot = region_table_slot(region_process.table, n_requests, slot_number);
	for (size_t i = 0; i < ARRAY_SIZE(region->sums); i++)
		region->sums[i] = region_slot_sums(region->slot, n_requests, i);
	touch(region->slot->sums, region_slot_size(n_requests) - offsetof(struct region_slot, sums));
	touch(region->start->readings, n_requests * sizeof(region->start->readings[0]));
	return region;
}

static struct region *prepare(struct region_thread *thread, const char *name) {
	struct region_table *table = region_process.table;
	if (!name || !*name || strlen(name) > REGION_NAME_MAX) {
		table->saw_bad_name = true;
		return NULL;
	}
	struct region *region = find_region(thread, name);
	if (!region) {
		uint32_t slot_number = region_process_take_slot(name);
		if (slot_number == NO_SLOT)
			return NULL;
		region = add_region(thread, name, slot_number);
	}
	if (region && thread->n_open < OPEN_MAX &&
	    array_reserve(&thread->open, &thread->open_capacity, thread->n_open + 1, sizeof(*thread->open)) == 0)
		return region;
	table->saw_lost_marker = true;
	return NULL;
}

struct region *region_thread_prepare(struct region_thread *thread, const char *name) {
	struct region *region = thread->n_open < thread->open_capacity ? find_region(thread, name) : NULL;
	if (region)
		return region;
	struct callers_state state;
	begin_preparing(&state);
	region = prepare(thread, name);
	end_preparing(&state);
	return region;
}

bool region_thread_end_inherited(struct region_thread *thread, const char *name) {
	while (name && (thread = thread->forked_from)) {
		for (size_t i = thread->n_open; i--;) {
			if (!strcmp(thread->open[i]->name, name)) {
				memmove(&thread->open[i], &thread->open[i + 1], (--thread->n_open - i) * sizeof(*thread->open));
				return true;
			}
		}
	}
	return false;
}

bool region_thread_sample(struct region_thread *thread, struct cpcd_buf *buf) {
	struct cpcd_binding *binding = thread->binding;
	if (!binding)
		return false;
	int earlier_errno = errno;
	int r = cpcd_sample(binding, buf);
	if (r == 0 && UNLIKELY(cpcd_buf_ended(buf)))
		r = fail(EPERM, "cpcd has ended a thread's binding, as it does when a grant is withdrawn; see 'cpcctl info'");
	struct direct *direct = binding->direct;
	if (UNLIKELY(r < 0))
		stop_counting(thread);
	else
		thread->quick = buf->brief.modes && direct->stopwatch.span && direct->gate == direct->owner ? direct : NULL;
	errno = earlier_errno;
	return r == 0;
}

bool region_thread_subtract(struct region_thread *thread, const struct region *region) {
	if (cpcd_buf_sub(thread->end, thread->end, region->start) == 0)
		return true;
	stop_counting(thread);
	return false;
}
