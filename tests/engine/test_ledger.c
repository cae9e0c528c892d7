#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

#include "tests/engine/simulated_cpu.h"

#define WHOLE_CPU 0
#define CLIENTS_MAX 16

static struct simulated_cpu *steady_cpu(unsigned n_pics, unsigned width) {
	struct simulated_cpu *cpu = simulated_cpu_new(1, n_pics, width);
	for (unsigned event = 0; event < SIMULATED_EVENTS; event++)
		cpu->rates[event][1] = 3000 / (event + 1);
	return cpu;
}

static void read_after(struct simulated_cpu *cpu, unsigned us) {
	simulate_time(cpu, us);
	simulate_read(cpu);
}

static const struct tally *totals_of(struct simulated_binding *binding) {
	ledger_update_tap(&binding->tap);
	return binding->totals;
}

static void expect_exact(const struct simulated_cpu *cpu, struct simulated_binding *binding) {
	for (size_t i = 0; i < binding->tap.n_members; i++) {
		cr_expect_eq(tally_state(&totals_of(binding)[i]), CPCD__STATE__EXACT);
		cr_expect_eq(binding->totals[i].count, true_count(cpu, binding, i));
		cr_expect_gt(binding->totals[i].count, 0);
	}
}

Test(ledger, a_pic_that_wraps_loses_nothing) {
	struct simulated_cpu *cpu = steady_cpu(2, 32);
	struct simulated_binding *whole = simulate_bind(cpu, 0, WHOLE_CPU, 0x1), *task = simulate_bind(cpu, 0, 1, 0x1);
	while (cpu->n_wraps < 5)
		read_after(cpu, (unsigned)(ledger_wrap_ns(&cpu->ledger) / NS_PER_US / 2));
	expect_exact(cpu, whole);
	expect_exact(cpu, task);
	simulate_release(cpu, whole);
	simulate_release(cpu, task);
	simulated_cpu_free(cpu);
}

Test(ledger, a_read_too_late_to_see_every_wrap_is_time_not_running) {
	struct simulated_cpu *cpu = steady_cpu(2, 32);
	struct simulated_binding *binding = simulate_bind(cpu, 0, WHOLE_CPU, 0x1);
	read_after(cpu, 4000000);
	cr_assert_geq(cpu->n_wraps, 2);
	cr_expect_eq(tally_state(totals_of(binding)), CPCD__STATE__WAITING);
	cr_expect_eq(binding->totals[0].cause, CPCD__CAUSE__CAUSE_LATE_READ);
	simulate_release(cpu, binding);
	simulated_cpu_free(cpu);
}

Test(ledger, a_counter_that_someone_zeroed_is_not_taken_for_a_wrap) {
	struct simulated_cpu *cpu = steady_cpu(2, 48);
	struct simulated_binding *binding = simulate_bind(cpu, 0, WHOLE_CPU, 0x1);
	read_after(cpu, 1000000);
	uint64_t before = totals_of(binding)->low;
	memset(cpu->values, 0, sizeof(cpu->values));
	read_after(cpu, 1000);
	cr_expect_eq(totals_of(binding)->low, before);
	cr_expect_eq(tally_state(totals_of(binding)), CPCD__STATE__ESTIMATED);
	cr_expect_eq(binding->totals[0].cause, CPCD__CAUSE__CAUSE_PIC_TAKEN);
	simulate_release(cpu, binding);
	simulated_cpu_free(cpu);
}

Test(ledger, a_sample_reads_only_the_pics_that_its_groups_are_tied_to) {
	struct simulated_cpu *cpu = steady_cpu(6, 48);
	struct simulated_binding *own = simulate_bind(cpu, 0, WHOLE_CPU, 0x1),
							 *tied = simulate_bind(cpu, 1, WHOLE_CPU, 0x3);
	struct simulated_binding *apart = simulate_bind(cpu, 2, WHOLE_CPU, 0xc);
	struct tap *taps[] = {&own->tap};
	cr_expect_eq(ledger_pics_for(&cpu->ledger, taps, 1), demand_pics(tied->tap.demand));

	cpu->passed_over = demand_pics(apart->tap.demand);
	read_after(cpu, 1000);
	expect_exact(cpu, own);
	cr_expect_eq(totals_of(apart)->enabled_ns, 0);
	cpu->passed_over = 0;
	read_after(cpu, 1000);
	expect_exact(cpu, apart);

	struct simulated_binding *task = simulate_bind(cpu, 2, 1, 0x4);
	cr_expect_eq(ledger_pics_for(&cpu->ledger, taps, 1), cpu->ledger.pics);
	struct simulated_binding *all[] = {own, tied, apart, task};
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		simulate_release(cpu, all[i]);
	simulated_cpu_free(cpu);
}

Test(ledger, clients_that_want_the_same_events_are_all_exact) {
	struct simulated_cpu *cpu = steady_cpu(4, 48);
	struct simulated_binding *bindings[CLIENTS_MAX];
	for (uid_t uid = 0; uid < CLIENTS_MAX; uid++) {
		bindings[uid] = simulate_bind(cpu, uid, WHOLE_CPU, uid % 15 + 1);
		read_after(cpu, 700);
	}
	for (size_t i = 0; i < CLIENTS_MAX; i++) {
		expect_exact(cpu, bindings[i]);
		simulate_release(cpu, bindings[i]);
		read_after(cpu, 700);
	}
	simulated_cpu_free(cpu);
}

Test(ledger, twelve_steady_events_on_five_pics_scale_to_the_truth) {
	struct simulated_cpu *cpu = steady_cpu(5, 48);
	struct simulated_binding *bindings[SIMULATED_EVENTS];
	cpu->longest_read_us = 40;
	for (unsigned event = 0; event < SIMULATED_EVENTS; event++)
		bindings[event] = simulate_bind(cpu, 0, WHOLE_CPU, BIT(event));
	for (int frame = 0; frame < 250; frame++) {
		simulate_time(cpu, roll(&cpu->dice, 2000, 6000));
		simulate_rotation(cpu);
	}
	for (unsigned event = 0; event < SIMULATED_EVENTS; event++) {
		struct scaler scaler = {0};
		scaler_add(&scaler, totals_of(bindings[event]));
		cr_expect_eq(tally_state(&scaler.total), CPCD__STATE__ESTIMATED);
		cr_expect_eq(scaler.total.n_losses, 0);
		cr_expect_float_eq((double)tally_count(&scaler.total) / (double)true_count(cpu, bindings[event], 0), 1, 0.002);
		simulate_release(cpu, bindings[event]);
	}
	simulated_cpu_free(cpu);
}

Test(ledger, a_pic_that_fails_stops_its_whole_group_and_no_other) {
	struct simulated_cpu *cpu = steady_cpu(4, 48);
	struct simulated_binding *group = simulate_bind(cpu, 0, WHOLE_CPU, 0x3);
	struct simulated_binding *single = simulate_bind(cpu, 0, WHOLE_CPU, 0x2);
	cpu->unreadable_pics = BIT(group->tap.demand->needs[0]->place.pic);
	read_after(cpu, 1000);
	cr_expect_eq(tally_state(&totals_of(group)[0]), tally_state(&totals_of(group)[1]));
	cr_expect_geq(group->totals[1].enabled_ns - group->totals[1].running_ns, NS_PER_MS);
	cr_expect_eq(group->totals[1].cause, CPCD__CAUSE__CAUSE_NO_COUNTER);
	expect_exact(cpu, single);
	simulate_release(cpu, group);
	simulate_release(cpu, single);
	simulated_cpu_free(cpu);
}

Test(ledger, only_a_watch_that_ran_is_looked_at_and_the_others_still_hear_of_lost_records) {
	struct simulated_cpu *cpu = steady_cpu(2, 48);
	struct simulated_binding *absent = simulate_bind(cpu, 0, 2, 0x1), *present = simulate_bind(cpu, 0, 1, 0x1);
	simulate_time(cpu, 1000);
	ledger_note_slices(&cpu->ledger, cpu->timeline);
	cr_expect(present->tap.is_concerned && !absent->tap.is_concerned);
	simulate_read(cpu);
	expect_exact(cpu, present);
	cpu->loses_records = true;
	read_after(cpu, 3000);
	simulate_time(cpu, 1000);
	ledger_note_slices(&cpu->ledger, cpu->timeline);
	cr_expect_not(absent->tap.is_concerned);
	simulate_read(cpu);
	cr_expect_eq(totals_of(absent)->cause, CPCD__CAUSE__CAUSE_LOST_RECORDS);
	struct simulated_binding *late = simulate_bind(cpu, 0, 3, 0x1);
	cr_expect_eq(totals_of(late)->n_losses, 0, "what was lost before its bind is nothing to it");
	simulate_release(cpu, late);
	simulate_release(cpu, absent);
	simulate_release(cpu, present);
	simulated_cpu_free(cpu);
}

Test(ledger, a_user_has_a_limit_of_distinct_groups) {
	struct simulated_cpu *cpu = steady_cpu(4, 48);
	static struct encoding members[CLAIMS_PER_USER + 1];
	static struct tally totals[CLAIMS_PER_USER + 1];
	static struct tap_detail details[CLAIMS_PER_USER + 1];
	static struct tap taps[CLAIMS_PER_USER + 1];
	bool changed;
	for (size_t i = 0; i <= CLAIMS_PER_USER; i++) {
		members[i] = (struct encoding){.pmu = &cpu->pmu, .config = {i}, .pics = 0xf};
		taps[i] = (struct tap){
			.members = &members[i], .n_members = 1, .uid = 1, .totals = &totals[i], .details = &details[i]};
		cr_assert_eq(ledger_add_tap(&cpu->ledger, &taps[i], &changed), i < CLAIMS_PER_USER ? 0 : -EDQUOT);
	}
	taps[CLAIMS_PER_USER].uid = 2;
	cr_expect_eq(ledger_add_tap(&cpu->ledger, &taps[CLAIMS_PER_USER], &changed), 0);
	for (size_t i = 0; i <= CLAIMS_PER_USER; i++)
		ledger_remove_tap(&cpu->ledger, &taps[i], &changed);
	simulated_cpu_free(cpu);
}

struct client {
	struct simulated_binding *binding;
	struct scaler scalers[SIMULATED_EVENTS];
	struct tally seen[SIMULATED_EVENTS];
	uint64_t truths[SIMULATED_EVENTS];
};

/* What the sequences have met with, to show that they are not idle. */
static unsigned n_by_state[CPCD__STATE__WAITING + 1], n_apportioned;

static void check_bounds(unsigned seed, const char *what, const struct tally *tally, uint64_t truth) {
	uint64_t count = tally_count(tally), high = tally_is_bounded(tally) ? tally->high : UINT64_MAX;
	if (truth < tally->low || truth > high || count < tally->low || count > high ||
	    tally->running_ns > tally->enabled_ns)
		cr_assert_fail("seed %u: %s has low %ju, count %ju and high %ju after %ju of %ju ns, but the truth is %ju",
		               seed, what, (uintmax_t)tally->low, (uintmax_t)count, (uintmax_t)high,
		               (uintmax_t)tally->running_ns, (uintmax_t)tally->enabled_ns, (uintmax_t)truth);
}

static void check_sample(unsigned seed, const struct simulated_cpu *cpu, struct client *client) {
	const struct tally *totals = totals_of(client->binding);
	for (size_t i = 0; i < client->binding->tap.n_members; i++) {
		struct tally earlier = client->scalers[i].total, fresh = tally_sub(&totals[i], &client->seen[i]);
		scaler_add(&client->scalers[i], &fresh);
		const struct tally *later = &client->scalers[i].total;
		if (tally_count(later) < tally_count(&earlier) || later->low < earlier.low || later->high < earlier.high ||
		    later->enabled_ns < earlier.enabled_ns || later->running_ns < earlier.running_ns)
			cr_assert_fail("seed %u: a reading has decreased", seed);
		if (totals[i].running_ns != totals[0].running_ns)
			cr_assert_fail("seed %u: the members of a group ran for different times", seed);
		uint64_t truth = true_count(cpu, client->binding, i);
		struct tally difference = tally_sub(later, &earlier);
		check_bounds(seed, "a sample", later, truth);
		check_bounds(seed, "a difference", &difference, truth - client->truths[i]);
		client->seen[i] = totals[i];
		client->truths[i] = truth;
		n_by_state[tally_state(later)]++;
		n_apportioned += tally_is_bounded(later) && later->low < later->high;
	}
}

static void bind_or_release(struct simulated_cpu *cpu, struct client *client, unsigned n_events) {
	if (client->binding) {
		simulate_release(cpu, client->binding);
		*client = (struct client){0};
		return;
	}
	uint64_t events = 0;
	for (unsigned n = roll(&cpu->dice, 1, 3); n; n--)
		events |= BIT(roll(&cpu->dice, 0, n_events - 1));
	pid_t tid = one_in(&cpu->dice, 2) ? WHOLE_CPU : (pid_t)roll(&cpu->dice, 1, cpu->last_task);
	client->binding = simulate_bind(cpu, roll(&cpu->dice, 0, 2), tid, events);
}

static void take_random_step(unsigned seed, struct simulated_cpu *cpu, struct client *client, unsigned n_events) {
	unsigned step = roll(&cpu->dice, 0, 9);
	if (step == 0) {
		bind_or_release(cpu, client, n_events);
	} else if (step == 1) {
		simulate_rotation(cpu);
	} else if (step == 2) {
		cpu->rates[roll(&cpu->dice, 0, n_events - 1)][roll(&cpu->dice, 0, cpu->last_task)] =
			one_in(&cpu->dice, 4) ? 0 : roll(&cpu->dice, 1, 15000);
	} else {
		simulate_read(cpu);
		if (client->binding)
			check_sample(seed, cpu, client);
	}
}

/* 28-bit PICs wrap every few dozen steps. */
static void run_sequence(unsigned seed, bool has_faults) {
	struct simulated_cpu *cpu = simulated_cpu_new(seed, 3 + seed % 4, 28);
	struct dice *dice = &cpu->dice;
	struct client clients[6] = {0};
	unsigned n_events = roll(dice, 2, SIMULATED_EVENTS);
	cpu->first_task = 0;
	cpu->last_task = roll(dice, 1, 4);
	cpu->mean_slice_us = 20U << roll(dice, 0, 8);
	cpu->longest_read_us = roll(dice, 0, 150);
	for (unsigned event = 0; event < n_events; event++)
		for (unsigned task = 0; task <= cpu->last_task; task++)
			cpu->rates[event][task] = roll(dice, 0, 15000);
	for (int step = 0; step < 300; step++) {
		cpu->unreadable_pics = has_faults && one_in(dice, 30) ? roll(dice, 1, 0x3f) : 0;
		cpu->loses_records = has_faults && one_in(dice, 30);
		simulate_time(cpu, has_faults && one_in(dice, 100) ? 50000 : roll(dice, 0, 1500));
		take_random_step(seed, cpu, &clients[roll(dice, 0, ARRAY_SIZE(clients) - 1)], n_events);
	}
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		if (clients[i].binding)
			simulate_release(cpu, clients[i].binding);
	simulated_cpu_free(cpu);
}

static void run_sequences(bool has_faults) {
	for (unsigned seed = 0; seed < 300; seed++)
		run_sequence(seed, has_faults);
	cr_expect_gt(n_by_state[CPCD__STATE__EXACT], 100);
	cr_expect_gt(n_by_state[CPCD__STATE__ESTIMATED], 100);
	cr_expect_gt(n_by_state[CPCD__STATE__WAITING], 100);
	cr_expect_gt(n_apportioned, 100);
}

Test(ledger, counts_never_decrease_and_bounds_hold) {
	run_sequences(false);
}

Test(ledger, counts_never_decrease_and_bounds_hold_through_faults) {
	run_sequences(true);
}
