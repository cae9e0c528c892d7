"""Debian's programs, unmodified, as an ordinary user under a filter. Root's run without cpcd is the judge."""

import json
import signal

import pytest
from exec_checks import DIRECT, denied, perf_counts, require, under_exec
from rig import BUILD_DIR, OTHER, ROOT, allow, wait_until

pytestmark = pytest.mark.root


@pytest.fixture(scope="module")
def daemon(module_rig):
    return module_rig.daemon(DIRECT)


@pytest.fixture
def perf():
    require("perf")


def test_the_filter_denies_perf_by_itself(rig, daemon, perf):
    assert daemon.run(*denied(rig, "perf", "stat", "-e", "page-faults:u", "true")).returncode != 0


@pytest.mark.parametrize("arguments", ["-e page-faults:u", "-r 3 -e {page-faults,minor-faults,major-faults}:u"])
def test_perf_stat(rig, daemon, perf, arguments):
    """The library would cost each of the five programs some faults, if perf passed it on to them."""
    command = ["setarch", "-R", "perf", "stat", "-x,", *arguments.split(), "env", "env", "env", "env", "dd"]
    command += ["if=/dev/zero", "of=/dev/null", "bs=1", "count=1", "conv=swab", "status=none"]
    ours = daemon.run(*under_exec(rig, *command), check=True)
    roots = perf_counts(rig.run(*command, user=ROOT, check=True).stderr)
    assert roots["page-faults:u" if "-r" not in arguments else "page-faults"] > 100
    assert perf_counts(ours.stderr) == pytest.approx(roots, abs=12) and "cpcctl" not in ours.stderr


def test_perf_stat_falls_back_to_user_mode_and_still_counts_switches(rig, daemon, perf):
    result = daemon.run(*under_exec(rig, "perf", "stat", "-x,", *rig.command("pages 5000 sleep 20 100")), check=True)
    counts = perf_counts(result.stderr)
    assert counts["page-faults:u"] >= 5000 and counts["context-switches"] >= 20 and "cpcctl" not in result.stderr


def test_perf_stat_on_a_running_process(rig, daemon, perf):
    target = rig.workload()
    control = ["--control", "fd:0,1", "-D", "-1", "-x,", "-e", "page-faults:u", "-p", target.pid]
    ours = daemon.spawn(*under_exec(rig, "perf", "stat", *control))
    roots = rig.spawn("perf", "stat", *control, user=ROOT)
    for process in [ours, roots]:
        process.stdin.write("enable\n")
        process.stdin.flush()
        assert "ack" in process.read_line()
    (holder,) = [row for row in map(json.loads, daemon.cpcctl("status", "--json").stdout.splitlines()) if "pid" in row]
    assert holder["passed"] and holder["command"] == "perf" and holder["requests"][0]["event"] == "page-faults"
    assert "passed as a descriptor" in daemon.cpcctl("status").stdout
    target.do("threads 4 [ pages 1000 ]")
    for process in [ours, roots]:
        process.send_signal(signal.SIGINT)
        process.wait()
    counts = perf_counts(ours.stderr.read())
    assert counts == perf_counts(roots.stderr.read()) and counts["page-faults:u"] >= 4000
    wait_until(lambda: not daemon.connect().health().bindings, "the counter's release")


@pytest.mark.parametrize(
    "arguments, reason",
    [
        ("record -o data true", "does not sample"),
        ("stat -a true", "'cpus' grant"),
        ("stat -e page-faults:k true", "'kernel' grant"),
        ("stat -p {other} true", "'any-task' grant"),
    ],
)
def test_what_perf_is_refused(rig, daemon, perf, arguments, reason):
    arguments = arguments.format(other=rig.workload(user=OTHER).pid)
    result = daemon.run(*under_exec(rig, "perf", *arguments.split()))
    assert result.returncode != 0 and reason in result.stderr.splitlines()[-1]


def test_perf_stat_on_all_cpus_with_the_grants(rig, perf):
    command = under_exec(rig, "perf", "stat", "-x,", "-a", "-e", "page-faults", *rig.command("pages 5000"))
    assert perf_counts(rig.daemon(allow("direct cpus kernel")).run(*command, check=True).stderr)["page-faults"] >= 5000


def test_stress_ng(rig):
    require("stress-ng")
    command = under_exec(rig, *"stress-ng --perf --fault 1 --fault-ops 500".split())
    result = rig.daemon(allow("own-tasks direct kernel")).run(*command, check=True)
    (line,) = [line for line in (result.stdout + result.stderr).splitlines() if "Page Faults Total" in line]
    assert int(line.split("]")[1].split()[0].replace(",", "")) >= 500


@pytest.fixture
def papi(rig):
    """The environment in which PAPI counts software events on any processor."""
    if not (BUILD_DIR / "tests/preload/papi-loop").exists():
        pytest.skip("PAPI and libpfm4 were not installed at meson setup")
    return {"LD_PRELOAD": rig.program("tests/preload/libsoftware-core.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def test_a_papi_program(rig, daemon, papi):
    command = [rig.program("tests/preload/papi-loop"), "5000", "0", "perf::PAGE-FAULTS", "perf::MINOR-FAULTS"]
    assert daemon.run(*denied(rig, *command), env=papi).returncode != 0
    ours = daemon.run(*under_exec(rig, *command), env=papi, check=True)
    roots = rig.run(*command, user=ROOT, env=papi, check=True)
    assert json.loads(ours.stdout)["counts"] == json.loads(roots.stdout)["counts"] == [5000, 5000]
    assert "cpcctl" not in ours.stderr


def test_papi_command_line(rig, daemon, papi):
    require("papi_command_line")
    output = daemon.run(*under_exec(rig, "papi_command_line", "perf::TASK-CLOCK"), env=papi, check=True).stdout
    (line,) = [line for line in output.splitlines() if line.startswith("perf::TASK-CLOCK")]
    assert int(line.split()[-1]) > 0
