#include "pcbe/msr/msr.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/events/host_processor.h"
#include "pcbe/models/models.h"
#include "pcbe/msr/cpuid.h"
#include "pcbe/msr/diagnosis.h"
#include "pcbe/msr/programming.h"
#include "pcbe/msr/test_count.h"

#define LEAF_FEATURES 1
#define HAS_HYPERVISOR BIT(31) /* in ECX */

struct msr_backend {
	struct devices *devices;
	struct record *record;
	struct msr_bank *banks; /* for each PMU a row with a bank for each CPU number; `pmu` is NULL in the holes */
	size_t n_banks;
};

/* `cpu` must be one of the PMU's. */
static struct msr_bank *bank_of(const struct pmu *pmu, unsigned cpu) {
	return (struct msr_bank *)pmu->backend + cpu;
}

static int refuse_cpu(const struct pmu *pmu, unsigned cpu, struct refusal *refusal) {
	return refuse(refusal, NO_SUCH_TARGET, "the %s PMU does not cover CPU %u; 'cpcctl info' shows its CPUs", pmu->name,
	              cpu);
}

static int find_free(const struct pmu *pmu, unsigned cpu, uint64_t *pics, unsigned *extras, struct refusal *refusal) {
	if (!cpu_list_has(&pmu->cpus, cpu))
		return refuse_cpu(pmu, cpu, refusal);
	struct msr_bank *bank = bank_of(pmu, cpu);
	int r = msr_bank_find_free(bank, pics, extras, refusal);
	if (r < 0 || !bank->is_frozen || !test_count_finds_frozen(bank))
		return r;
	struct pcbe_note note;
	diagnose_not_counting(bank, &note);
	return refuse(refusal, DEVICE_FAULT, "%s; %s", note.cause, note.fix);
}

static int program(const struct pmu *pmu, unsigned cpu, const struct frame *frame, struct refusal *refusal) {
	if (!cpu_list_has(&pmu->cpus, cpu))
		return refuse_cpu(pmu, cpu, refusal);
	return msr_bank_program(bank_of(pmu, cpu), frame, refusal);
}

static int read_pic(const struct pmu *pmu, unsigned cpu, unsigned pic, uint64_t *value) {
	return cpu_list_has(&pmu->cpus, cpu) ? msr_bank_read_pic(bank_of(pmu, cpu), pic, value) : -ESRCH;
}

static int find_lost(const struct pmu *pmu, unsigned cpu, uint64_t among, uint64_t *pics) {
	if (!cpu_list_has(&pmu->cpus, cpu))
		return -ESRCH;
	struct msr_bank *bank = bank_of(pmu, cpu);
	int r = msr_bank_find_lost(bank, among, pics);
	if (r == 0 && !*pics && test_count_finds_frozen(bank))
		*pics = bank->lost = bank->running;
	return r;
}

static const struct pcbe_ops msr_ops = {
	.name = "msr",
	.find_free = find_free,
	.program = program,
	.read_pic = read_pic,
	.find_lost = find_lost,
};

static int diagnose_no_memory(struct pcbe_note *diagnosis) {
	note_fill(diagnosis, "device-error", "try again when the machine has more to spare", "out of memory");
	return -ENOMEM;
}

/* Says which CPUs are offline, and which are missing from a PMU because they could not be asked what they are. */
static void note_silent_cpus(struct pcbe *pcbe, const struct cpuid_source *cpuid, const struct devices *devices) {
	struct cpu_list offline = {0}, unreachable = {0};
	FOR_EACH_CPU (cpu, &devices->cpus) {
		uint32_t words[4];
		int r = cpuid->read(cpuid->context, cpu, 0, 0, words);
		if (r < 0)
			cpu_list_add(r == -ENXIO ? &offline : &unreachable, cpu);
	}
	bool all_alike = pcbe->pmus.n_pmus == 1 && !pcbe->pmus.pmus[0]->domain_cpu &&
	                 cpu_list_count(&pcbe->pmus.pmus[0]->cpus) == cpu_list_count(&devices->cpus);
	if (cpu_list_count(&offline))
		note_add_offline(pcbe, &offline, !all_alike);
	if (cpu_list_count(&unreachable) && !all_alike)
		note_add_unreachable(pcbe, &unreachable);
}

static int find_pmus(struct pcbe *pcbe, struct cpuid_devices *source, struct pcbe_note *diagnosis) {
	const struct devices *devices = source->devices;
	struct cpuid_source cpuid = {cpuid_of_device, source};
	int r = -ENXIO;
	FOR_EACH_CPU (cpu, &devices->cpus)
		if ((r = models_processor_id(&cpuid, cpu, pcbe->processor, sizeof(pcbe->processor))) == 0)
			break;
	if (r == 0)
		r = models_find_pmus(&cpuid, &devices->cpus, &pcbe->pmus);
	if (r == -ENOMEM)
		return diagnose_no_memory(diagnosis);
	if (r < 0) {
		note_fill(diagnosis, "no-cpuid", "run 'modprobe cpuid'", "cannot read CPUID on any CPU of %s: %s",
		          devices->root, strerror(-r));
		return r;
	}
	if (!pcbe->pmus.n_pmus || pcbe->pmus.pmus[0]->kind != PMU_CORE) {
		note_fill(diagnosis, "no-pmu", NO_PMU_FIX, "CPUID shows no PMU that cpcd can program on this %s",
		          pcbe->processor);
		return -ENODEV;
	}
	note_silent_cpus(pcbe, &cpuid, devices);
	return 0;
}

static bool kernel_drives(const struct pmu *pmu, const struct devices *devices) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/bus/event_source/devices/%s", devices->sysfs, pmu->name);
	return devices->is_driver && access(path, F_OK) == 0;
}

static int attach_banks(struct msr_backend *msr, const struct pmu_list *pmus, struct pcbe_note *diagnosis) {
	size_t n_banks = pmus->n_pmus * msr->devices->cpu_limit;
	if (!(msr->banks = calloc(n_banks, sizeof(*msr->banks))))
		return diagnose_no_memory(diagnosis);
	msr->n_banks = n_banks;
	struct record_entry *claims = record_entries(msr->record);
	for (size_t i = 0; i < pmus->n_pmus; i++) {
		struct pmu *pmu = pmus->pmus[i];
		pmu->ops = &msr_ops;
		pmu->is_shared = kernel_drives(pmu, msr->devices);
		pmu->backend = &msr->banks[i * msr->devices->cpu_limit];
		FOR_EACH_CPU (cpu, &msr->devices->cpus) {
			if (cpu_list_has(&pmu->cpus, cpu))
				*bank_of(pmu, cpu) =
					(struct msr_bank){.pmu = pmu, .devices = msr->devices, .cpu = cpu, .claims = claims};
			claims++;
		}
	}
	return 0;
}

static void stop_banks(struct msr_backend *msr) {
	for (size_t i = 0; i < msr->n_banks; i++)
		if (msr->banks[i].pmu)
			msr_bank_stop(&msr->banks[i]);
}

/* On the first CPU that allows a verdict. If none does, the PICs advance, or others have found a use for them all. */
static int prove_counting(const struct pmu *pmu, struct pcbe_note *diagnosis) {
	FOR_EACH_CPU (cpu, &pmu->cpus) {
		struct msr_bank *bank = bank_of(pmu, cpu);
		switch (test_count(bank)) {
		case VERDICT_COUNTS:
			return 0;
		case VERDICT_DOES_NOT_COUNT:
			diagnose_not_counting(bank, diagnosis);
			return -ENODEV;
		case VERDICT_FAULT:
			diagnose_fault(&bank->fault, bank->devices->root, bank->devices->sysfs, diagnosis);
			return bank->fault.error;
		case VERDICT_UNTIMED:
		case VERDICT_NONE:
			break;
		}
	}
	return 0;
}

static bool shows_hypervisor(const struct cpuid_source *cpuid, const struct cpu_list *cpus) {
	uint32_t words[4];
	FOR_EACH_CPU (cpu, cpus)
		if (cpuid->read(cpuid->context, cpu, LEAF_FEATURES, 0, words) == 0)
			return words[2] & HAS_HYPERVISOR;
	return false;
}

static bool host_shows_hypervisor(void) {
	return shows_hypervisor(&(struct cpuid_source){cpuid_here, NULL}, &(struct cpu_list){{1}});
}

/*
 * `auto` comes here only if the kernel drives no core PMU. A guest's kernel has then tried the counters and found
 * them wanting, as on AMD, where CPUID cannot deny having any. A test count would most likely just taint it.
 */
static int decline_guest(struct pcbe_note *diagnosis) {
	note_fill(diagnosis, "hypervisor",
	          "turn on the virtual machine's PMU, or try 'backend = msr', whose test write taints the kernel; software "
	          "events need neither",
	          "the kernel has declined the PMU that this hypervisor shows, so cpcd has written no MSR to test it");
	return -ENODEV;
}

static int set_up(struct msr_backend *msr, struct pcbe *pcbe, const struct pcbe_config *config, const char *sysfs,
                  struct pcbe_note *diagnosis) {
	bool is_auto = config->choice == PCBE_AUTO;
	struct fault fault;
	int r = devices_open(config->device_root, sysfs, &msr->devices, &fault);
	if (r < 0) {
		diagnose_fault(&fault, config->device_root, sysfs, diagnosis);
		if (r == -ENOENT && is_auto && host_shows_hypervisor())
			snprintf(diagnosis->fix, sizeof(diagnosis->fix),
			         "if this virtual machine has hardware counters, run 'modprobe msr' or pass the devices into the "
			         "container, and try 'backend = msr'");
		return r;
	}
	struct cpuid_devices source = {.devices = msr->devices, .fd = -1};
	r = find_pmus(pcbe, &source, diagnosis);
	bool is_guest = is_auto && shows_hypervisor(&(struct cpuid_source){cpuid_of_device, &source}, &msr->devices->cpus);
	close_fd(&source.fd);
	if (r < 0 || (r = record_open(config->state_dir, msr->devices, pcbe, &msr->record, diagnosis)) < 0 ||
	    (r = attach_banks(msr, &pcbe->pmus, diagnosis)) < 0)
		return r;
	stop_banks(msr);
	return is_guest ? decline_guest(diagnosis) : prove_counting(pcbe->pmus.pmus[0], diagnosis);
}

int msr_open(struct pcbe *pcbe, const struct pcbe_config *config, const char *sysfs, struct pcbe_note *diagnosis) {
	struct msr_backend *msr = calloc(1, sizeof(*msr));
	size_t n_notes = pcbe->n_notes;
	int r = msr ? set_up(msr, pcbe, config, sysfs, diagnosis) : diagnose_no_memory(diagnosis);
	if (r < 0) {
		msr_close(msr);
		pmu_list_clear(&pcbe->pmus);
		pcbe->n_notes = n_notes;
		return r;
	}
	pcbe->cpus = msr->devices->cpus;
	pcbe->msr = msr;
	return 0;
}

void msr_close(struct msr_backend *msr) {
	if (!msr)
		return;
	stop_banks(msr);
	record_close(msr->record);
	devices_close(msr->devices);
	free(msr->banks);
	free(msr);
}
