/* cpcctl why: watch a target once, and say where its time goes. */
#include <getopt.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/default_set.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/output/output.h"
#include "client/cpcctl/output/text.h"
#include "client/cpcctl/subcommands.h"
#include "client/cpcctl/why/pipeline.h"
#include "client/cpcctl/why/verdict.h"

#define DEFAULT_WATCH_NS (3 * NS_PER_S)

static const char help[] =
	"Usage: cpcctl why [OPTIONS] [-- COMMAND [ARGUMENTS]]\n"
	"\n"
	"Show where the time goes while a command runs, or else for 3 seconds, and say what to run next.\n"
	"\n"
	"Whose time (default: the command and all that it starts):\n"
	"  -p, --pid PIDS          running processes\n"
	"  -G, --cgroup CGROUP     a cgroup, as a directory or a path below the cgroup root\n"
	"  -a, --all-cpus          the whole machine\n"
	"\n"
	"Options:\n"
	"      --timeout MS        stop after this long, and send the command SIGTERM\n"
	"  -o, --output FILE       write to a file in place of standard error\n"
	"      --json              a JSON object for each node\n"
	"\n"
	"The exit status is that of 'cpcctl stat'.\n"
	"\n"
	"Examples:\n"
	"  cpcctl why -- make\n"
	"  cpcctl why -p 1234\n";

struct why_job {
	struct stat_options options;
	struct output output;
	struct notes notes;
	struct cpcd_client *client;
	struct time_watch watch;
	struct runner *runner;
	struct run run;
};

static int take_option(struct stat_options *options, int option, char **argv) {
	switch (option) {
	case 'p':
	case 'G':
	case 'a':
		return stat_options_take_target(&options->target, option, optarg);
	case 'T':
		return parse_milliseconds("--timeout", optarg, &options->timeout_ns);
	case 'o':
		options->output = optarg;
		return 0;
	case 'j':
		options->printer.format = FORMAT_JSON;
		return 0;
	case 'h':
		fputs(help, stdout);
		options->helped = true;
		return 0;
	default:
		complain_of_option("why", option, argv);
		return -EINVAL;
	}
}

static int parse_options(struct stat_options *options, int argc, char **argv) {
	static const struct option long_options[] = {
		{"pid", required_argument, NULL, 'p'},    {"cgroup", required_argument, NULL, 'G'},
		{"all-cpus", no_argument, NULL, 'a'},     {"timeout", required_argument, NULL, 'T'},
		{"output", required_argument, NULL, 'o'}, {"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},         {0},
	};
	options->target.inherit = true;
	for (int option; (option = getopt_long(argc, argv, "+:p:G:ao:jh", long_options, NULL)) != -1;) {
		int r = take_option(options, option, argv);
		if (r < 0 || options->helped)
			return r;
	}
	options->command = optind < argc ? argv + optind : NULL;
	if (!options->command && options->target.kind == TARGET_COMMAND)
		return fail(-EINVAL, "why needs a command after --, or one of -p, -G and -a");
	if (options->target.n_cgroups > 1)
		return fail(-EINVAL, "why looks at one cgroup; give -G once");
	if (!options->command && !options->timeout_ns)
		options->timeout_ns = DEFAULT_WATCH_NS;
	return 0;
}

/* Whatever keeps the pipeline from being counted, the time can still be told. */
static void plan_pipeline(struct why_job *job) {
	Cpcd__Reply *reply = NULL;
	if (connection_open(&job->client) < 0 || checked(client_describe(job->client, &reply)) < 0)
		notes_add(&job->notes, "the pipeline is not shown, since that takes the daemon");
	else if (!has_core_pmu(reply->description))
		notes_add(&job->notes, "the pipeline is not shown: " NO_HARDWARE_COUNTERS);
	else
		job->options.wished_groups = pipeline_groups;
	job->options.null_run = !job->options.wished_groups;
	reply_free(reply);
}

static bool has_estimate(const struct level *level) {
	bool found = false;
	for (size_t i = 0; i < level->n_nodes; i++)
		found |= level->nodes[i].state != CPCD_STATE_EXACT;
	return found;
}

static void print_for_people(struct why_job *job, const struct tree *time, const struct tree *pipeline,
                             struct verdict verdict) {
	FILE *file = job->output.file;
	char *words = target_words(&job->options.target, job->options.command);
	fputs("\n Where the time goes, for ", file);
	put_text(file, words);
	fputs(":\n\n", file);
	free(words);
	tree_print(file, time);
	tree_print(file, pipeline);
	if (has_estimate(&time->branches) || has_estimate(&pipeline->branches))
		notes_add(&job->notes, "~ marks an estimate: the kernel tells user from kernel time by sampling%s",
		          has_estimate(&pipeline->branches) ? ", and the pipeline's events shared the counters" : "");
	notes_print(&job->notes, file);
	fputc(' ', file);
	put_wrapped(file, verdict.sentence, 1, 1, prose_width(file));
	fputs(" Next: ", file);
	put_text(file, verdict.next);
	fputs("\n\n", file);
}

static int report(struct why_job *job) {
	struct tree time = {.name = "time"}, pipeline = {.name = "pipeline"};
	time_watch_fill(&job->watch, &job->run, &time, &job->notes);
	pipeline_fill(&job->run.results, &pipeline, &job->notes);
	struct verdict verdict = verdict_on(&job->watch, job->options.command, &time, &pipeline);
	if (job->options.printer.format == FORMAT_JSON) {
		tree_print_json(job->output.file, &time, verdict.sentence, verdict.next);
		tree_print_json(job->output.file, &pipeline, NULL, NULL);
	} else {
		print_for_people(job, &time, &pipeline, verdict);
	}
	free(verdict.sentence);
	free(verdict.next);
	int r = output_flush(&job->output);
	notes_print(&job->notes, NULL);
	return r;
}

static int run_job(struct why_job *job) {
	int r = output_open(&job->output, job->options.output, false, STDERR_FILENO);
	if (r < 0 || (r = time_watch_open(&job->watch, &job->options.target)) < 0)
		return r;
	plan_pipeline(job);
	r = runner_new(&job->options, job->client, &job->notes, &job->runner);
	/* A caller who may count none of it may not bind a stand-in either. */
	if (r == 0 && !job->options.null_run && !metrics_count(runner_plan(job->runner)->metrics)) {
		runner_free(job->runner);
		job->options.null_run = true;
		r = runner_new(&job->options, job->client, &job->notes, &job->runner);
	}
	if (r < 0 || (r = signals_catch(NULL)) < 0)
		return r;
	runner_observe(job->runner, (struct observer){.context = &job->watch, .look = time_watch_look});
	if ((r = runner_run(job->runner, &job->run)) == 0)
		r = report(job);
	runner_finish(job->runner, &job->run);
	return r;
}

int why_main(int argc, char **argv) {
	struct why_job job = {0};
	int r = parse_options(&job.options, argc, argv);
	if (r == 0 && !job.options.helped)
		r = run_job(&job);
	results_clear(&job.run.results);
	runner_free(job.runner);
	time_watch_close(&job.watch);
	if (output_close(&job.output) < 0)
		r = -EIO;
	notes_clear(&job.notes);
	connection_close(job.client);
	stat_options_clear(&job.options);
	return r < 0 && r != -ENOEXEC ? EXIT_OWN_FAILURE : job.run.exit_status;
}
