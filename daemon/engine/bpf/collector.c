#include "daemon/engine/bpf/collector.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <string.h>
#include <sys/ioctl.h>

#include "daemon/engine/native/cpu_group.h"
#include "daemon/log.h"
#include "daemon/os/host.h"
#include "pcbe/perf/perf.h"

/* Often enough that the program's tables do not fill, however seldom clients sample. */
#define COLLECT_US 250000
#define COUNTERS_PER_USER (SLICE_COUNTERS / 2)

/* A sample bears the time of its answer, so its counts must not be much older. */
#define REUSE_NS NS_PER_MS

LIST_HEAD(subscribers, subscriber);

/* What a worker needs and makes to start the program. */
struct start {
	struct job job;
	unsigned cpu_limit;
	struct slices *slices;
	int load_result;
	struct cgroup_tree *tree; /* NULL after a failure */
	int online_fd;
	struct refusal failure;
};

struct sampler {
	struct engine *engine;
	struct event *timer;
	bool has_guessed;
	const char *unavailable;
	struct slices *slices;
	uint64_t n_collections;
	uint64_t began_ns; /* of the latest collection, like the next */
	uint64_t ended_ns;
	uint64_t n_reopens; /* the engine's, when the counters were last installed */

	size_t n_holds;
	struct job_queue awaiting_start; /* not empty while the start is under way */
	struct start start;
	struct refusal start_failure;

	/* While there are subscribers or holds. */
	struct cgroup_tree *tree;
	int online_fd; /* kept open, so that a lack of descriptors hides no CPU */
	struct subscribers listeners;
	struct subscribers others; /* their slices find them through their cgroup's node, and they take no news */
	size_t n_subscribers;
	size_t n_by_task;
	LIST_HEAD(, sampled_group) groups;
	struct slice_settings settings;
	uint64_t taken; /* counters that belong to a group */
	const struct sampled_group *owners[SLICE_COUNTERS];
	struct cpu_list online;
	bool has_dead_counter;
	bool lacks_counter;
	bool has_unplaced_slice;
};

const char *sampler_unavailable(struct sampler *sampler, bool for_sure) {
	if (!sampler->has_guessed)
		sampler->unavailable = slices_unavailable();
	sampler->has_guessed = true;
	if (!for_sure || sampler->unavailable || sampler->slices)
		return sampler->unavailable;
	return "cpcd is short of memory or descriptors";
}

static void take_news(void *context, const struct slice_news *news) {
	struct sampler *sampler = context;
	struct cgroup_node *node = NULL;
	if (news->kind == NEWS_MKDIR || news->kind == NEWS_RMDIR) {
		struct cgroup_node *parent = cgroup_tree_find(sampler->tree, news->parent);
		if (!parent)
			return;
		node =
			cgroup_tree_add(sampler->tree, parent, news->id, CONTAINER_OF(news, struct slice_cgroup_news, head)->name);
		if (!node) {
			cgroup_tree_doubt(sampler->tree);
			return;
		}
		if (news->kind == NEWS_RMDIR)
			cgroup_tree_mark_removed(sampler->tree, node);
	}
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &sampler->listeners, link)
		if (subscriber->take_news)
			subscriber->take_news(subscriber, news, node);
}

static void tell_loss(const struct sampler *sampler, struct sampler_loss loss) {
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &sampler->listeners, link)
		subscriber->take_loss(subscriber, &loss);
	LIST_FOREACH (subscriber, &sampler->others, link)
		subscriber->take_loss(subscriber, &loss);
}

static void take_losses(void *context, unsigned flags) {
	struct sampler *sampler = context;
	if (flags & FLUSH_LOST_CGROUP_NEWS)
		cgroup_tree_doubt(sampler->tree);
	if (flags & FLUSH_LOST_TASK_NEWS)
		tell_loss(sampler, (struct sampler_loss){.cause = CPCD__CAUSE__CAUSE_LOST_RECORDS, .kind = LOSS_OF_TASK_NEWS});
	Cpcd__Cause cause = flags & FLUSH_LOST_SLICES ? CPCD__CAUSE__CAUSE_TABLE_FULL
	                    : flags & FLUSH_OFFLINE   ? CPCD__CAUSE__CAUSE_CPU_OFFLINE
	                    : flags & FLUSH_FAILED    ? CPCD__CAUSE__CAUSE_LOST_RECORDS
	                                              : CPCD__CAUSE__NO_CAUSE;
	if (cause)
		tell_loss(sampler, (struct sampler_loss){.cause = cause});
}

/* A counter that has died with its CPU is enabled, but never runs. So is one that waits for a PIC, but briefly. */
static void notice_dead_counters(struct sampler *sampler, const struct slice_key *key,
                                 const struct slice_totals *totals) {
	for (size_t i = 0; i < SLICE_BLOCK_SIZE; i++) {
		const struct sampled_group *owner = sampler->owners[key->block * (size_t)SLICE_BLOCK_SIZE + i];
		if (owner && totals->counters[i].enabled_ns > totals->counters[i].running_ns && owner->cpus[key->cpu].lane)
			sampler->has_dead_counter = true;
	}
}

static const struct cgroup_node *place_slice(struct sampler *sampler, uint64_t cgroup) {
	const struct cgroup_node *node = cgroup_tree_find(sampler->tree, cgroup);
	if (node || !cgroup || sampler->has_unplaced_slice)
		return node;
	cgroup_tree_mend(sampler->tree);
	node = cgroup_tree_find(sampler->tree, cgroup);
	sampler->has_unplaced_slice = !node;
	return node;
}

static void take_totals(void *context, const struct slice_key *key, const struct slice_totals *totals) {
	struct sampler *sampler = context;
	const struct cgroup_node *leaf = place_slice(sampler, key->cgroup);
	notice_dead_counters(sampler, key, totals);
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &sampler->listeners, link)
		if (!subscriber->cgroup)
			subscriber->take_totals(subscriber, key, totals, leaf);
	for (const struct cgroup_node *node = leaf; node; node = node->parent) {
		struct cgroup_user *user;
		LIST_FOREACH (user, &node->users, link) {
			subscriber = CONTAINER_OF(user, struct subscriber, user);
			subscriber->take_totals(subscriber, key, totals, leaf);
		}
	}
}

/* Where the tree was whole, a cgroup that it lacks is outside it. */
static void doubt_gaps(const struct sampler *sampler, uint64_t since_ns) {
	const struct cgroup_node *node = TAILQ_FIRST(&sampler->tree->parents_first);
	if (node->unsure_until_ns <= since_ns)
		return;
	for (; node; node = TAILQ_NEXT(node, link)) {
		for (struct cgroup_user *user = LIST_FIRST(&node->users); user && node->unsure_until_ns > since_ns;
		     user = LIST_NEXT(user, link)) {
			struct subscriber *subscriber = CONTAINER_OF(user, struct subscriber, user);
			subscriber->take_loss(subscriber, &(struct sampler_loss){.cause = CPCD__CAUSE__CAUSE_UNKNOWN_CGROUP});
		}
	}
}

static void collect_with(struct sampler *sampler, struct slice_settings settings) {
	struct slices_reader reader = {take_news, take_losses, take_totals, sampler};
	uint64_t previous_ns = sampler->began_ns;
	sampler->n_collections++;
	sampler->began_ns = monotonic_ns();
	sampler->has_unplaced_slice = false;
	slices_collect(sampler->slices, &sampler->online, settings, &reader);
	if (sampler->has_unplaced_slice)
		doubt_gaps(sampler, previous_ns);
	sampler->ended_ns = monotonic_ns();
}

static uint64_t counters_of(const struct sampled_group *sampled) {
	uint64_t counters = 0;
	for (size_t i = 0; i < sampled->group.n_members; i++)
		counters |= BIT(sampled->counters[i]);
	return counters;
}

/* Unlike a descriptor's number, it is never used again. 0 if there is no event. */
static uint64_t event_id(struct lane *lane) {
	uint64_t id = 0;
	int fd = lane ? lane_lend(lane, 0) : -1;
	return fd >= 0 && ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0 ? id : 0;
}

static int install(struct sampler *sampler, const struct sampled_group *sampled, unsigned cpu) {
	struct lane *lane = sampled->cpus[cpu].lane;
	int r = 0;
	for (size_t i = 0; i < sampled->group.n_members; i++) {
		int fd = lane ? lane_lend(lane, i) : -1;
		if (slices_set_counter(sampler->slices, cpu, sampled->counters[i], fd) < 0 && fd >= 0)
			r = -ENOMEM;
	}
	sampled->cpus[cpu] = (struct sampled_cpu){lane, lane ? lane->shared : NULL, r < 0 ? 0 : event_id(lane)};
	return r;
}

static int open_on_cpus(struct sampler *sampler, struct sampled_group *sampled, struct refusal *refusal) {
	FOR_EACH_CPU (cpu, &sampler->online) {
		struct lane **lane = &sampled->cpus[cpu].lane;
		if (*lane || encoding_reader(sampled->group.lead, cpu) < 0)
			continue;
		int r = lane_new(sampler->engine, sampled->payer, &sampled->group, cpu, NULL, lane, refusal);
		if (r < 0)
			return r;
		lane_set_enabled(*lane, true);
		if (install(sampler, sampled, cpu) < 0)
			return refuse_no_memory(refusal);
	}
	return 0;
}

/* Why the program does not have all of the group's events, if it does not. */
static Cpcd__Cause find_staleness(const struct sampler *sampler, const struct sampled_group *sampled) {
	FOR_EACH_CPU (cpu, &sampler->online) {
		const struct sampled_cpu *installed = &sampled->cpus[cpu];
		if (encoding_reader(sampled->group.lead, cpu) < 0)
			continue;
		if (!installed->event_id || installed->lane->shared != installed->shared)
			return CPCD__CAUSE__CAUSE_NO_COUNTER;
		if (event_id(installed->lane) != installed->event_id)
			return CPCD__CAUSE__CAUSE_CPU_OFFLINE;
	}
	return CPCD__CAUSE__NO_CAUSE;
}

/*
 * Reading a shared group opens it anew if its CPU has been offline, and the program must then be given the new one.
 * Only the groups concerned stop for that.
 */
static void reinstall(struct sampler *sampler, bool cpus_have_changed) {
	shared_groups_read_all(sampler->engine);
	struct slice_settings undisturbed = sampler->settings;
	struct sampled_group *sampled;
	LIST_FOREACH (sampled, &sampler->groups, link) {
		Cpcd__Cause cause = cpus_have_changed ? CPCD__CAUSE__CAUSE_CPU_OFFLINE : find_staleness(sampler, sampled);
		if (!cause)
			continue;
		undisturbed.active &= ~counters_of(sampled);
		tell_loss(sampler, (struct sampler_loss){.cause = cause, .group = sampled});
	}
	sampler->n_reopens = sampler->engine->n_reopens;
	sampler->lacks_counter = false;
	/* A CPU that has been away told of no task, or has yet to say what it lost. */
	if (cpus_have_changed)
		tell_loss(sampler, (struct sampler_loss){.cause = CPCD__CAUSE__CAUSE_CPU_OFFLINE, .kind = LOSS_OF_TASK_NEWS});
	collect_with(sampler, undisturbed);
	if (undisturbed.active == sampler->settings.active)
		return;
	LIST_FOREACH (sampled, &sampler->groups, link) {
		if (undisturbed.active & counters_of(sampled))
			continue;
		open_on_cpus(sampler, sampled, &(struct refusal){0});
		FOR_EACH_CPU (cpu, &sampler->online)
			install(sampler, sampled, cpu);
		sampler->lacks_counter |= find_staleness(sampler, sampled) != CPCD__CAUSE__NO_CAUSE;
	}
	collect_with(sampler, sampler->settings);
}

static bool online_cpus_changed(struct sampler *sampler) {
	char text[8 * PATH_MAX];
	ssize_t size = pread(sampler->online_fd, text, sizeof(text) - 1, 0);
	struct cpu_list online;
	text[size > 0 ? size - 1 : 0] = '\0';
	if (size <= 0 || cpu_list_parse(text, &online) < 0 || !memcmp(&online, &sampler->online, sizeof(online)))
		return false;
	sampler->online = online;
	return true;
}

void sampler_collect(struct sampler *sampler) {
	bool cpus_have_changed = online_cpus_changed(sampler);
	if (cpus_have_changed || sampler->lacks_counter || sampler->n_reopens != sampler->engine->n_reopens)
		reinstall(sampler, cpus_have_changed);
	else
		collect_with(sampler, sampler->settings);
}

void sampler_catch_up(struct sampler *sampler, uint64_t since_ns) {
	if (sampler->began_ns <= since_ns || monotonic_ns() - sampler->ended_ns > REUSE_NS)
		sampler_collect(sampler);
}

uint64_t sampler_n_collections(const struct sampler *sampler) {
	return sampler->n_collections;
}

void sampler_notice_hotplug(struct sampler *sampler) {
	if (!sampler->n_subscribers)
		return;
	online_cpus_changed(sampler);
	reinstall(sampler, true);
}

static void collect_in_time(evutil_socket_t fd, short what, void *context) {
	(void)fd;
	(void)what;
	struct sampler *sampler = context;
	if (sampler->has_dead_counter)
		shared_groups_read_all(sampler->engine);
	sampler->has_dead_counter = false;
	sampler_collect(sampler);
	cgroup_tree_prune(sampler->tree);
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &sampler->listeners, link)
		if (subscriber->tidy)
			subscriber->tidy(subscriber);
}

static void stop_if_unused(struct sampler *sampler) {
	if (sampler->n_subscribers || sampler->n_holds || !sampler->tree)
		return;
	evtimer_del(sampler->timer);
	slices_detach(sampler->slices);
	cgroup_tree_free(sampler->tree);
	sampler->tree = NULL;
	close_fd(&sampler->online_fd);
}

/* The program comes first, so that no cgroup is made between the scan and its news. */
static void run_start(struct job *job) {
	struct start *start = CONTAINER_OF(job, struct start, job);
	if (!start->slices) {
		start->load_result = slices_new(start->cpu_limit, &start->slices);
		malloc_trim(0); /* loading reads megabytes of the kernel's types */
	}
	start->online_fd = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC);
	if (!start->slices || start->online_fd < 0 || slices_attach(start->slices) < 0)
		refusal_fill(&start->failure, CPCD__CODE__OUT_OF_RESOURCES, "cpcd could not attach its BPF program; try again");
	else if (cgroup_tree_new(&start->tree, &start->failure) < 0)
		slices_detach(start->slices);
	if (!start->tree)
		close_fd(&start->online_fd);
}

static void finish_start(struct job *job) {
	struct sampler *sampler = CONTAINER_OF(job, struct sampler, start.job);
	const struct start *start = &sampler->start;
	if (start->load_result < 0 && start->load_result != -EMFILE && start->load_result != -ENOMEM) {
		sampler->unavailable =
			"the kernel refused cpcd's BPF program (it takes Linux 5.12 and bpf_perf_event_read_value)";
		log_message(LOG_WARNING, "%s: %s; cgroups are counted with the kernel's own events", sampler->unavailable,
		            strerror(-start->load_result));
	}
	sampler->slices = start->slices;
	sampler->online_fd = start->online_fd;
	sampler->start_failure = start->failure;
	if ((sampler->tree = start->tree))
		evtimer_add(sampler->timer, &(struct timeval){.tv_usec = COLLECT_US});
	struct job_queue waiting = TAILQ_HEAD_INITIALIZER(waiting);
	TAILQ_CONCAT(&waiting, &sampler->awaiting_start, link);
	for (struct job *holder = TAILQ_FIRST(&waiting), *next; holder; holder = next) {
		next = TAILQ_NEXT(holder, link);
		holder->finish(holder);
	}
}

void sampler_hold(struct sampler *sampler, struct job *job) {
	sampler->n_holds++;
	if (sampler->tree || sampler_unavailable(sampler, false)) {
		job->finish(job);
		return;
	}
	bool is_starting = !TAILQ_EMPTY(&sampler->awaiting_start);
	TAILQ_INSERT_TAIL(&sampler->awaiting_start, job, link);
	if (is_starting)
		return;
	sampler->start = (struct start){
		.job = {.work = run_start, .finish = finish_start},
		.cpu_limit = sampler->engine->cpu_limit,
		.slices = sampler->slices,
	};
	workers_submit(sampler->engine->workers, &sampler->start.job);
}

void sampler_release(struct sampler *sampler) {
	sampler->n_holds--;
	stop_if_unused(sampler);
}

static int find_node(struct sampler *sampler, uint64_t cgroup, struct cgroup_node **out, struct refusal *refusal) {
	if (!cgroup_tree_find(sampler->tree, cgroup))
		sampler_collect(sampler);
	if (!cgroup_tree_find(sampler->tree, cgroup) && cgroup_tree_has_gap(sampler->tree))
		cgroup_tree_scan(sampler->tree);
	if ((*out = cgroup_tree_find(sampler->tree, cgroup)))
		return 0;
	if (cgroup_tree_has_gap(sampler->tree))
		return refuse(refusal, OUT_OF_RESOURCES, CGROUP_GAP_REFUSAL);
	return refuse(refusal, NO_SUCH_TARGET, "the cgroup has been removed, or is not below cpcd's cgroup root");
}

int sampler_subscribe(struct sampler *sampler, struct subscriber *subscriber, struct refusal *refusal) {
	bool is_listener = !subscriber->cgroup || subscriber->take_news;
	if (!sampler->tree) {
		*refusal = sampler->start_failure;
		return refusal_result(refusal);
	}
	sampler->settings.by_task = sampler->n_by_task || subscriber->by_task;
	if (is_listener || !sampler->n_subscribers)
		sampler_collect(sampler);
	struct cgroup_node *node = NULL;
	int r = subscriber->cgroup ? find_node(sampler, subscriber->cgroup, &node, refusal) : 0;
	if (r < 0) {
		sampler->settings.by_task = sampler->n_by_task > 0;
		return r;
	}
	if (node)
		LIST_INSERT_HEAD(&node->users, &subscriber->user, link);
	struct subscribers *list = is_listener ? &sampler->listeners : &sampler->others;
	LIST_INSERT_HEAD(list, subscriber, link);
	sampler->n_subscribers++;
	sampler->n_by_task += subscriber->by_task;
	return 0;
}

void sampler_leave(struct sampler *sampler, struct subscriber *subscriber) {
	if (subscriber->cgroup)
		LIST_REMOVE(&subscriber->user, link);
	LIST_REMOVE(subscriber, link);
	sampler->n_subscribers--;
	sampler->n_by_task -= subscriber->by_task;
	sampler->settings.by_task = sampler->n_by_task > 0;
	stop_if_unused(sampler);
}

static struct sampled_group *find_group(const struct sampler *sampler, const struct group *group) {
	struct sampled_group *sampled;
	LIST_FOREACH (sampled, &sampler->groups, link)
		if (groups_equal(&sampled->group, group))
			break;
	return sampled;
}

bool sampler_has_room(const struct sampler *sampler, const struct binding *binding) {
	size_t n_new = 0, n_own = 0;
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++)
		n_new += group_is_programmed(group) || find_group(sampler, group) ? 0 : group->n_members;
	const struct sampled_group *sampled;
	LIST_FOREACH (sampled, &sampler->groups, link)
		n_own += sampled->payer == binding->payer ? sampled->group.n_members : 0;
	return n_new + n_own <= COUNTERS_PER_USER && n_new + count_bits(sampler->taken) <= SLICE_COUNTERS;
}

void sampler_follow_turns(struct sampler *sampler) {
	uint64_t gives_way = 0;
	const struct sampled_group *sampled;
	LIST_FOREACH (sampled, &sampler->groups, link)
		for (unsigned cpu = 0; cpu < sampler->engine->cpu_limit; cpu++)
			if (sampled->cpus[cpu].lane && sampled->cpus[cpu].lane->shared->gives_way)
				gives_way |= counters_of(sampled);
	bool has_changed = gives_way != sampler->settings.gives_way || sampler->n_reopens != sampler->engine->n_reopens;
	sampler->settings.gives_way = gives_way;
	if (has_changed && sampler->n_subscribers)
		sampler_collect(sampler);
}

static bool counts_switches(const struct encoding *encoding) {
	return encoding->perf_type == PERF_TYPE_SOFTWARE && encoding->config[0] == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

static struct sampled_group *add_group(struct sampler *sampler, struct payer *payer, const struct group *group) {
	struct sampled_group *sampled = calloc(1, sizeof(*sampled));
	struct encoding *members = calloc(group->n_members, sizeof(*members));
	struct sampled_cpu *cpus = calloc(sampler->engine->cpu_limit, sizeof(*cpus));
	if (!sampled || !members || !cpus) {
		free(sampled);
		free(members);
		free(cpus);
		return NULL;
	}
	sampled->group = (struct group){
		.lead = members + (group->lead - group->members), .members = members, .n_members = group->n_members};
	sampled->cpus = cpus;
	sampled->payer = payer;
	for (size_t i = 0; i < group->n_members; i++) {
		unsigned counter = sampled->counters[i] = next_bit(~sampler->taken, 0) % SLICE_COUNTERS;
		members[i] = group->members[i];
		sampler->taken |= BIT(counter);
		sampler->owners[counter] = sampled;
		sampler->settings.counts_switches |= counts_switches(&members[i]) ? BIT(counter) : 0;
	}
	LIST_INSERT_HEAD(&sampler->groups, sampled, link);
	return sampled;
}

static void remove_group(struct sampler *sampler, struct sampled_group *sampled) {
	uint64_t counters = counters_of(sampled);
	sampler->taken &= ~counters;
	sampler->settings.active &= ~counters;
	sampler->settings.counts_switches &= ~counters;
	sampler->settings.gives_way &= ~counters;
	FOR_EACH_BIT (counter, counters)
		sampler->owners[counter] = NULL;
	LIST_REMOVE(sampled, link);
	sampler_collect(sampler);
	for (unsigned cpu = 0; cpu < sampler->engine->cpu_limit; cpu++) {
		struct lane *lane = sampled->cpus[cpu].lane;
		if (!lane)
			continue;
		sampled->cpus[cpu].lane = NULL;
		install(sampler, sampled, cpu);
		lane_free(lane);
	}
	free(sampled->group.members);
	free(sampled->cpus);
	free(sampled);
}

static struct group_user *find_user(const struct sampled_group *sampled, const struct payer *payer) {
	struct group_user *user;
	LIST_FOREACH (user, &sampled->users, link)
		if (user->payer == payer)
			break;
	return user;
}

static int add_user(struct sampled_group *sampled, struct payer *payer, struct refusal *refusal) {
	struct group_user *user = find_user(sampled, payer);
	if (!user) {
		if (!(user = calloc(1, sizeof(*user))))
			return refuse_no_memory(refusal);
		user->payer = payer;
		LIST_INSERT_HEAD(&sampled->users, user, link);
	}
	user->n_bindings++;
	return 0;
}

int sampler_get_group(struct sampler *sampler, struct payer *payer, const struct group *group,
                      struct sampled_group **out, struct refusal *refusal) {
	struct sampled_group *sampled = find_group(sampler, group);
	bool is_new = !sampled;
	if (is_new && !(sampled = add_group(sampler, payer, group)))
		return refuse_no_memory(refusal);
	int r = is_new ? open_on_cpus(sampler, sampled, refusal) : 0;
	if (r < 0 || (r = add_user(sampled, payer, refusal)) < 0) {
		if (is_new)
			remove_group(sampler, sampled);
		return r;
	}
	sampler->settings.active |= counters_of(sampled);
	*out = sampled;
	return 0;
}

void sampler_put_group(struct sampler *sampler, struct payer *payer, struct sampled_group *sampled) {
	struct group_user *user = sampled ? find_user(sampled, payer) : NULL;
	if (!user || --user->n_bindings)
		return;
	LIST_REMOVE(user, link);
	struct group_user *heir = LIST_FIRST(&sampled->users);
	if (!heir) {
		remove_group(sampler, sampled);
	} else if (sampled->payer == payer) {
		sampled->payer = heir->payer;
		for (unsigned cpu = 0; cpu < sampler->engine->cpu_limit; cpu++)
			if (sampled->cpus[cpu].lane)
				lane_set_payer(sampled->cpus[cpu].lane, heir->payer);
	}
	free(user);
}

int sampler_new(struct engine *engine, struct event_base *loop, struct sampler **out) {
	struct sampler *sampler = calloc(1, sizeof(*sampler));
	if (!sampler || !(sampler->timer = event_new(loop, -1, EV_PERSIST, collect_in_time, sampler))) {
		free(sampler);
		return -ENOMEM;
	}
	sampler->engine = engine;
	sampler->online_fd = -1;
	TAILQ_INIT(&sampler->awaiting_start);
	host_online_cpus(&sampler->online);
	*out = sampler;
	return 0;
}

void sampler_free(struct sampler *sampler) {
	if (!sampler)
		return;
	event_free(sampler->timer);
	slices_free(sampler->slices);
	free(sampler);
}
