/*
 * Each wanted cgroup's readings, from its making to its removal. Unlike a series, a life is of one cgroup: another that
 * takes the same path has its own.
 */
#pragma once

#include <sys/queue.h>

#include "client/exporter/scan.h"
#include "client/exporter/selection.h"
#include "proto/tally.h"

/* A cgroup's last slice can end just after its removal, so a life is final only in a sample that starts this late. */
#define SETTLE_NS (20 * NS_PER_MS)

struct life {
	char *path;
	uint64_t start_ns, end_ns; /* the end is NO_DEADLINE while it lasts */
	const char *cause;         /* of a loss that the tallies do not tell */
	bool has_start;            /* it has been counted from before anything ran in it */

	uint64_t id, last_id; /* its own, or 0 if that is not known yet; the highest of those that were charged to it */
	uint64_t watched_ns;  /* since when a cgroup of its path would have been counted */
	uint64_t missed_ns;   /* when a scan did not find it */
	bool was_unused;      /* when it was first counted */
	bool is_reported;     /* it stays for a while, so that a late slice starts no other life */
	struct life *older;   /* of the same path */
	TAILQ_ENTRY(life) link;
	struct tally tallies[]; /* one for each column */
};

struct lives {
	const struct selection *selection;
	void *newest; /* by path */
	TAILQ_HEAD(, life) all;
	uint64_t watched_ns;
	uint64_t sampled_ns, previous_ns; /* when the latest two samples started */
	bool is_first_sample;             /* since `watched_ns` */
};

void lives_init(struct lives *lives, const struct selection *selection);

/* Forgets, with no report, the cgroups that are not wanted; with NULL, all. */
void lives_filter(struct lives *lives, const struct patterns *patterns);

/* Says that the wanted cgroups are counted from now on; or that they are not any more. */
void lives_watch(struct lives *lives);
void lives_interrupt(struct lives *lives);

/*
 * A sample is these, in this order. Rows must come in the order of their cgroups' removal. A row is charged to the life
 * at `path`, which is its own or an ancestor's.
 */
void lives_begin_sample(struct lives *lives);
int lives_charge(struct lives *lives, const char *path, const struct cpcd_buf *row);
int lives_follow_scan(struct lives *lives, const struct scan *scan, int root_fd);

/* Any of the lives that are not final may have lost counts. */
void lives_doubt(struct lives *lives, const char *cause);

/* For cgroups that have bindings of their own. NULL if there is none. */
struct life *lives_find_open(const struct lives *lives, const char *path);
void life_add(const struct lives *lives, struct life *life, const struct cpcd_buf *interval);

/* Whether a life has ended, but is not final yet. */
bool lives_are_settling(const struct lives *lives);

/* Reports each life that has become final. */
void lives_reap(struct lives *lives, void (*report)(void *context, const struct life *life), void *context);

/* When a row's cgroup was removed, or NO_DEADLINE if it was not or the daemon does not tell. */
uint64_t row_removed_ns(const struct cpcd_buf *row);
