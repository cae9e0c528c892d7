#include "client/exporter/lives.h"

#include <search.h>
#include <string.h>

#include "client/libcpcd/buf.h"

/* Longer than the daemon knows the path of a removed cgroup. */
#define REMEMBER_NS (12 * NS_PER_S)

static int compare_paths(const void *a, const void *b) {
	return strcmp(((const struct life *)a)->path, ((const struct life *)b)->path);
}

static struct life **find_newest(const struct lives *lives, const char *path) {
	return tfind(&(struct life){.path = (char *)path}, &lives->newest, compare_paths);
}

static bool is_open(const struct life *life) {
	return life->end_ns == NO_DEADLINE;
}

struct life *lives_find_open(const struct lives *lives, const char *path) {
	struct life **newest = find_newest(lives, path);
	return newest && is_open(*newest) ? *newest : NULL;
}

static struct life *add_life(struct lives *lives, const char *path) {
	struct life *life = calloc(1, sizeof(*life) + lives->selection->n_columns * sizeof(struct tally)), **newest;
	if (!life || !(life->path = strdup(path)) || !(newest = tsearch(life, &lives->newest, compare_paths))) {
		free(life ? life->path : NULL);
		free(life);
		return NULL;
	}
	life->older = *newest == life ? NULL : *newest;
	*newest = life;
	life->watched_ns = lives->watched_ns;
	life->start_ns = max_u64(lives->previous_ns, lives->watched_ns);
	life->end_ns = NO_DEADLINE;
	life->has_start = !lives->is_first_sample;
	TAILQ_INSERT_TAIL(&lives->all, life, link);
	return life;
}

static void remove_life(struct lives *lives, struct life *life) {
	struct life **place = find_newest(lives, life->path);
	if (*place == life && !life->older) {
		tdelete(life, &lives->newest, compare_paths);
	} else {
		while (*place != life)
			place = &(*place)->older;
		*place = life->older;
	}
	TAILQ_REMOVE(&lives->all, life, link);
	free(life->path);
	free(life);
}

void lives_init(struct lives *lives, const struct selection *selection) {
	*lives = (struct lives){.selection = selection};
	TAILQ_INIT(&lives->all);
}

void lives_filter(struct lives *lives, const struct patterns *patterns) {
	for (struct life *life = TAILQ_FIRST(&lives->all), *next; life; life = next) {
		next = TAILQ_NEXT(life, link);
		if (!patterns || (is_open(life) && !patterns_match(patterns, life->path)))
			remove_life(lives, life);
	}
}

void lives_watch(struct lives *lives) {
	lives->watched_ns = monotonic_ns();
	lives->is_first_sample = true;
}

static bool is_final(const struct lives *lives, const struct life *life) {
	return !is_open(life) && life->end_ns + SETTLE_NS <= lives->sampled_ns;
}

void lives_doubt(struct lives *lives, const char *cause) {
	struct life *life;
	TAILQ_FOREACH (life, &lives->all, link)
		life->cause = cause;
}

void lives_interrupt(struct lives *lives) {
	lives_doubt(lives, "restart");
	lives->sampled_ns = monotonic_ns() + SETTLE_NS;
}

void lives_begin_sample(struct lives *lives) {
	lives->previous_ns = lives->is_first_sample ? 0 : lives->sampled_ns;
	lives->sampled_ns = monotonic_ns();
}

void life_add(const struct lives *lives, struct life *life, const struct cpcd_buf *interval) {
	for (size_t c = 0; c < lives->selection->n_columns; c++)
		if (lives->selection->columns[c].index >= 0)
			tally_add(&life->tallies[c], &interval->readings[lives->selection->columns[c].index].tally);
}

uint64_t row_removed_ns(const struct cpcd_buf *row) {
	return row->row.removed_ns ? row->row.removed_ns : NO_DEADLINE;
}

/* A cgroup is removed before its parent. Ids only grow, which places a late row that does not tell of its removal. */
static struct life *find_owner(const struct lives *lives, const char *path, const struct cpcd_buf *row) {
	struct life **newest = find_newest(lives, path), *owner = NULL;
	for (struct life *life = newest ? *newest : NULL; life; life = life->older) {
		if (row_removed_ns(row) > life->end_ns && cpcd_row_id(row) > life->last_id)
			break;
		owner = life;
	}
	return owner;
}

int lives_charge(struct lives *lives, const char *path, const struct cpcd_buf *row) {
	struct life *life = find_owner(lives, path, row);
	if (!life && !(life = add_life(lives, path)))
		return -ENOMEM;
	life_add(lives, life, row);
	life->last_id = max_u64(life->last_id, cpcd_row_id(row));
	if (!is_open(life) || !row->row.removed_ns || strcmp(path, cpcd_row_name(row)) != 0)
		return 0;
	life->id = cpcd_row_id(row);
	life->end_ns = row->row.removed_ns;
	life->has_start = life->was_unused || row->row.made_ns >= life->watched_ns;
	life->start_ns = life->has_start && row->row.made_ns ? row->row.made_ns : min_u64(life->start_ns, life->end_ns);
	return 0;
}

/*
 * A cgroup that the scan lacks may have gone since the sample, and the next one then tells. If that does not, as on a
 * daemon without BPF, the scan's word stands, and a successor's counts may have been mixed with its own.
 */
static int follow_life(struct lives *lives, struct life *life, const struct scanned_cgroup *found) {
	if (found && (!life->id || life->id == found->id)) {
		life->id = found->id;
		life->missed_ns = 0;
		return 0;
	}
	if (!life->missed_ns) {
		life->missed_ns = monotonic_ns();
		return 0;
	}
	life->end_ns = life->missed_ns;
	struct life *successor = found ? add_life(lives, found->path) : NULL;
	if (!successor)
		return found ? -ENOMEM : 0;
	successor->id = found->id;
	successor->start_ns = life->end_ns;
	successor->cause = life->cause ? life->cause : "lost-records";
	life->cause = successor->cause;
	return 0;
}

int lives_follow_scan(struct lives *lives, const struct scan *scan, int root_fd) {
	struct life *life;
	TAILQ_FOREACH (life, &lives->all, link)
		if (is_open(life) && follow_life(lives, life, scan_find(scan, life->path)) < 0)
			return -ENOMEM;
	for (const struct scanned_cgroup *cgroup = scan->cgroups; cgroup < scan->cgroups + scan->n_cgroups; cgroup++) {
		struct life **newest = find_newest(lives, cgroup->path);
		if (newest && (is_open(*newest) || (*newest)->id == cgroup->id))
			continue;
		if (!(life = add_life(lives, cgroup->path)))
			return -ENOMEM;
		life->id = cgroup->id;
		life->was_unused = lives->is_first_sample && cgroup_is_unused(root_fd, cgroup->path);
		life->has_start |= life->was_unused;
	}
	lives->is_first_sample = false;
	return 0;
}

bool lives_are_settling(const struct lives *lives) {
	const struct life *life;
	TAILQ_FOREACH (life, &lives->all, link)
		if (!life->is_reported && (life->missed_ns || !is_open(life)))
			return true;
	return false;
}

void lives_reap(struct lives *lives, void (*report)(void *context, const struct life *life), void *context) {
	for (struct life *life = TAILQ_FIRST(&lives->all), *next; life; life = next) {
		next = TAILQ_NEXT(life, link);
		if (!is_final(lives, life))
			continue;
		if (!life->is_reported)
			report(context, life);
		life->is_reported = true;
		if (life->end_ns + REMEMBER_NS <= lives->sampled_ns)
			remove_life(lives, life);
	}
}
