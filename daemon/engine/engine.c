#include "daemon/engine/engine.h"

#include "daemon/engine/host.h"

#define WARM_SECONDS 10

static void cool_down(evutil_socket_t fd, short what, void *context) {
	(void)fd;
	(void)what;
	struct engine *engine = context;
	warmth_drop(&engine->warmth);
}

void engine_keep_warm(struct engine *engine, const struct encoding *encodings, size_t n_encodings) {
	for (size_t i = 0; i < n_encodings; i++)
		warmth_keep(&engine->warmth, &encodings[i]);
	evtimer_add(engine->cool_down, &(struct timeval){.tv_sec = WARM_SECONDS});
}

static int add_banks(struct engine *engine) {
	size_t capacity = 0;
	for (size_t i = 0; i < engine->pcbe->pmus.n_pmus; i++) {
		const struct pmu *pmu = engine->pcbe->pmus.pmus[i];
		FOR_EACH_CPU (cpu, &pmu->cpus) {
			bool reads_domain = pmu->kind == PMU_CORE || !pmu->domain_cpu || pmu->domain_cpu[cpu] == cpu;
			if (!pmu_is_programmed(pmu) || !reads_domain)
				continue;
			struct engine_bank entry = {.pmu = pmu, .cpu = cpu};
			if (array_reserve(&engine->banks, &capacity, engine->n_banks + 1, sizeof(entry)) < 0 ||
			    bank_new(&engine->bank_setting, pmu, cpu, &entry.bank) < 0)
				return -ENOMEM;
			engine->banks[engine->n_banks++] = entry;
		}
	}
	return 0;
}

int engine_new(const struct pcbe *pcbe, struct event_base *loop, unsigned reserve, struct engine **out) {
	struct engine *engine = calloc(1, sizeof(*engine));
	if (!engine)
		return -ENOMEM;
	struct cpu_list online;
	engine->pcbe = pcbe;
	engine->tick_hz = host_tick_hz();
	engine->bank_setting.reserve = reserve;
	engine->bank_setting.n_host_cpus = host_online_cpus(&online) == 0 ? cpu_list_count(&online) : 1;
	engine->cpu_limit = host_cpu_limit();
	engine->shared_groups = calloc(engine->cpu_limit, sizeof(*engine->shared_groups));
	engine->cool_down = evtimer_new(loop, cool_down, engine);
	if (!engine->shared_groups || !engine->cool_down || workers_new(loop, &engine->workers) < 0 ||
	    tracker_new(&engine->bank_setting.tracker) < 0 || add_banks(engine) < 0) {
		engine_free(engine);
		return -ENOMEM;
	}
	*out = engine;
	return 0;
}

void engine_free(struct engine *engine) {
	if (!engine)
		return;
	workers_free(engine->workers);
	for (size_t i = 0; i < engine->n_banks; i++)
		bank_free(engine->banks[i].bank);
	free(engine->banks);
	tracker_free(engine->bank_setting.tracker);
	warmth_drop(&engine->warmth);
	if (engine->cool_down)
		event_free(engine->cool_down);
	free(engine->shared_groups);
	free(engine);
}
