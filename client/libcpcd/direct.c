#include "client/libcpcd/direct.h"

#include <string.h>
#include <sys/mman.h>

_Thread_local uint64_t direct_thread_serial __attribute__((used));
static _Atomic uint64_t latest_serial;

static bool same_requests(const Cpcd__DirectGroup *a, const Cpcd__DirectGroup *b) {
	return a->n_requests == b->n_requests && !memcmp(a->requests, b->requests, a->n_requests * sizeof(*a->requests));
}

/* Whether each request is served once, and each member has its descriptor. Some are dropped at RLIMIT_NOFILE. */
static bool serves_whole_set(const Cpcd__Bound *bound, size_t n_fds) {
	uint64_t served = 0;
	size_t n_members = 0;
	if (!n_fds || bound->n_requests > REPLY_FDS_MAX)
		return false;
	for (size_t i = 0; i < bound->n_direct; i++) {
		const Cpcd__DirectGroup *group = bound->direct[i];
		if (!group->n_requests || (group->same_as_previous && (!i || !same_requests(group, bound->direct[i - 1]))))
			return false;
		n_members += group->n_requests;
		for (size_t j = 0; j < group->n_requests && !group->same_as_previous; j++) {
			if (group->requests[j] >= bound->n_requests || served & BIT(group->requests[j]))
				return false;
			served |= BIT(group->requests[j]);
		}
	}
	return n_members == n_fds && count_bits(served) == bound->n_requests;
}

static void unmap_pages(user_page **pages, size_t n_pages) {
	for (size_t i = 0; i < n_pages; i++)
		munmap((void *)pages[i], (size_t)getpagesize());
}

static bool map_group(struct direct *direct, const struct direct_group *group) {
	user_page **pages = &direct->pages[group->first];
	for (size_t i = 0; i < group->n_members; i++) {
		void *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, direct->fds[group->first + i], 0);
		pages[i] = page;
		if (page == MAP_FAILED || !pages[i]->cap_user_rdpmc) {
			unmap_pages(pages, page == MAP_FAILED ? i : i + 1);
			return false;
		}
	}
	return true;
}

static bool prepare_brief(struct direct *direct, const struct cpcd_client *client, const Cpcd__Bound *bound) {
	if (bound->n_requests != direct->n_members || bound->n_requests > BRIEF_READINGS_MAX)
		return false;
	for (size_t i = 0; i < bound->n_requests; i++) {
		Cpcd__Mode mode = bound->requests[i]->mode;
		if (!mode || mode > CPCD__MODE__MODE_ALL)
			return false;
		direct->brief.modes |= (uint64_t)mode << 2 * i;
	}
	direct->brief.tick_hz = client->tick_hz;
	return true;
}

static bool prepare_short_way(struct direct *direct, const struct cpcd_client *client) {
	for (size_t i = 0; i < direct->n_groups; i++)
		if (!direct->groups[i].mapped)
			return false;
	for (size_t i = 0; i < direct->n_members; i++)
		direct->requests[direct->request_of[i]].page = direct->pages[i];
	if (direct->pages[0]->cap_user_time)
		return true;
	direct->stopwatch = stopwatch_new(client->tick_hz);
	return direct->stopwatch.span;
}

bool direct_vet_pics(struct direct *direct, const struct user_instructions *instructions) {
	for (struct direct_request *request = direct->requests; request != direct->end; request++) {
		request->width = user_page_width(request->page, instructions);
		if (!request->width || (instructions->usual_width && request->width != instructions->usual_width))
			return false;
	}
	return true;
}

struct direct *direct_new(const struct cpcd_client *client, const Cpcd__Bound *bound, struct passed_fds *passed) {
	if (!serves_whole_set(bound, passed->n_fds))
		return NULL;
	struct direct *direct = calloc(1, sizeof(*direct) + bound->n_requests * sizeof(direct->requests[0]));
	if (!direct)
		return NULL;
	if (!direct_thread_serial)
		direct_thread_serial = ++latest_serial;
	direct->owner = direct_thread_serial;
	memcpy(direct->fds, passed->fds, passed->n_fds * sizeof(int));
	passed->n_fds = 0;
	for (; direct->n_groups < bound->n_direct; direct->n_groups++) {
		const Cpcd__DirectGroup *wire = bound->direct[direct->n_groups];
		struct direct_group *group = &direct->groups[direct->n_groups];
		*group = (struct direct_group){direct->n_members, wire->n_requests, wire->same_as_previous, false, false};
		if (wire->same_as_previous)
			group[-1].has_sequel = true;
		memcpy(&direct->request_of[group->first], wire->requests, wire->n_requests * sizeof(*wire->requests));
		direct->n_members += wire->n_requests;
		group->mapped = native_instructions() && map_group(direct, group);
	}
	direct->end = &direct->requests[bound->n_requests];
	direct->is_all_exact = prepare_brief(direct, client, bound);
	direct->has_short_way = direct->is_all_exact && client->lifeline && prepare_short_way(direct, client);
	direct_leave(direct);
	return direct;
}

void direct_free(struct direct *direct, bool after_fork) {
	if (!direct)
		return;
	/* A child does not inherit the pages, and may have something else at their addresses. */
	for (size_t i = 0; i < direct->n_groups && !after_fork; i++)
		if (direct->groups[i].mapped)
			unmap_pages(&direct->pages[direct->groups[i].first], direct->groups[i].n_members);
	while (direct->n_members)
		close(direct->fds[--direct->n_members]);
	free(direct);
}

static void raise_to_floor(struct direct_request *request, struct tally *tally) {
	uint64_t floor = atomic_load(&request->floor);
	while (floor < tally->count && !atomic_compare_exchange_weak(&request->floor, &floor, tally->count))
		continue;
	tally->count = max_u64(floor, tally->count);
}

void direct_scale(struct direct *direct, struct direct_request *request, struct tally *tally) {
	if (!request->scaled) {
		request->raw = tally_of_counter(request->exact_count, request->exact_ns, request->exact_ns);
		scaler_add(&request->scaler, &request->raw);
		request->scaled = true;
		direct->is_all_exact = false;
	}
	/* Times that were worked out here can be a little ahead of read()'s, which must not hide time off a PIC. */
	struct tally raw = tally_steadied(tally, &request->raw);
	if (!tally_is_bounded(tally))
		raw.enabled_ns = max_u64(raw.enabled_ns, raw.running_ns + (tally->enabled_ns - tally->running_ns));
	struct tally interval = tally_sub(&raw, &request->raw);
	request->raw = raw;
	scaler_add(&request->scaler, &interval);
	*tally = request->scaler.total;
	if (!tally_is_bounded(tally))
		raise_to_floor(request, tally);
}

void direct_start_stopwatch(struct direct *direct, uint32_t sequence, uint64_t cycles, struct cpcd_buf *buf) {
	struct stopwatch *watch = &direct->stopwatch;
	/* While what it has told is ahead of the kernel's times, a new start would step back. */
	uint64_t now_ns = ns_of(buf->time);
	bool is_ahead = watch->latest_ns > now_ns;
	for (const struct direct_request *request = direct->requests; request != direct->end; request++)
		is_ahead |= request->exact_ns > request->read_ns;
	if (!is_ahead)
		stopwatch_start(watch, sequence, now_ns, cycles);
	buf->time = timespec_of(max_u64(now_ns, watch->latest_ns));
}

void direct_reconcile(struct direct *direct, struct cpcd_buf *buf, uint64_t tick_hz) {
	for (size_t i = 0; i < buf->n_readings; i++)
		if (!tally_is_bounded(&buf->readings[i].tally))
			raise_to_floor(&direct->requests[i], &buf->readings[i].tally);
	buf->tick = ticks_in(buf->readings[0].tally.enabled_ns, tick_hz);
}
