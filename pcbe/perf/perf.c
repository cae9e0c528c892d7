#include "pcbe/perf/perf.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#define SLOTS_CONFIG 0x400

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

struct encoding perf_slots_encoding(const struct encoding *share) {
	return (struct encoding){
		.pmu = share->pmu,
		.perf_type = share->perf_type,
		.config = {SLOTS_CONFIG},
		.mode = share->mode,
		.flags = ENCODING_SLOTS,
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

bool perf_watchdog_is_on(void) {
	char text[8];
	return read_text_at(AT_FDCWD, "/proc/sys/kernel/nmi_watchdog", text, sizeof(text)) >= 0 && text[0] == '1';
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

bool perf_is_clock(const struct encoding *encoding) {
	return encoding->perf_type == PERF_TYPE_SOFTWARE &&
	       (encoding->config[0] == PERF_COUNT_SW_TASK_CLOCK || encoding->config[0] == PERF_COUNT_SW_CPU_CLOCK);
}

void perf_fill_attr(const struct encoding *encoding, const struct native_target *target, bool leader,
                    struct perf_event_attr *attr) {
	uint64_t period = leader ? target->overflow_period : 0;
	/* The kernel's clocks run in both modes whatever is asked, and asking for user mode takes no privilege. */
	Cpcd__Mode mode = perf_is_clock(encoding) && (!period || geteuid()) ? CPCD__MODE__MODE_USER : encoding->mode;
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
