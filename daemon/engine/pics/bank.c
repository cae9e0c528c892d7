#include "daemon/engine/pics/bank.h"

#include "daemon/engine/pics/group_fit.h"
#include "daemon/os/host.h"

static int check_fit(struct bank *bank, struct tap *const *taps, size_t n_taps, struct refusal *refusal) {
	int r = ticker_survey(bank, refusal);
	for (size_t i = 0; r == 0 && i < n_taps; i++)
		if ((r = group_fit_check(bank, taps[i], refusal)) < 0)
			refusal->request = (int)i;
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
		ticker_follow_claims(bank, &(struct refusal){0});
	if (taps[0]->watch)
		ticker_check_timeline(bank);
	if (!bank->ledger.n_claims)
		bank->avoided = (struct avoided_pics){0};
}

static int add_taps(struct bank *bank, struct tap *const *taps, size_t n_taps, bool persist, struct refusal *refusal) {
	/* The slices must be kept from before the read that the new taps count from. */
	if (taps[0]->watch && !bank->ledger.n_task_taps)
		cpu_timer_keep_slices(bank->ledger.timer);
	ticker_settle(bank);
	bank->tapped_ns = bank->read_ns;
	cpu_timer_note_tap(bank->ledger.timer, taps[0]->watch, bank->read_ns);
	bool claims_changed = false;
	for (size_t i = 0; i < n_taps; i++) {
		int r = ledger_add_tap(&bank->ledger, taps[i], &claims_changed);
		if (r < 0)
			return refuse_ledger(r, refusal);
	}
	if (taps[0]->watch)
		ticker_check_timeline(bank);
	int r = claims_changed ? ticker_follow_claims(bank, refusal) : 0;
	return persist ? 0 : r;
}

int bank_add_taps(struct bank *bank, struct tap *const *taps, size_t n_taps, bool persist, struct refusal *refusal) {
	pthread_mutex_lock(&bank->lock);
	if (!bank->has_thread)
		bank->has_thread = start_thread(&bank->thread, "cpcd-bank", ticker_run, bank) == 0;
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
	ticker_settle(bank);
	remove_taps(bank, taps, n_taps);
	pthread_mutex_unlock(&bank->lock);
	sem_post(&bank->wake);
}

static bool has_news_for(struct bank *bank, const struct tap *tap) {
	if (!tap->demand || tap_counts_whole_cpu(tap) || bank->is_hot)
		return tap->demand;
	ticker_check_timeline(bank);
	return bank->is_hot && sem_post(&bank->wake) == 0;
}

void bank_sample(struct bank *bank, struct tap *const *taps, size_t n_taps, void (*use)(void *context), void *context) {
	pthread_mutex_lock(&bank->lock);
	if (has_news_for(bank, taps[0]))
		ticker_settle_for(bank, taps, n_taps);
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
	report->coverage = tally_coverage(&demand->totals[member], 1);
	const struct tap *lists[] = {LIST_FIRST(&demand->cpu_taps), LIST_FIRST(&demand->task_taps)};
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (const struct tap *tap = lists[i]; tap; tap = LIST_NEXT(tap, link)) {
			report->binding_id = tap->binding_id;
			report->event = tap->events[member];
			take(context, report);
		}
	}
}

void bank_report(struct bank *bank, void (*take)(void *context, const struct pic_report *report), void *context) {
	pthread_mutex_lock(&bank->lock);
	const struct ledger *ledger = &bank->ledger;
	uint64_t pics = ticker_survey(bank, &(struct refusal){0}) == 0 ? bank->pmu->pics : 0;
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

static int add_bank(struct banks *banks, const struct pmu *pmu, unsigned cpu) {
	struct bank *bank = calloc(1, sizeof(*bank)), **place = bank ? ARRAY_APPEND(banks->banks, banks->n_banks) : NULL;
	if (!place) {
		free(bank);
		return -ENOMEM;
	}
	*place = bank;
	bank->all = banks;
	bank->pmu = bank->ledger.pmu = pmu;
	bank->cpu = cpu;
	bank->next_frame_ns = UINT64_MAX;
	bank->seed = (unsigned)monotonic_ns();
	sem_init(&bank->wake, 0, 0);
	pthread_mutex_init(&bank->lock, NULL);
	return (bank->ledger.timer = cpu_timer_new(banks->tracker, cpu, &bank->wake)) ? 0 : -ENOMEM;
}

int banks_new(const struct pcbe *pcbe, const struct reserve *reserve, struct banks **out) {
	struct banks *banks = *out = calloc(1, sizeof(*banks));
	if (!banks || !(banks->tracker = tracker_new()))
		return -ENOMEM;
	struct cpu_list online;
	banks->reserve = *reserve;
	banks->n_host_cpus = host_online_cpus(&online) == 0 ? cpu_list_count(&online) : 1;
	pthread_mutex_init(&banks->faults.lock, NULL);
	for (size_t i = 0; i < pcbe->pmus.n_pmus; i++) {
		const struct pmu *pmu = pcbe->pmus.pmus[i];
		FOR_EACH_CPU (cpu, &pmu->cpus) {
			bool reads_domain = pmu->kind == PMU_CORE || !pmu->domain_cpu || pmu->domain_cpu[cpu] == cpu;
			if (pmu_is_programmed(pmu) && reads_domain && add_bank(banks, pmu, cpu) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

static void bank_free(struct bank *bank) {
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

void banks_free(struct banks *banks) {
	if (!banks)
		return;
	for (size_t i = 0; i < banks->n_banks; i++)
		bank_free(banks->banks[i]);
	free(banks->banks);
	free(banks->tracker);
	free(banks);
}
