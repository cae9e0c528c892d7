/* The status call. Its pages give the bindings first, and then the PICs, which only a worker may look at. */
#include <string.h>

#include "daemon/rpc/calls/calls.h"
#include "daemon/rpc/calls/pool.h"
#include "proto/util/id_map.h"

#define PIC_PAGES ((uint32_t)1 << 31) /* in a cursor: the rest is the index of a bank */
#define PAGE_REQUESTS 512
#define PAGE_BANKS 16
#define BINDINGS_PER_PIC 64

static Cpcd__Health *describe_health(struct pool *pool, const struct server *server) {
	Cpcd__Health *health = pool_message(pool, &cpcd__health__descriptor);
	if (!health || !(health->refusals = pool_array(pool, CODE_LIMIT, sizeof(*health->refusals))))
		return NULL;
	health->clients = server->n_clients;
	health->bindings = server->n_bindings;
	health->pics_in_use = server->engine->banks->n_pics_in_use;
	health->perf_counters = server->engine->n_native_counters;
	health->lost_records = tracker_lost_records(server->engine->banks->tracker);
	for (unsigned code = 0; code < CODE_LIMIT; code++) {
		Cpcd__RefusalCount *count =
			server->n_refusals[code] ? pool_message(pool, &cpcd__refusal_count__descriptor) : NULL;
		if (!count)
			continue;
		count->code = (Cpcd__Code)code;
		count->count = server->n_refusals[code];
		health->refusals[health->n_refusals++] = count;
	}
	return health;
}

static Cpcd__Holder *describe_holder(struct pool *pool, const struct caller *viewer,
                                     const struct client_binding *client_binding) {
	const struct caller *caller = &client_binding->connection->caller;
	const struct binding *binding = client_binding->binding;
	Cpcd__Holder *holder = pool_message(pool, &cpcd__holder__descriptor);
	Cpcd__BoundRequest *requests = pool_array(pool, binding->n_requests, sizeof(*requests));
	if (!holder || !requests || !(holder->requests = pool_array(pool, binding->n_requests, sizeof(*holder->requests))))
		return NULL;
	char target[256];
	pid_t id = target_is_task(&binding->target) ? caller_id_of_task(viewer, caller, &binding->target.task) : 0;
	target_describe(&binding->target, id, target, sizeof(target));
	holder->binding = binding->id;
	holder->uid = caller->uid;
	holder->pid = (uint32_t)caller_id_of_caller(viewer, caller);
	holder->command = (ProtobufCBinaryData){strlen(caller->command), (uint8_t *)caller->command};
	holder->target = pool_text(pool, target);
	holder->enabled = binding->is_enabled;
	holder->ended = binding->sample.ended;
	holder->passed = client_binding->is_passed;
	for (size_t i = 0; i < binding->n_requests; i++) {
		const struct tally *total = &binding->sample.totals[i];
		describe_request(&binding->requests[i], holder->requests[holder->n_requests++] = &requests[i]);
		requests[i].coverage = tally_coverage(total, -1);
		requests[i].cause = total->cause;
	}
	return holder;
}

struct visible_binding {
	uint64_t id; /* first, for compare_ids() */
	const struct client_binding *client_binding;
};

/* In the order of their ids, so that a page's place does not depend on which were used last. */
static struct visible_binding *list_visible(struct pool *pool, const struct connection *viewer, size_t *n_visible) {
	struct visible_binding *visible = pool_array(pool, viewer->server->n_bindings, sizeof(*visible));
	const struct connection *connection;
	const struct client_binding *client_binding;
	*n_visible = 0;
	if (!visible)
		return NULL;
	TAILQ_FOREACH (connection, &viewer->server->connections, link) {
		if (!connection_may_see(viewer, connection))
			continue;
		LIST_FOREACH (client_binding, &connection->client_bindings, link)
			if (client_binding != connection->unfinished)
				visible[(*n_visible)++] = (struct visible_binding){client_binding->id, client_binding};
		LIST_FOREACH (client_binding, &connection->held.bindings, link)
			visible[(*n_visible)++] = (struct visible_binding){client_binding->id, client_binding};
	}
	qsort(visible, *n_visible, sizeof(*visible), compare_ids);
	return visible;
}

static void send_status(struct pool *pool, struct connection *connection, Cpcd__Status *status) {
	status->health = describe_health(pool, connection->server);
	pool_reply(pool, connection, REPLY(STATUS, status, status));
}

static void send_holders(struct connection *connection, size_t index) {
	struct pool pool = {0};
	Cpcd__Holder *holders[PAGE_REQUESTS];
	Cpcd__Status status = CPCD__STATUS__INIT;
	status.holders = holders;
	size_t n_visible;
	const struct visible_binding *visible = list_visible(&pool, connection, &n_visible);
	for (size_t n_requests = 0; index < n_visible && n_requests < PAGE_REQUESTS; index++) {
		holders[status.n_holders++] = describe_holder(&pool, &connection->caller, visible[index].client_binding);
		n_requests += visible[index].client_binding->binding->n_requests;
	}
	status.next = index < n_visible ? (uint32_t)index : connection->server->engine->banks->n_banks ? PIC_PAGES : 0;
	send_status(&pool, connection, &status);
}

struct pic_page {
	struct job job;
	struct connection *connection;
	const struct engine *engine;
	size_t first_bank;
	const struct visible_binding *visible; /* only the ids may be used */
	size_t n_visible;
	struct pool pool;
	Cpcd__Status status;
	Cpcd__Pic *pics[PAGE_BANKS * PIC_LIMIT];
};

static void take_report(void *context, const struct pic_report *report) {
	struct pic_page *page = context;
	if (page->pool.failed)
		return;
	if (!report->binding_id) {
		Cpcd__Pic *pic = page->pics[page->status.n_pics++] = pool_message(&page->pool, &cpcd__pic__descriptor);
		if (!pic)
			return;
		pic->pmu = (char *)report->pmu->name;
		pic->cpu = report->cpu;
		pic->pic = report->pic;
		pic->use = (char *)report->use;
		return;
	}
	Cpcd__Pic *pic = page->pics[page->status.n_pics - 1];
	uint64_t id = report->binding_id;
	if (pic->n_bindings == BINDINGS_PER_PIC ||
	    !bsearch(&id, page->visible, page->n_visible, sizeof(*page->visible), compare_ids))
		return;
	if (!pic->n_bindings) {
		pic->event = pool_text(&page->pool, report->event);
		pic->coverage = report->coverage;
		pic->bindings = pool_array(&page->pool, BINDINGS_PER_PIC, sizeof(id));
	}
	if (pic->bindings)
		pic->bindings[pic->n_bindings++] = id;
}

static void look_at_pics(struct job *job) {
	struct pic_page *page = CONTAINER_OF(job, struct pic_page, job);
	size_t end = min_u64(page->engine->banks->n_banks, page->first_bank + PAGE_BANKS);
	for (size_t i = page->first_bank; i < end; i++)
		bank_report(page->engine->banks->banks[i], take_report, page);
	page->status.next = end < page->engine->banks->n_banks ? PIC_PAGES | (uint32_t)end : 0;
}

static void send_pics(struct job *job) {
	struct pic_page *page = CONTAINER_OF(job, struct pic_page, job);
	send_status(&page->pool, page->connection, &page->status);
	free(page);
}

static int start_pic_page(struct connection *connection, size_t first_bank, struct refusal *refusal) {
	struct pic_page *pics = calloc(1, sizeof(*pics));
	if (!pics)
		return refuse_no_memory(refusal);
	pics->job = (struct job){.work = look_at_pics, .finish = send_pics};
	pics->connection = connection;
	pics->engine = connection->server->engine;
	pics->first_bank = first_bank;
	pics->visible = list_visible(&pics->pool, connection, &pics->n_visible);
	cpcd__status__init(&pics->status);
	pics->status.pics = pics->pics;
	connection_begin_wait(connection);
	workers_submit(pics->engine->workers, &pics->job);
	return 0;
}

int call_status(struct connection *connection, const Cpcd__Page *page, struct refusal *refusal) {
	if (page->health_only)
		send_status(&(struct pool){0}, connection, &(Cpcd__Status)CPCD__STATUS__INIT);
	else if (page->cursor & PIC_PAGES)
		return start_pic_page(connection, page->cursor & ~PIC_PAGES, refusal);
	else
		send_holders(connection, page->cursor);
	return 0;
}
