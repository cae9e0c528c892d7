#include "proto/util/cgroup_name.h"

#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"

#define CONTAINER_ID_LENGTH 64
#define UUID_LENGTH 36
#define STATIC_POD_UID_LENGTH 32
#define SLUID_LENGTH 13 /* after its 's' */

static bool is(struct span span, const char *text) {
	return span.length == strlen(text) && !memcmp(span.text, text, span.length);
}

static bool cut_start(struct span *span, const char *start) {
	size_t length = strlen(start);
	if (span->length < length || memcmp(span->text, start, length) != 0)
		return false;
	*span = (struct span){span->text + length, span->length - length};
	return true;
}

static bool cut_end(struct span *span, const char *end) {
	size_t length = strlen(end);
	if (span->length < length || memcmp(span->text + span->length - length, end, length) != 0)
		return false;
	span->length -= length;
	return true;
}

/* Whether it is this word, alone or after others and a separator. */
static bool ends_in_word(struct span span, const char *separator, const char *word) {
	return cut_end(&span, word) && (!span.length || cut_end(&span, separator));
}

static bool consists_of(struct span span, const char *characters) {
	return span.length && strspn(span.text, characters) >= span.length;
}

/* A static pod has a hash in place of a UUID. In a slice's name, a dash would mean another level. */
static bool take_pod(struct cgroup_name *name, struct span uid, char dash, const char *qos) {
	struct cgroup_name pod = {.kind = CGROUP_POD, .qos = qos};
	if (uid.length != UUID_LENGTH && uid.length != STATIC_POD_UID_LENGTH)
		return false;
	for (size_t i = 0; i < uid.length; i++) {
		bool is_dash = uid.length == UUID_LENGTH && (i == 8 || i == 13 || i == 18 || i == 23);
		if (is_dash ? uid.text[i] != dash : !strchr(HEX, uid.text[i]))
			return false;
		pod.pod_uid[i] = (char)(is_dash ? '-' : uid.text[i]);
	}
	*name = pod;
	return true;
}

/* kubepods-burstable-podUID.slice, which may start with the name of the kubelet's own root. */
static bool take_pod_slice(struct cgroup_name *name, struct span slice) {
	const char *dash = cut_end(&slice, ".slice") ? memrchr(slice.text, '-', slice.length) : NULL;
	if (!dash)
		return false;
	struct span parents = {slice.text, (size_t)(dash - slice.text)}, uid = {dash, slice.length - parents.length};
	const char *qos = cut_end(&parents, "-burstable")    ? "burstable"
	                  : cut_end(&parents, "-besteffort") ? "besteffort"
	                                                     : "guaranteed";
	return ends_in_word(parents, "-", "kubepods") && cut_start(&uid, "-pod") && take_pod(name, uid, '_', qos);
}

static bool take_pod_directory(struct cgroup_name *name, enum cgroup_nest nest, struct span child) {
	const char *qos = nest == NEST_KUBEPODS     ? "guaranteed"
	                  : nest == NEST_BURSTABLE  ? "burstable"
	                  : nest == NEST_BESTEFFORT ? "besteffort"
	                                            : NULL;
	return qos && cut_start(&child, "pod") && take_pod(name, child, '-', qos);
}

static bool take_container(struct cgroup_name *name, const struct cgroup_name *parent, struct span id) {
	static const char *const runtimes[] = {"cri-containerd-", "crio-", "docker-", "libpod-payload-", "libpod-"};
	bool is_scope = cut_end(&id, ".scope"), has_runtime = false;
	for (size_t i = 0; i < ARRAY_SIZE(runtimes) && !has_runtime; i++)
		has_runtime = cut_start(&id, runtimes[i]);
	bool is_expected = !is_scope && (parent->kind == CGROUP_POD || parent->nest == NEST_CONTAINERS);
	if ((!has_runtime && !is_expected) || id.length != CONTAINER_ID_LENGTH || !consists_of(id, HEX))
		return false;
	name->kind = CGROUP_CONTAINER;
	name->container_id = id;
	return true;
}

/* From Slurm 26.05 on, a job's cgroup bears its SLUID, unless CgroupJobIdPaths is set. */
static bool take_job(struct cgroup_name *name, struct span job) {
	struct span sluid = job;
	if (cut_start(&job, "job_")
	        ? !consists_of(job, DIGITS)
	        : !cut_start(&sluid, "s") || sluid.length != SLUID_LENGTH || !consists_of(sluid, DIGITS CAPITALS))
		return false;
	*name = (struct cgroup_name){.kind = CGROUP_JOB, .slurm_job = job};
	return true;
}

static bool take_step(struct cgroup_name *name, struct span step) {
	if (!cut_start(&step, "step_") ||
	    !(consists_of(step, DIGITS "+") || is(step, "batch") || is(step, "extern") || is(step, "interactive")))
		return false;
	name->kind = CGROUP_STEP;
	name->slurm_step = step;
	return true;
}

static bool is_unit_of_type(struct span unit, const char *type) {
	return cut_end(&unit, type) && consists_of(unit, LETTERS DIGITS ":-_.\\@");
}

static bool is_unit_with_processes(struct span unit) {
	static const char *const types[] = {".service", ".scope", ".socket", ".mount", ".swap"};
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (is_unit_of_type(unit, types[i]))
			return true;
	return false;
}

static enum cgroup_nest nest_of(enum cgroup_nest parent, struct span child) {
	if (parent == NEST_KUBEPODS)
		return is(child, "burstable") ? NEST_BURSTABLE : is(child, "besteffort") ? NEST_BESTEFFORT : NEST_NONE;
	if (is(child, "kubepods"))
		return NEST_KUBEPODS;
	if (is(child, "docker"))
		return NEST_CONTAINERS;
	if (ends_in_word(child, "_", "slurmstepd.scope"))
		return NEST_JOBS;
	return cut_start(&child, "user@") && cut_end(&child, ".service") ? NEST_USER_UNITS : NEST_NONE;
}

void cgroup_name_descend(struct cgroup_name *name, struct span child) {
	const struct cgroup_name parent = *name;
	name->kind = CGROUP_OTHER;
	bool is_named = take_pod_slice(name, child) || take_pod_directory(name, parent.nest, child) ||
	                take_container(name, &parent, child) || (parent.nest == NEST_JOBS && take_job(name, child)) ||
	                (parent.kind == CGROUP_JOB && take_step(name, child));
	name->nest = nest_of(parent.nest, child);
	bool has_processes = is_unit_with_processes(child);
	if (has_processes || is_unit_of_type(child, ".slice"))
		name->unit = child;
	else if (is_named || is_unit_of_type(parent.unit, ".slice"))
		name->unit = (struct span){0};
	/* A unit in a pod, such as CRI-O's monitor of a container, is a part of that pod. */
	if (has_processes && !cgroup_name_is_tenant(name))
		name->kind = CGROUP_UNIT;
}

bool cgroup_path_next(const char **path, struct span *level) {
	level->text = *path + strspn(*path, "/");
	*path = strchrnul(level->text, '/');
	level->length = (size_t)(*path - level->text);
	return level->length;
}

struct cgroup_name cgroup_name_of(const char *path) {
	struct cgroup_name name = {0};
	for (struct span level; cgroup_path_next(&path, &level);)
		cgroup_name_descend(&name, level);
	return name;
}

const char *cgroup_kind_name(enum cgroup_kind kind) {
	static const char *const names[] = {"other", "pod", "container", "job", "step", "unit"};
	return names[kind];
}

/* Ids are cut as `docker ps` cuts them, and UUIDs after their first group. */
static struct span short_id(const struct cgroup_name *name) {
	switch (name->kind) {
	case CGROUP_POD:
		return (struct span){name->pod_uid, 8};
	case CGROUP_CONTAINER:
		return (struct span){name->container_id.text, 12};
	case CGROUP_JOB:
		return name->slurm_job;
	case CGROUP_STEP:
		return name->slurm_step;
	default:
		return (struct span){0};
	}
}

char *cgroup_short_name(const char *path) {
	/* Only a SLUID grows, and by less than the scope before it, which is left out. */
	char *text = malloc(strlen(path) + 1), *end = text;
	struct cgroup_name name = {0};
	struct span level;
	for (const char *rest = path; text && cgroup_path_next(&rest, &level);) {
		cgroup_name_descend(&name, level);
		if (name.kind == CGROUP_POD || name.kind == CGROUP_JOB)
			end = text;
		if (end > text)
			*end++ = '/';
		struct span id = short_id(&name);
		if (id.length)
			end += sprintf(end, "%s %.*s", cgroup_kind_name(name.kind), (int)id.length, id.text);
		else if (end > text || name.kind == CGROUP_UNIT)
			end += sprintf(end, "%.*s", (int)level.length, level.text);
	}
	return text && end == text ? memcpy(text, path, strlen(path) + 1) : text;
}
