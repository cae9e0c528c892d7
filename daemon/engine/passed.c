#include "daemon/engine/passed.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "daemon/engine/subset.h"
#include "pcbe/perf/counter.h"
#include "pcbe/perf/perf.h"

struct passed {
	struct subset subset;
	int fd;
	/* An epoll set that is never waited on. It lists the counter for as long as that is open, without keeping it so. */
	int witness_fd;
};

static struct passed *passed_of(const struct binding *binding) {
	return CONTAINER_OF(binding->subsets[0], struct passed, subset);
}

static void close_charged(const struct binding *binding, int *fd) {
	if (*fd >= 0)
		binding->charged_user->refund_descriptors(binding->charged_user, 1);
	close_fd(fd);
}

/* It says only whether the arbiter makes room for the counter. */
static int set_passed_enabled(struct subset *subset UNUSED, bool enabled UNUSED, struct refusal *refusal UNUSED) {
	return 0;
}

static int sample_passed(struct subset *subset UNUSED, struct sample *sample UNUSED, struct refusal *refusal) {
	return refuse(refusal, NOT_SUPPORTED, "cpcd does not read a counter that it has passed on; read its descriptor");
}

static void close_passed(struct subset *subset) {
	struct passed *self = CONTAINER_OF(subset, struct passed, subset);
	subset->binding->engine->n_native_counters -= self->witness_fd >= 0;
	close_charged(subset->binding, &self->fd);
	close_charged(subset->binding, &self->witness_fd);
}

static const struct subset_ops passed_subset_ops = {
	.size = sizeof(struct passed),
	.set_enabled = set_passed_enabled,
	.sample = sample_passed,
	.close = close_passed,
};

bool binding_is_passed(const struct binding *binding) {
	return binding->n_subsets && binding->subsets[0]->ops == &passed_subset_ops;
}

int passed_prepare(struct binding *binding, const struct encoding *fellows, size_t n_fellows, struct refusal *refusal) {
	struct passed *self = malloc(sizeof(*self));
	if (!self)
		return refuse_no_memory(refusal);
	*self = (struct passed){.subset = {.ops = &passed_subset_ops, .binding = binding}, .fd = -1, .witness_fd = -1};
	binding->subsets[binding->n_subsets++] = &self->subset;
	struct group *group = ARRAY_APPEND(binding->groups, binding->n_groups);
	if (!group || !(group->members = calloc(n_fellows + 1, sizeof(*fellows)))) {
		binding->n_groups = 0;
		return refuse_no_memory(refusal);
	}
	group->members[0] = binding->requests[0].resolution.encodings[0];
	memcpy(group->members + 1, fellows, n_fellows * sizeof(*fellows));
	group->n_members = n_fellows + 1;
	group->lead = group->members;
	return 0;
}

/* These errors are about the daemon, and would mislead a program that took them for its own. */
static bool is_daemons_own(int error) {
	return error == -EACCES || error == -EPERM || error == -EMFILE || error == -ENFILE || error == -ENOSYS;
}

static int watch(int fd) {
	int witness_fd = epoll_create1(EPOLL_CLOEXEC);
	if (witness_fd >= 0 && epoll_ctl(witness_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){0}) < 0)
		close_fd(&witness_fd);
	return witness_fd;
}

int passed_open(struct binding *binding, const Cpcd__Counter *counter, int cpu, const struct binding *leader,
                int *error, struct refusal *refusal) {
	struct passed *self = passed_of(binding);
	struct charged_user *charged_user = binding->charged_user;
	int r = charged_user->charge_descriptors(charged_user, 2, refusal);
	if (r < 0)
		return r;
	pid_t tid = target_is_task(&binding->target) ? binding->target.task.tid : -1;
	int fd = perf_counter_open(counter, binding->groups[0].lead, tid, cpu, leader ? passed_fd(leader) : -1);
	*error = fd < 0 ? -fd : 0;
	if (fd >= 0 && (self->witness_fd = watch(fd)) >= 0) {
		self->fd = fd;
		binding->engine->n_native_counters++;
		return 0;
	}
	charged_user->refund_descriptors(charged_user, 2);
	if (fd < 0)
		return is_daemons_own(fd) ? perf_refuse(refusal, fd) : 0;
	close(fd);
	return perf_refuse(refusal, -EMFILE);
}

int passed_fd(const struct binding *binding) {
	return passed_of(binding)->fd;
}

void passed_let_go(struct binding *binding) {
	close_charged(binding, &passed_of(binding)->fd);
}

bool passed_is_held(const struct binding *binding) {
	int witness_fd = passed_of(binding)->witness_fd;
	char path[48], text[512];
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", witness_fd);
	return witness_fd >= 0 && (read_text_at(AT_FDCWD, path, text, sizeof(text)) < 0 || strstr(text, "\ntfd:"));
}
