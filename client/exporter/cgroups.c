#include "client/exporter/cgroups.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "client/exporter/cpus.h"
#include "client/exporter/log.h"
#include "client/exporter/scan.h"
#include "proto/util/cgroup_root.h"

#define ROOT_CGROUP_ID 1

int cgroups_watch(struct cgroups *cgroups, char *const *globs, struct refusal *refusal) {
	char root[PATH_MAX];
	int r = find_cgroup_root(root, sizeof(root), refusal);
	if (r < 0)
		return r;
	cgroups->root_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (cgroups->root_fd < 0)
		return refuse(refusal, NO_SUCH_TARGET, "cannot read %s: %s", root, strerror(errno));
	cgroups->globs = globs;
	return 0;
}

void cgroups_finish(struct cgroups *cgroups) {
	table_finish(&cgroups->table);
	if (cgroups->globs)
		close_fd(&cgroups->root_fd);
}

static int bind_root(struct cpcd_client *client, const struct cpcd_set *set, unsigned flags,
                     struct cpcd_binding **out) {
	return cpcd_bind_cgroup(client, set, "/", flags, out);
}

/* In a cgroup namespace, our paths are not those that the daemon's rows bear. */
static bool sees_whole_tree(const struct cgroups *cgroups) {
	struct stat root;
	return fstat(cgroups->root_fd, &root) == 0 && root.st_ino == ROOT_CGROUP_ID;
}

int cgroups_bind(struct cgroups *cgroups, struct cpcd_client *client) {
	if (!cgroups->globs)
		return 0;
	const char *reason = "the exporter sees only a part of the cgroup tree";
	if (sees_whole_tree(cgroups)) {
		int r = table_bind(&cgroups->table, client, bind_all_cpus, CPCD_BIND_BY_CGROUP);
		if (r != -ENOTSUP) {
			cgroups->one_by_one = false;
			return r;
		}
		reason = cpcd_last_error();
	}
	if (!cgroups->one_by_one)
		log_line(LOG_NOTICE, "binding each cgroup by itself, which costs more: %s", reason);
	cgroups->one_by_one = true;
	return table_bind(&cgroups->table, client, bind_root, CPCD_BIND_DRY_RUN);
}

bool cgroups_can_grow(const struct cgroups *cgroups, struct cpcd_client *client) {
	return selection_can_grow(&cgroups->table.selection, client, cgroups->one_by_one ? bind_root : bind_all_cpus);
}

static int follow_tree(struct cgroups *cgroups) {
	struct table *table = &cgroups->table;
	struct scan scan = {0};
	int r = scan_cgroups(&scan, cgroups->root_fd, cgroups->globs);
	for (size_t i = 0; r == 0 && i < table->n_targets; i++)
		table->targets[i]->removed = true;
	for (size_t i = 0; r == 0 && i < scan.n_cgroups; i++) {
		const struct scanned_cgroup *cgroup = &scan.cgroups[i];
		struct target *target = table_find(table, cgroup->path);
		if (!target)
			r = table_add(table, cgroup->path, cgroup->path, &target);
		if (!target)
			continue;
		target->removed = target->uncounted = false;
		target->replaced = target->cgroup_id != cgroup->id;
		target->cgroup_id = cgroup->id;
	}
	table_sort(table);
	scan_finish(&scan);
	return r;
}

/* A row holds only the tasks that are directly in its cgroup, while a series includes the descendants. */
static void charge_with_ancestors(struct table *table, const struct cpcd_buf *row) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s", cpcd_row_name(row));
	while (path[0] == '/') {
		struct target *target = table_find(table, path);
		if (target)
			table_charge(table, target, row);
		char *slash = strrchr(path, '/');
		slash[slash == path && path[1]] = '\0';
	}
}

/* A loss in the rest may be a row that is missing, and so could be any cgroup's. */
static void doubt_all_if_lost(struct table *table, const struct cpcd_buf *rest) {
	for (size_t index = 0; index < cpcd_set_size(table->selection.set); index++) {
		const char *cause = cpcd_buf_cause(rest, index);
		for (size_t i = 0; cause && i < table->n_targets; i++)
			table->targets[i]->cause = cause;
	}
}

static int sample_breakdown(struct cgroups *cgroups) {
	struct table *table = &cgroups->table;
	/* Sampling comes first, so that the scan finds every living cgroup that has a row. */
	int r = table_sample(table, table->binding);
	if (r < 0)
		return r;
	r = follow_tree(cgroups);
	for (size_t i = 0; i < cpcd_buf_rows(table->buf); i++) {
		const struct cpcd_buf *row = cpcd_buf_row(table->buf, i);
		if (cpcd_row_is_rest(row))
			doubt_all_if_lost(table, row);
		else
			charge_with_ancestors(table, row);
	}
	return r;
}

static int sample_own_binding(struct table *table, struct target *target) {
	struct cpcd_buf *latest = table->buf, *interval = target->previous;
	int r = table_sample(table, target->binding);
	if (r < 0 || (r = cpcd_buf_sub(interval, latest, target->previous)) < 0)
		return r;
	table_charge(table, target, interval);
	target->previous = latest;
	table->buf = interval;
	if (cpcd_buf_ended(latest) || target->replaced)
		target_unbind(target);
	return 0;
}

static int make_own_binding(const struct table *table, struct target *target, struct cpcd_client *client) {
	int r = cpcd_buf_new(table->selection.set, &target->previous);
	if (r < 0 || (r = cpcd_bind_cgroup(client, table->selection.set, target->key, 0, &target->binding)) < 0)
		target_unbind(target);
	return r;
}

static int sample_one_by_one(struct cgroups *cgroups, struct cpcd_client *client) {
	struct table *table = &cgroups->table;
	bool was_complete = !cgroups->n_uncounted, is_full = false;
	cgroups->n_uncounted = 0;
	int r = follow_tree(cgroups);
	for (size_t i = 0; r == 0 && i < table->n_targets; i++) {
		struct target *target = table->targets[i];
		if (target->binding && (r = sample_own_binding(table, target)) < 0)
			break;
		if (target->binding || target->removed)
			continue;
		int bound = is_full ? -EDQUOT : make_own_binding(table, target, client);
		target->uncounted = bound < 0;
		if (bound == 0 || bound == -ESRCH)
			continue;
		if (!is_full && !was_refusal())
			return bound;
		if (was_complete && !cgroups->n_uncounted)
			log_line(LOG_ERR, "cannot count cgroup %s: %s", target->key, cpcd_last_error());
		cgroups->n_uncounted++;
		is_full = bound == -EDQUOT || bound == -ENOMEM;
	}
	return r;
}

int cgroups_sample(struct cgroups *cgroups, struct cpcd_client *client) {
	if (!cgroups->table.selection.set)
		return 0;
	return cgroups->one_by_one ? sample_one_by_one(cgroups, client) : sample_breakdown(cgroups);
}
