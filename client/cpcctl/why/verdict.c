#include "client/cpcctl/why/verdict.h"

#include <string.h>

#include "client/cpcctl/output/text.h"
#include "proto/util/must.h"

/* A fault or a switch costs the kernel some microseconds, so where they come this often they explain its time. */
#define COSTLY_PERIOD_S 10e-6

struct facts {
	const struct time_watch *watch;
	char *const *command;
	const struct tree *time, *pipeline;
	struct verdict verdict;
};

static const struct {
	const char *node, *meaning, *metrics;
} meanings[] = {
	{"retiring", "the core mostly does useful work, so to be faster it must do less, or use wider instructions",
     "flops,branch"},
	{"heavy-operations", "the core mostly does useful work, much of it in complex or microcoded instructions",
     "flops,branch"},
	{"bad-speculation", "the core's largest loss is work that it throws away after a wrong guess", "branch"},
	{"branch-mispredicts", "the core's largest loss is work that it throws away after mispredicted branches", "branch"},
	{"machine-clears", "the core's largest loss is restarts of its pipeline, as after a race on a cache line",
     "branch,cache"},
	{"frontend-bound", "the core's largest loss is waiting for instructions, as with large or scattered code",
     "cache,tlb,branch"},
	{"fetch-bandwidth", "the core's largest loss is that it decodes instructions too slowly", "branch,cache"},
	{"backend-bound", "the core's largest loss is waiting for data or for its execution units", "cache,tlb,memory"},
	{"memory-bound", "the core's largest loss is waiting for data from the caches or memory", "cache,tlb,memory"},
	{"core-bound",
     "the core's largest loss is waiting for its execution units, as with divisions or long chains of dependent "
     "instructions",
     "flops"},
	{"smt-contention", "the core's largest loss is slots that go to its other hardware thread", "topdown"},
};

static void append_target(struct facts *facts) {
	const struct target *target = facts->watch->target;
	char **next = &facts->verdict.next;
	if (target->kind == TARGET_CPUS)
		append_text(next, " ", "-a");
	for (size_t i = 0; i < target->n_tasks; i++)
		append_text(next, i ? "," : " -p ", "%d", target->tasks[i]);
	if (target->kind == TARGET_CGROUPS) {
		append_text(next, " ", "-G");
		append_shell_word(next, target->cgroups[0]);
	}
	if (target->kind == TARGET_COMMAND)
		append_text(next, " ", "--");
	for (size_t i = 0; target->kind == TARGET_COMMAND && facts->command[i]; i++)
		append_shell_word(next, facts->command[i]);
}

/* `next` gets the target, in the options of `stat`, unless it is `complete`. */
static void say(struct facts *facts, const char *sentence, const char *next, bool complete) {
	append_text(&facts->verdict.sentence, "", "%s.", sentence);
	append_text(&facts->verdict.next, "", "%s", next);
	if (!complete)
		append_target(facts);
}

static bool is_of_tasks(const struct facts *facts) {
	return facts->watch->target->kind == TARGET_COMMAND || facts->watch->target->kind == TARGET_PROCESSES;
}

static void explain_not_running(struct facts *facts, double share) {
	double half_s = share * tree_figure(facts->time, "elapsed") / 2;
	if (facts->watch->target->kind == TARGET_CPUS) {
		say(facts, "the CPUs are idle, so the machine as a whole is not short of them", "cpcctl top", true);
	} else if (tree_figure(facts->time, "throttled") >= half_s) {
		say(facts, "it is not running, because it has used up its CPU quota", "head", true);
		char *path = NULL;
		append_text(&path, "", "%s/cpu.max", facts->watch->cgroup);
		append_shell_word(&facts->verdict.next, path);
		free(path);
	} else if (facts->watch->held_up_ns / 1e9 >= half_s) {
		say(facts, "it is not running, because it waits for a CPU that others use", "cpcctl top", true);
	} else if (!facts->watch->saw_most && share < 0.95) {
		say(facts, "it is not running; its tasks are too brief to tell whether they sleep or wait for a CPU",
		    "cpcctl why -a", true);
	} else {
		say(facts,
		    "it is not running: it waits, as for input, a disk, a lock or a timer, and faster code would not help",
		    is_of_tasks(facts) ? "strace -f -c -w" : "cpcctl stat --per-thread -e context-switches", false);
	}
}

static void explain_kernel(struct facts *facts) {
	const struct node *modes = facts->time->branches.nodes;
	double kernel_s = tree_figure(facts->time, "cpu-time") * modes[1].share / (modes[0].share + modes[1].share);
	if (tree_figure(facts->time, "page-faults") * COSTLY_PERIOD_S >= kernel_s)
		say(facts, "it is in the kernel, with enough page faults to explain that; reuse memory, or use huge pages",
		    "cpcctl stat -I 100 -e minor-faults,major-faults", false);
	else if (tree_figure(facts->time, "context-switches") * COSTLY_PERIOD_S >= kernel_s)
		say(facts, "it is in the kernel, with enough context switches to explain that; hand work over in larger pieces",
		    "cpcctl stat --per-thread -e context-switches", false);
	else if (facts->watch->cgroup && !facts->watch->saw_most)
		say(facts, "it is in the kernel, and many of its tasks are too brief to be seen; starting them may be the cost",
		    "cpcctl stat -e page-faults,context-switches", false);
	else if (is_of_tasks(facts))
		say(facts, "it is in the kernel, and with few faults or switches that points to system calls", "strace -f -c",
		    false);
	else
		say(facts, "it is in the kernel, and with few faults or switches that points to system calls or interrupts",
		    "cpcctl top", true);
}

/* Gives false for a part that adds nothing to its branch's meaning. */
static bool explain_slots(struct facts *facts, const struct node *node) {
	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++) {
		if (strcmp(meanings[i].node, node->name) != 0)
			continue;
		char next[64];
		snprintf(next, sizeof(next), "cpcctl stat -M %s", meanings[i].metrics);
		append_text(&facts->verdict.sentence, "", "it runs in user mode, where ");
		say(facts, meanings[i].meaning, next, false);
		return true;
	}
	return false;
}

static void explain_user(struct facts *facts) {
	const struct tree *pipeline = facts->pipeline;
	const struct node *branch = level_largest(&pipeline->branches), *part = level_largest(&pipeline->parts);
	if (branch && level_rival(&pipeline->branches)) {
		append_text(&facts->verdict.sentence, "",
		            "it runs in user mode, but the counts cannot tell whether %s or %s is larger", branch->name,
		            level_rival(&pipeline->branches)->name);
		say(facts, "",
		    branch->state == CPCD_STATE_EXACT ? "cpcctl stat --topdown --td-level 2" : "cpcctl stat --topdown", false);
	} else if (branch) {
		if (!part || level_rival(&pipeline->parts) || !explain_slots(facts, part))
			explain_slots(facts, branch);
	} else if (pipeline->n_figures) {
		say(facts,
		    "it runs in user mode; without top-down shares, the figures are the only hints as to what holds it up",
		    "cpcctl stat -M ipc,branch,cache,tlb", false);
	} else {
		say(facts, "it runs in user mode; to see what holds that up takes hardware counters", "cpcctl info", true);
	}
}

struct verdict verdict_on(const struct time_watch *watch, char *const *command, const struct tree *time,
                          const struct tree *pipeline) {
	struct facts facts = {watch, command, time, pipeline, {0}};
	const struct node *largest = level_largest(&time->branches), *rival = level_rival(&time->branches);
	if (!largest || rival) {
		append_text(&facts.verdict.sentence, "", "No verdict: ");
		if (largest)
			append_text(&facts.verdict.sentence, "", "the accounts cannot tell whether %s or %s is larger",
			            largest->name, rival->name);
		say(&facts,
		    !rival                                ? "there is too little to go on"
		    : tree_figure(time, "cpu-time") < 0.1 ? ", after so little work"
		                                          : "",
		    watch->target->kind == TARGET_COMMAND ? "cpcctl stat -r 20" : "cpcctl why --timeout 30000", false);
		return facts.verdict;
	}
	append_text(&facts.verdict.sentence, "", "For %s of the time ", largest->share > 0.5 ? "most" : "the largest part");
	if (strcmp(largest->name, "not-running") == 0)
		explain_not_running(&facts, largest->share);
	else if (strcmp(largest->name, "kernel") == 0)
		explain_kernel(&facts);
	else
		explain_user(&facts);
	return facts.verdict;
}
