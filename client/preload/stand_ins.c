/* The functions of libc that the library stands in for. Each goes on to the next of its name, unless it concerns us. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "client/preload/counters.h"

#define PARANOIA_PATH "/proc/sys/kernel/perf_event_paranoid"

/* The C name is another, since libc's headers redirect some of these names and make others inline. */
#define STANDS_IN_FOR(name) __asm__(#name) __attribute__((visibility("default")))

#define FUNCTIONS(X)                                                                                                   \
	X(syscall)                                                                                                         \
	X(prctl) X(close) X(closefrom) X(dup2) X(dup3) X(open) X(open64) X(openat) X(openat64) X(fopen) X(fopen64)

enum function {
#define AS_CONSTANT(name) NEXT_##name,
	FUNCTIONS(AS_CONSTANT) N_FUNCTIONS
};

typedef void any_fn(void);

/* Another library's constructor may call before ours has run. */
static any_fn *next(enum function function) {
#define AS_TEXT(name) #name,
	static const char names[][16] = {FUNCTIONS(AS_TEXT)};
	static any_fn *_Atomic found[N_FUNCTIONS];
	any_fn *address = atomic_load_explicit(&found[function], memory_order_relaxed);
	if (!address)
		found[function] = address = (any_fn *)dlsym(RTLD_NEXT, names[function]);
	return address;
}

#define NEXT(name) ((__typeof__(name) *)next(NEXT_##name))

/* ---- Closing. A program that closes what it does not know leaves the link's socket open. */

int our_close(int fd) STANDS_IN_FOR(close);
int our_close(int fd) {
	if (counters_before_close((unsigned)fd, (unsigned)fd) >= 0)
		return 0;
	int r = NEXT(close)(fd);
	counters_after_close((unsigned)fd, (unsigned)fd);
	return r;
}

int our_close_range(unsigned first, unsigned last, int flags) STANDS_IN_FOR(close_range);
int our_close_range(unsigned first, unsigned last, int flags) {
	int kept = counters_before_close(first, last);
	long r = 0;
	if (kept < 0 || (unsigned)kept > first)
		r = NEXT(syscall)(SYS_close_range, first, kept < 0 ? last : (unsigned)kept - 1, flags);
	if (r == 0 && kept >= 0 && (unsigned)kept < last)
		r = NEXT(syscall)(SYS_close_range, kept + 1, last, flags);
	counters_after_close(first, last);
	return (int)r;
}

void our_closefrom(int first) STANDS_IN_FOR(closefrom);
void our_closefrom(int first) {
	first = first < 0 ? 0 : first;
	int kept = counters_before_close((unsigned)first, UINT_MAX);
	for (int fd = first; fd < kept; fd++)
		NEXT(close)(fd);
	((void (*)(int))next(NEXT_closefrom))(kept < 0 ? first : kept + 1);
	counters_after_close((unsigned)first, UINT_MAX);
}

static void make_way(int fd) {
	if (counters_before_close((unsigned)fd, (unsigned)fd) >= 0)
		counters_move_link();
}

int our_dup2(int fd, int new_fd) STANDS_IN_FOR(dup2);
int our_dup2(int fd, int new_fd) {
	make_way(new_fd);
	int r = NEXT(dup2)(fd, new_fd);
	counters_after_close((unsigned)new_fd, (unsigned)new_fd);
	return r;
}

int our_dup3(int fd, int new_fd, int flags) STANDS_IN_FOR(dup3);
int our_dup3(int fd, int new_fd, int flags) {
	make_way(new_fd);
	int r = NEXT(dup3)(fd, new_fd, flags);
	counters_after_close((unsigned)new_fd, (unsigned)new_fd);
	return r;
}

/* ---- The system calls. Like libc's, these take every argument that there can be, whether or not it was given. */

int our_prctl(int option, long a, long b, long c, long d) STANDS_IN_FOR(prctl);
int our_prctl(int option, long a, long b, long c, long d) {
	if (option == PR_TASK_PERF_EVENTS_ENABLE || option == PR_TASK_PERF_EVENTS_DISABLE)
		counters_switch_own(option == PR_TASK_PERF_EVENTS_ENABLE);
	return NEXT(prctl)(option, a, b, c, d);
}

/* Apart, so that syscall() leaves no frame of ours on the stack for a call such as vfork to return through twice. */
__attribute__((noinline)) static long open_counter(long attr, long pid, long cpu, long group_fd, long flags) {
	// NOLINTNEXTLINE(performance-no-int-to-ptr): that is how syscall() takes a pointer
	return counters_open(&(struct arguments){(void *)attr, (pid_t)pid, (int)cpu, (int)group_fd, (unsigned long)flags});
}

long our_syscall(long number, long a, long b, long c, long d, long e, long f) STANDS_IN_FOR(syscall);
long our_syscall(long number, long a, long b, long c, long d, long e, long f) {
	switch (number) {
	case SYS_perf_event_open:
		return open_counter(a, b, c, d, e);
	case SYS_close:
		return our_close((int)a);
	case SYS_close_range:
		return our_close_range((unsigned)a, (unsigned)b, (int)c);
	case SYS_prctl:
		return our_prctl((int)a, b, c, d, e);
	default:
		return NEXT(syscall)(number, a, b, c, d, e, f);
	}
}

/* ---- kernel.perf_event_paranoid, by which programs decide what to ask for, or give up. */

/* A file with the level that the grants amount to; -1 if the real file is to be opened. */
static int open_paranoia(const char *path, int flags) {
	if (!path || (flags & (O_ACCMODE | O_PATH | O_DIRECTORY)) != O_RDONLY || strcmp(path, PARANOIA_PATH) != 0)
		return -1;
	int level = counters_paranoia();
	int fd = level < 0 ? -1 : memfd_create("perf_event_paranoid", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
	if (fd >= 0 && pwrite(fd, (char[]){(char)('0' + level), '\n'}, 2, 0) != 2)
		close_fd(&fd);
	return fd;
}

static int open_with(enum function function, const char *path, int flags, mode_t mode) {
	int fd = open_paranoia(path, flags);
	return fd >= 0 ? fd : ((__typeof__(open) *)next(function))(path, flags, mode);
}

static int openat_with(enum function function, int dir_fd, const char *path, int flags, mode_t mode) {
	int fd = open_paranoia(path, flags);
	return fd >= 0 ? fd : ((__typeof__(openat) *)next(function))(dir_fd, path, flags, mode);
}

static FILE *fopen_with(enum function function, const char *path, const char *mode) {
	int fd = mode[0] == 'r' && !strchr(mode, '+') ? open_paranoia(path, strchr(mode, 'e') ? O_CLOEXEC : 0) : -1;
	FILE *file = fd >= 0 ? fdopen(fd, "r") : NULL;
	if (file)
		return file;
	close_fd(&fd);
	return ((__typeof__(fopen) *)next(function))(path, mode);
}

int our_open(const char *path, int flags, mode_t mode) STANDS_IN_FOR(open);
int our_open(const char *path, int flags, mode_t mode) {
	return open_with(NEXT_open, path, flags, mode);
}

int our_open64(const char *path, int flags, mode_t mode) STANDS_IN_FOR(open64);
int our_open64(const char *path, int flags, mode_t mode) {
	return open_with(NEXT_open64, path, flags, mode);
}

int our_openat(int dir_fd, const char *path, int flags, mode_t mode) STANDS_IN_FOR(openat);
int our_openat(int dir_fd, const char *path, int flags, mode_t mode) {
	return openat_with(NEXT_openat, dir_fd, path, flags, mode);
}

int our_openat64(int dir_fd, const char *path, int flags, mode_t mode) STANDS_IN_FOR(openat64);
int our_openat64(int dir_fd, const char *path, int flags, mode_t mode) {
	return openat_with(NEXT_openat64, dir_fd, path, flags, mode);
}

FILE *our_fopen(const char *path, const char *mode) STANDS_IN_FOR(fopen);
FILE *our_fopen(const char *path, const char *mode) {
	return fopen_with(NEXT_fopen, path, mode);
}

FILE *our_fopen64(const char *path, const char *mode) STANDS_IN_FOR(fopen64);
FILE *our_fopen64(const char *path, const char *mode) {
	return fopen_with(NEXT_fopen64, path, mode);
}

/* ---- The start and the end */

/* A program that was built with AddressSanitizer would refuse to start behind another library. */
const char *our_asan_options(void) STANDS_IN_FOR(__asan_default_options);
const char *our_asan_options(void) {
	return "verify_asan_link_order=0";
}

/* Takes this library off the list, in place. */
static void leave_preload_list(void) {
	char *list = getenv("LD_PRELOAD");
	for (char *name; list && (name = strstr(list, PRELOAD_NAME));) {
		char *start = name, *end = name + strcspn(name, ": ");
		while (start > list && !strchr(": ", start[-1]))
			start--;
		end += strspn(end, ": ");
		memmove(start, end, strlen(end) + 1);
	}
	if (list && !*list)
		unsetenv("LD_PRELOAD");
}

/* glibc gives a constructor the program's arguments. */
__attribute__((constructor)) static void start(int argc, char **argv) {
	/* dlsym() is not for a signal handler, or a child of vfork(). */
	for (enum function function = 0; function < N_FUNCTIONS; function++)
		next(function);
	counters_init();
	/* Else the command that it measures would be charged for loading this library. */
	bool is_perf =
		!strcmp(program_invocation_short_name, "perf") || !strncmp(program_invocation_short_name, "perf_", 5);
	if (is_perf && argc > 1 && !strcmp(argv[1], "stat"))
		leave_preload_list();
}

__attribute__((destructor)) static void finish(void) {
	counters_finish();
}
