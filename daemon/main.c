#include <getopt.h>
#include <limits.h>
#include <malloc.h>

#include "build_config.h"
#include "daemon/log.h"
#include "daemon/service.h"
#include "proto/util/arena.h"

#define DEFAULT_CONFIG CPCD_CONFIG_DIR "/cpcd.conf"

enum flag {
	FLAG_CONFIG = 'c',
	FLAG_CHECK = 'k',
	FLAG_PRIVATE = 'p',
	FLAG_HELP = 'h',
	FLAG_VERSION = 'V',
	FLAG_KEY = 256
};

static const char help[] = "Usage: cpcd [OPTION]...\n"
						   "Serve the CPU's performance counters to local users. Runs in the foreground.\n"
						   "\n"
						   "  --config FILE          the configuration (" DEFAULT_CONFIG ")\n"
						   "  --check-config         check it, print what it comes to, and exit\n"
						   "  --private FD           serve one connected socket, as for 'cpcctl --standalone'\n"
						   "  --help, --version\n"
						   "\n"
						   "Each key of [daemon] is also a flag, which overrides the file:\n"
						   "  --socket PATH          where clients connect (" CPCD_DEFAULT_SOCKET ")\n"
						   "  --state-dir DIR        where the msr back end records its PICs (/run/cpcd)\n"
						   "  --backend NAME         auto, perf or msr (auto)\n"
						   "  --device-root DIR      holds N/msr and N/cpuid (/dev/cpu)\n"
						   "  --event-tables DIR     a pmu-events or perfmon tree; may be absent\n"
						   "  --reserve N[@CPUS]     PICs that msr leaves free on each CPU, or on these (0)\n"
						   "  --max-connections N, --max-bindings N, --max-requests N,\n"
						   "  --max-descriptors N, --max-buffered-bytes N\n"
						   "                         what one uid may hold\n"
						   "\n"
						   "Examples:\n"
						   "  cpcd --check-config\n"
						   "  cpcd --backend msr --reserve 1\n"
						   "\n"
						   "SIGHUP reloads the grants and quotas. See cpcd(8) and cpcd.conf(5).\n";

static int check_config(const struct config_source *source, struct refusal *refusal) {
	struct config config;
	int r = config_load(source, &config, refusal);
	if (r == 0)
		config_print(&config, stdout);
	config_clear(&config);
	return r;
}

static int usage_error(const char *problem) {
	if (problem)
		log_message(LOG_ERR, "%s", problem);
	fputs("Try 'cpcd --help'.\n", stderr);
	return EXIT_USAGE;
}

int main(int argc, char **argv) {
	struct option options[N_KEYS + 6] = {
		[N_KEYS] = {"config", required_argument, NULL, FLAG_CONFIG},
		{"check-config", no_argument, NULL, FLAG_CHECK},
		{"private", required_argument, NULL, FLAG_PRIVATE},
		{"help", no_argument, NULL, FLAG_HELP},
		{"version", no_argument, NULL, FLAG_VERSION},
	};
	for (enum config_key key = 0; key < N_KEYS; key++)
		options[key] = (struct option){config_key_name(key), required_argument, NULL, FLAG_KEY + (int)key};

	struct config_source source = {.path = DEFAULT_CONFIG, .may_be_absent = true};
	bool only_check = false;
	int private_fd = -1;
	uint64_t number;
	log_open();
	for (int flag; (flag = getopt_long(argc, argv, "h", options, NULL)) >= 0;) {
		switch (flag) {
		case FLAG_CONFIG:
			source.path = optarg;
			source.may_be_absent = false;
			break;
		case FLAG_CHECK:
			only_check = true;
			break;
		case FLAG_PRIVATE:
			if (parse_u64(optarg, &number) < 0 || number > INT_MAX)
				return usage_error("--private takes the number of a connected socket");
			private_fd = (int)number;
			break;
		case FLAG_HELP:
			fputs(help, stdout);
			return EXIT_SUCCESS;
		case FLAG_VERSION:
			puts("cpcd " CPCD_VERSION);
			return EXIT_SUCCESS;
		default:
			if (flag < FLAG_KEY)
				return usage_error(NULL);
			source.flags[flag - FLAG_KEY] = optarg;
		}
	}
	if (optind < argc)
		return usage_error("cpcd takes no arguments but flags; name a configuration with --config");
	if (private_fd >= 0)
		source.path = NULL;

	/* There can be a thread for each CPU, and each would otherwise get a heap of its own. */
	mallopt(M_ARENA_MAX, 2);
	/* Left to itself, malloc() raises this whenever a mapped block is freed, and then keeps such blocks. */
	mallopt(M_MMAP_THRESHOLD, ARENA_MAPPED_SIZE);
	struct refusal refusal;
	int r = only_check ? check_config(&source, &refusal) : service_run(&source, private_fd, &refusal);
	if (r < 0)
		log_message(LOG_ERR, "%s", refusal.text);
	log_flush();
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
