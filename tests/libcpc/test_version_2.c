/* Version 2 on the perf back end: suite `user` with the default grants, and `granted` with all. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <threads.h>

#include "tests/libcpc/fixture.h"

#define NOTIFY (CPC_COUNT_USER | CPC_OVF_NOTIFY_EMT)
#define AFTER(n_events) (-(uint64_t)(n_events))

TestSuite(user, .init = open_handle, .fini = close_handle);
TestSuite(granted, .init = open_handle, .fini = close_handle);

static void bind_faults(uint64_t preset, uint_t flags, uint_t bind_flags) {
	set = set_of("page-faults", preset, flags, NULL, 0);
	OK(cpc_bind_curlwp(cpc, set, bind_flags));
}

static void note_name(void *names, const char *name) {
	if (strstr(name, "faults") || strcmp(name, "picnum") == 0)
		snprintf(strchr(names, 0), 32, "%s ", name);
}

static void note_pic_name(void *names, uint_t pic, const char *name) {
	cr_assert_eq(pic, cpc_npic(cpc) - 1);
	note_name(names, name);
}

Test(user, describes_the_counters) {
	cr_assert(!cpc_open(CPC_VER_1) && errno == EINVAL);
	cr_assert(cpc_npic(cpc) >= 2 && *cpc_cciname(cpc) && *cpc_cpuref(cpc));
	cr_assert_eq(cpc_caps(cpc), CPC_CAP_OVERFLOW_INTERRUPT | CPC_CAP_OVERFLOW_PRECISE);
	char all[512] = "", of_pic[512] = "", other[512] = "";
	cpc_walk_events_all(cpc, all, note_name);
	cpc_walk_events_pic(cpc, cpc_npic(cpc) - 1, of_pic, note_pic_name);
	cr_assert_not_null(strstr(all, "page-faults minor-faults"));
	cr_assert_str_eq(all, of_pic);
	errno = 0;
	cpc_walk_events_pic(cpc, cpc_npic(cpc), other, note_pic_name);
	cr_assert_eq(errno, EINVAL);
	cpc_walk_generic_events_all(cpc, other, note_name);
	cpc_walk_attrs(cpc, other, note_name);
	cr_assert_str_eq(other, "picnum ");
}

static void note_request(void *text, int index, const char *event, uint64_t preset, uint_t flags, int nattrs,
                         const cpc_attr_t *attrs) {
	snprintf(strchr(text, 0), 64, "%d %s %d %u %d %d;", index, event, (int)preset, flags, nattrs,
	         nattrs ? (int)attrs->ca_val : -1);
}

Test(user, checks_and_copies_requests) {
	FAILS(cpc_set_add_request(cpc, set, "Page-Faults", 0, 0, 0, NULL), EINVAL, CPC_INVALID_EVENT);
	cr_assert(strcmp(heard.function, "cpc_set_add_request") == 0 && strchr(heard.text, '\n')[1] == '\0');
	static const char *const no_events[] = {"", "0x1zz", "08", "-1", " 1", NULL};
	for (size_t i = 0; i < sizeof(no_events) / sizeof(*no_events); i++)
		FAILS(cpc_set_add_request(cpc, set, no_events[i], 0, 0, 0, NULL), EINVAL, CPC_INVALID_EVENT);
	FAILS(cpc_set_add_request(cpc, set, "faults", 0, 0, 1, &(cpc_attr_t){"picnum", cpc_npic(cpc)}), EINVAL,
	      CPC_INVALID_PICNUM);
	FAILS(cpc_set_add_request(cpc, set, "faults", 0, 0, 1, &(cpc_attr_t){"colour", 1}), EINVAL, CPC_INVALID_ATTRIBUTE);

	char event[] = "faults", text[256] = "";
	cr_assert_eq(cpc_set_add_request(cpc, set, event, 5, 2, 2, (cpc_attr_t[]){{"picnum", 0}, {"picnum", 1}}), 0);
	cr_assert_eq(cpc_set_add_request(cpc, set, "0300", 6, 4, 0, NULL), 1);
	event[0] = 'x';
	cpc_walk_requests(cpc, set, text, note_request);
	cr_assert_str_eq(text, "1 0300 6 4 0 -1;0 faults 5 2 1 1;");
}

Test(user, refuses_another_handles_objects) {
	cpc_t *other = cpc_open(CPC_VER_CURRENT);
	cpc_buf_t *buf = cpc_buf_create(cpc, set);
	FAILS(cpc_set_destroy(other, set), EINVAL, 0);
	FAILS(cpc_set_add_request(other, set, "faults", 0, 0, 0, NULL), EINVAL, 0);
	FAILS(cpc_unbind(other, set), EINVAL, 0);
	FAILS(cpc_buf_destroy(other, buf), EINVAL, 0);
	cr_assert(!cpc_buf_create(other, set) && errno == EINVAL);
	OK(cpc_close(other));
	OK(cpc_set_destroy(cpc, set));
	OK(cpc_buf_destroy(cpc, buf));
}

Test(user, a_refused_bind_keeps_the_old_one) {
	cpc_set_t *many = set;
	bind_faults(0, CPC_COUNT_USER, 0);
	FAILS(cpc_bind_curlwp(cpc, many, 0), EINVAL, 0);
	for (uint_t i = 0; i <= cpc_npic(cpc); i++)
		cpc_set_add_request(cpc, many, "faults", 0, CPC_COUNT_USER, 0, NULL);
	FAILS(cpc_bind_curlwp(cpc, many, 0), EINVAL, 0);
	cpc_set_t *twice = set_of("faults", 0, CPC_COUNT_USER, "picnum", 1);
	cpc_set_add_request(cpc, twice, "faults", 0, CPC_COUNT_USER, 1, &(cpc_attr_t){"picnum", 1});
	FAILS(cpc_bind_curlwp(cpc, twice, 0), EINVAL, 0);
	cpc_set_t *rivals = set_of("faults", AFTER(10), NOTIFY, NULL, 0);
	cpc_set_add_request(cpc, rivals, "minor-faults", AFTER(20), NOTIFY, 0, NULL);
	FAILS(cpc_bind_curlwp(cpc, rivals, 0), EINVAL, CPC_CONFLICTING_REQS);
	FAILS(cpc_bind_curlwp(cpc, set, CPC_BIND_EMT_OVF), EINVAL, 0);
	FAILS(cpc_bind_curlwp(cpc, set_of("faults", 0, 0x20, NULL, 0), 0), EINVAL, CPC_REQ_INVALID_FLAGS);
	FAILS(cpc_bind_curlwp(cpc, set_of("faults", 0, CPC_COUNT_HV, NULL, 0), 0), EACCES, CPC_HV_NO_ACCESS);
	FAILS(cpc_set_add_request(cpc, set, "faults", 0, 0, 0, NULL), EINVAL, 0);
	uint64_t before = value_in(set, 0);
	touch_pages(500);
	assert_about(value_in(set, 0) - before, 500);
}

Test(ungranted, names_the_missing_grant, .init = open_handle, .fini = close_handle) {
	FAILS(cpc_bind_curlwp(cpc, set_of("faults", 0, BOTH_MODES, NULL, 0), 0), EACCES, CPC_ATTR_REQUIRES_PRIVILEGE);
	cr_assert_not_null(strstr(heard.text, "kernel"));
	FAILS(cpc_bind_cpu(cpc, sched_getcpu(), set_of("faults", 0, CPC_COUNT_USER, NULL, 0), 0), EACCES, 0);
	cr_assert_not_null(strstr(cpc_last_error(), "cpus"));
	bind_faults(0, CPC_COUNT_USER, 0);
	cr_assert(cpc_count_sys_events(1) == -1 && errno == EACCES);
	touch_pages(500);
	assert_about(value_in(set, 0), 500);
}

Test(user, counts_from_the_presets) {
	OK(cpc_set_add_request(cpc, set, "page-faults", AFTER(100), CPC_COUNT_USER, 0, NULL));
	cr_assert_eq(cpc_set_add_request(cpc, set, "page-faults", 7, 0, 0, NULL), 1);
	for (int round = 0; round < 3; round++) {
		OK(cpc_bind_curlwp(cpc, set, 0));
		touch_pages(500);
		OK(cpc_request_preset(cpc, 0, 9000));
		OK(cpc_request_preset(cpc, 1, 8));
		assert_about(value_in(set, 0), 400);
		cr_assert_eq(value_in(set, 1), 7);
		OK(cpc_set_restart(cpc, NULL));
		assert_about(value_in(set, 0), 9000);
		cr_assert_eq(value_in(set, 1), 8);
		if (round)
			OK(cpc_unbind(cpc, set));
	}
}

Test(user, needs_a_binding) {
	cpc_buf_t *empty = cpc_buf_create(cpc, set);
	FAILS(cpc_set_sample(cpc, set, empty), EINVAL, 0);
	FAILS(cpc_unbind(cpc, set), EINVAL, 0);
	FAILS(cpc_request_preset(cpc, 0, 0), EINVAL, 0);
	FAILS(cpc_set_restart(cpc, set), EINVAL, 0);
	FAILS(cpc_enable(cpc), EINVAL, 0);
	FAILS(cpc_disable(cpc), EINVAL, 0);
	FAILS(cpc_count_usr_events(0), EINVAL, 0);
	bind_faults(0, CPC_COUNT_USER, 0);
	FAILS(cpc_set_sample(cpc, set, empty), EINVAL, 0);
	FAILS(cpc_request_preset(cpc, 1, 0), EINVAL, 0);
	FAILS(cpc_request_preset(cpc, -1, 0), EINVAL, 0);

	cpc_set_t *replaced = set;
	bind_faults(0, CPC_COUNT_USER, 0);
	FAILS(cpc_set_sample(cpc, replaced, cpc_buf_create(cpc, replaced)), EINVAL, 0);
	FAILS(cpc_unbind(cpc, replaced), EINVAL, 0);
	OK(cpc_set_destroy(cpc, set));
	FAILS(cpc_disable(cpc), EINVAL, 0);
}

Test(user, disable_and_enable_lose_no_count) {
	bind_faults(0, CPC_COUNT_USER, 0);
	FAILS(cpc_enable(cpc), EINVAL, 0);
	for (int i = 0; i < 10; i++) {
		touch_pages(100);
		OK(cpc_disable(cpc));
		touch_pages(100);
		OK(cpc_enable(cpc));
	}
	OK(cpc_disable(cpc));
	FAILS(cpc_disable(cpc), EINVAL, 0);
	assert_about(value_in(set, 0), 1000);
	cpc_buf_t *first = cpc_buf_create(cpc, set), *second = cpc_buf_create(cpc, set);
	OK(cpc_set_sample(cpc, set, first));
	OK(cpc_set_sample(cpc, set, second));
	cr_assert(cpc_buf_hrtime(cpc, first) > 0 && cpc_buf_hrtime(cpc, first) == cpc_buf_hrtime(cpc, second));
	cr_assert(cpc_buf_tick(cpc, first) > 0 && cpc_buf_tick(cpc, first) == cpc_buf_tick(cpc, second));
}

static void fault_in_both_modes(size_t n_user, size_t n_kernel) {
	touch_pages(n_user);
	int zeros = open("/dev/zero", O_RDONLY);
	size_t size = n_kernel * (size_t)getpagesize();
	char *memory = fresh_pages(n_kernel);
	cr_assert_eq(syscall(SYS_read, zeros, memory, size), (long)size);
	munmap(memory, size);
	close(zeros);
}

Test(granted, the_toggles_lose_no_count) {
	bind_faults(0, CPC_COUNT_USER, 0);
	cpc_buf_t *before = cpc_buf_create(cpc, set), *after = cpc_buf_create(cpc, set);
	fault_in_both_modes(500, 600);
	OK(cpc_count_sys_events(1));
	fault_in_both_modes(800, 1600);
	OK(cpc_set_sample(cpc, set, before));
	OK(cpc_count_usr_events(0));
	fault_in_both_modes(700, 3200);
	OK(cpc_count_sys_events(0));
	fault_in_both_modes(700, 700);
	OK(cpc_count_usr_events(1));
	OK(cpc_count_usr_events(1));
	fault_in_both_modes(400, 700);
	/* Each of the four new bindings may add its slack, which is still less than any one step. */
	uint64_t excess = value_in(set, 0) - (500 + 800 + 1600 + 3200 + 400);
	assert_about(excess / 4, 0);
	OK(cpc_set_sample(cpc, set, after));
	cr_assert_gt(cpc_buf_tick(cpc, after), cpc_buf_tick(cpc, before));
}

Test(user, does_arithmetic_on_buffers) {
	cpc_buf_t *empty = cpc_buf_create(cpc, set);
	bind_faults(0, CPC_COUNT_USER, 0);
	cpc_buf_t *a = cpc_buf_create(cpc, set), *b = cpc_buf_create(cpc, set), *c = cpc_buf_create(cpc, set);
	OK(cpc_set_sample(cpc, set, a));
	OK(cpc_set_sample(cpc, set, b));
	OK(cpc_buf_set(cpc, a, 0, 3));
	OK(cpc_buf_set(cpc, b, 0, 5));
	uint64_t value;
	FAILS(cpc_buf_get(cpc, a, 1, &value), EINVAL, 0);
	FAILS(cpc_buf_set(cpc, a, -1, 0), EINVAL, 0);
	FAILS(cpc_buf_is_exact(cpc, a, 1), EINVAL, 0);
	cr_assert(!cpc_buf_cause(cpc, a, 0) && !cpc_buf_cause(cpc, a, 1));

	cpc_buf_sub(cpc, c, a, b);
	cr_assert(cpc_buf_get(cpc, c, 0, &value) == 0 && value == AFTER(2) && cpc_buf_is_exact(cpc, c, 0) == 1);
	cr_assert_eq(cpc_buf_hrtime(cpc, c), cpc_buf_hrtime(cpc, b));
	cpc_buf_add(cpc, c, c, b);
	cpc_buf_copy(cpc, c, empty);
	cr_assert(cpc_buf_get(cpc, c, 0, &value) == 0 && value == 3 && cpc_buf_tick(cpc, c) == cpc_buf_tick(cpc, a));
	cpc_buf_copy(cpc, b, a);
	cr_assert(cpc_buf_get(cpc, b, 0, &value) == 0 && value == 3 && cpc_buf_hrtime(cpc, b) == cpc_buf_hrtime(cpc, a));
	cpc_buf_zero(cpc, b);
	cr_assert(cpc_buf_get(cpc, b, 0, &value) == 0 && !value && !cpc_buf_tick(cpc, b) && !cpc_buf_hrtime(cpc, b));
}

static _Thread_local volatile sig_atomic_t n_notices;
static _Thread_local uint64_t value_at_notice;
static cpc_buf_t *handlers_buf;
static int (*in_handler)(void);

static void on_notice(int signal_number, siginfo_t *info, void *context) {
	(void)signal_number;
	(void)context;
	n_notices += info->si_code == EMT_CPCOVF && cpc_set_sample(cpc, set, handlers_buf) == 0 &&
	             cpc_buf_get(cpc, handlers_buf, 0, &value_at_notice) == 0 && (!in_handler || in_handler() == 0);
}

static void bind_with_notice(uint64_t preset, uint_t bind_flags, int (*action)(void)) {
	sigaction(SIGEMT, &(struct sigaction){.sa_sigaction = on_notice, .sa_flags = SA_SIGINFO}, NULL);
	in_handler = action;
	OK(cpc_set_add_request(cpc, set, "page-faults", preset, NOTIFY, 0, NULL));
	cpc_set_add_request(cpc, set, "task-clock", 0, NOTIFY, 0, NULL);
	handlers_buf = cpc_buf_create(cpc, set);
	OK(cpc_bind_curlwp(cpc, set, bind_flags));
}

static int restart_for_100(void) {
	return cpc_request_preset(cpc, 0, AFTER(100)) || cpc_set_restart(cpc, set);
}

static int bind_again(void) {
	return cpc_bind_curlwp(cpc, set, 0);
}

Test(user, signals_ten_times_in_1000_faults) {
	bind_with_notice(AFTER(100), 0, restart_for_100);
	touch_pages(1000);
	cr_assert_eq(n_notices, 10, "%d notices", n_notices);
	assert_about(value_at_notice, 0);
}

Test(user, may_be_bound_again_in_the_handler) {
	bind_with_notice(AFTER(100), 0, bind_again);
	touch_pages(1000);
	cr_assert_eq(n_notices, 10, "%d notices", n_notices);
}

Test(user, the_whole_set_freezes_until_it_is_enabled) {
	bind_with_notice(AFTER(100), 0, NULL);
	touch_pages(300);
	uint64_t clock = value_in(set, 1);
	touch_pages(300);
	cr_assert(n_notices == 1 && value_in(set, 0) == value_at_notice && value_in(set, 1) == clock);
	FAILS(cpc_disable(cpc), EINVAL, 0);
	FAILS(cpc_request_preset(cpc, 1, AFTER(5)), ENOTSUP, 0);
	OK(cpc_enable(cpc));
	touch_pages(300);
	assert_about(value_in(set, 0), 300);
	cr_assert_eq(n_notices, 1);
}

static int count_700(void *value) {
	touch_pages(700);
	cpc_buf_t *buf = cpc_buf_create(cpc, set);
	return cpc_set_sample(cpc, set, buf) || cpc_buf_get(cpc, buf, 0, value);
}

static void *count_700_posix(void *value) {
	count_700(value);
	return NULL;
}

static void *start_grandchild(void *value) {
	pthread_t thread;
	if (pthread_create(&thread, NULL, count_700_posix, value) == 0)
		pthread_join(thread, NULL);
	return NULL;
}

Test(user, each_heir_has_its_own_counts) {
	uint64_t value = 0;
	bind_faults(5000, CPC_COUNT_USER, 0);
	in_thread(count_700_posix, &value);
	cr_assert_eq(value, 0);
	OK(cpc_bind_curlwp(cpc, set, CPC_BIND_LWP_INHERIT));
	touch_pages(200);
	in_thread(start_grandchild, &value);
	assert_about(value, 5700);
	assert_about(value_in(set, 0), 5200);
	OK(cpc_unbind(cpc, set));
	FAILS(cpc_unbind(cpc, set), EINVAL, 0);
}

Test(user, iso_threads_inherit_too) {
	if (dlsym(RTLD_DEFAULT, "__asan_init"))
		cr_skip_test("AddressSanitizer does not know thrd_create()");
	bind_faults(5000, CPC_COUNT_USER, CPC_BIND_LWP_INHERIT);
	uint64_t value = 0;
	thrd_t thread;
	cr_assert(thrd_create(&thread, count_700, &value) == thrd_success && thrd_join(thread, NULL) == thrd_success);
	assert_about(value, 5700);
}

static void *report_notices(void *report) {
	((uint64_t *)report)[0] = value_at_notice;
	touch_pages(500);
	((uint64_t *)report)[1] = (uint64_t)n_notices;
	return NULL;
}

Test(user, an_heir_with_notice_is_signalled_at_once) {
	bind_with_notice(AFTER(1000000), CPC_BIND_LWP_INHERIT, restart_for_100);
	uint64_t report[2] = {0};
	in_thread(report_notices, report);
	cr_assert(report[0] == UINT64_MAX && report[1] == 1 + 5 && n_notices == 0);
	FAILS(cpc_enable(cpc), EINVAL, 0);
}

static bool starts_unbound(void) {
	uint64_t value = 0;
	return count_700(&value) && errno == EINVAL && cpc_bind_curlwp(cpc, set, 0) == 0 && !count_700(&value) &&
	       value >= 700 && cpc_close(cpc) == 0;
}

Test(user, a_child_starts_unbound) {
	bind_faults(0, CPC_COUNT_USER, 0);
	assert_in_child(starts_unbound);
	OK(cpc_disable(cpc));
}

Test(granted, a_cpu_and_a_thread_count_together) {
	cpu_set_t before, now;
	sched_getaffinity(0, sizeof(before), &before);
	cpc_set_t *on_cpu = set_of("page-faults", 0, NOTIFY, NULL, 0);
	FAILS(cpc_bind_cpu(cpc, 8000, on_cpu, 0), EINVAL, CPC_PBIND_FAILED);
	FAILS(cpc_bind_cpu(cpc, -1, on_cpu, 0), EINVAL, CPC_PBIND_FAILED);
	int cpu = sched_getcpu();
	FAILS(cpc_bind_cpu(cpc, cpu, on_cpu, CPC_BIND_LWP_INHERIT), EINVAL, 0);
	OK(cpc_bind_cpu(cpc, cpu, on_cpu, 0));
	FAILS(cpc_set_restart(cpc, on_cpu), EINVAL, 0);
	FAILS(cpc_request_preset(cpc, 0, 0), EINVAL, 0);
	FAILS(cpc_disable(cpc), EINVAL, 0);
	bind_faults(0, CPC_COUNT_USER, 0);
	touch_pages(500);
	assert_about(value_in(set, 0), 500);
	cr_assert_geq(value_in(on_cpu, 0), 500);
	sched_getaffinity(0, sizeof(now), &now);
	cr_assert(CPU_COUNT(&now) == 1 && CPU_ISSET((size_t)cpu, &now));

	CPU_XOR(&now, &now, &before);
	if (sched_setaffinity(0, sizeof(now), &now) == 0)
		FAILS(cpc_set_sample(cpc, on_cpu, cpc_buf_create(cpc, on_cpu)), EAGAIN, 0);
	OK(cpc_unbind(cpc, on_cpu));
	sched_getaffinity(0, sizeof(now), &now);
	cr_assert(CPU_EQUAL(&now, &before));
}
