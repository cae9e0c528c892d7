/* A set bound to a target. Its owner makes it, fills in what to count, and takes it through the steps of steps.h. */
#pragma once

#include "daemon/engine/charged_user.h"
#include "daemon/engine/engine_state.h"
#include "daemon/engine/sample.h"
#include "daemon/engine/target.h"

enum binding_step {
	STEP_OPEN,     /* gets counters, but counts nothing */
	STEP_FORECAST, /* fills in each request's `coverage` */
	STEP_ENABLE,   /* for a target with on_exec, from its exec */
	STEP_DISABLE,
	STEP_RESTART, /* enables until the next overflow notice */
	STEP_SAMPLE,  /* refreshes `sample` */
	STEP_END,     /* samples for the last time, and closes */
	STEP_CLOSE,   /* never fails */
};

/* What may have kept a request off the PICs, besides other bindings and other programs. */
struct obstacles {
	bool own_groups; /* the binding's own take turns */
	bool watchdog;
	bool device; /* the latest PIC_FAULT_DEVICE says how it has failed */
};

struct bound_request {
	struct resolution resolution;
	uint32_t group; /* 0: none */
	double coverage;
	uint64_t lent_to_rows;      /* by which its total has been raised, so as to hold the estimates of its rows */
	struct obstacles obstacles; /* on a programmed PMU, at the latest sample */
};

/* Requests that are counted at one time, on one PMU. */
struct group {
	const struct encoding *lead; /* the member that says which PMU, and which CPUs */
	struct encoding *members;
	size_t *requests; /* NULL, like the next, in a group that is no binding's */
	const char **events;
	size_t n_members;
	bool same_as_previous; /* the same requests, on another core type or uncore box */
};

struct binding;
typedef void step_done_fn(struct binding *binding, int result, const struct refusal *refusal, void *context);

/* Decides on the rows of a breakdown by thread, process or cgroup. All that is not shown goes into the rest. */
struct row_judge {
	/* Whether to show the row. May name it, and change the ids that it is shown with. */
	bool (*judge)(const void *context, const struct binding *binding, struct gathered_row *row, uint64_t *id,
	              pid_t *pid);
	const void *context;
	bool shows_all; /* or else only what is `uid`'s */
	uid_t uid;
	bool hides_totals; /* there is then no rest, and the totals are of the rows that are shown */
};

static inline bool breakdown_is_by_task(Cpcd__Breakdown breakdown) {
	return breakdown == CPCD__BREAKDOWN__BY_THREAD || breakdown == CPCD__BREAKDOWN__BY_PROCESS;
}

static inline bool breakdown_needs_judge(Cpcd__Breakdown breakdown) {
	return breakdown_is_by_task(breakdown) || breakdown == CPCD__BREAKDOWN__BY_CGROUP;
}

#define SUBSETS_MAX 3

/* Where a step is done. */
enum venue {
	ON_LOOP,
	ON_WORKER,
	IN_LINE, /* on a worker, after the user's other long steps */
};

struct binding {
	/* The owner fills these in before OPEN. */
	uint64_t id;
	struct charged_user *charged_user;
	struct target target;
	Cpcd__Breakdown breakdown;
	struct row_judge row_judge;
	bool direct; /* OPEN clears it if the counters cannot be passed on */
	struct {
		uint64_t period; /* 0: no notice. The owner may change it before RESTART. */
		size_t request;
		int signal;
	} overflow;
	struct bound_request *requests;
	size_t n_requests;

	/* The owner may set this before SAMPLE: a time by which the call had been sent, or 0 if none is known. */
	uint64_t asked_ns;

	/* The owner may read these at any time. */
	bool is_enabled;
	struct sample sample; /* the latest */

	/* The engine's own. */
	struct engine *engine;
	bool uses_bpf; /* its native groups are counted by the collector */
	struct group *groups;
	size_t n_groups;
	struct subset *subsets[SUBSETS_MAX];
	size_t n_subsets;
	struct sample fresh;
	struct row_rates *row_rates;
	struct {
		struct job job;
		enum binding_step step;
		enum venue venue; /* for what does not block, but may be long */
		bool was_long;    /* the previous step, as it turned out */
		bool holds_collector;
		size_t next_subset;
		struct forecast *forecast;
		int result;
		struct refusal refusal;
		step_done_fn *done;
		void *context;
	} run;
	struct {
		struct task_kind *kind; /* NULL unless it is on the tasks' side */
		void (*proceed)(struct binding *binding);
		LIST_ENTRY(binding) task_link, queue_link;
	} turns; /* the arbiter's */
};

/* Whether nothing that it counts is put down to a task or a cgroup. */
static inline bool binding_counts_whole_cpus(const struct binding *binding) {
	return binding->target.kind == TARGET_CPUS && !breakdown_needs_judge(binding->breakdown);
}

/* NULL when out of memory. */
struct binding *binding_new(struct engine *engine, size_t n_requests);

/* It must be closed, or never have been opened. */
void binding_free(struct binding *binding);

/* Likewise. The next OPEN forms its groups anew. */
void binding_drop_groups(struct binding *binding);
