/* cpcctl status: who holds which PIC, and with what coverage. */
#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/measurement.h"
#include "client/cpcctl/output/text.h"
#include "client/cpcctl/subcommands.h"
#include "proto/cause.h"
#include "proto/listing.h"
#include "proto/spec.h"

static const char help[] =
	"Usage: cpcctl status [--all] [--json]\n"
	"\n"
	"Show the bindings with their coverage and, on the msr back end, what each PIC is counting.\n"
	"Other users' bindings are shown only to callers with the any-task grant.\n"
	"\n"
	"Options:\n"
	"  -a, --all    list the free PICs too\n"
	"  -j, --json   a JSON object on each line: the daemon's totals, each binding, each PIC\n"
	"\n"
	"Examples:\n"
	"  cpcctl status\n"
	"  cpcctl status --json | jq 'select(.type == \"binding\")'\n";

struct status_view {
	bool json, all;
	size_t n_holders, n_pics, n_free_pics;
};

static void print_health(const struct status_view *view, const Cpcd__Health *health) {
	printf(view->json ? "{\"type\":\"daemon\",\"clients\":%" PRIu64 ",\"bindings\":%" PRIu64 ",\"pics_in_use\":%" PRIu64
	                    ",\"perf_counters\":%" PRIu64 ",\"lost_records\":%" PRIu64 ",\"refusals\":{"
	                  : "Clients: %" PRIu64 "   Bindings: %" PRIu64 "   PICs in use: %" PRIu64
	                    "   perf counters: %" PRIu64 "   Lost records: %" PRIu64 "\n",
	       health->clients, health->bindings, health->pics_in_use, health->perf_counters, health->lost_records);
	size_t n_printed = 0;
	for (size_t i = 0; i < health->n_refusals; i++) {
		char name[64];
		refusal_code_name(health->refusals[i]->code, name, sizeof(name));
		if (view->json)
			printf("%s\"%s\":%" PRIu64, n_printed++ ? "," : "", name, health->refusals[i]->count);
		else if (health->refusals[i]->count)
			printf("%s%" PRIu64 " %s", n_printed++ ? ", " : "Refusals: ", health->refusals[i]->count, name);
	}
	fputs(view->json ? "}}\n" : n_printed ? "\n" : "", stdout);
}

static void print_holder_json(const Cpcd__Holder *holder, const char *command) {
	printf("{\"type\":\"binding\",\"binding\":%" PRIu64 ",\"uid\":%u,\"pid\":%u", holder->binding, holder->uid,
	       holder->pid);
	put_json_member(stdout, "command", command);
	put_json_member(stdout, "target", holder->target);
	put_json_member(stdout, "ended", ending_name((enum cpcd_ending)holder->ended));
	printf(",\"enabled\":%s,\"passed\":%s,\"requests\":[", holder->enabled ? "true" : "false",
	       holder->passed ? "true" : "false");
	for (size_t i = 0; i < holder->n_requests; i++) {
		const Cpcd__BoundRequest *request = holder->requests[i];
		printf("%s{\"event\":", i ? "," : "");
		put_json(stdout, request->event);
		put_json_member(stdout, "mode", mode_name(request->mode));
		if (request->cause)
			put_json_member(stdout, "cause", cause_name(cause_index(request->cause)));
		if (request->coverage < 0)
			fputs(",\"coverage\":null}", stdout);
		else
			printf(",\"coverage\":%.6g}", request->coverage);
	}
	puts("]}");
}

static void print_holder(const Cpcd__Holder *holder, const char *command) {
	printf("\nBinding %" PRIu64 " of ", holder->binding);
	put_text(stdout, command);
	printf(" (pid %u, uid %u), on ", holder->pid, holder->uid);
	put_text(stdout, holder->target);
	if (holder->passed)
		fputs(", passed as a descriptor", stdout);
	if (holder->ended)
		printf(", ended: %s", ending_name((enum cpcd_ending)holder->ended));
	printf("%s\n  coverage  mode    event\n", holder->enabled || holder->ended ? "" : ", disabled");
	for (size_t i = 0; i < holder->n_requests; i++) {
		const Cpcd__BoundRequest *request = holder->requests[i];
		if (request->coverage < 0 || request->cause)
			printf("%10s", "-");
		else
			printf("%9s%%", percentage(request->coverage, 1).text);
		printf("  %-6s  ", mode_name(request->mode));
		put_text(stdout, request->event);
		if (request->cause)
			printf(" (incomplete: %s)", cause_name(cause_index(request->cause)));
		putchar('\n');
	}
}

static void print_pic_json(const Cpcd__Pic *pic, const char *bindings) {
	fputs("{\"type\":\"pic\"", stdout);
	put_json_member(stdout, "pmu", pic->pmu);
	printf(",\"cpu\":%u,\"pic\":%u,\"fixed\":%s", pic->cpu, pic->pic % FIXED_PIC_BASE,
	       pic->pic >= FIXED_PIC_BASE ? "true" : "false");
	put_json_member(stdout, "use", pic->use);
	put_json_member(stdout, "event", pic->event);
	printf(",\"bindings\":[%s]", bindings ? bindings : "");
	if (*pic->event)
		printf(",\"coverage\":%.6g}\n", pic->coverage);
	else
		puts(",\"coverage\":null}");
}

static void print_pic(struct status_view *view, const Cpcd__Pic *pic, const char *bindings) {
	if (!view->all && strcmp(pic->use, "free") == 0) {
		view->n_free_pics++;
		return;
	}
	if (!view->n_pics++)
		printf("\n%-10s %4s  %-8s %-9s %8s  %s\n", "PMU", "CPU", "PIC", "use", "coverage", "event");
	char name[32];
	snprintf(name, sizeof(name), "%s%u", pic->pic >= FIXED_PIC_BASE ? "fixed " : "", pic->pic % FIXED_PIC_BASE);
	printf("%-10s %4u  %-8s %s", pic->pmu, pic->cpu, name, pic->use);
	if (*pic->event) {
		printf("  %7s%%  ", percentage(pic->coverage, 1).text);
		put_text(stdout, pic->event);
		if (bindings)
			printf(" for binding%s %s", pic->n_bindings > 1 ? "s" : "", bindings);
	} else if (strcmp(pic->use, "counting") == 0) {
		printf("  %8s  (another user's)", "");
	}
	putchar('\n');
}

static void print_page(struct status_view *view, const Cpcd__Status *status) {
	for (size_t i = 0; i < status->n_holders; i++, view->n_holders++) {
		const Cpcd__Holder *holder = status->holders[i];
		char *command =
			must(strndup(holder->command.len ? (const char *)holder->command.data : "", holder->command.len));
		if (view->json)
			print_holder_json(holder, command);
		else
			print_holder(holder, command);
		free(command);
	}
	for (size_t i = 0; i < status->n_pics; i++) {
		const Cpcd__Pic *pic = status->pics[i];
		char *bindings = NULL;
		for (size_t j = 0; j < pic->n_bindings; j++)
			append_text(&bindings, ",", "%" PRIu64, pic->bindings[j]);
		if (view->json)
			print_pic_json(pic, bindings);
		else
			print_pic(view, pic, bindings);
		free(bindings);
	}
}

static int print_status(struct status_view *view, struct cpcd_client *client) {
	uint32_t cursor = 0;
	uint64_t n_bindings = 0;
	do {
		Cpcd__Reply *reply;
		int r = checked(client_status(client, false, cursor, &reply));
		if (r < 0)
			return r;
		if (!cursor && reply->status->health) {
			print_health(view, reply->status->health);
			n_bindings = reply->status->health->bindings;
		}
		print_page(view, reply->status);
		cursor = reply->status->next;
		reply_free(reply);
	} while (cursor);
	if (view->n_free_pics)
		printf("\nFree PICs: %zu\n", view->n_free_pics);
	if (!view->json && n_bindings > view->n_holders)
		printf("\nOther users' bindings, which only the any-task grant shows: %" PRIu64 "\n",
		       n_bindings - view->n_holders);
	return 0;
}

int status_main(int argc, char **argv) {
	static const struct option options[] = {
		{"all", no_argument, NULL, 'a'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	struct status_view view = {0};
	for (int option; (option = getopt_long(argc, argv, ":ajh", options, NULL)) != -1;) {
		if (option == 'a')
			view.all = true;
		else if (option == 'j')
			view.json = true;
		else if (option == 'h')
			return fputs(help, stdout), EXIT_SUCCESS;
		else
			return complain_of_option("status", option, argv), EXIT_FAILURE;
	}
	if (no_more_arguments(argc, argv) < 0)
		return EXIT_FAILURE;
	struct cpcd_client *client = NULL;
	int r = connection_open(&client);
	if (r == 0)
		r = print_status(&view, client);
	connection_close(client);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
