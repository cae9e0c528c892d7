#include "client/cpcctl/stat/options.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "client/cpcctl/child.h"
#include "client/cpcctl/message.h"

static const char help[] =
	"Usage: cpcctl stat [OPTIONS] [-- COMMAND [ARGUMENTS]]\n"
	"\n"
	"Count events while a command runs; without one, until the target ends or Ctrl-C.\n"
	"The options mean what they mean to perf stat.\n"
	"\n"
	"What to count:\n"
	"  -e, --event EVENTS      such as cycles,instructions:u or '{cycles,r1c2}'; see 'cpcctl list'\n"
	"  -M, --metrics METRICS   metrics or groups of them, such as ipc,cache\n"
	"  -d, --detailed          add cache events; twice, TLB events too; three times, prefetches too\n"
	"      --topdown           where the pipeline's slots go\n"
	"      --td-level N        with --topdown: 1, or 2 for the parts of each\n"
	"      --all-user          count in user mode\n"
	"      --all-kernel        count in kernel mode\n"
	"  -g, --group             count the events of -e at the same time\n"
	"  -n, --null              count nothing, and only time the command\n"
	"      --keep-going        mark an event that cannot be counted, and go on\n"
	"\n"
	"Whose events (default: the command and all that it starts):\n"
	"  -p, --pid PIDS          running processes\n"
	"  -t, --tid TIDS          running threads\n"
	"  -a, --all-cpus          all CPUs\n"
	"  -C, --cpu CPUS          some CPUs, such as 0-3,8\n"
	"  -G, --cgroup CGROUPS    cgroups, each a directory or a path below the cgroup root\n"
	"  -i, --no-inherit        leave out the children that the tasks start\n"
	"\n"
	"A line for each:\n"
	"  -A, --no-aggr           CPU\n"
	"      --per-core          core\n"
	"      --per-die           die\n"
	"      --per-socket        socket\n"
	"      --per-node          NUMA node\n"
	"      --per-thread        thread\n"
	"      --regions           region that the command marks with cpcd_region_begin()\n"
	"\n"
	"When:\n"
	"  -I, --interval-print MS print the counts of every interval\n"
	"      --interval-count N  stop after N intervals\n"
	"  -r, --repeat N          run the command N times, and print the mean and the standard deviation\n"
	"      --passes            run the command as often as it takes for no event to take turns\n"
	"  -D, --delay MS          start counting after this long; -1 leaves that to --control\n"
	"      --control SPEC      obey 'enable' and 'disable' from fd:N[,ACK] or fifo:PATH[,ACK]\n"
	"      --timeout MS        stop after this long, and send the command SIGTERM\n"
	"      --pre LINE          a shell command to run before each run\n"
	"      --post LINE         a shell command to run after each run\n"
	"  -S, --sync              call sync() before each run\n"
	"      --dry-run           say whether the events fit and at what coverage; run nothing\n"
	"\n"
	"Output (default: a table on standard error, in which ~ marks an estimate):\n"
	"  -o, --output FILE       write to a file\n"
	"      --append            add to its end\n"
	"      --log-fd N          write to a descriptor\n"
	"  -x, --field-separator S the columns of perf stat -x\n"
	"      --csv               CSV with a header\n"
	"      --json              a JSON object on each line\n"
	"  -j, --json-output       the same, with the keys of perf stat -j as well\n"
	"      --save FILE         also keep every run there, for 'cpcctl compare'\n"
	"      --metric-only       only metrics and ratios, side by side\n"
	"      --summary           with -I, the totals in machine output too\n"
	"      --table             with -r, the time of each run\n"
	"      --no-big-num        no commas in counts\n"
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
	/* In the order of enum domain_kind. */
	PER_CORE = 0x100,
	PER_DIE,
	PER_SOCKET,
	PER_NODE,
	PER_THREAD,
	TIMEOUT,
	INTERVAL_COUNT,
	TD_LEVEL,
	LOG_FD,
	ALL_USER,
	ALL_KERNEL,
	PRE,
	POST,
	CONTROL,
	SAVE,
	CSV,
	JSON,
	NO_EFFECT,
	/* The rest set the bool that lies this far into the options. */
	FLAGS
};

#define FLAG(member) (FLAGS + (int)offsetof(struct stat_options, member))

static const struct option long_options[] = {
	{"event", required_argument, NULL, 'e'},
	{"pfm-events", required_argument, NULL, 'e'},
	{"metrics", required_argument, NULL, 'M'},
	{"detailed", no_argument, NULL, 'd'},
	{"topdown", no_argument, NULL, FLAG(topdown)},
	{"td-level", required_argument, NULL, TD_LEVEL},
	{"all-user", no_argument, NULL, ALL_USER},
	{"all-kernel", no_argument, NULL, ALL_KERNEL},
	{"group", no_argument, NULL, 'g'},
	{"null", no_argument, NULL, 'n'},
	{"keep-going", no_argument, NULL, FLAG(keep_going)},
	{"pid", required_argument, NULL, 'p'},
	{"tid", required_argument, NULL, 't'},
	{"all-cpus", no_argument, NULL, 'a'},
	{"cpu", required_argument, NULL, 'C'},
	{"cgroup", required_argument, NULL, 'G'},
	{"for-each-cgroup", required_argument, NULL, 'G'},
	{"no-inherit", no_argument, NULL, 'i'},
	{"no-aggr", no_argument, NULL, 'A'},
	{"per-core", no_argument, NULL, PER_CORE},
	{"per-die", no_argument, NULL, PER_DIE},
	{"per-socket", no_argument, NULL, PER_SOCKET},
	{"per-node", no_argument, NULL, PER_NODE},
	{"per-thread", no_argument, NULL, PER_THREAD},
	{"regions", no_argument, NULL, FLAG(regions)},
	{"interval-print", required_argument, NULL, 'I'},
	{"interval-count", required_argument, NULL, INTERVAL_COUNT},
	{"interval-clear", no_argument, NULL, FLAG(clears_screen)},
	{"repeat", required_argument, NULL, 'r'},
	{"passes", no_argument, NULL, FLAG(passes)},
	{"delay", required_argument, NULL, 'D'},
	{"control", required_argument, NULL, CONTROL},
	{"timeout", required_argument, NULL, TIMEOUT},
	{"pre", required_argument, NULL, PRE},
	{"post", required_argument, NULL, POST},
	{"sync", no_argument, NULL, 'S'},
	{"dry-run", no_argument, NULL, FLAG(dry_run)},
	{"output", required_argument, NULL, 'o'},
	{"append", no_argument, NULL, FLAG(append)},
	{"log-fd", required_argument, NULL, LOG_FD},
	{"field-separator", required_argument, NULL, 'x'},
	{"csv", no_argument, NULL, CSV},
	{"json", no_argument, NULL, JSON},
	{"json-output", no_argument, NULL, 'j'},
	{"save", required_argument, NULL, SAVE},
	{"metric-only", no_argument, NULL, FLAG(printer.metric_only)},
	{"no-metric-only", no_argument, NULL, FLAG(shows_counts)},
	{"summary", no_argument, NULL, FLAG(summary)},
	{"no-csv-summary", no_argument, NULL, FLAG(bare_summary)},
	{"table", no_argument, NULL, FLAG(lists_runs)},
	{"big-num", no_argument, NULL, 'B'},
	{"no-big-num", no_argument, NULL, FLAG(printer.no_big_numbers)},
	{"quiet", no_argument, NULL, FLAG(quiet)},
	{"help", no_argument, NULL, 'h'},
	/* Abbreviations that worked before other options began in the same way. */
	{"all", no_argument, NULL, 'a'},
	{"interval", required_argument, NULL, 'I'},
	{"metric", required_argument, NULL, 'M'},
	{"per", no_argument, NULL, PER_THREAD},
	/* perf's, for what cpcctl always does, or for how perf goes about its work. */
	{"verbose", no_argument, NULL, 'v'},
	{"scale", no_argument, NULL, NO_EFFECT},
	{"hybrid-merge", no_argument, NULL, NO_EFFECT},
	{"bpf-counters", no_argument, NULL, NO_EFFECT},
	{"bpf-attr-map", required_argument, NULL, NO_EFFECT},
	{"metric-no-group", no_argument, NULL, NO_EFFECT},
	{"metric-no-merge", no_argument, NULL, NO_EFFECT},
	{"metric-no-threshold", no_argument, NULL, NO_EFFECT},
	{"no-affinity", no_argument, NULL, NO_EFFECT},
	{0},
};

/* What perf stat takes and cpcctl does not. */
static const struct {
	const char *name;
	char letter;
	const char *instead;
} refused_options[] = {
	{"transaction", 'T', "write -M transaction, a group of Intel's event tables"},
	{"bpf-prog", 'b', "cpcd counts no BPF programs; 'bpftool prog profile' does"},
	{"filter", 0, "it is for tracepoints, which cpcd does not count; use perf for those"},
	{"no-scale", 0, "write --csv or --json, whose 'low' is the count before scaling, or --passes"},
	{"no-merge", 0, "name each PMU, as in -e uncore_imc_0/cas_count_read/"},
	{"cputype", 0, "name the core type in each event, as in -e cpu_core/cycles/"},
	{"pmu-filter", 0, "name the PMU in each event, as in -e cpu_core/cycles/"},
	{"iostat", 0, "count the uncore_iio events with -a -e; 'cpcctl list iio' shows them"},
	{"smi-cost", 0, "write -a -e msr/smi/,msr/aperf/,cycles"},
	{"percore-show-thread", 0, "write --per-core"},
	{"per-cluster", 0, "write --per-core or --per-die"},
	{"per-cache", 0, "write --per-core or --per-die"},
	{"record-tpebs", 0, "cpcd does not sample; leave it out, and metrics use the tables' typical latencies"},
};

static int refuse_option(int result, char **argv) {
	const char *word = argv[optind - 1];
	for (size_t i = 0; result == '?' && i < ARRAY_SIZE(refused_options); i++) {
		const char *name = refused_options[i].name;
		bool is_named = strncmp(word, "--", 2) == 0 && strcspn(word + 2, "=") == strlen(name) &&
		                strncmp(word + 2, name, strlen(name)) == 0;
		if (optopt ? optopt == refused_options[i].letter : is_named)
			return fail(-EINVAL, "perf's %s%s is not taken: %s", optopt ? "-" : "--",
			            optopt ? (char[]){(char)optopt, '\0'} : name, refused_options[i].instead);
	}
	complain_of_option("stat", result, argv);
	return -EINVAL;
}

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

int stat_options_take_target(struct target *target, int option, const char *argument) {
	if (option == 'p' || option == 't')
		return take_tasks(target, option == 'p' ? TARGET_PROCESSES : TARGET_THREADS, argument);
	if (option == 'C')
		target->cpus = argument;
	if (option == 'G')
		target_add_cgroup(target, argument);
	return choose_target(target, option == 'G' ? TARGET_CGROUPS : TARGET_CPUS);
}

static int choose_breakdown(struct stat_options *options, unsigned breakdown, enum domain_kind domains) {
	if (options->target.breakdown && (options->target.breakdown != breakdown || options->domains != domains))
		return fail(-EINVAL, "give only one of -A, --per-core, --per-die, --per-socket, --per-node and --per-thread");
	options->target.breakdown = breakdown;
	options->domains = domains;
	return 0;
}

static int choose_mode(struct stat_options *options, enum cpcd_mode mode) {
	if (options->mode && options->mode != mode)
		return fail(-EINVAL, "give --all-user or --all-kernel, not both");
	options->mode = mode;
	return 0;
}

static int take_delay(struct stat_options *options) {
	unsigned ms = 0;
	bool never = strcmp(optarg, "-1") == 0;
	int r = never ? 0 : parse_count("-D, unless it is -1,", optarg, 0, UINT_MAX, &ms);
	options->delay_ns = never ? NO_DEADLINE : ms * NS_PER_MS;
	return r;
}

/* Each gives 1 for an option that is not its own. */
static int take_what(struct stat_options *options, int option) {
	switch (option) {
	case 'e':
	case 'M':
		append_text(option == 'e' ? &options->events : &options->metrics, ",", "%s", optarg);
		return 0;
	case 'd':
		options->detail += options->detail < DETAIL_MAX;
		return 0;
	case TD_LEVEL:
		return parse_count("--td-level", optarg, 0, 2, &options->topdown_level);
	case ALL_USER:
	case ALL_KERNEL:
		return choose_mode(options, option == ALL_USER ? CPCD_MODE_USER : CPCD_MODE_KERNEL);
	case 'g':
	case 'n':
		*(option == 'g' ? &options->as_group : &options->null_run) = true;
		return 0;
	case 'p':
	case 't':
	case 'a':
	case 'C':
	case 'G':
		return stat_options_take_target(&options->target, option, optarg);
	case 'i':
		options->target.inherit = false;
		return 0;
	case 'A':
	case PER_THREAD:
		return choose_breakdown(options, option == 'A' ? CPCD_BIND_BY_CPU : CPCD_BIND_BY_THREAD, NO_DOMAINS);
	case PER_CORE ... PER_NODE:
		return choose_breakdown(options, CPCD_BIND_BY_CPU, (enum domain_kind)(DOMAIN_CORE + option - PER_CORE));
	default:
		return 1;
	}
}

static int take_when(struct stat_options *options, int option) {
	switch (option) {
	case 'I':
		return parse_milliseconds("-I", optarg, &options->interval_ns);
	case INTERVAL_COUNT:
		return parse_count("--interval-count", optarg, 0, UINT_MAX, &options->interval_count);
	case TIMEOUT:
		return parse_milliseconds("--timeout", optarg, &options->timeout_ns);
	case 'r':
		options->for_ever = strcmp(optarg, "0") == 0;
		return parse_count("-r", optarg, 0, 1000000, &options->repeat);
	case 'D':
		return take_delay(options);
	case PRE:
	case POST:
	case CONTROL:
		*(option == PRE ? &options->pre : option == POST ? &options->post : &options->control) = optarg;
		return 0;
	case 'S':
		options->sync = true;
		return 0;
	default:
		return 1;
	}
}

static int take_output(struct stat_options *options, int option) {
	switch (option) {
	case 'o':
	case SAVE:
		*(option == 'o' ? &options->output : &options->save) = optarg;
		return 0;
	case LOG_FD:
		return parse_count("--log-fd", optarg, 0, INT_MAX, (unsigned *)&options->log_fd);
	case 'x':
		return printer_choose(&options->printer, FORMAT_SEPARATED, optarg);
	case CSV:
	case JSON:
	case 'j':
		options->printer.perf_keys |= option == 'j';
		return printer_choose(&options->printer, option == CSV ? FORMAT_CSV : FORMAT_JSON, NULL);
	case 'B':
		options->printer.no_big_numbers = false;
		return 0;
	case 'h':
		fputs(help, stdout);
		options->helped = true;
		return 0;
	default:
		return option != 'v' && option != NO_EFFECT;
	}
}

static int take_option(struct stat_options *options, int option, char **argv) {
	if (option < PER_CORE && strchr("eMCGox", option) && !*optarg)
		return fail(-EINVAL, "-%c needs a value that is not empty", option);
	if (option >= FLAGS) {
		*(bool *)((char *)options + (option - FLAGS)) = true;
		return 0;
	}
	int r = take_what(options, option);
	if (r > 0 && (r = take_when(options, option)) > 0 && (r = take_output(options, option)) > 0)
		r = refuse_option(option, argv);
	return r;
}

static int check_combination(const struct stat_options *options) {
	const struct target *target = &options->target;
	bool by_thread = target->breakdown == CPCD_BIND_BY_THREAD, lacks_command = !options->command && !options->dry_run;
	const struct {
		bool holds;
		const char *complaint;
	} conflicts[] = {
		{target->kind == TARGET_CGROUPS && target->cpus, "a cgroup is counted on all CPUs; give -G or -C, not both"},
		{target->breakdown == CPCD_BIND_BY_CPU && target->kind != TARGET_CPUS && target->kind != TARGET_CGROUPS,
	     "a line for each CPU, core, die, socket or node needs -a or -C, or -G, as the target"},
		{(options->repeat || options->for_ever) && lacks_command, "-r repeats a command; give one after --"},
		{options->repeat > 1 && by_thread,
	     "each run has other threads, so they have no mean; give -r or --per-thread, not both"},
		{options->passes && lacks_command, "--passes repeats a command; give one after --"},
		{options->passes && (options->interval_ns || by_thread),
	     "each pass has its own intervals and threads; give --passes without -I and --per-thread"},
		{options->interval_count && !options->interval_ns,
	     "--interval-count counts the intervals of -I; give that too"},
		{options->output && options->log_fd != STDERR_FILENO, "there is one output; give -o or --log-fd, not both"},
		{options->regions && (target->kind != TARGET_COMMAND || options->null_run || by_thread),
	     "--regions counts what a command marks; give one after --, and no -p, -t, -a, -C, -G, -n or --per-thread"},
		{options->regions && (options->interval_ns || options->delay_ns || options->control),
	     "a region is counted whole; give --regions without -I, -D and --control"},
		{options->null_run && options->dry_run, "--null counts nothing, so --dry-run has nothing to try"},
		{options->save && (options->for_ever || options->dry_run || options->null_run || target->breakdown),
	     "--save keeps the totals of runs; give it without -r 0, -n, -A, --per-* and --dry-run"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(conflicts); i++)
		if (conflicts[i].holds)
			return fail(-EINVAL, "%s", conflicts[i].complaint);
	return 0;
}

/* A program of that name is still run. */
static int check_command(char **command) {
	if (strcmp(command[-1], "--") != 0 && (strcmp(*command, "record") == 0 || strcmp(*command, "report") == 0) &&
	    !is_on_path(*command))
		return fail(-EINVAL,
		            "perf's 'stat %s' is not taken: keep runs with --save FILE, and read them with "
		            "'cpcctl compare @FILE ...'",
		            *command);
	return 0;
}

static void ask_for_topdown(struct stat_options *options) {
	static const char *const level_1[] = {"topdown", NULL};
	static const char *const level_2[] = {
		"topdown", "retiring-parts", "bad-speculation-parts", "frontend-bound-parts", "backend-bound-parts", NULL};
	const char *const *groups = options->topdown_level == 2 ? level_2 : level_1;
	options->wished_groups = options->metrics ? NULL : groups;
	for (; !options->wished_groups && *groups; groups++)
		append_text(&options->metrics, ",", "%s", *groups);
}

int stat_options_parse(struct stat_options *options, int argc, char **argv) {
	*options = (struct stat_options){.target.inherit = true, .log_fd = STDERR_FILENO, .offers_keep_going = true};
	for (int option;
	     (option = getopt_long(argc, argv, "+:e:M:dgnp:t:aC:G:iAI:r:D:So:x:jBvh", long_options, NULL)) != -1;) {
		int r = take_option(options, option, argv);
		if (r < 0 || options->helped)
			return r;
	}
	options->command = optind < argc ? argv + optind : NULL;
	/* As in perf. A dry run answers for a command, which is what most callers may count. */
	if (!options->command && options->target.kind == TARGET_COMMAND && !options->dry_run)
		options->target.kind = TARGET_CPUS;
	options->printer.metric_only = (options->printer.metric_only || options->topdown) && !options->shows_counts;
	options->printer.spaced_names = options->topdown;
	options->printer.by_region = options->regions;
	if (options->topdown)
		ask_for_topdown(options);
	int r = options->command ? check_command(options->command) : 0;
	return r < 0 ? r : check_combination(options);
}

void stat_options_clear(struct stat_options *options) {
	free(options->events);
	free(options->metrics);
	target_clear(&options->target);
}
