"""`cpcctl compare` on real commands."""

import shlex
import shutil
import signal
from pathlib import Path

import pytest
from comparing import FAILED, OVER, UNDECIDED, WITHIN, assert_refused, recipe, rows_of, side
from rig import ALLOW_ALL, pb, wait_until
from rig.relay import Relay, lose

FAULTS = ["-e", "page-faults"]


@pytest.fixture(scope="module", name="daemon")
def shared_daemon(module_rig):
    return module_rig.daemon()


@pytest.fixture(name="rig")
def daemons_rig(daemon):
    return daemon.rig


def pages(rig, *counts):
    return [side(rig, f"pages {count}") for count in counts]


def test_the_change_is_the_known_one(rig, daemon):
    rows = rows_of(daemon.cpcctl("compare", "--json", *FAULTS, *pages(rig, 1000, 1500, 500), check=True))
    assert [(row["event"], row["side"]["letter"], row["side"]["runs"], row["verdict"]) for row in rows] == [
        ("page-faults", "B", 10, None),
        ("page-faults", "C", 10, None),
    ]
    for row, rise in zip(rows, [500, -500]):
        assert row["side"]["mean"] - row["baseline"]["mean"] == pytest.approx(rise, abs=25)
        assert row["change_percent"] == pytest.approx(100 * (row["side"]["mean"] / row["baseline"]["mean"] - 1))
        assert row["low_percent"] < row["change_percent"] < row["high_percent"]


@pytest.mark.parametrize("count, status", [(1200, OVER), (1000, WITHIN), (500, WITHIN)])
def test_the_status_is_the_gate(rig, daemon, count, status):
    result = daemon.cpcctl("compare", "--json", *FAULTS, "--limit", "5", *pages(rig, 1000, count))
    (row,) = rows_of(result)
    assert (result.returncode, row["verdict"]) == (status, "over" if status else "within")
    assert row["side"]["runs"] in {8, 16, 32, 64}


def test_it_stops_at_the_cap_and_says_how_many_runs_would_tell(rig, daemon):
    # Every other run touches 100 pages more, on each side.
    script = 'if test -e "$0"; then rm "$0"; exec "$1" pages 100; fi; : >"$0"; exec "$1" pages 1'
    sides = [shlex.join(["sh", "-c", script, name, str(rig.program("workload"))]) for name in ["odd-a", "odd-b"]]
    result = daemon.cpcctl("compare", "--json", *FAULTS, "--limit", "2", *sides)
    (row,) = rows_of(result)
    assert (result.returncode, row["side"]["runs"]) == (UNDECIDED, 100) and row["runs_needed"] > 100
    assert f"(-r {row['runs_needed']})" in result.stderr


def test_the_sides_take_turns_after_a_warm_up_with_no_input_or_output(rig, daemon):
    sides = [f"sh -c 'echo noise; cat >>turns; printf {letter} >>turns'" for letter in "ab"]
    result = daemon.cpcctl("compare", *sides, "--json", *FAULTS, "-r3", "--warmup=2", input="input", check=True)
    assert (rig.home / "turns").read_text() == "ab" * 5
    assert [row["side"]["runs"] for row in rows_of(result)] == [3]


def test_a_side_has_the_shells_quoting(rig, daemon):
    line = """sh -c 'printf "[%s]" "$@" >words' - 'a b' "c'd" e\\ f '' "$WORD" '*|;'"""
    daemon.cpcctl("compare", *FAULTS, "-r1", "true", line, env={"WORD": "g h"}, check=True)
    assert (rig.home / "words").read_text() == "[a b][c'd][e f][][g h][*|;]"


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["true"], "2 to 26 sides"),
        (["true", " "], "has no command"),
        (["true", "true | cat"], "sh -c"),
        (["true", "true $(touch x)"], "sh -c"),
        (["true", "true 'a"], "not closed"),
        (["true", "true $NOT_SET_ANYWHERE"], "not set"),
        (["true", "false"], "'false' failed with status 1"),
        (["true", "sh -c 'kill -KILL $$'"], "status 137"),
        (["true", "no-such-command"], "command not found"),
        (["-e", "no-such-event", "true", "true"], "no-such-event"),
        (["--limit", "major-faults=1", *FAULTS, "true", "true"], "limit for major-faults, which is not counted"),
        (["--limit", "page-faults:k=1", *FAULTS, "true", "true"], "not counted"),
        (["--limit", "@parse=1", "true", "true"], "needs --regions"),
        (["--regions", *FAULTS, "-r2", "true", "true"], "no side has entered a region"),
        (["--json", "--markdown", "true", "true"], "not both"),
        (["-r0", "true", "true"], "-r takes"),
        *((["--limit", text, "true", "true"], "percentage") for text in ["", "-1", "0,5", "nan", "=1", "cycles", "1x"]),
    ],
)
def test_a_failure_names_its_cause(daemon, arguments, cause):
    assert_refused(daemon.cpcctl("compare", *arguments), cause)


def test_with_no_pmu_it_compares_what_there_is_and_says_so(rig, daemon):
    rig.require_no_pmu()
    result = daemon.cpcctl("compare", "--json", "--limit=1", *pages(rig, 100, 1000))
    limits = {row["event"]: row["limit_percent"] for row in rows_of(result)}
    assert result.returncode == OVER and "instructions are missing" in result.stderr
    assert {event for event in limits if limits[event]} == {"task-clock", "page-faults"} and "duration_time" in limits
    assert "instructions" in daemon.cpcctl("compare", "-r2", "true", "true", check=True).stdout
    assert_refused(daemon.cpcctl("compare", "--limit=instructions=1", "true", "true"), "no hardware counters")


def test_lost_counts_never_pass(rig, daemon):
    def lose_all(reply):
        for reading in reply.sample.readings:
            lose(reading, pb.CAUSE_TABLE_FULL)

    relay = ["--socket", Relay(daemon, lose_all).socket]
    result = daemon.cpcctl(*relay, "compare", *FAULTS, "--limit=50", "--save=lost.json", "true", "true")
    again = rig.run("cpcctl", "compare", "--limit=50", "@lost.json", "@lost.json")
    for each in result, again:
        assert each.returncode == UNDECIDED and "(8 " in each.stdout
        assert "(table-full)" in each.stdout and "no number of runs" in each.stdout


@pytest.mark.root
def test_estimates_on_the_registers_widen_the_interval_and_a_metric_gets_no_verdict(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3"))
    spin = side(rig, "spin 2")
    result = daemon.cpcctl("compare", "--json", "-Mipc", "-r3", "--limit=0", spin, spin)
    metric, *inputs = rows_of(result)
    assert (result.returncode, metric["metric"], metric["verdict"]) == (UNDECIDED, "ipc", "undecided")
    assert {(row["event"], row["verdict"]) for row in inputs} == {("instructions", None), ("cycles", None)}


def test_a_signal_gives_no_verdict_and_saves_nothing(rig, daemon):
    sides = ["true", "sh -c 'touch started; exec sleep 60'"]
    process = daemon.spawn("cpcctl", "compare", *FAULTS, "--limit=1", "--save=never.json", *sides)
    wait_until((rig.home / "started").exists)
    process.send_signal(signal.SIGTERM)
    result = process.finish()
    assert (result.returncode, result.stdout) == (128 + signal.SIGTERM, "") and not (rig.home / "never.json").exists()


def test_output_that_cannot_be_written_is_a_failure_and_not_a_verdict(rig, daemon):
    with open("/dev/full", "w") as full:
        assert daemon.cpcctl("compare", *FAULTS, "-r2", "true", "true", stdout=full).returncode == FAILED


def marked(rig, parse, render):
    steps = f"begin parse pages {parse} end parse repeat 2 [ begin render pages {render} end render ]"
    return f"{rig.program('tests/regions/marked')} {steps}"


@pytest.mark.parametrize("standalone", [False, True], ids=["daemon", "standalone"])
def test_a_rise_in_one_region_shows_though_the_whole_has_none(rig, daemon, standalone):
    if standalone:
        rig.require_paranoia(-1, 0, 1, 2)
    arguments = ["compare", "--json", "--regions", *FAULTS, "--limit=5", marked(rig, 500, 500), marked(rig, 700, 400)]
    path = f"{Path(rig.program('cpcd')).parent}:/usr/bin:/bin"
    result = daemon.cpcctl(*["--standalone"][:standalone], *arguments, env={"PATH": path})
    rows = {row.get("region"): row for row in rows_of(result)}
    assert result.returncode == OVER and set(rows) == {None, "parse", "render"} and rows[None]["verdict"] != "over"
    assert [(rows[name]["verdict"], rows[name]["side"]["calls"]) for name in ["parse", "render"]] == [
        ("over", 1),
        ("within", 2),
    ]
    assert rows["parse"]["side"]["mean"] - rows["parse"]["baseline"]["mean"] == pytest.approx(200, abs=5)


def test_regions_against_a_saved_run(rig, daemon):
    daemon.cpcctl("stat", "--regions", *FAULTS, "-r8", "--save=r.json", *marked(rig, 500, 500).split(), check=True)
    sides = ["@r.json", marked(rig, 700, 400)]
    assert daemon.cpcctl("compare", "--regions", "--limit=@render=1", *sides).returncode == WITHIN
    assert daemon.cpcctl("compare", "--regions", "--limit=page-faults@parse=1", *sides).returncode == OVER
    assert_refused(daemon.cpcctl("compare", *sides), "--regions for both")


def test_the_guides_job_runs_in_a_container(rig, daemon):
    """Its own namespaces, a filter on perf_event_open, and the daemon's directory. The guests count instructions."""
    container = "unshare --user --map-root-user --mount --pid --net --fork --mount-proc".split()
    if not shutil.which("unshare") or rig.run(*container, "true").returncode != 0:
        pytest.skip("an ordinary user cannot make namespaces here")
    job = rig.directory()
    (job / "compare.sh").write_text(recipe().replace("instructions:u", "page-faults:u"))
    mounts = 'mount -t tmpfs none /run; mkdir /run/cpcd; mount --bind -o ro "$0" /run/cpcd; exec "$@"'
    argv = [*container, "sh", "-ec", mounts, daemon.socket.parent, *rig.command("deny-perf exec"), "/bin/sh"]
    env = {"CPCD_SOCKET": None, "PATH": f"{Path(rig.program('cpcctl')).parent}:/usr/bin:/bin"}
    for count, status, verdict in [(2000, WITHIN, "**Within"), (2400, OVER, "**Over")]:
        for name, line in zip(["base", "head"], pages(rig, 2000, count)):
            (job / name).mkdir(exist_ok=True)
            (job / name / "benchmark").write_text(f"#!/bin/sh\nexec {line}\n")
            (job / name / "benchmark").chmod(0o755)
        result = rig.run(*argv, "compare.sh", env=env, cwd=job)
        assert result.returncode == status and result.stdout.startswith(verdict), result.stderr
