#include "client/cpcctl/illumos/cputrack_options.h"

#include "client/cpcctl/message.h"

static const char usage[] =
	"Usage: cpcctl cputrack [-T SECONDS] [-N COUNT] [-Defhntv] [-o FILE] -c SPEC... (COMMAND [ARGUMENTS] | -p PID)\n"
	"\n"
	"Count events for each thread of a process.\n"
	"\n"
	"  -c SPEC     a set to count; several take turns, an interval each\n"
	"  -T SECONDS  the interval (default: 1)\n"
	"  -N COUNT    stop after this many intervals, and kill the command\n"
	"  -p PID      attach to a process\n"
	"  -e          keep counting after an exec\n"
	"  -f          follow forked children, and add the pid column\n"
	"  -t          add the tsc column\n"
	"  -v          add a row when a thread is bound, and when it is unbound\n"
	"  -n          leave out the title\n"
	"  -o FILE     write the rows to a file\n"
	"  -D          name the failing function in messages\n"
	"  -h          print this help, with the events and attributes of this machine\n"
	"\n"
	"Examples:\n"
	"  cpcctl cputrack -fe -c page-faults,task-clock make\n"
	"  cpcctl cputrack -T 0.5 -c pic0=instructions,pic1=cycles -p 1234\n";

int cputrack_parse(struct pic_tool *tool, struct cputrack_options *options, int argc, char **argv) {
	tool->usage = usage;
	options->interval_ns = NS_PER_S;
	uint64_t pid = 0;
	for (int option; (option = getopt_long(argc, argv, "+:T:N:Defhntvo:c:p:", pic_tool_long_options, NULL)) != -1;) {
		int r = 0, status;
		switch (option) {
		case 'T':
			r = parse_seconds("-T", optarg, &options->interval_ns);
			break;
		case 'N':
			r = parse_argument("-N", optarg, 0, UINT32_MAX, &options->n_ticks);
			break;
		case 'p':
			r = parse_argument("-p", optarg, 1, INT32_MAX, &pid);
			break;
		case 'e':
			options->follows_exec = true;
			break;
		case 'f':
			options->follows_fork = true;
			break;
		case 'v':
			options->verbose = true;
			break;
		case 'o':
			options->path = optarg;
			break;
		default:
			if ((status = pic_tool_option(tool, option, argv)) >= 0)
				return status;
		}
		if (r < 0)
			return EXIT_USAGE;
	}
	options->pid = (pid_t)pid;
	options->command = argv + optind;
	if (!pid == (optind == argc))
		return fail(EXIT_USAGE, "give either a command to run or -p PID; 'cpcctl cputrack --help' shows how");
	return -1;
}
