#include "tests/engine/simulated_cpu.h"

#include <string.h>

#include "tests/engine/records.h"

struct simulated_cpu *simulated_cpu_new(unsigned seed, unsigned n_pics, unsigned width) {
	struct simulated_cpu *cpu = calloc(1, sizeof(*cpu));
	if (!cpu)
		abort();
	cpu->first_task = cpu->last_task = 1;
	cpu->mean_slice_us = 1000;
	cpu->longest_read_us = 4;
	cpu->dice = dice_from(seed);
	cpu->now_ns = NS_PER_S;
	cpu->pmu = (struct pmu){.pics = low_bits(n_pics), .general_width = width};
	cpu->ledger.pmu = &cpu->pmu;
	cpu->ledger.timer = cpu_timer_new(NULL, 0, NULL);
	cr_assert_not_null(cpu->ledger.timer);
	cpu->timeline = idle_timeline(1);
	memset(cpu->programmed, -1, sizeof(cpu->programmed));
	for (unsigned event = 0; event < SIMULATED_EVENTS; event++)
		cpu->events[event] =
			(struct encoding){.pmu = &cpu->pmu, .config = {event}, .mode = CPCD__MODE__MODE_ALL, .pics = cpu->pmu.pics};
	return cpu;
}

void simulated_cpu_free(struct simulated_cpu *cpu) {
	cr_expect(LIST_EMPTY(&cpu->ledger.slots) && LIST_EMPTY(&cpu->ledger.demands) && !cpu->ledger.n_claims &&
	              !cpu->ledger.pics,
	          "the ledger holds something after the last release");
	ledger_clear(&cpu->ledger);
	discard_timeline(cpu->timeline);
	free(cpu);
}

static void switch_task(struct simulated_cpu *cpu) {
	pid_t next = cpu->schedule ? cpu->schedule(cpu) : (pid_t)roll(&cpu->dice, cpu->first_task, cpu->last_task);
	if (cpu->loses_records)
		record_loss(cpu->timeline, 0, cpu->now_ns);
	else
		record_switch(cpu->timeline, 0, cpu->now_ns, cpu->running, next);
	cpu->running = next;
	if (!cpu->schedule)
		cpu->slice_left_us = roll(&cpu->dice, (cpu->mean_slice_us + 1) / 2, cpu->mean_slice_us * 3 / 2);
}

static void run_task(struct simulated_cpu *cpu, uint64_t us) {
	for (unsigned event = 0; event < SIMULATED_EVENTS; event++)
		cpu->running_truth.counts[event][cpu->running] += cpu->rates[event][cpu->running] * us;
	FOR_EACH_BIT (pic, cpu->pmu.pics) {
		if (cpu->programmed[pic] < 0)
			continue;
		uint64_t value = cpu->values[pic] + cpu->rates[cpu->programmed[pic]][cpu->running] * us;
		cpu->values[pic] = value & low_bits(cpu->pmu.general_width);
		cpu->n_wraps += cpu->values[pic] != value;
	}
	cpu->now_ns += us * NS_PER_US;
}

void simulate_time(struct simulated_cpu *cpu, unsigned us) {
	while (us) {
		if (!cpu->slice_left_us)
			switch_task(cpu);
		unsigned step_us = (unsigned)min_u64(us, cpu->slice_left_us);
		run_task(cpu, step_us);
		cpu->slice_left_us -= step_us;
		us -= step_us;
	}
}

static void note_truth(struct simulated_cpu *cpu, unsigned event) {
	memcpy(cpu->truth.counts[event], cpu->running_truth.counts[event], sizeof(cpu->truth.counts[event]));
}

void simulate_read(struct simulated_cpu *cpu) {
	uint64_t pics = cpu->ledger.pics, unread_events = low_bits(SIMULATED_EVENTS);
	struct snapshot snapshot = {.pics = pics & ~(cpu->unreadable_pics | cpu->passed_over),
	                            .passed_over = cpu->passed_over};
	cpu->timeline->cpus[0].keep_from_ns = cpu->now_ns;
	FOR_EACH_BIT (pic, snapshot.pics) {
		snapshot.stamps[pic].before_ns = cpu->now_ns;
		simulate_time(cpu, roll(&cpu->dice, 0, cpu->longest_read_us / 2));
		snapshot.values[pic] = cpu->values[pic];
		note_truth(cpu, (unsigned)cpu->programmed[pic]);
		unread_events &= ~BIT(cpu->programmed[pic]);
		simulate_time(cpu, roll(&cpu->dice, 0, cpu->longest_read_us / 2));
		snapshot.stamps[pic].after_ns = cpu->now_ns;
	}
	FOR_EACH_BIT (event, unread_events)
		note_truth(cpu, event);
	snapshot.time_ns = cpu->now_ns;
	ledger_note_slices(&cpu->ledger, cpu->timeline);
	ledger_take(&cpu->ledger, &snapshot);
	ledger_book_watches(&cpu->ledger);
	timeline_trim(cpu->timeline, 0);
}

/* A PIC that gets another event starts from any value. */
static void turn_over(struct simulated_cpu *cpu) {
	struct ledger *ledger = &cpu->ledger;
	struct turn turn;
	if (rotation_next(&ledger->rotation, ledger->claims, ledger->n_claims, (struct resources){.pics = cpu->pmu.pics},
	                  &turn) < 0)
		abort();
	int frame[PIC_LIMIT];
	memset(frame, -1, sizeof(frame));
	for (size_t i = 0; i < turn.n_needs; i++)
		frame[turn.places[i].pic] = (int)turn.needs[i]->encoding.config[0];
	FOR_EACH_BIT (pic, cpu->pmu.pics)
		if (frame[pic] != cpu->programmed[pic])
			cpu->values[pic] = roll(&cpu->dice, 0, UINT32_MAX) & low_bits(cpu->pmu.general_width);
	memcpy(cpu->programmed, frame, sizeof(frame));
	simulate_time(cpu, cpu->longest_read_us);
	ledger_place(ledger, &turn);
	simulate_read(cpu);
}

void simulate_rotation(struct simulated_cpu *cpu) {
	simulate_read(cpu);
	turn_over(cpu);
}

struct simulated_binding *simulate_bind(struct simulated_cpu *cpu, uid_t uid, pid_t tid, uint64_t events) {
	struct simulated_binding *binding = calloc(1, sizeof(*binding));
	if (!binding)
		abort();
	binding->tid = tid;
	binding->watch = tid ? watch_thread(cpu->timeline, tid, false, cpu->now_ns) : NULL;
	binding->tap = (struct tap){
		.members = binding->members,
		.uid = uid,
		.watch = binding->watch,
		.totals = binding->totals,
		.details = binding->details,
	};
	FOR_EACH_BIT (event, events)
		binding->members[binding->tap.n_members++] = cpu->events[event];
	simulate_read(cpu);
	binding->at_start = cpu->truth;
	bool claims_changed = false;
	if (ledger_add_tap(&cpu->ledger, &binding->tap, &claims_changed) < 0)
		abort();
	bool is_new_group = !binding->tap.demand->clock_ns;
	if (claims_changed)
		turn_over(cpu);
	if (is_new_group)
		binding->at_start = cpu->truth;
	return binding;
}

void simulate_release(struct simulated_cpu *cpu, struct simulated_binding *binding) {
	bool claims_changed = false;
	simulate_read(cpu);
	ledger_remove_tap(&cpu->ledger, &binding->tap, &claims_changed);
	if (binding->watch)
		timeline_drop_watch(cpu->timeline, binding->watch, cpu->now_ns);
	free(binding);
	if (claims_changed)
		turn_over(cpu);
}

uint64_t true_count(const struct simulated_cpu *cpu, const struct simulated_binding *binding, size_t member) {
	uint64_t event = binding->members[member].config[0], count = 0;
	for (pid_t tid = 0; tid < SIMULATED_TASKS; tid++)
		if (!binding->tid || tid == binding->tid)
			count += cpu->truth.counts[event][tid] - binding->at_start.counts[event][tid];
	return count;
}
