#include "daemon/engine/bpf/collector.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <string.h>
#include <sys/ioctl.h>

#include "daemon/engine/native/native.h"
#include "daemon/log.h"
#include "daemon/os/host.h"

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

struct collector {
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
	LIST_HEAD(, collected_group) groups;
	struct slice_settings settings;
	uint64_t taken; /* counters that belong to a group */
	const struct collected_group *owners[SLICE_COUNTERS];
	struct cpu_list online;
	bool has_dead_counter;
	bool lacks_counter;
	bool has_unplaced_slice;
};

const char *collector_unavailable(struct collector *collector, bool for_sure) {
	if (!collector->has_guessed)
		collector->unavailable = slices_unavailable();
	collector->has_guessed = true;
	if (!for_sure || collector->unavailable || collector->slices)
		return collector->unavailable;
	return "cpcd is short of memory or descriptors";
}

static void take_news(void *context, const struct slice_news *news) {
	struct collector *collector = context;
	struct cgroup_node *node = NULL;
	if (news->kind == NEWS_MKDIR || news->kind == NEWS_RMDIR) {
		struct cgroup_node *parent = cgroup_tree_find(collector->tree, news->parent);
		if (!parent)
			return;
		node = cgroup_tree_add(collector->tree, parent, news->id,
		                       CONTAINER_OF(news, struct slice_cgroup_news, head)->name);
		if (!node) {
			cgroup_tree_doubt(collector->tree);
			return;
		}
		if (news->kind == NEWS_RMDIR)
			cgroup_tree_mark_removed(collector->tree, node);
		*(news->kind == NEWS_RMDIR ? &node->removed_ns : &node->made_ns) = news->detail;
	}
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &collector->listeners, link)
		if (subscriber->take_news)
			subscriber->take_news(subscriber, news, node);
}

static void tell_loss(const struct collector *collector, struct collector_loss loss) {
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &collector->listeners, link)
		subscriber->take_loss(subscriber, &loss);
	LIST_FOREACH (subscriber, &collector->others, link)
		subscriber->take_loss(subscriber, &loss);
}

static void take_losses(void *context, unsigned flags) {
	struct collector *collector = context;
	if (flags & FLUSH_LOST_CGROUP_NEWS)
		cgroup_tree_doubt(collector->tree);
	if (flags & FLUSH_LOST_TASK_NEWS)
		tell_loss(collector,
		          (struct collector_loss){.cause = CPCD__CAUSE__CAUSE_LOST_RECORDS, .kind = LOSS_OF_TASK_NEWS});
	Cpcd__Cause cause = flags & FLUSH_LOST_SLICES ? CPCD__CAUSE__CAUSE_TABLE_FULL
	                    : flags & FLUSH_OFFLINE   ? CPCD__CAUSE__CAUSE_CPU_OFFLINE
	                    : flags & FLUSH_FAILED    ? CPCD__CAUSE__CAUSE_LOST_RECORDS
	                                              : CPCD__CAUSE__NO_CAUSE;
	if (cause)
		tell_loss(collector, (struct collector_loss){.cause = cause});
}

/* A counter that has died with its CPU is enabled, but never runs. So is one that waits for a PIC, but briefly. */
static void notice_dead_counters(struct collector *collector, const struct slice_key *key,
                                 const struct slice_totals *totals) {
	for (size_t i = 0; i < SLICE_BLOCK_SIZE; i++) {
		const struct collected_group *owner = collector->owners[key->block * (size_t)SLICE_BLOCK_SIZE + i];
		if (owner && totals->counters[i].enabled_ns > totals->counters[i].running_ns && owner->cpus[key->cpu].cpu_group)
			collector->has_dead_counter = true;
	}
}

static const struct cgroup_node *place_slice(struct collector *collector, uint64_t cgroup) {
	const struct cgroup_node *node = cgroup_tree_find(collector->tree, cgroup);
	if (node || !cgroup || collector->has_unplaced_slice)
		return node;
	cgroup_tree_mend(collector->tree);
	node = cgroup_tree_find(collector->tree, cgroup);
	collector->has_unplaced_slice = !node;
	return node;
}

static void take_totals(void *context, const struct slice_key *key, const struct slice_totals *totals) {
	struct collector *collector = context;
	const struct cgroup_node *leaf = place_slice(collector, key->cgroup);
	notice_dead_counters(collector, key, totals);
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &collector->listeners, link)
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
static void doubt_gaps(const struct collector *collector, uint64_t since_ns) {
	const struct cgroup_node *node = TAILQ_FIRST(&collector->tree->parents_first);
	if (node->unsure_until_ns <= since_ns)
		return;
	for (; node; node = TAILQ_NEXT(node, link)) {
		for (struct cgroup_user *user = LIST_FIRST(&node->users); user && node->unsure_until_ns > since_ns;
		     user = LIST_NEXT(user, link)) {
			struct subscriber *subscriber = CONTAINER_OF(user, struct subscriber, user);
			subscriber->take_loss(subscriber, &(struct collector_loss){.cause = CPCD__CAUSE__CAUSE_UNKNOWN_CGROUP});
		}
	}
}

static void collect_with(struct collector *collector, struct slice_settings settings) {
	struct slices_reader reader = {take_news, take_losses, take_totals, collector};
	uint64_t previous_ns = collector->began_ns;
	collector->n_collections++;
	collector->began_ns = monotonic_ns();
	collector->has_unplaced_slice = false;
	slices_collect(collector->slices, &collector->online, settings, &reader);
	if (collector->has_unplaced_slice)
		doubt_gaps(collector, previous_ns);
	collector->ended_ns = monotonic_ns();
}

static uint64_t counters_of(const struct collected_group *collected) {
	uint64_t counters = 0;
	for (size_t i = 0; i < collected->group.n_members; i++)
		counters |= BIT(collected->counters[i]);
	return counters;
}

/* Unlike a descriptor's number, it is never used again. 0 if there is no event. */
static uint64_t event_id(struct cpu_group *cpu_group) {
	uint64_t id = 0;
	int fd = cpu_group ? cpu_group_lend(cpu_group, 0) : -1;
	return fd >= 0 && ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0 ? id : 0;
}

static int install(struct collector *collector, const struct collected_group *collected, unsigned cpu) {
	struct cpu_group *cpu_group = collected->cpus[cpu].cpu_group;
	int r = 0;
	for (size_t i = 0; i < collected->group.n_members; i++) {
		int fd = cpu_group ? cpu_group_lend(cpu_group, i) : -1;
		if (slices_set_counter(collector->slices, cpu, collected->counters[i], fd) < 0 && fd >= 0)
			r = -ENOMEM;
	}
	collected->cpus[cpu] = (struct collected_cpu){cpu_group, cpu_group ? cpu_group_n_moves(cpu_group) : 0,
	                                              r < 0 ? 0 : event_id(cpu_group)};
	return r;
}

static int open_on_cpus(struct collector *collector, struct collected_group *collected, struct refusal *refusal) {
	FOR_EACH_CPU (cpu, &collector->online) {
		struct cpu_group **cpu_group = &collected->cpus[cpu].cpu_group;
		if (*cpu_group || encoding_reader(collected->group.lead, cpu) < 0)
			continue;
		int r =
			cpu_group_new(collector->engine, collected->charged_user, &collected->group, cpu, NULL, cpu_group, refusal);
		if (r < 0)
			return r;
		cpu_group_set_enabled(*cpu_group, true);
		if (install(collector, collected, cpu) < 0)
			return refuse_no_memory(refusal);
	}
	return 0;
}

/* Why the program does not have all of the group's events, if it does not. */
static Cpcd__Cause find_staleness(const struct collector *collector, const struct collected_group *collected) {
	FOR_EACH_CPU (cpu, &collector->online) {
		const struct collected_cpu *installed = &collected->cpus[cpu];
		if (encoding_reader(collected->group.lead, cpu) < 0)
			continue;
		if (!installed->event_id || cpu_group_n_moves(installed->cpu_group) != installed->n_moves)
			return CPCD__CAUSE__CAUSE_NO_COUNTER;
		if (event_id(installed->cpu_group) != installed->event_id)
			return CPCD__CAUSE__CAUSE_CPU_OFFLINE;
	}
	return CPCD__CAUSE__NO_CAUSE;
}

/*
 * Reading a shared group opens it anew if its CPU has been offline, and the program must then be given the new one.
 * Only the groups concerned stop for that.
 */
static void reinstall(struct collector *collector, bool cpus_have_changed) {
	shared_groups_read_all(collector->engine);
	struct slice_settings undisturbed = collector->settings;
	struct collected_group *collected;
	LIST_FOREACH (collected, &collector->groups, link) {
		Cpcd__Cause cause = cpus_have_changed ? CPCD__CAUSE__CAUSE_CPU_OFFLINE : find_staleness(collector, collected);
		if (!cause)
			continue;
		undisturbed.active &= ~counters_of(collected);
		tell_loss(collector, (struct collector_loss){.cause = cause, .group = collected});
	}
	collector->n_reopens = collector->engine->n_reopens;
	collector->lacks_counter = false;
	/* A CPU that has been away told of no task, or has yet to say what it lost. */
	if (cpus_have_changed)
		tell_loss(collector,
		          (struct collector_loss){.cause = CPCD__CAUSE__CAUSE_CPU_OFFLINE, .kind = LOSS_OF_TASK_NEWS});
	collect_with(collector, undisturbed);
	if (undisturbed.active == collector->settings.active)
		return;
	LIST_FOREACH (collected, &collector->groups, link) {
		if (undisturbed.active & counters_of(collected))
			continue;
		open_on_cpus(collector, collected, &(struct refusal){0});
		FOR_EACH_CPU (cpu, &collector->online)
			install(collector, collected, cpu);
		collector->lacks_counter |= find_staleness(collector, collected) != CPCD__CAUSE__NO_CAUSE;
	}
	collect_with(collector, collector->settings);
}

static bool online_cpus_changed(struct collector *collector) {
	char text[8 * PATH_MAX];
	ssize_t size = pread(collector->online_fd, text, sizeof(text) - 1, 0);
	struct cpu_list online;
	text[size > 0 ? size - 1 : 0] = '\0';
	if (size <= 0 || cpu_list_parse(text, &online) < 0 || !memcmp(&online, &collector->online, sizeof(online)))
		return false;
	collector->online = online;
	return true;
}

void collector_collect(struct collector *collector) {
	bool cpus_have_changed = online_cpus_changed(collector);
	if (cpus_have_changed || collector->lacks_counter || collector->n_reopens != collector->engine->n_reopens)
		reinstall(collector, cpus_have_changed);
	else
		collect_with(collector, collector->settings);
}

void collector_catch_up(struct collector *collector, uint64_t since_ns) {
	if (collector->began_ns <= since_ns || monotonic_ns() - collector->ended_ns > REUSE_NS)
		collector_collect(collector);
}

uint64_t collector_n_collections(const struct collector *collector) {
	return collector->n_collections;
}

void collector_notice_hotplug(struct collector *collector) {
	if (!collector->n_subscribers)
		return;
	online_cpus_changed(collector);
	reinstall(collector, true);
}

static void collect_in_time(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
	struct collector *collector = context;
	if (collector->has_dead_counter)
		shared_groups_read_all(collector->engine);
	collector->has_dead_counter = false;
	collector_collect(collector);
	cgroup_tree_prune(collector->tree);
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &collector->listeners, link)
		if (subscriber->tidy)
			subscriber->tidy(subscriber);
}

static void stop_if_unused(struct collector *collector) {
	if (collector->n_subscribers || collector->n_holds || !collector->tree)
		return;
	evtimer_del(collector->timer);
	slices_detach(collector->slices);
	cgroup_tree_free(collector->tree);
	collector->tree = NULL;
	close_fd(&collector->online_fd);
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
	struct collector *collector = CONTAINER_OF(job, struct collector, start.job);
	const struct start *start = &collector->start;
	if (start->load_result < 0 && start->load_result != -EMFILE && start->load_result != -ENOMEM) {
		collector->unavailable =
			"the kernel refused cpcd's BPF program (it takes Linux 5.12 and bpf_perf_event_read_value)";
		log_message(LOG_WARNING, "%s: %s; cgroups are counted with the kernel's own events", collector->unavailable,
		            strerror(-start->load_result));
	}
	collector->slices = start->slices;
	collector->online_fd = start->online_fd;
	collector->start_failure = start->failure;
	if ((collector->tree = start->tree))
		evtimer_add(collector->timer, &(struct timeval){.tv_usec = COLLECT_US});
	struct job_queue waiting = TAILQ_HEAD_INITIALIZER(waiting);
	TAILQ_CONCAT(&waiting, &collector->awaiting_start, link);
	for (struct job *holder = TAILQ_FIRST(&waiting), *next; holder; holder = next) {
		next = TAILQ_NEXT(holder, link);
		holder->finish(holder);
	}
}

void collector_hold(struct collector *collector, struct job *job) {
	collector->n_holds++;
	if (collector->tree || collector_unavailable(collector, false)) {
		job->finish(job);
		return;
	}
	bool is_starting = !TAILQ_EMPTY(&collector->awaiting_start);
	TAILQ_INSERT_TAIL(&collector->awaiting_start, job, link);
	if (is_starting)
		return;
	collector->start = (struct start){
		.job = {.work = run_start, .finish = finish_start},
		.cpu_limit = collector->engine->cpu_limit,
		.slices = collector->slices,
	};
	workers_submit(collector->engine->workers, &collector->start.job);
}

void collector_release(struct collector *collector) {
	collector->n_holds--;
	stop_if_unused(collector);
}

static int find_node(struct collector *collector, uint64_t cgroup, struct cgroup_node **out, struct refusal *refusal) {
	if (!cgroup_tree_find(collector->tree, cgroup))
		collector_collect(collector);
	if (!cgroup_tree_find(collector->tree, cgroup) && cgroup_tree_has_gap(collector->tree))
		cgroup_tree_scan(collector->tree);
	if ((*out = cgroup_tree_find(collector->tree, cgroup)))
		return 0;
	if (cgroup_tree_has_gap(collector->tree))
		return refuse(refusal, OUT_OF_RESOURCES, CGROUP_GAP_REFUSAL);
	return refuse(refusal, NO_SUCH_TARGET, "the cgroup has been removed, or is not below cpcd's cgroup root");
}

int collector_subscribe(struct collector *collector, struct subscriber *subscriber, struct refusal *refusal) {
	bool is_listener = !subscriber->cgroup || subscriber->take_news;
	if (!collector->tree) {
		*refusal = collector->start_failure;
		return refusal_result(refusal);
	}
	collector->settings.by_task = collector->n_by_task || subscriber->by_task;
	if (is_listener || !collector->n_subscribers)
		collector_collect(collector);
	struct cgroup_node *node = NULL;
	int r = subscriber->cgroup ? find_node(collector, subscriber->cgroup, &node, refusal) : 0;
	if (r < 0) {
		collector->settings.by_task = collector->n_by_task > 0;
		return r;
	}
	if (node)
		LIST_INSERT_HEAD(&node->users, &subscriber->user, link);
	struct subscribers *list = is_listener ? &collector->listeners : &collector->others;
	LIST_INSERT_HEAD(list, subscriber, link);
	collector->n_subscribers++;
	collector->n_by_task += subscriber->by_task;
	return 0;
}

void collector_leave(struct collector *collector, struct subscriber *subscriber) {
	if (subscriber->cgroup)
		LIST_REMOVE(&subscriber->user, link);
	LIST_REMOVE(subscriber, link);
	collector->n_subscribers--;
	collector->n_by_task -= subscriber->by_task;
	collector->settings.by_task = collector->n_by_task > 0;
	stop_if_unused(collector);
}

static struct collected_group *find_group(const struct collector *collector, const struct group *group) {
	struct collected_group *collected;
	LIST_FOREACH (collected, &collector->groups, link)
		if (groups_equal(&collected->group, group))
			break;
	return collected;
}

bool collector_has_room(const struct collector *collector, const struct binding *binding) {
	size_t n_new = 0, n_own = 0;
	for (const struct group *group = binding->groups; group < binding->groups + binding->n_groups; group++)
		n_new += group_is_programmed(group) || find_group(collector, group) ? 0 : group->n_members;
	const struct collected_group *collected;
	LIST_FOREACH (collected, &collector->groups, link)
		n_own += collected->charged_user == binding->charged_user ? collected->group.n_members : 0;
	return n_new + n_own <= COUNTERS_PER_USER && n_new + count_bits(collector->taken) <= SLICE_COUNTERS;
}

void collector_follow_turns(struct collector *collector) {
	uint64_t gives_way = 0;
	const struct collected_group *collected;
	LIST_FOREACH (collected, &collector->groups, link)
		for (unsigned cpu = 0; cpu < collector->engine->cpu_limit; cpu++)
			if (collected->cpus[cpu].cpu_group && cpu_group_gives_way(collected->cpus[cpu].cpu_group))
				gives_way |= counters_of(collected);
	bool has_changed =
		gives_way != collector->settings.gives_way || collector->n_reopens != collector->engine->n_reopens;
	collector->settings.gives_way = gives_way;
	if (has_changed && collector->n_subscribers)
		collector_collect(collector);
}

static bool counts_switches(const struct encoding *encoding) {
	return encoding->perf_type == PERF_TYPE_SOFTWARE && encoding->config[0] == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

static struct collected_group *add_group(struct collector *collector, struct charged_user *charged_user,
                                         const struct group *group) {
	struct collected_group *collected = calloc(1, sizeof(*collected));
	struct encoding *members = calloc(group->n_members, sizeof(*members));
	struct collected_cpu *cpus = calloc(collector->engine->cpu_limit, sizeof(*cpus));
	if (!collected || !members || !cpus) {
		free(collected);
		free(members);
		free(cpus);
		return NULL;
	}
	collected->group = (struct group){
		.lead = members + (group->lead - group->members), .members = members, .n_members = group->n_members};
	collected->cpus = cpus;
	collected->charged_user = charged_user;
	for (size_t i = 0; i < group->n_members; i++) {
		unsigned counter = collected->counters[i] = next_bit(~collector->taken, 0) % SLICE_COUNTERS;
		members[i] = group->members[i];
		collector->taken |= BIT(counter);
		collector->owners[counter] = collected;
		collector->settings.counts_switches |= counts_switches(&members[i]) ? BIT(counter) : 0;
	}
	LIST_INSERT_HEAD(&collector->groups, collected, link);
	return collected;
}

static void remove_group(struct collector *collector, struct collected_group *collected) {
	uint64_t counters = counters_of(collected);
	collector->taken &= ~counters;
	collector->settings.active &= ~counters;
	collector->settings.counts_switches &= ~counters;
	collector->settings.gives_way &= ~counters;
	FOR_EACH_BIT (counter, counters)
		collector->owners[counter] = NULL;
	LIST_REMOVE(collected, link);
	collector_collect(collector);
	for (unsigned cpu = 0; cpu < collector->engine->cpu_limit; cpu++) {
		struct cpu_group *cpu_group = collected->cpus[cpu].cpu_group;
		if (!cpu_group)
			continue;
		collected->cpus[cpu].cpu_group = NULL;
		install(collector, collected, cpu);
		cpu_group_free(cpu_group);
	}
	free(collected->group.members);
	free(collected->cpus);
	free(collected);
}

static struct group_user *find_user(const struct collected_group *collected, const struct charged_user *charged_user) {
	struct group_user *user;
	LIST_FOREACH (user, &collected->users, link)
		if (user->charged_user == charged_user)
			break;
	return user;
}

static int add_user(struct collected_group *collected, struct charged_user *charged_user, struct refusal *refusal) {
	struct group_user *user = find_user(collected, charged_user);
	if (!user) {
		if (!(user = calloc(1, sizeof(*user))))
			return refuse_no_memory(refusal);
		user->charged_user = charged_user;
		LIST_INSERT_HEAD(&collected->users, user, link);
	}
	user->n_bindings++;
	return 0;
}

int collector_get_group(struct collector *collector, struct charged_user *charged_user, const struct group *group,
                        struct collected_group **out, struct refusal *refusal) {
	struct collected_group *collected = find_group(collector, group);
	bool is_new = !collected;
	if (is_new && !(collected = add_group(collector, charged_user, group)))
		return refuse_no_memory(refusal);
	int r = is_new ? open_on_cpus(collector, collected, refusal) : 0;
	if (r < 0 || (r = add_user(collected, charged_user, refusal)) < 0) {
		if (is_new)
			remove_group(collector, collected);
		return r;
	}
	collector->settings.active |= counters_of(collected);
	*out = collected;
	return 0;
}

void collector_put_group(struct collector *collector, struct charged_user *charged_user,
                         struct collected_group *collected) {
	struct group_user *user = collected ? find_user(collected, charged_user) : NULL;
	if (!user || --user->n_bindings)
		return;
	LIST_REMOVE(user, link);
	struct group_user *heir = LIST_FIRST(&collected->users);
	if (!heir) {
		remove_group(collector, collected);
	} else if (collected->charged_user == charged_user) {
		collected->charged_user = heir->charged_user;
		for (unsigned cpu = 0; cpu < collector->engine->cpu_limit; cpu++)
			if (collected->cpus[cpu].cpu_group)
				cpu_group_set_charged_user(collected->cpus[cpu].cpu_group, heir->charged_user);
	}
	free(user);
}

int collector_new(struct engine *engine, struct event_base *loop, struct collector **out) {
	struct collector *collector = calloc(1, sizeof(*collector));
	if (!collector || !(collector->timer = event_new(loop, -1, EV_PERSIST, collect_in_time, collector))) {
		free(collector);
		return -ENOMEM;
	}
	collector->engine = engine;
	collector->online_fd = -1;
	TAILQ_INIT(&collector->awaiting_start);
	host_online_cpus(&collector->online);
	*out = collector;
	return 0;
}

void collector_free(struct collector *collector) {
	if (!collector)
		return;
	event_free(collector->timer);
	slices_free(collector->slices);
	free(collector);
}
