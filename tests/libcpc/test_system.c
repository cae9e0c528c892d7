/* The calls of illumos's libc that come with libcpc. */
#include <errno.h>
#include <libcpc.h>
#include <sched.h>
#include <sys/lwp.h>
#include <sys/processor.h>
#include <sys/systeminfo.h>

#include "tests/libcpcd/work.h"

static int count_allowed_cpus(void) {
	cpu_set_t allowed;
	cr_assert_eq(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
	return CPU_COUNT(&allowed);
}

Test(system, gethrtime_is_the_clock_of_the_samples) {
	cpc_t *cpc = cpc_open(CPC_VER_CURRENT);
	cpc_set_t *set = cpc_set_create(cpc);
	cr_assert_eq(cpc_set_add_request(cpc, set, "page-faults", 0, CPC_COUNT_USER, 0, NULL), 0);
	cpc_buf_t *buf = cpc_buf_create(cpc, set);
	cr_assert_eq(cpc_bind_curlwp(cpc, set, 0), 0);
	hrtime_t before = gethrtime();
	cr_assert_eq(cpc_set_sample(cpc, set, buf), 0);
	cr_assert(before <= cpc_buf_hrtime(cpc, buf) && cpc_buf_hrtime(cpc, buf) <= gethrtime());
	cpc_close(cpc);
}

Test(system, gethrvtime_stands_still_in_a_sleep) {
	hrtime_t start = gethrtime(), start_on_cpu = gethrvtime();
	usleep(50000);
	hrtime_t on_cpu = gethrvtime() - start_on_cpu;
	cr_assert(on_cpu > 0 && gethrtime() - start - on_cpu > 40 * (NANOSEC / MILLISEC));
}

Test(system, p_online_finds_as_many_cpus_as_sysconf) {
	long n_known = 0, n_online = 0;
	for (processorid_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		int state = p_online(cpu, P_STATUS);
		n_known += state != -1;
		n_online += state == P_ONLINE;
	}
	cr_assert_geq(n_known, sysconf(_SC_NPROCESSORS_CONF));
	cr_assert_eq(n_online, sysconf(_SC_NPROCESSORS_ONLN));
	cr_assert(p_online(-1, P_STATUS) == -1 && errno == EINVAL);
	cr_assert(p_online(getcpuid(), P_OFFLINE) == -1 && errno == EPERM);
}

static void *bind_itself(void *unused) {
	processorid_t cpu = getcpuid(), earlier;
	cr_assert_eq(_lwp_self(), gettid());
	cr_assert_eq(processor_bind(P_LWPID, (id_t)_lwp_self(), cpu, NULL), 0);
	cr_assert_eq(count_allowed_cpus(), 1);
	cr_assert_eq(processor_bind(P_LWPID, (id_t)P_MYID, PBIND_QUERY, &earlier), 0);
	cr_assert(earlier == cpu && getcpuid() == cpu);
	return unused;
}

static void *bind_the_process(void *cpu) {
	cr_assert_eq(processor_bind(P_PID, (id_t)P_MYID, *(processorid_t *)cpu, NULL), 0);
	cr_assert_eq(count_allowed_cpus(), 1);
	return NULL;
}

Test(system, processor_bind_moves_one_thread_or_all) {
	int n_allowed = count_allowed_cpus();
	processorid_t cpu = getcpuid(), earlier;
	in_thread(bind_itself, NULL);
	cr_assert_eq(count_allowed_cpus(), n_allowed);
	in_thread(bind_the_process, &cpu);
	cr_assert_eq(count_allowed_cpus(), 1);
	cr_assert_eq(processor_bind(P_LWPID, 1, PBIND_NONE, &earlier), 0);
	cr_assert(earlier == cpu && count_allowed_cpus() >= n_allowed);
}

Test(system, processor_bind_refuses_what_is_not_there) {
	cr_assert(processor_bind(P_LWPID, (id_t)getppid(), PBIND_QUERY, NULL) == -1 && errno == ESRCH);
	cr_assert(processor_bind(P_LWPID, (id_t)P_MYID, 1 << 20, NULL) == -1 && errno == EINVAL);
	cr_assert(processor_bind(P_ALL, (id_t)P_MYID, 0, NULL) == -1 && errno == EINVAL);
}

Test(system, sysinfo_gives_the_size_that_it_needs) {
	char text[4];
	cr_assert_eq(sysinfo(SI_SYSNAME, text, sizeof(text)), sizeof("Linux"));
	cr_assert_str_eq(text, "Lin");
	cr_assert(sysinfo(0, text, sizeof(text)) == -1 && errno == EINVAL);
}
