/* What the BPF program and the daemon exchange. */
#pragma once

#include <linux/types.h>

#define SLICE_COUNTERS 64
#define SLICE_BLOCK_SIZE 8 /* counters to an entry */
#define SLICE_NAME_SIZE 256
#define SLICE_USERS 64 /* uids are told apart modulo this */
#define SLICE_USER_BIT(uid) (1ULL << (uid) % SLICE_USERS)

/* An entry belongs to one CPU, so it needs no lock. */
struct slice_key {
	__u64 cgroup;  /* 0: idle, or unattributed */
	__u64 exec_id; /* this and `tid` are 0 unless tasks are told apart, and there is room for that */
	__u32 tid;
	__u16 cpu;
	__u16 block;
};

enum slice_flag {
	SLICE_PRIVILEGED = 1 << 0, /* the task had mixed ids, or was not dumpable */
	SLICE_CAPABLE = 1 << 1,
	SLICE_EXITED = 1 << 2,
	SLICE_DOUBTED = 1 << 3, /* something that belongs here may have been booked elsewhere, or the reverse */
};

struct slice_counter {
	__u64 count;
	__u64 enabled_ns;
	__u64 running_ns;
};

struct slice_totals {
	__u64 latest_ns;
	__u64 crowded_users; /* those whose tasks are booked here for want of room for entries of their own */
	__u32 pid;
	__u32 uid;
	__u32 gid;
	__u32 flags;
	char name[16];
	struct slice_counter counters[SLICE_BLOCK_SIZE];
};

/* A flush books a CPU's running slice, and then gives the CPU these. */
struct slice_settings {
	__u64 active;          /* bit n: read counter n */
	__u64 counts_switches; /* bit n: the kernel adds to counter n just after the tracepoint of a switch */
	__u64 by_task;
	__u64 epoch;     /* which of the two tables to book to */
	__u64 gives_way; /* bit n: counter n may be paused, and its times then stand still */
};

/* The room for tasks in one table. */
struct slice_shares {
	__s64 n_free;
	__s64 n_taken[SLICE_USERS];
};

/* What a flush gives: the losses on its CPU since the previous one. */
enum flush_flag {
	FLUSH_BUSY = 1 << 0, /* try again */
	FLUSH_LOST_SLICES = 1 << 1,
	FLUSH_LOST_TASK_NEWS = 1 << 2,
	FLUSH_LOST_CGROUP_NEWS = 1 << 3,
	FLUSH_OFFLINE = 1 << 4, /* this and the next are not the program's own */
	FLUSH_FAILED = 1 << 5,
};

enum slice_news_kind {
	NEWS_FORK,
	NEWS_EXEC,
	NEWS_PRIVILEGED_EXEC,
	NEWS_MKDIR,
	NEWS_RMDIR,
};

struct slice_news {
	__u64 kind;
	__u64 id;     /* a thread or a cgroup */
	__u64 parent; /* of an exec: the thread's id before it */
	__u64 detail; /* of a fork: whether it started a thread; of an exec: the new exec id; of a cgroup: the time */
};

struct slice_cgroup_news {
	struct slice_news head;
	char name[SLICE_NAME_SIZE];
};
