"""An exec loses no counts, or the reading says that it has."""

import json
import shutil
from pathlib import Path

import pytest
from checks import SLACK, ended, fault_event
from rig import CPUS, IS_ROOT, NOBODY, OTHER, pb, wait_until

THREADS = "repeat 40 [ background [ sleep 1 60000000 ] ]"


@pytest.fixture(params=["execute-only", pytest.param("set-id", marks=pytest.mark.root)])
def privileged(request, rig):
    """A copy of the workload that the kernel does not let its user count."""
    if Path("/proc/sys/fs/suid_dumpable").read_text().strip() == "1":
        pytest.skip("fs.suid_dumpable is 1, so the kernel counts every program")
    if request.param == "set-id":
        return rig.set_id_copy("workload")
    copy = Path(shutil.copy(rig.program("workload"), rig.directory(NOBODY)))
    copy.chmod(0o111)
    return copy


def assert_lost(reading, cause=pb.CAUSE_PRIVILEGED_EXEC):
    assert reading.state != pb.EXACT and reading.unbounded and reading.cause == cause


def test_a_commands_grandchild(rig, start_daemon, privileged):
    daemon, script = start_daemon(), f"({privileged} pages 20000 signal 9; true); true"
    (row,) = daemon.stat("-e", fault_event(daemon), "--", "sh", "-c", script)
    assert (row["high"], row["cause"]) == (None, "privileged-exec")
    assert row["state"] != "exact" and "ended" not in row


def test_a_daemon_without_privileges_sees_it_too(rig, privileged):
    rig.require_paranoia(-1, 0, 1, 2)
    rig.require_perf()
    for program, cause in [(privileged, "privileged-exec"), (rig.program("workload"), None)]:
        stat = ["cpcctl", "--standalone", "stat", "--json", "-o", "out", "-e", "page-faults"]
        rig.run(*stat, "--", "sh", "-c", f"{program} pages 2000 signal 9; true", check=True)
        row = json.loads((rig.home / "out").read_text())
        assert (row["state"], row.get("cause")) == ("estimated" if cause else "exact", cause)


@pytest.mark.parametrize("kind", ["thread", "process"])
@pytest.mark.parametrize("inherit", [False, True])
@pytest.mark.parametrize("steps", ["serve", "threads 1 [ serve ]"], ids=["leader", "other-thread"])
def test_the_targets_own_is_known_after_it_has_gone(rig, daemon, privileged, kind, inherit, steps):
    client, target = daemon.connect(NOBODY), rig.workload(steps)
    bound = client.bind("page-faults:u", inherit=inherit, **{kind: target.tid if kind == "thread" else target.pid})
    target.go(f"exec {privileged} pages 2000 signal 9")
    target.wait()
    client.disable(bound)
    sample = ended(client, bound)
    assert sample.ended == pb.PRIVILEGED_EXEC
    assert_lost(sample.readings[0])


def test_only_the_bindings_that_it_belongs_to_lose(rig, daemon, privileged):
    client, target, other = daemon.connect(NOBODY), rig.workload(), rig.workload()
    losers = [client.bind("page-faults:u", process=target.pid, inherit=True) for _ in range(2)]
    alone, stopped = (client.bind("page-faults:u", process=target.pid, inherit=flag) for flag in (False, True))
    neighbour = client.bind("page-faults:u", process=other.pid, inherit=True)
    client.disable(stopped)
    target.do(f"forks 1 [ exec {privileged} serve ]")
    for bound in losers:
        (first,) = client.sample(bound).readings
        assert_lost(first)
        target.do("pages 100")
        assert client.sample(bound).readings[0].losses > first.losses
    for bound in (alone, stopped, neighbour):
        assert client.sample(bound).readings[0].state == pb.EXACT
    target.go("signal 9")


def test_many_ordinary_children_are_exact(rig, daemon):
    """Their records would fill the rings more than once."""
    loop = "for i in $(seq 500); do /bin/true; done"
    (row,) = daemon.stat("-e", "page-faults", "--", "sh", "-c", f"({loop}) & ({loop}) & wait")
    assert row["state"] == "exact" and row["count"] > 10000


def test_lost_records_matter_only_to_their_user_and_after_an_exec(rig, daemon):
    users = [NOBODY, OTHER if IS_ROOT else NOBODY]
    clients, (target, other) = [daemon.connect(user) for user in users], [rig.workload(user=user) for user in users]
    bound = clients[0].bind("page-faults:u", process=target.pid, inherit=True)
    others = clients[1].bind("page-faults:u", process=other.pid, inherit=True)
    with daemon.frozen():
        wait_until(lambda: "\nState:\tT" in Path(f"/proc/{daemon.pid}/status").read_text(), "the daemon to stop")
        target.do(f"cpu {CPUS[0]} repeat 20000 [ name flood ]")
    assert clients[0].sample(bound).readings[0].state == pb.EXACT
    for each in (target, other):
        each.do("forks 1 [ exec /bin/true ]")
    assert_lost(clients[0].sample(bound).readings[0], pb.CAUSE_LOST_RECORDS)
    assert not IS_ROOT or clients[1].sample(others).readings[0].state == pb.EXACT


def test_a_target_whose_execs_cannot_be_watched_loses_nothing_until_one(rig):
    client = rig.daemon(max_descriptors=166).connect(NOBODY)  # Enough for the counters alone.
    target = rig.workload(f"{THREADS} serve")
    bound = client.bind("page-faults:u", process=target.pid, inherit=True)
    target.do("forks 2 [ pages 1000 ]")
    (reading,) = client.sample(bound).readings
    assert reading.count >= 2000 and reading.cause in (pb.NO_CAUSE, pb.CAUSE_MISSED_THREAD)
    target.do(f"cpu {CPUS[-1]} forks 1 [ exec /bin/true ]")
    assert_lost(client.sample(bound).readings[0], pb.CAUSE_LOST_RECORDS)


@pytest.mark.parametrize("flags", [[], ["--no-inherit"]], ids=["inherit", "no-inherit"])
def test_a_thread_that_is_not_the_leader_is_counted_past_its_exec(rig, start_daemon, flags):
    daemon = start_daemon()
    watcher, target = daemon.connect(), rig.workload("threads 1 [ serve ]")
    stat = daemon.spawn("cpcctl", "stat", "--json", *flags, "-e", fault_event(daemon), "-t", target.tid)
    wait_until(lambda: any(each.enabled for each in watcher.status().holders), "the bind")
    target.do(f"exec {rig.program('workload')} sleep 1 50000 serve")
    target.do("pages 20000 sleep 1 20000")
    assert stat.poll() is None
    target.finish()
    # On msr a note may follow, since an exec that is preempted cannot be told from another thread's.
    row = json.loads(stat.finish().stderr.splitlines()[0])
    assert row["high"] is None or row["high"] >= 20000
    assert daemon.model or (row["state"] == "exact" and 20000 <= row["count"] <= 20000 + 50 * SLACK)


@pytest.mark.parametrize("others", ["", THREADS], ids=["one-other", "many-others"])
def test_stat_ends_with_a_thread_that_exits(rig, daemon, others):
    watcher, target = daemon.connect(), rig.workload(f"{others} threads 1 [ serve ] serve")
    stat = daemon.spawn("cpcctl", "stat", "--json", "-e", "page-faults", "-t", target.tid)
    wait_until(lambda: any(each.enabled for each in watcher.status().holders), "the bind")
    target.do("pages 1000")
    target.do("leave")
    row = json.loads(stat.finish().stderr)
    assert row["state"] == "exact" and row["count"] >= 1000
