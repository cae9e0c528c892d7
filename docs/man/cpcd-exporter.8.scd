cpcd-exporter(8) "cpcd"

# NAME

cpcd-exporter - serve CPU performance counters to Prometheus

# SYNOPSIS

*cpcd-exporter* [*--listen* _address_:_port_] [*-e* _events_] [*--cgroups* _glob_] [_option_...]

# DESCRIPTION

*cpcd-exporter* is an unprivileged client of *cpcd*(8). It serves counts for
each CPU and for chosen cgroups, and the daemon's health, at _/metrics_. It
samples when it is scraped, at most once a second, and every five minutes if
nobody scrapes it.

Its user needs the grants *cpus* and *kernel*, and for cgroups *any-task* and, on
the msr back end, *apportioned*. The unit _cpcd-exporter.service_ runs it in the
group *cpcd*, which has them all. The server has neither TLS nor authentication.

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
	May be repeated. Default: none.

*--cgroup-events* _events_
	What to count for cgroups. Default: the same as for CPUs.

*--max-series* _n_
	The most per-CPU and per-cgroup series. Each event takes three for each CPU
	and cgroup; *cpcd_incomplete* is not counted. CPUs come first, then the
	cgroups that were there first. Default: 100000.

*--config* _file_
	Read settings from _file_. Default: _cpcd/exporter.conf_ in the system's
	configuration directory, if it exists.

*--check-config*
	Check the file and the options, and exit. Names of events are not checked,
	since only the daemon knows them.

*-h*, *--help*, *-V*, *--version*
	Print the usage or the version.

# CONFIGURATION

The file has the syntax of *cpcd.conf*(5), and one section. Its keys are the
first six options, which override them. Repeat *cgroups* for more globs; any
other key may stand only once.

```
[exporter]
listen = 0.0.0.0:19109
events = {cycles,instructions},cache-misses,cpu-clock
cgroups = /system.slice/*
cgroups = /machine.slice/*
```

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

A cgroup's series start at 0 or at the count since the previous sample. After
the cgroup is removed they appear in one more sample. One that comes and goes
between two samples counts only toward its matching ancestors. Do not sum over
cgroups that contain each other.

In label values, control characters and bytes that are not UTF-8 are written
%XX, and a % before two hexadecimal digits is written %25.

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
	exporter tries to connect every second. No total falls when the daemon
	restarts. A daemon that is silent for 3 seconds also gives 0. The exporter
	then waits for it without limit, and the totals catch up with its answer.

*cpcd_info*
	The labels *backend*, *processor* and *cgroup_method*. Where the method is
	timer, hardware counts of cgroups are estimates even at full coverage.

*cpcd_clients*, *cpcd_bindings*
	Connections and bindings of all users, the exporter included.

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

*cpcd_exporter_cgroups_refused*
	Cgroups that have no series because the daemon refused them; see below.

*cpcd_exporter_samples_total*, *cpcd_exporter_connections_total*
	Samples taken, and connections made to the daemon. Events between the last
	sample of one connection and the start of the next are not counted.

*cpcd_exporter_build_info*
	The label *version*.

# CGROUPS WITHOUT BPF

One binding normally serves all cgroups, so a scrape opens no counters. If the
daemon cannot break counts down by cgroup, or the exporter runs in a cgroup
namespace, it binds each cgroup by itself and logs that it does. A new cgroup is
then counted only from the next sample on, and the quotas of *cpcd.conf*(5)
limit the number of cgroups.

# EXIT STATUS

0 after SIGTERM or SIGINT, 1 if it cannot start, and 2 for bad settings.

# FILES

_/usr/share/cpcd/prometheus/_
	A scrape configuration, with recording and alerting rules.

_/usr/share/cpcd/grafana/cpcd.json_
	A dashboard.

# SEE ALSO

*cpcd*(8), *cpcd.conf*(5), *cpcctl*(1)
