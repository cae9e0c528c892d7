#include "client/cpcctl/stat/execution.h"

#include <signal.h>
#include <string.h>

#include "client/cpcctl/message.h"
#include "client/cpcctl/output/loss.h"

/* Between intervals, a sample this often collects the rows of exited threads, and shows that counting still goes on. */
#define UPKEEP_PERIOD_NS NS_PER_S
/* How long the counts wait for a signalled command to finish its own output. */
#define LAST_WORDS_NS (500 * NS_PER_MS)

/* What the wait for the end has to do, each at a time or at NO_DEADLINE. */
struct schedule {
	uint64_t enable_ns, timeout_ns, interval_ns, upkeep_ns, look_ns;
};

static uint64_t counted_until(const struct execution *execution, uint64_t now_ns) {
	return execution->counted_ns + (execution->is_enabled ? excess(now_ns, execution->enabled_at_ns) : 0);
}

/*
 * Counts of whole CPUs are divided by the elapsed time to give bandwidth and power, so they run from one sample to
 * another, on the daemon's clock. That keeps the time of the calls themselves out.
 */
static int take_baseline(struct execution *execution) {
	int r = counting_sample(execution->counting);
	counting_set_baseline(execution->counting);
	execution->enabled_at_ns = monotonic_ns();
	execution->clock_offset_ns = counting_sample_time(execution->counting) - execution->enabled_at_ns;
	return r;
}

static uint64_t time_of_sample(const struct execution *execution) {
	if (execution->target->kind == TARGET_CPUS && execution->was_enabled)
		return counting_sample_time(execution->counting) - execution->clock_offset_ns;
	return monotonic_ns();
}

static int switch_counting(struct execution *execution, bool on) {
	if (on == execution->is_enabled)
		return 0;
	const struct target *target = execution->target;
	uint64_t before_ns = monotonic_ns();
	bool starts_at_exec = target->kind == TARGET_COMMAND && !target->starts_disabled && !execution->was_enabled;
	int r = starts_at_exec ? 0 : counting_switch(execution->counting, on);
	execution->counted_ns = counted_until(execution, monotonic_ns());
	execution->enabled_at_ns = before_ns;
	if (r == 0 && target->kind == TARGET_CPUS && !execution->was_enabled)
		r = take_baseline(execution);
	execution->is_enabled = on;
	execution->was_enabled = true;
	return r;
}

/* Fills `results` with what has been counted since the previous interval, or since the start. */
static void take_counts(struct execution *execution, bool of_interval, uint64_t span_ns, struct results *results) {
	const struct pass *pass = &execution->plan->passes[execution->pass];
	size_t n_columns = pass->stands_in ? 0 : pass->n_columns;
	if (!execution->plan->regions_only)
		counting_take(execution->counting, of_interval, pass->columns, n_columns, results);
	/* A 0 would pass for a count. */
	for (size_t line = 0; !span_ns && line < results->n_lines; line++)
		for (size_t i = 0; i < n_columns; i++)
			results->lines[line].measurements[pass->columns[i]] = NO_MEASUREMENT;
}

static int report_interval(struct execution *execution, uint64_t now_ns) {
	struct results results = plan_new_results(execution->plan);
	uint64_t span_ns = excess(counted_until(execution, now_ns), execution->reported_ns);
	execution->reported_ns += span_ns;
	execution->n_intervals++;
	results.time_ns = max_u64(excess(now_ns, execution->start_ns), 1);
	results.elapsed_ns = (double)span_ns;
	take_counts(execution, true, span_ns, &results);
	plan_complete_results(execution->plan, &results);
	int r = execution->observer->take_interval(execution->observer->context, &results);
	results_clear(&results);
	return r;
}

static bool has_all_intervals(const struct execution *execution) {
	return execution->n_intervals && execution->n_intervals == execution->plan->options->interval_count;
}

static bool target_has_ended(struct execution *execution) {
	if (execution->child.pid)
		return child_has_exited(&execution->child);
	return counting_has_ended(execution->counting) ||
	       (execution->watch.n_tasks && task_watch_all_ended(&execution->watch));
}

/* With no counting, orders are only acknowledged. */
static int obey_control(struct execution *execution) {
	int r = 0;
	for (enum control_order order; r == 0 && (order = control_next(execution->control, execution->plan->notes));) {
		if (order != CONTROL_PING && execution->counting)
			r = switch_counting(execution, order == CONTROL_ENABLE);
		control_acknowledge(execution->control, execution->plan->notes);
	}
	return r;
}

static struct caught_signal wait_for_news(struct execution *execution, uint64_t deadline_ns) {
	size_t n_tasks = execution->watch.n_tasks;
	struct pollfd *fds = NEW_ARRAY(struct pollfd, n_tasks + 1);
	for (size_t i = 0; i < n_tasks; i++)
		fds[i] = execution->watch.pidfds[i];
	fds[n_tasks] = (struct pollfd){.fd = execution->control->fd, .events = POLLIN};
	struct caught_signal caught = signals_wait(fds, n_tasks + 1, deadline_ns);
	free(fds);
	if (signal_ends(caught.number))
		execution->ending_signal = caught.number;
	return caught;
}

static uint64_t look(const struct execution *execution, bool last) {
	const struct observer *observer = execution->observer;
	return observer->look ? observer->look(observer->context, execution->child.pid, last) : NO_DEADLINE;
}

static uint64_t upkeep_after(const struct execution *execution, uint64_t now_ns) {
	bool is_needed = !execution->child.pid || execution->target->breakdown == CPCD_BIND_BY_THREAD;
	return is_needed ? now_ns + UPKEEP_PERIOD_NS : NO_DEADLINE;
}

/* Intervals and the timeout run from the end of the delay, as in perf. */
static int begin_counting(struct execution *execution, struct schedule *schedule) {
	const struct stat_options *options = execution->plan->options;
	int r = options->delay_ns == NO_DEADLINE ? 0 : switch_counting(execution, true);
	uint64_t start_ns = execution->start_ns = execution->is_enabled ? execution->enabled_at_ns : monotonic_ns();
	*schedule = (struct schedule){
		.enable_ns = NO_DEADLINE,
		.timeout_ns = options->timeout_ns ? start_ns + options->timeout_ns : NO_DEADLINE,
		.interval_ns = options->interval_ns ? start_ns + options->interval_ns : NO_DEADLINE,
		.upkeep_ns = upkeep_after(execution, start_ns),
		.look_ns = look(execution, false),
	};
	return r;
}

static int do_what_is_due(struct execution *execution, struct schedule *schedule) {
	uint64_t now_ns = monotonic_ns();
	if (now_ns >= schedule->enable_ns)
		return begin_counting(execution, schedule);
	if (now_ns >= schedule->look_ns)
		schedule->look_ns = look(execution, false);
	if (now_ns < min_u64(schedule->interval_ns, schedule->upkeep_ns) || now_ns >= schedule->timeout_ns)
		return 0;
	int r = counting_sample(execution->counting);
	if (r == 0 && now_ns >= schedule->interval_ns) {
		r = report_interval(execution, time_of_sample(execution));
		schedule->interval_ns = next_on_grid(schedule->interval_ns, execution->plan->options->interval_ns);
	}
	schedule->upkeep_ns = upkeep_after(execution, now_ns);
	return r;
}

/* Waits for the target's end, the last interval, the timeout or a signal. `stop` is for the command. */
static int await_end(struct execution *execution, struct schedule *schedule, struct caught_signal *stop) {
	while (!has_all_intervals(execution) && !target_has_ended(execution)) {
		if (execution->watch.needs_sample)
			schedule->upkeep_ns = monotonic_ns();
		execution->watch.needs_sample = false;
		if (monotonic_ns() >= schedule->timeout_ns) {
			*stop = (struct caught_signal){.number = SIGTERM};
			return 0;
		}
		const uint64_t deadlines[] = {schedule->enable_ns, schedule->timeout_ns, schedule->interval_ns,
		                              schedule->upkeep_ns, schedule->look_ns};
		uint64_t deadline_ns = task_watch_deadline(&execution->watch);
		for (size_t i = 0; i < ARRAY_SIZE(deadlines); i++)
			deadline_ns = min_u64(deadline_ns, deadlines[i]);
		struct caught_signal caught = wait_for_news(execution, deadline_ns);
		if (signal_ends(caught.number)) {
			*stop = caught;
			return 0;
		}
		int r = obey_control(execution);
		if (r < 0 || (r = do_what_is_due(execution, schedule)) < 0)
			return r;
	}
	/* A Ctrl-C that killed the command may still be waiting for us. */
	while (wait_for_news(execution, 0).number)
		;
	return 0;
}

static int start(struct execution *execution, struct schedule *schedule) {
	const struct stat_options *options = execution->plan->options;
	struct target *target = execution->target;
	if (!options->command)
		task_watch_open(&execution->watch, target->tasks, target->n_tasks, target->kind == TARGET_THREADS);
	int r = options->command ? child_hold(&execution->child, options->command) : 0;
	target->command = execution->child.pid;
	if (r < 0 || (r = plan_bind(execution->plan, execution->pass, false, &execution->counting)) < 0)
		return r;
	execution->start_ns = monotonic_ns();
	if (options->delay_ns && options->delay_ns != NO_DEADLINE)
		*schedule = (struct schedule){execution->start_ns + options->delay_ns, NO_DEADLINE, NO_DEADLINE, NO_DEADLINE,
		                              NO_DEADLINE};
	else
		r = begin_counting(execution, schedule);
	return r == 0 && options->command ? child_let_go(&execution->child) : r;
}

static void reap_command(struct execution *execution, uint64_t deadline_ns) {
	struct child *child = &execution->child;
	child_dismiss(child);
	while (child->pid && !child_has_exited(child) && monotonic_ns() < deadline_ns) {
		child_pass_on(child, wait_for_news(execution, deadline_ns));
		obey_control(execution);
	}
	child_reap(child, 0);
}

static void note_gaps(struct execution *execution) {
	struct notes *notes = execution->plan->notes;
	if (!execution->was_enabled)
		notes_add(notes, "nothing was counted, since %s",
		          execution->plan->options->delay_ns == NO_DEADLINE ? "--control gave no 'enable'"
		                                                            : "the end came before that of the delay");
	notes_take(notes, counting_explain_waiting(execution->counting));
	FOR_EACH_BIT (cause, counting_causes(execution->counting))
		notes_take(notes, loss_note(cause));
}

static void release(struct execution *execution) {
	counting_free(execution->counting);
	execution->counting = NULL;
	task_watch_close(&execution->watch);
}

int execution_run(struct execution *execution, struct results *results) {
	struct schedule schedule;
	struct caught_signal stop = {0};
	int r = start(execution, &schedule);
	if (r < 0 || (r = await_end(execution, &schedule, &stop)) < 0)
		return r;
	/* A command that has exited is still a zombie here. Any other target is counted right up to the sample. */
	uint64_t end_ns = monotonic_ns();
	bool is_cut_short = has_all_intervals(execution);
	r = is_cut_short ? 0 : counting_sample(execution->counting);
	if (stop.number || execution->target->kind != TARGET_COMMAND)
		end_ns = time_of_sample(execution);
	look(execution, true);
	child_pass_on(&execution->child, stop);
	if (r == 0 && execution->plan->options->interval_ns && !is_cut_short)
		r = report_interval(execution, end_ns);
	if (r < 0)
		return r;
	execution->was_stopped = stop.number != 0;
	execution->elapsed_ns = is_cut_short ? execution->reported_ns : counted_until(execution, end_ns);
	if (execution->pass == 0)
		*results = plan_new_results(execution->plan);
	take_counts(execution, false, execution->elapsed_ns, results);
	note_gaps(execution);
	release(execution);
	if (!is_cut_short)
		reap_command(execution, end_ns + LAST_WORDS_NS);
	return 0;
}

void execution_finish(struct execution *execution) {
	release(execution);
	reap_command(execution, NO_DEADLINE);
}
