#include "client/cpcctl/stat/metric_groups.h"

#include <string.h>

#include "proto/listing.h"
#include "proto/spec.h"
#include "proto/util/must.h"

#define BUILT_IN_SHARE GROUP_EVENT_PREFIX "perf_metrics."

/* Gives n_specs if it is not there. */
static size_t find_spec(const struct spec_list *list, const char *spec) {
	size_t index = 0;
	while (index < list->n_specs && strcasecmp(list->specs[index], spec) != 0)
		index++;
	return index;
}

size_t spec_list_add(struct spec_list *list, const char *spec) {
	size_t index = find_spec(list, spec);
	if (index == list->n_specs)
		*APPEND(list->specs, list->n_specs) = spec;
	return index;
}

void spec_list_add_all(struct spec_list *list, const struct spec_list *more) {
	for (size_t i = 0; i < more->n_specs; i++)
		spec_list_add(list, more->specs[i]);
}

static bool covers(const struct spec_list *whole, const struct spec_list *part) {
	for (size_t i = 0; i < part->n_specs; i++)
		if (find_spec(whole, part->specs[i]) == whole->n_specs)
			return false;
	return true;
}

/* The first group that has all of `part`, or NULL. *first_request is then the index of its leader in the set. */
static const struct spec_list *find_group(const struct metric_groups *all, const struct spec_list *part,
                                          size_t *first_request) {
	*first_request = all->first_request;
	for (size_t i = 0; i < all->n_groups; *first_request += all->groups[i++].n_specs)
		if (covers(&all->groups[i], part))
			return &all->groups[i];
	return NULL;
}

static bool is_provided(const struct metric_groups *all, const struct spec_list *part) {
	size_t first_request;
	return !part->n_specs || find_group(all, part, &first_request);
}

/* A new group takes over from those that lie in it, so that fewer take turns, in whatever order metrics come. */
static void provide(struct metric_groups *all, const struct spec_list *part) {
	if (is_provided(all, part))
		return;
	size_t n_kept = 0;
	for (size_t i = 0; i < all->n_groups; i++) {
		if (covers(part, &all->groups[i]))
			free(all->groups[i].specs);
		else
			all->groups[n_kept++] = all->groups[i];
	}
	all->n_groups = n_kept;
	struct spec_list *group = APPEND(all->groups, all->n_groups);
	*group = (struct spec_list){0};
	spec_list_add_all(group, part);
}

/* Whether the set could hold the groups of `plan` too. */
static bool has_room(const struct metric_groups *all, const struct metric_groups *plan) {
	size_t n_requests = all->first_request;
	for (size_t i = 0; i < plan->n_groups; i++)
		n_requests += is_provided(all, &plan->groups[i]) ? 0 : plan->groups[i].n_specs;
	for (size_t i = 0; i < all->n_groups; i++) {
		size_t first_request;
		const struct spec_list *heir = find_group(plan, &all->groups[i], &first_request);
		n_requests += heir && !is_provided(all, heir) ? 0 : all->groups[i].n_specs;
	}
	return n_requests <= SET_REQUESTS_MAX;
}

/* Intel's cores give the topdown events as shares of `slots`, so they mean something only if read with it. */
static bool goes_with_slots(const char *spec) {
	static const char *const names[] = {
		"slots",
		"topdown.slots",
		"topdown-retiring",
		"topdown-bad-spec",
		"topdown-fe-bound",
		"topdown-be-bound",
		"topdown-heavy-ops",
		"topdown-br-mispredict",
		"topdown-fetch-lat",
		"topdown-mem-bound",
	};
	const char *slash = strchr(spec, '/'), *name = slash ? slash + 1 : spec;
	if (strncasecmp(name, BUILT_IN_SHARE, strlen(BUILT_IN_SHARE)) == 0)
		return true;
	if (strncasecmp(name, GROUP_EVENT_PREFIX, strlen(GROUP_EVENT_PREFIX)) == 0)
		name += strlen(GROUP_EVENT_PREFIX);
	size_t length = strcspn(name, "/:");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strlen(names[i]) == length && strncasecmp(names[i], name, length) == 0)
			return true;
	return false;
}

/* Fills an empty `plan` with the inputs as one group, or else with the smallest groups that will do. */
static void make_plan(struct metric_groups *plan, const struct spec_list *inputs, bool as_one) {
	struct spec_list together = {0};
	for (size_t i = 0; i < inputs->n_specs; i++) {
		if (as_one || goes_with_slots(inputs->specs[i]))
			spec_list_add(&together, inputs->specs[i]);
		else
			provide(plan, &(struct spec_list){&inputs->specs[i], 1});
	}
	provide(plan, &together);
	free(together.specs);
}

static int check_plan(const struct metric_groups *all, const struct metric_groups *plan,
                      const struct metric_constants *metric_constants, struct refusal *refusal) {
	if (!has_room(all, plan))
		return refuse(refusal, BAD_SPEC, "a set holds at most %d requests; count fewer metrics at one time",
		              SET_REQUESTS_MAX);
	char *spec = NULL;
	metric_groups_append(plan, &spec);
	bool accepted = target_accepts(metric_constants->target, metric_constants->client, spec);
	free(spec);
	return accepted ? 0 : refuse(refusal, NOT_SUPPORTED, "%s", cpcd_last_error());
}

static int try_plan(struct metric_groups *all, const struct metric_constants *metric_constants,
                    const struct spec_list *inputs, bool as_one, struct refusal *refusal) {
	struct metric_groups plan = {0};
	make_plan(&plan, inputs, as_one);
	int r = check_plan(all, &plan, metric_constants, refusal);
	for (size_t i = 0; r == 0 && i < plan.n_groups; i++)
		provide(all, &plan.groups[i]);
	metric_groups_clear(&plan);
	return r;
}

/* A constraint that is newer than this program is taken to forbid the group, which is always safe. */
static bool allows_group(struct metric_constants *metric_constants, const char *constraint) {
	if (strcasecmp(constraint, "NO_GROUP_EVENTS_NMI") == 0 || strcasecmp(constraint, "NO_NMI_WATCHDOG") == 0)
		return !nmi_watchdog_is_on();
	if (strcasecmp(constraint, "NO_GROUP_EVENTS_SMT") == 0)
		return metric_constants_find(metric_constants, LEAF_METRIC_CONSTANT, "smt_on") == 0;
	/* That one is about the inputs of a metric's threshold, which are never counted here. */
	return !*constraint || strcasecmp(constraint, "NO_THRESHOLD_AND_NMI") == 0;
}

int metric_groups_add(struct metric_groups *all, struct metric_constants *metric_constants,
                      const struct spec_list *inputs, const char *constraint, struct refusal *refusal) {
	if (is_provided(all, inputs))
		return 0;
	/* Why the group is refused does not matter: if an input is at fault, the second refusal says so. */
	if (inputs->n_specs > 1 && allows_group(metric_constants, constraint) &&
	    try_plan(all, metric_constants, inputs, true, refusal) == 0)
		return 0;
	return try_plan(all, metric_constants, inputs, false, refusal);
}

static bool overlap(const struct spec_list *a, const struct spec_list *b) {
	for (size_t i = 0; i < b->n_specs; i++)
		if (find_spec(a, b->specs[i]) < a->n_specs)
			return true;
	return false;
}

bool metric_groups_pack(struct metric_groups *all, struct metric_constants *metric_constants,
                        const struct spec_list *inputs) {
	struct refusal ignored;
	bool packed = is_provided(all, inputs);
	for (size_t i = all->n_groups; !packed && i--;) {
		if (!overlap(&all->groups[i], inputs))
			continue;
		struct spec_list joined = {0};
		spec_list_add_all(&joined, &all->groups[i]);
		spec_list_add_all(&joined, inputs);
		packed = try_plan(all, metric_constants, &joined, true, &ignored) == 0;
		free(joined.specs);
	}
	return packed || try_plan(all, metric_constants, inputs, true, &ignored) == 0;
}

bool metric_groups_are_one(const struct metric_groups *all, size_t low_request, size_t high_request) {
	size_t end = all->first_request;
	for (size_t i = 0; i < all->n_groups && end <= low_request; i++)
		end += all->groups[i].n_specs;
	return high_request < end;
}

void metric_groups_locate(const struct metric_groups *all, const struct spec_list *inputs, size_t *requests) {
	struct metric_groups plan = {0};
	make_plan(&plan, inputs, is_provided(all, inputs));
	for (const struct spec_list *part = plan.groups; part < plan.groups + plan.n_groups; part++) {
		size_t first_request;
		const struct spec_list *group = find_group(all, part, &first_request);
		for (size_t i = 0; group && i < part->n_specs; i++)
			requests[find_spec(inputs, part->specs[i])] = first_request + find_spec(group, part->specs[i]);
	}
	metric_groups_clear(&plan);
}

void metric_groups_append(const struct metric_groups *all, char **spec) {
	for (size_t i = 0; i < all->n_groups; i++) {
		const struct spec_list *group = &all->groups[i];
		for (size_t member = 0, last = group->n_specs - 1; member <= last; member++)
			append_text(spec, ",", "%s%s%s", last && !member ? "{" : "", group->specs[member],
			            last && member == last ? "}" : "");
	}
}

void metric_groups_clear(struct metric_groups *all) {
	for (size_t i = 0; i < all->n_groups; i++)
		free(all->groups[i].specs);
	free(all->groups);
	*all = (struct metric_groups){0};
}
