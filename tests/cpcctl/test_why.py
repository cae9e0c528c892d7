"""The tree of time and the verdict, on programs whose time goes where we know. The guests test the pipeline."""

import json
import re
import shlex

import pytest
from rig import ALLOW_ALL, CPUS, NOBODY, allow

PROGRAMS = {"not-running": "sleep 1 300000", "user": "loop 1000000000",
            "kernel": "repeat 8 [ forks 1 [ pages 25000 ] ]"}


def why(daemon, *arguments, **options):
    result = daemon.cpcctl("why", "--json", *arguments, check=True, **options)
    nodes = {row["node"]: row for row in map(json.loads, re.findall("^{.*", result.stderr, re.M))}
    for parent in {node["parent"] for node in nodes.values()} - {None}:
        assert sum(node["share"] for node in nodes.values() if node["parent"] == parent) == pytest.approx(1)
    return nodes


def figure(nodes, name):
    return nodes["time"]["figures"][name]["value"]


def largest(nodes):
    """But for the time that others kept it from a CPU, so that a busy machine changes nothing."""
    shares = {name: nodes[name]["share"] for name in PROGRAMS}
    assert [name for name in PROGRAMS if nodes[name]["largest"]] == [max(shares, key=shares.get)]
    shares["not-running"] -= figure(nodes, "waiting-for-cpu") / figure(nodes, "elapsed")
    return max(shares, key=shares.get)


@pytest.mark.parametrize("node", PROGRAMS)
def test_a_user_with_no_grant_learns_where_the_time_goes(rig, node):
    nodes = why(rig.daemon(allow("")), "--", *rig.command(PROGRAMS[node]))
    assert largest(nodes) == node
    assert nodes["user"]["state"] == nodes["kernel"]["state"] == "estimated"
    assert (figure(nodes, "page-faults") >= 200000) == (node == "kernel")


def test_the_table_marks_the_largest_branch_and_ends_with_a_command(rig, daemon):
    table = daemon.cpcctl("why", "--", "sh", "-c", "sleep 0.5 # it's", env={"LC_ALL": "C"}, check=True).stderr
    assert re.search(r"^   not-running +~?\d+\.\d% \|#{20,} *\| <- largest$", table, re.M)
    assert re.search(r"^   user +~\d+\.\d% \|#* +\|$", table, re.M) and "~ marks an estimate" in table
    assert "it is not running" in " ".join(table.split())
    assert shlex.split(table.strip().splitlines()[-1])[-3:] == ["sh", "-c", "sleep 0.5 # it's"]


def test_the_modes_of_a_brief_command_get_no_verdict(daemon):
    verdict = why(daemon, "--", "true")["time"]["verdict"]
    assert verdict.startswith("No verdict") or "not running" in verdict


def test_threads_that_run_side_by_side_do_not_hide_a_sleep(rig, daemon):
    nodes = why(daemon, "--", *rig.command("background [ spin 200 ] spin 200 join sleep 1 400000"))
    assert nodes["not-running"]["share"] * figure(nodes, "elapsed") >= 0.35
    assert nodes["not-running"]["state"] == "estimated"


def test_waiting_for_a_cpu_is_told_from_sleep(rig, daemon):
    for _ in range(3):
        rig.workload(f"cpu {CPUS[0]} serve").go("spin 600000")
    nodes = why(daemon, "--", *rig.command(f"cpu {CPUS[0]} spin 100"))
    assert "waits for a CPU" in nodes["time"]["verdict"] and figure(nodes, "waiting-for-cpu") > 0.1


def test_a_process_is_watched_with_its_children_and_without_its_past(rig, daemon):
    target = rig.workload("spin 100 forks 1 [ pages 100000 ] serve")
    command = ["sh", "-c", "echo; read line"]
    process = daemon.spawn("cpcctl", "why", "--json", "-p", target.pid, "--", *command)
    process.read_line()
    target.do("forks 4 [ pages 5000 ]")
    figures = json.loads(process.finish("\n").stderr.splitlines()[0])["figures"]
    assert 20000 <= figures["page-faults"]["value"] < 30000


def test_watching_ends_with_the_process(rig, daemon):
    target = rig.workload()
    target.go("sleep 1 300000 exit 0")
    assert figure(why(daemon, "-p", target.pid, "--timeout", "600000"), "elapsed") < 60


@pytest.mark.root
def test_a_cgroup_and_the_machine_need_no_grant(rig, daemon):
    cgroup, target = rig.cgroup(NOBODY), rig.workload()
    (cgroup / "below").mkdir()
    target.move_to(cgroup / "below")
    assert why(daemon, "-G", cgroup.name, "--timeout", "50")["not-running"]["share"] > 0.99
    target.go("loop 1000000000000")
    assert largest(why(daemon, "-G", cgroup, "--timeout", "300")) == "user"
    assert why(daemon, "-a", "--timeout", "300")["user"]["share"] > 0.2 / len(CPUS)


def test_the_time_is_told_without_a_daemon(rig):
    result = rig.run("cpcctl", "--socket", "absent", "why", "--", *rig.command("sleep 1 100000 exit 3"))
    assert result.returncode == 3 and "not-running" in result.stderr and "takes the daemon" in result.stderr


@pytest.mark.root
def test_the_pipeline_on_modelled_registers_and_its_absence_without_the_grant(rig):
    model = rig.model("zen4")
    daemon = rig.daemon(ALLOW_ALL, model=model)
    nodes = why(daemon, "-a", "--timeout", "300")
    level_1 = {name for name, node in nodes.items() if node["parent"] == "pipeline"}
    assert level_1 == {"retiring", "bad-speculation", "frontend-bound", "backend-bound", "smt-contention"}
    assert {nodes[name]["state"] for name in level_1} == {"estimated"}
    daemon.reload(allow("own-tasks"))
    result = daemon.cpcctl("why", "--", "true", check=True)
    assert "apportioned" in result.stderr and "retiring" not in result.stderr


@pytest.mark.parametrize(
    "options, words",
    [("", "needs a command"), ("-p 2147483647", "no process"), ("-G no/such", "version 2"), ("-a -p 1", "one of")],
)
def test_a_bad_target_is_named(daemon, options, words):
    result = daemon.cpcctl("why", *options.split())
    assert result.returncode == 125 and words in result.stderr
