"""Runs a command under `cpcctl stat --regions`. The program `marked` takes these steps:

begin NAME, end NAME      the markers; NULL is the null pointer
names N                   begins and ends N regions, with names from one buffer
pages N, rounds N         touches N fresh pages; goes round a loop, of 128 instructions on x86-64
sleep MS, rest TEXT       sleeps; prints the text and waits for a byte of input
repeat N [ ... ]          runs the steps N times
threads N [ ... ]         in N threads at once
forks N [ ... ]           in N children, one after another; `clones` makes them behind libc's back
signal N, become UID      raises a signal; changes its user
scribble-head BYTE        overwrites the start of the table, and exits; `scribble-slots` its first slots
"""

import json
from typing import NamedTuple

from rig import NOBODY, ROOT

# The page faults that markers, the first run of the program's own code or a sanitizer may add in one thread.
SLACK = 40


class Run(NamedTuple):
    status: int
    regions: dict  # the row of the first event, by name
    rows: list
    messages: str

    def assert_faults(self, name, calls, n_pages, slack=SLACK):
        row = self.regions[name]
        assert (row["calls"], row["state"], row["low"], row["high"]) == (calls, "exact", row["count"], row["count"])
        assert n_pages <= row["count"] <= n_pages + slack

    def assert_lacks_calls(self, name, calls, cause):
        row = self.regions[name]
        assert (row["calls"], row["state"]) == (calls, "estimated" if calls else "waiting")
        assert (row["high"], row["cause"]) == (None, cause) and cause in self.messages


def marked(rig, steps):
    return [rig.program("tests/regions/marked"), *steps.split()]


def stat_arguments(command, events="page-faults:u", options=()):
    return ["stat", "--regions", "--json", "-e", events, *options, "--", *command]


def run_of(result):
    lines = result.stderr.splitlines()
    rows = [row for row in (json.loads(line) for line in lines if line.startswith("{")) if row.get("region")]
    regions = {}
    for row in rows:
        regions.setdefault(row["region"], row)
    return Run(result.returncode, regions, rows, "\n".join(line for line in lines if not line.startswith("{")))


def count_regions(daemon, command, events="page-faults:u", as_root=False, **options):
    return run_of(daemon.cpcctl(*stat_arguments(command, events), user=ROOT if as_root else NOBODY, **options))
