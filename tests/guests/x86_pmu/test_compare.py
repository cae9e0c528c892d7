"""`cpcctl compare` on instructions, for an unprivileged user."""

import json
import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "compare"))

from comparing import OVER, WITHIN, recipe  # noqa: E402

pytestmark = pytest.mark.profiles("skylake")

LENGTH = 4_000_000


@pytest.fixture(autouse=True)
def daemon(guest):
    guest.start_daemon()


def compare(guest, arguments):
    """The status, and the rows by region and name."""
    status, output = guest.attempt(f"cpcctl compare --json {arguments}", "nobody")
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return status, {(row.get("region"), row.get("event") or row["metric"]): row for row in rows}


def loops(*lengths):
    return " ".join(f"'probe loop {length}'" for length in lengths)


def test_half_a_percent_more_instructions_are_over_every_time(guest):
    (whole,) = guest.rows(f"cpcctl stat --json -e instructions -- probe loop {LENGTH}", "nobody")
    more = LENGTH + whole["count"] // 800 * 4
    for _ in range(2 * int(os.environ.get("CPCD_TRIALS_FACTOR", 1))):
        status, rows = compare(guest, f"--limit 0.2 {loops(LENGTH, more)}")
        assert status == OVER and [name for (_, name), row in rows.items() if row["verdict"]] == ["instructions"]
        assert rows[None, "instructions"]["change_percent"] == pytest.approx(0.5, abs=0.01)
    assert compare(guest, f"--limit 0.2 {loops(LENGTH, LENGTH)}")[0] == WITHIN


def test_more_events_than_counters_are_counted_in_passes(guest):
    events = ",".join(f"cpu/event=0xc4,umask={umask}/" for umask in range(1, 7))
    status, rows = compare(guest, f"-r 3 -e {events} -M ipc --limit 1 {loops(LENGTH, LENGTH)}")
    assert status == WITHIN and len(rows) == 9 and {row["side"]["state"] for row in rows.values()} == {"exact"}
    assert rows[None, "ipc"]["side"]["mean"] == pytest.approx(0.5, rel=0.001)


def test_a_region_is_compared_by_its_instructions(guest):
    sides = " ".join(f"'/build/tests/regions/marked begin loop rounds {n} end loop'" for n in (10000, 10050))
    status, rows = compare(guest, f"-r 3 --regions -e instructions -M ipc --limit instructions@loop=0.2 {sides}")
    row = rows["loop", "instructions"]
    assert status == OVER and row["side"]["mean"] - row["baseline"]["mean"] == pytest.approx(50 * 128, abs=100)
    assert rows["loop", "ipc"]["side"]["mean"] == pytest.approx(0.5, rel=0.01)


def test_the_guides_job_as_it_is_written(guest):
    """The guest's kernel denies perf_event_open to the job's user, as a container would."""
    guest.run("mkdir -p /run/job/base /run/job/head; chmod 777 /run/job")
    guest.write("/run/job/compare.sh", recipe())
    for length, status in [(LENGTH, WITHIN), (LENGTH * 102 // 100, OVER)]:
        for name, own in [("base", LENGTH), ("head", length)]:
            guest.write(f"/run/job/{name}/benchmark", f"#!/bin/sh\nexec probe loop {own}")
        guest.run("chmod +x /run/job/*/benchmark")
        assert guest.attempt("cd /run/job && sh compare.sh", "nobody")[0] == status
    guest.run("rm -r /run/job")
