#include "client/cpcctl/compare/options.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "client/cpcctl/compare/schedule.h"
#include "client/cpcctl/message.h"

#define MOST_SIDES 26 /* one for each letter */

static const char help[] =
	"Usage: cpcctl compare [OPTIONS] SIDE SIDE...\n"
	"\n"
	"Compare each side with the first. A side is a command line in one argument, with the shell's quoting,\n"
	"or @FILE for a run that was saved with --save. Commands take turns, with no input and no standard output.\n"
	"\n"
	"What to compare (default: what a saved side has, or else the events of 'cpcctl stat'):\n"
	"  -e, --event EVENTS      such as instructions,page-faults; see 'cpcctl list'\n"
	"  -M, --metrics METRICS   metrics or groups of them, such as ipc\n"
	"      --regions           also each region that the commands mark\n"
	"\n"
	"How:\n"
	"  -r, --repeat N          run each command N times (default: 10; with --limit, from 8 until it can tell,\n"
	"                          up to 100)\n"
	"      --warmup N          first run each command N times, and ignore those counts (default: 1)\n"
	"      --limit [EVENT=]PERCENT\n"
	"                          allow a rise of this much; may be repeated. Without EVENT it is for all that -e and\n"
	"                          -M name, or else for instructions. EVENT@REGION is for one region\n"
	"\n"
	"Output (default: a table on standard output):\n"
	"      --markdown          for a pull request\n"
	"  -j, --json              a JSON object on each line\n"
	"      --save FILE         also save the runs of the last side, as a later baseline\n"
	"\n"
	"The exit status is 0 if all is surely within the limits, 1 if something is surely over one,\n"
	"2 if it cannot tell, and 125 if cpcctl or a command failed.\n"
	"\n"
	"Examples:\n"
	"  cpcctl compare './old input.txt' './new input.txt'\n"
	"  cpcctl stat -r 10 -e instructions --save main.json -- ./benchmark\n"
	"  cpcctl compare --limit 1 --markdown @main.json ./benchmark\n";

enum {
	REGIONS = 0x100,
	WARMUP,
	LIMIT,
	MARKDOWN,
	SAVE
};

static const struct option long_options[] = {
	{"event", required_argument, NULL, 'e'},
	{"metrics", required_argument, NULL, 'M'},
	{"regions", no_argument, NULL, REGIONS},
	{"repeat", required_argument, NULL, 'r'},
	{"warmup", required_argument, NULL, WARMUP},
	{"limit", required_argument, NULL, LIMIT},
	{"markdown", no_argument, NULL, MARKDOWN},
	{"json", no_argument, NULL, 'j'},
	{"save", required_argument, NULL, SAVE},
	{"help", no_argument, NULL, 'h'},
	{0},
};

/* An event may have an '=' of its own, and a region may have anything. */
static int take_limit(struct compare_options *options, const char *text) {
	const char *equals = strrchr(text, '='), *number = equals ? equals + 1 : text;
	char *end;
	double percent = strtod(number, &end);
	if (equals == text || end == number || (*end && strcmp(end, "%") != 0) || !isfinite(percent) || percent < 0)
		return fail(-EINVAL, "--limit takes a percentage of 0 or more, as in 0.5 or instructions=0.5, not '%s'", text);
	struct limit *limit = APPEND(options->limits, options->n_limits);
	limit->share = percent / 100 + 0;
	const char *at = equals ? memchr(text, '@', (size_t)(equals - text)) : NULL, *name_end = at ? at : equals;
	if (at)
		limit->region = must(strndup(at + 1, (size_t)(equals - at - 1)));
	if (name_end && name_end != text)
		limit->name = must(strndup(text, (size_t)(name_end - text)));
	return 0;
}

static int choose_format(struct compare_options *options, enum compare_format format) {
	if (options->format != COMPARE_TABLE && options->format != format)
		return fail(-EINVAL, "there is one output, so give --json or --markdown, not both");
	options->format = format;
	return 0;
}

static int take_option(struct compare_options *options, int option, char **argv) {
	switch (option) {
	case 'e':
	case 'M':
		if (!*optarg)
			return fail(-EINVAL, "-%c needs a value that is not empty", option);
		append_text(option == 'e' ? &options->events : &options->metrics, ",", "%s", optarg);
		return 0;
	case REGIONS:
		options->regions = true;
		return 0;
	case 'r':
		return parse_count("-r", optarg, 1, MOST_RUNS, &options->repeat);
	case WARMUP:
		return parse_count("--warmup", optarg, 0, MOST_RUNS, &options->warmup);
	case LIMIT:
		return take_limit(options, optarg);
	case MARKDOWN:
	case 'j':
		return choose_format(options, option == 'j' ? COMPARE_JSON : COMPARE_MARKDOWN);
	case SAVE:
		options->save = optarg;
		return *optarg ? 0 : fail(-EINVAL, "--save needs the name of a file");
	case 'h':
		fputs(help, stdout);
		options->helped = true;
		return 0;
	default:
		complain_of_option("compare", option, argv);
		return -EINVAL;
	}
}

int compare_options_parse(struct compare_options *options, int argc, char **argv) {
	*options = (struct compare_options){.warmup = 1};
	for (int option; (option = getopt_long(argc, argv, ":e:M:r:jh", long_options, NULL)) != -1;) {
		int r = take_option(options, option, argv);
		if (r < 0 || options->helped)
			return r;
	}
	options->sides = argv + optind;
	options->n_sides = (size_t)(argc - optind);
	if (options->n_sides < 2 || options->n_sides > MOST_SIDES)
		return fail(-EINVAL,
		            "compare takes 2 to %d sides, each a command line in one argument or @FILE; see 'cpcctl "
		            "compare --help'",
		            MOST_SIDES);
	for (size_t i = 0; i < options->n_limits; i++)
		if (options->limits[i].region && !options->regions)
			return fail(-EINVAL, "a limit for the region '%s' needs --regions", options->limits[i].region);
	return 0;
}

void compare_options_clear(struct compare_options *options) {
	for (size_t i = 0; i < options->n_limits; i++) {
		free(options->limits[i].name);
		free(options->limits[i].region);
	}
	free(options->limits);
	free(options->events);
	free(options->metrics);
}
