"""A line for each cgroup that ends."""

import json
import time

import pytest
from rig import ALLOW_ALL, ROOT, SOURCE_DIR, WITHOUT_BPF, wait_until
from scraping import Exporter, make_children, touch_pages

pytestmark = pytest.mark.root


def read_lines(*paths):
    texts = [path.read_text() for path in paths if path.exists()]
    return [json.loads(line) for text in texts for line in text.splitlines(keepends=True) if line.endswith("\n")]


class Node:
    """An exporter that writes the totals of the children of one cgroup, and that nobody scrapes."""

    def __init__(self, rig, events="page-faults:u", **daemon_options):
        if not daemon_options:
            rig.require_bpf()
        self.rig, self.top, self.path = rig, rig.cgroup(), rig.directory() / "totals.jsonl"
        self.daemon, self._events = rig.daemon(ALLOW_ALL, **daemon_options), events

    def export(self, glob="*", **options):
        arguments = ["-e", self._events, "--cgroups", f"/{self.top.name}/{glob}", "--totals", self.path]
        return Exporter(self.daemon, *arguments, **options)

    def run(self, name, pages):
        (cgroup,) = make_children(self.top, name)
        touch_pages(self.rig, cgroup, pages)
        return cgroup

    def lines(self, n):
        wait_until(lambda: len(read_lines(self.path)) >= n, f"{n} totals")
        return read_lines(self.path)


def outcome(line):
    (reading,) = line["readings"]
    return line["cgroup"].split("/", 2)[2], round(reading["count"] or 0, -2), reading["state"], reading.get("cause")


def test_a_thousand_short_jobs_each_get_their_line_through_rotations(rig):
    node = Node(rig, "minor-faults")
    (scope,) = make_children(node.top, "slurmstepd.scope")
    exporter, before = node.export("slurmstepd.scope/*"), time.time()
    job = scope / "job_@@@@@@@@"
    jobs = rig.spawn("tests/exporter/jobs", 1000, 3, 50, 50, job, job / "step_0", user=ROOT)

    def rotate_and_count():
        if node.path.exists():
            node.path.rename(f"{node.path}.{time.monotonic_ns()}")
        return len(read_lines(*node.path.parent.glob("*.jsonl.*"))) >= 1000

    wait_until(rotate_and_count, "1,000 totals")
    truths = dict(map(int, line.split()) for line in jobs.finish().stdout.splitlines())
    exporter.stop()
    lines = read_lines(*node.path.parent.iterdir())
    assert sorted(int(line["slurm_job"]) for line in lines) == list(range(1000))
    n_exact = 0
    for line in lines:
        (reading,), number = line["readings"], int(line["slurm_job"])
        assert before <= line["start"] <= line["end"] - 0.05 and line["end"] <= time.time()
        assert truths[number] >= 100 + number % 100
        # A kernel that does not trace every switch leaves a slice unattributed now and then, and the line says so.
        assert reading["count"] == truths[number] or reading["cause"] == "lost-records"
        n_exact += reading["state"] == "exact"
    print(f"{n_exact} of 1,000 are exact")
    assert n_exact >= 900


def test_a_line_has_the_released_form_and_the_rows_of_stat(rig):
    node = Node(rig, "page-faults:u,task-clock")
    exporter = node.export("*/*")
    node.run("slurmstepd.scope/job_12", 1000).rmdir()
    exporter.stop()
    (line,), (released,) = node.lines(1), read_lines(SOURCE_DIR / "tests/released/totals-1.jsonl")
    assert {key: type(value) for key, value in line.items()} == {key: type(value) for key, value in released.items()}
    rows = node.daemon.stat("-e", "page-faults:u,task-clock", "--", "true")
    for reading, row, old in zip(line["readings"], rows, released["readings"], strict=True):
        assert list(reading) == list(old) == list(row)[:len(old)]
        assert reading["elapsed_ns"] / 1e9 == pytest.approx(line["end"] - line["start"], abs=1e-5)
        assert [reading[key] for key in ("event", "mode", "state")] == [row[key] for key in ("event", "mode", "state")]


def test_cgroups_that_take_one_path_in_turn_are_told_apart(rig):
    node = Node(rig)
    node.export()
    for pages in 1000, 2000, 3000:
        node.run("db.service/workers", pages).rmdir()
        (node.top / "db.service").rmdir()
    node.run("db.service/workers", 500)
    assert [outcome(line) for line in node.lines(3)] == [("db.service", n, "exact", None) for n in (1000, 2000, 3000)]


def test_what_ran_before_the_exporter_or_spans_a_restart_is_not_exact(rig):
    node = Node(rig)
    early, (unused,) = node.run("early", 500), make_children(node.top, "unused")
    exporter = node.export()
    for cgroup in early, unused:
        touch_pages(rig, cgroup, 1000)
        cgroup.rmdir()
    spanning, unseen = node.run("spanning", 2000), node.run("unseen", 700)
    node.run("just-in-time", 300).rmdir()
    node.daemon.stop()
    unseen.rmdir()
    node.daemon.start()
    wait_until(lambda: "connected to the daemon" in exporter.log(), "it to connect")
    touch_pages(rig, spanning, 2000)
    spanning.rmdir()
    node.run("late", 400).rmdir()
    assert sorted(map(outcome, node.lines(6))) == [
        ("early", 1000, "estimated", "missed-start"),
        ("just-in-time", 300, "exact", None),
        ("late", 400, "exact", None),
        ("spanning", 4000, "estimated", "restart"),
        ("unseen", 700, "estimated", "restart"),
        ("unused", 1000, "exact", None),
    ]
    assert all((line["readings"][0]["high"] is None) == bool(outcome(line)[3]) for line in node.lines(6))


def test_lines_wait_whole_while_the_file_cannot_take_them(rig):
    node = Node(rig)
    exporter = node.export(prefix=["prlimit", "--fsize=4096"])
    padding = json.dumps("x" * 4000) + "\n"
    node.path.write_text(padding)
    node.run("job", 1000).rmdir()
    exporter.until(lambda page: page.total("cpcd_exporter_totals_pending") == 1)
    assert node.path.read_text() == padding and "cannot write totals" in exporter.log()
    node.path.unlink()
    assert [outcome(line) for line in node.lines(1)] == [("job", 1000, "exact", None)]


def test_a_file_that_cannot_be_made_stops_the_start(rig):
    result = rig.run("cpcd-exporter", "--config=/dev/null", "--discover=slurm", "--totals=/nonexistent/totals")
    assert result.returncode == 2 and "cannot write totals to /nonexistent/totals: No such file" in result.stderr


def test_without_bpf_only_a_cgroup_that_was_bound_in_time_is_exact(rig):
    rig.require_perf_cgroups()
    node = Node(rig, prefix=WITHOUT_BPF)
    early, (unused,) = node.run("early", 500), make_children(node.top, "unused")
    node.export()
    for cgroup in early, unused:
        touch_pages(rig, cgroup, 1000)
        cgroup.rmdir()
    expected = [("early", 1000, "estimated", "missed-start"), ("unused", 1000, "exact", None)]
    assert sorted(map(outcome, node.lines(2))) == expected


@pytest.mark.slow
@pytest.mark.parametrize("more_events", ["", ",cpu-clock"])
def test_on_msr_a_total_lies_within_its_bounds(rig, more_events):
    rig.require_perf_cgroups()
    model = rig.model("zen3")
    node = Node(rig, f"{model.fault_event}:u{more_events}", model=model)
    exporter = node.export()
    job = node.run("job", 20000)
    time.sleep(0.1)
    job.rmdir()
    node.lines(1)
    exporter.fresh()
    exporter.stop()
    (line,) = node.lines(1)
    reading = line["readings"][0]
    assert reading["low"] <= 20030 and (reading["high"] is None or reading["high"] >= 20000)
    assert reading["count"] > 0
