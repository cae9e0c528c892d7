/* The calls of illumos's libc that programs use beside libcpc. */
#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/lwp.h>
#include <sys/processor.h>
#include <sys/systeminfo.h>
#include <sys/time.h>
#include <sys/utsname.h>

#include "proto/util/cpu_list.h"

#define FIRST_LWP 1

static int fail_with(int error) {
	errno = error;
	return -1;
}

hrtime_t gethrtime(void) {
	return (hrtime_t)monotonic_ns();
}

hrtime_t gethrvtime(void) {
	return (hrtime_t)thread_cpu_ns();
}

lwpid_t _lwp_self(void) {
	return gettid();
}

processorid_t getcpuid(void) {
	return sched_getcpu();
}

static bool is_listed(const char *state, processorid_t cpu) {
	struct cpu_list cpus;
	return cpu_list_of_host(state, &cpus) == 0 && cpu_list_has(&cpus, (unsigned)cpu);
}

int p_online(processorid_t cpu, int flag) {
	/* Programs search until they have found _SC_NPROCESSORS_CONF of them, which counts the possible ones. */
	if (flag < P_OFFLINE || flag > P_SPARE || !is_listed("possible", cpu))
		return fail_with(EINVAL);
	int state = is_listed("online", cpu) ? P_ONLINE : P_OFFLINE;
	return flag == P_STATUS || flag == state ? state : fail_with(EPERM);
}

static int find_binding(pid_t tid, processorid_t *cpu) {
	struct cpu_list cpus = {0};
	if (sched_getaffinity(tid, sizeof(cpus), (cpu_set_t *)(void *)&cpus) < 0)
		return -1;
	unsigned first = cpu_list_next(&cpus, 0);
	*cpu = cpu_list_next(&cpus, first + 1) < CPU_LIMIT ? PBIND_NONE : (processorid_t)first;
	return 0;
}

static int bind_thread(pid_t tid, processorid_t cpu) {
	struct cpu_list cpus;
	memset(&cpus, cpu == PBIND_NONE ? 0xff : 0, sizeof(cpus));
	if (cpu != PBIND_NONE)
		cpu_list_add(&cpus, (unsigned)cpu);
	return sched_setaffinity(tid, sizeof(cpus), (cpu_set_t *)(void *)&cpus);
}

static int bind_process(pid_t pid, processorid_t cpu) {
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *threads = opendir(path);
	if (!threads)
		return fail_with(errno == ENOENT ? ESRCH : errno);
	int error = 0;
	for (const struct dirent *entry; !error && (entry = readdir(threads));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (tid > 0 && bind_thread(tid, cpu) < 0 && errno != ESRCH)
			error = errno;
	}
	closedir(threads);
	return error ? fail_with(error) : 0;
}

int processor_bind(int idtype, id_t id, processorid_t cpu, processorid_t *earlier) {
	bool is_thread = idtype == P_LWPID;
	if ((!is_thread && idtype != P_PID) || cpu < PBIND_QUERY || cpu >= (processorid_t)CPU_LIMIT)
		return fail_with(EINVAL);
	pid_t task = (pid_t)id;
	if (task == P_MYID)
		task = is_thread ? gettid() : getpid();
	else if (is_thread && task == FIRST_LWP)
		task = getpid();
	/* A small number that means a thread of its own to the program may be anybody's task here. */
	if (task <= 0 || (is_thread && tgkill(getpid(), task, 0) < 0))
		return fail_with(ESRCH);
	processorid_t before;
	if (find_binding(task, &before) < 0 ||
	    (cpu != PBIND_QUERY && (is_thread ? bind_thread(task, cpu) : bind_process(task, cpu)) < 0))
		return -1;
	if (earlier)
		*earlier = before;
	return 0;
}

int cpc_sysinfo(int command, char *text, long size) {
	struct utsname system;
	uname(&system);
	const char *const answers[] = {
		[SI_SYSNAME] = system.sysname, [SI_HOSTNAME] = system.nodename,
		[SI_RELEASE] = system.release, [SI_VERSION] = system.version,
		[SI_MACHINE] = system.machine, [SI_ARCHITECTURE] = strstr(system.machine, "86") ? "i386" : system.machine,
	};
	if (command < SI_SYSNAME || command > SI_ARCHITECTURE || size < 0)
		return fail_with(EINVAL);
	return snprintf(text, (size_t)size, "%s", answers[command]) + 1;
}
