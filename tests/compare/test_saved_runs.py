"""--save, and comparisons of saved runs."""

import json
import os
import resource

import pytest
from comparing import FAILED, OVER, UNDECIDED, WITHIN, assert_refused, compare_saved, rows_of, saved_run, side
from rig import SOURCE_DIR

STEADY = [10**6] * 8


def save(daemon, name, *arguments, **options):
    return daemon.cpcctl("stat", "--save", name, *arguments, **options)


def test_a_file_has_every_run_and_where_it_was_made(rig, daemon):
    command = ["true", "a b", 'é"\n']
    result = save(daemon, "s.json", "--json", "-r3", "-e", "faults:u,task-clock", "--", *command, check=True)
    saved, info = json.loads((rig.home / "s.json").read_text()), json.loads(daemon.cpcctl("info", "--json").stdout)
    assert (saved["version"], saved["command"], saved["kernel"]) == (1, command, os.uname().release)
    assert (saved["processor"], saved["backend"]) == (info["processor"], "perf")
    columns = [(column["event"], column["canonical"], column["mode"]) for column in saved["columns"]]
    assert columns == [("faults:u", "page-faults", "user"), ("task-clock", "task-clock", "all")]
    counts = [run["parts"][0]["readings"][1]["count"] for run in saved["runs"]]
    assert len(counts) == 3 and sum(counts) / 3 == pytest.approx(json.loads(result.stderr.splitlines()[1])["count"])


def test_a_command_counts_what_the_baseline_has_and_becomes_the_next(rig, daemon):
    save(daemon, "s.json", "-r8", "-e", "faults", "--", *rig.command("pages 1000"), check=True)
    more = side(rig, "pages 1300")
    result = daemon.cpcctl("compare", "--json", "--limit=5", "--save=s.json", "@s.json", more)
    assert (result.returncode, [row["event"] for row in rows_of(result)]) == (OVER, ["faults"])
    assert daemon.cpcctl("compare", "--limit=5", "-epage-faults", "@s.json", more).returncode == WITHIN
    assert_refused(daemon.cpcctl("compare", "-emajor-faults", "@s.json", more), "'@s.json' has no major-faults")


@pytest.mark.parametrize("command", [["stat", "true"], ["compare", "true", "true"]], ids=lambda command: command[0])
def test_a_file_is_written_whole_or_not_at_all(rig, daemon, command):
    def run(**options):
        return daemon.cpcctl(command[0], "--save=link", "-r20", "-efaults", *command[1:], **options)

    (rig.home / "link").symlink_to("kept.json")
    rig.run("sh", "-c", "echo old >kept.json; chmod 640 kept.json", check=True)
    result = run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert result.returncode == FAILED and "cannot save to link: File too large" in result.stderr
    assert (rig.home / "link").read_text() == "old\n"
    run(check=True)
    assert len(json.loads((rig.home / "kept.json").read_text())["runs"]) == 20
    assert (rig.home / "kept.json").stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in rig.home.iterdir()) == ["kept.json", "link"]


@pytest.mark.parametrize("path, cause", [("no/file", "No such file"), (".", "regular"), ("pipe", "regular")])
def test_a_file_that_cannot_be_written_is_found_before_any_run(rig, daemon, path, cause):
    os.mkfifo(rig.home / "pipe")
    assert_refused(daemon.cpcctl("compare", "--save", path, "touch ran", "true"), cause)
    assert not (rig.home / "ran").exists()


def test_a_failed_command_is_no_baseline(daemon):
    save(daemon, "s.json", "-efaults", "false")
    assert_refused(daemon.cpcctl("compare", "@s.json", "true"), "run 1 of '@s.json' failed")


def test_another_processor_is_refused_before_any_run(rig, daemon):
    (rig.home / "s.json").write_text(json.dumps(saved_run(STEADY, "page-faults", processor="GenuineIntel-5-2-1")))
    assert_refused(daemon.cpcctl("compare", "@s.json", "touch ran"), "GenuineIntel-5-2-1", "one kind of processor")
    assert not (rig.home / "ran").exists()


@pytest.mark.parametrize(
    "difference, words",
    [
        ({"mode": "all"}, ["in user mode", "in user and kernel mode"]),
        ({"processor": None}, ["AuthenticAMD-25-1-1", "unknown"]),
        ({"target": "cpus"}, ["'command'", "'cpus'"]),
        ({"event": "cycles"}, ["'@b.json' has no instructions"]),
        ({"version": 2}, ["version 2", "newer cpcctl"]),
        ({"format": "other"}, ["not a saved run"]),
        ({"runs": []}, ["damaged", "no runs"]),
        ({"runs": [{}]}, ["damaged, in run 1", "exit_status"]),
        ({"columns": [{"metric": "ipc", "mode": "user"}]}, ["damaged, in run 1", "value"]),
        ({"columns": [{"metric": "ipc", "mode": "user"}] * 2}, ["one reading for each column"]),
        ({"mode": "guest"}, ["damaged, in column 1"]),
    ],
    ids=str,
)
def test_unlike_or_damaged_sides_are_refused(rig, difference, words):
    assert_refused(compare_saved(rig, [saved_run(STEADY), saved_run(STEADY, **difference)]), *words)


@pytest.mark.parametrize(
    "count",
    [-1, "5", None, 1e30, {"state": "exact", "count": 5, "low": 4, "high": 4}, {"state": "sure"}, {"state": "exact"}],
    ids=str,
)
def test_a_count_that_cannot_be_is_refused(rig, count):
    assert_refused(compare_saved(rig, [saved_run(STEADY), saved_run([1, count])]), "b.json is damaged, in run 2")


def test_what_is_no_saved_run_is_refused(rig):
    text = json.dumps(saved_run(STEADY))
    for other in ["", text[:-40], '{"event":"cycles"}\n{"event":"branches"}\n', "[]"]:
        assert_refused(compare_saved(rig, [text, other]), "b.json is not a saved run")
    assert_refused(rig.run("cpcctl", "compare", "@a.json", "@gone"), "gone: No such file")
    assert_refused(rig.run("cpcctl", "compare", "@a.json", "@."), "Is a directory")


def test_layout_further_keys_and_the_largest_counts_are_read(rig):
    document = saved_run([2**64 - 1] * 8)
    other = json.dumps({**document, "later": 1, "kernel": "7.0"}, indent=4, sort_keys=True).replace("\n", "\r\n")
    result = compare_saved(rig, [document, other], "--json", "--limit=0", check=True)
    assert rows_of(result)[0]["side"]["mean"] == pytest.approx(2**64) and "and B on 7.0" in result.stderr


def test_one_saved_run_gives_a_change_but_no_verdict(rig):
    result = compare_saved(rig, [saved_run([500000]), saved_run(STEADY)], "--json", "--limit=1")
    (row,) = rows_of(result)
    assert (result.returncode, row["change_percent"], row["low_percent"]) == (UNDECIDED, 100, None)
    assert "save it with -r 10" in result.stderr


def test_the_most_specific_limit_applies(rig):
    sides = [saved_run([[(None, count), ("a=b", count), ("c", count)]] * 8) for count in [10**6, 1025000]]
    limits = ["Instructions:u@a=b=4", "@a=b=1", "@c=3%", "instructions=2", "9"]
    result = compare_saved(rig, sides, "--json", "--regions", *(f"--limit={limit}" for limit in limits))
    found = [(row.get("region"), row["limit_percent"], row["verdict"]) for row in rows_of(result)]
    assert (result.returncode, found) == (OVER, [(None, 2, "over"), ("a=b", 4, "within"), ("c", 3, "within")])
    assert_refused(compare_saved(rig, sides, "--regions", "--limit=@d=1"), "region 'd'")


def test_a_renamed_region_does_not_pass(rig):
    sides = [saved_run([[("kept", 10**6), (name, 10**6)]] * 8) for name in ["old", "new"]]
    result = compare_saved(rig, sides, "--regions", "--limit=1")
    assert result.returncode == UNDECIDED and "B never entered the region old" in result.stdout
    assert compare_saved(rig, sides, "--regions", "--limit=@kept=1").returncode == WITHIN
    assert_refused(compare_saved(rig, sides, "--limit=1"), "give --regions")


def test_a_run_that_skips_a_region_has_no_events_in_it(rig):
    runs = [[(None, 100), ("rare", 40)], [(None, 100)]] * 4
    _, row = rows_of(compare_saved(rig, [saved_run(runs)] * 2, "--regions", "--json", check=True))
    assert (row["side"]["mean"], row["side"]["calls"], row["side"]["runs"]) == (20, 0.5, 8)


def test_the_released_sample_still_opens(rig):
    sample = (SOURCE_DIR / "tests/released/saved-run-1.json").read_text()
    rows = rows_of(compare_saved(rig, [sample] * 2, "--json", "--regions", "--limit=1", check=True))
    found = {(row.get("region"), row.get("event") or row["metric"]): row for row in rows}
    assert found["loop", "instructions"]["side"]["mean"] == pytest.approx(1280000, rel=0.01)
    assert found["loop", "ipc"]["side"]["mean"] == pytest.approx(0.5, rel=0.01)
    assert {name for (_, name), row in found.items() if row["verdict"]} == {"instructions", "ipc"}
    chosen = rows_of(compare_saved(rig, [sample] * 2, "--json", "--regions", "-ecycles:u", "-MIPC", check=True))
    assert {row.get("event") or row["metric"] for row in chosen} == {"cycles", "ipc"}
