/* cpcctl: the options that all subcommands share, and the table of subcommands. */
#include <fcntl.h>
#include <getopt.h>
#include <string.h>

#include "build_config.h"
#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/output.h"
#include "client/cpcctl/subcommands.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} subcommands[] = {
	{"stat", stat_main, "count events for a command, tasks, cgroups or CPUs"},
	{"why", why_main, "show where the time goes, and what to run next"},
	{"compare", compare_main, "compare commands or saved runs, and gate on the change"},
	{"exec", exec_main, "run a program whose perf_event_open calls go to the daemon"},
	{"list", list_main, "list the events and metrics, and which of them you can count"},
	{"info", info_main, "show the back end, the PMUs, your grants, and what is unavailable"},
	{"status", status_main, "show who holds which counter, and with what coverage"},
	{"top", top_main, "show a live table by process, thread or cgroup"},
	{"tables", tables_main, "install the vendors' event tables"},
	{"encode", encode_main, "print the register values of events; needs no daemon"},
	{"cputrack", cputrack_main, "count for each thread of a process, as the illumos tool does"},
	{"cpustat", cpustat_main, "count for each CPU, as the illumos tool does"},
};

static void print_help(FILE *file) {
	fputs("Usage: cpcctl [--socket PATH | --standalone] COMMAND [ARGUMENTS]\n"
	      "\n"
	      "Count CPU events through the cpcd daemon.\n"
	      "\n"
	      "Commands:\n",
	      file);
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		fprintf(file, "  %-10s%s\n", subcommands[i].name, subcommands[i].summary);
	fputs("\n"
	      "Options:\n"
	      "      --socket PATH  the daemon's socket (default: $CPCD_SOCKET, or " CPCD_DEFAULT_SOCKET ")\n"
	      "      --standalone   start a private daemon, with your own privileges\n"
	      "  -V, --version      print the version\n"
	      "  -h, --help         print this help; every command has its own\n"
	      "\n"
	      "Examples:\n"
	      "  cpcctl stat -- make\n"
	      "  cpcctl list cache\n"
	      "  sudo cpcctl --standalone stat -a -I 1000\n",
	      file);
}

/* Keeps our descriptors off the numbers of closed standard ones. Writes still fail, and a command sees no change. */
static void fill_standard_descriptors(void) {
	int fd;
	do
		fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close_fd(&fd);
}

static int run_subcommand(int argc, char **argv) {
	char *help[] = {argv[1], "--help", NULL};
	if (strcmp(argv[0], "help") == 0) {
		if (argc == 1) {
			print_help(stdout);
			return EXIT_SUCCESS;
		}
		argc = 2;
		argv = help;
	}
	optind = 0;
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		if (strcmp(argv[0], subcommands[i].name) == 0)
			return subcommands[i].run(argc, argv);
	return fail(EXIT_OWN_FAILURE, "'%s' is not a command; 'cpcctl --help' lists them", argv[0]);
}

static int run(int argc, char **argv) {
	enum {
		SOCKET = 0x100,
		STANDALONE
	};
	static const struct option options[] = {
		{"socket", required_argument, NULL, SOCKET},
		{"standalone", no_argument, NULL, STANDALONE},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	const char *socket_path = NULL;
	bool standalone = false;
	for (int option; (option = getopt_long(argc, argv, "+:Vh", options, NULL)) != -1;) {
		switch (option) {
		case SOCKET:
			socket_path = optarg;
			break;
		case STANDALONE:
			standalone = true;
			break;
		case 'V':
			puts("cpcctl " CPCD_VERSION);
			return EXIT_SUCCESS;
		case 'h':
			print_help(stdout);
			return EXIT_SUCCESS;
		default:
			complain_of_option(NULL, option, argv);
			return EXIT_OWN_FAILURE;
		}
	}
	if (socket_path && standalone)
		return fail(EXIT_OWN_FAILURE, "--standalone uses no socket; give it or --socket, not both");
	if (optind == argc) {
		print_help(stderr);
		return EXIT_OWN_FAILURE;
	}
	connection_choose(socket_path, standalone);
	return run_subcommand(argc - optind, argv + optind);
}

int main(int argc, char **argv) {
	fill_standard_descriptors();
	argv[0] = program_invocation_short_name;
	bool through_link = argc && (strcmp(argv[0], "cputrack") == 0 || strcmp(argv[0], "cpustat") == 0);
	int status = through_link ? run_subcommand(argc, argv) : run(argc, argv);
	struct output standard = {.file = stdout, .name = "standard output"};
	return output_flush(&standard) < 0 && status == EXIT_SUCCESS ? EXIT_FAILURE : status;
}
