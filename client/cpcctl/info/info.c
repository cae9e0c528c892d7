/* cpcctl info: what the daemon can do here for this caller, and the cause and the fix of what it cannot. */
#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/info/self_test.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/text.h"
#include "client/cpcctl/subcommands.h"

#define LABEL_WIDTH 12
#define SELF_TEST 0x100

static const char help[] =
	"Usage: cpcctl info [--json | --self-test]\n"
	"\n"
	"Show the back end, the PMUs, your grants and quotas, and for what is unavailable,\n"
	"the cause and the fix.\n"
	"\n"
	"Options:\n"
	"  -j, --json       one JSON object\n"
	"      --self-test  also count work of known length, to check this machine; exits with 1 if a check fails\n"
	"\n"
	"Examples:\n"
	"  cpcctl info\n"
	"  cpcctl info --self-test > report.txt\n"
	"  cpcctl info --json | jq -r '.grants[]'\n";

static void print_item(int indent, const char *label, const char *text) {
	printf("%*s%-*s", indent, "", LABEL_WIDTH - indent, label);
	put_wrapped(stdout, text && *text ? text : "none", LABEL_WIDTH, LABEL_WIDTH, prose_width(stdout));
}

static void print_words(int indent, const char *label, char *const *words, size_t n_words) {
	char *text = NULL;
	for (size_t i = 0; i < n_words; i++)
		append_text(&text, " ", "%s", words[i]);
	print_item(indent, label, text);
	free(text);
}

static void print_pmu(const Cpcd__Pmu *pmu) {
	char *text = NULL;
	append_text(&text, "", "%s, through %s", pmu->kind, pmu->backend);
	if (*pmu->model)
		append_text(&text, "; ", "%s", pmu->model);
	if (pmu->general_pics || pmu->fixed_pics)
		append_text(&text, "; ", "%u general and %u fixed PICs", pmu->general_pics, pmu->fixed_pics);
	if (pmu->width)
		append_text(&text, "; ", "%u bits", pmu->width);
	if (*pmu->cpus)
		append_text(&text, "; ", "CPUs %s", pmu->cpus);
	if (pmu->overflow_notice)
		append_text(&text, "; ", "overflow notice");
	for (size_t i = 0; i < pmu->n_attributes; i++)
		append_text(&text, i ? " " : "; attributes: ", "%s", pmu->attributes[i]);
	int column = printf("  %-*s ", LABEL_WIDTH - 3, pmu->name);
	put_wrapped(stdout, text, column, LABEL_WIDTH, prose_width(stdout));
	free(text);
}

static const char *cgroup_words(const char *method) {
	if (strcmp(method, "bpf") == 0)
		return "bpf (exact; any number of cgroups on one set of counters)";
	if (strcmp(method, "kernel") == 0)
		return "kernel (exact; a descriptor for each event, CPU and cgroup)";
	if (strcmp(method, "timer") == 0)
		return "timer (estimated, within bounds)";
	return *method ? method : "cannot be counted";
}

static void print_description(const Cpcd__Description *description) {
	print_item(0, "Back end:", description->backend);
	print_item(0, "Processor:", *description->processor ? description->processor : "unknown");
	print_item(0, "CPUs:", description->cpus);
	print_item(0, "Cgroups:", cgroup_words(description->cgroup_method));
	puts("\nPMUs:");
	for (size_t i = 0; i < description->n_pmus; i++)
		print_pmu(description->pmus[i]);
	printf("\nYou are uid %u:\n", description->uid);
	print_words(2, "grants:", description->grants, description->n_grants);
	for (size_t i = 0; i < description->n_quotas; i++) {
		const Cpcd__Quota *quota = description->quotas[i];
		printf("  %-*s%s: %s of %s\n", LABEL_WIDTH - 2, i ? "" : "quotas:", quota->name, grouped(quota->used, 0).text,
		       grouped(quota->limit, 0).text);
	}
	for (size_t i = 0; i < description->n_notes; i++) {
		printf("\nUnavailable (%s):\n", description->notes[i]->topic);
		print_item(2, "cause:", description->notes[i]->cause);
		print_item(2, "fix:", description->notes[i]->fix);
	}
}

static void open_object(size_t index, const char *key, const char *text) {
	printf("%s{\"%s\":", index ? "," : "", key);
	put_json(stdout, text);
}

static void print_json(const Cpcd__Description *description) {
	open_object(0, "backend", description->backend);
	put_json_member(stdout, "processor", description->processor);
	put_json_member(stdout, "cpus", description->cpus);
	put_json_member(stdout, "cgroup_method", description->cgroup_method);
	printf(",\"uid\":%u", description->uid);
	put_json_array(stdout, "grants", description->grants, description->n_grants);
	fputs(",\"pmus\":[", stdout);
	for (size_t i = 0; i < description->n_pmus; i++) {
		const Cpcd__Pmu *pmu = description->pmus[i];
		open_object(i, "name", pmu->name);
		put_json_member(stdout, "kind", pmu->kind);
		put_json_member(stdout, "backend", pmu->backend);
		put_json_member(stdout, "model", pmu->model);
		put_json_member(stdout, "cpus", pmu->cpus);
		put_json_array(stdout, "attributes", pmu->attributes, pmu->n_attributes);
		printf(",\"general_pics\":%u,\"fixed_pics\":%u,\"width\":%u,\"overflow_notice\":%s}", pmu->general_pics,
		       pmu->fixed_pics, pmu->width, pmu->overflow_notice ? "true" : "false");
	}
	fputs("],\"quotas\":[", stdout);
	for (size_t i = 0; i < description->n_quotas; i++) {
		const Cpcd__Quota *quota = description->quotas[i];
		open_object(i, "name", quota->name);
		printf(",\"used\":%" PRIu64 ",\"limit\":%" PRIu64 "}", quota->used, quota->limit);
	}
	fputs("],\"notes\":[", stdout);
	for (size_t i = 0; i < description->n_notes; i++) {
		open_object(i, "topic", description->notes[i]->topic);
		put_json_member(stdout, "cause", description->notes[i]->cause);
		put_json_member(stdout, "fix", description->notes[i]->fix);
		putchar('}');
	}
	puts("]}");
}

int info_main(int argc, char **argv) {
	static const struct option options[] = {
		{"json", no_argument, NULL, 'j'},
		{"self-test", no_argument, NULL, SELF_TEST},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	bool json = false, tests = false;
	for (int option; (option = getopt_long(argc, argv, ":jh", options, NULL)) != -1;) {
		if (option == 'j')
			json = true;
		else if (option == SELF_TEST)
			tests = true;
		else if (option == 'h')
			return fputs(help, stdout), EXIT_SUCCESS;
		else
			return complain_of_option("info", option, argv), EXIT_FAILURE;
	}
	if (no_more_arguments(argc, argv) < 0)
		return EXIT_FAILURE;
	if (json && tests)
		return fail(EXIT_FAILURE, "the report of --self-test is for people; give it or --json, not both");
	struct cpcd_client *client = NULL;
	Cpcd__Reply *reply;
	int r = connection_open(&client);
	/* A standalone daemon knows of broken tables only once a call has needed them, as even an empty page does. */
	if (r == 0 && (r = checked(client_list(client, "", true, UINT32_MAX, &reply))) == 0)
		reply_free(reply);
	if (r == 0 && (r = checked(client_describe(client, &reply))) == 0) {
		if (json)
			print_json(reply->description);
		else
			print_description(reply->description);
		if (tests)
			r = self_test(client, reply->description);
		reply_free(reply);
	}
	connection_close(client);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
