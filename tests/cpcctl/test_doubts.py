"""Causes and standard errors in each kind of output. A relay puts them into the replies of a real daemon."""

import csv
import io
import json
import re

import pytest
from rig import ALLOW_ALL, pb
from rig.relay import Relay, lose

NOTE = r"unknown part of the counts may be missing \(table-full\)"


@pytest.fixture(scope="module", name="daemon")
def shared_daemon(module_rig):
    return module_rig.daemon(ALLOW_ALL)


def through(daemon, edit, *arguments, **options):
    return daemon.cpcctl("--socket", Relay(daemon, edit).socket, *arguments, check=True, **options)


def objects_in(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def lose_first(reply):
    for readings in reply.sample.readings, *(row.readings for row in reply.sample.rows):
        if readings:
            lose(readings[0], pb.CAUSE_TABLE_FULL)


@pytest.mark.parametrize("repeat", [[], ["-r", "3"]], ids=["once", "mean"])
def test_stat_shows_the_cause_in_every_format(daemon, repeat):
    def stat(*options):
        return through(daemon, lose_first, "stat", "-e", "faults:u,task-clock", *repeat, *options, "--", "true").stderr

    table = stat()
    assert re.search(r"~[\d.]+ +faults:u .* \(incomplete: table-full\)\n", table) and "coverage" not in table
    assert len(re.findall(NOTE, table)) == 1
    lost, whole = objects_in(stat("--json"))
    assert (lost["state"], lost["cause"], lost["high"], lost["error"]) == ("estimated", "table-full", None, None)
    assert whole["state"] == "exact" and not {"cause", "error"} & set(whole)
    header, lost, whole = list(csv.reader(io.StringIO(stat("--csv"))))[:3]
    assert (header[20:23], lost[21:23], whole[21:23]) == (["ended", "cause", "error"], ["table-full", ""], ["", ""])
    lost, whole, note = stat("-x", ";").splitlines()
    assert re.search(r";99\.99;.*\(incomplete: table-full\)$", lost) and lost.count(";") == whole.count(";")
    assert re.search(NOTE, note)


def test_only_the_interval_of_a_loss_has_its_cause(daemon):
    samples = []

    def lose_in_the_second(reply):
        if reply.HasField("sample"):
            samples.append(reply)
            if len(samples) > 1:
                lose_first(reply)
            if len(samples) == 3:
                (daemon.rig.home / "enough").touch()

    wait = "until test -e enough; do sleep 0.01; done"
    output = through(daemon, lose_in_the_second, "stat", "--json", "-I10", "-e", "faults:u", "sh", "-c", wait).stderr
    causes = [row.get("cause") for row in objects_in(output)]
    assert causes[:3] == [None, "table-full", None] and not any(causes[3:]) and re.search(NOTE, output)


def test_a_cause_from_a_later_daemon_explains_a_wait(daemon):
    def lose_all(reply):
        for reading in reply.sample.readings:
            reading.Clear()
            lose(reading, 999)

    table = through(daemon, lose_all, "stat", "-e", "faults:u", "true").stderr
    assert re.search(r"<waiting> +faults:u +\(incomplete: unknown\)", table)
    assert "No count for faults:u: it may have been lost (unknown)" in table


@pytest.mark.root
def test_a_loss_that_no_row_has_is_noted(daemon):
    def lose_total(reply):
        if reply.sample.readings:
            lose(reply.sample.readings[0], pb.CAUSE_TABLE_FULL)

    assert re.search(NOTE, through(daemon, lose_total, "stat", "--per-thread", "-e", "faults", "true").stderr)


@pytest.mark.root
def test_a_metric_has_the_cause_of_its_input(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    rows = objects_in(through(daemon, lose_first, "stat", "--json", "-M", "ipc", "true").stderr)
    assert (rows[-1]["metric"], rows[-1]["cause"]) == ("ipc", "table-full")


@pytest.mark.root
def test_top_and_cpustat_mark_their_rows(daemon):
    def lose_again():
        samples = []

        def edit(reply):
            if reply.sample.readings:
                samples.append(reply)
                lose(reply.sample.readings[0], pb.CAUSE_TABLE_FULL, len(samples))
            for row in reply.sample.rows:
                lose(row.readings[0], pb.CAUSE_TABLE_FULL)

        return edit

    result = through(daemon, lose_again(), "top", "-e", "cs", "-I", "10", "-n", "2")
    assert result.stdout.count("(total) (incomplete: table-full)") == 2 and len(re.findall(NOTE, result.stderr)) == 1
    rows = through(daemon, lose_again(), "cpustat", "-n", "-c", "page-faults", "0.01", "1").stdout.splitlines()
    assert rows and all(row.endswith("# incomplete: table-full") for row in rows)


def test_status_shows_the_cause_in_place_of_the_coverage(rig):
    def lose_held(reply):
        for holder in reply.status.holders:
            holder.requests[0].cause = pb.CAUSE_LOST_RECORDS

    daemon = rig.daemon()
    daemon.connect().bind("page-faults:u", process=rig.workload().pid)
    assert re.search(r" -  user +page-faults \(incomplete: lost-records\)", through(daemon, lose_held, "status").stdout)
    binding = objects_in(through(daemon, lose_held, "status", "--json").stdout)[1]
    assert binding["requests"][0]["cause"] == "lost-records"


def test_an_estimate_shows_its_standard_error(daemon):
    def estimate(reply):
        for reading in reply.sample.readings:
            reading.count, reading.low, reading.high, reading.variance = 1234, 617, 617, 37**2
            reading.enabled_ns, reading.running_ns = 2000, 1000

    def stat(*options, locale="C"):
        return through(daemon, estimate, "stat", "-e", "faults:u", *options, "true", env={"LC_ALL": locale}).stderr

    assert "~1,234 +- 3% " in stat() and "~1,234 ± 3% " in stat(locale="C.UTF-8")
    assert objects_in(stat("--json"))[0]["error"] == 37
    assert objects_in(stat("--json", "-r", "4"))[0]["error"] == 18.5
