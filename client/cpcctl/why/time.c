#include "client/cpcctl/why/time.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "client/cpcctl/message.h"
#include "client/libcpcd/call.h"
#include "proto/util/cgroup_root.h"

#define LOOK_PERIOD_NS (20 * NS_PER_MS)
/* The looks take at most this part of one CPU. */
#define LOOK_DUTY 50
/* A command's exit takes this much run time that no look sees. */
#define UNSEEN_EXIT_NS 500e3
/* The elapsed time may hold this much of our own: letting a command go, and noticing its end. */
#define EDGES_NS 2e6

/* A path may be the directory itself, or lie below the root. */
static int find_directory(const char *path, char **directory) {
	char root[PATH_MAX] = "";
	struct refusal refusal;
	uint64_t id, own_id;
	int r = checked(cgroup_id_of_path(path, &id));
	if (r == 0 && !(cgroup_directory_id(path, &own_id) && own_id == id))
		find_cgroup_root(root, sizeof(root), &refusal);
	append_text(directory, "", "%s%s%s", root, *root && *path != '/' ? "/" : "", path);
	return r;
}

int time_watch_open(struct time_watch *watch, const struct target *target) {
	*watch = (struct time_watch){.target = target};
	int r = target->n_cgroups ? find_directory(target->cgroups[0], &watch->cgroup) : 0;
	if (r < 0)
		return r;
	for (size_t i = 0; i < target->n_tasks; i++) {
		char path[64];
		snprintf(path, sizeof(path), "/proc/%d/stat", target->tasks[i]);
		if (access(path, R_OK) < 0)
			return fail(-ESRCH, "there is no process %d that you can see; 'ps -e' shows those that run",
			            target->tasks[i]);
	}
	watch->survey = (struct survey){target->tasks, target->n_tasks, .cgroup = watch->cgroup};
	if (target->kind == TARGET_COMMAND)
		watch->survey = (struct survey){.roots = &watch->command, .n_roots = 1, .is_from_birth = true};
	return 0;
}

void time_watch_close(struct time_watch *watch) {
	free(watch->cgroup);
	survey_clear(&watch->survey);
}

/* Of the line that starts with `key`: the number after `n_skipped` others, or after "total=" where it has that. */
static double read_key(const char *directory, const char *name, const char *key, unsigned n_skipped) {
	char path[PATH_MAX + 32], *line = NULL;
	snprintf(path, sizeof(path), "%s/%s", directory, name);
	FILE *file = fopen(path, "re");
	double value = NAN;
	for (size_t size; file && isnan(value) && getline(&line, &size, file) > 0;) {
		if (strncmp(line, key, strlen(key)) != 0 || line[strlen(key)] != ' ')
			continue;
		char *at = strstr(line, "total=") ? strstr(line, "total=") + strlen("total=") : line + strlen(key);
		for (unsigned i = 0; i <= n_skipped; i++)
			value = strtod(at, &at);
	}
	free(line);
	if (file)
		fclose(file);
	return value;
}

/* The columns of /proc/stat, by their bits. */
static double cpu_time_ns(uint64_t columns) {
	double ticks = 0;
	FOR_EACH_BIT (column, columns)
		ticks += read_key("/proc", "stat", "cpu", column);
	return ticks * 1e9 / (double)sysconf(_SC_CLK_TCK);
}

static struct host_account read_cpus(void) {
	enum {
		USER = 1,
		NICE = 2,
		SYSTEM = 4,
		IDLE = 8,
		IO_WAIT = 16,
		IRQ = 32,
		SOFT_IRQ = 64,
		STEAL = 128
	};
	return (struct host_account){
		.user_ns = cpu_time_ns(USER | NICE),
		.kernel_ns = cpu_time_ns(SYSTEM | IRQ | SOFT_IRQ),
		.idle_ns = cpu_time_ns(IDLE | IO_WAIT | STEAL),
		.wait_ns = 1e3 * read_key("/proc", "pressure/cpu", "some", 0),
		.faults = read_key("/proc", "vmstat", "pgfault", 0),
		.major_faults = read_key("/proc", "vmstat", "pgmajfault", 0),
		.switches = read_key("/proc", "stat", "ctxt", 0),
	};
}

static struct host_account read_cgroup(const char *directory) {
	return (struct host_account){
		.user_ns = 1e3 * read_key(directory, "cpu.stat", "user_usec", 0),
		.kernel_ns = 1e3 * read_key(directory, "cpu.stat", "system_usec", 0),
		.throttled_ns = 1e3 * read_key(directory, "cpu.stat", "throttled_usec", 0),
	};
}

uint64_t time_watch_look(void *context, pid_t command, bool last) {
	struct time_watch *watch = context;
	enum target_kind kind = watch->target->kind;
	uint64_t start_ns = monotonic_ns(), cpu_ns = thread_cpu_ns();
	watch->command = command;
	if (kind == TARGET_CPUS || kind == TARGET_CGROUPS) {
		struct host_account now = kind == TARGET_CPUS ? read_cpus() : read_cgroup(watch->cgroup);
		/* A cgroup that has been removed keeps its last account. */
		watch->latest = isnan(now.user_ns) ? watch->latest : now;
		watch->first = watch->has_looked ? watch->first : watch->latest;
	}
	/* A walk through all processes would be most of the time of a short command. */
	survey_look(&watch->survey, kind != TARGET_COMMAND || (watch->has_looked && !last));
	watch->has_looked = true;
	if (kind == TARGET_CPUS)
		return NO_DEADLINE;
	return start_ns + max_u64(LOOK_PERIOD_NS, LOOK_DUTY * (thread_cpu_ns() - cpu_ns));
}

/* Since the start. */
static struct host_account find_account(const struct time_watch *watch, const struct run *run, bool *is_whole) {
	const struct survey *survey = &watch->survey;
	const struct host_account *first = &watch->first, *latest = &watch->latest;
	struct host_account account = {
		.user_ns = latest->user_ns - first->user_ns,
		.kernel_ns = latest->kernel_ns - first->kernel_ns,
		.idle_ns = latest->idle_ns - first->idle_ns,
		.throttled_ns = latest->throttled_ns - first->throttled_ns,
		.wait_ns = survey->threads ? (double)survey->wait_ns : NAN,
		.faults = survey->threads ? (double)survey->faults : NAN,
		.major_faults = survey->threads ? (double)survey->major_faults : NAN,
		.switches = survey->threads ? (double)survey->switches : NAN,
	};
	*is_whole = watch->target->kind == TARGET_CPUS || run->results.has_cpu_times;
	if (watch->target->kind == TARGET_CPUS) {
		account.wait_ns = latest->wait_ns - first->wait_ns;
		account.faults = latest->faults - first->faults;
		account.major_faults = latest->major_faults - first->major_faults;
		account.switches = latest->switches - first->switches;
	} else if (run->results.has_cpu_times) {
		account.user_ns = run->results.user_ns;
		account.kernel_ns = run->results.system_ns;
		account.faults = (double)(run->usage.ru_minflt + run->usage.ru_majflt);
		account.major_faults = (double)run->usage.ru_majflt;
		account.switches = (double)(run->usage.ru_nvcsw + run->usage.ru_nivcsw);
	} else if (survey->n_roots) {
		account.user_ns = (double)survey->booked.user_ns;
		account.kernel_ns = (double)survey->booked.kernel_ns;
		account.faults = (double)max_u64(survey->booked.faults, survey->faults);
		account.major_faults = (double)max_u64(survey->booked.major_faults, survey->major_faults);
	}
	return account;
}

static double kernel_tick_ns(void) {
	struct timespec tick = {0, 10 * NS_PER_MS};
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return (double)ns_of(tick);
}

/* The kernel divides run time between the modes by sampling at its ticks. The bounds are Wilson's, at two deviations.
 */
static struct node mode_node(const char *name, double part, double running, double n_ticks) {
	double centre = (part * n_ticks + 2) / (n_ticks + 4);
	double reach = 2 * square_root(part * (1 - part) * n_ticks + 1) / (n_ticks + 4);
	return (struct node){name, running * part, running * (centre - reach), running * (centre + reach),
	                     running > 0 ? CPCD_STATE_ESTIMATED : CPCD_STATE_EXACT};
}

static void add_figures(struct tree *tree, const struct host_account *account, bool is_whole, bool has_all_waits) {
	tree_add_figure(tree, (struct figure){"page-faults", "", account->faults, .is_least = !is_whole});
	if (account->major_faults > 0)
		tree_add_figure(tree, (struct figure){"major-faults", "", account->major_faults, .is_least = !is_whole});
	tree_add_figure(tree, (struct figure){"context-switches", "", account->switches, .is_least = !is_whole});
	tree_add_figure(tree,
	                (struct figure){"waiting-for-cpu", "seconds", account->wait_ns / 1e9, .is_least = !has_all_waits});
	if (account->throttled_ns > 0)
		tree_add_figure(tree, (struct figure){"throttled", "seconds", .value = account->throttled_ns / 1e9});
}

void time_watch_fill(struct time_watch *watch, const struct run *run, struct tree *tree, struct notes *notes) {
	const struct survey *survey = &watch->survey;
	bool is_whole, of_cpus = watch->target->kind == TARGET_CPUS;
	struct host_account account = find_account(watch, run, &is_whole);
	double booked_ns = account.user_ns + account.kernel_ns, elapsed_ns = run->results.elapsed_ns;
	/* A process's account is in whole hundredths of a second, and lacks children that nobody waited for. */
	double cpu_ns = booked_ns > (double)survey->run_ns ? booked_ns : (double)survey->run_ns;
	double span_ns = of_cpus ? cpu_ns + account.idle_ns : elapsed_ns;
	if (!(span_ns > 0)) {
		notes_add(notes, "the time was too short for the kernel's accounts to show anything");
		return;
	}
	double running = (cpu_ns - (double)survey->overlap_ns) / span_ns,
		   user = booked_ns > 0 ? account.user_ns / booked_ns : 0.5;
	running = running < 1 ? running : 1;
	bool is_one_thread = run->results.has_cpu_times && (double)survey->busiest_ns + UNSEEN_EXIT_NS >= cpu_ns;
	bool is_mostly_one = (double)survey->busiest_ns >= 0.9 * cpu_ns;
	/* Threads that ran side by side for less than the time between two looks are taken to have run in turn. */
	double doubt = is_one_thread ? 0 : of_cpus || is_mostly_one ? 0.02 * running : 0.1 * running;
	doubt += EDGES_NS / span_ns;
	watch->held_up_ns = (double)(is_mostly_one ? survey->wait_ns : survey->held_up_ns);
	watch->saw_most = of_cpus || (double)survey->run_ns >= 0.8 * cpu_ns;
	level_add(&tree->branches, mode_node("user", user, running, booked_ns / kernel_tick_ns()));
	level_add(&tree->branches, mode_node("kernel", 1 - user, running, booked_ns / kernel_tick_ns()));
	level_add(&tree->branches, (struct node){"not-running", 1 - running, 1 - running - doubt, 1 - running + doubt,
	                                         is_one_thread ? CPCD_STATE_EXACT : CPCD_STATE_ESTIMATED});
	snprintf(tree->title, sizeof(tree->title), "shares of %s", of_cpus ? "all CPUs' time" : "the elapsed time");
	tree_add_figure(tree, (struct figure){"elapsed", "seconds", .value = elapsed_ns / 1e9});
	tree_add_figure(tree,
	                (struct figure){"cpu-time", "seconds", cpu_ns / 1e9,
	                                .state = run->results.has_cpu_times ? CPCD_STATE_EXACT : CPCD_STATE_ESTIMATED});
	add_figures(tree, &account, is_whole, of_cpus || is_one_thread);
}
