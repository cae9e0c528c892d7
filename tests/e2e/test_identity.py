"""Who the caller and the target are, when that changes or is seen through a namespace."""

import shutil
import socket
from pathlib import Path

import pytest
from checks import SLACK, assert_faults, ended, fault_event, refused, thread_ids
from rig import ALLOW_ALL, CPUS, NOBODY, OTHER, ROOT, Client, Refused, User, pb

pytestmark = pytest.mark.root


@pytest.fixture(params=["set-uid", "set-gid"])
def set_id_workload(request, rig):
    return rig.set_id_copy("workload", 0o4755 if request.param == "set-uid" else 0o2755)


def unshare(rig, *flags, user=ROOT):
    """A prefix for a command, or a skip."""
    prefix = ["unshare", *flags]
    if not shutil.which("unshare") or rig.run(*prefix, "true", user=user).returncode != 0:
        pytest.skip(f"`{' '.join(prefix)}` does not work here")
    return prefix


def holders(client):
    return [(holder.pid, holder.target) for holder in client.status().holders]


def test_a_set_id_program_is_not_the_callers_own(rig, daemon, set_id_workload):
    target = rig.workload(f"exec {set_id_workload} serve")
    with refused(pb.DENIED, "any-task"):
        daemon.connect(NOBODY).bind("page-faults:u", process=target.pid)


@pytest.mark.parametrize("start", ["enabled", "on_exec", "disabled"])
def test_counting_stops_at_a_set_id_exec(rig, start_daemon, set_id_workload, start):
    daemon = start_daemon()
    client, target = daemon.connect(NOBODY), rig.workload()
    bound = client.bind(fault_event(daemon), process=target.pid, **({} if start == "enabled" else {start: True}))
    target.do(f"pages 1000 sleep 1 20000 exec {set_id_workload} sleep 1 20000 serve")
    client.enable(bound)
    target.do("pages 20000")
    sample = ended(client, bound)
    assert sample.ended == pb.PRIVILEGED_EXEC
    (reading,) = sample.readings
    assert reading.state != pb.EXACT and reading.cause == pb.CAUSE_PRIVILEGED_EXEC
    assert reading.low <= (1000 if start == "enabled" else 0) + SLACK and reading.count < 10000
    assert daemon.model or start != "enabled" or reading.low >= 1000


def test_an_inherited_child_is_not_counted_past_a_set_id_exec(rig, start_daemon, set_id_workload):
    daemon = start_daemon()
    client, target = daemon.connect(NOBODY), rig.workload()
    bound = client.bind(fault_event(daemon), process=target.pid, inherit=True)
    target.do(f"forks 1 [ exec {set_id_workload} sleep 1 20000 pages 20000 sleep 1 20000 ] pages 1000")
    (reading,) = client.sample(bound).readings
    assert reading.low <= 1000 + SLACK and 0 < reading.count < 10000


def test_a_target_with_very_many_groups_is_the_callers_own(rig, daemon):
    target = rig.workload(user=User(NOBODY.uid, NOBODY.gid, list(range(50000, 53000))))
    client = daemon.connect(NOBODY)
    bound = client.bind("page-faults:u", process=target.pid)
    target.do("pages 1000")
    assert_faults(daemon, client.sample(bound), 1000)


def test_a_binding_does_not_follow_its_pid_to_another_process(rig, start_daemon):
    daemon = start_daemon()
    client, target, parent = daemon.connect(NOBODY), rig.workload(), rig.workload(user=ROOT)
    bounds = [client.bind(fault_event(daemon), process=target.pid, disabled=flag) for flag in (False, True)]
    target.finish()
    assert parent.do(f"fork-as {target.pid} [ serve ]") == target.pid
    for bound in bounds:
        client.enable(bound)
    parent.do("pages 20000")
    for bound in bounds:
        sample = ended(client, bound)
        assert sample.ended == pb.EXITED and sample.readings[0].count < 10000


@pytest.mark.parametrize("rounds", [40, pytest.param(400, marks=pytest.mark.slow)])
def test_a_pid_that_is_reused_during_a_bind(rig, daemon, rounds):
    """One pid is the caller's and root's in turns. A set this large takes about as long to open as a turn lasts."""
    client, parent, first = daemon.connect(NOBODY), rig.workload(user=ROOT), rig.workload()
    first.finish()
    events = ",".join(["page-faults:u"] * 100)
    for turn in range(rounds):
        own = f"fork-as {first.pid} [ become {NOBODY.uid} wait sleep 1 {turn * 97 % 4000} ]"
        parent.do(f"{own} fork-as {first.pid} [ serve ]")
        parent.go()
        try:
            bound = client.bind(events, thread=first.pid)
        except Refused as refusal:
            assert refusal.code in (pb.DENIED, pb.NO_SUCH_TARGET), refusal
            bound = None
        parent.settle()
        parent.do("pages 500")
        if bound:
            assert max(client.counts(bound)) < SLACK
            client.release(bound)
        parent.do("leave")


def test_a_client_in_a_pid_namespace_uses_its_own_ids_and_is_not_root(rig, daemon):
    client = daemon.connect(ROOT, prefix=unshare(rig, "--pid", "--fork", "--kill-child"))
    assert client.peer.tid == 1
    assert set(client.describe().grants) - {"direct"} == {"own-tasks"}
    process = client.bind("page-faults:u", process=1)
    thread = client.bind("page-faults:u", thread=client.peer.do("pages 1000 threads 1 [ serve ]"))
    client.peer.do("pages 2000")
    assert_faults(daemon, client.sample(process), 3000)
    assert_faults(daemon, client.sample(thread), 2000)
    with refused(pb.NO_SUCH_TARGET):
        client.bind("page-faults:u", process=rig.workload(user=ROOT).pid)
    with refused(pb.DENIED, "cpus"):
        client.bind("page-faults:u", cpus=CPUS[:1])


def test_status_gives_a_client_in_a_pid_namespace_only_its_own_ids(rig):
    daemon, inside = rig.daemon(ALLOW_ALL), unshare(rig, "--pid", "--fork", "--kill-child")
    client, neighbour, host = daemon.connect(ROOT, prefix=inside), daemon.connect(ROOT, prefix=inside), daemon.connect()
    thread = client.peer.do("threads 1 [ serve ]")
    client.bind("page-faults:u", thread=thread)
    neighbour.bind("page-faults:u", process=1)
    own, _ = holders(host)
    host.bind("page-faults:u", process=own[0])
    host.bind("page-faults:u", process=daemon.pid)
    foreign = (0, "a process of another PID namespace")
    assert holders(client) == [(1, f"thread {thread}"), foreign, (0, "process 1"), foreign]
    assert own[1] == f"thread {max(set(thread_ids(own[0])) - {own[0]})}" and own[0] != 1


def test_a_client_outside_the_daemons_pid_namespace_is_refused(rig):
    daemon = rig.daemon(prefix=unshare(rig, "--pid", "--fork", "--kill-child", "--mount-proc"))
    try:
        with refused(pb.DENIED):
            daemon.connect()
    finally:
        daemon.kill()  # unshare does not pass SIGTERM on.


@pytest.mark.parametrize("user", [NOBODY, ROOT], ids=["ordinary", "root"])
def test_root_of_a_user_namespace_is_a_user_like_any_other(rig, daemon, user):
    client = daemon.connect(user, prefix=unshare(rig, "--user", "--map-root-user", user=user))
    description = client.describe()
    assert (description.uid, set(description.grants) - {"direct"}) == (user.uid, {"own-tasks"})
    bound = client.bind("page-faults", process=client.peer.pid)
    assert bound.requests[0].mode == pb.MODE_USER
    client.peer.do("pages 1000")
    assert_faults(daemon, client.sample(bound), 1000)
    for outsider in [ROOT, OTHER]:
        with refused(pb.DENIED, "any-task"):
            client.bind("page-faults", process=rig.workload(user=outsider).pid)


def test_the_uids_of_a_user_namespace_share_its_owners_quota(rig):
    daemon, prefix = rig.daemon(max_connections=2), unshare(rig, "--user", "--keep-caps", user=NOBODY)

    def connect_as(uid):
        connection = rig.enter_context(socket.socket(socket.AF_UNIX))
        peer = rig.workload(prefix=prefix, pass_fds=[connection.fileno()])
        for kind in ["uid", "gid"]:
            Path(f"/proc/{peer.pid}/{kind}_map").write_text("0 200000 10")
        peer.do(f"become {uid} connect {connection.fileno()} {daemon.socket}")
        Client(connection).hello()

    connect_as(1)
    connect_as(2)
    with refused(pb.OVER_QUOTA):
        connect_as(3)


def test_a_client_that_may_not_call_perf_event_open_still_counts(rig, daemon):
    filtered = rig.command("deny-perf exec")
    assert rig.run(*filtered, *rig.command("try-perf 1 0")).returncode != 0
    stat = [rig.program("cpcctl"), "stat", "-x", ",", "-e", "page-faults", "--", *rig.command("pages 5000")]
    count = int(daemon.run(*filtered, *stat, check=True).stderr.strip().split(",")[0])
    assert 5000 <= count <= 5000 + SLACK


def test_a_daemon_that_may_not_call_perf_event_open_says_so(rig):
    stat = [rig.program("cpcctl"), "--standalone", "stat", "-e", "page-faults", "--", "true"]
    result = rig.run(*rig.command("deny-perf exec"), *stat, user=ROOT)
    assert result.returncode == 125 and "seccomp" in result.stderr
