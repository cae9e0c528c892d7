/* cpcctl cpustat: one binding for all CPUs, with the set whose turn it is. */
#include <getopt.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "client/cpcctl/illumos/pic_tool.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/signals.h"
#include "client/cpcctl/subcommands.h"
#include "proto/util/cpu_list.h"

static const char usage[] =
	"Usage: cpcctl cpustat -c SPEC... [-p SECONDS] [-T u|d] [-Dhnst] [INTERVAL [COUNT]]\n"
	"\n"
	"Count events on each CPU, every INTERVAL seconds (default: 5), COUNT times or until Ctrl-C.\n"
	"\n"
	"  -c SPEC     a set to count; several take turns, an interval each\n"
	"  -p SECONDS  run one round of the sets in each such period; COUNT then counts rounds\n"
	"  -s          keep the CPUs from idling while a set counts only the kernel\n"
	"  -t          add the tsc column\n"
	"  -T u|d      print the time before each row, in seconds since the epoch or as a date\n"
	"  -n          leave out the title\n"
	"  -D          name the failing function in messages\n"
	"  -h          print this help, with the events and attributes of this machine\n"
	"\n"
	"Examples:\n"
	"  cpcctl cpustat -c context-switches,page-faults,sys 1 10\n"
	"  cpcctl cpustat -c instructions,cycles -c branches,branch-misses 1\n";

/* Spinning threads of the lowest priority, one on each CPU. */
struct soakers {
	pthread_t *threads;
	size_t n_threads;
	atomic_bool wanted;
};

struct cpustat {
	struct pic_tool tool;
	uint64_t interval_ns;
	uint64_t period_ns; /* 0: no rest between rounds */
	uint64_t n_ticks;   /* 0: no limit */
	char stamp;         /* 'u', 'd' or 0 */
	bool soaks;

	struct cpcd_binding *binding;
	struct soakers soakers;
	struct cpcd_buf **totals; /* for each set; NULL until it has run */
	size_t n_cpus;
};

static int parse_operands(struct cpustat *self, int argc, char **argv) {
	if (optind < argc && parse_seconds("the interval", argv[optind++], &self->interval_ns) < 0)
		return -EINVAL;
	if (optind < argc && parse_argument("the count", argv[optind++], 1, UINT32_MAX, &self->n_ticks) < 0)
		return -EINVAL;
	if (self->period_ns)
		self->n_ticks *= self->tool.n_sets;
	return no_more_arguments(argc, argv);
}

/* Gives -1 to go on, or else the exit status. */
static int parse_options(struct cpustat *self, int argc, char **argv) {
	for (int option, status; (option = getopt_long(argc, argv, ":c:p:T:Dhnst", pic_tool_long_options, NULL)) != -1;) {
		if (option == 'p') {
			if (parse_seconds("-p", optarg, &self->period_ns) < 0)
				return EXIT_USAGE;
		} else if (option == 'T') {
			if (strcmp(optarg, "u") != 0 && strcmp(optarg, "d") != 0)
				return fail(EXIT_USAGE, "-T takes u, for seconds since the epoch, or d, for a date; not '%s'", optarg);
			self->stamp = optarg[0];
		} else if (option == 's') {
			self->soaks = true;
		} else if ((status = pic_tool_option(&self->tool, option, argv)) >= 0) {
			return status;
		}
	}
	return parse_operands(self, argc, argv) < 0 ? EXIT_USAGE : -1;
}

static void *soak(void *wanted) {
	pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});
	while (atomic_load_explicit((atomic_bool *)wanted, memory_order_relaxed))
		continue;
	return NULL;
}

static int start_soakers(struct soakers *soakers) {
	struct cpu_list online;
	int error = -cpu_list_of_host("online", &online);
	size_t size = CPU_ALLOC_SIZE(CPU_LIMIT);
	cpu_set_t *only = must(CPU_ALLOC(CPU_LIMIT));
	soakers->wanted = true;
	for (unsigned cpu = 0; !error && (cpu = cpu_list_next(&online, cpu)) < CPU_LIMIT; cpu++) {
		CPU_ZERO_S(size, only);
		CPU_SET_S(cpu, size, only);
		pthread_attr_t attributes;
		pthread_t thread;
		pthread_attr_init(&attributes);
		pthread_attr_setaffinity_np(&attributes, size, only);
		if (!(error = pthread_create(&thread, &attributes, soak, &soakers->wanted)))
			*APPEND(soakers->threads, soakers->n_threads) = thread;
		pthread_attr_destroy(&attributes);
	}
	CPU_FREE(only);
	return error ? fail(-error, "cannot run a thread on every CPU (%s); leave out -s", strerror(error)) : 0;
}

static void stop_soakers(struct soakers *soakers) {
	soakers->wanted = false;
	while (soakers->n_threads)
		pthread_join(soakers->threads[--soakers->n_threads], NULL);
	free(soakers->threads);
	soakers->threads = NULL;
}

static bool counts_only_kernel(const struct pic_set *set) {
	for (size_t i = 0; i < set->requests.n_items; i++)
		if ((set->requests.items[i].flags & CPC_COUNT_MODES) != CPC_COUNT_SYSTEM)
			return false;
	return true;
}

static void end_turn(struct cpustat *self) {
	cpcd_release(self->binding);
	self->binding = NULL;
	stop_soakers(&self->soakers);
}

static int bind_cpus(struct cpustat *self, const struct pic_set *set, unsigned flags) {
	int r = cpcd_bind_cpus(self->tool.client, set->set, NULL, flags | CPCD_BIND_BY_CPU, &self->binding);
	return pic_tool_check(&self->tool, "cpc_bind_cpu", r);
}

static int start_turn(struct cpustat *self, const struct pic_set *set) {
	int r = self->soaks && counts_only_kernel(set) ? start_soakers(&self->soakers) : 0;
	return r < 0 ? r : bind_cpus(self, set, 0);
}

static void print_row(const struct cpustat *self, uint64_t cpu, const char *event, const struct pic_set *set,
                      const struct cpcd_buf *counts) {
	FILE *out = self->tool.output.file;
	time_t now = time(NULL);
	struct tm local;
	char date[64];
	if (self->stamp == 'u')
		fprintf(out, "%lld\n", (long long)now);
	else if (self->stamp && strftime(date, sizeof(date), "%a %b %e %T %Z %Y", localtime_r(&now, &local)))
		fprintf(out, "%s\n", date);
	print_time(&self->tool);
	fprintf(out, "%3" PRIu64 " %5s ", cpu, event);
	print_counts(&self->tool, set, counts, NULL);
}

static int print_interval(struct cpustat *self, size_t turn) {
	const struct pic_set *set = &self->tool.sets[turn];
	struct cpcd_buf *sample = new_buf(set->set);
	int r = pic_tool_check(&self->tool, "cpc_set_sample", cpcd_sample(self->binding, sample));
	if (r == 0 && cpcd_buf_ended(sample))
		r = fail(-EACCES, "cpcd's policy no longer allows counting CPUs; 'cpcctl info' shows your grants");
	if (r == 0 && !self->totals[turn])
		self->totals[turn] = new_buf(set->set);
	for (size_t i = 0; r == 0 && i < cpcd_buf_rows(sample); i++) {
		const struct cpcd_buf *row = cpcd_buf_row(sample, i);
		print_row(self, cpcd_row_id(row), "tick", set, row);
		cpcd_buf_add(self->totals[turn], self->totals[turn], row);
		self->n_cpus = max_u64(self->n_cpus, i + 1);
	}
	cpcd_buf_free(sample);
	return r < 0 ? r : output_flush(&self->tool.output);
}

/* Gives false if a signal ends the wait. */
static bool sleep_until(uint64_t deadline_ns) {
	while (monotonic_ns() < deadline_ns)
		if (signal_ends(signals_wait(NULL, 0, deadline_ns).number))
			return false;
	return true;
}

static int take_turns(struct cpustat *self) {
	size_t n_sets = self->tool.n_sets;
	uint64_t tick_at = self->tool.start_ns, round_at = tick_at;
	for (uint64_t n_ticks = 0; !self->n_ticks || n_ticks < self->n_ticks; n_ticks++) {
		size_t turn = n_ticks % n_sets;
		if (n_ticks && !turn && n_sets > 1 && self->period_ns) {
			tick_at = round_at = max_u64(round_at + self->period_ns, monotonic_ns());
			if (!sleep_until(round_at))
				break;
		}
		int r = self->binding ? 0 : start_turn(self, &self->tool.sets[turn]);
		if (r < 0)
			return r;
		tick_at = next_on_grid(tick_at, self->interval_ns);
		bool goes_on = sleep_until(tick_at);
		if ((r = print_interval(self, turn)) < 0 || !goes_on)
			return r;
		if (n_sets > 1)
			end_turn(self);
	}
	return 0;
}

static int count(struct cpustat *self) {
	struct pic_tool *tool = &self->tool;
	int r = signals_catch(NULL);
	for (size_t i = 0; i < tool->n_sets && r == 0; i++) {
		r = bind_cpus(self, &tool->sets[i], CPCD_BIND_DRY_RUN);
		end_turn(self);
	}
	if (r < 0)
		return EXIT_FAILURE;
	if (!tool->hides_title) {
		fprintf(tool->output.file, "%7s %3s %5s ", "time", "cpu", "event");
		print_count_titles(tool);
	}
	self->totals = NEW_ARRAY(struct cpcd_buf *, tool->n_sets);
	tool->start_ns = monotonic_ns();
	if ((r = output_flush(&tool->output)) == 0)
		r = take_turns(self);
	for (size_t i = 0; i < tool->n_sets; i++) {
		if (r == 0 && self->totals[i])
			print_row(self, self->n_cpus, "total", &tool->sets[i], self->totals[i]);
		cpcd_buf_free(self->totals[i]);
	}
	free(self->totals);
	end_turn(self);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int cpustat_main(int argc, char **argv) {
	struct cpustat self = {.tool.usage = usage, .interval_ns = 5 * NS_PER_S};
	int status = parse_options(&self, argc, argv);
	if (status < 0 && (status = pic_tool_open(&self.tool, NULL)) == EXIT_SUCCESS)
		status = count(&self);
	return pic_tool_close(&self.tool, status);
}
