#include "pcbe/pcbe.h"

#include <stdio.h>
#include <string.h>

#include "pcbe/events/host_processor.h"
#include "pcbe/events/sources/sysfs.h"
#include "pcbe/events/units.h"
#include "pcbe/msr/msr.h"
#include "pcbe/perf/perf.h"

static bool is_x86(void) {
	uint32_t words[4];
	return cpuid_here(NULL, 0, 0, 0, words) == 0;
}

static void find_present_cpus(struct cpu_list *cpus) {
	if (cpu_list_of_host("present", cpus) == 0 && cpu_list_count(cpus))
		return;
	*cpus = (struct cpu_list){0};
	for (long cpu = 0, n = sysconf(_SC_NPROCESSORS_CONF); cpu < n && cpu < CPU_LIMIT; cpu++)
		cpu_list_add(cpus, (unsigned)cpu);
}

static void note_offline_cpus(struct pcbe *pcbe) {
	struct cpu_list online, offline = {0};
	if (cpu_list_of_host("online", &online) < 0)
		return;
	FOR_EACH_CPU (cpu, &pcbe->cpus)
		if (!cpu_list_has(&online, cpu))
			cpu_list_add(&offline, cpu);
	if (cpu_list_count(&offline))
		note_add_offline(pcbe, &offline, false);
}

static void drive_kernel_pmus(struct pcbe *pcbe) {
	for (size_t i = 0; i < pcbe->pmus.n_pmus; i++)
		if (!pcbe->pmus.pmus[i]->ops)
			pcbe->pmus.pmus[i]->ops = &perf_ops;
}

static int add_kernel_pmus(struct pcbe *pcbe) {
	int r = sysfs_find_pmus(SYSFS, &pcbe->cpus, pcbe->msr != NULL, &pcbe->pmus);
	drive_kernel_pmus(pcbe);
	return r;
}

static bool update_kernel_pmus(void *context) {
	struct pcbe *pcbe = context;
	bool changed = sysfs_update_pmus(SYSFS, &pcbe->cpus, pcbe->msr != NULL, &pcbe->pmus);
	drive_kernel_pmus(pcbe);
	return changed;
}

static int use_perf(struct pcbe *pcbe) {
	pcbe->backend = perf_ops.name;
	find_present_cpus(&pcbe->cpus);
	if (host_processor_id(pcbe->processor, sizeof(pcbe->processor)) < 0)
		snprintf(pcbe->processor, sizeof(pcbe->processor), "unknown");
	return add_kernel_pmus(pcbe);
}

static void note_no_pmu(struct pcbe *pcbe) {
	struct pcbe_note note;
	note_fill(&note, "no-pmu", NO_PMU_FIX,
	          "the kernel finds no core PMU on this machine, so hardware events cannot be counted");
	note_add(pcbe, &note);
}

/* Software events are the last resort, and the notes say why. */
static int try_msr(struct pcbe *pcbe, const struct pcbe_config *config) {
	struct pcbe on_msr = {.backend = "msr"};
	struct pcbe_note diagnosis;
	if (msr_open(&on_msr, config, SYSFS, &diagnosis) == 0) {
		pmu_list_clear(&pcbe->pmus);
		*pcbe = on_msr;
		return add_kernel_pmus(pcbe);
	}
	free(on_msr.notes);
	/* Without the devices nothing more is known, and the kernel's finding is the likelier cause. */
	bool no_devices = !strcmp(diagnosis.topic, "no-module");
	if (no_devices)
		note_no_pmu(pcbe);
	if (!no_devices || is_x86())
		note_add(pcbe, &diagnosis);
	return 0;
}

static int choose_backend(struct pcbe *pcbe, const struct pcbe_config *config, struct refusal *refusal) {
	int r;
	if (config->choice == PCBE_MSR) {
		struct pcbe_note diagnosis;
		if (msr_open(pcbe, config, SYSFS, &diagnosis) < 0)
			return refuse(refusal, DEVICE_FAULT, "cannot use the msr back end (%s): %s; %s", diagnosis.topic,
			              diagnosis.cause, diagnosis.fix);
		pcbe->backend = "msr";
		r = add_kernel_pmus(pcbe);
	} else if ((r = use_perf(pcbe)) == 0 && !count_core_pmus(&pcbe->pmus)) {
		if (config->choice == PCBE_AUTO)
			r = try_msr(pcbe, config);
		else
			note_no_pmu(pcbe);
	}
	if (!pcbe->msr)
		note_offline_cpus(pcbe);
	return r < 0 ? refuse_no_memory(refusal) : 0;
}

static void note_broken_table(void *pcbe, const char *problem) {
	struct pcbe_note note;
	note_fill(&note, "event-table", "mend or remove the file, and reload cpcd; the other tables are in use", "%s",
	          problem);
	note_add(pcbe, &note);
}

int pcbe_open(const struct pcbe_config *config, struct pcbe **out, struct refusal *refusal) {
	struct pcbe *pcbe = calloc(1, sizeof(*pcbe));
	if (!pcbe)
		return refuse_no_memory(refusal);
	struct catalog_config names = {
		.pmus = &pcbe->pmus,
		.processor = pcbe->processor,
		.sysfs = SYSFS,
		.event_tables = config->event_tables,
		.defers_tables = config->defers_tables,
		.report = note_broken_table,
		.context = pcbe,
		.update_pmus = update_kernel_pmus,
	};
	int r;
	if ((r = choose_backend(pcbe, config, refusal)) < 0 || (r = catalog_new(&names, &pcbe->catalog, refusal)) < 0) {
		pcbe_close(pcbe);
		return r;
	}
	*out = pcbe;
	return 0;
}

void pcbe_close(struct pcbe *pcbe) {
	if (!pcbe)
		return;
	catalog_free(pcbe->catalog);
	msr_close(pcbe->msr);
	pmu_list_clear(&pcbe->pmus);
	free(pcbe->notes);
	free(pcbe);
}
