#include "client/cpcctl/illumos/pic_tool.h"

#include "client/cpcctl/connection.h"
#include "client/cpcctl/illumos/pic_spec.h"
#include "client/cpcctl/message.h"

#define LONG_HELP 0x100
#define HELP_WIDTH 79

const struct option pic_tool_long_options[] = {{"help", no_argument, NULL, LONG_HELP}, {0}};

static const char grammar[] =
	"\nA SPEC is a list of tokens between commas. N is the number of a counter; without it, a token applies to all.\n"
	"  picN=EVENT            count the event on counter N\n"
	"  EVENT                 count it on the next counter that can\n"
	"  sys[N], nouser[N]     count in the kernel too; do not count in user mode\n"
	"  ATTRIBUTE[N][=VALUE]  set an attribute, by default to 1\n";

static int complain_in(const struct pic_tool *tool, const char *function, int result, const char *text) {
	if (result < 0)
		complain("%s%s%s", tool->names_functions ? function : "", tool->names_functions ? ": " : "", text);
	return result;
}

int pic_tool_check_fault(const struct pic_tool *tool, const char *function, int result) {
	return complain_in(tool, function, result, cpc_last_error());
}

int pic_tool_check(const struct pic_tool *tool, const char *function, int result) {
	return complain_in(tool, function, result, cpcd_last_error());
}

static int load_counters(struct pic_tool *tool) {
	int r = connection_open(&tool->client);
	return r < 0 ? r : pic_tool_check_fault(tool, "cpc_open", counters_load(&tool->counters, tool->client));
}

static void print_word(const char *word, size_t *column) {
	if (!*column || *column + 1 + strlen(word) > HELP_WIDTH)
		*column = (size_t)printf("\n   ") - 1;
	*column += (size_t)printf(" %s", word);
}

/* Events that the same PICs can count are listed together. */
static void print_events(const struct counters *counters, bool generic) {
	bool *printed = NEW_ARRAY(bool, counters->n_events);
	for (size_t first = 0; first < counters->n_events; first++) {
		uint64_t pics = counters->events[first]->pics;
		if (printed[first] || !event_is_walked(counters->events[first], generic))
			continue;
		printf("\n%s events on", generic ? "Generic" : "Native");
		FOR_EACH_BIT (pic, pics)
			printf(" pic%u", pic);
		putchar(':');
		size_t column = 0;
		for (size_t i = first; i < counters->n_events; i++) {
			if (counters->events[i]->pics == pics && event_is_walked(counters->events[i], generic)) {
				print_word(counters->events[i]->name, &column);
				printed[i] = true;
			}
		}
		putchar('\n');
	}
	free(printed);
}

static int print_counters(struct pic_tool *tool) {
	const struct counters *counters = &tool->counters;
	fflush(stdout);
	if (load_counters(tool) < 0)
		return EXIT_FAILURE;
	printf("\nCounters: %s\n", counters->name);
	print_events(counters, true);
	print_events(counters, false);
	fputs("\nAttributes:", stdout);
	size_t column = 0;
	print_word("nouser", &column);
	print_word("sys", &column);
	for (size_t i = 0; i + 1 < counters->n_attributes; i++)
		print_word(counters->attributes[i], &column);
	printf("\n\n%s\n", counters->reference);
	return EXIT_SUCCESS;
}

int pic_tool_option(struct pic_tool *tool, int option, char **argv) {
	switch (option) {
	case 'c':
		APPEND(tool->sets, tool->n_sets)->spec = optarg;
		return -1;
	case 'D':
		tool->names_functions = true;
		return -1;
	case 'n':
		tool->hides_title = true;
		return -1;
	case 't':
		tool->shows_tick = true;
		return -1;
	case 'h':
	case LONG_HELP:
		printf("%s%s", tool->usage, grammar);
		return option == 'h' ? print_counters(tool) : EXIT_SUCCESS;
	default:
		complain_of_option(argv[0], option, argv);
		return EXIT_USAGE;
	}
}

int parse_seconds(const char *what, const char *text, uint64_t *ns) {
	char *end;
	double seconds = strtod(text, &end);
	if (*end || !(seconds >= 0.001 && seconds <= 1e9))
		return fail(-EINVAL, "%s takes seconds, from 0.001 up, not '%s'", what, text);
	*ns = (uint64_t)(seconds * (double)NS_PER_S);
	return 0;
}

int pic_tool_open(struct pic_tool *tool, const char *path) {
	if (!tool->n_sets)
		return fail(EXIT_USAGE, "give a set to count with -c, as in -c page-faults,task-clock; -h lists the events");
	if (load_counters(tool) < 0)
		return EXIT_FAILURE;
	for (struct pic_set *set = tool->sets; set < tool->sets + tool->n_sets; set++)
		if (pic_spec_parse(set->spec, &tool->counters, &set->requests, &set->pics) < 0 ||
		    requests_to_set(&set->requests, &set->set) < 0)
			return fail(EXIT_USAGE, "%sin '%s': %s", tool->names_functions ? "cpc_strtoset: " : "", set->spec,
			            cpc_last_error());
	return output_open(&tool->output, path, false, STDOUT_FILENO) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int pic_tool_close(struct pic_tool *tool, int status) {
	for (size_t i = 0; i < tool->n_sets; i++) {
		requests_clear(&tool->sets[i].requests);
		cpcd_set_free(tool->sets[i].set);
	}
	free(tool->sets);
	counters_clear(&tool->counters);
	connection_close(tool->client);
	return output_close(&tool->output) < 0 ? EXIT_FAILURE : status;
}

void print_count_titles(const struct pic_tool *tool) {
	FILE *out = tool->output.file;
	if (tool->shows_tick)
		fprintf(out, "%9s ", CPC_TICKREG_NAME);
	FOR_EACH_BIT (pic, tool->sets[0].pics)
		fprintf(out, "     pic%-2u", pic);
	fputc('\n', out);
}

void print_time(const struct pic_tool *tool) {
	fprintf(tool->output.file, "%7.3f ", (double)(monotonic_ns() - tool->start_ns) / (double)NS_PER_S);
}

void print_counts(const struct pic_tool *tool, const struct pic_set *set, const struct cpcd_buf *counts,
                  const char *remark) {
	FILE *out = tool->output.file;
	if (tool->shows_tick && counts)
		fprintf(out, "%9" PRIu64 " ", cpcd_buf_tick(counts));
	else if (tool->shows_tick)
		fprintf(out, "%9s ", "");
	bool exact = true;
	const char *cause = NULL;
	for (size_t i = 0; i < set->requests.n_items; i++) {
		bool counted = counts && set->requests.items[i].flags & CPC_COUNT_MODES;
		enum cpcd_state state = counted ? cpcd_buf_state(counts, i) : CPCD_STATE_EXACT;
		if (!counts || state == CPCD_STATE_WAITING)
			fprintf(out, "%9s ", counts ? "-" : "");
		else
			fprintf(out, "%9" PRIu64 " ", counted ? cpcd_buf_count(counts, i) : 0);
		exact &= state != CPCD_STATE_ESTIMATED;
		if (counted && !cause)
			cause = cpcd_buf_cause(counts, i);
	}
	if (!exact)
		fputs(" # estimated", out);
	if (cause)
		fprintf(out, " # incomplete: %s", cause);
	if (remark)
		fprintf(out, " # %s", remark);
	if (counts && tool->n_sets > 1)
		fprintf(out, " # %s", set->spec);
	fputc('\n', out);
}
