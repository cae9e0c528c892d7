#include "daemon/engine/native/native_group.h"

#include "pcbe/perf/group.h"
#include "pcbe/perf/perf.h"

int native_check_fit(const struct group *group, struct refusal *refusal) {
	const struct pmu *pmu = group->lead->pmu;
	struct contender contender = group_contender(group);
	struct trial trial = trial_of(pmu);
	if (pmu->kind != PMU_CORE || group->n_members == 1 || trial_count_fitting(&trial, &contender, 1) != 0)
		return 0;
	/* The first member that is too many. An error is left for the real opening to report. */
	struct trial alone = {.pmu = pmu, .n_left = PERF_GROUP_MAX + 1};
	bool fits_alone = trial_count_fitting(&alone, &contender, 1) != 0;
	if (fits_alone && trial_clears_watchdog(pmu, &contender))
		return 0;
	unsigned member = 1;
	for (; member < group->n_members - 1; member++)
		if (!trial_count_fitting(fits_alone ? &trial : &alone,
		                         &(struct contender){group->members, low_bits(member + 1)}, 1))
			break;
	int r = !fits_alone
	            ? perf_refuse(refusal, GROUP_IS_FULL)
	            : refuse(refusal, RESOURCE_UNAVAIL,
	                     "its group needs the PIC that the NMI watchdog holds, and would never be counted; make "
	                     "the group smaller, or have root run 'sysctl kernel.nmi_watchdog=0'");
	refusal->request = (int)group->requests[member];
	return r;
}

int native_open(struct engine *engine, struct charged_user *charged_user, const struct group *group,
                const struct native_target *target, struct native_group **out, struct refusal *refusal) {
	size_t n_descriptors = group->n_members + perf_adds_leader(group->members, group->n_members);
	give_way_if_worker();
	int r = charged_user->charge_descriptors(charged_user, n_descriptors, refusal);
	if (r < 0)
		return r;
	r = group_ops(group)->open_group(group->members, group->n_members, target, out, refusal);
	if (r < 0) {
		charged_user->refund_descriptors(charged_user, n_descriptors);
		if (r == -ESRCH)
			refusal->request = -1;
		else if (refusal->request >= 0 && group->requests)
			refusal->request = (int)group->requests[refusal->request];
		return r;
	}
	engine->n_native_counters += group->n_members;
	return 0;
}

void native_close(struct engine *engine, struct charged_user *charged_user, const struct pcbe_ops *ops,
                  struct native_group *native) {
	if (!native)
		return;
	give_way_if_worker();
	size_t n_descriptors = native->n_members + (perf_find_leader(native) == native->n_members);
	engine->n_native_counters -= native->n_members;
	ops->close_group(native);
	charged_user->refund_descriptors(charged_user, n_descriptors);
}
