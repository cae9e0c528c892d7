/* What a program sees of perf_event_open under the preloaded library, with the grants own-tasks and direct. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "client/libcpcd/call.h"
#include "proto/util/support.h"
#include "tests/libcpcd/work.h"

#define N_PAGES 1000

static void deny_the_system_call(void) {
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	cr_assert_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	cr_assert_eq(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_SIZE(filter), filter}), 0);
}

TestSuite(calls, .init = deny_the_system_call);

#define FAULTS(...)                                                                                                    \
	(&(struct perf_event_attr){                                                                                        \
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS, .exclude_kernel = 1, __VA_ARGS__})
#define SIZED .size = sizeof(struct perf_event_attr)

/* A descriptor, or a negative errno. */
static int open_on(struct perf_event_attr *attr, pid_t pid, int cpu, int leader, unsigned long flags) {
	long fd = syscall(SYS_perf_event_open, attr, pid, cpu, leader, flags);
	return fd < 0 ? -errno : (int)fd;
}

static int open_member(int leader) {
	return open_on(FAULTS(SIZED, .read_format = PERF_FORMAT_GROUP), 0, -1, leader, 0);
}

static int open_plain(void) {
	return open_on(FAULTS(SIZED), 0, -1, -1, 0);
}

/* A count, or the size of a group. */
static uint64_t first_word(int fd) {
	uint64_t words[8];
	return read(fd, words, sizeof(words)) > 0 ? words[0] : UINT64_MAX;
}

static bool counts_faults(int fd) {
	uint64_t before = first_word(fd);
	touch_pages(N_PAGES);
	return first_word(fd) - before - N_PAGES <= SLACK;
}

static bool can_count(void) {
	int fd = open_plain();
	return fd >= 0 && counts_faults(fd) && close(fd) == 0;
}

/* How many counters the daemon has on its books for this process. */
static size_t count_bindings(void) {
	struct cpcd_client *client;
	Cpcd__Reply *reply;
	cr_assert(cpcd_connect(NULL, &client) == 0 && client_status(client, false, 0, &reply) == 0);
	size_t n_bindings = 0;
	for (size_t i = 0; i < reply->status->n_holders; i++)
		n_bindings += reply->status->holders[i]->pid == (uint32_t)getpid();
	reply_free(reply);
	cpcd_disconnect(client);
	return n_bindings;
}

static int find_link(void) {
	struct stat file;
	int fd = FD_SETSIZE;
	while (fd-- && !(fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode)))
		continue;
	return fd;
}

Test(calls, a_counter_is_a_real_descriptor) {
	int lowest = dup(0);
	close(lowest);
	int fd = open_on(FAULTS(.disabled = 1), 0, -1, -1, 0);
	cr_assert_eq(fd, lowest);
	touch_pages(N_PAGES);
	cr_assert_eq(first_word(fd), 0);
	cr_assert(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0 && counts_faults(fd));
	cr_assert(ioctl(fd, PERF_EVENT_IOC_DISABLE, 0) == 0);
	struct perf_event_mmap_page *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
	cr_assert(page != MAP_FAILED && (uint64_t)page->offset == first_word(fd));
	cr_assert(ioctl(fd, PERF_EVENT_IOC_RESET, 0) == 0 && first_word(fd) == 0);
}

Test(calls, close_on_exec_is_as_asked) {
	cr_assert_eq(fcntl(open_plain(), F_GETFD), 0);
	cr_assert_eq(fcntl(open_on(FAULTS(SIZED), 0, -1, -1, PERF_FLAG_FD_CLOEXEC), F_GETFD), FD_CLOEXEC);
	cr_assert_eq(fcntl(find_link(), F_GETFD), FD_CLOEXEC);
}

Test(calls, a_closed_member_leaves_its_group) {
	int leader = open_member(-1), member = open_member(leader);
	cr_assert_geq(open_member(dup(leader)), 0);
	cr_assert_eq(first_word(leader), 3);
	cr_assert_eq(open_member(member), -EINVAL);
	close(member);
	cr_assert(first_word(leader) == 2 && count_bindings() == 2);
}

Test(calls, refusals_have_the_kernels_errno) {
	struct perf_event_attr in_kernel = *FAULTS(SIZED), tracepoint = in_kernel, unknown = in_kernel;
	in_kernel.exclude_kernel = 0;
	tracepoint.type = PERF_TYPE_TRACEPOINT;
	unknown.config = 999;
	cr_expect_eq(open_on(&in_kernel, 0, -1, -1, 0), -EACCES);
	cr_expect_eq(open_on(FAULTS(SIZED), -1, 0, -1, 0), -EACCES);
	cr_expect_eq(open_on(&tracepoint, 0, -1, -1, 0), -EACCES);
	cr_expect_eq(open_on(FAULTS(SIZED, .sample_period = 1), 0, -1, -1, 0), -EACCES);
	cr_expect_eq(open_on(FAULTS(SIZED, .mmap = 1), 0, -1, -1, 0), -EACCES);
	cr_expect_eq(open_on(FAULTS(SIZED, .remove_on_exec = 1, .sigtrap = 1), 0, -1, -1, 0), -EACCES);
	cr_expect_eq(open_on(FAULTS(SIZED), 0, 0, -1, PERF_FLAG_PID_CGROUP), -EACCES);
	cr_expect_eq(open_on(&unknown, 0, -1, -1, 0), -ENOENT);
	cr_expect_eq(open_on(FAULTS(SIZED), INT32_MAX, -1, -1, 0), -ESRCH);
	cr_expect_eq(open_on(FAULTS(SIZED), -1, -1, -1, 0), -EINVAL);
	cr_expect_eq(open_on(FAULTS(SIZED), 0, 1 << 20, -1, 0), -EINVAL);
	cr_expect_eq(open_on(FAULTS(SIZED), 0, -1, -1, 1 << 20), -EINVAL);
	cr_expect_eq(open_on(FAULTS(SIZED, .read_format = 1 << 20), 0, -1, -1, 0), -EINVAL);
	cr_expect_eq(open_on(FAULTS(SIZED, .__reserved_1 = 1 << 20), 0, -1, -1, 0), -EINVAL);
	cr_expect_eq(open_on(FAULTS(SIZED, .inherit_thread = 1), 0, -1, -1, 0), -EINVAL);
	cr_expect_eq(open_on(FAULTS(SIZED), 0, -1, STDERR_FILENO, 0), -EBADF);
	cr_expect_eq(open_on(NULL, 0, -1, -1, 0), -EFAULT);
	cr_expect_eq(count_bindings(), 0);
}

Test(calls, a_larger_attribute_must_end_in_zeros) {
	struct {
		struct perf_event_attr attr;
		char later[64];
	} larger = {*FAULTS(.size = sizeof(larger)), {0}};
	cr_assert_geq(open_on(&larger.attr, 0, -1, -1, 0), 0);
	larger.later[63] = 1;
	cr_assert_eq(open_on(&larger.attr, 0, -1, -1, 0), -E2BIG);
	cr_assert_eq(larger.attr.size, PERF_ATTR_SIZE_VER7);
}

Test(calls, pinned_is_a_wish_that_does_not_fail) {
	int leader = open_on(FAULTS(SIZED, .pinned = 1, .exclusive = 1), 0, -1, -1, 0);
	cr_assert(counts_faults(leader));
	cr_assert_eq(open_on(FAULTS(SIZED, .pinned = 1), 0, -1, leader, 0), -EINVAL);
}

static void *switch_off(void *unused) {
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
	return unused;
}

Test(calls, prctl_switches_the_callers_own_counters) {
	int fd = open_plain();
	in_thread(switch_off, NULL);
	cr_assert(counts_faults(fd));
	switch_off(NULL);
	uint64_t stopped = first_word(fd);
	touch_pages(N_PAGES);
	cr_assert_eq(first_word(fd), stopped);
	cr_assert(prctl(PR_TASK_PERF_EVENTS_ENABLE) == 0 && counts_faults(fd));
}

static void *open_and_close_groups(void *n_faults) {
	for (int i = 0; i < 30; i++) {
		int leader = open_member(-1), member = open_member(leader);
		*(atomic_int *)n_faults += first_word(member) != 2 || close(member) < 0 || close(leader) < 0;
	}
	return NULL;
}

Test(calls, threads_and_forks_at_once) {
	pthread_t threads[4];
	atomic_int n_faults = 0;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		cr_assert_eq(pthread_create(&threads[i], NULL, open_and_close_groups, &n_faults), 0);
	for (int i = 0; i < 10; i++)
		assert_in_child(can_count);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	cr_assert_eq(n_faults, 0);
}

static int parents_leader;

static bool closes_and_counts(void) {
	return open_member(parents_leader) == -EBADF && close(parents_leader) == 0 && can_count();
}

Test(calls, a_child_leaves_its_parents_counters_alone) {
	parents_leader = open_member(-1);
	assert_in_child(closes_and_counts);
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child)
		_exit(!closes_and_counts());
	int status;
	cr_assert(waitpid(child, &status, 0) == child && status == 0);
	// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): as a shell does it
	if (!(child = vfork())) {
		close_range(0, ~0U, 0);
		_exit(0);
	}
	// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	cr_assert_eq(waitpid(child, NULL, 0), child);
	cr_assert(open_member(parents_leader) >= 0 && first_word(parents_leader) == 2);
}

/* In a child, since the test's own descriptors go too. */
static bool survives_closing(void) {
	close_range(3, ~0U, 0);
	int leader = open_member(-1), link = find_link();
	for (int fd = leader + 1; fd < FD_SETSIZE; fd++)
		close(fd);
	closefrom(leader + 1);
	syscall(SYS_close_range, leader + 1, ~0U, 0);
	if (open_member(leader) < 0 || dup2(STDIN_FILENO, link) != link || open_member(leader) < 0)
		return false;
	closefrom(leader + 1);
	return first_word(leader) == 1 && count_bindings() == 1 && open_member(leader) >= 0;
}

Test(calls, a_program_may_close_what_it_does_not_know) {
	assert_in_child(survives_closing);
}

Test(calls, nothing_is_written_to_a_descriptor_that_took_the_links_number) {
	int earlier = open_plain(), link = find_link(), ends[2];
	cr_assert_eq(pipe2(ends, O_NONBLOCK), 0);
	cr_assert_eq(syscall(SYS_dup3, ends[1], link, 0), link);
	cr_assert(counts_faults(earlier) && can_count() && close(earlier) == 0);
	char bytes[8];
	cr_assert(write(link, "x", 1) == 1 && read(ends[0], bytes, sizeof(bytes)) == 1);
	cr_assert(close(link) == 0 && fcntl(link, F_GETFD) < 0);
}

Test(calls, a_counter_that_is_closed_unseen_is_released_when_its_number_returns) {
	for (int i = 0; i < 5; i++)
		cr_assert_eq(fclose(fdopen(open_plain(), "r")), 0);
	cr_assert_eq(count_bindings(), 1);
}

static bool gets_emfile(void) {
	int first = open_plain();
	struct rlimit limit = {(rlim_t)first + 1, (rlim_t)first + 1};
	close(STDERR_FILENO);
	return dup(first) == STDERR_FILENO && setrlimit(RLIMIT_NOFILE, &limit) == 0 && open_plain() == -EMFILE &&
	       close(first) == 0 && can_count();
}

Test(calls, without_room_for_a_descriptor) {
	assert_in_child(gets_emfile);
}

static atomic_int n_handled, n_handler_faults;

static void open_in_handler(int signal_number UNUSED) {
	int saved_errno = errno, fd = open_plain();
	n_handler_faults += fd < 0 || close(fd) < 0;
	n_handled++;
	errno = saved_errno;
}

static void *interrupt(void *thread) {
	for (int sent = 0; sent < 50; sent++) {
		pthread_kill(*(pthread_t *)thread, SIGUSR1);
		while (n_handled == sent)
			usleep(100);
	}
	return NULL;
}

Test(calls, in_a_signal_handler) {
	pthread_t self = pthread_self(), other;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = open_in_handler}, NULL);
	cr_assert_eq(pthread_create(&other, NULL, interrupt, &self), 0);
	while (n_handled < 50)
		cr_assert_eq(close(open_plain()), 0);
	pthread_join(other, NULL);
	cr_assert(n_handler_faults == 0 && count_bindings() == 0);
}

Test(calls, other_calls_are_as_they_were) {
	int fd = open_plain();
	cr_assert_eq(syscall(SYS_getpid), getpid());
	cr_assert(close(-1) == -1 && errno == EBADF);
	cr_assert(open("/no/such/file", O_RDONLY) == -1 && errno == ENOENT);
	errno = EDOM;
	cr_assert(close(fd) == 0 && errno == EDOM);
	struct stat file;
	umask(0);
	fd = open(".", O_TMPFILE | O_WRONLY, 0641);
	cr_assert(fstat(fd, &file) == 0 && (file.st_mode & 0777) == 0641);
}
