#include "pcbe/perf/group.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "pcbe/perf/perf.h"
#include "pcbe/perf/test_count.h"

/* A group cannot be read while the kernel copies it for a new task or takes the copy apart. */
#define READ_ATTEMPTS 100

static const struct encoding *find_flag(const struct encoding *members, size_t n_members, enum encoding_flag flag) {
	for (size_t i = 0; i < n_members; i++)
		if (members[i].flags & flag)
			return &members[i];
	return NULL;
}

const struct encoding *perf_find_share(const struct encoding *members, size_t n_members) {
	return find_flag(members, n_members, ENCODING_NEEDS_SLOTS);
}

bool perf_adds_leader(const struct encoding *members, size_t n_members) {
	return perf_find_share(members, n_members) && !find_flag(members, n_members, ENCODING_SLOTS);
}

size_t perf_find_leader(const struct native_group *group) {
	size_t index = 0;
	while (index < group->n_members && group->fds[index] != group->leader_fd)
		index++;
	return index;
}

static void close_group(struct native_group *group) {
	if (!group)
		return;
	/* The leader goes last: without it, the kernel would schedule each member by itself. */
	for (size_t i = group->n_members; i--;)
		if (group->fds[i] != group->leader_fd)
			close(group->fds[i]);
	close_fd(&group->leader_fd);
	free(group);
}

static int signal_on_overflow(int fd, const struct native_target *target) {
	struct f_owner_ex owner = {F_OWNER_TID, target->tid};
	if (fcntl(fd, F_SETOWN_EX, &owner) < 0 || fcntl(fd, F_SETSIG, target->overflow_signal) < 0 ||
	    fcntl(fd, F_SETFL, O_ASYNC) < 0)
		return -errno;
	return 0;
}

static int check_member(const struct encoding *member, const struct encoding *leader, struct refusal *refusal) {
	struct pcbe_note note;
	if (perf_finds_not_counting(member->pmu, &note))
		return refuse(refusal, DEVICE_FAULT, "%s; %s", note.cause, note.fix);
	if (member->flags & ENCODING_NEEDS_SLOTS && member->mode != leader->mode)
		return refuse(refusal, CONFLICTING_REQS,
		              "the top-down slots and their shares in one group are counted in one mode; give them the same");
	if (member->flags & ENCODING_NEEDS_SLOTS && (member->flags ^ leader->flags) & ENCODING_SIDES)
		return refuse(
			refusal, CONFLICTING_REQS,
			"the top-down slots and their shares in one group are counted alike; give them the same :G or :H");
	return 0;
}

/* A request that says :G or :H is counted so, or not at all. */
static int open_member(const struct encoding *member, struct perf_event_attr *attr, const struct native_target *target,
                       int group_fd) {
	unsigned sides = member->flags & ENCODING_SIDES;
	if (sides) {
		attr->exclude_guest = !(sides & ENCODING_IN_GUESTS);
		attr->exclude_host = !(sides & ENCODING_IN_HOST);
	}
	bool excludes_guests = attr->exclude_guest;
	int fd = perf_open_member(attr, target, group_fd);
	if (fd < 0 || !sides || attr->exclude_guest == excludes_guests)
		return fd;
	close(fd);
	return -EOPNOTSUPP;
}

static int open_leader(struct native_group *group, const struct encoding *leader, const struct native_target *target) {
	struct perf_event_attr attr;
	perf_fill_attr(leader, target, true, &attr);
	int fd = group->leader_fd = open_member(leader, &attr, target, -1);
	return fd < 0 ? fd : attr.sample_period ? signal_on_overflow(fd, target) : 0;
}

static int open_sibling(struct native_group *group, const struct encoding *member, const struct native_target *target,
                        bool enabled) {
	struct perf_event_attr attr;
	perf_fill_attr(member, target, false, &attr);
	attr.disabled = !enabled;
	bool has_room = group->n_members + (perf_find_leader(group) == group->n_members) < PERF_GROUP_MAX;
	int fd = has_room ? open_member(member, &attr, target, group->leader_fd) : GROUP_IS_FULL;
	if (fd >= 0)
		group->fds[group->n_members++] = fd;
	return fd < 0 ? fd : 0;
}

static int blame(struct refusal *refusal, int result, size_t member) {
	refusal->request = (int)member;
	return result;
}

static int fill_group(struct native_group *group, const struct encoding *members, size_t n_members,
                      const struct native_target *target, struct refusal *refusal) {
	const struct encoding *share = perf_find_share(members, n_members);
	const struct encoding *slots = share ? find_flag(members, n_members, ENCODING_SLOTS) : NULL;
	size_t origin = slots ? (size_t)(slots - members) : share ? (size_t)(share - members) : 0;
	bool is_member = slots || !share;
	struct encoding leader = is_member ? members[origin] : perf_slots_encoding(share);
	leader.flags |= members[origin].flags & ENCODING_SIDES;
	int r;
	for (size_t i = 0; i < n_members; i++)
		if ((r = check_member(&members[i], &leader, refusal)) < 0)
			return blame(refusal, r, i);
	if ((r = open_leader(group, &leader, target)) < 0)
		return blame(refusal, perf_refuse(refusal, r), origin);
	for (size_t i = 0; i < n_members; i++) {
		if (is_member && i == origin)
			group->fds[group->n_members++] = group->leader_fd;
		else if ((r = open_sibling(group, &members[i], target, true)) < 0)
			return blame(refusal, perf_refuse(refusal, r), i);
	}
	return 0;
}

static int open_group(const struct encoding *members, size_t n_members, const struct native_target *target,
                      struct native_group **out, struct refusal *refusal) {
	struct native_group *group = calloc(1, sizeof(*group) + n_members * sizeof(group->fds[0]));
	if (!group)
		return refuse_no_memory(refusal);
	group->leader_fd = -1;
	int r = fill_group(group, members, n_members, target, refusal);
	if (r < 0)
		close_group(group);
	else
		*out = group;
	return r;
}

int perf_add_member(struct native_group **group, const struct encoding *member, const struct native_target *target,
                    bool enabled, struct refusal *refusal) {
	struct native_group *larger = realloc(*group, sizeof(**group) + ((*group)->n_members + 1) * sizeof(int));
	if (!larger)
		return refuse_no_memory(refusal);
	int r = open_sibling(*group = larger, member, target, enabled);
	return r < 0 ? perf_refuse(refusal, r) : 0;
}

static int enable_event(int fd, bool enabled) {
	return ioctl(fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0 ? -errno : 0;
}

void perf_enable_member(const struct native_group *group, size_t index, bool enabled) {
	enable_event(group->fds[index], enabled);
}

void perf_close_member(struct native_group *group, size_t index) {
	close(group->fds[index]);
	memmove(&group->fds[index], &group->fds[index + 1], (--group->n_members - index) * sizeof(int));
}

/* The kernel gives the leader's count first. */
static int put_in_order(const struct native_group *group, struct perf_group_values *values) {
	size_t leader = perf_find_leader(group);
	/* A CPU that goes offline breaks its groups up. */
	if (values->n_members != group->n_members + (leader == group->n_members))
		return -ENODEV;
	uint64_t leader_count = values->counts[0];
	memmove(values->counts, values->counts + 1, leader * sizeof(leader_count));
	values->counts[leader] = leader_count;
	values->n_members = group->n_members;
	return 0;
}

static int read_group(const struct native_group *group, struct perf_group_values *values) {
	for (int attempt = 1;; attempt++) {
		ssize_t size = read(group->leader_fd, values, sizeof(*values));
		if (size >= 0)
			return size ? put_in_order(group, values) : -ENODEV;
		if (errno != ECHILD || attempt == READ_ATTEMPTS)
			return -errno;
		usleep(1);
	}
}

static int enable_group(const struct native_group *group, bool enabled) {
	return enable_event(group->leader_fd, enabled);
}

static int arm_group(const struct native_group *group) {
	return ioctl(group->leader_fd, PERF_EVENT_IOC_REFRESH, 1) < 0 ? -errno : 0;
}

const struct pcbe_ops perf_ops = {
	.name = "perf",
	.open_group = open_group,
	.read_group = read_group,
	.enable_group = enable_group,
	.arm_group = arm_group,
	.close_group = close_group,
};
