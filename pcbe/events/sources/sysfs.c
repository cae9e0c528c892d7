#include "pcbe/events/sources/sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/events/sources/sources.h"
#include "pcbe/events/units.h"

#define DEVICES "bus/event_source/devices"
#define PROGRAMMED_KINDS (BIT(PMU_CORE) | BIT(PMU_L3) | BIT(PMU_FABRIC))

struct folder {
	int fd;
	struct dirent **entries;
	int n_entries;
};

static int is_visible(const struct dirent *entry) {
	return entry->d_name[0] != '.';
}

/* Its entries are in natural order. A folder that cannot be read is empty. */
static struct folder folder_open(int parent_fd, const char *path) {
	struct folder folder = {.fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
	int n = folder.fd < 0 ? 0 : scandirat(folder.fd, ".", &folder.entries, is_visible, versionsort);
	folder.n_entries = n < 0 ? 0 : n;
	return folder;
}

static void folder_close(struct folder *folder) {
	while (folder->n_entries)
		free(folder->entries[--folder->n_entries]);
	free(folder->entries);
	close_fd(&folder->fd);
}

/* "config1:0-7,32-35". False for a word that an encoding does not have. */
static bool parse_format(const char *text, unsigned *word, uint64_t *mask) {
	static const char *const prefixes[] = {"config:", "config1:", "config2:"};
	for (*word = 0; *word < ARRAY_SIZE(prefixes); ++*word) {
		size_t length = strlen(prefixes[*word]);
		struct cpu_list bits;
		if (strncmp(text, prefixes[*word], length) != 0 || cpu_list_parse(text + length, &bits) < 0)
			continue;
		*mask = bits.words[0];
		return *mask && cpu_list_next(&bits, 64) == CPU_LIMIT;
	}
	return false;
}

static int read_formats(int pmu_fd, struct pmu *pmu) {
	struct folder formats = folder_open(pmu_fd, "format");
	int r = 0;
	for (int i = 0; i < formats.n_entries && r == 0; i++) {
		const char *name = formats.entries[i]->d_name;
		char text[128];
		unsigned word;
		uint64_t mask;
		if (read_text_at(formats.fd, name, text, sizeof(text)) == 0 && parse_format(text, &word, &mask))
			r = pmu_add_format(pmu, name, word, mask);
	}
	folder_close(&formats);
	return r;
}

static int read_neighbours(int sysfs_fd, unsigned cpu, const char *file, struct cpu_list *out) {
	char path[128];
	snprintf(path, sizeof(path), "devices/system/cpu/cpu%u/%s", cpu, file);
	return cpu_list_read(sysfs_fd, path, out);
}

static bool has_other_reader(const struct cpu_list *domain, const struct cpu_list *readers, unsigned reader) {
	FOR_EACH_CPU (cpu, readers)
		if (cpu != reader && cpu_list_has(domain, cpu))
			return true;
	return false;
}

/* The kernel names one CPU of each domain, but not the domain: it is the widest that holds no other such CPU. */
static bool find_domain(int sysfs_fd, const struct cpu_list *readers, unsigned reader, struct cpu_list *domain) {
	static const char *const widest_first[] = {
		"topology/package_cpus_list",   "topology/core_siblings_list",  "topology/die_cpus_list",
		"cache/index3/shared_cpu_list", "cache/index2/shared_cpu_list", "topology/thread_siblings_list",
	};
	for (size_t i = 0; i < ARRAY_SIZE(widest_first); i++)
		if (read_neighbours(sysfs_fd, reader, widest_first[i], domain) == 0 &&
		    !has_other_reader(domain, readers, reader))
			return true;
	return false;
}

static int assign_domains(int sysfs_fd, const struct cpu_list *readers, struct pmu *pmu) {
	unsigned limit = cpu_list_limit(&pmu->cpus);
	if (!(pmu->domain_cpu = calloc(limit, sizeof(*pmu->domain_cpu))))
		return -ENOMEM;
	uint16_t first_reader = (uint16_t)cpu_list_next(readers, 0);
	for (unsigned cpu = 0; cpu < limit; cpu++)
		pmu->domain_cpu[cpu] = cpu_list_has(readers, cpu) ? (uint16_t)cpu : first_reader;
	FOR_EACH_CPU (reader, readers) {
		struct cpu_list domain;
		if (!find_domain(sysfs_fd, readers, reader, &domain))
			continue;
		FOR_EACH_CPU (cpu, &domain)
			if (cpu < limit)
				pmu->domain_cpu[cpu] = (uint16_t)reader;
	}
	return 0;
}

static bool read_package(int sysfs_fd, unsigned cpu, struct cpu_list *package) {
	return read_neighbours(sysfs_fd, cpu, "topology/package_cpus_list", package) == 0 ||
	       read_neighbours(sysfs_fd, cpu, "topology/core_siblings_list", package) == 0;
}

/* The first CPU of each package: a core PMU of AMD's can count events of the northbridge. */
static void find_package_readers(int sysfs_fd, const struct cpu_list *cpus, struct cpu_list *readers) {
	struct cpu_list seen = {0}, package;
	FOR_EACH_CPU (cpu, cpus) {
		if (cpu_list_has(&seen, cpu) || !read_package(sysfs_fd, cpu, &package))
			continue;
		cpu_list_add(readers, cpu);
		FOR_EACH_CPU (member, &package)
			cpu_list_add(&seen, member);
	}
}

/* A PMU's folder, and what is known of it so far. */
struct candidate {
	const char *name;
	int fd;
	enum pmu_kind kind;
	struct cpu_list covered, readers;
};

static bool has_file(const struct candidate *candidate, const char *path) {
	return faccessat(candidate->fd, path, F_OK, 0) == 0;
}

/* A PMU of no known kind must show that it counts: it has events, and nothing with which to aim at an address. */
static bool is_counting(const struct candidate *candidate, uint32_t type) {
	return type != PERF_TYPE_TRACEPOINT && type != PERF_TYPE_BREAKPOINT &&
	       (has_file(candidate, "events") || has_file(candidate, "format/event")) &&
	       !has_file(candidate, "nr_addr_filters") && !has_file(candidate, "format/retprobe");
}

/* False if it cannot be counted: without its readers, a shared counter would be summed once for each CPU. */
static bool find_readers(int sysfs_fd, struct candidate *candidate) {
	if (!strcmp(candidate->name, CORE_UNIT))
		find_package_readers(sysfs_fd, &candidate->covered, &candidate->readers);
	if (candidate->kind < PMU_L3)
		return true;
	if (has_file(candidate, "cpumask"))
		return cpu_list_read(candidate->fd, "cpumask", &candidate->readers) == 0 && cpu_list_count(&candidate->readers);
	/* No mask means a counter on each CPU, except to the driver of AMD's GPUs. */
	if (fnmatch("amdgpu*", candidate->name, 0) == 0)
		cpu_list_add(&candidate->readers, cpu_list_next(&candidate->covered, 0));
	return candidate->kind == PMU_OTHER;
}

/* Narrows the CPUs of a box to those whose work it sees. Its readers must be among them. */
static void find_associates(int sysfs_fd, struct candidate *candidate) {
	struct cpu_list associates;
	unsigned reader = cpu_list_next(&candidate->readers, 0);
	/* Intel has one PMU for the like boxes of all sockets. AMD numbers its memory controllers across them. */
	bool found = fnmatch("amd_umc*", candidate->name, 0) == 0
	                 ? read_package(sysfs_fd, reader, &associates)
	                 : cpu_list_read(candidate->fd, "associated_cpus", &associates) == 0;
	FOR_EACH_CPU (cpu, &candidate->readers)
		found = found && cpu_list_has(&associates, cpu);
	if (found)
		candidate->covered = associates;
}

static int read_type(int dir_fd, const char *path, uint32_t *type) {
	char text[32];
	uint64_t number;
	int r = read_text_at(dir_fd, path, text, sizeof(text));
	if (r < 0)
		return r;
	if (parse_u64(text, &number) < 0 || number > UINT32_MAX)
		return -EINVAL;
	*type = (uint32_t)number;
	return 0;
}

/* Gives 1 if it is added. */
static int add_pmu(int sysfs_fd, struct candidate *candidate, struct pmu_list *pmus) {
	uint32_t type;
	if (read_type(candidate->fd, "type", &type) < 0 || (candidate->kind == PMU_OTHER && !is_counting(candidate, type)))
		return 0;
	struct cpu_list own_cpus;
	if (cpu_list_read(candidate->fd, "cpus", &own_cpus) == 0)
		candidate->covered = own_cpus;
	if (!cpu_list_count(&candidate->covered) || !find_readers(sysfs_fd, candidate))
		return 0;
	bool has_readers = cpu_list_count(&candidate->readers);
	if (has_readers)
		find_associates(sysfs_fd, candidate);

	struct pmu *pmu = pmu_list_add(pmus, candidate->name, candidate->kind);
	if (!pmu)
		return -ENOMEM;
	pmu->perf_type = type;
	pmu->cpus = candidate->covered;
	if ((!has_readers || assign_domains(sysfs_fd, &candidate->readers, pmu) == 0) &&
	    read_formats(candidate->fd, pmu) == 0)
		return 1;
	/* Half a PMU would count wrongly, so it covers no CPU. */
	pmu->cpus = (struct cpu_list){0};
	return -ENOMEM;
}

static bool is_listed(const struct pmu_list *pmus, const char *name) {
	for (size_t i = 0; i < pmus->n_pmus; i++)
		if (!strcmp(pmus->pmus[i]->name, name))
			return true;
	return false;
}

/* Adds those that the list lacks, except of the kinds whose bit is in `skipped`. Gives how many. */
static int add_pmus(const char *sysfs, const struct cpu_list *cpus, unsigned skipped, struct pmu_list *pmus) {
	int sysfs_fd = sysfs ? open(sysfs, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	struct folder devices = folder_open(sysfs_fd, DEVICES);
	int r = 0, n_added = 0;
	for (int i = 0; i < devices.n_entries && r >= 0; i++) {
		struct candidate candidate = {.name = devices.entries[i]->d_name, .covered = *cpus};
		if (!unit_kind(candidate.name, &candidate.kind))
			candidate.kind = PMU_OTHER;
		if (skipped & BIT(candidate.kind) || strlen(candidate.name) >= sizeof(pmus->pmus[0]->name) ||
		    unit_is_never_opened(candidate.name) || is_listed(pmus, candidate.name))
			continue;
		candidate.fd = openat(devices.fd, candidate.name, O_PATH | O_DIRECTORY | O_CLOEXEC);
		n_added += (r = add_pmu(sysfs_fd, &candidate, pmus)) > 0;
		close_fd(&candidate.fd);
	}
	folder_close(&devices);
	close_fd(&sysfs_fd);
	return r < 0 ? r : n_added;
}

int sysfs_find_pmus(const char *sysfs, const struct cpu_list *cpus, bool skip_programmed, struct pmu_list *pmus) {
	struct pmu *software = pmu_list_add(pmus, "software", PMU_SOFTWARE);
	if (!software)
		return -ENOMEM;
	software->perf_type = PERF_TYPE_SOFTWARE;
	software->cpus = *cpus;
	int r = add_pmus(sysfs, cpus, skip_programmed ? PROGRAMMED_KINDS : 0, pmus);
	return r < 0 ? r : 0;
}

bool sysfs_pmu_is_gone(const char *sysfs, const struct pmu *pmu) {
	char path[PATH_MAX];
	uint32_t type;
	if (pmu->kind < PMU_L3 || !kernel_drives(pmu) ||
	    snprintf(path, sizeof(path), "%s/" DEVICES "/%s/type", sysfs, pmu->name) >= PATH_MAX)
		return false;
	int r = read_type(AT_FDCWD, path, &type);
	return r == 0 ? type != pmu->perf_type : r == -ENOENT;
}

bool sysfs_has_unlisted_pmu(const char *sysfs, const struct pmu_list *pmus) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/" DEVICES, sysfs);
	struct folder devices = folder_open(AT_FDCWD, path);
	bool found = false;
	for (int i = 0; i < devices.n_entries && !found; i++)
		found = !is_listed(pmus, devices.entries[i]->d_name) && !unit_is_never_opened(devices.entries[i]->d_name);
	folder_close(&devices);
	return found;
}

bool sysfs_update_pmus(const char *sysfs, const struct cpu_list *cpus, bool skip_programmed, struct pmu_list *pmus) {
	bool changed = false;
	for (size_t i = pmus->n_pmus; i-- > 0;)
		if (sysfs_pmu_is_gone(sysfs, pmus->pmus[i]))
			changed |= pmu_list_retire(pmus, i) == 0;
	return add_pmus(sysfs, cpus, skip_programmed ? PROGRAMMED_KINDS : BIT(PMU_CORE), pmus) != 0 || changed;
}

static bool read_companion(int events_fd, const char *name, const char *suffix, char *text, size_t size) {
	char file[NAME_MAX + 16];
	snprintf(file, sizeof(file), "%s.%s", name, suffix);
	return read_text_at(events_fd, file, text, size) == 0;
}

static void add_alias(struct event_list *list, const struct pmu *pmu, int events_fd, const char *name) {
	char terms[256], scale[64], unit[32], snapshot[8];
	if (strchr(name, '.') || read_text_at(events_fd, name, terms, sizeof(terms)) < 0)
		return;
	struct event event = {
		.name = event_list_keep(list, name),
		.unit = pmu->name,
		.terms = event_list_keep(list, terms),
		.topic = pmu_kind_name(pmu->kind),
		.flags = EVENT_FROM_KERNEL,
	};
	event.brief = event_list_print(list, "The kernel's name for %s", terms);
	bool scaled = read_companion(events_fd, name, "scale", scale, sizeof(scale));
	if (read_companion(events_fd, name, "unit", unit, sizeof(unit)) || scaled)
		event.scale_unit = event_list_print(list, "%s %s", scaled ? scale : "1", unit);
	if (read_companion(events_fd, name, "snapshot", snapshot, sizeof(snapshot)) && strcmp(snapshot, "0") != 0)
		event.obstacle = "it is a gauge, not a count; read it with perf stat";
	event_list_add(list, &event);
}

void sysfs_add_events(struct event_list *list, const char *sysfs, const struct pmu_list *pmus) {
	for (size_t i = 0; i < pmus->n_pmus; i++) {
		const struct pmu *pmu = pmus->pmus[i];
		char path[PATH_MAX];
		if (pmu->model || snprintf(path, sizeof(path), "%s/" DEVICES "/%s/events", sysfs, pmu->name) >= PATH_MAX)
			continue;
		struct folder events = folder_open(AT_FDCWD, path);
		for (int j = 0; j < events.n_entries; j++)
			add_alias(list, pmu, events.fd, events.entries[j]->d_name);
		folder_close(&events);
	}
}

int sysfs_read_midr(const char *sysfs, const struct cpu_list *cpus, char *id, size_t size) {
	FOR_EACH_CPU (cpu, cpus) {
		char path[PATH_MAX];
		snprintf(path, sizeof(path), "%s/devices/system/cpu/cpu%u/regs/identification/midr_el1", sysfs, cpu);
		if (read_text_at(AT_FDCWD, path, id, size) == 0)
			return 0;
	}
	return -ENOENT;
}
