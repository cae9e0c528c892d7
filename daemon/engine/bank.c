#include "daemon/engine/bank.h"

#include <string.h>

#include "daemon/engine/workers.h"
#include "daemon/log.h"
#include "pcbe/pcbe.h"

#define FAST_TICK_NS NS_PER_MS         /* on average, while a watched task runs here */
#define SLOW_TICK_NS (50 * NS_PER_MS)  /* while one may come */
#define COOL_DOWN_NS (20 * NS_PER_MS)  /* after one has left */
#define SLOW_READ_NS (150 * NS_PER_US) /* a slower read says too little about when it happened */
#define SLOW_READ_RETRIES 2
#define FRAME_NS (4 * NS_PER_MS) /* on average */
#define LONGEST_FRAME_NS (2 * NS_PER_S)
#define ROTATION_DUTY 8 /* frames get longer, so that rotating takes at most one part in this of the host's time */
#define RETRY_NS (100 * NS_PER_MS) /* when PICs cannot be had */
#define SURVEY_NS NS_PER_S         /* how long to believe which PICs are free, while rotating */
#define READS_PER_WRAP 8

struct bank {
	struct bank_setting *setting;
	const struct pmu *pmu;
	unsigned cpu;
	sem_t wake;

	pthread_mutex_t lock; /* held across device access */
	struct ledger ledger;
	uint64_t free_pics; /* before the reserve */
	struct resources available;
	uint64_t surveyed_ns; /* 0: survey before the next frame */
	uint64_t read_ns;
	uint64_t next_frame_ns; /* UINT64_MAX while everything is on a PIC */
	uint64_t frame_cost_ns;
	unsigned n_pics_in_use;
	bool is_rotating;
	bool is_hot; /* a watched task has run here lately */
	bool is_faulty;
	unsigned seed;
	pthread_t thread;
	bool has_thread;
	bool stopping;
};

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
		if (bank->pmu->ops->read_pic(bank->pmu, bank->cpu, pic, &snapshot->values[pic]) == 0)
			snapshot->pics |= BIT(pic);
		snapshot->time_ns = monotonic_ns();
		snapshot->stamps[pic] = (struct stamp){before_ns, snapshot->time_ns};
		quick &= snapshot->time_ns - before_ns <= SLOW_READ_NS;
	}
	return quick;
}

/* Tells the tracker from when we need this CPU's slices, and whether to wake us for a watched task. */
static void follow_timeline(struct bank *bank, struct timeline *timeline, uint64_t keep_from_ns) {
	bool watching = bank->ledger.n_task_taps;
	bank->is_hot = watching && timeline_was_watched(timeline, bank->cpu, bank->read_ns - COOL_DOWN_NS);
	tracker_set_alarm(bank->setting->tracker, bank->cpu, watching && !bank->is_hot ? &bank->wake : NULL);
	timeline->cpus[bank->cpu].keep_from_ns = watching ? keep_from_ns : UINT64_MAX;
	timeline_trim(timeline, bank->cpu);
}

static void retain_timeline(struct bank *bank) {
	uint64_t now_ns;
	struct timeline *timeline = tracker_lock(bank->setting->tracker, &now_ns);
	tracker_find_cgroup(bank->setting->tracker, bank->cpu, now_ns);
	follow_timeline(bank, timeline, min_u64(timeline->cpus[bank->cpu].keep_from_ns, now_ns));
	tracker_unlock(bank->setting->tracker);
}

static void book(struct bank *bank, const struct snapshot *snapshot, uint64_t started_ns) {
	bank->read_ns = started_ns;
	if (!bank->ledger.n_task_taps) {
		ledger_take(&bank->ledger, snapshot, NULL, false);
		return;
	}
	uint64_t now_ns;
	struct timeline *timeline = tracker_lock(bank->setting->tracker, &now_ns);
	tracker_find_cgroup(bank->setting->tracker, bank->cpu, now_ns);
	ledger_take(&bank->ledger, snapshot, &timeline->cpus[bank->cpu], timeline->zero_is_idle);
	follow_timeline(bank, timeline, started_ns);
	tracker_unlock(bank->setting->tracker);
}

/* Reads the PICs and books what they counted. One that is no longer ours gives nothing, and calls for a new frame. */
static void settle(struct bank *bank, enum read_kind kind) {
	struct snapshot snapshot;
	uint64_t pics = ledger_pics(&bank->ledger), started_ns = monotonic_ns(), lost = 0;
	for (int retry = 0; !read_pics(bank, pics, &snapshot) && retry < SLOW_READ_RETRIES; retry++) {
		if (kind == READ_FOR_TICK)
			return;
		/* A retry helps if we were preempted, but not if the device itself is slow. */
		if (snapshot.time_ns - started_ns > COOL_DOWN_NS)
			break;
	}
	if (pics && kind != READ_BASELINE && bank->pmu->ops->find_lost(bank->pmu, bank->cpu, &lost) < 0)
		lost = pics;
	snapshot.pics &= ~lost;
	book(bank, &snapshot, started_ns);
	if (snapshot.pics != pics) {
		bank->surveyed_ns = 0;
		bank->next_frame_ns = min_u64(bank->next_frame_ns, snapshot.time_ns + FRAME_NS);
		sem_post(&bank->wake);
	}
}

static int survey(struct bank *bank, struct refusal *refusal) {
	struct resources found = {0};
	int r = bank->pmu->ops->find_free(bank->pmu, bank->cpu, &found.pics, &found.extras, refusal);
	if (r < 0)
		found = (struct resources){0};
	bank->free_pics = found.pics;
	/* The kernel takes PICs from the lowest up, so those are the ones to leave to it. */
	unsigned reserve = bank->pmu->kind == PMU_CORE ? bank->setting->reserve : 0;
	for (; reserve && found.pics & GENERAL_PICS; reserve--)
		found.pics &= found.pics - 1;
	bank->available = found;
	bank->surveyed_ns = r < 0 ? 0 : monotonic_ns();
	return r;
}

static int put_on_pics(const struct bank *bank, const struct turn *turn, struct refusal *refusal) {
	struct frame frame = {0};
	for (size_t i = 0; i < turn->n_needs; i++)
		frame.pics[turn->places[i].pic] = (struct frame_entry){&turn->needs[i]->encoding, turn->places[i].extra};
	return bank->pmu->ops->program(bank->pmu, bank->cpu, &frame, refusal);
}

static int program(struct bank *bank, struct turn *turn, struct refusal *refusal) {
	struct ledger *ledger = &bank->ledger;
	int r = 0;
	if (ledger->n_claims && (!bank->surveyed_ns || monotonic_ns() - bank->surveyed_ns > SURVEY_NS))
		r = survey(bank, refusal);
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

static void schedule_frame(struct bank *bank, const struct turn *turn) {
	struct bank_setting *setting = bank->setting;
	setting->n_rotating += (unsigned)!turn->has_all - (unsigned)bank->is_rotating;
	setting->n_pics_in_use += (unsigned)turn->n_needs - bank->n_pics_in_use;
	bank->is_rotating = !turn->has_all;
	bank->n_pics_in_use = (unsigned)turn->n_needs;
	uint64_t affordable_ns = bank->frame_cost_ns * ROTATION_DUTY * setting->n_rotating / setting->n_host_cpus;
	uint64_t length_ns = turn->n_needs ? max_u64(FRAME_NS, min_u64(affordable_ns, LONGEST_FRAME_NS)) : RETRY_NS;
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
	ledger_place(&bank->ledger, &turn);
	bool some_stayed = false;
	for (size_t i = 0; i < turn.n_needs; i++)
		some_stayed |= slot_of(turn.needs[i])->has_baseline;
	note_frame_cost(bank, monotonic_ns() - started_ns);
	schedule_frame(bank, &turn);
	settle(bank, some_stayed ? READ_NOW : READ_BASELINE);
	return r;
}

/* Where users take turns, the present frame runs its course, or one could cut the others' short by binding in a loop.
 */
static int follow_claims(struct bank *bank, struct refusal *refusal) {
	struct turn turn;
	ledger_present_turn(&bank->ledger, &turn);
	bool runs_on = turn.n_needs && ledger_is_contested(&bank->ledger, bank->available);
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

static uint64_t next_deadline(struct bank *bank) {
	const struct ledger *ledger = &bank->ledger;
	uint64_t wrap_ns = ledger_wrap_ns(ledger);
	uint64_t read_ns = wrap_ns == UINT64_MAX ? UINT64_MAX : bank->read_ns + wrap_ns / READS_PER_WRAP;
	if (bank->is_hot)
		read_ns = min_u64(read_ns, monotonic_ns() + jitter(bank, FAST_TICK_NS));
	else if (ledger->n_task_taps)
		read_ns = min_u64(read_ns, bank->read_ns + SLOW_TICK_NS);
	/* Where none of the targets runs, rotating would serve nobody. */
	return ledger->n_cpu_taps || bank->is_hot ? min_u64(read_ns, bank->next_frame_ns) : read_ns;
}

static void tick(struct bank *bank) {
	uint64_t now_ns = monotonic_ns();
	bool frame_is_due = now_ns >= bank->next_frame_ns;
	bool may_skip = bank->is_hot && !frame_is_due && now_ns - bank->read_ns < COOL_DOWN_NS;
	settle(bank, may_skip ? READ_FOR_TICK : READ_NOW);
	if (frame_is_due)
		turn_over(bank, &(struct refusal){0});
}

static void *keep_ticking(void *context) {
	struct bank *bank = context;
	pthread_mutex_lock(&bank->lock);
	while (!bank->stopping) {
		uint64_t deadline_ns = next_deadline(bank);
		pthread_mutex_unlock(&bank->lock);
		bool was_woken = wait_until(&bank->wake, deadline_ns);
		pthread_mutex_lock(&bank->lock);
		if (was_woken && bank->ledger.n_task_taps && !bank->is_hot) {
			retain_timeline(bank);
			was_woken = !bank->is_hot;
		}
		if (!was_woken && bank->ledger.n_claims)
			tick(bank);
	}
	pthread_mutex_unlock(&bank->lock);
	return NULL;
}

static bool fits(const struct tap *tap, struct resources available) {
	struct need needs[PERF_GROUP_MAX], *distinct[PERF_GROUP_MAX];
	struct place places[PERF_GROUP_MAX];
	size_t n_needs = 0;
	for (size_t i = 0; i < tap->n_members; i++) {
		size_t same = 0;
		while (same < n_needs && !encoding_equal(&needs[same].encoding, &tap->members[i]))
			same++;
		needs[same] = (struct need){tap->members[i], {.pic = -1}};
		distinct[same] = &needs[same];
		n_needs += same == n_needs;
	}
	return placement_find(distinct, n_needs, available, places);
}

static int refuse_misfit(const struct bank *bank, const struct tap *tap, struct refusal *refusal) {
	const struct pmu *pmu = bank->pmu;
	unsigned n_general = count_bits(pmu->pics & GENERAL_PICS), n_free = count_bits(bank->free_pics & GENERAL_PICS);
	if (!fits(tap, (struct resources){pmu->pics, ~0U}))
		return refuse(refusal, CONFLICTING_REQS,
		              "its group of %zu cannot be on the %u general PICs of %s at one time; make the group smaller",
		              tap->n_members, n_general, pmu->name);
	return refuse(
		refusal, RESOURCE_UNAVAIL,
		"no PIC that can count %s is free on CPU %u: of %u general PICs, others such as the NMI watchdog hold %u, "
		"and 'reserve' keeps %u; %s",
		tap->n_members > 1 ? "its whole group" : "it", bank->cpu, n_general, n_general - n_free,
		n_free - count_bits(bank->available.pics & GENERAL_PICS),
		tap->n_members > 1 ? "make the group smaller" : "'cpcctl status' shows which");
}

static int check_fit(struct bank *bank, struct tap *const *taps, size_t n_taps, struct refusal *refusal) {
	int r = survey(bank, refusal);
	for (size_t i = 0; r == 0 && i < n_taps; i++) {
		if (!fits(taps[i], bank->available)) {
			r = refuse_misfit(bank, taps[i], refusal);
			refusal->request = (int)i;
		}
	}
	return r;
}

static int refuse_ledger(int error, struct refusal *refusal) {
	if (error != -EDQUOT)
		return refuse_no_memory(refusal);
	return refuse(refusal, OVER_QUOTA, "you already have %d different groups taking turns on one CPU; release some",
	              CLAIMS_PER_USER);
}

static void remove_taps(struct bank *bank, struct tap *const *taps, size_t n_taps) {
	bool claims_changed = false;
	for (size_t i = 0; i < n_taps; i++)
		ledger_remove_tap(&bank->ledger, taps[i], &claims_changed);
	if (claims_changed)
		follow_claims(bank, &(struct refusal){0});
	if (taps[0]->watch)
		retain_timeline(bank);
}

static int add_taps(struct bank *bank, struct tap *const *taps, size_t n_taps, bool persist, struct refusal *refusal) {
	/* The slices must be kept from before the read that the new taps count from. */
	if (taps[0]->watch && !bank->ledger.n_task_taps) {
		uint64_t now_ns;
		struct timeline *timeline = tracker_lock(bank->setting->tracker, &now_ns);
		timeline->cpus[bank->cpu].keep_from_ns = now_ns;
		tracker_unlock(bank->setting->tracker);
	}
	settle(bank, READ_NOW);
	bool claims_changed = false;
	for (size_t i = 0; i < n_taps; i++) {
		int r = ledger_add_tap(&bank->ledger, taps[i], &claims_changed);
		if (r < 0)
			return refuse_ledger(r, refusal);
	}
	if (taps[0]->watch)
		retain_timeline(bank);
	int r = claims_changed ? follow_claims(bank, refusal) : 0;
	return persist ? 0 : r;
}

int bank_add_taps(struct bank *bank, struct tap *const *taps, size_t n_taps, bool persist, struct refusal *refusal) {
	pthread_mutex_lock(&bank->lock);
	if (!bank->has_thread)
		bank->has_thread = start_thread(&bank->thread, "cpcd-bank", keep_ticking, bank) == 0;
	int r = bank->has_thread ? add_taps(bank, taps, n_taps, persist, refusal)
	                         : refuse(refusal, OUT_OF_RESOURCES, "cpcd cannot start a thread; raise its TasksMax=");
	if (r < 0)
		remove_taps(bank, taps, n_taps);
	pthread_mutex_unlock(&bank->lock);
	sem_post(&bank->wake);
	return r;
}

void bank_remove_taps(struct bank *bank, struct tap *const *taps, size_t n_taps) {
	pthread_mutex_lock(&bank->lock);
	settle(bank, READ_NOW);
	remove_taps(bank, taps, n_taps);
	pthread_mutex_unlock(&bank->lock);
	sem_post(&bank->wake);
}

static bool has_news_for(struct bank *bank, const struct tap *tap) {
	if (!tap->demand || tap_counts_whole_cpu(tap) || bank->is_hot)
		return tap->demand;
	retain_timeline(bank);
	return bank->is_hot && sem_post(&bank->wake) == 0;
}

void bank_sample(struct bank *bank, struct tap *const *taps, size_t n_taps, void (*use)(void *context), void *context) {
	pthread_mutex_lock(&bank->lock);
	if (has_news_for(bank, taps[0]))
		settle(bank, READ_NOW);
	for (size_t i = 0; i < n_taps; i++)
		ledger_update_tap(taps[i]);
	use(context);
	pthread_mutex_unlock(&bank->lock);
}

int bank_forecast(struct bank *bank, struct tap *const *taps, size_t n_taps, double *coverage,
                  struct refusal *refusal) {
	pthread_mutex_lock(&bank->lock);
	int r = check_fit(bank, taps, n_taps, refusal);
	if (r == 0 && coverage && (r = ledger_forecast(&bank->ledger, taps, n_taps, bank->available, coverage)) < 0)
		r = refuse_ledger(r, refusal);
	pthread_mutex_unlock(&bank->lock);
	return r;
}

static void report_taps(const struct demand *demand, size_t member, struct pic_report *report,
                        void (*take)(void *context, const struct pic_report *report), void *context) {
	const struct tally *totals = &demand->totals[member];
	report->coverage = totals->enabled_ns ? (double)totals->running_ns / (double)totals->enabled_ns : 1;
	const struct tap *lists[] = {LIST_FIRST(&demand->cpu_taps), LIST_FIRST(&demand->task_taps)};
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (report->tap = lists[i]; report->tap; report->tap = LIST_NEXT(report->tap, link)) {
			report->event = report->tap->events[member];
			take(context, report);
		}
	}
}

void bank_report(struct bank *bank, void (*take)(void *context, const struct pic_report *report), void *context) {
	pthread_mutex_lock(&bank->lock);
	const struct ledger *ledger = &bank->ledger;
	uint64_t pics = survey(bank, &(struct refusal){0}) == 0 ? bank->pmu->pics : 0;
	FOR_EACH_BIT (pic, pics) {
		const struct slot *slot = ledger->on_pic[pic], *below = pic ? ledger->on_pic[pic - 1] : NULL;
		if (below && below->need.encoding.flags & ENCODING_PAIRED)
			slot = below;
		struct pic_report report = {.pmu = bank->pmu, .cpu = bank->cpu, .pic = pic, .use = "counting"};
		if (!(bank->free_pics & BIT(pic)))
			report.use = "foreign", slot = NULL;
		else if (!slot)
			report.use = bank->available.pics & BIT(pic) ? "free" : "reserved";
		take(context, &report);
		const struct demand *demand;
		LIST_FOREACH (demand, &ledger->demands, link)
			for (size_t i = 0; slot && i < demand->n_slots; i++)
				if (demand->needs[i] == &slot->need)
					report_taps(demand, i, &report, take, context);
	}
	pthread_mutex_unlock(&bank->lock);
}

int bank_new(struct bank_setting *setting, const struct pmu *pmu, unsigned cpu, struct bank **out) {
	struct bank *bank = calloc(1, sizeof(*bank));
	if (!bank)
		return -ENOMEM;
	bank->setting = setting;
	bank->pmu = bank->ledger.pmu = pmu;
	bank->cpu = cpu;
	bank->next_frame_ns = UINT64_MAX;
	bank->seed = (unsigned)monotonic_ns();
	sem_init(&bank->wake, 0, 0);
	pthread_mutex_init(&bank->lock, NULL);
	*out = bank;
	return 0;
}

void bank_free(struct bank *bank) {
	if (!bank)
		return;
	if (bank->has_thread) {
		pthread_mutex_lock(&bank->lock);
		bank->stopping = true;
		pthread_mutex_unlock(&bank->lock);
		sem_post(&bank->wake);
		pthread_join(bank->thread, NULL);
	}
	ledger_clear(&bank->ledger);
	free(bank);
}
