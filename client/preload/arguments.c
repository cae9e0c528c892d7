#include "client/preload/arguments.h"

#include <string.h>

#include "client/libcpcd/failure.h"

/* The attribute up to the last field that has been looked at here, whatever the headers know. */
#define KNOWN_SIZE PERF_ATTR_SIZE_VER7
#define KNOWN_FLAGS (PERF_FLAG_FD_NO_GROUP | PERF_FLAG_FD_OUTPUT | PERF_FLAG_PID_CGROUP | PERF_FLAG_FD_CLOEXEC)

#define BOTH_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

/* A mistake that the kernel would reject too, and that a program may make on purpose to learn what it has. */
static int reject(int error, const char *what) {
	refusal_fill(last_failure(), CPCD__CODE__INVALID_EVENT, "perf_event_open was given %s", what);
	return as_negative(error);
}

static int copy_attr(struct perf_event_attr *given, struct perf_event_attr *attr) {
	if (!given)
		return reject(EFAULT, "no attribute");
	size_t size = given->size ? given->size : PERF_ATTR_SIZE_VER0;
	bool is_known = size >= PERF_ATTR_SIZE_VER0 && size <= (size_t)getpagesize();
	for (size_t i = KNOWN_SIZE; is_known && i < size; i++)
		is_known = !((const char *)given)[i];
	if (!is_known) {
		given->size = KNOWN_SIZE;
		return reject(E2BIG, "an attribute of a size that cpcd does not know");
	}
	memcpy(attr, given, min_u64(size, KNOWN_SIZE));
	return 0;
}

/* Whether it has a flag other than those that are passed on, or that mean nothing without samples. */
static bool has_other_flags(struct perf_event_attr attr) {
	attr.disabled = attr.inherit = attr.inherit_thread = attr.enable_on_exec = attr.remove_on_exec = 0;
	attr.exclude_user = attr.exclude_kernel = attr.exclude_hv = attr.exclude_idle = 0;
	attr.exclude_host = attr.exclude_guest = attr.pinned = attr.exclusive = 0;
	attr.freq = attr.inherit_stat = attr.watermark = attr.sample_id_all = attr.use_clockid = attr.write_backward = 0;
	attr.exclude_callchain_kernel = attr.exclude_callchain_user = 0;
	uint64_t flags;
	memcpy(&flags, (char *)&attr + offsetof(struct perf_event_attr, read_format) + sizeof(flags), sizeof(flags));
	return flags;
}

static bool asks_for_records(const struct perf_event_attr *attr) {
	return attr->sample_period || attr->mmap || attr->mmap2 || attr->mmap_data || attr->build_id || attr->comm ||
	       attr->comm_exec || attr->task || attr->context_switch || attr->namespaces || attr->ksymbol ||
	       attr->bpf_event || attr->cgroup || attr->text_poke || attr->aux_output || attr->sigtrap;
}

static int check(const struct arguments *arguments, const struct perf_event_attr *attr, bool is_member) {
	struct refusal *refusal = last_failure();
	if (asks_for_records(attr) || arguments->flags & PERF_FLAG_FD_OUTPUT)
		return refuse(refusal, DENIED, "cpcd counts, and does not sample or record; run such a program as root");
	if (arguments->flags & PERF_FLAG_PID_CGROUP)
		return refuse(refusal, DENIED, "a cgroup's counter is not passed on; count it with 'cpcctl stat -G'");
	if (attr->precise_ip)
		return refuse(refusal, NOT_SUPPORTED, "a precise event is for sampling, which cpcd does not do; leave out :p");
	if (has_other_flags(*attr))
		return reject(EINVAL, "an attribute with a flag that cpcd does not know");
	if (is_member && (attr->pinned || attr->exclusive))
		return reject(EINVAL, "a member of a group that is pinned or exclusive");
	return arguments->pid < -1 ? reject(ESRCH, "a negative pid") : 0;
}

int arguments_translate(const struct arguments *arguments, struct wanted *wanted) {
	struct perf_event_attr attr = {0};
	int leader_fd = arguments->flags & PERF_FLAG_FD_NO_GROUP ? -1 : arguments->group_fd;
	int r = arguments->flags & ~KNOWN_FLAGS ? reject(EINVAL, "an unknown flag") : copy_attr(arguments->attr, &attr);
	if (r < 0 || (r = check(arguments, &attr, leader_fd != -1)) < 0)
		return r;
	*wanted = (struct wanted){
		.counter = CPCD__COUNTER__INIT,
		.call = CPCD__OPEN__INIT,
		.leader_fd = leader_fd,
		.closes_on_exec = arguments->flags & PERF_FLAG_FD_CLOEXEC,
		.expects_no_turns = (attr.pinned || attr.exclusive) && (attr.read_format & BOTH_TIMES) != BOTH_TIMES,
	};
	Cpcd__Counter *counter = wanted->call.counter = &wanted->counter;
	counter->type = attr.type;
	counter->config = attr.config;
	counter->config1 = attr.config1;
	counter->config2 = attr.config2;
	counter->read_format = attr.read_format;
	counter->disabled = attr.disabled != 0;
	counter->inherit = attr.inherit != 0;
	counter->inherit_thread = attr.inherit_thread != 0;
	counter->enable_on_exec = attr.enable_on_exec != 0;
	counter->remove_on_exec = attr.remove_on_exec != 0;
	counter->exclude_user = attr.exclude_user != 0;
	counter->exclude_kernel = attr.exclude_kernel != 0;
	counter->exclude_hv = attr.exclude_hv != 0;
	counter->exclude_idle = attr.exclude_idle != 0;
	counter->exclude_host = attr.exclude_host != 0;
	counter->exclude_guest = attr.exclude_guest != 0;
	wanted->call.thread = arguments->pid < 0 ? 0 : (uint32_t)(arguments->pid ? arguments->pid : gettid());
	wanted->call.cpu = arguments->cpu;
	return 0;
}
