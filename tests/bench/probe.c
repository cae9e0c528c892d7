#include "tests/bench/probe.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

long must(long result, const char *what) {
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

int number(const char *text) {
	char *end;
	long value = strtol(text, &end, 0);
	if (end == text || *end)
		errx(EXIT_FAILURE, "'%s' is not a number", text);
	return (int)value;
}

void pin_to(int cpu) {
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET((size_t)cpu, &cpus);
	must(sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
}

pid_t start_child(const char *cgroup) {
	int fd = cgroup ? (int)must(open(cgroup, O_RDONLY | O_DIRECTORY), cgroup) : -1;
	struct clone_args how = {.exit_signal = SIGCHLD};
	if (cgroup) {
		how.flags = CLONE_INTO_CGROUP;
		how.cgroup = (unsigned)fd;
	}
	pid_t pid = (pid_t)must(syscall(SYS_clone3, &how, sizeof(how)), "clone3");
	close_fd(&fd);
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

void end_child(pid_t pid) {
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

static const struct command {
	const char *name;
	int n_required;
	void (*run)(char **arguments);
	const char *usage;
} commands[] = {
	{"direct", 1, race_direct, "ROUNDS"},
	{"replies", 3, race_replies, "ROUNDS DAEMON_CPU COUNTED_CPU|-1"},
	{"lifetimes", 2, race_lifetimes, "ROUNDS DAEMON_CPU"},
	{"samples", 5, race_samples, "ROUNDS (SOCKET CLIENTS CPUS|all|thread EVENTS)..."},
	{"binds", 5, race_binds, "ROUNDS (SOCKET CLIENTS CPUS|all|thread|/CGROUP EVENTS)..."},
	{"paced", 5, time_paced_samples, "SAMPLES SOCKET CLIENTS CPUS|all|thread EVENTS"},
	{"bystander", 4, time_bystander, "SOCKET CLIENTS CPUS|all|thread EVENTS"},
	{"pics", 3, time_pic_reads, "ROUNDS STEPS nothing|grouped|ungrouped|fetched|floor|papi"},
	{"switches", 3, time_switches, "ROUNDS CGROUP CGROUP"},
	{"device", 4, time_device_reads, "TICKS READS FILE REGISTER"},
	{"tenants", 1, keep_tenants, "CGROUP..."},
};

int main(int argc, char **argv) {
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[1], commands[i].name) && argc - 2 >= commands[i].n_required) {
			commands[i].run(argv + 2);
			return EXIT_SUCCESS;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stderr, "usage: probe %s %s\n", commands[i].name, commands[i].usage);
	return 2;
}
