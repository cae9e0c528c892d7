/* The describe call: what this machine has, and what of it the caller may use. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "build_config.h"
#include "daemon/rpc/calls/calls.h"
#include "daemon/rpc/calls/pool.h"
#include "pcbe/events/sources/tables.h"
#include "pcbe/models/models.h"
#include "pcbe/perf/denial.h"
#include "pcbe/perf/test_count.h"

static Cpcd__Pmu *describe_pmu(struct pool *pool, const struct pmu *pmu) {
	Cpcd__Pmu *message = pool_message(pool, &cpcd__pmu__descriptor);
	char **attributes = pool_array(pool, pmu->n_formats + 1, sizeof(*attributes));
	if (!message || !attributes)
		return NULL;
	message->name = (char *)pmu->name;
	message->kind = (char *)pmu_kind_name(pmu->kind);
	message->backend = (char *)pmu->ops->name;
	message->model = pool_text(pool, pmu->model ? model_name(pmu) : "");
	message->general_pics = count_bits(pmu->pics & GENERAL_PICS);
	message->fixed_pics = count_bits(pmu->pics & ~GENERAL_PICS);
	message->width = pmu->general_width;
	message->cpus = pool_cpus(pool, &pmu->cpus);
	message->attributes = attributes;
	for (size_t i = 0; i < pmu->n_formats; i++)
		attributes[message->n_attributes++] = pmu->formats[i].name;
	if (pmu_is_programmed(pmu))
		attributes[message->n_attributes++] = "picnum";
	message->overflow_notice = pmu->ops->arm_group && pmu->kind <= PMU_CORE;
	return message;
}

static void add_note(struct pool *pool, Cpcd__Description *description, const char *topic, const char *cause,
                     const char *fix) {
	Cpcd__Note *note = pool_message(pool, &cpcd__note__descriptor);
	if (!note)
		return;
	note->topic = pool_text(pool, topic);
	note->cause = pool_text(pool, cause);
	note->fix = pool_text(pool, fix);
	description->notes[description->n_notes++] = note;
}

static void add_caller_notes(struct pool *pool, const struct connection *connection, Cpcd__Description *description) {
	static const struct {
		unsigned grant;
		const char *what;
	} uses[] = {
		{GRANT_OWN_TASKS, "your own tasks"},
		{GRANT_KERNEL, "kernel mode"},
		{GRANT_CPUS, "whole CPUs"},
		{GRANT_ANY_TASK, "other users' tasks"},
		{GRANT_APPORTIONED, "hardware events for a task on the msr back end"},
	};
	const struct engine *engine = connection->server->engine;
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		if (grants_cover(connection->applicant.grants, uses[i].grant) ||
		    (uses[i].grant == GRANT_APPORTIONED && !engine->banks->n_banks))
			continue;
		char cause[160], fix[160];
		snprintf(cause, sizeof(cause), "you cannot count %s without the '%s' grant", uses[i].what,
		         grant_name(uses[i].grant));
		policy_remedy(&connection->applicant, uses[i].grant, fix, sizeof(fix));
		add_note(pool, description, "no-grant", cause, fix);
	}
}

#define RELOAD "'sudo systemctl reload cpcd'"

static void add_tables_note(struct pool *pool, const struct pcbe *pcbe, Cpcd__Description *description) {
	const char *directory = catalog_tables_directory(pcbe->catalog);
	if (!directory)
		return;
	char cause[PATH_MAX + 256], fix[PATH_MAX + 256], into[PATH_MAX + 16] = "";
	if (strcmp(directory, CPCD_DEFAULT_EVENT_TABLES) != 0)
		snprintf(into, sizeof(into), " --into %s", directory);
	switch (tables_state_of(pcbe->catalog)) {
	case TABLES_ABSENT:
		snprintf(cause, sizeof(cause),
		         "there are no event tables in %s, so the vendor's events and metrics are unknown", directory);
		snprintf(fix, sizeof(fix), "run 'sudo cpcctl tables install%s', and then " RELOAD, into);
		add_note(pool, description, "no-tables", cause, fix);
		return;
	case TABLES_LACK_PROCESSOR:
		snprintf(cause, sizeof(cause), "the event tables in %s do not know this processor, %s", directory,
		         pcbe->processor);
		snprintf(fix, sizeof(fix),
		         "run 'sudo cpcctl tables install%s FILE' with the source of a newer Linux, such as a tar archive from "
		         "kernel.org, and then " RELOAD,
		         into);
		add_note(pool, description, "old-tables", cause, fix);
		return;
	case TABLES_KNOW_PROCESSOR:
		snprintf(cause, sizeof(cause), "the event tables in %s know this processor, but cpcd has read no event of them",
		         directory);
		add_note(pool, description, "unread-tables", cause, "run " RELOAD ", or send cpcd SIGHUP");
		return;
	case TABLES_IN_USE:
		return;
	}
}

#define PRESENT_NOTES_MAX (N_PIC_FAULTS + 6)

/* What the back end could not know at its start. */
static void add_present_notes(struct pool *pool, struct engine *engine, const char *why_not_bpf,
                              Cpcd__Description *description) {
	struct pcbe_note note;
	for (enum pic_fault_kind kind = 0; kind < N_PIC_FAULTS; kind++)
		if (pic_faults_describe(&engine->banks->faults, kind, &note))
			add_note(pool, description, note.topic, note.cause, note.fix);
	for (size_t i = 0; i < engine->pcbe->pmus.n_pmus; i++) {
		if (perf_finds_not_counting(engine->pcbe->pmus.pmus[i], &note)) {
			add_note(pool, description, note.topic, note.cause, note.fix);
			break;
		}
	}
	if (tracker_lost_records(engine->banks->tracker))
		add_note(pool, description, "lost-records",
		         "context-switch records have been lost, and tasks' readings for those times are marked as not running",
		         "give cpcd more CPU time (Nice=), or use the perf back end");
	if (perf_denial(&(struct perf_denials){0}, false, false))
		add_note(pool, description, "perf-denied",
		         "the kernel denies perf_event_open to this cpcd, so it can count no task",
		         "run cpcd as root, outside any seccomp filter that denies the call");
	if (cgroups_are_seen_in_part())
		add_note(pool, description, "cgroup-namespace",
		         "cpcd sees only a part of the cgroup hierarchy, and can count no cgroup outside it",
		         CGROUP_NAMESPACE_REMEDY);
	if (why_not_bpf)
		add_note(pool, description, "no-bpf", why_not_bpf,
		         "for 'cpcctl top', --per-thread and cheap cgroups, use a cpcd that runs as root on a kernel with BTF");
}

void call_describe(struct connection *connection) {
	const struct pcbe *pcbe = connection->server->engine->pcbe;
	catalog_look_again(pcbe->catalog);
	struct pool pool = {0};
	Cpcd__Description description = CPCD__DESCRIPTION__INIT;
	description.backend = (char *)pcbe->backend;
	description.processor = (char *)pcbe->processor;
	description.cpus = pool_cpus(&pool, &pcbe->cpus);
	description.uid = connection->caller.uid;
	const char *why_not_bpf;
	description.cgroup_method = (char *)engine_cgroup_method(connection->server->engine, &why_not_bpf);

	description.pmus = pool_array(&pool, pcbe->pmus.n_pmus, sizeof(*description.pmus));
	for (size_t i = 0; description.pmus && i < pcbe->pmus.n_pmus; i++)
		description.pmus[description.n_pmus++] = describe_pmu(&pool, pcbe->pmus.pmus[i]);

	char *grants[N_GRANTS];
	description.grants = grants;
	FOR_EACH_BIT (grant, connection->applicant.grants)
		grants[description.n_grants++] = (char *)grant_name(1U << grant);

	if ((description.notes =
	         pool_array(&pool, pcbe->n_notes + PRESENT_NOTES_MAX + N_GRANTS, sizeof(*description.notes)))) {
		for (size_t i = 0; i < pcbe->n_notes; i++)
			add_note(&pool, &description, pcbe->notes[i].topic, pcbe->notes[i].cause, pcbe->notes[i].fix);
		add_present_notes(&pool, connection->server->engine, why_not_bpf, &description);
		add_tables_note(&pool, pcbe, &description);
		add_caller_notes(&pool, connection, &description);
	}

	Cpcd__Quota quotas[N_QUOTAS], *quota_pointers[N_QUOTAS];
	description.quotas = quota_pointers;
	for (enum quota_kind kind = 0; kind < N_QUOTAS; kind++) {
		cpcd__quota__init(quota_pointers[description.n_quotas++] = &quotas[kind]);
		quotas[kind].name = (char *)quota_name(kind);
		quotas[kind].used = connection->account->used[kind];
		quotas[kind].limit = connection->server->quotas.limits[kind];
	}

	pool_reply(&pool, connection, REPLY(DESCRIPTION, description, &description));
}
