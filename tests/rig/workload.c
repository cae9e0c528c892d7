/* Does work whose counts are known. The arguments are steps, run in order; README.md lists them. */
#include <err.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FAILURE 99
#define LINE_SIZE 1024
#define BACKGROUND_MAX 8192

struct script {
	char **next;
	char **end;
};

static void run(struct script script);

static void check(bool ok, const char *what) {
	if (!ok)
		err(FAILURE, "%s", what);
}

static char *take_word(struct script *script) {
	if (script->next == script->end)
		errx(FAILURE, "a step lacks an argument");
	return *script->next++;
}

static long take_number(struct script *script) {
	char *word = take_word(script), *rest;
	long number = strtol(word, &rest, 10);
	if (*rest || number < 0)
		errx(FAILURE, "'%s' is not a number", word);
	return number;
}

static struct script take_block(struct script *script) {
	if (strcmp(take_word(script), "[") != 0)
		errx(FAILURE, "expected '['");
	char **first = script->next;
	for (int depth = 1; depth > 0;) {
		const char *word = take_word(script);
		depth += (strcmp(word, "[") == 0) - (strcmp(word, "]") == 0);
	}
	return (struct script){first, script->next - 1};
}

static void step_pages(struct script *script) {
	size_t page = (size_t)getpagesize(), size = (size_t)take_number(script) * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t offset = 0; offset < size; offset += page)
		((volatile char *)memory)[offset] = 1;
	munmap(memory, size);
}

static void step_sleep(struct script *script) {
	long times = take_number(script), us = take_number(script);
	while (times-- > 0)
		nanosleep(&(struct timespec){us / 1000000, us % 1000000 * 1000}, NULL);
}

static long long thread_time_ns(void) {
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void step_spin(struct script *script) {
	long long end = thread_time_ns() + take_number(script) * 1000000LL;
	while (thread_time_ns() < end)
		for (volatile int i = 0; i < 10000; i++)
			continue;
}

static void step_loop(struct script *script) {
	for (long left = take_number(script); left > 0; left--)
		__asm__ volatile("" : "+r"(left));
}

static void step_repeat(struct script *script) {
	long times = take_number(script);
	struct script block = take_block(script);
	while (times-- > 0)
		run(block);
}

static void *run_in_thread(void *block) {
	run(*(struct script *)block);
	return NULL;
}

static pthread_t start_thread(struct script *block) {
	pthread_t thread;
	errno = pthread_create(&thread, NULL, run_in_thread, block);
	check(errno == 0, "pthread_create");
	return thread;
}

static void step_threads(struct script *script) {
	long times = take_number(script);
	struct script block = take_block(script);
	while (times-- > 0)
		pthread_join(start_thread(&block), NULL);
}

static struct {
	pthread_t thread;
	struct script block;
} background[BACKGROUND_MAX];
static size_t n_background;

static void step_background(struct script *script) {
	if (n_background == BACKGROUND_MAX)
		errx(FAILURE, "too many background threads");
	size_t i = n_background++;
	background[i].block = take_block(script);
	background[i].thread = start_thread(&background[i].block);
}

static void step_join(struct script *script) {
	(void)script;
	while (n_background > 0)
		pthread_join(background[--n_background].thread, NULL);
}

/* Takes the result of a fork. The child runs `block`, and does not return. */
static pid_t adopt(pid_t child, struct script block) {
	check(child >= 0, "fork");
	if (child == 0) {
		run(block);
		_exit(0);
	}
	return child;
}

static void await_child(pid_t child) {
	int status;
	check(waitpid(child, &status, 0) > 0, "waitpid");
	if (status != 0)
		errx(FAILURE, "a child failed");
}

static void step_forks(struct script *script) {
	long times = take_number(script);
	struct script block = take_block(script);
	while (times-- > 0)
		await_child(adopt(fork(), block));
}

static void step_fork_as(struct script *script) {
	pid_t pid = (pid_t)take_number(script);
	struct script block = take_block(script);
	struct clone_args arguments = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
	await_child(adopt((pid_t)syscall(SYS_clone3, &arguments, sizeof arguments), block));
}

static void step_orphan(struct script *script) {
	struct script block = take_block(script);
	adopt(fork(), block);
}

/* Unbuffered, so that threads, children and later programs can take turns at the same input. */
static bool read_line(char *line) {
	for (size_t i = 0; i < LINE_SIZE; i++) {
		if (read(STDIN_FILENO, &line[i], 1) != 1)
			return false;
		if (line[i] == '\n') {
			line[i] = '\0';
			return true;
		}
	}
	errx(FAILURE, "a line is too long");
}

/* Prints the thread's id, then runs one line of input. False at the end of input or at the line "leave". */
static bool obey_line(void) {
	char line[LINE_SIZE], *words[LINE_SIZE / 2], *position;
	int length = snprintf(line, sizeof line, "%d\n", gettid());
	check(write(STDOUT_FILENO, line, (size_t)length) == length, "write");
	if (!read_line(line) || strcmp(line, "leave") == 0)
		return false;

	size_t n_words = 0;
	for (char *word = strtok_r(line, " ", &position); word; word = strtok_r(NULL, " ", &position))
		words[n_words++] = word;
	size_t n_before = n_background;
	run((struct script){words, words + n_words});
	if (n_background > n_before)
		errx(FAILURE, "a background thread must not outlive its line of input");
	return true;
}

static void step_wait(struct script *script) {
	(void)script;
	obey_line();
}

static void step_serve(struct script *script) {
	(void)script;
	while (obey_line())
		continue;
}

static void step_cpu(struct script *script) {
	cpu_set_t cpus;
	size_t cpu = (size_t)take_number(script);
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	check(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "sched_setaffinity");
}

static void step_print(struct script *script) {
	dprintf(STDOUT_FILENO, "%s\n", take_word(script));
}

static void step_name(struct script *script) {
	check(prctl(PR_SET_NAME, take_word(script)) == 0, "prctl");
}

static void step_become(struct script *script) {
	uid_t id = (uid_t)take_number(script);
	/* The bare calls change only this thread. */
	check(syscall(SYS_setresgid, id, id, id) == 0 && syscall(SYS_setresuid, id, id, id) == 0, "setresuid");
	check(prctl(PR_SET_DUMPABLE, 1) == 0, "prctl");
}

static void step_undumpable(struct script *script) {
	(void)script;
	check(prctl(PR_SET_DUMPABLE, 0) == 0, "prctl");
}

static void step_exit(struct script *script) {
	_exit((int)take_number(script));
}

static void step_exit_thread(struct script *script) {
	(void)script;
	syscall(SYS_exit, 0);
}

static void step_signal(struct script *script) {
	int number = (int)take_number(script);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	signal(number, SIG_DFL);
	raise(number);
}

static void step_exec(struct script *script) {
	char *arguments[LINE_SIZE / 2] = {take_word(script)};
	for (size_t i = 1; script->next < script->end && i < LINE_SIZE / 2 - 1; i++)
		arguments[i] = take_word(script);
	execvp(arguments[0], arguments);
	check(false, arguments[0]);
}

static void step_connect(struct script *script) {
	int fd = (int)take_number(script);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "%s", take_word(script));
	check(connect(fd, (struct sockaddr *)&address, sizeof address) == 0, address.sun_path);
	close(fd);
}

static void step_deny_perf(struct script *script) {
	(void)script;
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {sizeof filter / sizeof filter[0], filter};
	check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "prctl");
	check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "seccomp");
}

static void step_try_bpf(struct script *script) {
	(void)script;
	union bpf_attr attr;
	memset(&attr, 0, sizeof attr);
	attr.map_type = BPF_MAP_TYPE_PERF_EVENT_ARRAY;
	attr.key_size = attr.value_size = attr.max_entries = 4;
	long fd = syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof attr);
	check(fd >= 0, "bpf");
	close((int)fd);
}

static void step_try_perf(struct script *script) {
	struct perf_event_attr attr = {.size = sizeof attr, .exclude_kernel = 1, .exclude_hv = 1};
	attr.type = (unsigned)take_number(script);
	attr.config = (unsigned long long)take_number(script);
	long fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	check(fd >= 0, "perf_event_open");
	close((int)fd);
}

static const struct {
	const char *name;
	void (*run)(struct script *script);
} steps[] = {
	{"background", step_background},
	{"become", step_become},
	{"connect", step_connect},
	{"cpu", step_cpu},
	{"deny-perf", step_deny_perf},
	{"exec", step_exec},
	{"exit", step_exit},
	{"exit-thread", step_exit_thread},
	{"fork-as", step_fork_as},
	{"forks", step_forks},
	{"join", step_join},
	{"loop", step_loop},
	{"name", step_name},
	{"orphan", step_orphan},
	{"pages", step_pages},
	{"print", step_print},
	{"repeat", step_repeat},
	{"serve", step_serve},
	{"signal", step_signal},
	{"sleep", step_sleep},
	{"spin", step_spin},
	{"threads", step_threads},
	{"try-bpf", step_try_bpf},
	{"try-perf", step_try_perf},
	{"undumpable", step_undumpable},
	{"wait", step_wait},
};

static void run(struct script script) {
	while (script.next < script.end) {
		const char *name = take_word(&script);
		size_t i = 0;
		while (strcmp(steps[i].name, name) != 0)
			if (++i == sizeof steps / sizeof steps[0])
				errx(FAILURE, "there is no step '%s'", name);
		steps[i].run(&script);
	}
}

int main(int argc, char **argv) {
	run((struct script){argv + 1, argv + argc});
	return 0;
}
