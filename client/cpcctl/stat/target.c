#include "client/cpcctl/stat/target.h"

#include <errno.h>
#include <string.h>

#include "proto/cpcd.pb-c.h"
#include "proto/util/must.h"

void target_clear(struct target *target) {
	for (size_t i = 0; i < target->n_cgroups; i++)
		free(target->cgroups[i]);
	free(target->cgroups);
	free(target->tasks);
	*target = (struct target){0};
}

void target_add_task(struct target *target, pid_t task) {
	for (size_t i = 0; i < target->n_tasks; i++)
		if (target->tasks[i] == task)
			return;
	*APPEND(target->tasks, target->n_tasks) = task;
}

void target_add_cgroup(struct target *target, const char *path) {
	for (size_t i = 0; i < target->n_cgroups; i++)
		if (strcmp(target->cgroups[i], path) == 0)
			return;
	*APPEND(target->cgroups, target->n_cgroups) = must(strdup(path));
}

static bool names_a_cgroup(char *path, struct cpcd_client *client) {
	struct target one = {.kind = TARGET_CGROUPS, .cgroups = &path, .n_cgroups = 1};
	return target_accepts(&one, client, "cpu-clock") || cpcd_last_error_code() == CPCD__CODE__DENIED;
}

void target_split_cgroups(struct target *target, struct cpcd_client *client) {
	char **given = target->cgroups;
	size_t n_given = target->n_cgroups;
	target->cgroups = NULL;
	target->n_cgroups = 0;
	for (size_t i = 0; i < n_given; i++) {
		bool is_list = strchr(given[i], ',') && given[i][strspn(given[i], ",")] && !names_a_cgroup(given[i], client);
		char *rest;
		for (char *path = strtok_r(given[i], is_list ? "," : "", &rest); path; path = strtok_r(NULL, ",", &rest))
			target_add_cgroup(target, path);
		free(given[i]);
	}
	free(given);
}

size_t target_n_bindings(const struct target *target) {
	return target->kind == TARGET_CGROUPS ? target->n_cgroups : max_u64(target->n_tasks, 1);
}

const char *target_clock(const struct target *target) {
	return target->kind == TARGET_CPUS || target->kind == TARGET_CGROUPS ? "cpu-clock" : "task-clock";
}

int target_bind(const struct target *target, size_t index, struct cpcd_client *client, const struct cpcd_set *set,
                bool dry_run, struct cpcd_binding **out) {
	unsigned flags =
		target->breakdown | (dry_run ? CPCD_BIND_DRY_RUN : 0U) |
		(target->kind == TARGET_COMMAND && !target->starts_disabled ? CPCD_BIND_ON_EXEC : CPCD_BIND_DISABLED);
	unsigned task_flags = flags | (target->inherit ? CPCD_BIND_INHERIT : 0U);
	switch (target->kind) {
	case TARGET_COMMAND:
		/* For a dry run, this process stands in for the child that it would fork. */
		return cpcd_bind_process(client, set, dry_run ? getpid() : target->command, task_flags, out);
	case TARGET_PROCESSES:
		return cpcd_bind_process(client, set, target->tasks[index], task_flags, out);
	case TARGET_THREADS:
		return cpcd_bind_thread(client, set, target->tasks[index], task_flags, out);
	case TARGET_CPUS:
		return cpcd_bind_cpus(client, set, target->cpus, flags, out);
	case TARGET_CGROUPS:
		return cpcd_bind_cgroup(client, set, target->cgroups[index], flags, out);
	}
	return -EINVAL;
}

double target_coverage(const struct target *target, struct cpcd_client *client, const char *spec) {
	struct cpcd_set *set = NULL;
	struct cpcd_binding *binding = NULL;
	double least = cpcd_set_new(spec, &set) == 0 && target_bind(target, 0, client, set, true, &binding) == 0 ? 1 : -1;
	for (size_t i = 0; least > 0 && i < cpcd_set_size(set); i++)
		least = cpcd_binding_coverage(binding, i) < least ? cpcd_binding_coverage(binding, i) : least;
	cpcd_release(binding);
	cpcd_set_free(set);
	return least;
}

bool target_accepts(const struct target *target, struct cpcd_client *client, const char *spec) {
	return target_coverage(target, client, spec) >= 0;
}

char *target_words(const struct target *target, char *const *command) {
	char *words = NULL;
	bool several = target_n_bindings(target) > 1;
	if (target->kind == TARGET_COMMAND && !command) {
		append_text(&words, "", "a command");
	} else if (target->kind == TARGET_COMMAND) {
		for (size_t i = 0; command[i]; i++)
			append_text(&words, " ", "%s%s%s", i ? "" : "'", command[i], command[i + 1] ? "" : "'");
	} else if (target->kind == TARGET_CPUS) {
		append_text(&words, "", "%s%s",
		            !target->cpus                 ? "all CPUs"
		            : strpbrk(target->cpus, ",-") ? "CPUs "
		                                          : "CPU ",
		            target->cpus ? target->cpus : "");
	} else if (target->kind == TARGET_CGROUPS && several) {
		append_text(&words, "", "%zu cgroups", target->n_cgroups);
	} else if (target->kind == TARGET_CGROUPS) {
		append_text(&words, "", "cgroup %s", target->cgroups[0]);
	} else {
		bool threads = target->kind == TARGET_THREADS;
		append_text(&words, "", "%s%s", threads ? "thread" : "process", !several ? "" : threads ? "s" : "es");
		for (size_t i = 0; i < target->n_tasks; i++)
			append_text(&words, i ? ", " : " ", "%d", target->tasks[i]);
	}
	return words;
}
