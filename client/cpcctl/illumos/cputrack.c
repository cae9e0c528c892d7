/* cpcctl cputrack: follows processes, and has one binding for each thread, with the set whose turn it is. */
#include "client/cpcctl/illumos/cputrack_options.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/signals.h"
#include "client/cpcctl/subcommands.h"
#include "client/libcpc/tracer.h"

#define SIGNAL_CHECK_NS (50 * NS_PER_MS)

/* A buffer for each set; NULL until the set has run. */
typedef struct cpcd_buf **totals;

struct thread {
	pid_t tid;
	unsigned lwp;
	struct cpcd_binding *binding; /* NULL if it could not be bound */
	struct cpcd_buf *previous;
	totals totals;
};

struct process {
	pid_t pid;
	unsigned n_started; /* threads are numbered from 1, as on illumos */
	struct thread *threads;
	size_t n_threads;
	totals totals; /* of the program that it runs now */
};

struct cputrack {
	struct pic_tool tool;
	struct cputrack_options options;
	struct tracer tracer;
	struct process *processes;
	size_t n_processes;
	size_t turn;
	bool missed_a_thread;
};

static void print_row(const struct cputrack *self, pid_t pid, unsigned lwp, const char *event, size_t set,
                      const struct cpcd_buf *counts, const char *remark) {
	print_time(&self->tool);
	if (self->options.follows_fork)
		fprintf(self->tool.output.file, "%6d ", pid);
	fprintf(self->tool.output.file, "%3u %10s ", lwp, event);
	print_counts(&self->tool, &self->tool.sets[set], counts, remark);
}

static void print_title(const struct cputrack *self) {
	fprintf(self->tool.output.file, "%7s %s%3s %10s ", "time", self->options.follows_fork ? "   pid " : "", "lwp",
	        "event");
	print_count_titles(&self->tool);
}

static void print_totals(const struct cputrack *self, pid_t pid, unsigned lwp, const char *event, totals sums) {
	for (size_t set = 0; set < self->tool.n_sets; set++)
		if (sums[set])
			print_row(self, pid, lwp, event, set, sums[set], NULL);
}

static void add_to_totals(const struct cputrack *self, totals sums, const struct cpcd_buf *counts) {
	if (!sums[self->turn])
		sums[self->turn] = new_buf(self->tool.sets[self->turn].set);
	cpcd_buf_add(sums[self->turn], sums[self->turn], counts);
}

static void free_totals(const struct cputrack *self, totals sums) {
	for (size_t set = 0; set < self->tool.n_sets; set++)
		cpcd_buf_free(sums[set]);
	free(sums);
}

static void unbind_thread(struct thread *thread) {
	cpcd_release(thread->binding);
	cpcd_buf_free(thread->previous);
	thread->binding = NULL;
	thread->previous = NULL;
}

static int bind_thread(struct cputrack *self, struct thread *thread) {
	const struct pic_set *set = &self->tool.sets[self->turn];
	unbind_thread(thread);
	thread->previous = new_buf(set->set);
	int r = cpcd_bind_thread(self->tool.client, set->set, thread->tid, 0, &thread->binding);
	/* A thread that has become privileged, or is one too many, is no reason to end the command. */
	if (r == -EACCES || r == -EDQUOT) {
		complain("thread %d is left out of the counts: %s", thread->tid, cpcd_last_error());
		self->missed_a_thread = true;
		return 0;
	}
	return r == -ESRCH ? 0 : pic_tool_check(&self->tool, "cpc_bind_pctx", r);
}

/* Adds what the thread has counted since its previous sample to the totals, and prints that as `event`, if any. */
static int sample_thread(const struct cputrack *self, struct process *process, struct thread *thread,
                         const char *event) {
	if (!thread->binding)
		return 0;
	struct cpcd_buf *interval = thread->previous, *latest = new_buf(self->tool.sets[self->turn].set);
	thread->previous = latest;
	int r = cpcd_sample(thread->binding, latest);
	if (r == 0 && (r = cpcd_buf_sub(interval, latest, interval)) == 0) {
		add_to_totals(self, thread->totals, interval);
		add_to_totals(self, process->totals, interval);
		if (event)
			print_row(self, process->pid, thread->lwp, event, self->turn, interval, NULL);
	}
	cpcd_buf_free(interval);
	if (r == 0 && cpcd_buf_ended(latest) == CPCD_ENDED_WITHDRAWN)
		return fail(-EACCES, "cpcd's policy no longer allows this counting; 'cpcctl info' shows your grants");
	return pic_tool_check(&self->tool, "cpc_set_sample", r);
}

static int start_thread(struct cputrack *self, struct process *process, pid_t tid, bool is_new) {
	struct thread *thread = APPEND(process->threads, process->n_threads);
	*thread = (struct thread){tid, ++process->n_started, NULL, NULL, NEW_ARRAY(struct cpcd_buf *, self->tool.n_sets)};
	int r = bind_thread(self, thread);
	char remark[32];
	snprintf(remark, sizeof(remark), "tid %d", tid);
	if (r == 0 && self->options.verbose)
		print_row(self, process->pid, thread->lwp, "init_lwp", self->turn, thread->previous, remark);
	if (r == 0 && is_new)
		print_row(self, process->pid, thread->lwp, "lwp_create", self->turn, thread->previous, NULL);
	return r;
}

static void forget_thread(const struct cputrack *self, struct process *process, struct thread *thread) {
	unbind_thread(thread);
	free_totals(self, thread->totals);
	memmove(thread, thread + 1, (size_t)(process->threads + --process->n_threads - thread) * sizeof(*thread));
}

static int end_thread(const struct cputrack *self, struct process *process, struct thread *thread, bool ends_alone) {
	int r = sample_thread(self, process, thread, NULL);
	if (r == 0 && self->options.verbose)
		print_totals(self, process->pid, thread->lwp, "fini_lwp", thread->totals);
	if (r == 0 && ends_alone)
		print_totals(self, process->pid, thread->lwp, "lwp_exit", thread->totals);
	forget_thread(self, process, thread);
	return r;
}

static int start_process(struct cputrack *self, pid_t pid) {
	struct process *process = APPEND(self->processes, self->n_processes);
	*process = (struct process){.pid = pid, .totals = NEW_ARRAY(struct cpcd_buf *, self->tool.n_sets)};
	int r = 0;
	size_t cursor = 0;
	for (pid_t tid; r == 0 && (tid = tracer_next_thread(&self->tracer, pid, &cursor));)
		r = start_thread(self, process, tid, false);
	return r;
}

static void forget_process(struct cputrack *self, struct process *process) {
	while (process->n_threads)
		forget_thread(self, process, process->threads);
	free(process->threads);
	free_totals(self, process->totals);
	memmove(process, process + 1, (size_t)(self->processes + --self->n_processes - process) * sizeof(*process));
}

/* Prints its totals as `event`, if any. */
static int end_process(struct cputrack *self, struct process *process, const char *event) {
	int r = 0;
	while (r == 0 && process->n_threads)
		r = end_thread(self, process, process->threads, false);
	if (r == 0 && event)
		print_totals(self, process->pid, 1, event, process->totals);
	forget_process(self, process);
	return r;
}

static int on_exec(struct cputrack *self, struct process *process) {
	pid_t pid = process->pid;
	int r = end_process(self, process, "exec");
	if (r < 0)
		return r;
	char command[80], remark[sizeof(command) + 2];
	read_command(pid, command, sizeof(command));
	snprintf(remark, sizeof(remark), "'%s'", command);
	print_row(self, pid, 1, "exec", self->turn, NULL, remark);
	if (self->options.follows_exec)
		return start_process(self, pid);
	tracer_drop(&self->tracer, pid);
	return 0;
}

static int on_fork(struct cputrack *self, const struct trace_event *event, unsigned lwp) {
	char remark[16];
	snprintf(remark, sizeof(remark), "%d", event->child);
	print_row(self, event->pid, lwp, "fork", self->turn, NULL, remark);
	if (self->options.follows_fork)
		return start_process(self, event->child);
	tracer_drop(&self->tracer, event->child);
	return 0;
}

static int on_event(struct cputrack *self, const struct trace_event *event) {
	struct process *process = NULL;
	struct thread *thread = NULL;
	for (size_t i = 0; i < self->n_processes; i++)
		if (self->processes[i].pid == event->pid)
			process = &self->processes[i];
	if (!process)
		return 0;
	for (size_t i = 0; i < process->n_threads; i++)
		if (process->threads[i].tid == event->tid)
			thread = &process->threads[i];
	switch (event->kind) {
	case TRACE_THREAD_START:
		return start_thread(self, process, event->tid, true);
	case TRACE_THREAD_EXIT:
		return thread ? end_thread(self, process, thread, !event->is_last) : 0;
	case TRACE_FORK:
		return on_fork(self, event, thread ? thread->lwp : 1);
	case TRACE_EXEC:
		return on_exec(self, process);
	default:
		return end_process(self, process, "exit");
	}
}

static int on_tick(struct cputrack *self) {
	int r = 0;
	for (struct process *process = self->processes; process < self->processes + self->n_processes; process++)
		for (size_t i = 0; i < process->n_threads && r == 0; i++)
			r = sample_thread(self, process, &process->threads[i], "tick");
	if (self->tool.n_sets == 1)
		return r;
	/* All give their PICs back first, so that the two sets never compete. */
	for (struct process *process = self->processes; process < self->processes + self->n_processes; process++)
		for (size_t i = 0; i < process->n_threads; i++)
			unbind_thread(&process->threads[i]);
	self->turn = (self->turn + 1) % self->tool.n_sets;
	for (struct process *process = self->processes; process < self->processes + self->n_processes; process++)
		for (size_t i = 0; i < process->n_threads && r == 0; i++)
			r = bind_thread(self, &process->threads[i]);
	return r;
}

/* A command gets the first signal, and is followed to its end. */
static bool signal_ends_following(struct cputrack *self, bool *passed_on) {
	for (struct caught_signal caught; (caught = signals_wait(NULL, 0, 0)).number;) {
		if (!signal_ends(caught.number))
			continue;
		if (!self->tracer.launched || *passed_on)
			return true;
		if (!caught.from_terminal)
			kill(self->tracer.launched, caught.number);
		*passed_on = true;
	}
	return false;
}

static int end_all(struct cputrack *self, const char *event) {
	int r = 0;
	while (r == 0 && self->n_processes)
		r = end_process(self, self->processes, event);
	return r;
}

/* Sets *cut_short if it stops before the processes do. */
static int follow(struct cputrack *self, bool *cut_short) {
	uint64_t tick_at = self->tool.start_ns + self->options.interval_ns, check_at = 0, n_ticks = 0;
	bool passed_on = false;
	int r = 0;
	while (r == 0 && self->n_processes && (r = output_flush(&self->tool.output)) == 0) {
		struct trace_event event;
		r = tracer_next(&self->tracer, min_u64(tick_at, check_at), &event);
		if (r == 0) {
			r = on_event(self, &event);
			continue;
		}
		if (r != -ETIMEDOUT && r != -EINTR)
			return r == -ECHILD ? end_all(self, "exit") : pic_tool_check_fault(&self->tool, "pctx_run", r);
		if ((*cut_short = signal_ends_following(self, &passed_on)))
			return end_all(self, "total");
		check_at = monotonic_ns() + SIGNAL_CHECK_NS;
		r = 0;
		if (monotonic_ns() < tick_at)
			continue;
		r = on_tick(self);
		tick_at = next_on_grid(tick_at, self->options.interval_ns);
		if (r == 0 && (*cut_short = ++n_ticks == self->options.n_ticks))
			return end_all(self, NULL);
	}
	return r;
}

/* Finds out about every set before the first row. */
static int check_sets(const struct cputrack *self, pid_t pid) {
	int r = 0;
	for (size_t i = 0; i < self->tool.n_sets && r == 0; i++) {
		struct cpcd_binding *plan = NULL;
		r = cpcd_bind_thread(self->tool.client, self->tool.sets[i].set, pid, CPCD_BIND_DRY_RUN, &plan);
		cpcd_release(plan);
	}
	return pic_tool_check(&self->tool, "cpc_bind_pctx", r);
}

static int track(struct cputrack *self) {
	const struct cputrack_options *options = &self->options;
	pid_t pid = options->pid ? tracer_attach(&self->tracer, options->pid)
	                         : tracer_launch(&self->tracer, options->command[0], options->command);
	int r = pic_tool_check_fault(&self->tool, options->pid ? "pctx_capture" : "pctx_create", pid);
	bool cut_short = false;
	if (r >= 0 && (r = check_sets(self, pid)) == 0 && (r = signals_catch(NULL)) == 0) {
		self->tool.start_ns = monotonic_ns();
		if (!self->tool.hides_title)
			print_title(self);
		if ((r = start_process(self, pid)) == 0)
			r = follow(self, &cut_short);
		if (r == 0)
			r = output_flush(&self->tool.output);
		/* What is left is to wait for a command that we no longer follow, and Ctrl-C may end that. */
		if (r == 0 && !cut_short && self->tracer.launched)
			signals_restore();
	}
	while (self->n_processes)
		forget_process(self, self->processes);
	free(self->processes);
	tracer_finish(&self->tracer, r < 0 || cut_short);
	return r < 0 || self->missed_a_thread ? EXIT_FAILURE : EXIT_SUCCESS;
}

int cputrack_main(int argc, char **argv) {
	struct cputrack self = {0};
	int status = cputrack_parse(&self.tool, &self.options, argc, argv);
	if (status < 0 && (status = pic_tool_open(&self.tool, self.options.path)) == EXIT_SUCCESS)
		status = track(&self);
	return pic_tool_close(&self.tool, status);
}
