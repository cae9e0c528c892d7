#include "pcbe/perf/trial.h"

#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "pcbe/perf/perf.h"

/* A question takes about 0.1 ms. */
#define QUESTIONS_MAX 256

#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

static struct answer {
	uint64_t question; /* a hash */
	int n_fitting;
} answers[1024];

static pthread_mutex_t answers_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic bool watchdog_needs_no_pic;

/* All the contenders as one group. */
struct probe {
	struct native_target target;
	bool is_pinned;
	int fds[PERF_GROUP_MAX];
	size_t n_fds;
};

static struct probe probe_of(const struct pmu *pmu) {
	if (pmu->kind == PMU_CORE)
		return (struct probe){.target = {.tid = 0, .cpu = -1}};
	unsigned cpu = cpu_list_next(&pmu->cpus, 0) % CPU_LIMIT;
	return (struct probe){.target = {.tid = -1, .cpu = (int)(pmu->domain_cpu ? pmu->domain_cpu[cpu] : cpu)}};
}

static void probe_close(struct probe *probe) {
	while (probe->n_fds)
		close(probe->fds[--probe->n_fds]);
}

static int add_encoding(struct probe *probe, const struct encoding *encoding) {
	bool is_leader = !probe->n_fds;
	struct perf_event_attr attr;
	perf_fill_attr(encoding, &probe->target, is_leader, &attr);
	/* Arm's driver overlooks a disabled leader, unless an exec would enable it. */
	attr.enable_on_exec = is_leader && probe->target.tid == 0;
	attr.pinned = is_leader && probe->is_pinned;
	if (probe->n_fds == ARRAY_SIZE(probe->fds))
		return GROUP_IS_FULL;
	int fd = perf_open_member(&attr, &probe->target, is_leader ? -1 : probe->fds[0]);
	if (fd >= 0)
		probe->fds[probe->n_fds++] = fd;
	return fd < 0 ? fd : 0;
}

/* The shares of the top-down slots take the slots' PIC, and no other. */
static int add_contender(struct probe *probe, const struct contender *contender) {
	const struct encoding *share = NULL;
	bool has_slots = false;
	FOR_EACH_BIT (i, contender->mask) {
		const struct encoding *member = &contender->members[i];
		bool is_share = member->flags & ENCODING_NEEDS_SLOTS;
		share = is_share ? member : share;
		has_slots |= (member->flags & ENCODING_SLOTS) != 0;
		int r = is_share || pmu_needs_no_pic(member->pmu) ? 0 : add_encoding(probe, member);
		if (r < 0)
			return r;
	}
	if (!share || has_slots)
		return 0;
	struct encoding slots = perf_slots_encoding(share);
	return add_encoding(probe, &slots);
}

static int add_contenders(struct probe *probe, const struct contender *contenders, size_t n_contenders) {
	for (size_t i = 0; i < n_contenders; i++) {
		int r = add_contender(probe, &contenders[i]);
		if (r < 0)
			return r == GROUP_IS_FULL ? (int)i : r;
	}
	return (int)n_contenders;
}

/* The watchdog counts cycles. A kernel that cannot be told the core type takes the first. */
static void add_watchdog(struct probe *probe, const struct pmu *pmu) {
	struct encoding cycles = {.pmu = pmu, .perf_type = PERF_TYPE_HARDWARE, .mode = CPCD__MODE__MODE_USER};
	cycles.config[0] = (uint64_t)pmu->perf_type << PERF_PMU_TYPE_SHIFT | PERF_COUNT_HW_CPU_CYCLES;
	if (add_encoding(probe, &cycles) == 0)
		return;
	cycles.config[0] = PERF_COUNT_HW_CPU_CYCLES;
	add_encoding(probe, &cycles);
}

struct trial trial_of(const struct pmu *pmu) {
	bool is_on = pmu->kind == PMU_CORE && !watchdog_needs_no_pic && perf_watchdog_is_on();
	return (struct trial){pmu, is_on, QUESTIONS_MAX};
}

static uint64_t mix(uint64_t hash, uint64_t word) {
	hash = (hash ^ word) * FNV_PRIME;
	return hash ^ hash >> 32;
}

static uint64_t hash_question(const struct trial *trial, const struct contender *contenders, size_t n_contenders) {
	uint64_t hash = mix(mix(FNV_BASIS, (uintptr_t)trial->pmu), trial->beside_watchdog);
	for (const struct contender *contender = contenders; contender < contenders + n_contenders; contender++) {
		hash = mix(hash, count_bits(contender->mask));
		FOR_EACH_BIT (i, contender->mask) {
			hash = mix(hash, contender->members[i].perf_type);
			for (size_t word = 0; word < ARRAY_SIZE(contender->members[i].config); word++)
				hash = mix(hash, contender->members[i].config[word]);
		}
	}
	return hash;
}

int trial_count_fitting(struct trial *trial, const struct contender *contenders, size_t n_contenders) {
	uint64_t question = hash_question(trial, contenders, n_contenders);
	struct answer *answer = &answers[question % ARRAY_SIZE(answers)];
	pthread_mutex_lock(&answers_lock);
	struct answer known = *answer;
	pthread_mutex_unlock(&answers_lock);
	if (known.question == question)
		return known.n_fitting;
	if (!trial->n_left)
		return -EAGAIN;
	trial->n_left--;
	struct probe probe = probe_of(trial->pmu);
	if (trial->beside_watchdog)
		add_watchdog(&probe, trial->pmu);
	int r = add_contenders(&probe, contenders, n_contenders);
	probe_close(&probe);
	pthread_mutex_lock(&answers_lock);
	if (r >= 0)
		*answer = (struct answer){question, r};
	pthread_mutex_unlock(&answers_lock);
	return r;
}

static int run(const struct pmu *pmu, const struct contender *contenders, size_t n_contenders, bool is_pinned) {
	int cpu = sched_getcpu();
	if (pmu->kind != PMU_CORE || !cpu_list_has(&pmu->cpus, (unsigned)cpu))
		return -EXDEV;
	struct probe probe = probe_of(pmu);
	probe.is_pinned = is_pinned;
	int r = add_contenders(&probe, contenders, n_contenders);
	if (r == (int)n_contenders && probe.n_fds) {
		struct perf_group_values values;
		ioctl(probe.fds[0], PERF_EVENT_IOC_ENABLE, 0);
		r = read(probe.fds[0], &values, sizeof(values)) > 0 && values.running_ns;
	} else if (r >= 0) {
		r = r == (int)n_contenders;
	}
	probe_close(&probe);
	return sched_getcpu() == cpu ? r : -EXDEV;
}

int trial_runs(const struct pmu *pmu, const struct contender *contenders, size_t n_contenders) {
	return run(pmu, contenders, n_contenders, false);
}

/* Only the watchdog's kind comes before a task's pinned group. */
bool trial_clears_watchdog(const struct pmu *pmu, const struct contender *contender) {
	if (run(pmu, contender, 1, true) == 1)
		watchdog_needs_no_pic = true;
	return watchdog_needs_no_pic;
}
