cpcd-exporter(8) "cpcd"

# NAME

cpcd-exporter - serve CPU performance counters to Prometheus

# SYNOPSIS

*cpcd-exporter* [*--listen* _address_:_port_] [*-e* _events_] [*--discover* _kinds_] [*--cgroups* _glob_] [_option_...]

# DESCRIPTION

*cpcd-exporter* is an unprivileged client of *cpcd*(8). It serves counts for
each CPU and for chosen cgroups, and the daemon's health, at _/metrics_. It
samples when it is scraped, at most once a second, and each minute if nobody
scrapes it. It can also write the total of each of those cgroups when it ends.

Its user needs the grants *cpus* and *kernel*, and for cgroups *any-task* and, on
the msr back end, *apportioned*. The unit _cpcd-exporter.service_ runs it in the
group *cpcd*, which has them all.

_/metrics_ is in gzip for clients that take it. _/healthz_ answers 200 while the
exporter serves. _/readyz_ answers 200 while the daemon answers too, and else 503.

# OPTIONS

*--socket* _path_
	The daemon's socket. Default: *$CPCD_SOCKET*, or _/run/cpcd/cpcd.sock_.

*--listen* _address_:_port_
	A numeric address, such as 0.0.0.0:19109 or [::]:19109. Port 0 picks a free
	port, which the log names. Default: 127.0.0.1:19109.

*-e*, *--events* _events_
	What to count, in the syntax of *cpcctl*(1). May be repeated. Default: those
	that the host has of {cycles,instructions}, cache-misses, branch-misses,
	cpu-clock, context-switches, cpu-migrations, page-faults and, for CPUs,
	power/energy-pkg/.

*--cgroups* _glob_
	Also count each version 2 cgroup whose path below the cgroup root matches,
	with its descendants. \* matches within one level, as in _/system.slice/\*_.
	Braces give alternatives, as in _/system.slice/{db,web}.service_. A backslash
	escapes the next character, but systemd's \\x2d stands for itself. May be
	repeated. A glob that matches nothing is logged at the start and at a reload.

*--discover* _kind_,...
	Also count the cgroups of *kubernetes* (pods), *slurm* (jobs), *systemd* (units
	other than slices) or *containers* (Docker's and Podman's), wherever their tree
	is rooted, down to the twelfth level. What is discovered never nests: the
	outer cgroup is taken, except that _slurmstepd.scope_ gives way to *slurm*, and
	_user@UID.service_ to *containers*. For a pod's containers or a job's steps,
	add a glob.

*--cgroup-events* _events_
	What to count for cgroups. Default: the same as for CPUs.

*--max-series* _n_
	The most per-CPU and per-cgroup series. Each event takes three for each CPU
	and cgroup; other series are not counted. CPUs come first, then the cgroups
	that were there first, and then removed ones. Default: 100000.

*--keep-removed* _seconds_
	How long a removed cgroup keeps its series, at least. Default: 60.

*--totals* _file_
	Append a line for each of the cgroups when it ends; see *TOTALS*. The name
	*-* stands for standard output.

*--tls-cert* _file_, *--tls-key* _file_
	Serve HTTPS alone, with TLS 1.2 or later. The first PEM file has the
	certificate and then its chain, and the second a key with no passphrase.

*--tls-client-ca* _file_
	End the handshake with a client that has no certificate from a CA in this PEM
	file. That holds for the health paths too.

	These three files are read again when one has changed. While they are unusable,
	the previous ones serve. Connections that are open stay so.

*--config* _file_
	Read settings from _file_. Default: _cpcd/exporter.conf_ in the system's
	configuration directory, if it exists.

*--check-config*
	Check the file, the options and the TLS files, warn of globs that match
	nothing, and exit. Names of events are not checked, since only the daemon knows
	them.

*-h*, *--help*, *-V*, *--version*
	Print the usage or the version.

# CONFIGURATION

The file has the syntax of *cpcd.conf*(5), and one section. Its keys are the
options from *--socket* to *--tls-client-ca*, which override them. *cgroups* and
*discover* may be repeated; any other key may stand only once. A value may be in
quotes.

```
[exporter]
listen = 0.0.0.0:19109
events = {cycles,instructions},cache-misses,cpu-clock
discover = systemd,containers
cgroups = /machine.slice/*
```

SIGHUP reloads the file. Series carry on, unless their list of events has
changed: they then start again at 0. If anything is wrong, the log says what, and
all the previous settings stay.

# METRICS

## Counts

These have the prefix *cpcd_cpu\_* and the label *cpu*, or the prefix
*cpcd_cgroup\_* and the label *cgroup*. The label *event* is the canonical name,
and *mode* is user, kernel or all.

*events_total*
	The count, with an estimate for any time off a counter. An event that has yet
	to get a counter has no such series.

*clock_seconds_total*
	The count of a clock event, such as cpu-clock. For a cgroup it is CPU time;
	for a CPU it includes idle time.

*energy_joules_total*
	The count of an energy event. Like other events of a whole package, it
	appears on one CPU of each package.

*event_enabled_seconds_total*, *event_running_seconds_total*
	How long the event should have been counted, and how long it was on a
	counter. The ratio of their rates is the coverage.

A new cgroup's series read 0 until each Prometheus server has scraped them once,
so that *rate()* has all of its counts. A removed cgroup's stay for
*--keep-removed*, and until each server has their final values. That includes one
which came and went between two samples. A server is a client that sends the
header X-Prometheus-Scrape-Timeout-Seconds, and is waited for until it has missed
two scrapes. With no such server, nothing is held at 0.

In label values, control characters and bytes that are not UTF-8 are written
%XX, and a % before two hexadecimal digits is written %25.

## Names

*cpcd_cgroup_info*
	1 for each *cgroup*, with what its path says: *kind* (pod, container, job,
	step, unit or other), *unit*, *pod_uid*, *container_id*, *qos* (guaranteed,
	burstable or besteffort), *slurm_job* and *slurm_step*. The kind is the
	cgroup's own, and a slice's is other. The rest also name what it lies in. A
	label that does not apply is left out.

*cpcd_cgroup_overlap*
	1 for each *cgroup* that a sum must leave out, since it nests with another that
	has series. The outer one is kept if it is a pod, a container or a job, or lies
	in one; otherwise the inner one is.

## Losses

*cpcd_losses_total*
	Samples from which counts may be missing, by *cause* and *target* (cpu or
	cgroup). *cpcctl*(1) explains the causes. A loss does not show in the
	coverage. The alert CpcdCountsLost watches this.

*cpcd_incomplete*
	1 for each *cpu* or *cgroup* whose totals have had such a loss, with the
	latest *cause*. A loss that belongs to no known CPU or cgroup is only in
	*cpcd_losses_total*.

## The daemon

*cpcd_up*
	1 if the daemon answered. While it is 0 the totals stand still, and the
	exporter tries to connect five times a second. No total falls when the daemon
	restarts, and one that stops cleanly waits for a last sample. A daemon that is silent for 3 seconds also gives 0. The exporter
	then waits for it without limit, and the totals catch up with its answer.

*cpcd_info*
	The labels *backend*, *processor* and *cgroup_method*. Where the method is
	timer, hardware counts of cgroups are estimates even at full coverage.

*cpcd_clients*, *cpcd_bindings*
	Connections and bindings of all users, the exporter included. It holds two
	connections.

*cpcd_pics_in_use*, *cpcd_perf_counters*
	Physical counters that the msr back end holds, and open perf counters.

*cpcd_refusals_total*
	Refused calls of all users, by *cause*.

*cpcd_lost_records_total*
	Context-switch records that the daemon lost.

## The exporter

*cpcd_exporter_event_error*
	1 for each *event* that is not counted for a *target* (cpu or cgroup), with
	its *cause*, and its *origin* (default or configured). The log has the
	remedy. A cause that can pass, such as a missing grant, is tried again at
	growing intervals of up to five minutes.

*cpcd_exporter_series_dropped*
	Series that *--max-series* leaves out.

*cpcd_exporter_cgroups_matched*
	The cgroups that each *glob*, or each kind to *discover*, finds at present.

*cpcd_exporter_cgroups_refused*
	Cgroups that have no series because the daemon refused them; see below.

*cpcd_exporter_samples_total*, *cpcd_exporter_connections_total*
	Samples taken, and connections made to the daemon. Events between the last
	sample of one connection and the start of the next are not counted.

*cpcd_exporter_totals_written_total*, *cpcd_exporter_totals_pending*, *cpcd_exporter_totals_dropped_total*
	Lines of totals that are in the file, that wait for it, and that found no room
	to wait.

*cpcd_exporter_config_last_reload_successful*
	0 while the exporter keeps its previous settings.

*cpcd_exporter_certificate_expiry_time_seconds*
	When the TLS certificate in use expires.

*cpcd_exporter_build_info*
	The label *version*.

*process_cpu_seconds_total*, *process_resident_memory_bytes*, *process_virtual_memory_bytes*, *process_open_fds*, *process_max_fds*, *process_start_time_seconds*
	The exporter's own, as other exporters have them.

# TOTALS

Each line is a JSON object with *version* (1), the labels of *cpcd_cgroup_info*,
*start* and *end* in Unix seconds, and *readings*, a list of rows as from
*cpcctl stat --json*. The readings include the cgroup's descendants. Cgroups that
take one path in turn get a line each, and *--max-series* does not apply.

A line is written at the next sample. For that the exporter samples each second,
or with over 50 busy cgroups each second for every 50, but at least each 20
seconds; and once more when it or the daemon stops. A cgroup that ends while the
exporter is not running gets no line, nor does one whose whole life falls while
the daemon is not.

A reading that lacks a part of the cgroup's life is not exact, and has no upper
bound. Beside the causes in *cpcctl*(1), it may have one of these:

*missed-start*
	Something had run in the cgroup before this exporter counted it. *start* is then
	the start of the counting.

*restart*
	The counting was interrupted, as by a restart of the daemon.

The file is opened anew for each write, so rotate it by renaming it, with no
signal. Do not truncate it, and compress it only at the next rotation. While it
cannot be written, up to 32 MiB of lines wait in memory.

# CGROUPS WITHOUT BPF

One binding normally serves all cgroups, so a scrape opens no counters. If the
daemon cannot break counts down by cgroup, or the exporter runs in a cgroup
namespace, it binds each cgroup by itself and logs that it does. A new cgroup is
then counted only from the next sample on, and the quotas of *cpcd.conf*(5)
limit the number of cgroups. So a total has the cause missed-start, unless its
cgroup was still unused at that sample, and a cgroup that comes and goes between
two samples has neither series nor a total.

On the msr back end, only software events bring the news of cgroups. Keep one,
such as cpu-clock, among the events, or the times of totals are those of samples,
and a short-lived cgroup may be missed.

# EXIT STATUS

0 after SIGTERM or SIGINT, 2 for bad settings or files that they name, and 1 if
it cannot start for another reason.

# FILES

_/usr/share/cpcd/prometheus/_
	A scrape configuration, with recording and alerting rules.

_/usr/share/cpcd/grafana/cpcd.json_
	A dashboard.

_/var/log/cpcd-exporter/_
	Where _cpcd-exporter.service_ may write totals.

# SEE ALSO

*cpcd*(8), *cpcd.conf*(5), *cpcctl*(1)
