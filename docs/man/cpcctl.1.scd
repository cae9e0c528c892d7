cpcctl(1)

# NAME

cpcctl - count CPU events through the cpcd daemon

# SYNOPSIS

*cpcctl* [*--socket* _path_ | *--standalone*] _command_ [_arguments_]

# DESCRIPTION

*cpcctl* asks *cpcd*(8) to count events, and says of every number how far it can
be trusted. It needs no privilege: what you may count depends on your grants,
which *cpcctl info* shows. Every command takes *--help*.

*--socket* _path_
	The daemon's socket. The default is *$CPCD_SOCKET*, or else
	_/run/cpcd/cpcd.sock_.

*--standalone*
	Start a private daemon for the life of the command. It has your own
	privileges, so the kernel's _perf\_event\_paranoid_ applies.

*-V*, *--version*
	Print the version.

# STAT

*cpcctl stat* [_options_] [*--* _command_ [_arguments_]]

Counts while _command_ runs. Without a command it counts until the target ends,
the timeout passes or Ctrl-C; without a target too, it counts all CPUs.

## What to count

*-e*, *--event* _events_
	A list in the syntax of *perf*(1), such as *cycles,instructions:u*, *r1c2*
	or *cpu/event=0xc2,umask=1/*. Those in one *{group}* are counted at the same
	time. An event that cannot be counted is a failure. One with no mode counts
	user and kernel mode with the *kernel* grant, and else user mode. The term
	*name=* gives an event its label. *duration\_time*, *user\_time* and
	*system\_time* are the run's own times, in nanoseconds.

	The modifiers are *u* and *k* for the mode, *G* and *H* for guests and their
	host, and *W* for a group that is counted apart if it does not fit. *D*, *S*,
	*p* and *P* change nothing. libpfm4's *EVENT:UMASK:c=1* and *r5300c0* work too.

*-M*, *--metrics* _metrics_
	Metrics, groups of them, or files of your own: *ipc*, *branch-miss-rate*,
	*cache-miss-rate*, *ghz*; the built-in groups *topdown*, *branch*, *cache*,
	*tlb*, *flops* and *memory*; and those of the event tables. With no tables,
	*TopdownL1* and *TopdownL2* stand for the built-in groups. An item that has a
	slash or ends in _.json_ is a file, all of whose metrics are counted. Those in
	_~/.config/cpcd/metrics/_ are known by name.

	A metric's inputs are one group where
	they fit and its table allows that. It is an estimate if any of them is, or
	if a note says that a per-thread form or a typical latency stands in for a
	part of it. A group of metrics leaves out those that cannot be counted, and
	says so.

Both may be repeated. With neither, *stat* counts a clock, context-switches,
cpu-migrations, page-faults, cycles, instructions, branches and branch-misses.
It leaves out those that cannot be counted, and says so once.

*-d*, *--detailed*
	Add the loads and misses of the L1 data cache and the last-level cache. Twice,
	those of the instruction cache and the TLBs too; three times, prefetches too.
	Those that cannot be counted are left out.

*--topdown*; *--td-level* _n_
	The group *topdown*, with *--metric-only* unless *--no-metric-only* is given.
	Level 2 adds the parts of each share.

*--all-user*; *--all-kernel*
	The mode of every event that names none.

*-g*, *--group*; *-n*, *--null*
	Count the events of *-e* as one group; count nothing, and only time the
	command.

*--keep-going*
	Mark an event that cannot be counted as *<not supported>*, leave out such a
	metric, and go on.

## Whose events

The default is the command, from its exec, with all that it starts.

*-p*, *--pid* _pids_; *-t*, *--tid* _tids_
	Running processes or threads, and all that they start from now on. The
	counts of a list are summed.

*-a*, *--all-cpus*; *-C*, *--cpu* _cpus_
	All CPUs, or a list such as *0-3,8*.

*-G*, *--cgroup* _cgroups_
	Version 2 cgroups with their descendants, each a directory or a path below
	the cgroup root. Every event is counted for every cgroup. Commas divide the
	list, unless a cgroup has that very name. May be repeated.

*-i*, *--no-inherit*
	Leave out the processes that the target starts; with *-t*, the threads too.

## Lines

*-A*, *--no-aggr*; *--per-core*; *--per-die*; *--per-socket*; *--per-node*
	With *-a*, *-C* or *-G*: a line for each CPU; or for each such domain, with
	the number of its CPUs that are counted.

*--per-thread*
	A line for each thread that ran, whenever it started.

*--regions*
	Also a line for each region that the command marks; see *libcpcd*(3). The
	whole command is left out where counting it would take counters from them.

## When

*-I*, *--interval-print* _ms_; *--interval-count* _n_
	Print the counts of each interval; stop counting after _n_ of them, and wait
	for the command.

*-r*, *--repeat* _n_
	Run the command _n_ times, and print the mean and the standard deviation of
	one run. A later run that Ctrl-C interrupts is left out. With 0, print each
	run until Ctrl-C.

*--passes*
	Run the command once for each part of the set that fits on the counters now,
	so that no event takes turns. A group stays in one pass. A ratio or metric of
	counts from different passes is an estimate. Times are means over the passes.

*-D*, *--delay* _ms_
	Start counting after this long. With -1, leave that to *--control*.

*--control* *fd:*_n_[*,*_ack_] | *fifo:*_path_[*,*_ack_]
	Obey the words *enable*, *disable* and *ping* from there, and answer each on
	_ack_ with *ack*, a newline and a NUL. With this and *-D*, the elapsed time is
	that for which counting was enabled; user and system time are of the whole
	command.

*--timeout* _ms_
	Stop counting after this long, send the command SIGTERM, and wait for it.

*--pre* _line_; *--post* _line_; *-S*, *--sync*
	Run a shell command before or after each run of the command; call *sync*(2)
	before it. If *--pre* fails, so does *stat*, after it has printed any earlier
	runs.

*--dry-run*
	Run nothing. Say whether the set fits and at what coverage, beside the NMI
	watchdog and all else that counts now, or why it is refused. Machine output
	has the fields _event_ and _coverage_, from 0 to 1.

SIGINT, SIGTERM, SIGQUIT and SIGHUP stop the counting and print the totals so
far. The command gets the signal too, and *stat* waits for it. Once the daemon has
been silent for two seconds after such a signal, *stat* fails without the totals.

## Output

*-o*, *--output* _file_; *--append*; *--log-fd* _n_; *--quiet*
	In place of standard error, write to _file_; to its end; to a descriptor; or
	nowhere. The file stays as it was until there are counts to write.

*-x* _separator_; *--csv*; *--json*; *-j*, *--json-output*
	See *MACHINE OUTPUT*.

*--save* _file_
	Also keep every run there, for *compare*.

*--metric-only*
	Only the metrics, and the ratios among the events. In a table and with *-x*
	they stand side by side, below a line of names.

*--summary*; *--no-csv-summary*; *--interval-clear*
	With *-I*: print the totals in machine output too, as a table always does;
	without the word *summary* that *-x* puts in place of the time; clear the
	screen before each table.

*--table*; *--no-big-num*
	With *-r*, list the time of each run; write counts without commas.

Any other option of *perf-stat*(1) changes nothing, or is refused with what to
write instead.

## Reading the table

*1,234*
	An exact count.

*~1,234 (estimated: 50.0% coverage)*
	The event took turns on the counters, and was scaled up from the time that
	it had.

*~1,234 (estimated: 1,200 to 1,300)*
	The count was apportioned among the tasks of a CPU. The truth is within the
	bounds.

*~1,234 ± 3%*
	The standard error of an estimate, where it is known: the truth is usually
	within twice that. The sign is *+-* unless the locale is one of UTF-8.

*~1,234 (incomplete: privileged-exec)*
	Counts may be missing, and nothing tells how many. See *CAUSES*.

*<waiting>*
	The target ran, but the event was never on a counter. There is no count. A
	note at the end says why, and who held the counters. The exit status is still
	the command's.

*<undefined>*
	The metric divides by zero.

*:u*
	Only user mode was counted.

*[group 2]*
	The same event is in another group too.

A rate after *#* is per second of the set's clock, or else says *elapsed*. Notes
at the foot say what was left out, and whether counting ended early, as it does
when the target runs a set-id program.

# CAUSES

A reading that may have lost counts has a cause. It is never exact, and has no
upper bound and no standard error. With *-I* only the intervals of a loss have
it. A mean has that of any run, and a metric that of any input. Of several
causes a reading shows one, and the notes explain them all.

*privileged-exec*
	A task ran a set-id or unreadable program, where the kernel stops counting it.
	Count its cgroup with *-G*.

*lost-records*
	The kernel did not tell the daemon of some switch, fork, exec or move.

*cpu-offline*
	A CPU went offline or came online, and was not counted for a while.

*table-full*
	More tasks or cgroups ran than the daemon could tell apart.

*missed-thread*
	A thread of the target may have had no counters.

*unknown-cgroup*
	The daemon could not place a cgroup in its tree.

*no-counter*
	A counter could not be had or read, for a while or on some CPU.

*pic-taken*
	On the *msr* back end, another program took, stopped or overwrote a counter.

*late-read*
	There, a counter went unread for so long that it may have wrapped.

*unpaired-marker*
	A region lacks calls: a begin had no end, an end had no begin, or two regions
	crossed.

*unknown*
	The daemon gave a cause that is newer than this program.

# WHY

*cpcctl why* [*--json*] [*-o* _file_] [*--timeout* _ms_] [*-p* _pids_ | *-G* _cgroup_ | *-a*] [*--* _command_ [_arguments_]]

Shows where the time goes while _command_ runs, or else for 3 seconds. The tree
*time* has *user*, *kernel* and *not-running*, and needs no counters and no
grant. The tree *pipeline* has the top-down shares, where they can be counted.
*~* marks an estimate, and *>=* a figure that may be too low. The last lines say
what the largest branch means, if it surely is the largest, and what to run
next. The options and the exit status are those of *stat*. _docs/why.md_ has the
method and the JSON.

# COMPARE

*cpcctl compare* [_options_] _side_ _side_...

Compares each side with the first: for each event and metric, the mean, its
change, and an interval that takes in the noise and the bounds of estimates. A
_side_ is a command line in one argument, with the shell's quoting but no shell,
or *@*_file_ for a run that *--save* wrote. Commands take turns, with no input
and no standard output. Sides of unlike processors or modes are refused.

*-e*, *--event* _events_; *-M*, *--metrics* _metrics_
	As for *stat*, in passes if they do not fit at once. The default is what the
	first saved side asked for, or else that of *stat*.

*--regions*
	Also compare each region that the commands mark.

*-r*, *--repeat* _n_
	Run each command _n_ times. The default is 10, or with *--limit* as many as
	it takes to tell, from 8 to 100.

*--warmup* _n_
	First run each command _n_ times, and ignore the counts. The default is 1.

*--limit* [[_event_][*@*_region_]*=*]_percent_
	Allow a rise of this much. May be repeated; the most specific applies.
	Without _event_ it is for all that *-e* and *-M* name, or else for
	instructions, or where those are missing for task-clock and page-faults. A
	limit for what is not counted is a failure.

*--markdown*; *-j*, *--json*
	Print a table for a pull request, or a JSON object on each line.

*--save* _file_
	Also save the runs of the last side. The file is replaced as a whole.

The exit status is 0 if all is surely within the limits, 1 if something is
surely over one, 2 if it cannot tell, 125 if *cpcctl* or a command failed, and
128+_n_ if signal _n_ ended it.

# EXEC

*cpcctl exec* [*-v*] [*--*] _command_ [_argument_...]

Runs a program, such as *perf stat* or one that uses PAPI, whose
*perf_event_open*(2) calls then go to the daemon, as do those of its children.
It takes the grant *direct*. The program gets real descriptors for what your
grants allow, and cannot sample. No counter is pinned, and a core's hardware
counter for a whole CPU goes only to root. A static, Go or set-id program is
not served, and gets a warning.

*-v*, *--verbose*
	Say why each counter is refused, even if the program goes on without it.
	*CPCD_EXEC_VERBOSE=1* does the same.

The exit status is the command's, 126 or 127 if it cannot be run, and 125 if
the daemon cannot serve it. The command has not been started then.

# TOP

*cpcctl top* [_options_]

A live table of rates, with IPC where there are hardware counters. *~* marks an
estimate, and a row that may have lost counts has the cause after its name.
Without the *cpus* grant it shows only what you may count, and the total is the
sum of those rows.

*--by* *process*|*thread*|*cgroup*
	What a row is. The table names pods, containers, Slurm jobs and units in
	short, as in _job 12/step 0_; machine output gives a cgroup's path.

*-e* _events_; *-C* _cpus_
	As for *stat*.

*-I*, *--interval* _ms_
	The time between tables. The default is 1000.

*-s*, *--sort* _field_; *-r*, *--reverse*
	Sort by *cpu*, *ipc*, *id*, *name* or an event.

*--rows* _n_
	Only the first _n_ rows.

*-b*, *--batch*; *-n*, *--iterations* _n_
	Print one table after another, as it does in a pipe; the same, and stop
	after _n_.

*-x* _separator_; *--csv*; *-j*, *--json*
	Print each interval's counts to standard output, as *stat -I* does.

The keys *p*, *t* and *c* choose processes, threads or cgroups. *<* and *>*, or
left and right, sort by another field, and *r* reverses. Up, down, Page Up, Page
Down and Home scroll. Space holds the table, and *q* quits.

# LIST

*cpcctl list* [_options_] [_pattern_]

Lists events and metrics, where each name comes from, and whether you can count
each event here. _pattern_ is part of a name, a topic or a metric group, in any
letter case.

*-v*, *--long*; *--full*
	Long descriptions; also aliases, PMU, counters, the default sampling period
	and expressions.

*--names*; *--topics*
	Only names and aliases, one on each line; only topics and metric groups.

*-j*, *--json*
	An object on each line, with all that is known.

*--events*; *--metrics*; *--available*
	Only events; only metrics; no event that you cannot count here.

*--cpuid* _id_; *--event-tables* _directory_
	As for *encode*. With either, no daemon is needed.

# INFO

*cpcctl info* [*--json* | *--self-test*]

Shows the back end, the PMUs, your grants and quotas, and for what is
unavailable, the cause and the fix.

*--self-test* also counts work of known length on its own thread, and prints a
report to send with a bug. It checks page faults, context switches and both
clocks; instructions and branches, as the difference of two loops, on x86 and
arm64; multiplexing; and direct samples against those by request. An exact count
must be within 0.1% of the truth. An estimate must be within 5%, with the truth
inside its bounds. What cannot be checked is reported as skipped.

# STATUS

*cpcctl status* [*--all*] [*--json*]

Shows the daemon's totals, each binding with its coverage and, on the *msr* back
end, what each counter is doing. Other users' bindings need the *any-task*
grant. *--all* lists free counters too. With *--json* each line is an object
whose _type_ is *daemon*, *binding* or *pic*. A request that may have lost counts
shows its cause in place of its coverage, and in JSON has _cause_. A counter of
*exec* is marked as passed, and has no coverage.

# TABLES

*cpcctl tables install* [*--into* _directory_ | *--config* _file_] [*--cpuid* _id_] [_source_]

Installs the vendors' event tables, whole or not at all. A reload of *cpcd*(8)
picks them up. _source_ is a directory or a tar archive of Linux's source or of
intel/perfmon, or a linux-source package. Without it, the newest linux-source
package of Debian or Ubuntu is taken from _/usr/src_, or downloaded and not
installed.

They go to *--into*, or else to *event-tables* of the daemon's configuration.
They are checked for this processor, or for *--cpuid*. Tables that do not know
it are installed with a warning, but never over ones that do. The exit status is
1 if nothing was installed, and 2 for a usage error.

# ENCODE

*cpcctl encode* [*--cpuid* _id_] [*--event-tables* _directory_] [*--json*] _event_...

Prints the register values that count each event, and needs no daemon. _id_
names another processor as a _mapfile.csv_ does: *AuthenticAMD-25-1-1*,
*GenuineIntel-6-55-4* or *0x00000000410fd0c0*. _directory_ is a pmu-events or
perfmon tree.

In JSON, _config_ is the event-select value without the mode, interrupt and
enable bits, _extra_ is the value of an extra register, and _pics_ lists the
general counters that can count the event.

# CPUTRACK AND CPUSTAT

*cpcctl cputrack* [*-T* _seconds_] [*-N* _count_] [*-Defhntv*] [*-o* _file_] *-c* _spec_... _command_ | *-p* _pid_

*cpcctl cpustat* *-c* _spec_... [*-p* _seconds_] [*-T* *u*|*d*] [*-Dhnst*] [_interval_ [_count_]]

The illumos tools, with their flags, specs and columns. *cputrack* counts for
each thread of a process. *cpustat* counts for each CPU, and needs the *cpus*
grant. *--help* explains the flags and the specs, and _docs/libcpc.md_ says where
they differ from the originals.

# MACHINE OUTPUT

It is the same in every locale. Notes and errors go to standard error, as lines
that start with *cpcctl:*. Use *-o* to keep them, and the command's own output,
out of the counts.

*--json* prints an object on each line, with the fields that apply. *--csv* has a
header and all of the fields, in this order. An empty field stands for null.

_time_
	With *-I*: the end of the interval, in seconds since counting began.

_cpu_, _cgroup_, _pid_, _tid_, _command_
	What the row is about.

_event_, _metric_, _pmu_
	The request as typed; or a metric's name and its core type.

_mode_, _state_
	*user*, *kernel* or *all*; *exact*, *estimated* or *waiting*, or with
	*--keep-going*, *not-supported*.

_count_, _low_, _high_
	The count and its bounds, or null for no count or no bound. Clocks count
	nanoseconds. With *-r* they are means, and may have a fraction.

_enabled\_ns_, _running\_ns_
	How long the event was to be counted, and how long it was on a counter.

_stddev_
	With *-r*: the standard deviation of the count, or null for one run.

_value_, _unit_
	A metric's result, or null if it has none. For an event with a scale, such
	as energy, the count times the scale.

_rest_
	*true* on the row for all that belongs to no other.

_ended_
	Why counting ended early: *privileged-exec*, *removed* or *withdrawn*.

_cause_
	Why counts may be missing; see *CAUSES*.

_error_
	Of an estimate: the standard error of _count_, or null where it is not known,
	as for any metric. With *-r* it is that of the mean, and leaves out how the
	runs differ, which _stddev_ gives.

_name_, _group_, _pass_
	The request's *name=* term; the number of its braces, from 1; with
	*--passes*, the pass that counted it.

_domain_, _cpus_
	With *--per-core* and the like: a name such as *S0-D0-C1*, and its number of
	CPUs.

_region_, _calls_
	With *--regions*: the region's name, and how often it ended.

_elapsed\_ns_, _user\_ns_, _system\_ns_, _runs_
	The time of the run, the interval or the region; those of a command that has
	ended, in each mode; and the number of runs of which they are the means. With
	*--null*, one row has only these.

*-j* is *--json* with these keys of *perf-stat*(1) as well: _interval_,
_counter-value_, _event-runtime_, _pcnt-running_, _metric-value_ and
_metric-unit_. There, _event_ is the *name=* term if there is one.

*-x* has the columns of *perf-stat*(1): the time with *-I*; the CPU, the thread,
the region, or the domain and its number of CPUs; the count, its unit, the
event, the cgroup with *-G*, the deviation with *-r*, the running time, the
coverage, and a rate or metric with its unit. Clocks are in milliseconds, and
*<not counted>* stands for waiting. It has no bounds. After a loss the coverage
is below 100, and the last column ends in *(incomplete:* _cause_*)*.

Names are other people's text. In tables, CSV and *-x*, control characters and
bytes that are not UTF-8 become *?*. In CSV and *-x*, a field that holds the
separator or a quote is quoted, and one that starts with *=*, *+*, *-* or *@*
gets a leading apostrophe. JSON escapes control characters, and has U+FFFD for
bytes that are not UTF-8.

# EXIT STATUS

*stat* exits with its command's status, or 128+_n_ if signal _n_ killed it; with
*-r*, that of the last run that failed. It exits with 127 if the command was not
found, 126 if it could not be run, and 125 for a failure of its own, such as an
error in writing the counts.

*top*, *list*, *info* and *status* exit with 1 on a failure, which includes a
failed self-test. An unknown command, or a bad option before it, gives 125.

# EXAMPLES

```
cpcctl stat -- make
cpcctl stat -r 5 -e '{cycles,instructions}' -- ./benchmark
cpcctl stat -M ipc -p 1234 --per-thread --timeout 5000
cpcctl stat -G system.slice,user.slice -I 1000 --json -o counts.json
cpcctl top --by cgroup --sort ipc
```

# SEE ALSO

*cpcd*(8), *cpcd.conf*(5), *cpcd-exporter*(8), *libcpcd*(3), *perf-stat*(1)
