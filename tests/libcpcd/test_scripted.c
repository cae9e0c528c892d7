/*
 * The library against replies that are written beforehand, and against a pipe in place of a counter. The socket keeps
 * the boundaries of writes, so a test decides what each receive gets.
 */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client/libcpcd/call.h"
#include "proto/framing.h"
#include "proto/refusal.h"
#include "proto/tally.h"
#include "proto/util/cgroup_root.h"

#define OK(call) cr_assert_eq(call, 0, "%s: %s", #call, cpcd_last_error())

/* The linker sends the library's calls through these. */
static _Thread_local struct { int allocations, sends, receives, locks; } made;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define COUNT_CALLS(counter, type, name, parameters, arguments)                                                        \
	type __real_##name parameters;                                                                                     \
	type __wrap_##name parameters {                                                                                    \
		made.counter++;                                                                                                \
		return __real_##name arguments;                                                                                \
	}
// NOLINTEND(bugprone-macro-parentheses)

COUNT_CALLS(allocations, void *, malloc, (size_t size), (size))
COUNT_CALLS(allocations, void *, calloc, (size_t n, size_t size), (n, size))
COUNT_CALLS(allocations, void *, reallocarray, (void *old, size_t n, size_t size), (old, n, size))
COUNT_CALLS(sends, ssize_t, send, (int fd, const void *bytes, size_t size, int flags), (fd, bytes, size, flags))
COUNT_CALLS(receives, ssize_t, recv, (int fd, void *bytes, size_t size, int flags), (fd, bytes, size, flags))
COUNT_CALLS(locks, int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))

static int daemon_fd, client_fd, counters[2][2];
static uint64_t last_id;
static struct cpcd_client *client;
static struct cpcd_set *set;
static struct cpcd_binding *binding;
static struct cpcd_buf *buf;

static void answer(Cpcd__Reply__BodyCase body, void *message, const int *fds, size_t n_fds, size_t piece) {
	static uint8_t bytes[64 * 1024];
	Cpcd__Reply reply = CPCD__REPLY__INIT;
	reply.id = body == CPCD__REPLY__BODY_REFUSAL ? 0 : ++last_id;
	reply.body_case = body;
	reply.done = message;
	size_t size = framing_pack(&reply.base, bytes);
	for (size_t at = 0; at < size; at += piece)
		cr_assert_gt(framing_send(daemon_fd, bytes + at, min_u64(piece, size - at), fds, at ? 0 : n_fds), 0);
}

static void open_sockets(void) {
	int pair[2];
	cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	daemon_fd = pair[0];
	client_fd = pair[1];
}

/* With descriptors, each is the one request on another core type. */
static void bind_scripted(size_t n_requests, size_t n_fds, unsigned flags) {
	Cpcd__Welcome welcome = CPCD__WELCOME__INIT;
	welcome.features = (char *[]){FEATURE_DIRECT};
	welcome.n_features = 1;
	welcome.tick_hz = 2 * NS_PER_S;
	answer(CPCD__REPLY__BODY_WELCOME, &welcome, NULL, 0, 3);
	OK(client_adopt(client_fd, &client));

	Cpcd__BoundRequest request = CPCD__BOUND_REQUEST__INIT, *requests[256];
	request.mode = CPCD__MODE__MODE_USER;
	OK(cpcd_set_new_empty(&set));
	for (size_t i = 0; i < n_requests; i++) {
		OK(cpcd_set_add(set, "cycles", CPCD_MODE_USER, 0));
		requests[i] = &request;
	}
	Cpcd__DirectGroup first = CPCD__DIRECT_GROUP__INIT;
	first.requests = (uint32_t[]){0};
	first.n_requests = 1;
	Cpcd__DirectGroup second = first;
	second.same_as_previous = true;
	Cpcd__Bound bound = CPCD__BOUND__INIT;
	bound.binding = 1;
	bound.requests = requests;
	bound.n_requests = n_requests;
	bound.direct = (Cpcd__DirectGroup *[]){&first, &second};
	bound.n_direct = n_fds;
	for (size_t i = 0; i < n_fds; i++)
		cr_assert_eq(pipe2(counters[i], O_NONBLOCK), 0);
	answer(CPCD__REPLY__BODY_BOUND, &bound, (int[]){counters[0][0], counters[1][0]}, n_fds, 1000);
	OK(cpcd_bind_this_thread(client, set, flags, &binding));
	OK(cpcd_buf_new(set, &buf));
}

static void tear_down(void) {
	close_fd(&daemon_fd);
	cpcd_release(binding);
	cpcd_buf_free(buf);
	cpcd_set_free(set);
	cpcd_disconnect(client);
}

TestSuite(scripted, .init = open_sockets, .fini = tear_down);

static void answer_sample(Cpcd__Sample sample, size_t n_readings, struct tally tally, size_t piece) {
	Cpcd__Reading reading, *readings[256];
	tally_to_reading(&tally, &reading);
	for (size_t i = 0; i < n_readings; i++)
		readings[i] = &reading;
	sample.readings = readings;
	sample.n_readings = n_readings;
	answer(CPCD__REPLY__BODY_SAMPLE, &sample, NULL, 0, piece);
}

static const Cpcd__Sample plain = CPCD__SAMPLE__INIT;

static void counter_reads(size_t counter, uint64_t count, uint64_t enabled_ns, uint64_t running_ns) {
	uint64_t values[] = {1, enabled_ns, running_ns, count};
	cr_assert_eq(write(counters[counter][1], values, sizeof(values)), sizeof(values));
}

static uint64_t count(void) {
	OK(cpcd_sample(binding, buf));
	return cpcd_buf_count(buf, 0);
}

Test(scripted, a_sample_is_one_send_and_one_receive) {
	bind_scripted(256, 0, 0);
	answer_sample(plain, 256, tally_of_counter(UINT64_MAX, UINT64_MAX, UINT64_MAX - 1), SIZE_MAX);
	memset(&made, 0, sizeof(made));
	int r = cpcd_sample(binding, buf);
	cr_assert(r == 0 && made.allocations == 0 && made.sends == 1 && made.receives == 1);
	cr_assert_eq(cpcd_buf_count(buf, 255), UINT64_MAX);
	cr_assert_eq(cpcd_buf_state(buf, 256), CPCD_STATE_WAITING);
}

Test(scripted, a_direct_sample_neither_allocates_nor_locks) {
	bind_scripted(1, 1, 0);
	counter_reads(0, 7, 100, 100);
	memset(&made, 0, sizeof(made));
	int r = cpcd_sample(binding, buf);
	cr_assert(r == 0 && made.allocations + made.sends + made.receives + made.locks == 0);
	cr_assert(cpcd_buf_count(buf, 0) == 7 && cpcd_buf_tick(buf) == 200);
}

Test(scripted, direct_samples_are_scaled) {
	bind_scripted(1, 1, 0);
	counter_reads(0, 0, 100, 0);
	cr_assert(count() == 0 && cpcd_buf_state(buf, 0) == CPCD_STATE_WAITING);
	counter_reads(0, 1000, 200, 100);
	cr_assert(count() == 2000 && cpcd_buf_low(buf, 0) == 1000 && cpcd_buf_high(buf, 0) == CPCD_UNBOUNDED);
	counter_reads(0, 1001, 1200, 1100);
	cr_assert_eq(count(), 2001);
}

Test(scripted, a_sum_that_falls_back_for_a_moment_is_held) {
	bind_scripted(1, 1, 0);
	counter_reads(0, 1000, 200, 200);
	cr_assert_eq(count(), 1000);
	counter_reads(0, 400, 150, 150);
	cr_assert(count() == 1000 && cpcd_buf_enabled_ns(buf, 0) == 200 && cpcd_buf_state(buf, 0) == CPCD_STATE_EXACT);
	counter_reads(0, 1100, 300, 300);
	cr_assert(count() == 1100 && cpcd_buf_mode(buf, 0) == CPCD_MODE_USER);
}

Test(scripted, core_types_are_summed_before_scaling) {
	bind_scripted(1, 2, 0);
	counter_reads(0, 900, 100, 30);
	counter_reads(1, 70, 100, 70);
	cr_assert(count() == 970 && cpcd_buf_state(buf, 0) == CPCD_STATE_EXACT);
}

static void *sample_from_elsewhere(void *result) {
	*(int *)result = cpcd_sample(binding, buf);
	return NULL;
}

static uint64_t count_elsewhere(struct tally daemons) {
	answer_sample(plain, 1, daemons, SIZE_MAX);
	pthread_t thread;
	int r = -1;
	pthread_create(&thread, NULL, sample_from_elsewhere, &r);
	pthread_join(thread, NULL);
	cr_assert_eq(r, 0);
	return cpcd_buf_count(buf, 0);
}

Test(scripted, two_estimates_never_step_back) {
	bind_scripted(1, 1, 0);
	counter_reads(0, 1000, 200, 100);
	cr_assert_eq(count(), 2000);
	cr_assert_eq(
		count_elsewhere((struct tally){.count = 1500, .low = 1010, .high = 1010, .enabled_ns = 300, .running_ns = 200}),
		2000);
	cr_assert_eq(
		count_elsewhere((struct tally){.count = 3000, .low = 1020, .high = 1020, .enabled_ns = 400, .running_ns = 300}),
		3000);
	counter_reads(0, 1030, 500, 400);
	cr_assert_eq(count(), 3000);
}

static struct tally after_loss(uint64_t count, Cpcd__Cause cause) {
	struct tally tally = tally_of_counter(count, count, count);
	tally_lose(&tally, cause);
	return tally;
}

Test(scripted, a_loss_that_another_thread_has_seen_ends_direct_samples) {
	bind_scripted(1, 1, 0);
	counter_reads(0, 100, 100, 100);
	cr_assert(count() == 100 && !cpcd_buf_cause(buf, 0) && cpcd_buf_error(buf, 0) == 0);
	count_elsewhere(after_loss(200, CPCD__CAUSE__CAUSE_NO_COUNTER));
	counter_reads(0, 300, 300, 300);
	answer_sample(plain, 1, after_loss(300, CPCD__CAUSE__CAUSE_NO_COUNTER), SIZE_MAX);
	cr_assert(count() == 300 && !cpcd_binding_is_direct(binding) && isnan(cpcd_buf_error(buf, 0)));
	cr_assert_str_eq(cpcd_buf_cause(buf, 0), "no-counter");
}

Test(scripted, a_cause_stays_with_the_differences_and_sums_that_have_its_loss) {
	bind_scripted(1, 0, 0);
	struct tally tallies[3] = {after_loss(10, CPCD__CAUSE__CAUSE_CPU_OFFLINE),
	                           after_loss(20, CPCD__CAUSE__CAUSE_CPU_OFFLINE),
	                           after_loss(30, CPCD__CAUSE__CAUSE_CPU_OFFLINE)};
	tally_lose(&tallies[2], CPCD__CAUSE__CAUSE_TABLE_FULL);
	struct cpcd_buf *samples[3];
	for (size_t i = 0; i < 3; i++) {
		Cpcd__Sample sample = plain;
		sample.time_ns = i + 1;
		answer_sample(sample, 1, tallies[i], SIZE_MAX);
		OK(cpcd_buf_new(set, &samples[i]));
		OK(cpcd_sample(binding, samples[i]));
	}
	OK(cpcd_buf_sub(buf, samples[1], samples[0]));
	cr_assert(!cpcd_buf_cause(buf, 0) && cpcd_buf_state(buf, 0) == CPCD_STATE_EXACT);
	OK(cpcd_buf_add(buf, buf, samples[0]));
	cr_assert_str_eq(cpcd_buf_cause(buf, 0), "cpu-offline");
	OK(cpcd_buf_sub(buf, samples[2], samples[1]));
	cr_assert_str_eq(cpcd_buf_cause(buf, 0), "table-full");
	OK(cpcd_buf_add(buf, samples[0], buf));
	cr_assert_str_eq(cpcd_buf_cause(buf, 0), "table-full");
	cr_assert(!cpcd_buf_cause(buf, 1) && isnan(cpcd_buf_error(buf, 1)));
	for (size_t i = 0; i < 3; i++)
		cpcd_buf_free(samples[i]);
}

Test(scripted, a_counter_that_stands_still_is_asked_about) {
	bind_scripted(1, 1, 0);
	Cpcd__Sample withdrawn = plain;
	withdrawn.ended = CPCD__ENDING__WITHDRAWN;
	answer_sample(withdrawn, 1, tally_of_counter(5, 100, 100), SIZE_MAX);
	for (int i = 0; i < 3; i++) {
		counter_reads(0, 5, 100, 100);
		cr_assert_eq(count(), 5);
		cr_assert_eq(cpcd_buf_ended(buf), i ? CPCD_ENDED_WITHDRAWN : CPCD_NOT_ENDED);
	}
}

static void answer_rows(bool first, bool more, uint64_t id) {
	Cpcd__Reading reading;
	tally_to_reading(&(struct tally){.count = id, .low = id, .high = id, .enabled_ns = 50, .running_ns = 50}, &reading);
	Cpcd__Row row = CPCD__ROW__INIT, *rows[500];
	row.id = id;
	row.pid = 9;
	row.name = (ProtobufCBinaryData){2, (uint8_t *)"\xffxyz"};
	row.readings = (Cpcd__Reading *[]){&reading};
	row.n_readings = 1;
	row.ended = row.rest = !more;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		rows[i] = &row;
	Cpcd__Sample sample = plain;
	sample.rows = rows;
	sample.n_rows = ARRAY_SIZE(rows);
	sample.more_rows = more;
	answer_sample(sample, first, tally_of_counter(1, 1, 1), 1000);
}

static void check_rows(void) {
	cr_assert_eq(cpcd_buf_rows(buf), 1000);
	const struct cpcd_buf *first = cpcd_buf_row(buf, 0), *last = cpcd_buf_row(buf, 999);
	cr_assert(cpcd_row_id(first) == 11 && !cpcd_row_is_rest(first) && !cpcd_buf_ended(first));
	cr_assert(cpcd_buf_count(last, 0) == 22 && cpcd_row_is_rest(last) && cpcd_buf_ended(last) == CPCD_ENDED_EXITED);
	cr_assert(cpcd_row_pid(last) == 9 && cpcd_buf_tick(last) == 100);
	cr_assert_str_eq(cpcd_row_name(last), "\xffx");
}

Test(scripted, rows_come_in_pages) {
	bind_scripted(1, 0, CPCD_BIND_BY_THREAD);
	answer_rows(true, true, 11);
	answer_rows(false, false, 22);
	count();
	check_rows();
	answer_sample(plain, 1, tally_of_counter(1, 1, 1), SIZE_MAX);
	count();
	cr_assert_eq(cpcd_buf_rows(buf), 0);
}

Test(scripted, another_call_keeps_an_answer_for_the_event_loop) {
	bind_scripted(1, 0, CPCD_BIND_BY_THREAD);
	struct pollfd ready = {.fd = cpcd_client_fd(client), .events = POLLIN};
	cr_assert_eq(cpcd_sample_nowait(binding, buf), -EAGAIN);
	cr_assert_eq(poll(&ready, 1, 0), 0);
	answer_rows(true, true, 11);
	cr_assert_eq(cpcd_sample_nowait(binding, buf), -EAGAIN);
	answer_rows(false, false, 22);
	answer(CPCD__REPLY__BODY_DONE, &(Cpcd__Empty)CPCD__EMPTY__INIT, NULL, 0, 100);
	OK(cpcd_disable(binding));
	cr_assert_eq(poll(&ready, 1, 0), 1);
	OK(cpcd_sample_nowait(binding, buf));
	check_rows();
	cr_assert_eq(poll(&ready, 1, 0), 0);
}

Test(scripted, a_refusal_before_the_hang_up_is_shown) {
	Cpcd__Refusal refusal = CPCD__REFUSAL__INIT;
	refusal.code = CPCD__CODE__OVER_QUOTA;
	refusal.text = "too many\x1b";
	answer(CPCD__REPLY__BODY_REFUSAL, &refusal, NULL, 0, 100);
	close_fd(&daemon_fd);
	cr_assert_eq(client_adopt(client_fd, &client), -EDQUOT);
	cr_assert_str_eq(cpcd_last_error(), "too many?");
}

Test(scripted, a_stranger_is_no_daemon) {
	cr_assert_gt(write(daemon_fd, "HTTP/1.1 400", 12), 0);
	cr_assert_eq(client_adopt(client_fd, &client), -EPROTO);
}

Test(scripted, a_sample_of_the_wrong_size_ends_the_connection) {
	bind_scripted(2, 0, 0);
	answer_sample(plain, 1, tally_of_counter(1, 1, 1), SIZE_MAX);
	cr_assert_eq(cpcd_sample(binding, buf), -EPROTO);
	cr_assert_eq(cpcd_sample(binding, buf), -ECONNRESET);
}

Test(scripted, a_silent_daemon_times_out) {
	char directory[] = "/tmp/cpcd-XXXXXX";
	cr_assert_not_null(mkdtemp(directory));
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", directory);
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	cr_assert(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
	int r = client_connect(address.sun_path, 1, &client);
	unlink(address.sun_path);
	rmdir(directory);
	cr_assert_eq(r, -ETIMEDOUT);
	cr_assert_eq(cpcd_connect(address.sun_path, &client), -ENOENT);
	cr_assert(strstr(cpcd_last_error(), "systemctl start") && strstr(cpcd_last_error(), "--standalone"));
}

Test(scripted, a_cgroup_is_found_by_either_path) {
	char root[4096];
	if (access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0 && access("/sys/fs/cgroup/unified", F_OK) < 0)
		cr_skip_test("no version 2 cgroups are mounted");
	OK(find_cgroup_root(root, sizeof(root), &(struct refusal){0}));
	uint64_t by_directory = 0, below_root = 1;
	OK(cgroup_id_of_path(root, &by_directory));
	OK(cgroup_id_of_path("/", &below_root));
	cr_assert_eq(by_directory, below_root);
	cr_assert_eq(cgroup_id_of_path("/proc/self", &below_root), -ESRCH);
	cr_assert_eq(cgroup_id_of_path("/cgroup.procs", &below_root), -ESRCH);
	cr_assert_eq(cgroup_id_of_path("", &below_root), -EINVAL);
}
