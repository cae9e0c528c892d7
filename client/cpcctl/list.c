/* cpcctl list: the events and metrics of the daemon, or of a processor that is not here. */
#include <getopt.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/encode/encode.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/text.h"
#include "client/cpcctl/subcommands.h"
#include "client/metrics/lacking.h"
#include "client/metrics/own_metrics.h"
#include "client/metrics/sources.h"
#include "proto/listing.h"

#define NAME_WIDTH 42
#define DETAIL_INDENT 6

static const char help[] =
	"Usage: cpcctl list [OPTIONS] [PATTERN]\n"
	"\n"
	"List events and metrics, where each name comes from, and whether you can count it here.\n"
	"PATTERN is part of a name, a topic or a metric group, in any letter case.\n"
	"\n"
	"Options:\n"
	"  -v, --long              the long descriptions\n"
	"      --full              all that is known: aliases, PMU, counters, sampling period, expression\n"
	"      --names             only the names, one on each line\n"
	"      --topics            only the topics and metric groups\n"
	"  -j, --json              a JSON object on each line, with all that is known\n"
	"      --events            leave out the metrics\n"
	"      --metrics           leave out the events\n"
	"      --available         leave out the events that you cannot count here\n"
	"      --cpuid ID          list another processor's, such as AuthenticAMD-25-1-1; needs no daemon\n"
	"      --event-tables DIR  read this tree of tables; needs no daemon\n"
	"\n"
	"Examples:\n"
	"  cpcctl list --available\n"
	"  cpcctl list --full branch\n"
	"  cpcctl list --metrics topdown\n"
	"  cpcctl list --cpuid GenuineIntel-6-55-4 --event-tables ./pmu-events l2_rqsts\n";

enum style {
	STYLE_SHORT,
	STYLE_LONG,
	STYLE_FULL,
	STYLE_NAMES,
	STYLE_TOPICS,
	STYLE_JSON
};

struct lister {
	enum style style;
	const char *pattern, *cpuid, *event_tables;
	bool no_events, no_metrics, only_available;
	int width;
	size_t n_listed;
	char *heading;  /* the latest that was printed */
	char *cause;    /* the latest reason that was printed for an unavailable event */
	char **printed; /* the topics of STYLE_TOPICS, or the metrics of STYLE_NAMES */
	size_t n_printed;
	Cpcd__Metric **of_groups; /* copies of the metrics of the built-in groups, listed or not */
	size_t n_of_groups;
};

/* Remembers a text, and tells whether it differs from the previous one. */
static bool changes(char **latest, const char *text) {
	if (*latest && strcmp(*latest, text) == 0)
		return false;
	free(*latest);
	*latest = must(strdup(text));
	return true;
}

static void print_line(const char *text) {
	put_text(stdout, text);
	putchar('\n');
}

static void print_once(struct lister *lister, const char *text) {
	for (size_t i = 0; i < lister->n_printed; i++)
		if (strcmp(lister->printed[i], text) == 0)
			return;
	*APPEND(lister->printed, lister->n_printed) = must(strdup(text));
	print_line(text);
}

static void print_detail(const struct lister *lister, const char *label, const char *text) {
	if (!text || !*text)
		return;
	int column = printf("%*s%s%s", DETAIL_INDENT, "", label, *label ? ": " : "");
	put_wrapped(stdout, text, column, DETAIL_INDENT + (*label ? 2 : 0), lister->width);
}

static void print_list_detail(const struct lister *lister, const char *label, char *const *texts, size_t n_texts) {
	char *list = NULL;
	for (size_t i = 0; i < n_texts; i++)
		append_text(&list, ", ", "%s", texts[i]);
	print_detail(lister, label, list);
	free(list);
}

static void print_entry(struct lister *lister, const char *topic, const char *source, const char *name,
                        const char *brief, const char *details) {
	char *heading = NULL;
	append_text(&heading, "", "%s [%s]:", *topic ? topic : "other", source);
	bool first = !lister->heading;
	if (changes(&lister->heading, heading)) {
		fputs(first ? "" : "\n", stdout);
		print_line(heading);
	}
	free(heading);
	fputs("  ", stdout);
	put_text(stdout, name);
	int column = 2 + text_width(name);
	if (lister->style == STYLE_SHORT && *brief) {
		int indent = lister->width / 2 < NAME_WIDTH ? lister->width / 2 : NAME_WIDTH;
		if (column >= indent)
			putchar('\n');
		printf("%*s", column >= indent ? indent : indent - column, "");
		put_wrapped(stdout, brief, indent, indent, lister->width);
		return;
	}
	putchar('\n');
	if (lister->style == STYLE_SHORT)
		return;
	if (!*details || (lister->style == STYLE_FULL && strncmp(details, brief, strlen(brief)) != 0))
		print_detail(lister, "", brief);
	print_detail(lister, "", details);
}

static void print_pics_detail(const struct lister *lister, const char *label, uint64_t mask) {
	char *list = NULL;
	FOR_EACH_BIT (pic, mask)
		append_text(&list, ",", "%u", pic);
	print_detail(lister, label, list);
	free(list);
}

static void print_event_json(const Cpcd__Event *event) {
	fputs("{\"event\":", stdout);
	put_json(stdout, event->name);
	put_json_array(stdout, "aliases", event->aliases, event->n_aliases);
	put_json_member(stdout, "pmu", event->pmu);
	put_json_member(stdout, "source", event->source);
	put_json_member(stdout, "topic", event->topic);
	put_json_member(stdout, "brief", event->brief);
	put_json_member(stdout, "details", event->details);
	printf(",\"period\":%s", event->period ? plain(event->period).text : "null");
	if (event->pics) {
		put_json_bits(stdout, "pics", event->pics & GENERAL_PICS);
		put_json_bits(stdout, "fixed_pics", event->pics >> FIXED_PIC_BASE);
	} else {
		fputs(",\"pics\":null,\"fixed_pics\":null", stdout);
	}
	printf(",\"cpus_only\":%s,\"available\":%s", event->cpus_only ? "true" : "false",
	       *event->unavailable ? "false" : "true");
	put_json_member(stdout, "unavailable", event->unavailable);
	puts("}");
}

static void print_event(struct lister *lister, const Cpcd__Event *event) {
	char *name = must(strdup(event->name));
	if (strncmp(event->pmu, "cpu_", 4) == 0)
		append_text(&name, " ", "[%s]", event->pmu);
	if (*event->unavailable || event->cpus_only)
		append_text(&name, " ", "%s", *event->unavailable ? "(unavailable)" : "(CPUs only)");
	print_entry(lister, event->topic, event->source, name, event->brief, event->details);
	free(name);
	if (lister->style == STYLE_FULL) {
		print_list_detail(lister, "aliases", event->aliases, event->n_aliases);
		print_detail(lister, "PMU", event->pmu);
		print_pics_detail(lister, "general PICs", event->pics & GENERAL_PICS);
		print_pics_detail(lister, "fixed PICs", event->pics >> FIXED_PIC_BASE);
		print_detail(lister, "sampling period", event->period ? grouped(event->period, 0).text : "");
	}
	/* A machine without a PMU has one reason for hundreds of events, which may each open with the event's name. */
	const char *named = strstr(event->unavailable, event->name);
	const char *cause = named ? named + strlen(event->name) : event->unavailable;
	if (*event->unavailable && (changes(&lister->cause, cause) || lister->style == STYLE_FULL))
		print_detail(lister, "unavailable", event->unavailable);
}

static int list_event(void *context, const Cpcd__Event *event) {
	struct lister *lister = context;
	if (!event_matches(event, lister->pattern) || (lister->only_available && *event->unavailable))
		return 0;
	lister->n_listed++;
	if (lister->style == STYLE_NAMES) {
		print_line(event->name);
		for (size_t i = 0; i < event->n_aliases; i++)
			print_line(event->aliases[i]);
	} else if (lister->style == STYLE_TOPICS) {
		print_once(lister, event->topic);
	} else if (lister->style == STYLE_JSON) {
		print_event_json(event);
	} else {
		print_event(lister, event);
	}
	return 0;
}

static void print_metric_json(const Cpcd__Metric *metric) {
	fputs("{\"metric\":", stdout);
	put_json(stdout, metric->name);
	put_json_array(stdout, "groups", metric->groups, metric->n_groups);
	put_json_member(stdout, "pmu", metric->pmu);
	put_json_member(stdout, "source", metric->source);
	put_json_member(stdout, "brief", metric->brief);
	put_json_member(stdout, "details", metric->details);
	put_json_member(stdout, "expression", metric->expression);
	put_json_member(stdout, "scale_unit", metric->scale_unit);
	puts("}");
}

static void print_metric(struct lister *lister, const Cpcd__Metric *metric) {
	char *name = must(strdup(metric->name));
	if (*metric->pmu)
		append_text(&name, " ", "[%s]", metric->pmu);
	print_entry(lister, "metrics, for stat -M", metric->source, name, metric->brief, metric->details);
	free(name);
	if (lister->style != STYLE_SHORT)
		print_list_detail(lister, "groups", metric->groups, metric->n_groups);
	if (lister->style == STYLE_FULL) {
		print_detail(lister, "expression", metric->expression);
		print_detail(lister, "scale and unit", metric->scale_unit);
	}
}

static Cpcd__Metric *copy_metric(const Cpcd__Metric *metric) {
	uint8_t *packed = NEW_ARRAY(uint8_t, cpcd__metric__get_packed_size(metric));
	Cpcd__Metric *copy = must(cpcd__metric__unpack(NULL, cpcd__metric__pack(metric, packed), packed));
	free(packed);
	return copy;
}

static int list_metric(void *context, const Cpcd__Metric *metric) {
	struct lister *lister = context;
	if (metric_is_of_built_in_group(metric))
		*APPEND(lister->of_groups, lister->n_of_groups) = copy_metric(metric);
	if (!metric_matches(metric, lister->pattern))
		return 0;
	lister->n_listed++;
	if (lister->style == STYLE_NAMES)
		print_once(lister, metric->name);
	else if (lister->style == STYLE_TOPICS)
		for (size_t i = 0; i < metric->n_groups; i++)
			print_once(lister, metric->groups[i]);
	else if (lister->style == STYLE_JSON)
		print_metric_json(metric);
	else
		print_metric(lister, metric);
	return 0;
}

static int list_from_daemon(struct lister *lister) {
	struct cpcd_client *client = NULL;
	struct listing listing = {0};
	int r = connection_open(&client);
	if (r == 0 && !lister->no_events)
		r = listing_fetch(&listing, client, lister->pattern, false);
	if (r == 0 && !lister->no_metrics)
		r = listing_fetch(&listing, client, "", true);
	connection_close(client);
	for (size_t i = 0; r == 0 && i < listing.n_events; i++)
		list_event(lister, listing.events[i]);
	for (size_t i = 0; r == 0 && i < listing.n_metrics; i++)
		list_metric(lister, listing.metrics[i]);
	listing_clear(&listing);
	return r;
}

static int list_from_tables(struct lister *lister) {
	struct encode_visitor visitor = {lister->no_events ? NULL : list_event, lister->no_metrics ? NULL : list_metric,
	                                 lister};
	struct refusal refusal;
	int r = encode_list(lister->cpuid, lister->event_tables, &visitor, &refusal);
	return r < 0 ? fail(r, "%s", refusal.text) : 0;
}

static int list_own_metrics(struct lister *lister) {
	struct own_metrics own = {0};
	struct refusal refusal;
	int r = own_metrics_read_directory(&own, &refusal);
	for (size_t i = 0; r == 0 && i < own.n_all; i++)
		list_metric(lister, &own.all[i]->definition);
	own_metrics_clear(&own);
	return r < 0 ? fail(r, "%s", refusal.text) : 0;
}

/* Of the group that the pattern names, or of the main ones in a list of all metrics for people. Gives whether it did.
 */
static bool tell_of_lacking_groups(const struct lister *lister) {
	const Cpcd__Metric *const *all = (const Cpcd__Metric *const *)lister->of_groups;
	bool lists_all = lister->no_events && !*lister->pattern && lister->style <= STYLE_FULL, told = false;
	fflush(stdout);
	for (size_t i = 0; built_in_groups[i].name && !(told && !lister->n_of_groups); i++) {
		const char *group = built_in_groups[i].name;
		if (lists_all ? i >= N_MAIN_GROUPS : strcasecmp(lister->pattern, group) != 0)
			continue;
		struct refusal refusal;
		char *types = core_types_lacking(all, lister->n_of_groups, group);
		if (types)
			complain("%s lacks the group %s: %s", types, group, CORE_TYPE_LACKS);
		free(types);
		if (check_built_in_group(all, lister->n_of_groups, group, &refusal) < 0) {
			complain("%s", refusal.text);
			told = true;
		}
	}
	return told;
}

/* Gives 1 after printing the help. */
static int parse_options(struct lister *lister, int argc, char **argv) {
	enum {
		STYLE = 0x100, /* plus an enum style */
		EVENTS = 0x200,
		METRICS,
		AVAILABLE,
		CPUID,
		EVENT_TABLES
	};
	static const struct option options[] = {
		{"long", no_argument, NULL, 'v'},
		{"full", no_argument, NULL, STYLE + STYLE_FULL},
		{"names", no_argument, NULL, STYLE + STYLE_NAMES},
		{"topics", no_argument, NULL, STYLE + STYLE_TOPICS},
		{"json", no_argument, NULL, 'j'},
		{"events", no_argument, NULL, EVENTS},
		{"metrics", no_argument, NULL, METRICS},
		{"available", no_argument, NULL, AVAILABLE},
		{"cpuid", required_argument, NULL, CPUID},
		{"event-tables", required_argument, NULL, EVENT_TABLES},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	bool events = false, metrics = false;
	for (int option; (option = getopt_long(argc, argv, ":vjh", options, NULL)) != -1;) {
		if (option == 'v' || option == 'j')
			lister->style = option == 'v' ? STYLE_LONG : STYLE_JSON;
		else if (option >= STYLE && option < EVENTS)
			lister->style = (enum style)(option - STYLE);
		else if (option == EVENTS || option == METRICS)
			*(option == EVENTS ? &events : &metrics) = true;
		else if (option == AVAILABLE)
			lister->only_available = true;
		else if (option == CPUID || option == EVENT_TABLES)
			*(option == CPUID ? &lister->cpuid : &lister->event_tables) = optarg;
		else if (option == 'h')
			return fputs(help, stdout), 1;
		else
			return complain_of_option("list", option, argv), -EINVAL;
	}
	if (argc - optind > 1)
		return fail(-EINVAL, "list takes one pattern; put one that has blanks in quotes");
	lister->pattern = optind < argc ? argv[optind] : "";
	lister->no_events = metrics && !events;
	lister->no_metrics = events && !metrics;
	return 0;
}

int list_main(int argc, char **argv) {
	struct lister lister = {.width = prose_width(stdout)};
	int r = parse_options(&lister, argc, argv);
	if (r == 0)
		r = lister.cpuid || lister.event_tables ? list_from_tables(&lister) : list_from_daemon(&lister);
	if (r == 0 && !lister.no_metrics)
		r = list_own_metrics(&lister);
	bool told = r == 0 && !lister.no_metrics && tell_of_lacking_groups(&lister);
	if (r == 0 && !told && !lister.n_listed && lister.style <= STYLE_FULL)
		complain("nothing matches '%s'; 'cpcctl list --topics' shows what there is", lister.pattern);
	for (size_t i = 0; i < lister.n_printed; i++)
		free(lister.printed[i]);
	free(lister.printed);
	for (size_t i = 0; i < lister.n_of_groups; i++)
		cpcd__metric__free_unpacked(lister.of_groups[i], NULL);
	free(lister.of_groups);
	free(lister.heading);
	free(lister.cause);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
