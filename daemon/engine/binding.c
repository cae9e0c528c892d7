#include "daemon/engine/binding.h"

struct binding *binding_new(struct engine *engine, size_t n_requests) {
	struct binding *binding = calloc(1, sizeof(*binding));
	if (!binding)
		return NULL;
	binding->engine = engine;
	binding->target.task.dir_fd = binding->target.cgroup.dir_fd = -1;
	binding->requests = calloc(n_requests, sizeof(*binding->requests));
	binding->n_requests = binding->requests ? n_requests : 0;
	if (!binding->requests || sample_init(&binding->sample, n_requests) < 0 ||
	    sample_init(&binding->fresh, n_requests) < 0) {
		binding_free(binding);
		return NULL;
	}
	return binding;
}

void binding_drop_groups(struct binding *binding) {
	for (size_t i = 0; i < binding->n_groups; i++) {
		free(binding->groups[i].members);
		free(binding->groups[i].requests);
		free(binding->groups[i].events);
	}
	free(binding->groups);
	binding->groups = NULL;
	binding->n_groups = 0;
}

void binding_free(struct binding *binding) {
	if (!binding)
		return;
	binding_drop_groups(binding);
	for (size_t i = 0; i < binding->n_requests; i++)
		resolution_clear(&binding->requests[i].resolution);
	task_close(&binding->target.task);
	cgroup_close(&binding->target.cgroup);
	sample_clear(&binding->sample);
	sample_clear(&binding->fresh);
	free(binding->row_rates);
	free(binding->requests);
	free(binding);
}
