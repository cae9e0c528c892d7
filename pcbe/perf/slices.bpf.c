/*
 * Books the shared per-CPU counters to whoever ran, at each context switch.
 *
 * A slice is the time that one task has a CPU, in one cgroup and one program. So it also ends when the task execs or
 * is moved, and when the daemon asks for a flush.
 */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <stdbool.h>

#include "pcbe/perf/slices_abi.h"

/* The kernel keeps bpf_perf_event_read_value() for programs that may be used under the GPL. */
char program_license[] SEC("license") = "Dual MIT/GPL";

#define PF_EXITING 0x4
#define DUMPABLE_MASK 3
#define DUMPABLE_BY_OWNER 1

/* A user's tasks may take up to this many times the room that they leave free. */
#define SHARE_TO_FREE 4

/* The few fields that we read. The loader finds them in the running kernel; ___suffixes are other kernels' layouts. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
	const char *name;
	__u64 id;
};
struct cgroup_root {
	int hierarchy_id;
};
struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};
struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};
struct css_set {
	struct cgroup *dfl_cgrp;
};
typedef struct {
	__u32 val;
} kuid_t;
typedef struct {
	__u32 val;
} kgid_t;
typedef struct {
	__u32 unused;
} kernel_cap_t;
struct cred {
	kuid_t uid, suid, euid, fsuid;
	kgid_t gid, sgid, egid, fsgid;
	kernel_cap_t cap_permitted;
};
struct mm_struct {
	unsigned long flags;
};
typedef struct {
	unsigned long unused;
} mm_flags_t;
struct mm_struct___bitmap {
	mm_flags_t flags;
};
enum task_dumpable {
	TASK_DUMPABLE_OFF
};
struct task_exec_state {
	enum task_dumpable dumpable;
};
struct task_struct {
	unsigned flags;
	int pid, tgid;
	__u64 self_exec_id;
	struct css_set *cgroups;
	const struct cred *real_cred;
	struct mm_struct *mm;
	struct task_exec_state *exec_state;
};
#pragma clang attribute pop

enum boundary {
	AT_SWITCH,
	AFTER_UNSEEN_SWITCH, /* the task has only just come on the CPU */
	WITHIN_TASK,
};

struct cpu_state {
	struct slice_settings settings;
	__u64 task; /* the address of the running slice's */
	struct slice_key key;
	__u64 start_ns;
	__u32 start_flags;
	__u32 pid;
	__u32 uid; /* at the start of the slice; 0 unless tasks are told apart */
	__u32 is_busy;
	__u32 losses;
	struct bpf_perf_event_value start[SLICE_COUNTERS];
	struct slice_totals zero;
	struct slice_cgroup_news news;
};

struct move {
	__u64 cgroup;
	__u64 time_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct cpu_state));
} states SEC(".maps");

/* By CPU, then counter. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps");

/* CPUs book to one while the daemon empties the other. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, struct slice_key);
	__type(value, struct slice_totals);
} totals_0 SEC(".maps"), totals_1 SEC(".maps");

/* By epoch. The daemon fills them anew when it has emptied the table. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32);
	__type(value, struct slice_shares);
} shares SEC(".maps");

/* By process: its latest move. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, struct move);
} moves SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} news SEC(".maps");

static __always_inline struct cpu_state *this_cpu(void) {
	return bpf_map_lookup_elem(&states, &(__u32){0});
}

static __always_inline bool is_dumpable(struct task_struct *task) {
	if (bpf_core_field_exists(task->exec_state))
		return BPF_CORE_READ(task, exec_state, dumpable) == DUMPABLE_BY_OWNER;
	struct mm_struct *mm = task->mm;
	unsigned long flags = DUMPABLE_BY_OWNER; /* a task that is exiting no longer says */
	if (mm && bpf_core_field_exists(mm->flags))
		bpf_core_read(&flags, sizeof(flags), &mm->flags);
	else if (mm)
		bpf_core_read(&flags, sizeof(flags), &((struct mm_struct___bitmap *)mm)->flags);
	return (flags & DUMPABLE_MASK) == DUMPABLE_BY_OWNER;
}

static __always_inline __u32 privilege_of(struct task_struct *task) {
	const struct cred *cred = task->real_cred;
	__u64 caps = 1;
	bpf_core_read(&caps, sizeof(caps), &cred->cap_permitted);
	__u32 uid = cred->uid.val, gid = cred->gid.val;
	__u32 mixed = (uid ^ cred->euid.val) | (uid ^ cred->suid.val) | (uid ^ cred->fsuid.val) | (gid ^ cred->egid.val) |
	              (gid ^ cred->sgid.val) | (gid ^ cred->fsgid.val);
	return (mixed || !is_dumpable(task) ? SLICE_PRIVILEGED : 0) | (caps ? SLICE_CAPABLE : 0);
}

static __always_inline struct slice_totals *look_up(const struct cpu_state *state, const struct slice_key *key) {
	return state->settings.epoch ? bpf_map_lookup_elem(&totals_1, key) : bpf_map_lookup_elem(&totals_0, key);
}

static __always_inline struct slice_totals *add_entry(const struct cpu_state *state, const struct slice_key *key) {
	if (state->settings.epoch)
		bpf_map_update_elem(&totals_1, key, &state->zero, BPF_NOEXIST);
	else
		bpf_map_update_elem(&totals_0, key, &state->zero, BPF_NOEXIST);
	return look_up(state, key);
}

static __always_inline bool take_share(const struct cpu_state *state, __u32 uid) {
	struct slice_shares *room = bpf_map_lookup_elem(&shares, &(__u32){(__u32)state->settings.epoch});
	if (!room || room->n_taken[uid % SLICE_USERS] >= SHARE_TO_FREE * room->n_free)
		return false;
	__sync_fetch_and_add(&room->n_taken[uid % SLICE_USERS], 1);
	__sync_fetch_and_add(&room->n_free, -1);
	return true;
}

/* A task that gets no entry is booked to its cgroup, and the key is changed to say so. */
static __always_inline struct slice_totals *find_totals(struct cpu_state *state, struct slice_key *key, __u32 start_uid,
                                                        __u32 end_uid) {
	struct slice_totals *totals = look_up(state, key);
	if (!totals && (!key->tid || take_share(state, start_uid)))
		totals = add_entry(state, key);
	if (!totals && key->tid) {
		key->tid = 0;
		key->exec_id = 0;
		if ((totals = look_up(state, key)) || (totals = add_entry(state, key)))
			totals->crowded_users |= SLICE_USER_BIT(start_uid) | SLICE_USER_BIT(end_uid);
	}
	if (!totals)
		state->losses |= FLUSH_LOST_SLICES;
	return totals;
}

static __always_inline void identify(const struct cpu_state *state, struct task_struct *task, struct slice_key *key) {
	__u32 tid = (__u32)task->pid;
	key->cgroup = tid ? task->cgroups->dfl_cgrp->kn->id : 0;
	key->tid = state->settings.by_task ? tid : 0;
	key->exec_id = key->tid ? task->self_exec_id : 0;
	key->cpu = (__u16)bpf_get_smp_processor_id();
	key->block = 0;
}

/* Global, like the next, so that the verifier goes through it once and not once for each counter. Linux 6.1's loses
 * track of the bound on a 32-bit index. */
__attribute__((noinline)) int read_counter(__u64 counter, __u64 elapsed_ns, __u64 is_switch,
                                           struct slice_counter *sum) {
	struct cpu_state *state = this_cpu();
	if (!state || !sum || counter >= SLICE_COUNTERS)
		return 0;
	struct bpf_perf_event_value now, *start = &state->start[counter];
	bool failed =
		bpf_perf_event_read_value(&counters, bpf_get_smp_processor_id() * SLICE_COUNTERS + counter, &now, sizeof(now));
	now.counter += is_switch & state->settings.counts_switches >> counter;
	if (!failed && state->settings.gives_way >> counter & 1) {
		__u64 running_ns = now.running > start->running ? now.running - start->running : 0;
		sum->count += now.counter > start->counter ? now.counter - start->counter : 0;
		sum->enabled_ns += elapsed_ns > running_ns ? elapsed_ns : running_ns + 1;
		sum->running_ns += running_ns;
	} else if (failed || now.enabled <= start->enabled) {
		/* The counter has died with its CPU, or this CPU has none. An idle slice may span all the time offline. */
		sum->enabled_ns += state->key.cgroup ? elapsed_ns : 1;
	} else {
		sum->count += now.counter > start->counter ? now.counter - start->counter : 0;
		sum->enabled_ns += now.enabled - start->enabled;
		sum->running_ns += now.running - start->running;
	}
	*start = now;
	return 0;
}

__attribute__((noinline)) int book_block(__u32 block, __u32 flags, __u64 now_ns, __u64 is_switch) {
	struct cpu_state *state = this_cpu();
	if (!state)
		return 0;
	struct slice_key key = state->key;
	key.block = (__u16)block;
	/* Not the ids that it acts with: inside overlayfs those are the mounter's. */
	const struct cred *cred = bpf_get_current_task_btf()->real_cred;
	__u32 uid = cred->uid.val, gid = cred->gid.val;
	struct slice_totals *totals = find_totals(state, &key, state->uid, uid);
	if (totals)
		totals->flags |= flags;
	if (totals && key.tid) {
		if (uid != state->uid || (totals->latest_ns && (totals->uid != uid || totals->gid != gid)))
			totals->flags |= SLICE_PRIVILEGED;
		totals->latest_ns = now_ns;
		totals->pid = (__u32)(bpf_get_current_pid_tgid() >> 32);
		totals->uid = uid;
		totals->gid = gid;
		bpf_get_current_comm(totals->name, sizeof(totals->name));
	}
	struct slice_counter unbooked = {0};
	for (__u32 i = 0; i < SLICE_BLOCK_SIZE; i++) {
		__u32 counter = block * SLICE_BLOCK_SIZE + i;
		if (state->settings.active >> counter & 1)
			read_counter(counter, now_ns - state->start_ns, is_switch, totals ? &totals->counters[i] : &unbooked);
	}
	return 0;
}

static __always_inline void doubt(struct cpu_state *state, struct slice_key key, __u32 pid, __u32 uid) {
	struct slice_totals *totals = find_totals(state, &key, uid, uid);
	if (!totals)
		return;
	totals->flags |= SLICE_DOUBTED;
	totals->pid = pid;
}

/* The kernel interrupts a running task that is moved, and we end its slice there. If the move was over before that,
 * there was no interrupt, and nothing tells how the slice divides. */
static __always_inline bool missed_move(const struct cpu_state *state, struct task_struct *task, __u64 cgroup) {
	const struct move *move =
		cgroup == state->key.cgroup ? NULL : bpf_map_lookup_elem(&moves, &(__u32){(__u32)task->tgid});
	return move && move->cgroup == cgroup && move->time_ns > state->start_ns;
}

static __always_inline void end_slice(struct cpu_state *state, struct task_struct *task, __u64 now_ns,
                                      enum boundary boundary) {
	struct slice_key actual = {0};
	identify(state, task, &actual);
	__u32 flags = state->start_flags;
	if (state->task != (__u64)task || missed_move(state, task, actual.cgroup)) {
		if (boundary != AFTER_UNSEEN_SWITCH)
			doubt(state, actual, (__u32)task->tgid, task->real_cred->uid.val);
		doubt(state, state->key, state->pid, state->uid);
		state->key = (struct slice_key){.cpu = actual.cpu};
	} else if (actual.tid) {
		flags |= privilege_of(task) | (task->flags & PF_EXITING ? SLICE_EXITED : 0);
	}
	for (__u32 block = 0;
	     block < SLICE_COUNTERS / SLICE_BLOCK_SIZE && state->settings.active >> block * SLICE_BLOCK_SIZE; block++)
		if (state->settings.active >> block * SLICE_BLOCK_SIZE & ((1 << SLICE_BLOCK_SIZE) - 1))
			book_block(block, flags, now_ns, boundary == AT_SWITCH);
}

static __always_inline void start_slice(struct cpu_state *state, struct task_struct *task, __u64 now_ns) {
	identify(state, task, &state->key);
	state->task = (__u64)task;
	state->start_ns = now_ns;
	state->pid = (__u32)task->tgid;
	state->uid = state->key.tid ? task->real_cred->uid.val : 0;
	state->start_flags = state->key.tid ? privilege_of(task) : 0;
}

/* Hooks other than the switch's can be interrupted by a flush, or preempted. */
static __always_inline struct cpu_state *enter(void) {
	struct cpu_state *state = this_cpu();
	if (!state || !state->settings.active || state->is_busy)
		return NULL;
	*(volatile __u32 *)&state->is_busy = true;
	asm volatile("" ::: "memory");
	return state;
}

static __always_inline void next_slice(struct task_struct *from, struct task_struct *to, enum boundary boundary) {
	struct cpu_state *state = enter();
	if (!state)
		return;
	__u64 now_ns = bpf_ktime_get_ns();
	end_slice(state, from, now_ns, boundary);
	start_slice(state, to, now_ns);
	asm volatile("" ::: "memory");
	*(volatile __u32 *)&state->is_busy = false;
}

static __always_inline void follow_move(void) {
	const struct cpu_state *state = this_cpu();
	struct task_struct *task = bpf_get_current_task_btf();
	if (state && state->key.cgroup && state->key.cgroup != bpf_get_current_cgroup_id())
		next_slice(task, task, WITHIN_TASK);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments) {
	next_slice((struct task_struct *)arguments[1], (struct task_struct *)arguments[2], AT_SWITCH);
	return 0;
}

/* Some kernels do not trace every switch. The slice before such a one stays unattributed, but the next need not. */
SEC("raw_tp")
int on_resume(void *arguments) {
	(void)arguments;
	const struct cpu_state *state = this_cpu();
	struct task_struct *task = bpf_get_current_task_btf();
	if (state && state->task != (__u64)task)
		next_slice(task, task, AFTER_UNSEEN_SWITCH);
	return 0;
}

/* Attached to whichever tracepoint this kernel has for a call from another CPU. */
SEC("raw_tp")
int on_cross_call(void *arguments) {
	(void)arguments;
	follow_move();
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_move(__u64 *arguments) {
	struct cgroup *cgroup = (struct cgroup *)arguments[0];
	struct task_struct *task = (struct task_struct *)arguments[2];
	if (cgroup->root->hierarchy_id)
		return 0;
	follow_move();
	struct move move = {cgroup->kn->id, bpf_ktime_get_ns()};
	bpf_map_update_elem(&moves, &(__u32){(__u32)task->tgid}, &move, BPF_ANY);
	return 0;
}

static __always_inline void tell(struct cpu_state *state, void *record, __u64 size, enum flush_flag loss) {
	if (bpf_ringbuf_output(&news, record, size, BPF_RB_NO_WAKEUP))
		state->losses |= loss;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments) {
	struct task_struct *parent = (struct task_struct *)arguments[0], *child = (struct task_struct *)arguments[1];
	struct cpu_state *state = this_cpu();
	struct slice_news record = {NEWS_FORK, (__u32)child->pid, (__u32)parent->pid, child->tgid == parent->tgid};
	if (state && state->settings.by_task)
		tell(state, &record, sizeof(record), FLUSH_LOST_TASK_NEWS);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments) {
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct cpu_state *state = this_cpu();
	if (!state || !state->settings.by_task)
		return 0;
	/* The same test that makes the kernel stop a task's own counters. */
	__u64 kind = is_dumpable(task) ? NEWS_EXEC : NEWS_PRIVILEGED_EXEC;
	struct slice_news record = {kind, (__u32)task->pid, (__u32)arguments[1], task->self_exec_id};
	tell(state, &record, sizeof(record), FLUSH_LOST_TASK_NEWS);
	next_slice(task, task, WITHIN_TASK);
	return 0;
}

/* The kernel holds a lock across these two, so one scratch record is enough. */
static __always_inline int tell_of_cgroup(struct cgroup *cgroup, __u64 kind) {
	struct cpu_state *state = this_cpu();
	if (!state || cgroup->root->hierarchy_id)
		return 0;
	state->news.head =
		(struct slice_news){kind, cgroup->kn->id, cgroup->self.parent->cgroup->kn->id, bpf_ktime_get_ns()};
	bpf_probe_read_kernel_str(state->news.name, sizeof(state->news.name), cgroup->kn->name);
	tell(state, &state->news, sizeof(state->news), FLUSH_LOST_CGROUP_NEWS);
	return 0;
}

SEC("tp_btf/cgroup_mkdir")
int on_mkdir(__u64 *arguments) {
	return tell_of_cgroup((struct cgroup *)arguments[0], NEWS_MKDIR);
}

SEC("tp_btf/cgroup_rmdir")
int on_rmdir(__u64 *arguments) {
	return tell_of_cgroup((struct cgroup *)arguments[0], NEWS_RMDIR);
}

/* Attached to nothing: the daemon runs it on each CPU. */
SEC("raw_tp")
int flush(__u64 *arguments) {
	struct cpu_state *state = this_cpu();
	if (!state || state->is_busy)
		return FLUSH_BUSY;
	state->is_busy = true;
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 now_ns = bpf_ktime_get_ns(), added = arguments[0] & ~state->settings.active;
	if (state->settings.active)
		end_slice(state, task, now_ns, WITHIN_TASK);
	state->settings = (struct slice_settings){arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]};
	for (__u32 counter = 0; counter < SLICE_COUNTERS && added >> counter; counter++)
		if (added >> counter & 1)
			read_counter(counter, 0, false, &(struct slice_counter){0});
	start_slice(state, task, now_ns);
	int losses = (int)state->losses;
	state->losses = 0;
	state->is_busy = false;
	return losses;
}
