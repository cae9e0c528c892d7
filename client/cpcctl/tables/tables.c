/* cpcctl tables install: puts the vendors' event tables where the daemon looks, whole or not at all. */
#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "build_config.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/subcommands.h"
#include "client/cpcctl/tables/source.h"
#include "client/cpcctl/tables/tree.h"
#include "pcbe/events/host_processor.h"
#include "pcbe/events/sources/sources.h"
#include "pcbe/events/sources/tables.h"
#include "proto/util/config_file.h"

#define DEFAULT_CONFIG CPCD_CONFIG_DIR "/cpcd.conf"
#define NEWER_TABLES                                                                                                   \
	"give the source of a newer Linux, such as a tar archive from kernel.org: cpcctl tables install FILE"

static const char help[] =
	"Usage: cpcctl tables install [--into DIR | --config FILE] [--cpuid ID] [SOURCE]\n"
	"\n"
	"Install the vendors' event tables, which give each processor's own events and metrics.\n"
	"A reload of cpcd picks them up.\n"
	"\n"
	"SOURCE is a directory or a tar archive of Linux's source, of its tools/perf/pmu-events/arch\n"
	"or of intel/perfmon; or a linux-source .deb. Without it, the newest linux-source package of\n"
	"Debian or Ubuntu is used: from /usr/src, or else downloaded (about 150 MB) and not installed.\n"
	"\n"
	"Options:\n"
	"      --into DIR     where to put them (default: event-tables in the configuration,\n"
	"                     or " CPCD_DEFAULT_EVENT_TABLES ")\n"
	"      --config FILE  the daemon's configuration (default: " DEFAULT_CONFIG ")\n"
	"      --cpuid ID     check them for that processor, not for this one\n"
	"\n"
	"Examples:\n"
	"  sudo cpcctl tables install && sudo systemctl reload cpcd\n"
	"  sudo cpcctl tables install ~/linux-6.12.tar.xz\n";

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};

struct installation {
	const char *source_path, *into, *config, *cpuid;
	struct processor processor;
	char *place;
	char *draft; /* beside the place */
	struct source source;
	size_t n_events, n_metrics, n_problems;
};

static int take_place(void *context, const struct config_line *line, struct refusal *refusal) {
	char **place = context;
	if (line->key && !strcasecmp(line->section, "daemon") && !strcasecmp(line->key, "event-tables")) {
		if (*line->value != '/')
			return refuse(refusal, BAD_SPEC, "write event-tables as a path from /, without quotes, or use --into");
		free(*place);
		*place = must(strdup(line->value));
	}
	return 0;
}

static int read_place(const char *config, char **place) {
	const char *path = config ? config : DEFAULT_CONFIG;
	FILE *file = fopen(path, "re");
	if (!file)
		return !config && errno == ENOENT ? 0 : fail(-EIO, "cannot read %s: %s", path, strerror(errno));
	struct refusal refusal;
	int r = config_file_read(file, path, take_place, place, &refusal);
	fclose(file);
	return r < 0 ? fail(r, "%s", refusal.text) : 0;
}

static int choose_place(struct installation *installation) {
	char *given = must(strdup(installation->into ? installation->into : CPCD_DEFAULT_EVENT_TABLES));
	int r = installation->into ? 0 : read_place(installation->config, &given);
	for (size_t length = strlen(given); length > 1 && given[length - 1] == '/';)
		given[--length] = '\0';
	if (r == 0 && !*given)
		r = fail(-EINVAL, "the directory for the tables has an empty name; give one with --into");
	if (!(installation->place = realpath(given, NULL)))
		installation->place = must(strdup(given));
	free(given);
	return r < 0 ? r : tree_check_place(installation->place);
}

/* Before anything is downloaded, since it shows whether we may write there. */
static int make_draft(struct installation *installation) {
	char *path = NULL;
	append_text(&path, "", "%s.XXXXXX", installation->place);
	int error = 0;
	for (char *slash = path; !error && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		error = mkdir(path, 0755) < 0 && errno != EEXIST ? errno : 0;
	}
	if (!error && (installation->draft = mkdtemp(path)))
		return 0;
	error = error ? error : errno;
	free(path);
	return fail(-error, "cannot install into %s: %s; %s", installation->place, strerror(error),
	            error == EACCES ? "run this with sudo" : "choose another directory with --into, and in event-tables");
}

static void report_problem(void *context, const char *problem) {
	struct installation *installation = context;
	size_t length = strlen(installation->draft);
	const char *within = strncmp(problem, installation->draft, length) != 0 ? problem : problem + length;
	complain("%s", within + strspn(within, "/"));
	installation->n_problems++;
}

/* Reads them as the daemon will. */
static int check_draft(struct installation *installation) {
	const struct processor *processor = &installation->processor;
	struct catalog_config config = {
		.event_tables = installation->draft, .report = report_problem, .context = installation};
	struct event_list list = {0};
	tables_add_events(&list, &config, processor, CORE_UNIT);
	installation->n_events = list.n_events;
	installation->n_metrics = list.n_metrics;
	event_list_clear(&list);
	if (installation->n_problems)
		return fail(-EINVAL, "the tables of %s are broken for %s, so nothing was installed; mend them, or give others",
		            installation->source.name, processor->id);
	if (!installation->n_events && tables_look(installation->place, processor) == TABLES_KNOW_PROCESSOR)
		return fail(-EINVAL, "the tables of %s do not know %s, and those in %s do, so they stay; " NEWER_TABLES,
		            installation->source.name, processor->id, installation->place);
	return 0;
}

static bool is_asked_to_end(void) {
	sigset_t pending;
	sigpending(&pending);
	bool is_asked = false;
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++) {
		struct sigaction action;
		sigaction(ending_signals[i], NULL, &action);
		is_asked |= sigismember(&pending, ending_signals[i]) && action.sa_handler != SIG_IGN;
	}
	return is_asked;
}

static int install(struct installation *installation) {
	struct source *source = &installation->source;
	char *tree = NULL;
	int r;
	if ((r = choose_place(installation)) < 0 || (r = make_draft(installation)) < 0 ||
	    (r = source_open(installation->source_path, source)) < 0 ||
	    (r = tree_find(source->directory, source->name, &tree)) < 0)
		return r;
	r = tree_copy(tree, installation->draft, source->name);
	free(tree);
	if (r < 0 || (r = check_draft(installation)) < 0)
		return r;
	if (is_asked_to_end())
		return -EINTR;
	chmod(installation->draft, 0755);
	if ((r = tree_replace(installation->draft, installation->place)) < 0)
		return r;
	printf("Installed the tables of %s in %s.\n", source->name, installation->place);
	if (installation->n_events)
		printf("They have %zu events and %zu metrics for %s. To use them: sudo systemctl reload cpcd\n",
		       installation->n_events, installation->n_metrics, installation->processor.id);
	else if (fflush(stdout) == 0)
		complain("these tables do not know %s, so they add no event here; " NEWER_TABLES, installation->processor.id);
	return 0;
}

/* A signal takes effect only when all that was made on the way is gone. */
static int install_and_clean_up(struct installation *installation) {
	sigset_t held, before;
	sigemptyset(&held);
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		sigaddset(&held, ending_signals[i]);
	sigprocmask(SIG_BLOCK, &held, &before);
	signal(SIGCHLD, SIG_DFL);
	umask(022);
	int r = install(installation);
	source_close(&installation->source);
	if (installation->draft)
		tree_remove(installation->draft);
	free(installation->draft);
	free(installation->place);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}

int tables_main(int argc, char **argv) {
	static const struct option options[] = {
		{"into", required_argument, NULL, 'i'},
		{"config", required_argument, NULL, 'c'},
		{"cpuid", required_argument, NULL, 'p'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	struct installation installation = {0};
	for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (option == 'i')
			installation.into = optarg;
		else if (option == 'c')
			installation.config = optarg;
		else if (option == 'p')
			installation.cpuid = optarg;
		else if (option == 'h')
			return fputs(help, stdout), EXIT_SUCCESS;
		else
			return complain_of_option("tables", option, argv), EXIT_USAGE;
	}
	if (optind == argc || strcmp(argv[optind++], "install") != 0)
		return fail(EXIT_USAGE, "write 'cpcctl tables install [SOURCE]'; 'cpcctl tables --help' says more");
	if (optind < argc)
		installation.source_path = argv[optind++];
	if (no_more_arguments(argc, argv) < 0)
		return EXIT_USAGE;
	if (installation.into && installation.config)
		return fail(EXIT_USAGE, "--into and --config both say where the tables go; give one");
	char host[sizeof(installation.processor.id)];
	if (host_processor_id(host, sizeof(host)) < 0)
		snprintf(host, sizeof(host), "this processor");
	if (!processor_parse(installation.cpuid ? installation.cpuid : host, &installation.processor) && installation.cpuid)
		return fail(EXIT_USAGE, "'%s' is not a processor id; write it like AuthenticAMD-25-1-1", installation.cpuid);
	return install_and_clean_up(&installation) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
