#include "daemon/policy/grants.h"

#include <strings.h>

#include "pcbe/perf/perf.h"

static const char *const names[N_GRANTS] = {
	"own-tasks", "own-cgroups", "kernel", "cpus", "any-task", "apportioned", "direct",
};

const char *grant_name(unsigned grant) {
	return names[next_bit(grant, 0) % N_GRANTS];
}

int grant_parse(const char *word, unsigned *grants) {
	*grants = strcasecmp(word, "all") ? 0 : ALL_GRANTS;
	for (unsigned i = 0; i < N_GRANTS; i++)
		if (!strcasecmp(word, names[i]))
			*grants = 1U << i;
	return *grants || !strcasecmp(word, "none") ? 0 : -EINVAL;
}

int policy_add_rule(struct policy *policy, struct rule rule, struct refusal *refusal) {
	struct rule *added = ARRAY_APPEND(policy->rules, policy->n_rules);
	if (!added)
		return refuse_no_memory(refusal);
	*added = rule;
	return 0;
}

static bool rule_matches(const struct rule *rule, const struct caller *caller) {
	if (rule->kind != RULE_GROUP)
		return rule->kind == RULE_EVERYONE || rule->id == caller->uid;
	for (size_t i = 0; i < caller->n_groups; i++)
		if (caller->groups[i] == rule->id)
			return true;
	return caller->gid == rule->id;
}

unsigned policy_grants(const struct policy *policy, const struct caller *caller) {
	if (caller->is_root && !policy->is_private)
		return ALL_GRANTS;
	/* Where users may open such a counter themselves, passing one gives nothing away. */
	unsigned grants = perf_paranoia() <= 2 ? GRANT_DIRECT : 0;
	for (size_t i = 0; i < policy->n_rules; i++)
		if (rule_matches(&policy->rules[i], caller))
			grants |= policy->rules[i].grants;
	return grants;
}

static bool may_open(pid_t tid, int cpu, bool kernel_mode) {
	int r = perf_probe(tid, cpu, kernel_mode);
	return r != -EACCES && r != -EPERM;
}

unsigned grants_within_reach(void) {
	unsigned grants = ALL_GRANTS;
	if (!may_open(-1, 0, false))
		grants &= ~(unsigned)(GRANT_CPUS | GRANT_OWN_CGROUPS | GRANT_APPORTIONED);
	if (!may_open(0, -1, true))
		grants &= ~(unsigned)GRANT_KERNEL;
	return geteuid() ? grants & ~(unsigned)GRANT_ANY_TASK : grants;
}
