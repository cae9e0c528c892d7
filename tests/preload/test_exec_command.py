"""cpcctl exec itself, and the library that it preloads."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from exec_checks import DIRECT, PRELOAD, require, under_exec
from rig import BUILD_DIR, ROOT, allow, wait_until

PARANOIA = "/proc/sys/kernel/perf_event_paranoid"


@pytest.fixture(scope="module")
def daemon(module_rig):
    return module_rig.daemon(DIRECT)


def counts_behind_a_filter(rig):
    return rig.command("deny-perf try-perf 1 2")


def test_the_calls(rig, daemon):
    daemon.criterion("tests/preload/test-calls", env={"LD_PRELOAD": rig.program(PRELOAD)})
    wait_until(lambda: not daemon.connect().health().bindings, "the release of all counters")


def test_the_commands_children_are_served_too(rig, daemon):
    assert daemon.run(*counts_behind_a_filter(rig)).returncode != 0
    script = ["sh", "-c", 'cd / && "$@" && "$@"', "sh", *counts_behind_a_filter(rig)]
    relative = ["--socket", daemon.socket.name]
    assert rig.run("cpcctl", *relative, "exec", *script, cwd=daemon.directory, check=True).stderr == ""


@pytest.mark.root
def test_in_a_container(rig, daemon):
    container = ["unshare", "--pid", "--fork", "--mount-proc", "--net"]
    if rig.run(*container, "true", user=ROOT).returncode != 0:
        pytest.skip("cannot make namespaces here")
    as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups".split()
    command = under_exec(rig, *rig.command("threads 2 [ try-perf 1 2 ]"))
    daemon.run(*container, *as_nobody, *command, user=ROOT, check=True)


def test_standalone(rig):
    rig.require_perf()
    script = ["sh", "-c", '"$@" && "$@" && echo "$CPCD_SOCKET"; exit 7', "sh", *counts_behind_a_filter(rig)]
    result = rig.run("cpcctl", "--standalone", "exec", "--", *script, user=ROOT)
    assert result.returncode == 7 and result.stdout and not Path(result.stdout.strip()).parent.exists()


def test_it_becomes_the_command(rig, daemon):
    workload = rig.workload(prefix=[rig.program("cpcctl"), "--socket", daemon.socket, "exec", "--"])
    assert workload.tid == workload.pid
    workload.go("signal 15")
    assert workload.wait() == -signal.SIGTERM


@pytest.mark.parametrize("way", [[], ["--standalone"]])
@pytest.mark.parametrize("command, status", [(["no-such-command"], 127), (["/"], 126), ([], 125), (["--what"], 125)])
def test_statuses(daemon, way, command, status):
    result = daemon.cpcctl(*way, "exec", *command)
    assert result.returncode == status and result.stderr.startswith("cpcctl: ")


def test_without_a_daemon_the_command_does_not_start(rig):
    result = rig.run("cpcctl", "exec", "echo", "started")
    assert (result.returncode, result.stdout) == (125, "") and "no cpcd is listening" in result.stderr


@pytest.mark.root
def test_nor_without_the_grants(rig):
    result = rig.daemon(allow("none")).cpcctl("exec", "echo", "started")
    assert (result.returncode, result.stdout) == (125, "") and "'own-tasks' grant" in result.stderr


def test_nor_with_a_private_daemon_behind_the_filter(rig):
    result = rig.run(*rig.command("deny-perf exec"), rig.program("cpcctl"), "--standalone", "exec", "echo", "started")
    assert (result.returncode, result.stdout) == (125, "") and "seccomp filter" in result.stderr


@pytest.mark.root
def test_on_msr_there_are_only_software_events(rig):
    daemon = rig.daemon(allow("all"), rig.model())
    assert "software events only" in daemon.run(*under_exec(rig, *rig.command("try-perf 1 2")), check=True).stderr
    result = daemon.run(*under_exec(rig, *rig.command("try-perf 0 1")))
    assert result.returncode != 0 and "no descriptor on the msr back end" in result.stderr


def test_a_restart_of_the_daemon(rig):
    daemon = rig.daemon(DIRECT)
    prefix = [rig.program("cpcctl"), "--socket", daemon.socket, "exec", "--"]
    workload = rig.workload("deny-perf try-perf 1 2 serve", prefix=prefix)
    daemon.kill()
    daemon.start()
    workload.do("try-perf 1 2")
    daemon.stop()
    workload.go("try-perf 1 2")
    errors = workload.finish().stderr
    assert "no cpcd is listening" in errors and "Permission denied" in errors


def test_verbose_tells_of_each_refusal(rig, daemon):
    command = rig.command("try-perf 1 999")
    assert "has no event" not in daemon.run(*under_exec(rig, *command)).stderr
    assert "has no event" in daemon.run(*under_exec(rig, *command, options=["-v"])).stderr


@pytest.mark.root
@pytest.mark.parametrize("grants, level", [("", 2), ("cpus", 2), ("kernel", 1), ("kernel cpus", 0)])
def test_the_paranoia_that_a_program_reads_is_that_of_its_grants(rig, grants, level):
    script = f"cat {PARANOIA}; sed -n p {PARANOIA}; grep . {PARANOIA}"
    result = rig.daemon(allow(f"own-tasks direct {grants}")).cpcctl("exec", "sh", "-c", script, check=True)
    assert result.stdout == f"{level}\n" * 3


@pytest.mark.parametrize(
    "flags, source, warning",
    [
        (["-static"], "", "is linked statically"),
        ([], '__attribute__((section(".go.buildinfo"))) char mark = 1;', "is a Go program"),
        ([], "", None),
    ],
    ids=["static", "go", "plain"],
)
def test_a_program_that_the_library_cannot_serve_gets_a_warning(rig, daemon, flags, source, warning):
    require("cc")
    program = rig.directory() / "program"
    source += "int main(void) { return 3; }"
    if subprocess.run(["cc", "-xc", "-", "-o", program, *flags], input=source, text=True).returncode != 0:
        pytest.skip("there is no static libc")
    result = daemon.cpcctl("exec", "program", env={"PATH": f"/nowhere:{program.parent}"})
    assert result.returncode == 3 and (warning in result.stderr if warning else result.stderr == "")


@pytest.mark.root
def test_so_does_a_set_id_program(rig, daemon):
    assert "is set-id" in daemon.cpcctl("exec", rig.set_id_copy("true"), check=True).stderr


@pytest.mark.parametrize("name, works", [("moved", True), ("with a blank", True), ("with:colon", False)])
def test_an_installed_tree_may_be_anywhere(rig, daemon, name, works):
    root = rig.directory(ROOT) / name
    places, plan = {}, (BUILD_DIR / "meson-info/intro-installed.json").read_text()
    for built, installed in json.loads(plan).items():
        if Path(built).name in ["cpcctl", Path(PRELOAD).name] and Path(built).is_relative_to(BUILD_DIR):
            places[Path(built).name] = root / Path(installed).relative_to("/")
            places[Path(built).name].parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(built, places[Path(built).name])
    result = daemon.run(places["cpcctl"], "exec", *counts_behind_a_filter(rig))
    assert (result.returncode, "without ':'" in result.stderr) == ((0, False) if works else (125, True)), result.stderr
