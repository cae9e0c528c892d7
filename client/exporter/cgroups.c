#include "client/exporter/cgroups.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/exporter/cpus.h"
#include "client/exporter/log.h"

#define ROOT_CGROUP_ID 1

/* How long past `keep-removed` final totals wait for a scrape. */
#define UNSEEN_KEEP_NS (300 * NS_PER_S)

void cgroups_init(struct cgroups *cgroups) {
	*cgroups = (struct cgroups){.root_fd = -1};
	lives_init(&cgroups->lives, &cgroups->table.selection);
}

static void write_totals(struct cgroups *cgroups) {
	if (cgroups->settings && cgroups->settings->totals)
		totals_write(&cgroups->totals, &cgroups->lives, cgroups->settings->totals);
}

void cgroups_unbind(struct cgroups *cgroups) {
	table_unbind(&cgroups->table);
	lives_interrupt(&cgroups->lives);
	write_totals(cgroups);
}

void cgroups_finish(struct cgroups *cgroups) {
	lives_filter(&cgroups->lives, NULL);
	totals_finish(&cgroups->totals);
	table_finish(&cgroups->table);
	scan_finish(&cgroups->scan);
	close_fd(&cgroups->root_fd);
}

static bool is_wanted(void *patterns, const struct target *target) {
	return patterns_match(patterns, target->key);
}

int cgroups_open_root(struct cgroups *cgroups, struct refusal *refusal) {
	if (cgroups->root_fd < 0)
		cgroups->root_fd = scan_open_root(refusal);
	return cgroups->root_fd < 0 ? cgroups->root_fd : 0;
}

void cgroups_configure(struct cgroups *cgroups, const struct settings *settings) {
	const struct patterns *patterns = &settings->patterns;
	cgroups->settings = settings;
	table_filter(&cgroups->table, is_wanted, (void *)patterns);
	lives_filter(&cgroups->lives, settings->totals ? patterns : NULL);
	lives_watch(&cgroups->lives);
	scan_finish(&cgroups->scan);
	cgroups->n_uncounted = cgroups->n_busy = 0;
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

static int bind_table(struct cgroups *cgroups, struct cpcd_client *client) {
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
		log_line(LOG_NOTICE, "binding each cgroup by itself, which costs more and misses the start of a new one: %s",
		         reason);
	cgroups->one_by_one = true;
	return table_bind(&cgroups->table, client, bind_root, CPCD_BIND_DRY_RUN);
}

int cgroups_bind(struct cgroups *cgroups, struct cpcd_client *client) {
	int r = cgroups->table.selection.wanted ? bind_table(cgroups, client) : 0;
	cgroups->table.is_bound = r == 0;
	lives_watch(&cgroups->lives);
	return r;
}

bool cgroups_can_grow(const struct cgroups *cgroups, struct cpcd_client *client) {
	return selection_can_grow(&cgroups->table.selection, client, cgroups->one_by_one ? bind_root : bind_all_cpus);
}

static struct target *add_target(struct table *table, const char *path) {
	struct text text = {0};
	text_add_cgroup(&text, path, false);
	char *names = text_take(&text);
	struct target *target = names ? table_add(table, path, path) : NULL;
	if (!target) {
		free(names);
		return NULL;
	}
	struct cgroup_name name = cgroup_name_of(path);
	target->names = names;
	target->is_tenant = cgroup_name_is_tenant(&name);
	return target;
}

static int follow_tree(struct cgroups *cgroups) {
	struct table *table = &cgroups->table;
	struct scan scan = {0};
	int r = scan_cgroups(&scan, cgroups->root_fd, &cgroups->settings->patterns);
	if (r < 0) {
		scan_finish(&scan);
		return r;
	}
	if (!cgroups->scan.n_matches)
		scan_report_misses(&scan, &cgroups->settings->patterns);
	scan_finish(&cgroups->scan);
	cgroups->scan = scan;
	size_t n_living = 0;
	for (size_t i = 0; i < table->n_targets; i++) {
		struct target *target = table->targets[i];
		if (scan_find(&scan, target->key))
			n_living++;
		else if (!target->removed_ns)
			target->removed_ns = monotonic_ns();
	}
	for (const struct scanned_cgroup *cgroup = scan.cgroups; cgroup < scan.cgroups + scan.n_cgroups; cgroup++) {
		struct target *target = table_find(table, cgroup->path);
		if (!target && n_living++ >= table->room) {
			table->n_dropped++;
			continue;
		}
		if (!target && !(target = add_target(table, cgroup->path)))
			return -ENOMEM;
		target->removed_ns = target->final_page = 0;
		target->uncounted = false;
		target->replaced = target->cgroup_id != cgroup->id;
		target->cgroup_id = cgroup->id;
	}
	return 0;
}

struct charge {
	struct cgroups *cgroups;
	const struct cpcd_buf *row;
};

/* A cgroup that came and went between two scans is known from the rows alone. */
static int charge_match(void *context, const char *path) {
	const struct charge *charge = context;
	struct cgroups *cgroups = charge->cgroups;
	struct target *target = table_find(&cgroups->table, path);
	if (!target && !scan_find(&cgroups->scan, path)) {
		if (!(target = add_target(&cgroups->table, path)))
			return -ENOMEM;
		target->removed_ns = monotonic_ns();
	}
	if (target) {
		table_charge(&cgroups->table, target, charge->row);
		target->final_page = 0;
	}
	return cgroups->settings->totals ? lives_charge(&cgroups->lives, path, charge->row) : 0;
}

/* A loss in the rest may be a row that is missing, and so could be any cgroup's that was there. */
static void doubt_all_if_lost(struct cgroups *cgroups, const struct cpcd_buf *rest) {
	struct table *table = &cgroups->table;
	const char *cause = NULL;
	for (size_t index = 0; !cause && index < cpcd_set_size(table->selection.set); index++)
		cause = cpcd_buf_cause(rest, index);
	for (size_t i = 0; cause && i < table->n_targets; i++)
		if (!table->targets[i]->final_page)
			table->targets[i]->cause = cause;
	if (cause)
		lives_doubt(&cgroups->lives, cause);
}

static int compare_removals(const void *a, const void *b) {
	uint64_t left = row_removed_ns(*(const struct cpcd_buf *const *)a);
	uint64_t right = row_removed_ns(*(const struct cpcd_buf *const *)b);
	return (left > right) - (left < right);
}

/* A row holds only the tasks that are directly in its cgroup, while a total includes the descendants. */
static int charge_rows(struct cgroups *cgroups, const struct cpcd_buf **rest) {
	size_t n_rows = cpcd_buf_rows(cgroups->table.buf);
	const struct cpcd_buf **rows = calloc(n_rows + 1, sizeof(*rows));
	if (!rows)
		return -ENOMEM;
	for (size_t i = 0; i < n_rows; i++)
		rows[i] = cpcd_buf_row(cgroups->table.buf, i);
	qsort(rows, n_rows, sizeof(*rows), compare_removals);
	int r = 0;
	for (size_t i = 0; r == 0 && i < n_rows; i++) {
		cgroups->n_busy += !cpcd_buf_ended(rows[i]);
		if (cpcd_row_is_rest(rows[i]))
			*rest = rows[i];
		else
			r = patterns_visit_matches(&cgroups->settings->patterns, cpcd_row_name(rows[i]), charge_match,
			                           &(struct charge){cgroups, rows[i]});
	}
	free(rows);
	return r;
}

static int follow_lives(struct cgroups *cgroups) {
	return cgroups->settings->totals ? lives_follow_scan(&cgroups->lives, &cgroups->scan, cgroups->root_fd) : 0;
}

static int sample_breakdown(struct cgroups *cgroups) {
	/* Sampling comes first, so that the scan finds every living cgroup that has a row. */
	int r = table_sample(&cgroups->table, cgroups->table.binding);
	if (r < 0)
		return r;
	const struct cpcd_buf *rest = NULL;
	int scanned = follow_tree(cgroups);
	if ((r = charge_rows(cgroups, &rest)) < 0 || (r = scanned) < 0 || (r = follow_lives(cgroups)) < 0)
		return r;
	if (rest)
		doubt_all_if_lost(cgroups, rest);
	return 0;
}

static int sample_own_binding(struct cgroups *cgroups, struct target *target) {
	struct table *table = &cgroups->table;
	struct cpcd_buf *latest = table->buf, *interval = target->previous;
	int r = table_sample(table, target->binding);
	if (r < 0 || (r = cpcd_buf_sub(interval, latest, target->previous)) < 0)
		return r;
	table_charge(table, target, interval);
	struct life *life = lives_find_open(&cgroups->lives, target->key);
	if (life)
		life_add(&cgroups->lives, life, interval);
	if (life && cpcd_buf_ended(latest) == CPCD_ENDED_WITHDRAWN)
		life->cause = "restart";
	else if (life && (cpcd_buf_ended(latest) || target->replaced))
		life->end_ns = monotonic_ns();
	target->previous = latest;
	table->buf = interval;
	if (cpcd_buf_ended(latest) || target->replaced)
		target_unbind(target);
	return 0;
}

static int make_own_binding(struct cgroups *cgroups, struct target *target, struct cpcd_client *client) {
	const struct cpcd_set *set = cgroups->table.selection.set;
	int r = cpcd_buf_new(set, &target->previous);
	if (r < 0 || (r = cpcd_bind_cgroup(client, set, target->key, 0, &target->binding)) < 0) {
		target_unbind(target);
		return r;
	}
	struct life *life = lives_find_open(&cgroups->lives, target->key);
	if (life && !life->cause) {
		life->has_start = cgroup_is_unused(cgroups->root_fd, target->key);
		life->start_ns = monotonic_ns();
	}
	return 0;
}

static int bind_new_cgroups(struct cgroups *cgroups, struct cpcd_client *client) {
	struct table *table = &cgroups->table;
	bool was_complete = !cgroups->n_uncounted, is_full = false;
	cgroups->n_uncounted = 0;
	for (size_t i = 0; i < table->n_targets; i++) {
		struct target *target = table->targets[i];
		if (target->binding || target->removed_ns)
			continue;
		int bound = is_full ? -EDQUOT : make_own_binding(cgroups, target, client);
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
	return 0;
}

static int sample_one_by_one(struct cgroups *cgroups, struct cpcd_client *client) {
	struct table *table = &cgroups->table;
	int r = follow_tree(cgroups);
	for (size_t i = 0; r == 0 && i < table->n_targets; i++) {
		cgroups->n_busy += table->targets[i]->binding != NULL;
		r = table->targets[i]->binding ? sample_own_binding(cgroups, table->targets[i]) : 0;
	}
	/* Here no cgroup is counted before it is found. */
	lives_watch(&cgroups->lives);
	if (r < 0 || (r = follow_lives(cgroups)) < 0 || (r = bind_new_cgroups(cgroups, client)) < 0)
		return r;
	for (size_t i = 0; i < cgroups->scan.n_cgroups; i++) {
		const struct target *target = table_find(table, cgroups->scan.cgroups[i].path);
		struct life *life = lives_find_open(&cgroups->lives, cgroups->scan.cgroups[i].path);
		if (life && (!target || !target->binding))
			life->cause = "no-counter";
	}
	return 0;
}

struct expiry {
	const struct cgroups *cgroups;
	uint64_t now_ns;
	size_t n_living, n_removed; /* for which there is still room */
	size_t n_unseen;
};

static bool has_been_seen(const struct cgroups *cgroups, const struct target *target) {
	return target->final_page && target->final_page <= cgroups->seen_page;
}

static bool is_current(void *context, const struct target *target) {
	const struct expiry *expiry = context;
	uint64_t keep_ns = expiry->cgroups->settings->keep_removed_s * NS_PER_S;
	keep_ns += has_been_seen(expiry->cgroups, target) ? 0 : UNSEEN_KEEP_NS;
	return !target->removed_ns || expiry->now_ns < target->removed_ns + keep_ns;
}

static bool takes_room(void *context, const struct target *target) {
	struct expiry *expiry = context;
	size_t *left = target->removed_ns ? &expiry->n_removed : &expiry->n_living;
	if (*left)
		return (*left)--;
	expiry->n_unseen += !has_been_seen(expiry->cgroups, target);
	return false;
}

/* Removed cgroups get the room that the living leave. */
static void make_room(struct cgroups *cgroups) {
	struct table *table = &cgroups->table;
	struct expiry expiry = {cgroups, monotonic_ns(), table->room, table->room, 0};
	table_filter(table, is_current, &expiry);
	for (size_t i = 0; i < table->n_targets; i++)
		expiry.n_removed -= expiry.n_removed && !table->targets[i]->removed_ns;
	table_filter(table, takes_room, &expiry);
	table->n_dropped += expiry.n_unseen;
}

int cgroups_sample(struct cgroups *cgroups, struct cpcd_client *client) {
	if (!cgroups->table.selection.set)
		return 0;
	cgroups->n_busy = 0;
	lives_begin_sample(&cgroups->lives);
	int r = cgroups->one_by_one ? sample_one_by_one(cgroups, client) : sample_breakdown(cgroups);
	make_room(cgroups);
	if (r == 0)
		write_totals(cgroups);
	return r;
}

/* Of two that nest, a sum keeps the outer one if that is a tenant or lies in one, and else the inner one. */
static void mark_overlaps(const struct table *table, struct target *target) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s", target->key);
	while (path[1]) {
		char *slash = strrchr(path, '/');
		slash[slash == path] = '\0';
		struct target *outer = table_find(table, path);
		if (outer && !outer->uncounted)
			(outer->is_tenant ? target : outer)->overlaps = true;
	}
}

void cgroups_prepare_page(struct cgroups *cgroups, uint64_t page) {
	const struct table *table = &cgroups->table;
	/* An ancestor comes before its descendants. */
	for (size_t i = 0; i < table->n_targets; i++) {
		struct target *target = table->targets[i];
		if (!target->first_page) {
			target->first_page = page;
			target->is_held = true;
		}
		target->is_held &= target->first_page > cgroups->seen_page;
		if (target->removed_ns && !target->is_held && !target->final_page)
			target->final_page = page;
		target->overlaps = false;
		if (!target->uncounted)
			mark_overlaps(table, target);
	}
}
