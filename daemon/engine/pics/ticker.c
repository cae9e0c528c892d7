#include "daemon/engine/pics/ticker.h"

#include "daemon/engine/pics/pic_faults.h"
#include "daemon/log.h"
#include "daemon/os/host.h"

#define SLOW_READ_NS (150 * NS_PER_US)  /* a slower read says too little about when it happened */
#define LONGEST_SKIP_NS (2 * NS_PER_MS) /* after that, even such a read is better than none */
#define SLOW_READ_RETRIES 2
#define SLOW_DEVICE_NS (20 * NS_PER_MS)
#define FRAME_NS (4 * NS_PER_MS) /* on average */
#define LONGEST_FRAME_NS (2 * NS_PER_S)
#define ROTATION_DUTY 8 /* frames get longer, so that rotating takes at most one part in this of the host's time */
#define RETRY_NS (100 * NS_PER_MS) /* when PICs cannot be had */
#define SURVEY_NS NS_PER_S         /* how long to believe which PICs are free, while rotating */
#define READS_PER_WRAP 8

/* How long a PIC that may be taken goes unread: this part of the time since the last bind or loss, within limits. */
#define CHECK_PART 32
#define SHORTEST_CHECK_NS (10 * NS_PER_MS)
#define LONGEST_CHECK_NS NS_PER_S

enum read_kind {
	READ_FOR_TICK, /* may be skipped if it is slow */
	READ_NOW,
	READ_BASELINE, /* of PICs that were all programmed just now */
};

/* Half to one and a half times `mean_ns`, so that we do not fall into step with a workload. */
static uint64_t jitter(struct bank *bank, uint64_t mean_ns) {
	return mean_ns / 2 + mean_ns * (uint64_t)(rand_r(&bank->seed) % 1024) / 1024;
}

/* Gives whether every read was quick. */
static bool read_pics(const struct bank *bank, uint64_t pics, struct snapshot *snapshot) {
	bool quick = true;
	snapshot->pics = 0;
	snapshot->time_ns = monotonic_ns();
	FOR_EACH_BIT (pic, pics) {
		uint64_t before_ns = snapshot->time_ns;
		int r = bank->pmu->ops->read_pic(bank->pmu, bank->cpu, pic, &snapshot->values[pic]);
		snapshot->pics |= r == 0 ? BIT(pic) : 0;
		snapshot->has_gone |= r == -ENXIO;
		snapshot->time_ns = monotonic_ns();
		snapshot->stamps[pic] = (struct stamp){before_ns, snapshot->time_ns};
		quick &= snapshot->time_ns - before_ns <= SLOW_READ_NS;
	}
	return quick;
}

void ticker_check_timeline(struct bank *bank) {
	cpu_timer_lock(bank->ledger.timer);
	bank->is_hot = cpu_timer_unlock(bank->ledger.timer, bank->ledger.n_task_taps, bank->read_ns, false);
}

/* The filter and the accounts run outside the tracker's lock, but for those that need its tree of cgroups. */
static void book(struct bank *bank, const struct snapshot *snapshot, uint64_t started_ns) {
	struct ledger *ledger = &bank->ledger;
	if (!snapshot->passed_over)
		bank->read_ns = started_ns;
	if (!ledger->n_task_taps) {
		ledger_take(ledger, snapshot);
		return;
	}
	uint64_t now_ns;
	ledger_note_slices(ledger, cpu_timer_lock(ledger->timer));
	bank->is_hot = cpu_timer_unlock(ledger->timer, true, bank->read_ns, true);
	ledger_take(ledger, snapshot);
	if (ledger->needs_tree)
		tracker_lock(bank->all->tracker, &now_ns);
	ledger_book_watches(ledger);
	if (ledger->needs_tree)
		tracker_unlock(bank->all->tracker);
	cpu_timer_note_read(ledger->timer, monotonic_ns());
}

static Cpcd__Cause find_outage(const struct bank *bank) {
	if (bank->is_offline)
		return CPCD__CAUSE__CAUSE_CPU_OFFLINE;
	return bank->is_rotating && !bank->n_pics_in_use ? CPCD__CAUSE__CAUSE_NO_COUNTER : CPCD__CAUSE__NO_CAUSE;
}

/* Reads the PICs and books what they counted. One that is no longer ours gives nothing, and calls for a new frame. */
static void settle_some(struct bank *bank, uint64_t pics, enum read_kind kind) {
	struct snapshot snapshot;
	snapshot.passed_over = bank->ledger.pics & ~pics;
	snapshot.outage = find_outage(bank);
	snapshot.has_gone = false;
	uint64_t started_ns = monotonic_ns(), lost = 0;
	for (int retry = 0; !read_pics(bank, pics, &snapshot) && retry < SLOW_READ_RETRIES; retry++) {
		if (kind == READ_FOR_TICK)
			return;
		/* A retry helps if we were preempted, but not if the device itself is slow. */
		if (snapshot.time_ns - started_ns > SLOW_DEVICE_NS)
			break;
	}
	if (pics && kind != READ_BASELINE && bank->pmu->ops->find_lost(bank->pmu, bank->cpu, pics, &lost) < 0)
		snapshot.pics = lost = 0;
	snapshot.pics &= ~lost;
	snapshot.lost = lost;
	bank->lost_pics |= lost;
	book(bank, &snapshot, started_ns);
	if (snapshot.pics == pics)
		return;
	/* Move at once, unless that has been tried: a group that needs a contested PIC must not keep us spinning. */
	bool is_news = lost & ~avoided_pics_at(&bank->avoided, snapshot.time_ns);
	if (lost)
		avoided_pics_add(&bank->avoided, lost, snapshot.time_ns);
	bank->surveyed_ns = 0;
	bank->next_frame_ns = min_u64(bank->next_frame_ns, snapshot.time_ns + (is_news ? 0 : FRAME_NS));
	sem_post(&bank->wake);
}

static void settle(struct bank *bank, enum read_kind kind) {
	settle_some(bank, bank->ledger.pics, kind);
}

void ticker_settle_for(struct bank *bank, struct tap *const *taps, size_t n_taps) {
	settle_some(bank, ledger_pics_for(&bank->ledger, taps, n_taps), READ_NOW);
}

void ticker_settle(struct bank *bank) {
	settle(bank, READ_NOW);
}

/* A PIC that we have lost is either someone else's now, or was stopped, or is a task's that is not running. */
static void explain_losses(struct bank *bank) {
	struct pic_faults *pic_faults = &bank->all->faults;
	FOR_EACH_BIT (pic, bank->lost_pics) {
		if (bank->free_pics & BIT(pic))
			pic_faults_note(pic_faults, PIC_FAULT_STOPPED,
			                "someone used or reset PIC %u of %s on CPU %u, or cleared the global enable", pic,
			                bank->pmu->name, bank->cpu);
		else
			pic_faults_note(pic_faults, PIC_FAULT_TAKEN,
			                "someone took PIC %u of %s on CPU %u while cpcd was counting on it", pic, bank->pmu->name,
			                bank->cpu);
	}
}

int ticker_survey(struct bank *bank, struct refusal *refusal) {
	struct resources found = {0};
	int r = bank->pmu->ops->find_free(bank->pmu, bank->cpu, &found.pics, &found.extras, refusal);
	if (r < 0)
		found = (struct resources){0};
	bank->is_offline = r == -ENXIO;
	bank->free_pics = found.pics;
	if (r == 0)
		explain_losses(bank);
	else
		pic_faults_note(&bank->all->faults, PIC_FAULT_DEVICE, "%s", refusal->text);
	bank->lost_pics = 0;
	/* The kernel takes PICs from the lowest up, so those are the ones to leave to it. */
	const struct reserve *reserve = &bank->all->reserve;
	bool is_reserved =
		bank->pmu->kind == PMU_CORE && (cpu_list_has(&reserve->cpus, bank->cpu) || !cpu_list_count(&reserve->cpus));
	for (unsigned n = is_reserved ? reserve->n_pics : 0; n && found.pics & GENERAL_PICS; n--)
		found.pics &= found.pics - 1;
	found.avoided = avoided_pics_at(&bank->avoided, monotonic_ns());
	bank->available = found;
	bank->surveyed_ns = r < 0 ? 0 : monotonic_ns();
	return r;
}

static int put_on_pics(const struct bank *bank, const struct turn *turn, struct refusal *refusal) {
	struct frame frame = {0};
	for (size_t i = 0; i < turn->n_needs; i++)
		frame.pics[turn->places[i].pic] = (struct frame_entry){&turn->needs[i]->encoding, turn->places[i].extra};
	int r = bank->pmu->ops->program(bank->pmu, bank->cpu, &frame, refusal);
	if (r < 0 && refusal->code == CPCD__CODE__DEVICE_FAULT)
		pic_faults_note(&bank->all->faults, PIC_FAULT_DEVICE, "%s", refusal->text);
	return r;
}

static int program(struct bank *bank, struct turn *turn, struct refusal *refusal) {
	struct ledger *ledger = &bank->ledger;
	int r = 0;
	if ((ledger->n_claims || bank->lost_pics) && (!bank->surveyed_ns || monotonic_ns() - bank->surveyed_ns > SURVEY_NS))
		r = ticker_survey(bank, refusal);
	bank->available.avoided = avoided_pics_at(&bank->avoided, monotonic_ns());
	if (rotation_next(&ledger->rotation, ledger->claims, ledger->n_claims, bank->available, turn) < 0)
		r = refuse_no_memory(refusal);
	int programmed = put_on_pics(bank, turn, r < 0 ? &(struct refusal){0} : refusal);
	if (r < 0 || (r = programmed) < 0) {
		turn->n_needs = 0;
		turn->has_all = !ledger->n_claims;
		bank->surveyed_ns = 0;
	}
	return r;
}

/* Follows a fall at once but a rise slowly, since one long wait is more often the scheduler's doing. */
static void note_frame_cost(struct bank *bank, uint64_t cost_ns) {
	bank->frame_cost_ns =
		bank->frame_cost_ns ? min_u64(cost_ns, bank->frame_cost_ns + bank->frame_cost_ns / 8) : cost_ns;
}

static uint64_t frame_length_ns(const struct bank *bank) {
	unsigned n_rotating = bank->all->n_rotating + !bank->is_rotating;
	uint64_t affordable_ns = bank->frame_cost_ns * ROTATION_DUTY * n_rotating / bank->all->n_host_cpus;
	return max_u64(FRAME_NS, min_u64(affordable_ns, LONGEST_FRAME_NS));
}

static void schedule_frame(struct bank *bank, const struct turn *turn) {
	bank->all->n_rotating += (unsigned)!turn->has_all - (unsigned)bank->is_rotating;
	bank->all->n_pics_in_use += (unsigned)turn->n_needs - bank->n_pics_in_use;
	bank->is_rotating = !turn->has_all;
	bank->n_pics_in_use = (unsigned)turn->n_needs;
	uint64_t length_ns = turn->n_needs ? frame_length_ns(bank) : RETRY_NS;
	bank->next_frame_ns = turn->has_all ? UINT64_MAX : monotonic_ns() + jitter(bank, length_ns);
}

/* Puts the next frame on the PICs. They must just have been settled. */
static int turn_over(struct bank *bank, struct refusal *refusal) {
	uint64_t started_ns = monotonic_ns();
	struct turn turn;
	int r = program(bank, &turn, refusal);
	if (r < 0 && refusal->code == CPCD__CODE__RESOURCE_UNAVAIL) {
		ledger_place(&bank->ledger, &turn);
		r = program(bank, &turn, refusal);
	}
	if (r < 0 && !bank->is_faulty)
		log_message(LOG_WARNING, "%s on CPU %u is not counting: %s", bank->pmu->name, bank->cpu, refusal->text);
	bank->is_faulty = r < 0;
	bank->has_device_fault = r < 0 && refusal->code == CPCD__CODE__DEVICE_FAULT;
	ledger_place(&bank->ledger, &turn);
	bool some_stayed = false;
	for (size_t i = 0; i < turn.n_needs; i++)
		some_stayed |= slot_of(turn.needs[i])->has_baseline;
	bank->frame_began_ns = monotonic_ns();
	note_frame_cost(bank, bank->frame_began_ns - started_ns);
	schedule_frame(bank, &turn);
	settle(bank, some_stayed ? READ_NOW : READ_BASELINE);
	return r;
}

/* Among several users the present frame runs its course, or one could cut the others' short by binding in a loop. */
int ticker_follow_claims(struct bank *bank, struct refusal *refusal) {
	struct turn turn;
	ledger_present_turn(&bank->ledger, &turn);
	bool has_run_its_course = !bank->is_rotating && monotonic_ns() - bank->frame_began_ns > frame_length_ns(bank);
	bool runs_on = turn.n_needs && !has_run_its_course && ledger_is_contested(&bank->ledger, bank->available);
	if (runs_on && put_on_pics(bank, &turn, refusal) < 0) {
		ledger_place(&bank->ledger, &(struct turn){0});
		runs_on = false;
	}
	if (!runs_on)
		return turn_over(bank, refusal);
	uint64_t due_ns = bank->next_frame_ns;
	schedule_frame(bank, &turn);
	bank->next_frame_ns = min_u64(due_ns, bank->next_frame_ns);
	settle(bank, READ_NOW);
	return 0;
}

/*
 * A PIC that is taken loses all that it has counted since its last read. So read now and then where that is to be
 * expected: beside the kernel, on the fixed PICs, which any other user's write stops, and where it has happened.
 */
static uint64_t next_check_ns(const struct bank *bank) {
	uint64_t pics = bank->ledger.pics;
	if (!pics || !(bank->pmu->is_shared || pics & ~GENERAL_PICS || bank->avoided.lost_ns))
		return UINT64_MAX;
	uint64_t calm_ns = bank->read_ns - min_u64(bank->read_ns, max_u64(bank->tapped_ns, bank->avoided.lost_ns));
	return bank->read_ns + max_u64(SHORTEST_CHECK_NS, min_u64(calm_ns / CHECK_PART, LONGEST_CHECK_NS));
}

static uint64_t next_deadline(struct bank *bank) {
	const struct ledger *ledger = &bank->ledger;
	uint64_t wrap_ns = ledger_wrap_ns(ledger);
	uint64_t read_ns = wrap_ns == UINT64_MAX ? UINT64_MAX : bank->read_ns + wrap_ns / READS_PER_WRAP;
	if (ledger->n_cpu_taps)
		read_ns = min_u64(read_ns, next_check_ns(bank));
	if (ledger->n_task_taps)
		read_ns = min_u64(read_ns, cpu_timer_next_read_ns(ledger->timer, bank->read_ns, monotonic_ns(), bank->is_hot,
		                                                  (double)rand_r(&bank->seed) / RAND_MAX));
	/* Where none of the targets runs, rotating would serve nobody. */
	return ledger->n_cpu_taps || bank->is_hot ? min_u64(read_ns, bank->next_frame_ns) : read_ns;
}

static void tick(struct bank *bank) {
	uint64_t now_ns = monotonic_ns();
	bool frame_is_due = now_ns >= bank->next_frame_ns;
	cpu_timer_note_tick(bank->ledger.timer);
	bool may_skip = bank->is_hot && !frame_is_due && now_ns - bank->read_ns < LONGEST_SKIP_NS;
	settle(bank, may_skip ? READ_FOR_TICK : READ_NOW);
	if (frame_is_due)
		turn_over(bank, &(struct refusal){0});
}

void *ticker_run(void *context) {
	struct bank *bank = context;
	host_ask_for_short_slices();
	pthread_mutex_lock(&bank->lock);
	while (!bank->stopping) {
		uint64_t deadline_ns = next_deadline(bank);
		pthread_mutex_unlock(&bank->lock);
		bool was_woken = wait_until(&bank->wake, deadline_ns) && monotonic_ns() < deadline_ns;
		pthread_mutex_lock(&bank->lock);
		if (was_woken && bank->ledger.n_task_taps && !bank->is_hot) {
			ticker_check_timeline(bank);
			was_woken = !bank->is_hot;
		}
		if (!was_woken && bank->ledger.n_claims)
			tick(bank);
	}
	pthread_mutex_unlock(&bank->lock);
	return NULL;
}
