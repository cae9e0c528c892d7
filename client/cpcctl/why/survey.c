#include "client/cpcctl/why/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>

#include "proto/util/id_map.h"
#include "proto/util/must.h"

/* The fields of /proc/PID/stat, as proc(5) numbers them. Each of the four sums is followed by that of the children. */
enum {
	PARENT = 4,
	MINOR_FAULTS = 10,
	MAJOR_FAULTS = 12,
	USER_TIME = 14,
	KERNEL_TIME,
	CHILDREN_USER_TIME,
	CHILDREN_KERNEL_TIME,
	START_TIME = 22,
	N_FIELDS
};

struct thread {
	uint64_t id, run_ns, wait_ns, switches, faults, major_faults;
	uint64_t surveyed_ns;
};

struct process {
	uint64_t id, parent;
	bool is_family, is_gone;
	struct process_account account;
};

static uint64_t ns_per_tick(void) {
	return NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
}

static void read_numbers(char *text, uint64_t *numbers, size_t n_numbers) {
	for (size_t i = 0; i < n_numbers; i++)
		numbers[i] = strtoull(text, &text, 10);
}

static bool read_stat(const char *path, uint64_t fields[N_FIELDS]) {
	char text[2048];
	char *name_end = read_text_at(AT_FDCWD, path, text, sizeof(text)) == 0 ? strrchr(text, ')') : NULL;
	if (name_end)
		read_numbers(name_end + strlen(") R"), fields + PARENT, N_FIELDS - PARENT);
	return name_end;
}

static void look_at_thread(struct survey *survey, uint64_t id) {
	char path[64], text[128];
	uint64_t fields[N_FIELDS], schedule[3];
	snprintf(path, sizeof(path), "/proc/%1$u/task/%1$u/schedstat", (unsigned)id);
	if (read_text_at(AT_FDCWD, path, text, sizeof(text)) < 0)
		return;
	read_numbers(text, schedule, ARRAY_SIZE(schedule));
	snprintf(path, sizeof(path), "/proc/%1$u/task/%1$u/stat", (unsigned)id);
	if (!read_stat(path, fields))
		return;
	struct thread now = {
		id, schedule[0], schedule[1], schedule[2], fields[MINOR_FAULTS] + fields[MAJOR_FAULTS], fields[MAJOR_FAULTS],
		0};
	struct thread *thread = id_map_find(&survey->threads, id);
	if (!thread) {
		thread = must(id_map_add(&survey->threads, id, sizeof(*thread)));
		if (!survey->is_from_birth && (!survey->looked_ns || fields[START_TIME] < survey->start_ticks))
			*thread = now;
	}
	uint64_t run_ns = excess(now.run_ns, thread->run_ns);
	survey->period_run_ns += run_ns;
	survey->period_busiest_ns = max_u64(survey->period_busiest_ns, run_ns);
	survey->wait_ns += excess(now.wait_ns, thread->wait_ns);
	survey->switches += excess(now.switches, thread->switches);
	survey->faults += excess(now.faults, thread->faults);
	survey->major_faults += excess(now.major_faults, thread->major_faults);
	now.surveyed_ns = thread->surveyed_ns + run_ns;
	survey->busiest_ns = max_u64(survey->busiest_ns, now.surveyed_ns);
	*thread = now;
}

static void for_each_id_in(const char *path, struct survey *survey, void (*visit)(struct survey *, uint64_t id)) {
	DIR *directory = opendir(path);
	uint64_t id;
	for (struct dirent *entry; directory && (entry = readdir(directory));)
		if (parse_u64(entry->d_name, &id) == 0)
			visit(survey, id);
	if (directory)
		closedir(directory);
}

static bool read_process(uint64_t id, uint64_t fields[N_FIELDS]) {
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/stat", (unsigned)id);
	return read_stat(path, fields);
}

static void add_to_family(struct survey *survey, struct process *process) {
	process->is_family = true;
	*APPEND(survey->family, survey->n_family) = process;
}

/* Its ancestors come first, so that the family has parents before their children. */
static void meet_process(struct survey *survey, uint64_t id) {
	uint64_t fields[N_FIELDS];
	if (!id || id_map_find(&survey->processes, id) || !read_process(id, fields))
		return;
	struct process *process = must(id_map_add(&survey->processes, id, sizeof(*process)));
	meet_process(survey, fields[PARENT]);
	const struct process *parent = id_map_find(&survey->processes, fields[PARENT]);
	if (parent && parent->is_family && id != (uint64_t)getpid())
		add_to_family(survey, process);
}

static void add_account(struct process_account *sum, const struct process_account *more) {
	sum->user_ns += more->user_ns;
	sum->kernel_ns += more->kernel_ns;
	sum->faults += more->faults;
	sum->major_faults += more->major_faults;
}

static void look_at_process(struct survey *survey, struct process *process) {
	uint64_t fields[N_FIELDS];
	process->is_gone = !read_process(process->id, fields);
	if (process->is_gone)
		return;
	process->parent = fields[PARENT];
	uint64_t major_faults = fields[MAJOR_FAULTS] + fields[MAJOR_FAULTS + 1];
	process->account = (struct process_account){
		.user_ns = (fields[USER_TIME] + fields[CHILDREN_USER_TIME]) * ns_per_tick(),
		.kernel_ns = (fields[KERNEL_TIME] + fields[CHILDREN_KERNEL_TIME]) * ns_per_tick(),
		.faults = fields[MINOR_FAULTS] + fields[MINOR_FAULTS + 1] + major_faults,
		.major_faults = major_faults,
	};
	char path[64];
	snprintf(path, sizeof(path), "/proc/%u/task", (unsigned)process->id);
	for_each_id_in(path, survey, look_at_thread);
}

/* Such an ancestor takes over the account of one that has gone. */
static bool has_living_ancestor(const struct survey *survey, const struct process *process) {
	for (size_t i = 0; i < survey->n_family; i++) {
		process = id_map_find(&survey->processes, process->parent);
		if (!process || !process->is_family || !process->is_gone)
			break;
	}
	return process && process->is_family && !process->is_gone;
}

static void forget_the_gone(struct survey *survey) {
	for (size_t i = 0; i < survey->n_family; i++)
		if (survey->family[i]->is_gone && !has_living_ancestor(survey, survey->family[i]))
			add_account(&survey->departed, &survey->family[i]->account);
	size_t n_kept = 0;
	for (size_t i = 0; i < survey->n_family; i++) {
		struct process *process = survey->family[i];
		if (process->is_gone) {
			id_map_remove(&survey->processes, process->id);
			free(process);
		} else {
			survey->family[n_kept++] = process;
		}
	}
	survey->n_family = n_kept;
}

static void look_at_families(struct survey *survey, bool for_descendants) {
	for (size_t i = 0; !survey->looked_ns && i < survey->n_roots; i++)
		add_to_family(survey, must(id_map_add(&survey->processes, (uint64_t)survey->roots[i], sizeof(struct process))));
	if (for_descendants)
		for_each_id_in("/proc", survey, meet_process);
	for (size_t i = 0; i < survey->n_family; i++)
		look_at_process(survey, survey->family[i]);
	forget_the_gone(survey);
	struct process_account sum = survey->departed;
	for (size_t i = 0; i < survey->n_family; i++)
		add_account(&sum, &survey->family[i]->account);
	if (!survey->looked_ns)
		survey->first = sum;
	const struct process_account *first = &survey->first;
	survey->booked =
		(struct process_account){excess(sum.user_ns, first->user_ns), excess(sum.kernel_ns, first->kernel_ns),
	                             excess(sum.faults, first->faults), excess(sum.major_faults, first->major_faults)};
}

static void look_at_cgroup(struct survey *survey) {
	FTS *walk =
		fts_open((char *[]){survey->cgroup, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	for (FTSENT *entry; walk && (entry = fts_read(walk));) {
		FILE *threads = strcmp(entry->fts_name, "cgroup.threads") == 0 ? fopen(entry->fts_path, "re") : NULL;
		for (char line[32]; threads && fgets(line, sizeof(line), threads);)
			look_at_thread(survey, strtoull(line, NULL, 10));
		if (threads)
			fclose(threads);
	}
	if (walk)
		fts_close(walk);
}

void survey_look(struct survey *survey, bool for_descendants) {
	uint64_t now_ns = monotonic_ns(), period_ns = now_ns - survey->looked_ns, earlier_wait_ns = survey->wait_ns;
	if (!survey->looked_ns)
		survey->start_ticks = read_clock_ns(CLOCK_BOOTTIME) / ns_per_tick();
	survey->period_run_ns = survey->period_busiest_ns = 0;
	if (survey->n_roots)
		look_at_families(survey, for_descendants);
	if (survey->cgroup)
		look_at_cgroup(survey);
	survey->run_ns += survey->period_run_ns;
	/* A running thread's time lags by up to a tick, which must not pass for a second thread. */
	survey->overlap_ns += excess(survey->period_run_ns, max_u64(period_ns, survey->period_busiest_ns));
	survey->held_up_ns += min_u64(excess(period_ns, survey->period_run_ns), survey->wait_ns - earlier_wait_ns);
	survey->looked_ns = now_ns;
}

void survey_clear(struct survey *survey) {
	id_map_clear(&survey->threads, free);
	id_map_clear(&survey->processes, free);
	free(survey->family);
}
