#include "tests/pcbe/simulation.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "proto/spec.h"

#define LABEL_MAGIC 0x63706364

/* The contents of a device file. */
struct label {
	uint32_t magic;
	uint32_t is_cpuid;
	uint32_t cpu;
};

struct simulation simulation;

static struct resolution resolutions[256];
static size_t n_resolutions;

static bool read_label(int fd, struct label *label) {
	return preadv(fd, &(struct iovec){label, sizeof(*label)}, 1, 0) == sizeof(*label) && label->magic == LABEL_MAGIC;
}

static ssize_t access_register(unsigned cpu, uint32_t address, uint64_t *value, bool write) {
	simulation.n_accesses++;
	int r = simulation.intercept ? simulation.intercept() : 0;
	if (r == 0)
		r = write ? cpu_write(machine.cpus[cpu], address, *value) : cpu_read(machine.cpus[cpu], address, value);
	if (r == 0 && simulation.intercept)
		r = simulation.intercept();
	errno = -r;
	return r < 0 ? -1 : (ssize_t)sizeof(*value);
}

ssize_t simulated_pread(int fd, void *buffer, size_t size, off_t offset) __asm__("pread64");
ssize_t simulated_pread(int fd, void *buffer, size_t size, off_t offset) {
	struct label label;
	if (!read_label(fd, &label))
		return preadv(fd, &(struct iovec){buffer, size}, 1, offset);
	if (!label.is_cpuid)
		return access_register(label.cpu, (uint32_t)offset, buffer, false);
	cpuid_read(machine.cpus[label.cpu], (uint32_t)offset, (uint32_t)(offset >> 32), buffer);
	errno = ENXIO;
	return machine.cpus[label.cpu]->offline ? -1 : (ssize_t)size;
}

ssize_t simulated_pwrite(int fd, void *buffer, size_t size, off_t offset) __asm__("pwrite64");
ssize_t simulated_pwrite(int fd, void *buffer, size_t size, off_t offset) {
	struct label label;
	if (!read_label(fd, &label))
		return pwritev(fd, &(struct iovec){buffer, size}, 1, offset);
	return access_register(label.cpu, (uint32_t)offset, buffer, true);
}

const char *path_of(const char *format, ...) {
	static char path[PATH_MAX];
	size_t length = (size_t)snprintf(path, sizeof(path), "%s/", simulation.folder);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(path + length, sizeof(path) - length, format, arguments);
	va_end(arguments);
	return path;
}

void write_file(const char *path, const void *bytes, size_t size) {
	char parent[PATH_MAX];
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		mkdir(parent, 0755);
	}
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	cr_assert(fd >= 0 && write(fd, bytes, size) == (ssize_t)size, "%s: %s", path, strerror(errno));
	close(fd);
}

void add_device_files(unsigned cpu) {
	write_file(path_of("cpu/%u/msr", cpu), &(struct label){LABEL_MAGIC, false, cpu}, sizeof(struct label));
	write_file(path_of("cpu/%u/cpuid", cpu), &(struct label){LABEL_MAGIC, true, cpu}, sizeof(struct label));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
	(void)status, (void)type, (void)place;
	return remove(path);
}

static void dismantle(void) {
	simulation.intercept = NULL;
	stop();
	if (simulation.folder[0])
		nftw(simulation.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	machine_clear();
	cr_expect_eq(machine.n_complaints, 0, "%s", machine.complaints[0]);
	memset(&machine, 0, sizeof(machine));
	memset(&simulation, 0, sizeof(simulation));
}

void simulation_end(void) {
	bool careless_write = machine.n_complaints;
	dismantle();
	/* Criterion only warns of a failure in a teardown. */
	if (careless_write)
		abort();
}

void skip_simulation(const char *reason) {
	simulation_end();
	cr_skip_test("%s", reason);
}

void simulate(const char *processor, const char *cpus) {
	dismantle();
	const char *temporary = getenv("TMPDIR");
	snprintf(simulation.folder, sizeof(simulation.folder), "%s/cpcd-pcbe-XXXXXX", temporary ? temporary : "/tmp");
	cr_assert(mkdtemp(simulation.folder));
	snprintf(simulation.device_root, sizeof(simulation.device_root), "%s", path_of("cpu"));
	snprintf(simulation.state_dir, sizeof(simulation.state_dir), "%s", path_of("state"));

	machine.processor = processor_find(processor);
	cr_assert(machine.processor);
	machine.width = machine.processor->width;
	machine.cpus_per_l3 = 8;
	machine.cpus_per_package = 64;
	machine.start_ns = monotonic_ns();
	struct cpu_list numbers;
	cr_assert_eq(cpu_list_parse(cpus, &numbers), 0);
	FOR_EACH_CPU (cpu, &numbers) {
		cr_assert_eq(machine_add_cpu(cpu, cpu % 2), 0);
		add_device_files(cpu);
	}
}

int try_start(enum pcbe_choice choice) {
	struct pcbe_config config = {
		.choice = choice, .device_root = simulation.device_root, .state_dir = simulation.state_dir};
	int r = pcbe_open(&config, &simulation.pcbe, &simulation.refusal);
	if (r == 0)
		simulation.core = simulation.pcbe->pmus.pmus[0];
	return r;
}

void start(void) {
	cr_assert_eq(try_start(PCBE_MSR), 0, "%s", simulation.refusal.text);
}

void start_on(const char *processor, const char *cpus) {
	simulate(processor, cpus);
	start();
}

void stop(void) {
	pcbe_close(simulation.pcbe);
	simulation.pcbe = NULL;
	while (n_resolutions)
		resolution_clear(&resolutions[--n_resolutions]);
}

const struct pmu *find_pmu(const char *name) {
	for (size_t i = 0; i < simulation.pcbe->pmus.n_pmus; i++)
		if (!strcmp(simulation.pcbe->pmus.pmus[i]->name, name))
			return simulation.pcbe->pmus.pmus[i];
	return NULL;
}

const struct pcbe_note *find_note(const char *topic) {
	for (size_t i = 0; i < simulation.pcbe->n_notes; i++)
		if (!strcmp(simulation.pcbe->notes[i].topic, topic))
			return &simulation.pcbe->notes[i];
	return NULL;
}

int try_encode(const char *spec, const struct encoding **out) {
	Cpcd__Set *set;
	int r = spec_parse(spec, &set, &simulation.refusal);
	if (r < 0)
		return r;
	cr_assert_lt(n_resolutions, ARRAY_SIZE(resolutions));
	struct resolution *resolution = &resolutions[n_resolutions++];
	*resolution = (struct resolution){0};
	r = catalog_resolve(simulation.pcbe->catalog, set->requests[0], CPCD__MODE__MODE_USER, resolution,
	                    &simulation.refusal);
	if (r == 0 && out)
		*out = &resolution->encodings[0];
	set_free(set);
	return r;
}

const struct encoding *encode(const char *spec) {
	const struct encoding *encoding = NULL;
	if (try_encode(spec, &encoding) < 0 || !encoding) {
		cr_assert_fail("%s: %s", spec, simulation.refusal.text);
		abort();
	}
	return encoding;
}

int try_program(unsigned cpu, const struct frame *frame) {
	const struct pmu *pmu = simulation.core;
	for (unsigned pic = 0; pic < PIC_LIMIT; pic++)
		if (frame->pics[pic].encoding)
			pmu = frame->pics[pic].encoding->pmu;
	return pmu->ops->program(pmu, cpu, frame, &simulation.refusal);
}

void program(unsigned cpu, const struct frame *frame) {
	if (try_program(cpu, frame) < 0)
		cr_assert_fail("%s", simulation.refusal.text);
}

uint64_t free_pics(unsigned cpu) {
	uint64_t pics;
	unsigned extras;
	cr_assert_eq(simulation.core->ops->find_free(simulation.core, cpu, &pics, &extras, &simulation.refusal), 0);
	return pics;
}

uint64_t lost_pics(unsigned cpu) {
	uint64_t pics;
	if (simulation.core->ops->find_lost(simulation.core, cpu, UINT64_MAX, &pics) < 0)
		cr_assert_fail("find_lost failed on CPU %u", cpu);
	return pics;
}

uint64_t register_value(unsigned cpu, uint32_t address) {
	uint64_t value;
	cr_assert_eq(machine.processor->layout->read(machine.cpus[cpu], address, &value), 0);
	return value;
}

uint64_t counting_pics(unsigned cpu) {
	uint64_t pics = 0;
	FOR_EACH_BIT (pic, cpu_pic_mask(machine.cpus[cpu]))
		pics |= machine.cpus[cpu]->pics[pic].source.modes ? BIT(pic) : 0;
	return pics;
}

void seize(unsigned cpu, unsigned pic) {
	machine.processor->layout->seize(machine.cpus[cpu], pic);
	cpu_refresh(machine.cpus[cpu]);
	machine.cpus[cpu]->pics[pic].foreign = true;
}

/* Someone else may be as careless as they like. */
void set_register(unsigned cpu, uint32_t address, uint64_t value) {
	size_t n_complaints = machine.n_complaints;
	cr_assert_eq(cpu_write(machine.cpus[cpu], address, value), 0);
	machine.n_complaints = n_complaints;
}

void set_online(unsigned cpu, bool online) {
	machine.cpus[cpu]->offline = !online;
}

void assert_nothing_left(void) {
	FOR_EACH_CPU (number, &machine.numbers) {
		struct cpu *cpu = machine.cpus[number];
		uint64_t left = cpu->extras[OFFCORE_0] | cpu->extras[OFFCORE_1] | cpu->extras[FRONT_END], foreign = 0;
		for (enum bank bank = 0; bank < BANK_COUNT; bank++) {
			unsigned n_pics;
			const struct pic *pics = cpu_bank(cpu, bank, &n_pics);
			for (unsigned i = 0; i < n_pics; i++) {
				foreign |= pics[i].foreign ? BIT(i) : 0;
				left |= pics[i].foreign ? 0 : pics[i].select;
			}
		}
		/* The P6's enable bit lies in select 0, and serves PIC 1 as well. */
		if (machine.processor->layout == &p6_layout && foreign)
			left &= ~SELECT_ENABLE;
		left |= cpu->global_control & ~foreign;
		cr_assert_eq(left, 0, "%s, CPU %u: bits %#" PRIx64 " are left", machine.processor->name, number, left);
		cr_assert_eq(counting_pics(number), foreign);
	}
}

void assert_hex_at(uint64_t actual, uint64_t expected, const char *file, int line) {
	if (actual != expected)
		cr_assert_fail("%s:%d: %#" PRIx64 " in place of %#" PRIx64, file, line, actual, expected);
}

void assert_refused(int result, Cpcd__Code code, const char *words) {
	cr_assert_lt(result, 0, "not refused; expected '%s'", words);
	cr_assert(simulation.refusal.code == code && strstr(simulation.refusal.text, words),
	          "code %d, '%s'; expected %d, '%s'", simulation.refusal.code, simulation.refusal.text, code, words);
}
