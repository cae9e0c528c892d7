#include "client/cpcctl/stat/options.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "client/cpcctl/message.h"

static const char help[] =
	"Usage: cpcctl stat [OPTIONS] [-- COMMAND [ARGUMENTS]]\n"
	"\n"
	"Count events while a command runs; without one, until the target ends or Ctrl-C.\n"
	"\n"
	"What to count:\n"
	"  -e, --event EVENTS      such as cycles,instructions:u or '{cycles,r1c2}'; see 'cpcctl list'\n"
	"  -M, --metrics METRICS   metrics or groups of them, such as ipc,branch-miss-rate\n"
	"\n"
	"Whose events (default: the command and all that it starts):\n"
	"  -p, --pid PIDS          running processes\n"
	"  -t, --tid TIDS          running threads\n"
	"  -a, --all-cpus          all CPUs\n"
	"  -C, --cpu CPUS          some CPUs, such as 0-3,8\n"
	"  -G, --cgroup CGROUPS    cgroups, each a directory or a path below the cgroup root\n"
	"  -i, --no-inherit        leave out the children that the tasks start\n"
	"\n"
	"How:\n"
	"  -A, --no-aggr           a line for each CPU\n"
	"      --per-thread        a line for each thread\n"
	"  -I, --interval-print MS print the counts of every interval\n"
	"  -r, --repeat N          run the command N times, and print the mean and the standard deviation\n"
	"      --timeout MS        stop after this long, and send the command SIGTERM\n"
	"      --dry-run           say whether the events fit and at what coverage; run nothing\n"
	"\n"
	"Output (default: a table on standard error, in which ~ marks an estimate):\n"
	"  -o, --output FILE       write to a file; with --append, to its end\n"
	"  -x, --field-separator S the columns of perf stat -x\n"
	"      --csv               CSV with a header\n"
	"  -j, --json              a JSON object on each line\n"
	"\n"
	"The exit status is the command's, 128+N if signal N killed it, 126 or 127 if it could not be run,\n"
	"and 125 if cpcctl failed.\n"
	"\n"
	"Examples:\n"
	"  cpcctl stat -- make\n"
	"  cpcctl stat -r 5 -e '{cycles,instructions}' -- ./benchmark\n"
	"  cpcctl stat -M ipc -p 1234 --per-thread --timeout 5000\n"
	"  cpcctl stat -G system.slice,user.slice -I 1000 --json -o counts.json\n";

enum {
	PER_THREAD = 0x100,
	TIMEOUT,
	DRY_RUN,
	APPEND_OUTPUT,
	CSV
};

static const struct option long_options[] = {
	{"event", required_argument, NULL, 'e'},
	{"metrics", required_argument, NULL, 'M'},
	{"pid", required_argument, NULL, 'p'},
	{"tid", required_argument, NULL, 't'},
	{"all-cpus", no_argument, NULL, 'a'},
	{"cpu", required_argument, NULL, 'C'},
	{"cgroup", required_argument, NULL, 'G'},
	{"for-each-cgroup", required_argument, NULL, 'G'},
	{"no-inherit", no_argument, NULL, 'i'},
	{"no-aggr", no_argument, NULL, 'A'},
	{"per-thread", no_argument, NULL, PER_THREAD},
	{"interval-print", required_argument, NULL, 'I'},
	{"repeat", required_argument, NULL, 'r'},
	{"timeout", required_argument, NULL, TIMEOUT},
	{"dry-run", no_argument, NULL, DRY_RUN},
	{"output", required_argument, NULL, 'o'},
	{"append", no_argument, NULL, APPEND_OUTPUT},
	{"field-separator", required_argument, NULL, 'x'},
	{"csv", no_argument, NULL, CSV},
	{"json", no_argument, NULL, 'j'},
	{"help", no_argument, NULL, 'h'},
	{0},
};

static int choose_target(struct target *target, enum target_kind kind) {
	/* perf wants -a with -G. */
	if ((kind == TARGET_CPUS && target->kind == TARGET_CGROUPS) || target->kind == kind)
		return 0;
	if (target->kind != TARGET_COMMAND && !(kind == TARGET_CGROUPS && target->kind == TARGET_CPUS))
		return fail(-EINVAL, "-p, -t, -a, -C and -G choose different targets; give one of them");
	target->kind = kind;
	return 0;
}

static int take_tasks(struct target *target, enum target_kind kind, const char *list) {
	int r = choose_target(target, kind);
	char *copy = must(strdup(list)), *rest = copy;
	for (char *word; r == 0 && (word = strsep(&rest, ","));) {
		uint64_t task;
		if ((r = parse_argument(kind == TARGET_THREADS ? "-t" : "-p", word, 1, INT_MAX, &task)) == 0)
			target_add_task(target, (pid_t)task);
	}
	free(copy);
	return r;
}

static int choose_breakdown(struct target *target, unsigned breakdown) {
	if (target->breakdown && target->breakdown != breakdown)
		return fail(-EINVAL, "give -A or --per-thread, not both");
	target->breakdown = breakdown;
	return 0;
}

static int take_option(struct stat_options *options, int option, char **argv) {
	struct target *target = &options->target;
	uint64_t number = 0;
	int r = 0;
	if (option < PER_THREAD && strchr("eMCGox", option) && !*optarg)
		return fail(-EINVAL, "-%c needs a value that is not empty", option);
	switch (option) {
	case 'e':
	case 'M':
		append_text(option == 'e' ? &options->events : &options->metrics, ",", "%s", optarg);
		return 0;
	case 'p':
	case 't':
		return take_tasks(target, option == 'p' ? TARGET_PROCESSES : TARGET_THREADS, optarg);
	case 'C':
		target->cpus = optarg;
		return choose_target(target, TARGET_CPUS);
	case 'a':
		return choose_target(target, TARGET_CPUS);
	case 'G':
		target_add_cgroup(target, optarg);
		return choose_target(target, TARGET_CGROUPS);
	case 'i':
		target->inherit = false;
		return 0;
	case 'A':
		return choose_breakdown(target, CPCD_BIND_BY_CPU);
	case PER_THREAD:
		return choose_breakdown(target, CPCD_BIND_BY_THREAD);
	case 'I':
		return parse_milliseconds("-I", optarg, &options->interval_ns);
	case TIMEOUT:
		return parse_milliseconds("--timeout", optarg, &options->timeout_ns);
	case 'r':
		r = parse_argument("-r", optarg, 1, 1000000, &number);
		options->repeat = (unsigned)number;
		return r;
	case DRY_RUN:
		options->dry_run = true;
		return 0;
	case 'o':
		options->output = optarg;
		return 0;
	case APPEND_OUTPUT:
		options->append = true;
		return 0;
	case 'x':
		return printer_choose(&options->printer, FORMAT_SEPARATED, optarg);
	case CSV:
	case 'j':
		return printer_choose(&options->printer, option == CSV ? FORMAT_CSV : FORMAT_JSON, NULL);
	case 'h':
		fputs(help, stdout);
		options->helped = true;
		return 0;
	default:
		complain_of_option("stat", option, argv);
		return -EINVAL;
	}
}

static int check_combination(const struct stat_options *options) {
	const struct target *target = &options->target;
	if (target->kind == TARGET_CGROUPS && target->cpus)
		return fail(-EINVAL, "a cgroup is counted on all CPUs; give -G or -C, not both");
	if (target->breakdown == CPCD_BIND_BY_CPU && target->kind != TARGET_CPUS)
		return fail(-EINVAL, "-A gives a line for each CPU, so it needs -a or -C as the target");
	if (options->repeat && !options->command && !options->dry_run)
		return fail(-EINVAL, "-r repeats a command; give one after --");
	if (options->repeat > 1 && target->breakdown == CPCD_BIND_BY_THREAD)
		return fail(-EINVAL, "each run has other threads, so they have no mean; give -r or --per-thread, not both");
	return 0;
}

int stat_options_parse(struct stat_options *options, int argc, char **argv) {
	*options = (struct stat_options){.target.inherit = true};
	for (int option; (option = getopt_long(argc, argv, "+:e:M:p:t:aC:G:iAI:r:o:x:jh", long_options, NULL)) != -1;) {
		int r = take_option(options, option, argv);
		if (r < 0 || options->helped)
			return r;
	}
	options->command = optind < argc ? argv + optind : NULL;
	/* As in perf. A dry run answers for a command, which is what most callers may count. */
	if (!options->command && options->target.kind == TARGET_COMMAND && !options->dry_run)
		options->target.kind = TARGET_CPUS;
	return check_combination(options);
}

void stat_options_clear(struct stat_options *options) {
	free(options->events);
	free(options->metrics);
	target_clear(&options->target);
}
