#include "client/cpcctl/stat/domains.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "client/cpcctl/message.h"
#include "proto/util/cpu_list.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu/cpu%u/"
#define ID_BITS 20

struct domains {
	unsigned cpu_limit;
	struct place {
		uint64_t id; /* sorts as the name does */
		char *name;  /* NULL for a CPU that is not counted */
		unsigned n_cpus;
	} places[];
};

/* The kernel gives -1, or no file, for a level that the machine lacks. */
static unsigned topology_id(unsigned cpu, const char *name) {
	char path[128], text[32];
	uint64_t id;
	snprintf(path, sizeof(path), CPU_DIRECTORY "topology/%s", cpu, name);
	return read_text_at(AT_FDCWD, path, text, sizeof(text)) == 0 && parse_u64(text, &id) == 0 ? (unsigned)id : 0;
}

static unsigned node_of(unsigned cpu) {
	char pattern[128];
	glob_t found;
	uint64_t node = 0;
	snprintf(pattern, sizeof(pattern), CPU_DIRECTORY "node[0-9]*", cpu);
	if (glob(pattern, 0, NULL, &found) == 0) {
		parse_u64(strrchr(found.gl_pathv[0], '/') + strlen("/node"), &node);
		globfree(&found);
	}
	return (unsigned)node;
}

static void add_level(struct place *place, char letter, unsigned id) {
	place->id = place->id << ID_BITS | id;
	append_text(&place->name, "-", "%c%u", letter, id);
}

static int locate(struct place *place, enum domain_kind kind, unsigned cpu) {
	char path[128];
	snprintf(path, sizeof(path), CPU_DIRECTORY "topology/core_id", cpu);
	if (access(path, R_OK) < 0)
		return fail(-ENOENT, "cannot tell where CPU %u is: %s: %s; use -A", cpu, path, strerror(errno));
	if (kind == DOMAIN_NODE)
		add_level(place, 'N', node_of(cpu));
	else
		add_level(place, 'S', topology_id(cpu, "physical_package_id"));
	if (kind == DOMAIN_DIE || kind == DOMAIN_CORE)
		add_level(place, 'D', topology_id(cpu, "die_id"));
	if (kind == DOMAIN_CORE)
		add_level(place, 'C', topology_id(cpu, "core_id"));
	return 0;
}

int domains_new(enum domain_kind kind, const char *cpus, struct domains **out) {
	struct cpu_list online, chosen;
	if (cpu_list_of_host("online", &online) < 0)
		return fail(-ENOENT, "cannot tell which CPUs are online; mount /sys, or use -A");
	/* The bind complains of a bad list. */
	if (!cpus || cpu_list_parse(cpus, &chosen) < 0)
		chosen = online;
	unsigned limit = cpu_list_limit(&online);
	struct domains *domains = *out = must(calloc(1, sizeof(*domains) + limit * sizeof(struct place)));
	domains->cpu_limit = limit;
	int r = 0;
	FOR_EACH_CPU (cpu, &online)
		if (r == 0 && cpu_list_has(&chosen, cpu))
			r = locate(&domains->places[cpu], kind, cpu);
	for (struct place *place = domains->places; place < domains->places + limit; place++)
		for (const struct place *other = domains->places; other < domains->places + limit; other++)
			place->n_cpus += other->name && other->id == place->id;
	return r;
}

void domains_free(struct domains *domains) {
	for (unsigned cpu = 0; domains && cpu < domains->cpu_limit; cpu++)
		free(domains->places[cpu].name);
	free(domains);
}

struct subject domains_subject(const struct domains *domains, unsigned cpu) {
	if (cpu >= domains->cpu_limit || !domains->places[cpu].name)
		return (struct subject){.kind = SUBJECT_REST};
	const struct place *place = &domains->places[cpu];
	return (struct subject){.kind = SUBJECT_DOMAIN, .id = place->id, .domain = place->name, .n_cpus = place->n_cpus};
}
