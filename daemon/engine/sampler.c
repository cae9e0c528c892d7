#include "daemon/engine/sampler.h"

#include <malloc.h>
#include <string.h>

#include "daemon/engine/host.h"
#include "daemon/engine/lane.h"
#include "daemon/log.h"

/* Often enough that the program's tables do not fill, however seldom clients sample. */
#define COLLECT_US 250000
#define COUNTERS_PER_USER (SLICE_COUNTERS / 2)

struct sampler {
	struct engine *engine;
	struct event *timer;
	bool has_guessed;
	const char *unavailable;
	struct slices *slices;
	uint64_t n_losses;
	uint64_t n_reopens; /* the engine's, when the counters were last installed */

	/* While there are subscribers. */
	struct cgroup_tree *tree;
	LIST_HEAD(, subscriber) subscribers; /* those that are not found through their cgroup's node alone */
	size_t n_subscribers;
	size_t n_by_task;
	LIST_HEAD(, sampled_group) groups;
	struct slice_settings settings;
	uint64_t taken; /* counters that belong to a group */
	const struct sampled_group *owners[SLICE_COUNTERS];
	struct cpu_list online;
	bool has_dead_counter;
};

const char *sampler_unavailable(struct sampler *sampler, bool for_sure) {
	if (!sampler->has_guessed)
		sampler->unavailable = slices_unavailable();
	sampler->has_guessed = true;
	if (!for_sure || sampler->unavailable || sampler->slices)
		return sampler->unavailable;
	int r = slices_new(sampler->engine->cpu_limit, &sampler->slices);
	malloc_trim(0); /* loading reads megabytes of the kernel's types */
	if (r == -EMFILE || r == -ENOMEM)
		return "cpcd is short of memory or descriptors";
	if (r < 0) {
		sampler->unavailable =
			"the kernel refused cpcd's BPF program (it takes Linux 5.12 and bpf_perf_event_read_value)";
		log_message(LOG_WARNING, "%s: %s; cgroups are counted with the kernel's own events", sampler->unavailable,
		            strerror(-r));
	}
	return sampler->unavailable;
}

static void take_news(void *context, const struct slice_news *news) {
	struct sampler *sampler = context;
	struct cgroup_node *node = NULL;
	if (news->kind == NEWS_MKDIR || news->kind == NEWS_RMDIR) {
		struct cgroup_node *parent = cgroup_tree_find(sampler->tree, news->parent);
		if (!parent || !(node = cgroup_tree_add(sampler->tree, parent, news->id,
		                                        CONTAINER_OF(news, struct slice_cgroup_news, head)->name)))
			return;
		if (news->kind == NEWS_RMDIR)
			cgroup_tree_mark_removed(sampler->tree, node);
	}
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &sampler->subscribers, link)
		if (subscriber->take_news)
			subscriber->take_news(subscriber, news, node);
}

/* A counter that has died with its CPU is enabled, but never runs. So is one that waits for a PIC, but briefly. */
static void notice_dead_counters(struct sampler *sampler, const struct slice_key *key,
                                 const struct slice_totals *totals) {
	for (size_t i = 0; i < SLICE_BLOCK_SIZE; i++) {
		const struct sampled_group *owner = sampler->owners[key->block * (size_t)SLICE_BLOCK_SIZE + i];
		if (owner && totals->counters[i].enabled_ns > totals->counters[i].running_ns && owner->lanes[key->cpu])
			sampler->has_dead_counter = true;
	}
}

static void take_totals(void *context, const struct slice_key *key, const struct slice_totals *totals) {
	struct sampler *sampler = context;
	const struct cgroup_node *leaf = cgroup_tree_find(sampler->tree, key->cgroup);
	notice_dead_counters(sampler, key, totals);
	struct subscriber *subscriber;
	LIST_FOREACH (subscriber, &sampler->subscribers, link)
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

static void collect_with(struct sampler *sampler, struct slice_settings settings) {
	struct slices_reader reader = {take_news, take_totals, sampler};
	if (slices_collect(sampler->slices, &sampler->online, settings, &reader))
		return;
	sampler->n_losses++;
	cgroup_tree_scan(sampler->tree);
}

static int install(struct sampler *sampler, const struct sampled_group *sampled, unsigned cpu) {
	int r = 0;
	for (size_t i = 0; i < sampled->group.n_members; i++) {
		int fd = sampled->lanes[cpu] ? lane_lend(sampled->lanes[cpu], i) : -1;
		if (slices_set_counter(sampler->slices, cpu, sampled->counters[i], fd) < 0 && fd >= 0)
			r = -ENOMEM;
	}
	return r;
}

static int open_on_cpus(struct sampler *sampler, struct sampled_group *sampled, struct refusal *refusal) {
	FOR_EACH_CPU (cpu, &sampler->online) {
		if (sampled->lanes[cpu] || encoding_reader(sampled->group.lead, cpu) < 0)
			continue;
		int r = lane_new(sampler->engine, sampled->payer, &sampled->group, cpu, NULL, &sampled->lanes[cpu], refusal);
		if (r < 0)
			return r;
		lane_set_enabled(sampled->lanes[cpu], true);
		if (install(sampler, sampled, cpu) < 0)
			return refuse_no_memory(refusal);
	}
	return 0;
}

/* Reading a shared group opens it anew if its CPU has been offline, and the program must then be given the new one. */
static void reinstall(struct sampler *sampler) {
	collect_with(sampler, (struct slice_settings){0});
	shared_groups_read_all(sampler->engine);
	struct sampled_group *sampled;
	LIST_FOREACH (sampled, &sampler->groups, link) {
		open_on_cpus(sampler, sampled, &(struct refusal){0});
		FOR_EACH_CPU (cpu, &sampler->online)
			install(sampler, sampled, cpu);
	}
	sampler->n_reopens = sampler->engine->n_reopens;
	collect_with(sampler, sampler->settings);
	sampler->n_losses++;
}

void sampler_collect(struct sampler *sampler) {
	if (host_online_cpus_changed(&sampler->online) || sampler->n_reopens != sampler->engine->n_reopens)
		reinstall(sampler);
	else
		collect_with(sampler, sampler->settings);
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
	LIST_FOREACH (subscriber, &sampler->subscribers, link)
		if (subscriber->tidy)
			subscriber->tidy(subscriber);
}

uint64_t sampler_n_losses(const struct sampler *sampler) {
	return sampler->n_losses;
}

static void stop_if_unused(struct sampler *sampler) {
	if (sampler->n_subscribers)
		return;
	evtimer_del(sampler->timer);
	slices_detach(sampler->slices);
	cgroup_tree_free(sampler->tree);
	sampler->tree = NULL;
}

static bool is_listed(const struct subscriber *subscriber) {
	return !subscriber->cgroup || subscriber->take_news;
}

int sampler_subscribe(struct sampler *sampler, struct subscriber *subscriber, struct refusal *refusal) {
	int r = 0;
	/* The program comes first, so that no cgroup is made between the scan and its news. */
	if (!sampler->n_subscribers) {
		if (slices_attach(sampler->slices) < 0)
			return refuse(refusal, OUT_OF_RESOURCES, "cpcd could not attach its BPF program; try again");
		if ((r = cgroup_tree_new(&sampler->tree, refusal)) == 0)
			evtimer_add(sampler->timer, &(struct timeval){.tv_usec = COLLECT_US});
	}
	struct cgroup_node *node = NULL;
	if (r == 0) {
		sampler->settings.by_task = sampler->n_by_task || subscriber->by_task;
		sampler_collect(sampler);
		if (subscriber->cgroup && !(node = cgroup_tree_find(sampler->tree, subscriber->cgroup)))
			r = refuse(refusal, NO_SUCH_TARGET, "the cgroup has been removed, or is not below cpcd's cgroup root");
	}
	if (r < 0) {
		sampler->settings.by_task = sampler->n_by_task > 0;
		stop_if_unused(sampler);
		return r;
	}
	if (node)
		LIST_INSERT_HEAD(&node->users, &subscriber->user, link);
	if (is_listed(subscriber))
		LIST_INSERT_HEAD(&sampler->subscribers, subscriber, link);
	sampler->n_subscribers++;
	sampler->n_by_task += subscriber->by_task;
	return 0;
}

void sampler_leave(struct sampler *sampler, struct subscriber *subscriber) {
	if (subscriber->cgroup)
		LIST_REMOVE(&subscriber->user, link);
	if (is_listed(subscriber))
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

static uint64_t counters_of(const struct sampled_group *sampled) {
	uint64_t counters = 0;
	for (size_t i = 0; i < sampled->group.n_members; i++)
		counters |= BIT(sampled->counters[i]);
	return counters;
}

void sampler_follow_turns(struct sampler *sampler) {
	uint64_t gives_way = 0;
	const struct sampled_group *sampled;
	LIST_FOREACH (sampled, &sampler->groups, link)
		for (unsigned cpu = 0; cpu < sampler->engine->cpu_limit; cpu++)
			if (sampled->lanes[cpu] && sampled->lanes[cpu]->shared->gives_way)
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
	struct lane **lanes = calloc(sampler->engine->cpu_limit, sizeof(*lanes));
	if (!sampled || !members || !lanes) {
		free(sampled);
		free(members);
		free(lanes);
		return NULL;
	}
	sampled->group = (struct group){
		.lead = members + (group->lead - group->members), .members = members, .n_members = group->n_members};
	sampled->lanes = lanes;
	sampled->payer = payer;
	sampled->n_users = 1;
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

int sampler_get_group(struct sampler *sampler, struct payer *payer, const struct group *group,
                      struct sampled_group **out, struct refusal *refusal) {
	struct sampled_group *sampled = find_group(sampler, group);
	if (sampled) {
		sampled->n_users++;
		*out = sampled;
		return 0;
	}
	/* The group may outlast its first user's bindings, and must keep the account that it goes on charging. */
	int r = payer->charge_descriptors(payer, 1, refusal);
	if (r < 0)
		return r;
	if (!(sampled = add_group(sampler, payer, group))) {
		payer->refund_descriptors(payer, 1);
		return refuse_no_memory(refusal);
	}
	if ((r = open_on_cpus(sampler, sampled, refusal)) < 0) {
		sampler_put_group(sampler, sampled);
		return r;
	}
	sampler->settings.active |= counters_of(sampled);
	*out = sampled;
	return 0;
}

void sampler_put_group(struct sampler *sampler, struct sampled_group *sampled) {
	if (!sampled || --sampled->n_users)
		return;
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
		struct lane *lane = sampled->lanes[cpu];
		if (!lane)
			continue;
		sampled->lanes[cpu] = NULL;
		install(sampler, sampled, cpu);
		lane_free(lane);
	}
	sampled->payer->refund_descriptors(sampled->payer, 1);
	free(sampled->group.members);
	free(sampled->lanes);
	free(sampled);
}

int sampler_new(struct engine *engine, struct event_base *loop, struct sampler **out) {
	struct sampler *sampler = calloc(1, sizeof(*sampler));
	if (!sampler || !(sampler->timer = event_new(loop, -1, EV_PERSIST, collect_in_time, sampler))) {
		free(sampler);
		return -ENOMEM;
	}
	sampler->engine = engine;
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
