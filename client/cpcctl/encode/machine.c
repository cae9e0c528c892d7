#include "client/cpcctl/encode/machine.h"

#include <string.h>
#include <sys/stat.h>

#include "build_config.h"
#include "client/cpcctl/message.h"
#include "pcbe/events/host_processor.h"
#include "pcbe/events/processor.h"
#include "pcbe/events/sources/sysfs.h"
#include "pcbe/events/units.h"
#include "pcbe/models/models.h"

#define ARM_EVENT_BITS 16
#define POWER_EVENT_BITS 60 /* as on POWER10, the widest */

/* The fields that lie in the same place on every model. Only a kernel that drives the unit knows the others. */
static const struct pmu_format intel_uncore_formats[] = {
	{"event", 0, 0xff},  {"umask", 0, 0xff00},      {"edge", 0, BIT(18)},
	{"inv", 0, BIT(23)}, {"thresh", 0, 0x1f000000}, {"", 0, 0},
};
static const struct pmu_format amd_umc_formats[] = {{"event", 0, 0xff}, {"rdwrmask", 0, 0x300}, {"", 0, 0}};

static int add_core_pmus(const struct processor *processor, struct pmu_list *pmus) {
	if (processor->vendor[0])
		return models_typical_pmus(processor->id, pmus);
	struct pmu *core = pmu_list_add(pmus, "cpu", PMU_CORE);
	unsigned width = processor->lineage == LINEAGE_ARM ? ARM_EVENT_BITS : POWER_EVENT_BITS;
	return core ? pmu_add_format(core, "event", 0, low_bits(width)) : -ENOMEM;
}

static int add_unit_if_absent(struct pmu_list *pmus, const char *unit) {
	const struct pmu_format *format = !strncmp(unit, "uncore_", 7) ? intel_uncore_formats
	                                  : !strcmp(unit, "amd_umc")   ? amd_umc_formats
	                                                               : NULL;
	for (size_t i = 0; i < pmus->n_pmus && format; i++)
		if (unit_has_pmu(unit, pmus->pmus[i]))
			return 0;
	struct pmu *pmu = format ? pmu_list_add(pmus, unit, PMU_UNCORE) : NULL;
	int r = format && !pmu ? -ENOMEM : 0;
	for (; r == 0 && format && format->mask; format++)
		r = pmu_add_format(pmu, format->name, format->word, format->mask);
	return r;
}

/* The uncore units that the tables name. */
static int add_uncore_pmus(struct encode_machine *machine) {
	int r = 0;
	for (size_t i = 0; r == 0 && i < catalog_n_events(machine->catalog); i++) {
		Cpcd__Event event;
		catalog_event(machine->catalog, i, &event);
		r = add_unit_if_absent(&machine->pmus, event.pmu);
	}
	return r;
}

static void print_problem(void *context UNUSED, const char *problem) {
	complain("event tables: %s", problem);
}

static int open_machine(const char *cpuid, const char *event_tables, struct encode_machine *machine,
                        struct refusal *refusal) {
	struct stat status;
	if (event_tables && (stat(event_tables, &status) < 0 || !S_ISDIR(status.st_mode)))
		return refuse(refusal, BAD_SPEC, "'%s' is not a directory; give --event-tables a pmu-events or perfmon tree",
		              event_tables);
	if (!cpuid && host_processor_id(machine->processor, sizeof(machine->processor)) < 0)
		return refuse(refusal, NOT_SUPPORTED, "cannot identify this processor; name it with --cpuid");
	struct processor processor;
	if (!processor_parse(cpuid ? cpuid : machine->processor, &processor))
		return refuse(
			refusal, BAD_SPEC,
			"'%s' is not a processor id; write it like AuthenticAMD-25-1-1 or GenuineIntel-6-55-4 (the family "
			"in decimal, the model and stepping in hexadecimal), 0x00000000410fd0c0 (Arm) or 0x004e1202 (POWER)",
			processor.id);
	memcpy(machine->processor, processor.id, sizeof(processor.id));

	struct cpu_list cpus = {.words = {1}};
	struct catalog_config config = {
		.pmus = &machine->pmus,
		.processor = machine->processor,
		.sysfs = cpuid ? NULL : SYSFS,
		.event_tables = event_tables ? event_tables : CPCD_DEFAULT_EVENT_TABLES,
		.report = print_problem,
	};
	int r = sysfs_find_pmus(config.sysfs, &cpus, true, &machine->pmus);
	if (r < 0 || (r = add_core_pmus(&processor, &machine->pmus)) == -ENOMEM)
		return refuse_no_memory(refusal);
	if (r < 0 || !count_core_pmus(&machine->pmus))
		return refuse(refusal, NOT_SUPPORTED, "the counter registers of %s are not known; check the id", processor.id);
	if ((r = catalog_new(&config, &machine->catalog, refusal)) < 0)
		return r;
	return add_uncore_pmus(machine) < 0 ? refuse_no_memory(refusal) : 0;
}

int encode_machine_open(const char *cpuid, const char *event_tables, struct encode_machine *out,
                        struct refusal *refusal) {
	*out = (struct encode_machine){0};
	int r = open_machine(cpuid, event_tables, out, refusal);
	if (r < 0)
		encode_machine_close(out);
	return r;
}

void encode_machine_close(struct encode_machine *machine) {
	catalog_free(machine->catalog);
	machine->catalog = NULL;
	pmu_list_clear(&machine->pmus);
}
