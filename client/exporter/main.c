/* cpcd-exporter: an unprivileged client of cpcd that serves its counts to Prometheus. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "build_config.h"
#include "client/exporter/log.h"
#include "client/exporter/server.h"
#include "client/exporter/tls.h"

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
	{"discover", required_argument, NULL, OPTION_SETTING},
	{"keep-removed", required_argument, NULL, OPTION_SETTING},
	{"totals", required_argument, NULL, OPTION_SETTING},
	{"tls-cert", required_argument, NULL, OPTION_SETTING},
	{"tls-key", required_argument, NULL, OPTION_SETTING},
	{"tls-client-ca", required_argument, NULL, OPTION_SETTING},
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
	       "      --discover KIND,...     also those of kubernetes, slurm, systemd or containers\n"
	       "      --cgroup-events EVENTS  what to count for cgroups, if not the same events\n"
	       "      --max-series N          the most per-CPU and per-cgroup series (default: %d)\n"
	       "      --keep-removed SECONDS  how long a removed cgroup keeps its series (default: %d)\n"
	       "      --totals FILE           append a JSON line for each of the cgroups when it ends\n"
	       "      --tls-cert FILE         serve HTTPS with this certificate,\n"
	       "      --tls-key FILE          and its key\n"
	       "      --tls-client-ca FILE    admit only clients with a certificate from this CA\n"
	       "      --config FILE           read these settings from FILE (default: " DEFAULT_CONFIG ")\n"
	       "      --check-config          check the settings and exit\n"
	       "  -h, --help                  show this help\n"
	       "  -V, --version               show the version\n"
	       "\n"
	       "Examples:\n"
	       "  cpcd-exporter --discover kubernetes,systemd\n"
	       "  cpcd-exporter --discover slurm --totals jobs.jsonl\n"
	       "  cpcd-exporter --listen 0.0.0.0:19109 -e '{cycles,instructions},page-faults'\n"
	       "\n"
	       "SIGHUP reloads the settings.\n"
	       "The user needs the grants cpus, kernel and any-task, which the group cpcd has. See cpcd-exporter(8).\n",
	       DEFAULT_MAX_SERIES, DEFAULT_KEEP_REMOVED_S);
}

static int check_patterns(const struct patterns *patterns, struct refusal *refusal) {
	int root_fd = scan_open_root(refusal);
	if (root_fd < 0)
		return root_fd;
	struct scan scan = {0};
	if (scan_cgroups(&scan, root_fd, patterns) == 0)
		scan_report_misses(&scan, patterns);
	scan_finish(&scan);
	close(root_fd);
	return 0;
}

/* Settings may be checked on a host other than their own, so its cgroups are only worth a warning. */
static int check(const struct settings *settings, struct refusal *refusal) {
	if (!patterns_are_empty(&settings->patterns) && check_patterns(&settings->patterns, refusal) < 0)
		log_line(LOG_WARNING, "%s", refusal->text);
	struct tls *tls = NULL;
	int r = tls_new(settings, &tls, refusal);
	tls_free(tls);
	return r;
}

static int run(const struct settings_source *source, bool check_only) {
	struct settings *settings = NULL;
	struct refusal refusal;
	int status = EXIT_SUCCESS;
	if (settings_load(source, &settings, &refusal) < 0 || (check_only && check(settings, &refusal) < 0))
		status = EXIT_USAGE;
	else if (!check_only && server_run(source, &settings, &refusal) < 0)
		status = refusal.code == CPCD__CODE__BAD_SPEC ? EXIT_USAGE : EXIT_FAILURE;
	if (status != EXIT_SUCCESS)
		log_line(LOG_ERR, "%s", refusal.text);
	settings_free(settings);
	return status;
}

int main(int argc, char **argv) {
	struct flag flags[argc];
	struct settings_source source = {.path = DEFAULT_CONFIG, .may_be_absent = true, .flags = flags};
	bool check_only = false;
	for (int option, index; (option = getopt_long(argc, argv, short_options, options, &index)) != -1;) {
		switch (option) {
		case 'e':
		case OPTION_SETTING:
			flags[source.n_flags++] = (struct flag){option == 'e' ? "events" : options[index].name, optarg};
			break;
		case OPTION_CONFIG:
			source.path = optarg;
			source.may_be_absent = false;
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
		default:
			fputs("Try 'cpcd-exporter --help'.\n", stderr);
			return EXIT_USAGE;
		}
	}
	if (optind < argc) {
		log_line(LOG_ERR, "unexpected argument '%s'; if it came from a glob, put the glob in quotes", argv[optind]);
		return EXIT_USAGE;
	}
	return run(&source, check_only);
}
