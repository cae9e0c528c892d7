/* cpcctl encode: the register values of events. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "build_config.h"
#include "client/cpcctl/encode/machine.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/text.h"
#include "client/cpcctl/subcommands.h"
#include "pcbe/events/fields.h"
#include "pcbe/models/models.h"
#include "proto/spec.h"

static const char usage[] =
	"Usage: cpcctl encode [--cpuid ID] [--event-tables DIR] [--json] EVENT...\n"
	"\n"
	"Shows the register values that count each event. Needs no daemon.\n"
	"\n"
	"  --cpuid ID          for another processor: AuthenticAMD-25-1-1, GenuineIntel-6-55-4,\n"
	"                      0x00000000410fd0c0 (Arm) or 0x004e1202 (POWER)\n"
	"  --event-tables DIR  a pmu-events or perfmon tree (default " CPCD_DEFAULT_EVENT_TABLES ")\n"
	"  --json              an object for each event and PMU, one to a line\n"
	"\n"
	"Examples:\n"
	"  cpcctl encode cycles cpu/event=0xc1,cmask=2,inv/\n"
	"  cpcctl encode --cpuid GenuineIntel-6-55-4 --json l2_rqsts.miss\n";

static const struct {
	const char *name, *meaning;
} field_meanings[] = {
	{"event", "event code"},
	{"umask", "unit mask"},
	{"cmask", "count the cycles with at least this many events"},
	{"thresh", "count the cycles with at least this many events"},
	{"inv", "invert that test: fewer than this many"},
	{"edge", "count each time that the condition begins"},
	{"any", "count both threads of the core"},
	{"eq", "make that test: exactly this many"},
	{"pc", "pin control"},
	{"threadmask", "the threads to count"},
	{"slicemask", "the L3 slices to count"},
	{"enallcores", "count every core"},
	{"enallslices", "count every L3 slice"},
	{"rdwrmask", "reads (1) or writes (2)"},
};

static const struct {
	unsigned flag;
	const char *meaning;
} flag_meanings[] = {
	{ENCODING_WIDE, "it sees more than one hardware thread, so it takes the 'cpus' grant"},
	{ENCODING_PER_DOMAIN, "it is counted once for all the CPUs that share the unit"},
	{ENCODING_PAIRED, "it also occupies the next PIC"},
	{ENCODING_SLOTS, "on the perf back end it leads the group of the topdown-* events"},
	{ENCODING_IN_GUESTS, "it counts in virtual machines (:G)"},
	{ENCODING_IN_HOST, "it counts on their host (:H)"},
};

static void print_bits(uint64_t mask, int width) {
	char *text = cpu_list_format(&(struct cpu_list){.words = {mask}});
	printf("%-*s", width, text ? text : "?");
	free(text);
}

static void print_field(const struct encoding *encoding, const struct pmu_format *field) {
	uint64_t value = field_get(encoding, field);
	if (field->word != 0 || (!value && strcmp(field->name, "event") != 0))
		return;
	const char *meaning = "";
	for (size_t i = 0; i < ARRAY_SIZE(field_meanings); i++)
		if (!strcmp(field->name, field_meanings[i].name))
			meaning = field_meanings[i].meaning;
	printf("    %-12s 0x%-6" PRIx64 " %-4s ", field->name, value, count_bits(field->mask) > 1 ? "bits" : "bit");
	print_bits(field->mask, *meaning ? 17 : 0);
	printf("%s\n", meaning);
}

static void print_pics(uint64_t pics) {
	printf("  PICs    ");
	print_bits(pics & GENERAL_PICS, 0);
	if (pics >> FIXED_PIC_BASE) {
		printf("%sfixed ", pics & GENERAL_PICS ? ", " : "");
		print_bits(pics >> FIXED_PIC_BASE, 0);
	}
	printf("\n");
}

static void print_text(const struct encoding *encoding) {
	const struct pmu *pmu = encoding->pmu;
	printf(pmu->model ? "  PMU     %s (%s)\n" : "  PMU     %s\n", pmu->name, pmu->model ? model_name(pmu) : "");
	bool fixed_only = encoding->pics && !(encoding->pics & GENERAL_PICS);
	printf("  config  0x%" PRIx64 "%s\n", encoding->config[0],
	       fixed_only ? " (names a fixed PIC; no select value)" : "");
	for (size_t i = 0; i < pmu->n_formats && !fixed_only; i++)
		print_field(encoding, &pmu->formats[i]);
	if (encoding->config[1] || encoding->extras)
		printf("  extra   0x%" PRIx64 " (the filter register; config1 for perf)\n", encoding->config[1]);
	if (encoding->config[2])
		printf("  config2 0x%" PRIx64 "\n", encoding->config[2]);
	if (encoding->pics)
		print_pics(encoding->pics);
	printf("  mode    %s%s\n", mode_name(encoding->mode),
	       encoding->flags & ENCODING_MODELESS ? " (it has no filter)" : "");
	for (size_t i = 0; i < ARRAY_SIZE(flag_meanings); i++)
		if (encoding->flags & flag_meanings[i].flag)
			printf("  note    %s\n", flag_meanings[i].meaning);
}

static void print_heading(const struct encode_machine *machine, const char *text, const struct resolution *resolution) {
	printf("%s on %s\n", text, machine->processor);
	size_t name_length = strcspn(resolution->event, "/");
	for (size_t i = 0; i < catalog_n_events(machine->catalog); i++) {
		Cpcd__Event event;
		catalog_event(machine->catalog, i, &event);
		if (!strcmp(event.name, resolution->event) ||
		    (!strncmp(event.name, resolution->event, name_length) && !event.name[name_length])) {
			printf("  about   %s\n  source  %s\n", *event.brief ? event.brief : event.name, event.source);
			break;
		}
	}
	if (resolution->unit[0])
		printf("  unit    %g %s\n", resolution->scale, resolution->unit);
}

static void print_json(const char *text, const struct encoding *encoding) {
	fputs("{\"event\":", stdout);
	put_json(stdout, text);
	put_json_member(stdout, "pmu", strcmp(encoding->pmu->name, "cpu") != 0 ? encoding->pmu->name : "core");
	printf(",\"config\":\"0x%" PRIx64 "\"", encoding->config[0]);
	if (encoding->config[1] || encoding->extras)
		printf(",\"extra\":\"0x%" PRIx64 "\"", encoding->config[1]);
	else
		put_json_member(stdout, "extra", NULL);
	put_json_bits(stdout, "pics", encoding->pics & GENERAL_PICS);
	if (encoding->pics >> FIXED_PIC_BASE)
		put_json_bits(stdout, "fixed_pics", encoding->pics >> FIXED_PIC_BASE);
	if (encoding->config[2])
		printf(",\"config2\":\"0x%" PRIx64 "\"", encoding->config[2]);
	puts("}");
}

static bool encode_request(const struct encode_machine *machine, const Cpcd__Request *request, bool json) {
	struct resolution resolution;
	struct refusal refusal;
	if (catalog_resolve(machine->catalog, request, CPCD__MODE__MODE_ALL, &resolution, &refusal) < 0) {
		fflush(stdout);
		return fail(false, "%s: %s", request->text, refusal.text);
	}
	if (!json)
		print_heading(machine, request->text, &resolution);
	for (size_t i = 0; i < resolution.n_encodings; i++) {
		const struct encoding *encoding = &resolution.encodings[i];
		/* The boxes of an uncore unit are alike; core types are not. */
		if (i && encoding->pmu->kind != PMU_CORE)
			break;
		if (json)
			print_json(request->text, encoding);
		else
			print_text(encoding);
	}
	resolution_clear(&resolution);
	return true;
}

static bool encode_spec(const struct encode_machine *machine, const char *spec, bool json) {
	Cpcd__Set *set;
	struct refusal refusal;
	if (spec_parse(spec, &set, &refusal) < 0)
		return fail(false, "%s", refusal.text);
	bool all_encoded = true;
	for (size_t i = 0; i < set->n_requests; i++)
		all_encoded &= encode_request(machine, set->requests[i], json);
	set_free(set);
	return all_encoded;
}

int encode_main(int argc, char **argv) {
	static const struct option options[] = {
		{"cpuid", required_argument, NULL, 'c'},
		{"event-tables", required_argument, NULL, 't'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	const char *cpuid = NULL, *event_tables = NULL;
	bool json = false;
	for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		switch (option) {
		case 'c':
			cpuid = optarg;
			break;
		case 't':
			event_tables = optarg;
			break;
		case 'j':
			json = true;
			break;
		case 'h':
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		default:
			complain_of_option("encode", option, argv);
			return EXIT_USAGE;
		}
	}
	if (optind == argc)
		return fail(EXIT_USAGE, "name an event to encode, as in 'cpcctl encode cycles'");

	struct encode_machine machine;
	struct refusal refusal;
	if (encode_machine_open(cpuid, event_tables, &machine, &refusal) < 0)
		return fail(refusal.code == CPCD__CODE__BAD_SPEC ? EXIT_USAGE : EXIT_FAILURE, "%s", refusal.text);
	bool all_encoded = true;
	for (int i = optind; i < argc; i++)
		all_encoded &= encode_spec(&machine, argv[i], json);
	encode_machine_close(&machine);
	return all_encoded ? EXIT_SUCCESS : EXIT_FAILURE;
}
