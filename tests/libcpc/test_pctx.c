/* libpctx, and sets bound to the threads of another process. */
#include "tests/libcpc/fixture.h"

static char story[1024];
static uint64_t total;
static struct {
	id_t id;
	cpc_set_t *set;
} threads[8];
static size_t n_threads;

TestSuite(pctx, .init = open_handle, .fini = close_handle);

static void tell(const char *word) {
	snprintf(strchr(story, 0), 64, "%s ", word);
}

static int on_init(pctx_t *pctx, pid_t pid, id_t id, void *arg) {
	cr_assert(pid > 0 && arg == story);
	tell("init");
	threads[n_threads].id = id;
	threads[n_threads].set = set_of("page-faults", 0, CPC_COUNT_USER, NULL, 0);
	return cpc_bind_pctx(cpc, pctx, id, threads[n_threads++].set, 0);
}

static int on_fini(pctx_t *pctx, pid_t pid, id_t id, void *arg) {
	cr_assert(pctx && pid && arg);
	tell("fini");
	size_t i = n_threads - 1;
	while (threads[i].id != id)
		i--;
	total += value_in(threads[i].set, 0);
	return cpc_set_destroy(cpc, threads[i].set);
}

static int on_create(pctx_t *pctx, pid_t pid, id_t id, void *arg) {
	cr_assert(pctx && (id_t)pid != id && arg);
	tell("create");
	return 0;
}

static int on_thread_exit(pctx_t *pctx, pid_t pid, id_t id, void *arg) {
	cr_assert(pctx && (id_t)pid != id && arg);
	tell("lwp_exit");
	return 0;
}

static int on_exec(pctx_t *pctx, pid_t pid, id_t id, char *command, void *arg) {
	cr_assert(pctx && (id_t)pid == id && strstr(command, "workload pages") && arg);
	tell("exec");
	return 0;
}

static void on_fork(pctx_t *pctx, pid_t pid, id_t id, pid_t child, void *arg) {
	cr_assert(pctx && id && child > 0 && child != pid && arg);
	tell("fork");
}

static void on_end(pctx_t *pctx, pid_t pid, id_t id, int status, void *arg) {
	cr_assert(pctx && pid && id && arg);
	snprintf(strchr(story, 0), 32, "exit=%d", status);
}

static int on_tick(pctx_t *pctx, pid_t pid, id_t id, void *arg) {
	cr_assert(pctx && pid && id && arg);
	tell("tick");
	return 0;
}

static pctx_t *listen_to(pctx_t *pctx) {
	cr_assert_not_null(pctx, "%s", cpc_last_error());
	OK(pctx_set_events(pctx, PCTX_INIT_LWP_EVENT, on_init, PCTX_FINI_LWP_EVENT, on_fini, PCTX_SYSC_LWP_CREATE_EVENT,
	                   on_create, PCTX_SYSC_LWP_EXIT_EVENT, on_thread_exit, PCTX_SYSC_EXEC_EVENT, on_exec,
	                   PCTX_SYSC_FORK_EVENT, on_fork, PCTX_SYSC_EXIT_EVENT, on_end, PCTX_NULL_EVENT));
	return pctx;
}

#define LAUNCH(...) pctx_create(workload(), (char *[]){workload(), __VA_ARGS__, NULL}, story, 0, NULL)

Test(pctx, follows_a_whole_life) {
	pctx_t *pctx = listen_to(LAUNCH("threads", "1", "[", "pages", "1000", "]", "forks", "1", "[", "pages", "4000", "]",
	                                "exec", workload(), "pages", "2000", "exit", "3"));
	OK(pctx_run(pctx, 0, 0, NULL));
	cr_assert_str_eq(story, "init init create fini lwp_exit fork fini exec init fini exit=3");
	cr_assert(total >= 3000 && total < 3500, "%" PRIu64, total);
	FAILS(pctx_run(pctx, 0, 0, NULL), ESRCH, 0);
	pctx_release(pctx);
}

Test(pctx, passes_signals_on) {
	pctx_t *pctx = listen_to(LAUNCH("signal", "15"));
	OK(pctx_run(pctx, 0, 0, NULL));
	cr_assert_str_eq(story, "init fini exit=143");
	pctx_release(pctx);
}

Test(pctx, kills_what_it_launched) {
	pctx_t *pctx = listen_to(LAUNCH("sleep", "1000", "100000"));
	OK(pctx_run(pctx, 5, 2, on_tick));
	cr_assert_str_eq(story, "init tick tick fini ");
	pctx_release(pctx);
	cr_assert(kill((pid_t)threads[0].id, 0) < 0 && errno == ESRCH);
}

static int terminate(pctx_t *pctx, pid_t pid, id_t id, void *arg) {
	cpc_terminate(cpc);
	return on_tick(pctx, pid, id, arg);
}

Test(pctx, lets_a_captured_process_go_on) {
	int gate[2];
	cr_assert_eq(pipe(gate), 0);
	pid_t child = fork();
	if (child == 0)
		_exit(close(gate[1]) == 0 && read(gate[0], gate, 1) == 0 ? 7 : 1);
	pctx_t *pctx = listen_to(pctx_capture(child, story, 0, NULL));
	OK(pctx_run(pctx, 5, 0, terminate));
	cr_assert_str_eq(story, "init tick fini ");
	pctx_release(pctx);
	close(gate[1]);
	int status;
	cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static void __attribute__((format(printf, 2, 0))) hear(const char *function, const char *format, va_list arguments) {
	tell(function);
	vsnprintf(heard.text, sizeof(heard.text), format, arguments);
}

static int give_up(pctx_t *pctx, pid_t pid, id_t id, void *arg) {
	return on_tick(pctx, pid, id, arg) - 1;
}

Test(pctx, reports_failures) {
	cr_assert(!pctx_create("/no/such", (char *[]){"x", NULL}, NULL, 1, hear) && errno == ENOENT);
	cr_assert(!pctx_capture(INT32_MAX, NULL, 1, hear) && errno == ESRCH);
	cr_assert(!pctx_capture(INT32_MAX, NULL, 0, hear));
	cr_assert_str_eq(story, "pctx_create pctx_capture ");

	pctx_t *pctx = LAUNCH("sleep", "1000", "100000");
	set = set_of("faults", 0, CPC_COUNT_USER, NULL, 0);
	FAILS(pctx_set_events(pctx, 99, on_init, PCTX_NULL_EVENT), EINVAL, 0);
	FAILS(cpc_bind_pctx(cpc, pctx, (id_t)getpid(), set, 0), ESRCH, 0);
	FAILS(cpc_bind_pctx(cpc, pctx, 1, set, CPC_BIND_LWP_INHERIT), EINVAL, 0);
	FAILS(cpc_bind_pctx(cpc, pctx, 1, set_of("faults", 0, CPC_COUNT_USER | CPC_OVF_NOTIFY_EMT, NULL, 0), 0), ENOTSUP,
	      0);
	OK(cpc_bind_pctx(cpc, pctx, 1, set, 0));
	FAILS(cpc_bind_curlwp(cpc, set, 0), EINVAL, 0);
	FAILS(pctx_run(pctx, 1, 0, give_up), ECANCELED, 0);
	OK(cpc_set_destroy(cpc, set));
	FAILS(pctx_run(pctx, 0, 0, NULL), ESRCH, 0);
	pctx_release(pctx);
}
