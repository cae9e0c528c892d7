#include "client/cpcctl/stat/metric_constants.h"

#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"
#include "proto/listing.h"
#include "proto/util/cpu_list.h"

struct metric_constant {
	enum leaf_kind kind;
	char *name;
	double value;
};

static double read_number(const char *path) {
	char text[32];
	uint64_t number;
	return read_text_at(AT_FDCWD, path, text, sizeof(text)) == 0 && parse_u64(text, &number) == 0 ? (double)number
	                                                                                              : NAN;
}

static double count_cpus(const char *state) {
	struct cpu_list cpus;
	return cpu_list_of_host(state, &cpus) == 0 ? (double)cpu_list_count(&cpus) : NAN;
}

/* Counts cores, dies or packages, each by the lowest CPU of its list. */
static double count_domains(const char *list_name) {
	struct cpu_list online, members;
	if (cpu_list_of_host("online", &online) < 0)
		return NAN;
	unsigned count = 0;
	FOR_EACH_CPU (cpu, &online) {
		char path[128];
		snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/topology/%s", cpu, list_name);
		if (cpu_list_read(AT_FDCWD, path, &members) < 0)
			return NAN;
		count += cpu_list_next(&members, 0) == cpu;
	}
	return count;
}

static double count_slots(void) {
	glob_t found;
	if (glob("/sys/bus/event_source/devices/*/caps/slots", 0, NULL, &found) != 0)
		return NAN;
	double slots = read_number(found.gl_pathv[0]);
	globfree(&found);
	return slots > 0 ? slots : NAN;
}

static double smt_is_on(void) {
	double active = read_number("/sys/devices/system/cpu/smt/active");
	return isnan(active) ? count_domains("thread_siblings_list") < count_cpus("online") : active == 1;
}

bool nmi_watchdog_is_on(void) {
	return read_number("/proc/sys/kernel/nmi_watchdog") > 0;
}

static double machine_metric_constant(const struct metric_constants *metric_constants, const char *name) {
	const struct target *target = metric_constants->target;
	if (strcasecmp(name, "smt_on") == 0)
		return smt_is_on();
	if (strcasecmp(name, "core_wide") == 0)
		return target->kind == TARGET_CPUS && !target->cpus && !target->breakdown;
	if (strcasecmp(name, "num_cpus") == 0)
		return count_cpus("present");
	if (strcasecmp(name, "num_cpus_online") == 0)
		return count_cpus("online");
	if (strcasecmp(name, "num_cores") == 0)
		return count_domains("thread_siblings_list");
	double dies = strcasecmp(name, "num_dies") == 0 ? count_domains("die_cpus_list") : 0;
	if (dies > 0)
		return dies;
	/* Where the kernel knows no dies, each package is one. */
	if (strcasecmp(name, "num_packages") == 0 || isnan(dies))
		return count_domains("core_siblings_list");
	if (strcasecmp(name, "system_tsc_freq") == 0 && client_tick_hz(metric_constants->client))
		return (double)client_tick_hz(metric_constants->client);
	if (strcasecmp(name, "has_pmem") == 0)
		return access("/sys/firmware/acpi/tables/NFIT", F_OK) == 0;
	return strcasecmp(name, "slots") == 0 ? count_slots() : NAN;
}

bool is_processor(const char *processor, const char *named) {
	uint64_t ours, theirs;
	if (parse_u64(processor, &ours) == 0 && parse_u64(named, &theirs) == 0)
		return midr_is_covered(ours, theirs);
	size_t length = strlen(named);
	return strncmp(processor, named, length) == 0 && (!processor[length] || processor[length] == '-');
}

/* The boxes of an uncore unit, which the kernel names UNIT_0, UNIT_1 and so on. The daemon sums them. */
static double count_sources(struct cpcd_client *client, const Cpcd__Description *description, const char *event) {
	struct listing listing = {0};
	const char *unit = NULL;
	int r = listing_fetch(&listing, client, event, false);
	for (size_t i = 0; r == 0 && !unit && i < listing.n_events; i++)
		if (strcasecmp(listing.events[i]->name, event) == 0)
			unit = listing.events[i]->pmu;
	unsigned count = 0;
	for (size_t i = 0; unit && i < description->n_pmus; i++) {
		const char *name = description->pmus[i]->name;
		uint64_t box;
		if (strncmp(name, unit, strlen(unit)) == 0) {
			name += strlen(unit);
			count += !*name || (*name == '_' && parse_u64(name + 1, &box) == 0);
		}
	}
	listing_clear(&listing);
	return count ? (double)count : NAN;
}

/* `spec` is NAME or PMU/NAME/. */
static double typical_latency(struct cpcd_client *client, const char *spec) {
	size_t pmu_length = strchr(spec, '/') ? strcspn(spec, "/") : 0;
	const char *start = pmu_length ? spec + pmu_length + 1 : spec;
	char *name = must(strndup(start, strcspn(start, "/")));
	struct listing listing = {0};
	double latency = NAN;
	int r = listing_fetch(&listing, client, name, false);
	for (size_t i = 0; r == 0 && isnan(latency) && i < listing.n_events; i++) {
		const Cpcd__Event *event = listing.events[i];
		if (strcasecmp(event->name, name) == 0 && strncasecmp(event->pmu, spec, pmu_length) == 0 &&
		    event->retire_latency > 0)
			latency = event->retire_latency;
	}
	listing_clear(&listing);
	free(name);
	return latency;
}

/* The code with which the daemon would refuse the event, or 0. */
static int refusal_of(const struct metric_constants *metric_constants, const char *event) {
	if (target_accepts(metric_constants->target, metric_constants->client, event))
		return 0;
	return cpcd_last_error_code() ? cpcd_last_error_code() : CPCD__CODE__BAD_CALL;
}

static double find_out(const struct metric_constants *metric_constants, enum leaf_kind kind, const char *name) {
	if (kind == LEAF_METRIC_CONSTANT)
		return machine_metric_constant(metric_constants, name);
	if (kind == LEAF_LATENCY)
		return typical_latency(metric_constants->client, name);
	if (kind == LEAF_HAS_LATENCY)
		return typical_latency(metric_constants->client, name) > 0;
	if (kind == LEAF_IS_WITHHELD)
		return refusal_of(metric_constants, name) == CPCD__CODE__ATTR_REQUIRES_PRIVILEGE;
	/* An event that the caller may not count is there all the same: a metric must fail for it, and not do without. */
	if (kind == LEAF_HAS_EVENT) {
		int code = refusal_of(metric_constants, name);
		return !code || code == CPCD__CODE__DENIED || code == CPCD__CODE__ATTR_REQUIRES_PRIVILEGE;
	}
	Cpcd__Reply *reply;
	if (checked(client_describe(metric_constants->client, &reply)) < 0)
		return NAN;
	double value = kind == LEAF_IS_PROCESSOR ? is_processor(reply->description->processor, name)
	                                         : count_sources(metric_constants->client, reply->description, name);
	reply_free(reply);
	return value;
}

double metric_constants_find(struct metric_constants *metric_constants, enum leaf_kind kind, const char *name) {
	for (size_t i = 0; i < metric_constants->n_known; i++)
		if (metric_constants->known[i].kind == kind && strcasecmp(metric_constants->known[i].name, name) == 0)
			return metric_constants->known[i].value;
	double value = find_out(metric_constants, kind, name);
	*APPEND(metric_constants->known, metric_constants->n_known) =
		(struct metric_constant){kind, must(strdup(name)), value};
	return value;
}

void metric_constants_clear(struct metric_constants *metric_constants) {
	for (size_t i = 0; i < metric_constants->n_known; i++)
		free(metric_constants->known[i].name);
	free(metric_constants->known);
	*metric_constants = (struct metric_constants){0};
}
