/* The rows of a breakdown by thread, process or cgroup, as they gather between two samples. */
#pragma once

#include "proto/tally.h"

/* Whose a task was while it was counted, for when /proc no longer says. */
struct task_owner {
	enum {
		OWNER_UNKNOWN,
		OWNER_PLAIN,   /* it had only `uid` and `gid`, and was dumpable */
		OWNER_CAPABLE, /* the same, but with capabilities, if only in a user namespace */
		OWNER_PRIVILEGED,
		OWNER_INHERITED, /* it descends from the target, through no privileged exec */
	} kind;              /* a later one prevails */
	uid_t uid;
	gid_t gid;
};

/* Of a cgroup that has been removed. Each is 0 where it is not known. */
struct lifetime {
	uint64_t made_ns;
	uint64_t removed_ns;
};

struct gathered_row {
	uint64_t id;
	pid_t pid;
	char *name; /* may be NULL; the table's */
	uint64_t named_ns;
	struct task_owner owner;
	bool ended;
	struct lifetime lifetime;
	Cpcd__Cause loss;
	size_t n_portions; /* scratch, like the next, while an interval is apportioned */
	double estimate;
	struct gathered_row *next;
	struct gathered_row *next_in_bucket;
	struct row_store *store;
	struct tally tallies[]; /* not scaled */
};

static inline bool task_owner_has_ids(const struct task_owner *owner) {
	return owner->kind == OWNER_PLAIN || owner->kind == OWNER_CAPABLE;
}

/* Starts zeroed but for the number of requests. It holds only so many rows, for a client that never samples. */
struct row_table {
	size_t n_requests;
	struct row_store *store;
	struct gathered_row *first;
	size_t n_rows;
	Cpcd__Cause loss;       /* why something is in no row that should be */
	uint64_t crowded_users; /* the same, but for the tasks of these users alone, as in slices_abi.h */
};

/* Adds the row if need be. NULL if there is no room. */
struct gathered_row *row_table_get(struct row_table *table, uint64_t id);

/* Moves all of `from` into `table`. */
void row_table_merge(struct row_table *table, struct row_table *from);
void row_table_clear(struct row_table *table);

/* The name with the latest time stands. */
void gathered_row_name(struct gathered_row *row, const char *name, uint64_t time_ns);
void gathered_row_add_owner(struct gathered_row *row, struct task_owner owner);
