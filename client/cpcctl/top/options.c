#include "client/cpcctl/top/options.h"

#include <getopt.h>
#include <string.h>

#include "client/cpcctl/message.h"

static const char help[] = "Usage: cpcctl top [OPTIONS]\n"
						   "\n"
						   "Show who causes the events on the CPUs, as rates; ~ marks an estimate.\n"
						   "Without the cpus grant, you see only what you may count.\n"
						   "\n"
						   "Options:\n"
						   "      --by WHAT            process (the default), thread or cgroup\n"
						   "  -e, --event EVENTS       count these in place of the default set\n"
						   "  -C, --cpu CPUS           only these CPUs, such as 0-3,8\n"
						   "  -I, --interval MS        the time between tables (default: 1000)\n"
						   "  -n, --iterations N       stop after N tables\n"
						   "  -s, --sort FIELD         cpu (the default), ipc, id, name, or an event\n"
						   "  -r, --reverse            sort the other way\n"
						   "      --rows N             only the first N rows\n"
						   "  -b, --batch              print one table after another, as is the default in a pipe\n"
						   "  -x SEP, --csv, --json    print each interval's counts as 'cpcctl stat -I' does\n"
						   "\n"
						   "Keys:\n"
						   "  p, t, c                  by process, thread or cgroup\n"
						   "  < > or left, right       sort by another field; r reverses\n"
						   "  up, down, PgUp, PgDn     scroll\n"
						   "  space                    hold the table, or go on\n"
						   "  q                        quit\n"
						   "\n"
						   "Examples:\n"
						   "  cpcctl top\n"
						   "  cpcctl top --by cgroup -e cycles,cache-misses --sort cache-misses\n"
						   "  cpcctl top -n 1 --rows 10 --json\n";

static const struct top_grouping groupings[] = {
	{"process", 'p', CPCD_BIND_BY_PROCESS, SUBJECT_PROCESS, "PID"},
	{"thread", 't', CPCD_BIND_BY_THREAD, SUBJECT_THREAD, "TID"},
	{"cgroup", 'c', CPCD_BIND_BY_CGROUP, SUBJECT_TARGET, ""},
};

enum {
	BY = 0x100,
	ROWS,
	CSV
};

static const struct option long_options[] = {
	{"by", required_argument, NULL, BY},
	{"event", required_argument, NULL, 'e'},
	{"cpu", required_argument, NULL, 'C'},
	{"interval", required_argument, NULL, 'I'},
	{"iterations", required_argument, NULL, 'n'},
	{"sort", required_argument, NULL, 's'},
	{"reverse", no_argument, NULL, 'r'},
	{"rows", required_argument, NULL, ROWS},
	{"batch", no_argument, NULL, 'b'},
	{"field-separator", required_argument, NULL, 'x'},
	{"csv", no_argument, NULL, CSV},
	{"json", no_argument, NULL, 'j'},
	{"help", no_argument, NULL, 'h'},
	{0},
};

const struct top_grouping *top_grouping_of_key(int key) {
	for (size_t i = 0; i < ARRAY_SIZE(groupings); i++)
		if (groupings[i].key == key)
			return &groupings[i];
	return NULL;
}

static int take_option(struct top_options *options, int option, char **argv) {
	if (option < BY && strchr("eCx", option) && !*optarg)
		return fail(-EINVAL, "-%c needs a value that is not empty", option);
	switch (option) {
	case BY:
		options->grouping = top_grouping_of_key(optarg[0]);
		if (!options->grouping || strcmp(options->grouping->name, optarg) != 0)
			return fail(-EINVAL, "--by takes process, thread or cgroup, not '%s'", optarg);
		return 0;
	case 'e':
		append_text(&options->events, ",", "%s", optarg);
		return 0;
	case 'C':
		options->cpus = optarg;
		return 0;
	case 'I':
		return parse_milliseconds("-I", optarg, &options->interval_ns);
	case 'n':
		return parse_argument("-n", optarg, 1, UINT32_MAX, &options->n_frames);
	case 's':
		options->sort = optarg;
		return 0;
	case 'r':
		options->reversed = true;
		return 0;
	case ROWS:
		return parse_argument("--rows", optarg, 1, UINT32_MAX, &options->n_rows);
	case 'b':
		options->batch = true;
		return 0;
	case 'x':
		return printer_choose(&options->printer, FORMAT_SEPARATED, optarg);
	case CSV:
	case 'j':
		return printer_choose(&options->printer, option == CSV ? FORMAT_CSV : FORMAT_JSON, NULL);
	case 'h':
		options->helped = true;
		fputs(help, stdout);
		return 0;
	default:
		complain_of_option("top", option, argv);
		return -EINVAL;
	}
}

int top_options_parse(struct top_options *options, int argc, char **argv) {
	*options = (struct top_options){.grouping = &groupings[0], .interval_ns = NS_PER_S};
	for (int option; (option = getopt_long(argc, argv, ":e:C:I:n:s:rbx:jh", long_options, NULL)) != -1;) {
		int r = take_option(options, option, argv);
		if (r < 0 || options->helped)
			return r;
	}
	return no_more_arguments(argc, argv);
}
