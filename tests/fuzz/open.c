/*
 * A program's arguments to perf_event_open, through the preloaded library's translation and the daemon's open call, to
 * a kernel that only checks what it is asked for.
 *
 * Byte 0 is the caller's grants, and byte 1 picks the processor. Then come steps.
 */
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "client/preload/arguments.h"
#include "pcbe/perf/perf.h"
#include "tests/fuzz/session.h"

#define N_HOSTS 3
#define STEPS_MAX 24
#define CALL_ROOM 256
#define CONTROL_BITS (BIT(16) | BIT(17) | BIT(20) | BIT(22))
#define INTEL_ANY_THREAD BIT(21)
#define REJECTED_CONFIG 0xee

enum action {
	OPEN_OWN_THREAD,
	OPEN_CPU,
	OPEN_OWN_THREAD_ON_CPU,
	OPEN_NO_TASK,
	RELEASE,
	DISABLE,
	SAMPLE,
	STATUS,
	N_ACTIONS,
};

struct step {
	uint8_t action;
	uint8_t binding; /* an open's leader */
	uint8_t attr[PERF_ATTR_SIZE_VER7];
};

struct host {
	struct pcbe pcbe;
	struct server server;
};

static struct rule rule = {.kind = RULE_EVERYONE};
static const struct policy policy = {.rules = &rule, .n_rules = 1, .is_private = true};
static struct host *host;

static const struct pmu *pmu_of_type(uint32_t type) {
	for (size_t i = 0; i < host->pcbe.pmus.n_pmus; i++)
		if (host->pcbe.pmus.pmus[i]->perf_type == type)
			return host->pcbe.pmus.pmus[i];
	return NULL;
}

static bool has_no_mode(const struct perf_event_attr *attr, const struct pmu *pmu) {
	uint64_t events = BIT(PERF_COUNT_SW_CPU_CLOCK) | BIT(PERF_COUNT_SW_TASK_CLOCK) |
	                  BIT(PERF_COUNT_SW_CONTEXT_SWITCHES) | BIT(PERF_COUNT_SW_CPU_MIGRATIONS) |
	                  BIT(PERF_COUNT_SW_CGROUP_SWITCHES);
	return pmu->kind == PMU_SOFTWARE ? attr->config < 64 && events & BIT(attr->config) : pmu->kind != PMU_CORE;
}

/* Whatever was sent, the kernel is asked only for a counter that the grants allow. */
static void check_attr(const struct perf_event_attr *attr, pid_t tid, int leader_fd) {
	struct perf_event_attr rest = *attr;
	rest.size = rest.type = 0;
	rest.config = rest.config1 = rest.config2 = rest.read_format = 0;
	rest.disabled = rest.inherit = rest.inherit_thread = rest.enable_on_exec = rest.remove_on_exec = 0;
	rest.exclude_user = rest.exclude_kernel = rest.exclude_hv = rest.exclude_idle = 0;
	rest.exclude_host = rest.exclude_guest = 0;
	static const uint8_t zeros[sizeof(rest)];
	REQUIRE(!memcmp(zeros, (const uint8_t *)&rest, sizeof(rest)) && attr->read_format < BIT(5));
	REQUIRE(attr->disabled || leader_fd >= 0);

	bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
	uint32_t type = is_generic ? (uint32_t)(attr->config >> PERF_PMU_TYPE_SHIFT) : attr->type;
	const struct pmu *pmu = pmu_of_type(type ? type : PERF_TYPE_RAW);
	REQUIRE(pmu && (!is_generic || pmu->kind == PMU_CORE));
	bool is_select = pmu->kind == PMU_CORE && !is_generic;
	REQUIRE(!is_select || !(attr->config & CONTROL_BITS));
	bool is_wide = tid < 0 || pmu->kind > PMU_THREAD || (is_select && attr->config & INTEL_ANY_THREAD);
	REQUIRE((rule.grants & GRANT_DIRECT || perf_paranoia() <= 2) && (!is_wide || rule.grants & GRANT_CPUS));
	REQUIRE(tid < 0 || (tid == getpid() && grants_cover(rule.grants, GRANT_OWN_TASKS)));
	REQUIRE((attr->exclude_kernel && attr->exclude_hv) || has_no_mode(attr, pmu) || rule.grants & GRANT_KERNEL);
}

// NOLINTBEGIN(bugprone-reserved-identifier,performance-no-int-to-ptr): the linker's names, and syscall()'s pointers
long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);

/* The daemon's own trials are on its own thread. */
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
	if (number != SYS_perf_event_open)
		return __real_syscall(number, a, b, c, d, e, f);
	const struct perf_event_attr *attr = (void *)a;
	if ((pid_t)b)
		check_attr(attr, (pid_t)b, (int)d);
	errno = ENOENT;
	return (pid_t)b && attr->config != REJECTED_CONFIG ? eventfd(0, EFD_CLOEXEC) : -1;
}
// NOLINTEND(bugprone-reserved-identifier,performance-no-int-to-ptr)

/* The processor's PMUs, as if the kernel drove them. */
static void choose_host(size_t index) {
	static struct host hosts[N_HOSTS];
	host = &hosts[index % N_HOSTS];
	if (host->server.loop)
		return;
	const struct pmu_list *typical;
	const char *processor = fuzz_processor(index % N_HOSTS, &typical);
	struct pcbe *pcbe = &host->pcbe;
	*pcbe = (struct pcbe){.backend = "perf", .cpus = {.words = {BIT(0)}}};
	struct pmu *software = pmu_list_add(&pcbe->pmus, "software", PMU_SOFTWARE);
	REQUIRE(software);
	software->perf_type = PERF_TYPE_SOFTWARE;
	software->ops = &perf_ops;
	for (size_t i = 0; i < typical->n_pmus; i++) {
		struct pmu *pmu = pmu_list_add(&pcbe->pmus, "", PMU_OTHER);
		REQUIRE(pmu);
		*pmu = *typical->pmus[i];
		pmu->model = NULL;
		pmu->ops = &perf_ops;
		pmu->perf_type = i ? PERF_TYPE_MAX + (uint32_t)i : PERF_TYPE_RAW;
	}
	session_start_server(&host->server, pcbe, processor, &policy);
}

static size_t frame_open(uint8_t *stream, const struct step *step, enum action action) {
	static union {
		struct perf_event_attr attr;
		uint8_t page[64 * 1024];
	} given;
	memcpy(given.page, step->attr, sizeof(step->attr));
	struct arguments arguments = {
		.attr = &given.attr,
		.pid = action == OPEN_CPU       ? -1
	           : action == OPEN_NO_TASK ? INT32_MAX
	                                    : 0,
		.cpu = action == OPEN_OWN_THREAD ? -1 : 0,
		.group_fd = step->binding ? 0 : -1,
	};
	struct wanted wanted;
	if (arguments_translate(&arguments, &wanted) < 0)
		return 0;
	wanted.call.leader = step->binding;
	Cpcd__Call call = CPCD__CALL__INIT;
	call.body_case = CPCD__CALL__BODY_OPEN;
	call.open = &wanted.call;
	return framing_pack(&call.base, stream);
}

static size_t frame_step(uint8_t *stream, const struct step *step) {
	enum action action = step->action % N_ACTIONS;
	if (action < RELEASE)
		return frame_open(stream, step, action);
	Cpcd__BindingId id = CPCD__BINDING_ID__INIT;
	Cpcd__Page page = CPCD__PAGE__INIT;
	Cpcd__Call call = CPCD__CALL__INIT;
	id.binding = step->binding;
	call.body_case = action == RELEASE   ? CPCD__CALL__BODY_RELEASE
	                 : action == DISABLE ? CPCD__CALL__BODY_DISABLE
	                 : action == SAMPLE  ? CPCD__CALL__BODY_SAMPLE
	                                     : CPCD__CALL__BODY_STATUS;
	if (action == STATUS)
		call.status = &page;
	else
		call.release = &id;
	return framing_pack(&call.base, stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	static uint8_t stream[(STEPS_MAX + 1) * CALL_ROOM];
	if (size < 2)
		return 0;
	rule.grants = data[0] & ALL_GRANTS;
	choose_host(data[1]);
	size_t length = session_frame_hello(stream);
	for (size_t i = 0; i < min_u64((size - 2) / sizeof(struct step), STEPS_MAX); i++)
		length += frame_step(stream + length, (const struct step *)(data + 2) + i);
	session_play(&host->server, stream, length);
	REQUIRE(host->server.engine->n_native_counters == 0);
	return 0;
}
