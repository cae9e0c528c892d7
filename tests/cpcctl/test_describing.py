"""The commands that describe: help, list, info with its self-test, and status."""

import json
import re

import pytest
from rig import ALLOW_ALL, allow


def objects(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_every_command_has_help_with_examples(rig):
    overview = rig.run("cpcctl", "--help", check=True).stdout
    commands = re.findall(r"^  ([a-z]+) ", overview.partition("Options:")[0], re.M)
    assert {"stat", "list", "info", "status", "top", "encode"} <= set(commands)
    for command in commands:
        text = rig.run("cpcctl", command, "--help", check=True).stdout
        assert text.startswith(f"Usage: cpcctl {command}") and "Example" in text, command
    assert re.fullmatch(r"cpcctl \d+\.\d+\.\d+\n", rig.run("cpcctl", "--version").stdout)


def test_the_socket_option_comes_before_the_environment(rig, daemon):
    assert rig.run("cpcctl", "--socket", daemon.socket, "info").returncode == 0
    result = daemon.cpcctl("--socket", "absent.sock", "info")
    assert result.returncode == 1 and "absent.sock" in result.stderr


def test_list_searches_names_and_topics_in_any_case(daemon):
    assert "page-faults" in daemon.cpcctl("list", "--names", "SOFTW").stdout.split()
    metrics = daemon.cpcctl("list", "--names", "--metrics", "miss").stdout.split()
    assert metrics == ["branch-miss-rate", "cache-miss-rate"]
    (event,) = objects(daemon.cpcctl("list", "--json", "Page-Fau"))
    assert (event["source"], event["aliases"], event["available"]) == ("built-in", ["faults"], True)
    assert "nothing matches" in daemon.cpcctl("list", "no-such-thing").stderr


def test_list_agrees_with_stat_on_what_can_be_counted(daemon):
    event = next(row for row in objects(daemon.cpcctl("list", "--json", "cycles")) if row.get("event") == "cycles")
    assert event["available"] == (daemon.cpcctl("stat", "-e", "cycles", "true").returncode == 0)
    assert event["available"] == ("cycles" in daemon.cpcctl("list", "--names", "--available").stdout.split())


@pytest.mark.root
def test_list_knows_what_the_kernel_denies_to_the_daemon(rig, start_daemon):
    daemon = start_daemon(prefix=rig.command("deny-perf exec"))
    assert daemon.cpcctl("list", "--names", "--events", "--available").stdout == ""
    (event,) = objects(daemon.cpcctl("list", "--json", "page-faults"))
    assert "the kernel does not let this cpcd" in event["unavailable"]
    assert event["unavailable"] in daemon.cpcctl("stat", "-e", "page-faults", "--", "true").stderr
    if daemon.backend == "msr":
        (event,) = objects(daemon.cpcctl("list", "--json", "--events", "branch-instructions", user=0))
        assert event["available"] and event["cpus_only"]
        assert daemon.stat("-e", "branch-instructions", "-a", "--", "true", user=0)[0]["count"] > 0


def test_list_needs_no_daemon_for_another_processor(rig, test_data):
    def listed(*options):
        tables = ["--cpuid", "GenuineIntel-6-55-4", "--event-tables", test_data / "pmu-events"]
        return rig.run("cpcctl", "list", *tables, *options, user=0, check=True)

    (event,) = objects(listed("--json", "l2_rqsts.miss"))
    assert (event["source"], event["topic"], event["period"], event["pics"]) == ("table", "cache", 200003, [0, 1, 2, 3])
    full = listed("--full", "l2_rqsts.miss").stdout
    assert "cache [table]:" in full and "sampling period: 200,003" in full
    assert "tma_retiring" in listed("--names", "TopdownL1").stdout.split()
    assert {"pipeline", "TopdownL1"} <= set(listed("--topics").stdout.splitlines())


@pytest.mark.root
def test_info_shows_the_pmus_and_the_callers_grants(rig):
    daemon = rig.daemon(allow("own-tasks kernel"), model=rig.model("skylake"))
    (info,) = objects(daemon.cpcctl("info", "--json"))
    assert (info["backend"], info["uid"]) == ("msr", 65534)
    assert set(info["grants"]) - {"direct"} == {"own-tasks", "kernel"}
    assert [(pmu["general_pics"], pmu["fixed_pics"]) for pmu in info["pmus"] if pmu["kind"] == "core"] == [(4, 3)]
    text = daemon.cpcctl("info", check=True).stdout
    assert "4 general and 3 fixed PICs" in text and text.count("fix:") == len(info["notes"])


@pytest.mark.root
def test_status_shows_who_holds_which_pic(rig):
    daemon = rig.daemon(ALLOW_ALL, model=rig.model("zen3", watchdog=True))
    holder = daemon.spawn("cpcctl", "stat", "-a", "-e", "instructions", *rig.command("wait"))
    holder.read_line()
    rows = objects(daemon.cpcctl("status", "--json"))
    (binding,) = [row for row in rows if row["type"] == "binding"]
    assert (binding["pid"], binding["command"]) == (holder.pid, "cpcctl")
    assert {tuple(row["bindings"]) for row in rows if row.get("use") == "counting"} == {(binding["binding"],)}
    text = daemon.cpcctl("status", check=True).stdout
    assert "foreign" in text and re.search(r"counting +[\d.]+% +instructions", text)


def verdicts(result):
    lines = re.findall(r"^  (passed|FAILED|skipped) +(\w+(?: \w+)*)  ", result.stdout, re.M)
    return {name: word for word, name in lines}


@pytest.mark.root
def test_the_self_test_says_what_it_could_not_check(rig):
    result = rig.daemon(allow("own-tasks"), model=rig.model("zen3")).cpcctl("info", "--self-test")
    found = verdicts(result)
    assert result.returncode == 0, result.stdout
    assert [found[name] for name in ["page faults", "context switches", "task clock"]] == ["passed"] * 3
    assert [found[name] for name in ["instructions", "branches", "multiplexing"]] == ["skipped"] * 3


@pytest.mark.root
@pytest.mark.slow
def test_the_self_test_fails_on_counters_that_follow_the_clock_and_not_the_code(rig):
    result = rig.daemon(ALLOW_ALL, model=rig.model("zen3")).cpcctl("info", "--self-test")
    assert result.returncode == 1 and verdicts(result)["multiplexing"] == "FAILED", result.stdout
