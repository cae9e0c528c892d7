/*
 * libcpcd: count CPU events through the cpcd daemon, without privilege.
 *
 * Connect, parse a set, bind it to a target, and sample it into a buffer. A call that can fail returns 0 or a
 * negative errno, and cpcd_last_error() then says why. The library never exits, prints, or installs a signal handler.
 * Threads may share clients, sets and bindings; a buffer is written by one thread at a time. After fork(), the child's
 * handles give -ECHILD and can only be freed, which does not disturb the parent. After the daemon has stopped, they
 * give -ECONNRESET: connect and bind again. A daemon that is silent for 20 seconds gives -ETIMEDOUT, and then counts as
 * stopped.
 */
#ifndef CPCD_H
#define CPCD_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct cpcd_client;
struct cpcd_set;
struct cpcd_binding;
struct cpcd_buf;
struct cpcd_description;
struct cpcd_pmu;
struct cpcd_event;

/* ---- Connections and errors */

/* A NULL path means $CPCD_SOCKET, or else /run/cpcd/cpcd.sock. */
int cpcd_connect(const char *socket_path, struct cpcd_client **out);

/* Stops the client's bindings, whose handles must still be released. Like every call that frees, it accepts NULL. */
void cpcd_disconnect(struct cpcd_client *client);

/* This thread's last failure: a sentence with the cause and the remedy. */
const char *cpcd_last_error(void);

/* Its Code in cpcd.proto, or 0 if it has none; and the index of the request at fault, or -1. */
int cpcd_last_error_code(void);
int cpcd_last_error_request(void);

/* ---- Sets. A set may be changed only while no other thread uses it. */

enum cpcd_mode {
	CPCD_MODE_DEFAULT = 0, /* in a request: all that the caller may count */
	CPCD_MODE_USER = 1,
	CPCD_MODE_KERNEL = 2,
	CPCD_MODE_ALL = 3
};

/* Parses a spec in perf's syntax, such as "{cycles,instructions},page-faults:u". Names are checked at bind. */
int cpcd_set_new(const char *spec, struct cpcd_set **out);
void cpcd_set_free(struct cpcd_set *set);
size_t cpcd_set_size(const struct cpcd_set *set);

/* A request as it was typed; NULL past the set. */
const char *cpcd_set_request(const struct cpcd_set *set, size_t index);

/*
 * Builds a set request by request. A new request's index is the set's size before the call. `event` is a name or a raw
 * code such as "r1c2". Requests with the same non-zero `group` are counted at the same time.
 */
int cpcd_set_new_empty(struct cpcd_set **out);
int cpcd_set_add(struct cpcd_set *set, const char *event, enum cpcd_mode mode, unsigned group);

/* Gives a request an attribute such as "umask" or "picnum", or a new value for one that it has. */
int cpcd_set_attribute(struct cpcd_set *set, size_t index, const char *name, uint64_t value);

/* The value that a request starts from, 0 by default; see cpcd_buf_value(). */
int cpcd_set_preset(struct cpcd_set *set, size_t index, uint64_t preset);

/*
 * Asks for overflow notice: when this request's value wraps, which a preset of 2^64 - N makes it do after N events, the
 * bound thread gets the signal and the whole set freezes until cpcd_restart() or cpcd_enable(). One request of a set
 * can have notice, and the set can then be bound only to the calling thread, without inheritance. Signal 0 takes it
 * back. The bind gives -ENOTSUP where cpcd_pmu_has_overflow_notice() is 0.
 *
 * The handler may call cpcd_sample(), cpcd_preset(), cpcd_restart(), cpcd_enable(), cpcd_disable() and the calls that
 * read a buffer, since the library holds this signal off while it talks to the daemon. From the handler of any other
 * signal, they give -EDEADLK if it has interrupted such a talk. Keep breakdowns on another client: their samples
 * allocate while they hold it.
 */
int cpcd_set_notify(struct cpcd_set *set, size_t index, int signal_number);

/* ---- Bindings. A binding does not need its set once it is made. */

enum cpcd_bind_flag {
	CPCD_BIND_INHERIT = 1 << 0,   /* also count the threads and processes that the task starts */
	CPCD_BIND_ON_EXEC = 1 << 1,   /* start at the task's next exec */
	CPCD_BIND_DISABLED = 1 << 2,  /* start at cpcd_enable() */
	CPCD_BIND_DRY_RUN = 1 << 3,   /* check and plan only: the binding can be described, but not sampled */
	CPCD_BIND_NO_DIRECT = 1 << 4, /* always sample by request and reply */
	/* At most one breakdown; see cpcd_buf_rows(). That by CPU is for CPUs or a cgroup. */
	CPCD_BIND_BY_CPU = 1 << 8,
	CPCD_BIND_BY_THREAD = 1 << 9,
	CPCD_BIND_BY_PROCESS = 1 << 10,
	CPCD_BIND_BY_CGROUP = 1 << 11
};

int cpcd_bind_this_thread(struct cpcd_client *client, const struct cpcd_set *set, unsigned flags,
                          struct cpcd_binding **out);
int cpcd_bind_thread(struct cpcd_client *client, const struct cpcd_set *set, pid_t tid, unsigned flags,
                     struct cpcd_binding **out);

/* All present and future threads of a process. */
int cpcd_bind_process(struct cpcd_client *client, const struct cpcd_set *set, pid_t pid, unsigned flags,
                      struct cpcd_binding **out);

/* A version 2 cgroup with its descendants. `path` is its directory, or its path below the cgroup root. */
int cpcd_bind_cgroup(struct cpcd_client *client, const struct cpcd_set *set, const char *path, unsigned flags,
                     struct cpcd_binding **out);

/* `cpus` is a list such as "0-3,8", or NULL for all. */
int cpcd_bind_cpus(struct cpcd_client *client, const struct cpcd_set *set, const char *cpus, unsigned flags,
                   struct cpcd_binding **out);

/* Counts are kept while a binding is disabled. Both calls may be repeated. */
int cpcd_enable(struct cpcd_binding *binding);
int cpcd_disable(struct cpcd_binding *binding);
void cpcd_release(struct cpcd_binding *binding);

/* Changes a preset for the next restart, which sets every value to its preset and enables the binding. */
int cpcd_preset(struct cpcd_binding *binding, size_t index, uint64_t preset);
int cpcd_restart(struct cpcd_binding *binding);

/* Whether the bound thread samples this binding without asking the daemon; see cpcd_sample(). */
int cpcd_binding_is_direct(const struct cpcd_binding *binding);

/* What the daemon made of a request: its canonical name, and the unit ("ns", "Joules" or "") of count times scale. */
const char *cpcd_binding_event(const struct cpcd_binding *binding, size_t index);
const char *cpcd_binding_unit(const struct cpcd_binding *binding, size_t index);
double cpcd_binding_scale(const struct cpcd_binding *binding, size_t index);
enum cpcd_mode cpcd_binding_mode(const struct cpcd_binding *binding, size_t index);

/* After a dry run: the share of time, up to 1, that the request would spend on a PIC. */
double cpcd_binding_coverage(const struct cpcd_binding *binding, size_t index);

/* ---- Samples */

enum cpcd_state {
	CPCD_STATE_EXACT = 0,     /* low == count == high */
	CPCD_STATE_ESTIMATED = 1, /* count is the best estimate, and low <= truth <= high */
	CPCD_STATE_WAITING = 2    /* the target ran, but the request has not been on a PIC: there is no count */
};

enum cpcd_ending {
	CPCD_NOT_ENDED = 0,
	CPCD_ENDED_EXITED = 1,
	CPCD_ENDED_PRIVILEGED_EXEC = 2,
	CPCD_ENDED_REMOVED = 3,
	CPCD_ENDED_WITHDRAWN = 4 /* the daemon's policy no longer allows the binding */
};

#define CPCD_UNBOUNDED UINT64_MAX

/* A new buffer reads an exact 0, as a binding does at its start. */
int cpcd_buf_new(const struct cpcd_set *set, struct cpcd_buf **out);
void cpcd_buf_free(struct cpcd_buf *buf);

/*
 * Takes fresh readings, counted from the bind, by the fastest way allowed. It allocates only for rows.
 *
 * A thread that samples a binding to itself does so directly, if the daemon passed it the counters: with no lock, and
 * with no system call where the kernel lets it read the PICs. It notices fork() at once, a stopped daemon within a
 * millisecond, and CPCD_ENDED_WITHDRAWN one sample late. Every other sample is one round trip to the daemon.
 * That includes those of a binding with CPCD_BIND_INHERIT, since only the daemon can tell that it has lost an heir.
 * Counts never decrease, whichever thread samples. Where the kernel withholds its clock, as with an unstable TSC, the
 * first sample after a context switch and one in every 100 ms make system calls; the others get times from the TSC.
 */
int cpcd_sample(struct cpcd_binding *binding, struct cpcd_buf *buf);

/*
 * A sample for event loops. It gives -EAGAIN after it has asked the daemon; repeat it when the client's descriptor is
 * readable, until it gives anything else. Many bindings may wait at once: the descriptor stays readable until each
 * answer has been collected. It waits only while another thread is in a call on the same client.
 */
int cpcd_sample_nowait(struct cpcd_binding *binding, struct cpcd_buf *buf);

/* The descriptor to poll, or a negative errno. It stays the client's: neither read it nor close it. */
int cpcd_client_fd(struct cpcd_client *client);

/*
 * The readings between two samples of one binding, with their own states and bounds. `out` may be either input, and is
 * left without rows. Samples in the wrong order give -EINVAL.
 */
int cpcd_buf_sub(struct cpcd_buf *out, const struct cpcd_buf *later, const struct cpcd_buf *earlier);

/* The sum of readings for the same set: other targets, or other intervals. `out` may be either input. */
int cpcd_buf_add(struct cpcd_buf *out, const struct cpcd_buf *a, const struct cpcd_buf *b);

/* One request's reading. An index past the set reads as waiting. */
uint64_t cpcd_buf_count(const struct cpcd_buf *buf, size_t index);
uint64_t cpcd_buf_low(const struct cpcd_buf *buf, size_t index);
uint64_t cpcd_buf_high(const struct cpcd_buf *buf, size_t index); /* CPCD_UNBOUNDED after a loss or time off a PIC */
uint64_t cpcd_buf_enabled_ns(const struct cpcd_buf *buf, size_t index);
uint64_t cpcd_buf_running_ns(const struct cpcd_buf *buf, size_t index);
enum cpcd_mode cpcd_buf_mode(const struct cpcd_buf *buf, size_t index);
enum cpcd_state cpcd_buf_state(const struct cpcd_buf *buf, size_t index);

/*
 * Why counts may be missing from a reading, such as "privileged-exec" or "table-full"; NULL if none are. Such a reading
 * is never exact, and nothing tells how much it lacks. Of several causes this is the latest. The text lasts for ever.
 */
const char *cpcd_buf_cause(const struct cpcd_buf *buf, size_t index);

/* The standard error of the count, in its unit: 0 if it is exact, and NAN if that is not known, as after a loss. */
double cpcd_buf_error(const struct cpcd_buf *buf, size_t index);

/* The request's preset plus its count since the bind or the latest restart, modulo 2^64. */
uint64_t cpcd_buf_value(const struct cpcd_buf *buf, size_t index);

/* The sample's CLOCK_MONOTONIC time; ticks of the time-stamp counter while the target ran; why counting has ended. */
uint64_t cpcd_buf_time_ns(const struct cpcd_buf *buf);
uint64_t cpcd_buf_tick(const struct cpcd_buf *buf);
enum cpcd_ending cpcd_buf_ended(const struct cpcd_buf *buf);

/* ---- Breakdowns */

/*
 * A sample of a binding with a breakdown also has rows. Each is a buffer whose readings cover the time since the
 * binding's previous sample, and lasts until `buf` is next written. A task or cgroup that did not run has no row.
 */
size_t cpcd_buf_rows(const struct cpcd_buf *buf);
const struct cpcd_buf *cpcd_buf_row(const struct cpcd_buf *buf, size_t index);

/* A row's CPU, thread, process or cgroup id; a thread's process; a task's command name or a cgroup's path. */
uint64_t cpcd_row_id(const struct cpcd_buf *row);
pid_t cpcd_row_pid(const struct cpcd_buf *row);
const char *cpcd_row_name(const struct cpcd_buf *row); /* any bytes but NUL */

/* Whether this is the row for all that belongs to no other. */
int cpcd_row_is_rest(const struct cpcd_buf *row);

/* ---- What the machine can count. Texts and PMUs last as long as what they came from. */

int cpcd_describe(struct cpcd_client *client, struct cpcd_description **out);
void cpcd_description_free(struct cpcd_description *description);

/* "perf" or "msr"; the processor, such as "AuthenticAMD-25-1-1"; and the list of CPUs, such as "0-3,8". */
const char *cpcd_description_backend(const struct cpcd_description *description);
const char *cpcd_description_processor(const struct cpcd_description *description);
const char *cpcd_description_cpus(const struct cpcd_description *description);

/* Whether the caller has a grant, such as "kernel" or "cpus". */
int cpcd_description_has_grant(const struct cpcd_description *description, const char *grant);

/* NULL past the last. */
const struct cpcd_pmu *cpcd_description_pmu(const struct cpcd_description *description, size_t index);

/* The kind is software, core, thread, l3, fabric, uncore or energy. The model is empty on the perf back end. */
const char *cpcd_pmu_name(const struct cpcd_pmu *pmu);
const char *cpcd_pmu_kind(const struct cpcd_pmu *pmu);
const char *cpcd_pmu_model(const struct cpcd_pmu *pmu);

/* 0 where the kernel keeps the number to itself. */
unsigned cpcd_pmu_general_pics(const struct cpcd_pmu *pmu);
unsigned cpcd_pmu_fixed_pics(const struct cpcd_pmu *pmu);
int cpcd_pmu_has_overflow_notice(const struct cpcd_pmu *pmu);

/* NULL past the last. */
const char *cpcd_pmu_attribute(const struct cpcd_pmu *pmu, size_t index);

/*
 * Visits each event whose name or topic contains `pattern`, or all for NULL. An event lasts for its visit. A visit that
 * gives anything but 0 ends the walk, and that is then the result.
 */
int cpcd_list_events(struct cpcd_client *client, const char *pattern,
                     int (*visit)(const struct cpcd_event *event, void *arg), void *arg);

const char *cpcd_event_name(const struct cpcd_event *event);
const char *cpcd_event_alias(const struct cpcd_event *event, size_t index); /* NULL past the last */
const char *cpcd_event_pmu(const struct cpcd_event *event);
const char *cpcd_event_brief(const struct cpcd_event *event);

/* Bit i: general PIC i can count it. Bit 32 + j: fixed PIC j can. 0: only the kernel knows. */
uint64_t cpcd_event_pics(const struct cpcd_event *event);

/* Why the caller cannot count it here; NULL if it can. */
const char *cpcd_event_unavailable(const struct cpcd_event *event);

/* ---- Regions */

/* It spares a call a jump, and keeps the dynamic linker out of the first region. */
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define CPCD_BOUND_AT_LOAD __attribute__((__noplt__))
#else
#define CPCD_BOUND_AT_LOAD
#endif

/*
 * These do nothing unless the program runs under `cpcctl stat --regions`, which then counts its events between a begin
 * and the end of the same name in the same thread, and reports markers that do not pair up. Regions nest, and each
 * includes those inside it. A name has 1 to 255 bytes, and need not outlast the call. A region that is open at fork()
 * is the parent's; the child may end it or not. They leave errno alone, and are not for signal handlers.
 */
void cpcd_region_begin(const char *name) CPCD_BOUND_AT_LOAD;
void cpcd_region_end(const char *name) CPCD_BOUND_AT_LOAD;

#ifdef __cplusplus
}

/* A region that lasts for a scope: cpcd_region_guard guard("parse"); The name must last as long. */
class cpcd_region_guard {
  public:
	explicit cpcd_region_guard(const char *name) {
		cpcd_region_begin(name_ = name);
	}
	~cpcd_region_guard() {
		cpcd_region_end(name_);
	}

  private:
	cpcd_region_guard(const cpcd_region_guard &);
	cpcd_region_guard &operator=(const cpcd_region_guard &);

	const char *name_;
};
#endif

#endif
