/* Whether estimates lean, and whether their standard errors are honest. `--verbose` shows the figures. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>

#include "daemon/engine/sample.h"
#include "tests/engine/simulated_cpu.h"

#define N_RUNS 20

#define TIMER_SLACK_NS (50 * NS_PER_US)
#define GLANCE_NS (2 * NS_PER_MS) /* how often the tracker looks for a watched task */

enum {
	IDLE,
	WATCHED,
	NEIGHBOUR
};

struct verdict {
	double bias;  /* the mean error, as a part of the truth */
	double error; /* the mean standard error, likewise */
	double held;  /* the part of the runs that had the truth within two standard errors */
};

static void judge_run(struct verdict *verdict, const struct tally *tally, uint64_t truth) {
	double miss = (double)tally_count(tally) - (double)truth;
	verdict->bias += miss / (double)truth / N_RUNS;
	verdict->error += tally_error(tally) / (double)truth / N_RUNS;
	verdict->held += (fabs(miss) <= 2 * tally_error(tally)) / (double)N_RUNS;
}

/* Where one run's error is large, the mean of so few cannot be small either. */
static void expect_within(const char *name, struct verdict verdict, double most_bias, double most_error) {
	cr_log_info("%s: mean error %+.1f%%, standard error %.1f%%, within two of it in %.0f%% of runs", name,
	            100 * verdict.bias, 100 * verdict.error, 100 * verdict.held);
	cr_expect(fabs(verdict.bias) <= fmax(most_bias, 0.75 * verdict.error) && verdict.error <= most_error, "%s", name);
}

/* The watched task works in bursts, and its neighbour has the CPU in between. */
struct sharing {
	const char *name;
	unsigned burst_us;
	unsigned pause_us;
	unsigned n_bursts;
	unsigned jitter;         /* in percent, of the time that a burst or pause takes; its work stays the same */
	unsigned neighbour_rate; /* the watched task's is 1000 */
	unsigned n_done;
};

static unsigned vary(struct simulated_cpu *cpu, unsigned value, unsigned percent) {
	return roll(&cpu->dice, value - value * percent / 100, value + value * percent / 100);
}

static pid_t take_turns(struct simulated_cpu *cpu) {
	struct sharing *sharing = cpu->scene;
	bool is_burst = cpu->running == NEIGHBOUR && sharing->n_done < sharing->n_bursts;
	pid_t next = is_burst ? WATCHED : NEIGHBOUR;
	unsigned usual_us = is_burst ? sharing->burst_us : sharing->pause_us;
	sharing->n_done += is_burst;
	cpu->slice_left_us = vary(cpu, usual_us, sharing->jitter);
	cpu->rates[0][next] = (is_burst ? 1000 : sharing->neighbour_rate) * usual_us / cpu->slice_left_us;
	return next;
}

/* Reads as a bank does. A read takes `read_us`, and waking up for it takes as long again. */
static void follow(struct simulated_cpu *cpu, const struct sharing *sharing, unsigned read_us) {
	cpu_timer_note_tap(cpu->ledger.timer, true, cpu->now_ns);
	uint64_t read_ns = cpu->now_ns;
	while (sharing->n_done < sharing->n_bursts || cpu->running == WATCHED) {
		bool is_hot = timeline_was_watched(cpu->timeline, 0, cpu->now_ns - 20 * NS_PER_MS);
		uint64_t due_ns =
			cpu_timer_next_read_ns(cpu->ledger.timer, read_ns, cpu->now_ns, is_hot, erand48(cpu->dice.state));
		due_ns = max_u64(due_ns + TIMER_SLACK_NS, cpu->now_ns);
		while (due_ns > cpu->now_ns + GLANCE_NS) {
			simulate_time(cpu, GLANCE_NS / NS_PER_US);
			due_ns = timeline_was_watched(cpu->timeline, 0, cpu->now_ns - GLANCE_NS) ? cpu->now_ns : due_ns;
		}
		simulate_time(cpu, (unsigned)((due_ns - cpu->now_ns) / NS_PER_US) + read_us);
		read_ns = cpu->now_ns;
		simulate_read(cpu);
		cpu_timer_note_read(cpu->ledger.timer, cpu->now_ns);
	}
}

static struct verdict share(struct sharing scene, unsigned read_us) {
	struct verdict verdict = {0};
	for (unsigned seed = 0; seed < N_RUNS; seed++) {
		struct sharing sharing = scene;
		struct simulated_cpu *cpu = simulated_cpu_new(seed, 2, 48);
		cpu->schedule = take_turns;
		cpu->scene = &sharing;
		cpu->longest_read_us = 2 * read_us;
		struct simulated_binding *binding = simulate_bind(cpu, 0, WATCHED, 0x1);
		follow(cpu, &sharing, read_us);
		ledger_update_tap(&binding->tap);
		judge_run(&verdict, binding->totals, true_count(cpu, binding, 0));
		simulate_release(cpu, binding);
		simulated_cpu_free(cpu);
	}
	return verdict;
}

/* Gives the part of all runs that had the truth within two standard errors. */
static double expect_fair_shares(struct sharing scene, double most_bias, double most_error) {
	static const unsigned neighbour_rates[] = {0, 300, 3000}, reads_us[] = {4, 40};
	double held = 0;
	size_t n_cases = ARRAY_SIZE(neighbour_rates) * ARRAY_SIZE(reads_us);
	for (size_t i = 0; i < n_cases; i++) {
		unsigned read_us = reads_us[i % ARRAY_SIZE(reads_us)];
		scene.neighbour_rate = neighbour_rates[i / ARRAY_SIZE(reads_us)];
		char name[128];
		snprintf(name, sizeof(name), "%s beside %u, reads of %u us", scene.name, scene.neighbour_rate, read_us);
		struct verdict verdict = share(scene, read_us);
		expect_within(name, verdict, most_bias, most_error);
		held += verdict.held / (double)n_cases;
	}
	return held;
}

Test(accuracy, a_task_of_3_ms) {
	cr_expect_geq(expect_fair_shares((struct sharing){"3 ms at once", 3000, 1000, 1, .jitter = 20}, 0.02, 0.15), 0.85);
	cr_expect_geq(expect_fair_shares((struct sharing){"3 ms, late", 3000, 300000, 1, .jitter = 20}, 0.02, 0.15), 0.85);
}

Test(accuracy, a_sleeper) {
	double often = expect_fair_shares((struct sharing){"100 us in 1 ms", 100, 1000, 200, .jitter = 20}, 0.02, 0.15);
	double seldom = expect_fair_shares((struct sharing){"200 us in 50 ms", 200, 50000, 20, .jitter = 20}, 0.02, 0.3);
	cr_expect_geq((often + seldom) / 2, 0.85);
}

Test(accuracy, two_tasks_in_step) {
	double even = expect_fair_shares((struct sharing){"in step, 10%", 150, 150, 1500, .jitter = 10}, 0.02, 0.03);
	double uneven = expect_fair_shares((struct sharing){"in step, 20%", 150, 150, 1500, .jitter = 20}, 0.05, 0.03);
	cr_expect_geq((even + uneven) / 2, 0.85);
}

Test(accuracy, a_cpu_bound_task) {
	cr_expect_geq(expect_fair_shares((struct sharing){"CPU-bound", 3000, 3000, 100, .jitter = 5}, 0.003, 0.01), 0.85);
}

/* A program whose first event comes in bursts. */
struct load {
	const char *name;
	unsigned burst_us;
	unsigned pause_us;
	unsigned pause_rate; /* that of a burst is 1000 */
	bool is_in_burst;
};

static pid_t burst_or_pause(struct simulated_cpu *cpu) {
	struct load *load = cpu->scene;
	load->is_in_burst = !load->is_in_burst;
	cpu->slice_left_us = vary(cpu, load->is_in_burst ? load->burst_us : load->pause_us, 50);
	cpu->rates[0][WATCHED] = vary(cpu, load->is_in_burst ? 1000 : load->pause_rate, 2);
	return WATCHED;
}

/* Twelve events on four PICs for a second, sampled after every so many frames. */
static void rotate(struct verdict *verdict, unsigned seed, struct load load, pid_t tid, unsigned frames_per_sample) {
	struct simulated_cpu *cpu = simulated_cpu_new(seed, 4, 48);
	struct simulated_binding *bindings[SIMULATED_EVENTS];
	cpu->schedule = burst_or_pause;
	cpu->scene = &load;
	for (unsigned event = 0; event < SIMULATED_EVENTS; event++)
		bindings[event] = simulate_bind(cpu, 0, tid, BIT(event));
	struct turn_judge judge = {0};
	struct meter meter = {0};
	for (unsigned frame = 1; frame <= 250; frame++) {
		simulate_time(cpu, roll(&cpu->dice, 2000, 6000));
		simulate_rotation(cpu);
		if (frame % frames_per_sample)
			continue;
		ledger_update_tap(&bindings[0]->tap);
		struct tally raw = bindings[0]->totals[0];
		struct turn_sums turns = turns_sum(&bindings[0]->details[0].turns);
		raw.variance = turn_judge_variance(&judge, &raw, &turns);
		meter_advance(&meter, &raw);
	}
	judge_run(verdict, &meter.scaler.total, true_count(cpu, bindings[0], 0));
	for (unsigned event = 0; event < SIMULATED_EVENTS; event++)
		simulate_release(cpu, bindings[event]);
	simulated_cpu_free(cpu);
}

static void expect_honest_turns(struct load load, double most_bias, double most_error) {
	for (unsigned frames_per_sample = 2; frames_per_sample <= 250; frames_per_sample *= 125) {
		for (pid_t tid = 0; tid <= WATCHED; tid++) {
			struct verdict verdict = {0};
			for (unsigned seed = 0; seed < N_RUNS; seed++)
				rotate(&verdict, seed, load, tid, frames_per_sample);
			char name[128];
			snprintf(name, sizeof(name), "%s, %s, %u samples", load.name, tid ? "task" : "CPU",
			         250 / frames_per_sample);
			expect_within(name, verdict, most_bias, most_error);
			cr_expect_gt(verdict.held, 0.849, "%s", name);
		}
	}
}

Test(turns, a_steady_event_that_takes_turns) {
	expect_honest_turns((struct load){"steady", 1000, 1000, .pause_rate = 1000}, 0.005, 0.01);
}

Test(turns, a_bursty_event_that_takes_turns) {
	expect_honest_turns((struct load){"1 ms in 10", 1000, 9000, .pause_rate = 0}, 0.05, 0.15);
	expect_honest_turns((struct load){"2 ms in 60", 2000, 58000, .pause_rate = 5}, 0.05, 0.35);
	expect_honest_turns((struct load){"phases of 200 ms", 200000, 200000, .pause_rate = 100}, 0.02, 0.05);
}

Test(turns, a_few_turns_give_no_error) {
	struct turns turns = {0};
	struct turn_judge judge = {0};
	for (uint64_t turn = 1; turn <= 4; turn++) {
		turns_take(&turns, turn, 1000, NS_PER_MS);
		struct turn_sums sums = turns_sum(&turns);
		struct tally raw = tally_of_counter(turn * 1000, turn * 3 * NS_PER_MS, turn * NS_PER_MS);
		cr_expect_eq(turn_judge_variance(&judge, &raw, &sums) > 0, turn == 4);
	}
}
