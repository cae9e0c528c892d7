/* Who has which grants. */
#pragma once

#include "daemon/policy/caller.h"

enum grant {
	GRANT_OWN_TASKS = 1 << 0,
	GRANT_OWN_CGROUPS = 1 << 1,
	GRANT_KERNEL = 1 << 2,
	GRANT_CPUS = 1 << 3,
	GRANT_ANY_TASK = 1 << 4,
	GRANT_APPORTIONED = 1 << 5,
	GRANT_DIRECT = 1 << 6,
};

#define N_GRANTS 7
#define ALL_GRANTS ((1U << N_GRANTS) - 1)

/* The name of one grant. */
const char *grant_name(unsigned grant);

/* The grants that a word stands for, in any letter case: one, or "all" or "none". -EINVAL if it is unknown. */
int grant_parse(const char *word, unsigned *grants);

enum rule_kind {
	RULE_EVERYONE,
	RULE_USER,
	RULE_GROUP,
};

struct rule {
	enum rule_kind kind;
	unsigned id;
	unsigned grants;
};

struct policy {
	struct rule *rules;
	size_t n_rules;
	bool is_private; /* of a daemon with one client, which has the rules' grants even if it is root */
};

/* A caller with its grants. */
struct applicant {
	const struct caller *caller;
	unsigned grants;
	bool is_private; /* its grants are the daemon's own privileges, which no configuration can add to */
};

int policy_add_rule(struct policy *policy, struct rule rule, struct refusal *refusal);
unsigned policy_grants(const struct policy *policy, const struct caller *caller);

/* Whether the `held` grants allow all that the `needed` ones do. */
static inline bool grants_cover(unsigned held, unsigned needed) {
	return !(needed & ~(held | (held & GRANT_ANY_TASK ? GRANT_OWN_TASKS | GRANT_OWN_CGROUPS : 0)));
}

/* The grants that this process's own privileges can make good. */
unsigned grants_within_reach(void);
