/* What a performance counter back end offers: all that the engine knows of the hardware and the kernel. */
#pragma once

#include "pcbe/events/catalog.h"
#include "pcbe/pmu.h"
#include "proto/tally.h"

/* An assignment of encodings to the PICs of one PMU on one CPU. */
struct frame {
	struct frame_entry {
		const struct encoding *encoding; /* NULL: not used, or the second PIC of a pair */
		unsigned extra;                  /* the extra register, if the encoding needs one */
	} pics[PIC_LIMIT];
};

/* What the kernel is to count natively: a thread wherever it runs, a CPU, or a cgroup on a CPU. */
struct native_target {
	pid_t tid;            /* -1 for a CPU */
	int cpu;              /* -1 for a thread */
	const int *cgroup_fd; /* the directory of the cgroup; NULL for none */
	bool follow_threads;
	bool follow_processes;
	bool on_exec;
	bool direct;              /* the thread may read the PICs itself, which on arm64 must be asked for */
	uint64_t overflow_period; /* of the group's first member; 0 for no notice */
	int overflow_signal;
};

/* A group of counters that the kernel places, rotates and virtualizes. */
struct native_group {
	int leader_fd; /* the first member's, but slots leads its shares, whether or not it is a member */
	size_t n_members;
	int fds[];
};

/*
 * A PMU is either programmed, and has the first four operations, or native, and has the rest.
 *
 * The operations of a programmed PMU may block. Calls for one PMU and CPU never overlap; all others may, from any
 * thread. The operations of a native PMU are called from the event loop.
 */
struct pcbe_ops {
	const char *name;

	/* The PICs and extra registers that nobody else has enabled. Our own count as free. -ENXIO: offline. */
	int (*find_free)(const struct pmu *pmu, unsigned cpu, uint64_t *pics, unsigned *extras, struct refusal *refusal);
	/* Makes our PICs count `frame`, and stops those that it leaves out: an empty frame stops all. A PIC whose entry
	 * is unchanged counts on undisturbed; the others start from any value. The frame is not kept. On failure all
	 * our PICs are stopped, and the code is RESOURCE_UNAVAIL if someone else has taken one that the frame needs. */
	int (*program)(const struct pmu *pmu, unsigned cpu, const struct frame *frame, struct refusal *refusal);
	/* One device access. The value wraps at pmu_pic_width(). */
	int (*read_pic)(const struct pmu *pmu, unsigned cpu, unsigned pic, uint64_t *value);
	/* Which of our PICs no longer count as programmed: those found so before, and those `among` these now. The next
	 * program() sets them up afresh if they are free. */
	int (*find_lost)(const struct pmu *pmu, unsigned cpu, uint64_t among, uint64_t *pics);

	/* Opens a group, disabled. A refusal's request is the index of the member at fault. -ESRCH: the thread is gone. */
	int (*open_group)(const struct encoding *members, size_t n_members, const struct native_target *target,
	                  struct native_group **out, struct refusal *refusal);
	int (*read_group)(const struct native_group *group, struct perf_group_values *values);
	int (*enable_group)(const struct native_group *group, bool enabled);
	/* Enables a new group until its first overflow notice. */
	int (*arm_group)(const struct native_group *group);
	void (*close_group)(struct native_group *group);
};

enum pcbe_choice {
	PCBE_AUTO,
	PCBE_PERF,
	PCBE_MSR,
};

struct pcbe_config {
	enum pcbe_choice choice;
	const char *device_root;
	const char *state_dir; /* created when first needed */
	const char *event_tables;
	bool defers_tables; /* as in catalog_config */
};

/* The machine's counters. After pcbe_open(), only the catalogue changes it: the PMUs, and the notes on tables. */
struct pcbe {
	const char *backend;  /* of the core PMU: "perf" or "msr" */
	char processor[64];   /* as in a pmu-events mapfile.csv */
	struct cpu_list cpus; /* those that can be a target, whether or not they are online now */
	struct pmu_list pmus;
	struct catalog *catalog;
	struct pcbe_note *notes;
	size_t n_notes;
	struct msr_backend *msr;
};
