/*
 * jobs COUNT GAP_MS LIFE_MS NAP_MS DIRECTORY...
 *
 * Starts a job each GAP_MS. A job makes the cgroups, with its number in place of @@@@@@@@, and runs a process in the
 * last one. That touches 100 pages and its number modulo 100 more, and then wakes each NAP_MS until its life is over.
 * The job removes the cgroups, and prints its number and the minor faults that the kernel has booked to the process.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "proto/util/support.h"

#define PLACE "@@@@@@@@"

static void sleep_until(uint64_t time_ns) {
	struct timespec time = timespec_of(time_ns);
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static void work(unsigned number, uint64_t life_ns, uint64_t nap_ns) {
	uint64_t start_ns = monotonic_ns();
	size_t page = (size_t)getpagesize(), size = (100 + number % 100) * page;
	volatile char *memory = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise((void *)memory, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += page)
		memory[at] = 1;
	munmap((void *)memory, size);
	for (uint64_t age_ns = nap_ns; age_ns <= life_ns; age_ns += nap_ns)
		sleep_until(start_ns + age_ns);
}

static void run_job(unsigned number, uint64_t life_ns, uint64_t nap_ns, char **directories, int n_directories) {
	char digits[16];
	snprintf(digits, sizeof(digits), "%08u", number);
	for (int i = 0; i < n_directories; i++) {
		for (char *place; (place = strstr(directories[i], PLACE));)
			memcpy(place, digits, sizeof(PLACE) - 1);
		if (mkdir(directories[i], 0755) < 0)
			err(EXIT_FAILURE, "%s", directories[i]);
	}
	struct clone_args how = {.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD};
	how.cgroup = (unsigned)open(directories[n_directories - 1], O_RDONLY | O_DIRECTORY);
	pid_t pid = (pid_t)syscall(SYS_clone3, &how, sizeof(how));
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		work(number, life_ns, nap_ns);
		_exit(EXIT_SUCCESS);
	}
	struct rusage usage;
	if (pid < 0 || wait4(pid, NULL, 0, &usage) < 0)
		err(EXIT_FAILURE, "job %u", number);
	while (n_directories--)
		if (rmdir(directories[n_directories]) < 0)
			err(EXIT_FAILURE, "%s", directories[n_directories]);
	dprintf(STDOUT_FILENO, "%u %ld\n", number, usage.ru_minflt);
}

int main(int argc, char **argv) {
	uint64_t numbers[4];
	for (int i = 0; i < 4; i++)
		if (argc < 6 || parse_u64(argv[i + 1], &numbers[i]) < 0)
			errx(EXIT_USAGE, "usage: jobs COUNT GAP_MS LIFE_MS NAP_MS DIRECTORY...");
	signal(SIGCHLD, SIG_IGN);
	uint64_t start_ns = monotonic_ns();
	for (unsigned number = 0; number < numbers[0]; number++) {
		sleep_until(start_ns + number * numbers[1] * NS_PER_MS);
		if (!fork()) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			signal(SIGCHLD, SIG_DFL);
			run_job(number, numbers[2] * NS_PER_MS, numbers[3] * NS_PER_MS, argv + 5, argc - 5);
			_exit(EXIT_SUCCESS);
		}
	}
	/* With SIGCHLD ignored, this waits for all. */
	wait(NULL);
	return EXIT_SUCCESS;
}
