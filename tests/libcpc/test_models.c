/* Both versions on register models; each suite is named for its processor. $RATE is that of instructions, per ns. */
#include "tests/libcpc/fixture.h"

#define K8_INSTRUCTIONS "FR_retired_x86_instr_w_excp_intr"
#define P6_SPEC "pic0=inst_retired,pic1=cpu_clk_unhalted,noedge"

TestSuite(k8, .init = open_handle, .fini = close_handle);
TestSuite(p6, .init = open_handle, .fini = close_handle);
TestSuite(skylake, .init = open_handle, .fini = close_handle);

/* The model counts with the clock, so the truth for a thread is its time on a CPU at that rate. */
static void assert_instructions(uint64_t count, long milliseconds) {
	const char *rate = getenv("RATE");
	cr_assert_not_null(rate, "test_libcpc.py runs this program");
	double ratio = (double)count / (strtod(rate, NULL) * 1e6 * (double)milliseconds);
	cr_assert(ratio > 0.7 && ratio < 2, "%" PRIu64 " instructions are %.2f of the truth", count, ratio);
}

static void note_name(void *names, const char *name) {
	snprintf(strchr(names, 0), 64, " %s ", name);
}

static void note_pic_name(void *names, uint_t pic, const char *name) {
	(void)pic;
	note_name(names, name);
}

Test(k8, counts_a_thread) {
	OK(cpc_set_add_request(cpc, set, K8_INSTRUCTIONS, 0, CPC_COUNT_USER, 1, &(cpc_attr_t){"picnum", 3}));
	cr_assert_eq(cpc_set_add_request(cpc, set, "PAPI_tot_ins", 0, CPC_COUNT_USER, 0, NULL), 1);
	cr_assert_eq(cpc_set_add_request(cpc, set, "0300", 0, CPC_COUNT_USER, 0, NULL), 2);
	cr_assert_eq(cpc_set_add_request(cpc, set, "page-faults", 0, CPC_COUNT_USER, 0, NULL), 3);
	OK(cpc_bind_curlwp(cpc, set, 0));
	spin_ms(60);
	OK(cpc_disable(cpc));
	for (int i = 0; i < 3; i++)
		assert_instructions(value_in(set, i), 60);
}

Test(k8, describes_itself) {
	static char native[16384], generic[4096], attributes[256];
	cr_assert(cpc_npic(cpc) == 4 && cpc_caps(cpc) == 0 && strstr(cpc_cciname(cpc), "AMD"));
	cpc_walk_events_all(cpc, native, note_name);
	cpc_walk_generic_events_pic(cpc, 3, generic, note_pic_name);
	cpc_walk_attrs(cpc, attributes, note_name);
	cr_assert(strstr(native, " DC_miss ") && !strstr(native, "PAPI"));
	cr_assert(strstr(generic, " PAPI_l2_dcr ") && !strstr(generic, "DC_miss"));
	cr_assert(strstr(attributes, " umask ") && !strstr(attributes, " event "));
	cr_assert_str_eq(strstr(attributes, " picnum"), " picnum ");
	cr_assert_eq(cpc_getcpuver(), -1);
	cpc_event_t event;
	OK(cpc_strtoevent(CPC_PENTIUM_PRO, P6_SPEC, &event));
	FAILS(cpc_bind_event(&event, 0), EINVAL, 0);
}

Test(k8, checks_values_at_the_bind) {
	FAILS(cpc_bind_curlwp(cpc, set_of("DC_miss", 0, CPC_COUNT_USER, "cmask", 256), 0), EINVAL,
	      CPC_ATTRIBUTE_OUT_OF_RANGE);
	FAILS(cpc_bind_curlwp(cpc, set_of("DC_miss", 0, CPC_COUNT_USER | CPC_OVF_NOTIFY_EMT, NULL, 0), 0), ENOTSUP, 0);
	OK(cpc_bind_curlwp(cpc, set_of("DC_miss", 0, CPC_COUNT_USER, "edge", 42), 0));
}

Test(skylake, numbers_fixed_counters_last_and_guards_anythr) {
	cr_assert(cpc_npic(cpc) == 7 && cpc_getcpuver() == -1);
	OK(cpc_bind_curlwp(cpc, set_of("instructions", 0, CPC_COUNT_USER, "picnum", 4), 0));
	FAILS(cpc_set_add_request(cpc, set, "branches", 0, 0, 1, &(cpc_attr_t){"picnum", 4}), EINVAL, CPC_PIC_NOT_CAPABLE);
	FAILS(cpc_bind_curlwp(cpc, set_of("branches", 0, CPC_COUNT_USER, "anythr", 1), 0), EACCES,
	      CPC_ATTR_REQUIRES_PRIVILEGE);
}

Test(p6, places_by_matching) {
	FAILS(cpc_set_add_request(cpc, set, "mul", 0, 0, 1, &(cpc_attr_t){"picnum", 0}), EINVAL, CPC_PIC_NOT_CAPABLE);
	cpc_set_t *fits = set_of("inst_retired", 0, CPC_COUNT_USER, NULL, 0);
	cpc_set_add_request(cpc, fits, "flops", 0, CPC_COUNT_USER, 0, NULL);
	OK(cpc_bind_curlwp(cpc, fits, 0));
	cpc_set_t *clashes = set_of("cycles_div_busy", 0, CPC_COUNT_USER, NULL, 0);
	cpc_set_add_request(cpc, clashes, "flops", 0, CPC_COUNT_USER, 0, NULL);
	FAILS(cpc_bind_curlwp(cpc, clashes, 0), EINVAL, CPC_RESOURCE_UNAVAIL);
}

static cpc_event_t p6_event(const char *spec) {
	cpc_event_t event;
	OK(cpc_strtoevent(cpc_getcpuver(), spec, &event));
	return event;
}

static void *bind_other_words(void *result) {
	cpc_event_t event;
	*(int *)result = cpc_strtoevent(CPC_PENTIUM_PRO, "l2_ld,l2_st,int,pc0", &event) || cpc_bind_event(&event, 0);
	return NULL;
}

Test(p6, version_1_counts_a_thread) {
	cr_assert(cpc_version(CPC_VER_1) == CPC_VER_1 && cpc_access() == 0 && cpc_getcpuver() >= CPC_PENTIUM_PRO);
	cpc_event_t event = p6_event(P6_SPEC), sample, later;
	FAILS(cpc_take_sample(&sample), EINVAL, 0);
	FAILS(cpc_bind_event(&event, CPC_BIND_EMT_OVF), ENOTSUP, 0);
	FAILS(cpc_bind_event(&event, 4), EINVAL, 0);
	event.ce_pic[0] = UINT64_C(1) << 50;
	OK(cpc_bind_event(&event, 0));
	spin_ms(40);
	OK(cpc_count_usr_events(0));
	OK(cpc_take_sample(&sample));
	spin_ms(10);
	OK(cpc_take_sample(&later));
	cr_assert(later.ce_pic[0] == sample.ce_pic[0] && later.ce_tsc > sample.ce_tsc && later.ce_hrt > sample.ce_hrt);
	OK(cpc_count_usr_events(1));
	spin_ms(40);
	int result = -1;
	in_thread(bind_other_words, &result);
	OK(result);
	OK(cpc_take_sample(&later));
	assert_instructions(later.ce_pic[0] - event.ce_pic[0], 80);
	cr_assert(later.ce_cpuver == event.ce_cpuver && later.ce_pes[1] == event.ce_pes[1]);
	OK(cpc_bind_event(NULL, 0));
	FAILS(cpc_rele(), EINVAL, 0);
	OK(cpc_bind_event(&event, CPC_BIND_LWP_INHERIT));
	OK(cpc_rele());
}

Test(p6, version_1_counts_a_cpu) {
	cpc_event_t event = p6_event(P6_SPEC), first, second;
	cpu_set_t allowed;
	if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && CPU_COUNT(&allowed) > 1)
		FAILS(cpc_shared_open(), EINVAL, 0);
	pin_here();
	int fd = cpc_shared_open();
	FAILS(cpc_shared_take_sample(fd, &first), EINVAL, 0);
	FAILS(cpc_shared_bind_event(fd, &event, CPC_BIND_LWP_INHERIT), EINVAL, 0);
	OK(cpc_shared_bind_event(fd, &event, 0));
	OK(cpc_shared_take_sample(fd, &first));
	usleep(100000);
	OK(cpc_shared_take_sample(fd, &second));
	assert_instructions(second.ce_pic[0] - first.ce_pic[0], (long)((second.ce_hrt - first.ce_hrt) / 1000000));
	OK(cpc_shared_rele(fd));
	FAILS(cpc_shared_rele(fd), EINVAL, 0);
	OK(cpc_shared_bind_event(fd, &event, 0));
	cpc_shared_close(fd);
	FAILS(cpc_shared_take_sample(fd, &first), EBADF, 0);
}

static int sample_and_invalidate(pctx_t *pctx, pid_t pid, id_t id, void *sample) {
	cr_assert_eq((id_t)pid, id);
	OK(cpc_pctx_take_sample(pctx, id, sample));
	OK(cpc_pctx_invalidate(pctx, id));
	FAILS(cpc_pctx_take_sample(pctx, id, sample), EAGAIN, 0);
	OK(cpc_pctx_rele(pctx, id));
	FAILS(cpc_pctx_rele(pctx, id), EINVAL, 0);
	FAILS(cpc_pctx_invalidate(pctx, id), EINVAL, 0);
	return 0;
}

Test(p6, version_1_counts_another_process) {
	cpc_event_t event = p6_event(P6_SPEC), sample = {0};
	pctx_t *pctx = pctx_create(workload(), (char *[]){workload(), "spin", "60", NULL}, &sample, 1, NULL);
	cr_assert_not_null(pctx);
	FAILS(cpc_pctx_bind_event(pctx, 1, &event, CPC_BIND_LWP_INHERIT), EINVAL, 0);
	FAILS(cpc_pctx_bind_event(pctx, (id_t)getpid(), &event, 0), ESRCH, 0);
	OK(cpc_pctx_bind_event(pctx, 1, &event, 0));
	OK(pctx_set_events(pctx, PCTX_FINI_LWP_EVENT, sample_and_invalidate, PCTX_NULL_EVENT));
	OK(pctx_run(pctx, 0, 0, NULL));
	pctx_release(pctx);
	assert_instructions(sample.ce_pic[0], 60);
}

Test(absent, says_that_there_is_no_daemon) {
	cr_assert(!cpc_open(CPC_VER_CURRENT) && errno == ENOSYS && strstr(cpc_last_error(), "systemctl start"));
	FAILS(cpc_access(), ENOSYS, 0);
	cr_assert_eq(cpc_getcpuver(), -1);
	cpc_event_t event;
	OK(cpc_strtoevent(CPC_PENTIUM_PRO, P6_SPEC, &event));
	FAILS(cpc_bind_event(&event, 0), ENXIO, 0);
}
