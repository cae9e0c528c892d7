/* Mounts the model on a directory, takes commands until its standard input ends, then removes the directory. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>

#include "tests/model/control.h"
#include "tests/model/filesystem.h"
#include "tests/model/model.h"

#define USAGE                                                                                                          \
	"usage: register-model [--cpus LIST] [--efficient-cpus LIST] [--width BITS] [--cpus-per-l3 N]\n"                   \
	"       [--cpus-per-package N] [--virtual] PROCESSOR EMPTY-DIRECTORY"

static void parse_cpus(const char *text, struct cpu_list *out) {
	if (cpu_list_parse(text, out) < 0)
		errx(EXIT_FAILURE, "'%s' is not a list of CPUs, such as 0-3,8", text);
}

static unsigned parse_number(const char *text, unsigned lowest, unsigned highest) {
	uint64_t number;
	if (parse_u64(text, &number) < 0 || number < lowest || number > highest)
		errx(EXIT_FAILURE, "'%s' is not a number from %u to %u", text, lowest, highest);
	return (unsigned)number;
}

/* Gives the directory. */
static const char *build_machine(int argc, char **argv) {
	static const struct option options[] = {
		{"cpus", required_argument, NULL, 'c'},
		{"efficient-cpus", required_argument, NULL, 'e'},
		{"width", required_argument, NULL, 'w'},
		{"cpus-per-l3", required_argument, NULL, 'l'},
		{"cpus-per-package", required_argument, NULL, 'p'},
		{"virtual", no_argument, NULL, 'v'},
		{0},
	};
	struct cpu_list cpus = {0}, efficient_cpus = {0};
	machine.cpus_per_l3 = 8;
	machine.cpus_per_package = 64;
	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (option == 'c')
			parse_cpus(optarg, &cpus);
		else if (option == 'e')
			parse_cpus(optarg, &efficient_cpus);
		else if (option == 'w')
			machine.width = parse_number(optarg, 32, 63);
		else if (option == 'l')
			machine.cpus_per_l3 = parse_number(optarg, 1, 128);
		else if (option == 'p')
			machine.cpus_per_package = parse_number(optarg, 1, 128);
		else if (option == 'v')
			machine.is_virtual = true;
		else
			errx(EXIT_FAILURE, USAGE);
	}
	if (argc - optind != 2)
		errx(EXIT_FAILURE, USAGE);
	if (count_bits(machine.cpus_per_l3) != 1 || count_bits(machine.cpus_per_package) != 1)
		errx(EXIT_FAILURE, "the size of a domain must be a power of two");
	machine.cpus_per_l3 = (unsigned)min_u64(machine.cpus_per_l3, machine.cpus_per_package);
	machine.processor = processor_find(argv[optind]);
	if (!machine.processor)
		errx(EXIT_FAILURE, "there is no model of '%s'; see tests/model/README.md", argv[optind]);
	if (machine.width && machine.processor->layout != &intel_layout)
		errx(EXIT_FAILURE, "only Intel's architectural counters can tell their width; use skylake");
	if (!machine.width)
		machine.width = machine.processor->width;
	if (!cpu_list_count(&cpus) && cpu_list_of_host("online", &cpus) < 0)
		errx(EXIT_FAILURE, "cannot tell this machine's CPUs; give --cpus");

	machine.start_ns = monotonic_ns();
	FOR_EACH_CPU (cpu, &cpus)
		if (machine_add_cpu(cpu, cpu_list_has(&efficient_cpus, cpu)) < 0)
			errx(EXIT_FAILURE, "out of memory");
	return argv[optind + 1];
}

/* False at the end of the input. */
static bool read_commands(void) {
	static char text[512];
	static size_t used;
	ssize_t size = read(STDIN_FILENO, text + used, sizeof(text) - used);
	if (size <= 0)
		return false;
	used += (size_t)size;
	for (char *end; (end = memchr(text, '\n', used));) {
		*end++ = '\0';
		control_execute(text);
		used -= (size_t)(end - text);
		memmove(text, end, used);
	}
	return true;
}

static void serve(int filesystem_fd, int signal_fd) {
	struct pollfd fds[] = {{filesystem_fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}, {signal_fd, POLLIN, 0}};
	for (;;) {
		uint64_t due_ns = filesystem_answer_due();
		uint64_t wait_ns = due_ns - min_u64(due_ns, monotonic_ns());
		struct timespec timeout = timespec_of(wait_ns);
		if (ppoll(fds, ARRAY_SIZE(fds), due_ns == UINT64_MAX ? NULL : &timeout, NULL) < 0 && errno != EINTR)
			return;
		if ((fds[0].revents && !filesystem_serve()) || (fds[1].revents && !read_commands()) || fds[2].revents)
			return;
	}
}

static int open_stop_signals(void) {
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

int main(int argc, char **argv) {
	const char *directory = build_machine(argc, argv);
	int signal_fd = open_stop_signals();
	int filesystem_fd = filesystem_mount(directory);
	if (filesystem_fd >= 0) {
		serve(filesystem_fd, signal_fd);
		filesystem_unmount();
	}
	rmdir(directory);
	machine_clear();
	return filesystem_fd < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
