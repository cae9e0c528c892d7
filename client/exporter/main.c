/* cpcd-exporter: an unprivileged client of cpcd that serves its counts to Prometheus. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "build_config.h"
#include "client/exporter/log.h"
#include "client/exporter/server.h"

#define DEFAULT_CONFIG CPCD_CONFIG_DIR "/exporter.conf"

enum {
	OPTION_SETTING = 256,
	OPTION_CONFIG,
	OPTION_CHECK_CONFIG,
};

static const struct option options[] = {
	{"socket", required_argument, NULL, OPTION_SETTING},
	{"listen", required_argument, NULL, OPTION_SETTING},
	{"events", required_argument, NULL, 'e'},
	{"cgroups", required_argument, NULL, OPTION_SETTING},
	{"cgroup-events", required_argument, NULL, OPTION_SETTING},
	{"max-series", required_argument, NULL, OPTION_SETTING},
	{"config", required_argument, NULL, OPTION_CONFIG},
	{"check-config", no_argument, NULL, OPTION_CHECK_CONFIG},
	{"help", no_argument, NULL, 'h'},
	{"version", no_argument, NULL, 'V'},
	{0},
};
static const char short_options[] = "e:hV";

static void print_help(void) {
	printf("Usage: cpcd-exporter [OPTION]...\n"
	       "Serve cpcd's per-CPU and per-cgroup counts to Prometheus, at /metrics.\n"
	       "\n"
	       "      --socket PATH           the daemon's socket (default: $CPCD_SOCKET, or " CPCD_DEFAULT_SOCKET ")\n"
	       "      --listen ADDRESS:PORT   where to serve (default: " DEFAULT_LISTEN ")\n"
	       "  -e, --events EVENTS         what to count, in perf's syntax; may be repeated\n"
	       "      --cgroups GLOB          also count these cgroups, each with its descendants; may be repeated\n"
	       "      --cgroup-events EVENTS  what to count for cgroups, if not the same events\n"
	       "      --max-series N          the most per-CPU and per-cgroup series (default: %d)\n"
	       "      --config FILE           read these settings from FILE (default: " DEFAULT_CONFIG ")\n"
	       "      --check-config          check the settings and exit\n"
	       "  -h, --help                  show this help\n"
	       "  -V, --version               show the version\n"
	       "\n"
	       "Examples:\n"
	       "  cpcd-exporter --cgroups '/system.slice/*'\n"
	       "  cpcd-exporter --listen 0.0.0.0:19109 -e '{cycles,instructions},page-faults'\n"
	       "\n"
	       "The user needs the grants cpus, kernel and any-task, which the group cpcd has. See cpcd-exporter(8).\n",
	       DEFAULT_MAX_SERIES);
}

static int add_events(struct settings *settings, const char *spec, bool is_first, struct refusal *refusal) {
	char *joined;
	if (asprintf(&joined, "%s%s%s", is_first ? "" : settings->events, is_first ? "" : ",", spec) < 0)
		return refuse_no_memory(refusal);
	int r = settings_set(settings, "events", joined, refusal);
	free(joined);
	return r;
}

/* The second pass over the arguments, once the file has been read. */
static int apply_flags(struct settings *settings, int argc, char **argv, struct refusal *refusal) {
	int r = 0, option, index, n_events = 0, n_globs = 0;
	optind = 0;
	while (r == 0 && (option = getopt_long(argc, argv, short_options, options, &index)) != -1) {
		if (option == 'e')
			r = add_events(settings, optarg, !n_events++, refusal);
		if (option != OPTION_SETTING)
			continue;
		if (!strcmp(options[index].name, "cgroups") && !n_globs++)
			settings_clear_globs(settings);
		r = settings_set(settings, options[index].name, optarg, refusal);
	}
	return r;
}

static int serve(const struct settings *settings, struct refusal *refusal) {
	struct collector collector;
	int r = collector_init(&collector, settings, refusal);
	if (r == 0)
		r = server_run(&collector, refusal);
	collector_finish(&collector);
	return r;
}

int main(int argc, char **argv) {
	const char *config = access(DEFAULT_CONFIG, F_OK) == 0 || errno != ENOENT ? DEFAULT_CONFIG : NULL;
	bool check_only = false;
	for (int option; (option = getopt_long(argc, argv, short_options, options, NULL)) != -1;) {
		switch (option) {
		case OPTION_CONFIG:
			config = optarg;
			break;
		case OPTION_CHECK_CONFIG:
			check_only = true;
			break;
		case 'h':
			print_help();
			return EXIT_SUCCESS;
		case 'V':
			puts("cpcd-exporter " CPCD_VERSION);
			return EXIT_SUCCESS;
		case '?':
			fputs("Try 'cpcd-exporter --help'.\n", stderr);
			return EXIT_USAGE;
		default:
			break;
		}
	}
	if (optind < argc) {
		log_line(LOG_ERR, "unexpected argument '%s'; if it came from a glob, put the glob in quotes", argv[optind]);
		return EXIT_USAGE;
	}

	struct settings settings;
	struct refusal refusal;
	int status = EXIT_SUCCESS;
	settings_init(&settings);
	if ((config && settings_read(&settings, config, &refusal) < 0) || apply_flags(&settings, argc, argv, &refusal) < 0)
		status = EXIT_USAGE;
	else if (!check_only && serve(&settings, &refusal) < 0)
		status = EXIT_FAILURE;
	if (status != EXIT_SUCCESS)
		log_line(LOG_ERR, "%s", refusal.text);
	settings_finish(&settings);
	return status;
}
