#include "daemon/os/host.h"

#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU

int host_online_cpus(struct cpu_list *cpus) {
	return cpu_list_of_host("online", cpus);
}

bool host_online_cpus_changed(struct cpu_list *cpus) {
	struct cpu_list online;
	if (host_online_cpus(&online) < 0 || !memcmp(&online, cpus, sizeof(online)))
		return false;
	*cpus = online;
	return true;
}

unsigned host_cpu_limit(void) {
	struct cpu_list possible;
	return cpu_list_of_host("possible", &possible) < 0 || !cpu_list_count(&possible) ? CPU_LIMIT
	                                                                                 : cpu_list_limit(&possible);
}

bool host_sees_all_tasks(void) {
	struct stat namespace;
	return stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == INITIAL_PID_NAMESPACE_INODE;
}

#if defined(__x86_64__) || defined(__i386__)
struct tick_stamp {
	uint64_t tick;
	uint64_t time_ns;
};

/* Of a few tries, the one that was least disturbed. */
static struct tick_stamp take_tick_stamp(void) {
	struct tick_stamp best = {0};
	uint64_t narrowest = UINT64_MAX;
	for (int i = 0; i < 16; i++) {
		uint64_t before = __builtin_ia32_rdtsc(), time_ns = monotonic_ns(), width = __builtin_ia32_rdtsc() - before;
		if (width < narrowest) {
			narrowest = width;
			best = (struct tick_stamp){before + width / 2, time_ns};
		}
	}
	return best;
}

uint64_t host_tick_hz(void) {
	struct tick_stamp first = take_tick_stamp();
	usleep(400);
	struct tick_stamp last = take_tick_stamp();
	return (uint64_t)((double)(last.tick - first.tick) * 1e9 / (double)(last.time_ns - first.time_ns));
}
#elif defined(__aarch64__)
uint64_t host_tick_hz(void) {
	uint64_t hz;
	__asm__("mrs %0, cntfrq_el0" : "=r"(hz));
	return hz;
}
#else
uint64_t host_tick_hz(void) {
	return NS_PER_S;
}
#endif

void host_ask_for_short_slices(void) {
	/* The kernel's header for this cannot be included beside libc's. */
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attributes = {0};
	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) < 0 || attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime_ns = 100 * NS_PER_US;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}
