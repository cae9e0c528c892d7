/* The shared library against a real daemon that grants everything; test_library.py starts it. */
#include <cpcd.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "tests/libcpcd/work.h"

#define OK(call) cr_assert_eq(call, 0, "%s: %s", #call, cpcd_last_error())

static struct cpcd_client *client;
static struct cpcd_set *set;
static struct cpcd_binding *binding;
static struct cpcd_buf *buf;

static void set_up(void) {
	OK(cpcd_connect(NULL, &client));
	OK(cpcd_set_new("faults:u,task-clock", &set));
	OK(cpcd_buf_new(set, &buf));
}

static void tear_down(void) {
	cpcd_release(binding);
	cpcd_buf_free(buf);
	cpcd_set_free(set);
	cpcd_disconnect(client);
}

TestSuite(api, .init = set_up, .fini = tear_down);

static uint64_t faults(void) {
	OK(cpcd_sample(binding, buf));
	return cpcd_buf_count(buf, 0);
}

static void *touch_500(void *unused) {
	touch_pages(500);
	return unused;
}

static void check_own_thread(unsigned flags) {
	struct cpcd_buf *before;
	OK(cpcd_buf_new(set, &before));
	OK(cpcd_bind_this_thread(client, set, flags | CPCD_BIND_DISABLED, &binding));
	cr_assert_eq(cpcd_binding_is_direct(binding), !flags);
	touch_pages(200);
	cr_assert_eq(faults(), 0);
	OK(cpcd_enable(binding));
	OK(cpcd_enable(binding));
	touch_pages(300);
	OK(cpcd_sample(binding, before));
	touch_pages(1000);
	in_thread(touch_500, NULL);
	OK(cpcd_disable(binding));
	touch_pages(200);
	assert_about(faults(), 1300);

	OK(cpcd_buf_sub(before, buf, before));
	assert_about(cpcd_buf_count(before, 0), 1000);
	cr_assert_eq(cpcd_buf_state(before, 0), CPCD_STATE_EXACT);
	cr_assert_eq(cpcd_buf_low(before, 0), cpcd_buf_high(before, 0));
	cr_assert(cpcd_buf_running_ns(buf, 0) > 0 && cpcd_buf_running_ns(buf, 0) == cpcd_buf_enabled_ns(buf, 0));
	cr_assert(cpcd_buf_tick(before) > 0 && cpcd_buf_tick(before) < cpcd_buf_tick(buf));
	cr_assert_eq(cpcd_buf_time_ns(before), cpcd_buf_time_ns(buf));
	cr_assert(cpcd_buf_mode(buf, 0) == CPCD_MODE_USER && cpcd_buf_mode(buf, 1) == CPCD_MODE_ALL);
	cr_assert_eq(cpcd_buf_sub(before, before, buf), -EINVAL);
	OK(cpcd_buf_add(before, before, buf));
	cr_assert_geq(cpcd_buf_count(before, 0), 2300);
	cpcd_buf_free(before);
}

Test(api, counts_its_thread_directly) {
	check_own_thread(0);
}

Test(api, counts_its_thread_by_request) {
	check_own_thread(CPCD_BIND_NO_DIRECT);
}

Test(api, inherits) {
	OK(cpcd_bind_this_thread(client, set, CPCD_BIND_INHERIT, &binding));
	cr_assert_not(cpcd_binding_is_direct(binding));
	in_thread(touch_500, NULL);
	assert_about(faults(), 500);
}

Test(api, counts_its_process) {
	OK(cpcd_bind_process(client, set, getpid(), 0, &binding));
	in_thread(touch_500, NULL);
	assert_about(faults(), 500);
	cr_assert_eq(cpcd_buf_state(buf, 0), CPCD_STATE_EXACT);
}

Test(api, gives_a_row_for_each_cpu) {
	OK(cpcd_bind_cpus(client, set, NULL, CPCD_BIND_BY_CPU, &binding));
	touch_pages(500);
	uint64_t total = faults(), sum = 0;
	cr_assert_eq(cpcd_buf_rows(buf), (size_t)sysconf(_SC_NPROCESSORS_ONLN));
	for (size_t i = 0; i < cpcd_buf_rows(buf); i++) {
		sum += cpcd_buf_count(cpcd_buf_row(buf, i), 0);
		cr_assert_gt(cpcd_buf_tick(cpcd_buf_row(buf, i)), 0);
	}
	cr_assert(total >= 500 && sum == total);
	cr_assert_null(cpcd_buf_row(buf, cpcd_buf_rows(buf)));
}

Test(api, describes_a_dry_run) {
	OK(cpcd_bind_cpus(client, set, "0", CPCD_BIND_DRY_RUN, &binding));
	cr_assert_str_eq(cpcd_binding_event(binding, 0), "page-faults");
	cr_assert_str_eq(cpcd_binding_unit(binding, 1), "ns");
	cr_assert(cpcd_binding_scale(binding, 1) == 1 && cpcd_binding_coverage(binding, 0) == 1);
	cr_assert_eq(cpcd_binding_mode(binding, 0), CPCD_MODE_USER);
	cr_assert_str_eq(cpcd_binding_event(binding, 2), "");
	cr_assert_eq(cpcd_sample(binding, buf), -EINVAL);
	cr_assert_eq(cpcd_enable(binding), -EINVAL);
}

Test(api, refuses_bad_arguments) {
	cr_assert_eq(cpcd_bind_this_thread(client, set, 1 << 20, &binding), -EINVAL);
	cr_assert_eq(cpcd_bind_this_thread(client, set, CPCD_BIND_BY_CPU | CPCD_BIND_BY_THREAD, &binding), -EINVAL);
	cr_assert_eq(cpcd_bind_this_thread(NULL, set, 0, &binding), -EINVAL);
	cr_assert_eq(cpcd_bind_process(client, set, 0, 0, &binding), -ESRCH);
	cr_assert_eq(cpcd_bind_thread(client, set, INT32_MAX, 0, &binding), -ESRCH);
	cr_assert_eq(cpcd_bind_cpus(client, set, "", 0, &binding), -EINVAL);
	cr_assert_eq(cpcd_bind_cpus(client, set, "3-1", 0, &binding), -EINVAL);
	cr_assert_lt(cpcd_bind_cgroup(client, set, "/no/such/cgroup", 0, &binding), 0);
	cr_assert_not_null(strstr(cpcd_last_error(), "version 2 cgroup"));
	cr_assert_eq(cpcd_sample(NULL, buf), -EINVAL);

	OK(cpcd_set_add(set, "page-fautls", CPCD_MODE_DEFAULT, 0));
	cr_assert_eq(cpcd_bind_this_thread(client, set, 0, &binding), -ENOENT);
	cr_assert(cpcd_last_error_code() == 1 && cpcd_last_error_request() == 2);
	cr_assert_not_null(strstr(cpcd_last_error(), "page-faults"));
	cr_assert_null(binding);
}

Test(api, builds_a_set_request_by_request) {
	struct cpcd_set *built;
	OK(cpcd_set_new_empty(&built));
	cr_assert_eq(cpcd_bind_this_thread(client, built, 0, &binding), -EINVAL);
	cr_assert_eq(cpcd_set_add(built, "", CPCD_MODE_USER, 0), -EINVAL);
	cr_assert_eq(cpcd_set_preset(built, 0, 1), -EINVAL);
	OK(cpcd_set_add(built, "page-faults", CPCD_MODE_USER, 1));
	cr_assert(cpcd_set_size(built) == 1 && !cpcd_set_request(built, 1));
	cr_assert_str_eq(cpcd_set_request(built, 0), "page-faults");
	OK(cpcd_bind_this_thread(client, built, 0, &binding));
	cr_assert_eq(cpcd_sample(binding, buf), -EINVAL);
	OK(cpcd_set_attribute(built, 0, "umask", 1));
	struct cpcd_binding *refused;
	cr_assert_eq(cpcd_bind_this_thread(client, built, 0, &refused), -EINVAL);
	cr_assert_not_null(strstr(cpcd_last_error(), "umask"));
	cpcd_set_free(built);
	cr_assert_eq(cpcd_set_new("{cycles", &built), -EINVAL);
}

Test(api, presets_are_offsets) {
	OK(cpcd_set_preset(set, 0, UINT64_MAX - 99));
	OK(cpcd_bind_this_thread(client, set, 0, &binding));
	touch_pages(300);
	OK(cpcd_preset(binding, 0, 5000));
	cr_assert_eq(cpcd_preset(binding, 2, 0), -EINVAL);
	uint64_t count = faults();
	cr_assert_eq(cpcd_buf_value(buf, 0), count - 100);
	OK(cpcd_disable(binding));
	OK(cpcd_restart(binding));
	touch_pages(200);
	assert_about(faults(), 500);
	assert_about(cpcd_buf_value(buf, 0), 5200);
}

static volatile sig_atomic_t n_notices;

static void restart_on_notice(int signal_number) {
	(void)signal_number;
	n_notices += cpcd_sample(binding, buf) == 0 && cpcd_buf_value(buf, 0) < SLACK && cpcd_restart(binding) == 0;
}

Test(api, gives_overflow_notice) {
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = restart_on_notice}, NULL);
	OK(cpcd_set_preset(set, 0, UINT64_MAX - 99));
	cr_assert_eq(cpcd_set_notify(set, 0, SIGKILL), -EINVAL);
	OK(cpcd_set_notify(set, 0, SIGUSR1));
	cr_assert_lt(cpcd_set_notify(set, 1, SIGUSR1), 0);
	cr_assert_eq(cpcd_bind_thread(client, set, getppid(), 0, &binding), -ENOTSUP);
	cr_assert_eq(cpcd_bind_this_thread(client, set, CPCD_BIND_INHERIT, &binding), -ENOTSUP);
	OK(cpcd_bind_this_thread(client, set, 0, &binding));
	touch_pages(1000);
	cr_assert_eq(n_notices, 10, "%d notices", n_notices);
}

static void restart_only(int signal_number) {
	(void)signal_number;
	if (cpcd_restart(binding) < 0)
		abort();
	n_notices++;
}

/* Each round trip switches contexts, so most of these notices are raised in the middle of a call. */
Test(api, holds_a_notice_off_during_a_call) {
	struct cpcd_set *clock;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = restart_only}, NULL);
	OK(cpcd_set_new("task-clock,cs", &clock));
	OK(cpcd_set_preset(clock, 1, UINT64_MAX - 9));
	OK(cpcd_set_notify(clock, 1, SIGUSR1));
	OK(cpcd_bind_this_thread(client, clock, 0, &binding));
	for (int i = 0; i < 100000 && n_notices < 20; i++)
		OK(cpcd_sample(binding, buf));
	signal(SIGUSR1, SIG_IGN);
	cr_assert_geq(n_notices, 20);
	cpcd_set_free(clock);
}

static _Atomic uint64_t largest_seen;

static void *sample_and_compare(void *went_wrong) {
	struct cpcd_buf *own = NULL;
	bool wrong = cpcd_buf_new(set, &own) < 0;
	for (int i = 0; i < 200 && !wrong; i++) {
		uint64_t before = largest_seen;
		wrong = cpcd_sample(binding, own) < 0 || cpcd_buf_count(own, 1) < before;
		atomic_compare_exchange_strong(&largest_seen, &before, cpcd_buf_count(own, 1));
	}
	cpcd_buf_free(own);
	*(bool *)went_wrong = wrong;
	return NULL;
}

Test(api, never_decreases_across_threads) {
	OK(cpcd_bind_this_thread(client, set, 0, &binding));
	pthread_t threads[4];
	bool wrong[5];
	for (size_t i = 0; i < 4; i++)
		cr_assert_eq(pthread_create(&threads[i], NULL, sample_and_compare, &wrong[i]), 0);
	for (size_t i = 0; i < 4; i++) {
		sample_and_compare(&wrong[4]);
		pthread_join(threads[i], NULL);
		cr_assert(!wrong[i] && !wrong[4]);
	}
}

static void *bind_and_leave(void *unused) {
	if (cpcd_bind_this_thread(client, set, 0, &binding) == 0)
		touch_pages(500);
	return unused;
}

Test(api, keeps_the_counts_of_a_thread_that_has_ended) {
	in_thread(bind_and_leave, NULL);
	for (int i = 0; i < 10000 && faults() && !cpcd_buf_ended(buf); i++)
		usleep(1000);
	cr_assert_eq(cpcd_buf_ended(buf), CPCD_ENDED_EXITED);
	assert_about(faults(), 500);
}

static bool child_must_start_afresh(void) {
	struct cpcd_binding *other;
	bool refused = cpcd_sample(binding, buf) == -ECHILD && cpcd_disable(binding) == -ECHILD &&
	               cpcd_bind_this_thread(client, set, 0, &other) == -ECHILD;
	cpcd_release(binding);
	cpcd_disconnect(client);
	return refused && cpcd_connect(NULL, &client) == 0 && cpcd_bind_this_thread(client, set, 0, &binding) == 0 &&
	       cpcd_sample(binding, buf) == 0;
}

Test(api, a_child_cannot_use_or_disturb_its_parents_handles) {
	OK(cpcd_bind_this_thread(client, set, 0, &binding));
	assert_in_child(child_must_start_afresh);
	uint64_t before = faults();
	touch_pages(500);
	OK(cpcd_disable(binding));
	assert_about(faults() - before, 500);
}

Test(api, a_binding_outlives_its_client) {
	OK(cpcd_bind_this_thread(client, set, 0, &binding));
	cpcd_disconnect(client);
	client = NULL;
	cr_assert_eq(cpcd_sample(binding, buf), -ENOTCONN);
	cr_assert_eq(cpcd_enable(binding), -ENOTCONN);
}

Test(api, asks_the_daemon_when_out_of_descriptors) {
	struct rlimit limit;
	getrlimit(RLIMIT_NOFILE, &limit);
	int lowest_free = dup(STDERR_FILENO);
	close(lowest_free);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + 1, limit.rlim_max});
	int r = cpcd_bind_this_thread(client, set, 0, &binding);
	setrlimit(RLIMIT_NOFILE, &limit);
	OK(r);
	cr_assert_not(cpcd_binding_is_direct(binding));
	cr_assert_eq(dup(STDERR_FILENO), lowest_free);
	touch_pages(500);
	assert_about(faults(), 500);
}

Test(api, serves_an_event_loop) {
	struct cpcd_binding *waiting[5];
	struct pollfd ready = {.fd = cpcd_client_fd(client), .events = POLLIN};
	for (size_t i = 0; i < 5; i++)
		OK(cpcd_bind_this_thread(client, set, CPCD_BIND_NO_DIRECT, &waiting[i]));
	touch_pages(500);
	unsigned left = 0x1f;
	while (left) {
		for (size_t i = 0; i < 5; i++) {
			int r = left & 1U << i ? cpcd_sample_nowait(waiting[i], buf) : -EAGAIN;
			if (r == -EAGAIN)
				continue;
			OK(r);
			assert_about(cpcd_buf_count(buf, 0), 500);
			left &= ~(1U << i);
		}
		cr_assert_eq(poll(&ready, 1, left ? 20000 : 0), left != 0);
	}
	for (size_t i = 0; i < 5; i++) {
		cpcd_sample_nowait(waiting[i], buf);
		cpcd_release(waiting[i]);
	}
	cr_assert_eq(poll(&ready, 1, 0), 0);
}

static int stop_at_page_faults(const struct cpcd_event *event, void *n_visits) {
	++*(int *)n_visits;
	if (strcmp(cpcd_event_name(event), "page-faults") != 0)
		return 0;
	cr_assert_str_eq(cpcd_event_alias(event, 0), "faults");
	cr_assert_str_eq(cpcd_event_pmu(event), "software");
	cr_assert(*cpcd_event_brief(event) && !cpcd_event_unavailable(event) && !cpcd_event_pics(event));
	return 7;
}

Test(api, describes_and_lists) {
	struct cpcd_description *description;
	OK(cpcd_describe(client, &description));
	cr_assert_str_eq(cpcd_description_backend(description), "perf");
	cr_assert(*cpcd_description_cpus(description) && cpcd_description_processor(description));
	cr_assert(cpcd_description_has_grant(description, "cpus") && !cpcd_description_has_grant(description, "cpu"));
	const struct cpcd_pmu *pmu;
	for (size_t i = 0; (pmu = cpcd_description_pmu(description, i)) && strcmp(cpcd_pmu_name(pmu), "software") != 0;)
		i++;
	cr_assert_not_null(pmu);
	cr_assert_str_eq(cpcd_pmu_kind(pmu), "software");
	cr_assert(cpcd_pmu_has_overflow_notice(pmu) && !*cpcd_pmu_model(pmu) && !cpcd_pmu_attribute(pmu, 100));
	cr_assert_eq(cpcd_pmu_general_pics(pmu) + cpcd_pmu_fixed_pics(pmu), 0);
	cpcd_description_free(description);

	int n_visits = 0;
	OK(cpcd_list_events(client, "no such event", stop_at_page_faults, &n_visits));
	cr_assert_eq(n_visits, 0);
	cr_assert_eq(cpcd_list_events(client, NULL, stop_at_page_faults, &n_visits), 7);
}
