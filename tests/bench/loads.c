/* Work that does not involve libcpcd: what the daemon is to count, and what its devices cost. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

#include "tests/bench/probe.h"
#include "tests/bench/race.h"

#define EXCHANGES_PER_ROUND 100

static void pass_byte(int from_fd, int to_fd) {
	char byte;
	if (read(from_fd, &byte, 1) != 1 || write(to_fd, &byte, 1) != 1)
		errx(EXIT_FAILURE, "the other side has ended");
}

static double time_passes(int from_fd, int to_fd) {
	uint64_t start_ns = monotonic_ns();
	for (int i = 0; i < EXCHANGES_PER_ROUND; i++)
		pass_byte(from_fd, to_fd);
	return (double)(monotonic_ns() - start_ns) / EXCHANGES_PER_ROUND;
}

/*
 * Two processes, each in its own cgroup, pass a byte to and fro on the caller's one CPU. In between, one passes a byte
 * to itself, which takes no switch and so shows how fast the CPU is at the moment.
 */
void time_switches(char **arguments) {
	int n_rounds = number(arguments[0]), there[2], back[2], own[2], status;
	must(pipe(there) | pipe(back) | pipe(own), "pipe");
	must(write(back[1], "", 1) | write(own[1], "", 1), "write");
	pid_t echo = start_child(arguments[1]);
	if (!echo)
		for (;;)
			pass_byte(there[0], back[1]);
	pid_t timer = start_child(arguments[2]);
	if (!timer) {
		double *times_ns = new_times(n_rounds), *paces_ns = new_times(n_rounds);
		for (int round = 0; round < n_rounds; round++) {
			times_ns[round] = time_passes(back[0], there[1]) / 2;
			paces_ns[round] = time_passes(own[0], own[1]);
		}
		print_times("switch", times_ns, n_rounds);
		print_times("pace", paces_ns, n_rounds);
		_exit(EXIT_SUCCESS);
	}
	must(waitpid(timer, &status, 0), "waitpid");
	end_child(echo);
	if (status)
		errx(EXIT_FAILURE, "the timing process failed");
}

/* A tick with nothing in it but a sleep and reads: the time that passes in the reads, and the CPU time of each part. */
void time_device_reads(char **arguments) {
	int n_ticks = number(arguments[0]), n_reads = number(arguments[1]), address = number(arguments[3]);
	int fd = (int)must(open(arguments[2], O_RDONLY), arguments[2]);
	double *reads_ns = new_times(n_ticks), *reads_cpu_ns = new_times(n_ticks), *sleep_cpu_ns = new_times(n_ticks);
	for (int tick = 0; tick < n_ticks; tick++) {
		uint64_t value, asleep_cpu_ns = thread_cpu_ns();
		usleep(1000);
		uint64_t awake_cpu_ns = thread_cpu_ns(), start_ns = monotonic_ns();
		for (int i = 0; i < n_reads; i++)
			must(pread(fd, &value, sizeof(value), (uint32_t)address), arguments[2]);
		reads_ns[tick] = (double)(monotonic_ns() - start_ns);
		reads_cpu_ns[tick] = (double)(thread_cpu_ns() - awake_cpu_ns);
		sleep_cpu_ns[tick] = (double)(awake_cpu_ns - asleep_cpu_ns);
	}
	print_times("reads", reads_ns, n_ticks);
	print_times("reads-cpu", reads_cpu_ns, n_ticks);
	print_times("sleep-cpu", sleep_cpu_ns, n_ticks);
	free(reads_ns);
	free(reads_cpu_ns);
	free(sleep_cpu_ns);
	close(fd);
}

/* A process in each cgroup wakes once a second, until standard input ends. An empty line says that all have started. */
void keep_tenants(char **arguments) {
	for (; *arguments; arguments++)
		if (!start_child(*arguments))
			for (;;)
				sleep(1);
	puts("");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
}
