cpcd.conf(5) "cpcd"

# NAME

cpcd.conf - configuration of the CPU performance counter service

# DESCRIPTION

The file has lines of the form _key_ = _value_, below section names in brackets.
It may be empty. A comment starts with # or ; at the start of a line or after a
blank. Indentation, the kind of line end, and the letter case of sections, keys
and grants do not matter. Values take no quotes.

An unknown section, key or grant, or a key that is set twice, is an error that
names its line. A user or group that does not exist is a warning. Check a file
with *cpcd --check-config*.

*systemctl reload cpcd* applies grants and quotas. A binding that needs a
withdrawn grant then ends, unless it is a counter of *cpcctl exec*. The other
keys take a restart.

# THE DAEMON

These keys go in the section *[daemon]*. Each is also an option of *cpcd*(8).
Paths are absolute.

*socket* = _path_
	Where clients connect, unless systemd passes a socket. Default:
	_/run/cpcd/cpcd.sock_.

*state-dir* = _directory_
	Where the msr back end records the counters that it has programmed. Default:
	_/run/cpcd_. The daemon refuses a socket or state path that is a symbolic
	link, or that other users could replace.

*backend* = auto | perf | msr
	See *cpcd*(8). Default: auto.

*device-root* = _directory_
	Holds _N/msr_ and _N/cpuid_ for each CPU _N_. On the msr back end, its
	folders are the list of CPUs. Default: _/dev/cpu_.

*event-tables* = _directory_
	Names of events and metrics: a copy of Linux's _tools/perf/pmu-events/arch_,
	or of Intel's perfmon repository. It may be absent. *cpcctl tables install*
	fills it, and a reload reads it anew. Default:
	_/usr/share/cpcd/pmu-events_.

*reserve* = _n_[@_cpus_]
	The number of general counters that the msr back end leaves free on each
	CPU, or on the listed ones alone: *2@8-31* suits a host that gives CPUs 8 to
	31 to guests. Default: 0.

# QUOTAS

These keys of *[daemon]* limit what all the clients of one uid may hold. A
refusal names the limit, and *cpcctl info* shows the caller's use of each.

*max-connections* = _n_
	Default: 2048.

*max-bindings* = _n_
	Each open counter of a program under *cpcctl exec* is one. Default: 4096.

*max-requests* = _n_
	Events in all bindings. Default: 32768. Each thread or child that inherits one
	takes 1.3 KiB of the kernel's memory, which only the limit on tasks bounds.

*max-descriptors* = _n_
	File descriptors of the daemon, and never more than half of its hard limit.
	Default: 65536.

*max-buffered-bytes* = _n_
	Calls and replies that wait in the daemon. Default: 33554432.

# GRANTS

The sections *[everyone]*, *[user* _name_*]* and *[group* _name_*]* have the one
key *allow*, a list of grants with blanks or commas between them, or *all*, or
*none*. A name may be a number. A caller has the grants of every section that
matches it, by the groups that it had when it connected.

By default *[everyone]* allows own-tasks and *[group cpcd]* allows all. An
*allow* in one of those sections replaces its default. Root has every grant, but
only in the daemon's own PID and user namespaces.

*own-tasks*
	The caller's own threads and processes, in user mode. A task is the caller's
	own if all its user and group ids match, it is dumpable, and it has no
	capability that the caller lacks.

*own-cgroups*
	Cgroups whose directory the caller owns. A set-id program can run in one, and
	is then counted.

*kernel*
	Counting in kernel mode. An event with no mode counts both modes with this
	grant, and user mode without it.

*cpus*
	Whole CPUs, PMUs and events that see more than one hardware thread, and
	energy.

*any-task*
	Other users' tasks and cgroups, and their rows in *cpcctl status*.

*apportioned*
	Hardware events of tasks and cgroups on the msr back end. The bounds of such
	a count reveal roughly how many events other tasks caused on the same CPU.

*direct*
	Receiving the descriptor of a counter: on the calling thread, to sample it
	without asking the daemon, or for a program under *cpcctl exec*. A descriptor
	cannot be taken back, and on x86 lets its holder read the CPU's other counters
	with rdpmc. Everyone has this grant where kernel.perf_event_paranoid is 2 or
	less.

# EXAMPLE

```
[everyone]
allow = own-tasks direct

[user ci]
allow = kernel own-cgroups
```

_/usr/share/cpcd/examples/msr.conf_ is a configuration for the msr back end.

# SEE ALSO

*cpcd*(8), *cpcctl*(1)
