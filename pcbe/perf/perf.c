#include "pcbe/perf/perf.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "pcbe/perf/test_count.h"

/* A group cannot be read while the kernel copies it for a new task or takes the copy apart. */
#define READ_ATTEMPTS 100

/* An error that perf_event_open itself never gives. */
#define GROUP_IS_FULL (-EXFULL)

static int open_with_flags(struct perf_event_attr *attr, int subject, int cpu, int group_fd, unsigned long flags) {
	int fd = (int)syscall(SYS_perf_event_open, attr, subject, cpu, group_fd, flags | PERF_FLAG_FD_CLOEXEC);
	/* The kernel takes a task that exits between two members of a group for a CPU that is offline. */
	if (fd < 0 && errno == ENODEV && cpu < 0 && group_fd >= 0)
		return -ESRCH;
	return fd < 0 ? -errno : fd;
}

int perf_open(struct perf_event_attr *attr, pid_t tid, int cpu, int group_fd) {
	return open_with_flags(attr, tid, cpu, group_fd, 0);
}

static int open_on_target(struct perf_event_attr *attr, const struct native_target *target, int group_fd) {
	if (target->cgroup_fd)
		return open_with_flags(attr, *target->cgroup_fd, target->cpu, group_fd, PERF_FLAG_PID_CGROUP);
	return perf_open(attr, target->tid, target->cpu, group_fd);
}

/* The kernel answers EINVAL alike for an event that it cannot count and for a group that is too large. */
static int open_in_group(struct perf_event_attr *attr, const struct native_target *target, int group_fd) {
	int fd = open_on_target(attr, target, group_fd);
	if (fd != -EINVAL || group_fd < 0)
		return fd;
	struct perf_event_attr lone = *attr;
	lone.disabled = true;
	if ((fd = open_on_target(&lone, target, -1)) < 0)
		return fd;
	close(fd);
	return GROUP_IS_FULL;
}

/* Some PMUs cannot leave guests out, and Apple's can do nothing else. Only the kernel's refusal tells. */
int perf_open_member(struct perf_event_attr *attr, const struct native_target *target, int group_fd) {
	int fd = open_in_group(attr, target, group_fd);
	if (fd != -EINVAL && fd != -EOPNOTSUPP)
		return fd;
	attr->exclude_guest = !attr->exclude_guest;
	int other = open_in_group(attr, target, group_fd);
	return other == -EINVAL || other == -EOPNOTSUPP ? fd : other;
}

struct encoding perf_dummy_encoding(const struct pmu_list *pmus) {
	struct pmu *const *software = pmus->pmus;
	while ((*software)->kind != PMU_SOFTWARE)
		software++;
	return (struct encoding){
		.pmu = *software,
		.perf_type = PERF_TYPE_SOFTWARE,
		.config = {PERF_COUNT_SW_DUMMY},
		.mode = CPCD__MODE__MODE_USER,
	};
}

struct perf_event_attr perf_dummy_attr(void) {
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = true,
		.exclude_kernel = true,
		.exclude_hv = true,
	};
}

int perf_probe(pid_t tid, int cpu, bool kernel_mode) {
	struct perf_event_attr attr = perf_dummy_attr();
	attr.exclude_kernel = !kernel_mode;
	int fd = perf_open(&attr, tid, cpu, -1);
	return fd < 0 ? fd : close(fd);
}

int perf_paranoia(void) {
	char text[16];
	if (read_text_at(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", text, sizeof(text)) < 0)
		return 3;
	return (int)strtol(text, NULL, 10);
}

int perf_refuse(struct refusal *refusal, int error) {
	switch (-error) {
	case ESRCH:
		return refuse(refusal, NO_SUCH_TARGET, "the task has exited; bind to one that is running");
	case EACCES:
	case EPERM:
		return refuse(refusal, DENIED,
		              "the kernel does not let this cpcd (uid %u) count that, at perf_event_paranoid=%d; "
		              "use a cpcd that runs as root, outside any seccomp filter that denies perf_event_open",
		              geteuid(), perf_paranoia());
	case EMFILE:
	case ENFILE:
		return refuse(refusal, OUT_OF_RESOURCES, "cpcd is out of descriptors; raise its limit (LimitNOFILE=)");
	case ENOMEM:
		return refuse_no_memory(refusal);
	case ENOSPC:
	case EBUSY:
		return refuse(refusal, RESOURCE_UNAVAIL, "the kernel has no counter free for it; stop what holds the PMU");
	case -GROUP_IS_FULL:
		return refuse(refusal, CONFLICTING_REQS,
		              "it does not fit on the PICs together with the rest of its group; make the group smaller");
	case ENOSYS:
		return refuse(refusal, NOT_SUPPORTED, "this kernel has no perf_event_open; use one with CONFIG_PERF_EVENTS");
	default:
		return refuse(refusal, NOT_SUPPORTED,
		              "the kernel cannot count it on this machine (%s); 'cpcctl list' shows what it can",
		              strerror(-error));
	}
}

int perf_check_cgroup(int dir_fd, struct refusal *refusal) {
	struct perf_event_attr attr = perf_dummy_attr();
	int fd = open_with_flags(&attr, dir_fd, sched_getcpu(), -1, PERF_FLAG_PID_CGROUP);
	bool is_unknown = fd == -ENOENT;
	close_fd(&fd);
	if (!is_unknown)
		return 0;
	return refuse(refusal, NOT_SUPPORTED,
	              "the kernel's perf_event controller is not active in this cgroup; enabling any controller in the "
	              "root's cgroup.subtree_control starts it");
}

/* The kernel's clocks run in both modes whatever is asked, and asking for user mode takes no privilege. */
static bool is_clock(const struct encoding *encoding) {
	return encoding->perf_type == PERF_TYPE_SOFTWARE &&
	       (encoding->config[0] == PERF_COUNT_SW_TASK_CLOCK || encoding->config[0] == PERF_COUNT_SW_CPU_CLOCK);
}

void perf_fill_attr(const struct encoding *encoding, const struct native_target *target, bool leader,
                    struct perf_event_attr *attr) {
	uint64_t period = leader ? target->overflow_period : 0;
	Cpcd__Mode mode = is_clock(encoding) && (!period || geteuid()) ? CPCD__MODE__MODE_USER : encoding->mode;
	*attr = (struct perf_event_attr){
		.size = sizeof(*attr),
		.type = encoding->perf_type,
		.config = encoding->config[0],
		.config1 = encoding->config[1],
		.config2 = encoding->config[2],
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.sample_period = period,
		.disabled = leader,
		.enable_on_exec = leader && target->on_exec,
		.inherit = target->follow_threads,
		.inherit_thread = target->follow_threads && !target->follow_processes,
		.exclude_user = !(mode & CPCD__MODE__MODE_USER),
		.exclude_kernel = !(mode & CPCD__MODE__MODE_KERNEL),
		.exclude_hv = mode != CPCD__MODE__MODE_ALL,
		/* What a virtual machine does is its CPU's work and its cgroup's, but not that of the thread that hosts it. */
		.exclude_guest = target->tid >= 0 && encoding->pmu->kind == PMU_CORE,
	};
	const struct pmu_format *rdpmc = target->direct ? pmu_find_format(encoding->pmu, "rdpmc") : NULL;
	if (rdpmc && rdpmc->word == 1)
		attr->config1 |= rdpmc->mask;
}

static void close_group(struct native_group *group) {
	if (!group)
		return;
	/* The leader goes last: without it, the kernel would schedule each member by itself. */
	while (group->n_members)
		close(group->fds[--group->n_members]);
	free(group);
}

static int signal_on_overflow(int fd, const struct native_target *target) {
	struct f_owner_ex owner = {F_OWNER_TID, target->tid};
	if (fcntl(fd, F_SETOWN_EX, &owner) < 0 || fcntl(fd, F_SETSIG, target->overflow_signal) < 0 ||
	    fcntl(fd, F_SETFL, O_ASYNC) < 0)
		return -errno;
	return 0;
}

static int check_pace(const struct encoding *members, size_t n_members, struct refusal *refusal) {
	struct pcbe_note note;
	for (size_t i = 0; i < n_members; i++) {
		if (perf_finds_not_counting(members[i].pmu, &note)) {
			int r = refuse(refusal, DEVICE_FAULT, "%s; %s", note.cause, note.fix);
			refusal->request = (int)i;
			return r;
		}
	}
	return 0;
}

static int open_group(const struct encoding *members, size_t n_members, const struct native_target *target,
                      struct native_group **out, struct refusal *refusal) {
	struct native_group *group = calloc(1, sizeof(*group) + n_members * sizeof(group->fds[0]));
	if (!group)
		return refuse_no_memory(refusal);
	int r = check_pace(members, n_members, refusal);
	for (size_t i = 0; i < n_members && r == 0; i++) {
		struct perf_event_attr attr;
		perf_fill_attr(&members[i], target, i == 0, &attr);
		int fd = perf_open_member(&attr, target, i ? group->fds[0] : -1);
		if (fd < 0) {
			r = perf_refuse(refusal, fd);
			refusal->request = (int)i;
			break;
		}
		group->fds[group->n_members++] = fd;
		if (attr.sample_period && (r = signal_on_overflow(fd, target)) < 0)
			r = perf_refuse(refusal, r);
	}
	if (r < 0) {
		close_group(group);
		return r;
	}
	*out = group;
	return 0;
}

static int read_group(const struct native_group *group, struct perf_group_values *values) {
	for (int attempt = 1;; attempt++) {
		ssize_t size = read(group->fds[0], values, sizeof(*values));
		/* A CPU that goes offline breaks its groups up. */
		if (size >= 0)
			return size && values->n_members == group->n_members ? 0 : -ENODEV;
		if (errno != ECHILD || attempt == READ_ATTEMPTS)
			return -errno;
		usleep(1);
	}
}

static int enable_group(const struct native_group *group, bool enabled) {
	return ioctl(group->fds[0], enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0 ? -errno : 0;
}

static int arm_group(const struct native_group *group) {
	return ioctl(group->fds[0], PERF_EVENT_IOC_REFRESH, 1) < 0 ? -errno : 0;
}

const struct pcbe_ops perf_ops = {
	.name = "perf",
	.open_group = open_group,
	.read_group = read_group,
	.enable_group = enable_group,
	.arm_group = arm_group,
	.close_group = close_group,
};
