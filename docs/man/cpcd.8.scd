cpcd(8) "cpcd"

# NAME

cpcd - CPU performance counter service

# SYNOPSIS

*cpcd* [*--config* _file_] [*--check-config*] [*--*_key_ _value_...]

# DESCRIPTION

*cpcd* holds a machine's performance counters. It lets each user count their own
work without privilege, shares the counters among all who ask, and says of every
reading how far it can be trusted. Its clients are *cpcctl*(1),
*cpcd-exporter*(8) and programs that use *libcpcd*(3).

It runs as root, in the foreground, and listens only on a Unix socket. The
kernel tells it who each client is, and *cpcd.conf*(5) what that user may count.

# OPTIONS

*--config* _file_
	Read _file_. Default: _cpcd/cpcd.conf_ in the system's configuration
	directory, if it exists.

*--check-config*
	Check the configuration, print what it comes to, and exit.

*--socket*, *--state-dir*, *--backend*, *--device-root*, *--event-tables*,
*--reserve*, *--max-connections*, *--max-bindings*, *--max-requests*,
*--max-descriptors*, *--max-buffered-bytes*
	Each takes a value, and overrides the key of that name in *cpcd.conf*(5).

*--private* _fd_
	Serve only the connected socket _fd_, and exit when it hangs up. No
	configuration is read, and the client may count what the daemon's own
	privileges allow. *cpcctl --standalone* uses this.

*-h*, *--help*, *--version*
	Print the usage or the version.

# BACK ENDS

*perf*
	Counts through *perf_event_open*(2). The kernel places and rotates the
	counters. Counts of tasks and cgroups are exact while their events fit.

*msr*
	Programs x86 counters through _/dev/cpu/N/msr_, and places and rotates them
	itself. It leaves alone a counter that someone else has enabled. Counts of
	tasks and cgroups are estimates within hard bounds. Writing an MSR taints the
	kernel. Software events still come through perf. If the devices cannot be
	used or the PMU does not count, the daemon says why and does not start.

*auto*
	perf where the kernel drives the core PMU; else msr, if its devices exist and
	a test count advances; else software events alone. Under a hypervisor it
	never tries msr, since the kernel has already declined that PMU and a test
	count would taint it. *cpcctl info* says which, and why.

# LIFETIME

A binding belongs to one connection, and lasts until it is released or the
connection closes. It stops counting earlier, and keeps its final readings, when
its task exits or executes a set-id program, its cgroup is removed, or a reload
withdraws a grant that it needs. No binding survives a restart of the daemon.

The msr back end records each counter in the state directory before it programs
it. After a crash, the next start clears those counters and no others.

# SIGNALS

*SIGHUP*
	Reload the grants, the quotas and the event tables. If the file has an error,
	the daemon logs it and keeps the old policy. Other keys take effect at the
	next start.

*SIGTERM*, *SIGINT*
	Release all counters and exit.

# SYSTEMD

_cpcd.socket_
	Listens at _/run/cpcd/cpcd.sock_, and starts the service for the first
	client. To move the socket, change this unit's *ListenStream=*.

_cpcd.service_
	Runs the daemon with a watchdog, no network, a read-only file system, and
	only the capabilities and system calls that it uses. Unless its back end is
	msr, the daemon also gives up CAP_SYS_RAWIO.

_cpcd-modules.service_
	Runs before each start, and loads the msr and cpuid modules if the
	configuration says *backend = msr*.

Journal entries about a client have the fields *CPCD_CLIENT_UID* and
*CPCD_CLIENT_PID*, and are limited in rate for each uid. Outside systemd, the
daemon logs plain lines to standard error. It does not wait for a pipe, a
terminal or the journal: it keeps 64 messages for a slow reader, and then says
how many it left out.

# EXIT STATUS

0 after SIGTERM or SIGINT, 1 if it cannot start or the configuration has an
error, and 2 for an unknown option.

# FILES

_/etc/cpcd/cpcd.conf_
	The configuration.

_/run/cpcd/_
	The socket, and the record of counters in use.

# SEE ALSO

*cpcd.conf*(5), *cpcctl*(1), *cpcd-exporter*(8), *libcpcd*(3)
