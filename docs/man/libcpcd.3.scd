libcpcd(3) "cpcd"

# NAME

libcpcd - count CPU events through the cpcd daemon

# SYNOPSIS

*\#include <cpcd.h>*

Build with *$(pkg-config --cflags --libs cpcd)*.

# DESCRIPTION

A program connects to *cpcd*(8), makes a _set_ of requests, binds it to a
_target_, and samples the _binding_ into a _buffer_. It needs no privilege beyond
its grants in *cpcd.conf*(5). The header has each prototype with its full
contract.

Handles are opaque. A call that can fail returns 0 or a negative errno. Calls
that free accept NULL. The library never exits, prints, or installs a signal
handler. Threads may share clients, sets and bindings; a buffer is written by one
thread at a time, and a set is changed only while no other thread uses it.

## Connections and errors

*cpcd_connect*(_socket_path_, &_client_), *cpcd_disconnect*(_client_)
	A NULL path means *$CPCD_SOCKET*, or else _/run/cpcd/cpcd.sock_.
	Disconnecting stops the client's bindings, which must still be released.

*cpcd_last_error*(), *cpcd_last_error_code*(), *cpcd_last_error_request*()
	This thread's last failure: a sentence with the cause and the remedy, its
	code in _cpcd.proto_ or 0, and the index of the request at fault or -1.

## Sets

*cpcd_set_new*(_spec_, &_set_), *cpcd_set_free*(_set_)
	Parse a spec in the syntax of *cpcctl*(1), such as
	"{cycles,instructions},page-faults:u". Names are checked at bind.

*cpcd_set_new_empty*(&_set_), *cpcd_set_add*(_set_, _event_, _mode_, _group_), *cpcd_set_attribute*(_set_, _index_, _name_, _value_)
	Build a set request by request. Requests with the same non-zero _group_ are
	counted at the same time.

*cpcd_set_size*(_set_), *cpcd_set_request*(_set_, _index_)
	The number of requests, and one as it was typed.

## Bindings

*cpcd_bind_this_thread*(_client_, _set_, _flags_, &_binding_)
	Start counting the calling thread. A binding does not need its set later.

*cpcd_bind_thread*(), *cpcd_bind_process*(), *cpcd_bind_cgroup*(), *cpcd_bind_cpus*()
	The same, with the target before the flags: a thread id; a process id, for
	all its present and future threads; a version 2 cgroup's directory or path
	below the root, with its descendants; or a list such as "0-3,8", or NULL for
	all CPUs.

*cpcd_enable*(_binding_), *cpcd_disable*(_binding_), *cpcd_release*(_binding_)
	Counts are kept while a binding is disabled.

*cpcd_binding_event*(), *cpcd_binding_mode*(), *cpcd_binding_unit*(), *cpcd_binding_scale*(), *cpcd_binding_coverage*()
	What the daemon made of a request: its canonical name, its mode, the unit of
	count times scale, and after a dry run its expected share of time on a
	counter.

The flags are:

*CPCD_BIND_INHERIT*
	Also count the threads and processes that the task starts. Each sample then
	asks the daemon, which alone can tell that one of them was lost.

*CPCD_BIND_ON_EXEC*, *CPCD_BIND_DISABLED*
	Start at the task's next exec, or at *cpcd_enable*().

*CPCD_BIND_DRY_RUN*
	Only check and plan. The binding cannot be sampled.

*CPCD_BIND_NO_DIRECT*
	Always sample by asking the daemon.

*CPCD_BIND_BY_CPU*, *CPCD_BIND_BY_THREAD*, *CPCD_BIND_BY_PROCESS*, *CPCD_BIND_BY_CGROUP*
	Give samples rows. At most one of these. Rows by CPU are for CPUs or a cgroup.

## Samples

*cpcd_buf_new*(_set_, &_buf_), *cpcd_buf_free*(_buf_)
	A new buffer reads an exact 0.

*cpcd_sample*(_binding_, _buf_)
	Take fresh readings, counted from the bind. This is one round trip to the
	daemon, unless *cpcd_binding_is_direct*() and the caller is the bound thread,
	which then reads its counters itself. Counts never decrease.

	A direct sample of hardware events makes no system call while they all are on
	counters and have never taken turns, if the kernel lets the thread read them.
	Where the kernel withholds its clock, as with an unstable TSC, the first sample
	after a context switch and one in every 100 ms do make some. The times of the
	others are then worked out from the TSC, and can be off by some microseconds.

*cpcd_sample_nowait*(_binding_, _buf_), *cpcd_client_fd*(_client_)
	For event loops. While the first gives -EAGAIN, repeat it when the descriptor
	is readable.

*cpcd_buf_sub*(_out_, _later_, _earlier_), *cpcd_buf_add*(_out_, _a_, _b_)
	The difference and the sum are readings, with their own states and bounds.

*cpcd_buf_count*(_buf_, _index_), *cpcd_buf_low*(), *cpcd_buf_high*(), *cpcd_buf_enabled_ns*(), *cpcd_buf_running_ns*(), *cpcd_buf_mode*(), *cpcd_buf_state*()
	One request's reading.

*cpcd_buf_cause*(_buf_, _index_)
	Why counts may be missing from it, such as "privileged-exec", or NULL.
	*cpcctl*(1) lists the causes. A difference has one only if the loss lies
	between its samples. A binding is no longer direct once it has had a loss.

*cpcd_buf_error*(_buf_, _index_)
	The standard error of its count: 0 if that is exact, and NAN if it is not
	known, as after a loss.

*cpcd_buf_time_ns*(_buf_), *cpcd_buf_tick*(_buf_), *cpcd_buf_ended*(_buf_)
	The sample's CLOCK_MONOTONIC time, the ticks of the time-stamp counter while
	the target ran, and why counting has ended, if it has.

Look at the state before using a count:

*CPCD_STATE_EXACT*
	The count is the truth, and equals both bounds.

*CPCD_STATE_ESTIMATED*
	The count is the best estimate, and the truth lies within the bounds. The
	upper one is *CPCD_UNBOUNDED* if the request spent time off a counter, or
	the reading has a cause. In that case the count may be far too low.

*CPCD_STATE_WAITING*
	The target ran, but the request has not been on a counter. There is no count.

## Rows

*cpcd_buf_rows*(_buf_), *cpcd_buf_row*(_buf_, _index_)
	Each row is a buffer that covers the time since the binding's previous
	sample, and lasts until _buf_ is next written.

*cpcd_row_id*(_row_), *cpcd_row_pid*(_row_), *cpcd_row_name*(_row_), *cpcd_row_is_rest*(_row_)
	Its CPU, task or cgroup id; a thread's process; a command name or cgroup
	path, which may hold any bytes; and whether it is the row for all that
	belongs to no other.

## Presets and overflow notice

*cpcd_set_preset*(_set_, _index_, _preset_), *cpcd_buf_value*(_buf_, _index_)
	A request's value is its preset plus its count since the bind or the latest
	restart, modulo 2^64.

*cpcd_set_notify*(_set_, _index_, _signal_)
	When that value wraps, the bound thread gets the signal and the set freezes.
	A preset of 2^64 - _n_ gives notice after _n_ events. The set can be bound
	only to the calling thread. The handler may sample, preset and restart.

*cpcd_preset*(_binding_, _index_, _preset_), *cpcd_restart*(_binding_)
	Change a preset; set every value to its preset, and count again.

## What the machine can count

*cpcd_describe*(_client_, &_description_), *cpcd_description_free*(_description_)
	Read it with *cpcd_description_backend*(), *cpcd_description_processor*(),
	*cpcd_description_cpus*(), *cpcd_description_has_grant*() and
	*cpcd_description_pmu*(). Read a PMU with *cpcd_pmu_name*(),
	*cpcd_pmu_kind*(), *cpcd_pmu_model*(), *cpcd_pmu_general_pics*(),
	*cpcd_pmu_fixed_pics*(), *cpcd_pmu_has_overflow_notice*() and
	*cpcd_pmu_attribute*().

*cpcd_list_events*(_client_, _pattern_, _visit_, _arg_)
	Visit each matching event. Read it with *cpcd_event_name*(),
	*cpcd_event_alias*(), *cpcd_event_pmu*(), *cpcd_event_brief*(),
	*cpcd_event_pics*() and *cpcd_event_unavailable*().

## Regions

*cpcd_region_begin*(_name_), *cpcd_region_end*(_name_)
	Mark a region of the calling thread. They do nothing, and need no daemon,
	unless the program runs under *cpcctl stat --regions*, which chooses the
	events and reports markers that do not pair up. A region includes those
	inside it, and is summed over calls, threads and processes. One that is open
	at *fork*(2) is the parent's. A name has 1 to 255 bytes, and need not outlast
	the call. They leave _errno_ alone, and are not for signal handlers.

*cpcd_region_guard* _guard_(_name_);
	In C++, a region that lasts for a scope. The name must last as long.

# ENVIRONMENT

Set-id programs ignore both of these.

*CPCD_SOCKET*
	Where the daemon listens.

*CPCD_REGIONS*
	Set by *cpcctl stat --regions*, and read when the library is loaded. A wrapper
	that clears the environment must keep it.

# ERRORS

*-ENOENT*, *-ECONNREFUSED*
	No daemon listens at the socket. At bind, -ENOENT is an unknown event.

*-EINVAL*
	A bad spec, attribute or argument.

*-EACCES*, *-EDQUOT*
	The caller lacks a grant, or is at a quota.

*-ESRCH*
	There is no such task, cgroup or CPU.

*-ENOSPC*
	No counter is free for a request, or a group cannot be counted at one time.

*-ENOTSUP*, *-EIO*
	This machine or back end cannot do it, or its device has failed.

*-ECONNRESET*, *-ETIMEDOUT*
	The daemon has stopped, or was silent for 20 seconds. Connect and bind again.

*-ECHILD*
	The handle was made before *fork*(2). The child can only free it. Until it
	does, execs or exits, it holds the connection open, so the bindings of a parent
	that dies are not released.

# EXAMPLE

```
#include <cpcd.h>
#include <inttypes.h>
#include <stdio.h>

int main(void) {
    struct cpcd_client *client;
    struct cpcd_set *set;
    struct cpcd_binding *binding;
    struct cpcd_buf *buf;
    if (cpcd_connect(NULL, &client) < 0 ||
        cpcd_set_new("page-faults", &set) < 0 ||
        cpcd_buf_new(set, &buf) < 0 ||
        cpcd_bind_this_thread(client, set, 0, &binding) < 0 ||
        puts("the work to count") < 0 ||
        cpcd_sample(binding, buf) < 0) {
        fprintf(stderr, "%s\\n", cpcd_last_error());
        return 1;
    }
    if (cpcd_buf_state(buf, 0) == CPCD_STATE_EXACT)
        printf("%" PRIu64 " faults\\n", cpcd_buf_count(buf, 0));

    cpcd_release(binding);
    cpcd_buf_free(buf);
    cpcd_set_free(set);
    cpcd_disconnect(client);
    return 0;
}
```

# SEE ALSO

*cpcd*(8), *cpcd.conf*(5), *cpcctl*(1)
