"""Work that grows with a target's threads, events or heirs is done beside the event loop, and is as exact there."""

import contextlib
import os
import select
import threading

import pytest
from checks import SLACK, assert_serves, refused, thread_ids
from rig import NOBODY, OTHER, pb, wait_until
from rig.protocol import framed, make_set

N_THREADS = 200
MANY_EVENTS = ",".join(["page-faults:u"] * 256)
RESTING = "background [ sleep 1 600000000 ]"


def with_threads(rig, n_threads):
    return rig.workload(f"repeat {n_threads} [ {RESTING} ] serve")


def is_answered(client):
    return bool(select.select([client.socket], [], [], 0)[0])


def catch_under_way(bystander, client, is_midway, **call):
    """Makes a call. Gives its reply, and whether the bystander was told a number of counters from its middle."""
    client.send(**call)
    was_seen = False
    while not is_answered(client):
        was_seen |= is_midway(bystander.health().perf_counters)
    return client.receive(), was_seen


def assert_caught(attempt):
    """On a busy machine the bystander may get no CPU in time. While the loop does the work, no attempt can succeed."""
    wait_until(attempt, "another user to be answered in the middle of a long call")


@pytest.mark.parametrize("dry_run", [False, True], ids=["bind", "dry run"])
@pytest.mark.parametrize("n_threads, events", [(N_THREADS, "page-faults:u,task-clock"), (1, MANY_EVENTS)],
                         ids=["threads", "events"])
def test_another_user_is_answered_while_a_large_bind_is_under_way(rig, daemon, n_threads, events, dry_run):
    client, bystander, target = daemon.connect(NOBODY), daemon.connect(OTHER), with_threads(rig, n_threads)
    n_counters = (n_threads + 1) * len(events.split(","))
    bind = pb.Bind(set=make_set(events), process=target.pid, inherit=True, dry_run=dry_run)

    def attempt():
        reply, was_seen = catch_under_way(bystander, client, lambda n: 0 < n < n_counters, bind=bind)
        assert len(reply.bound.requests) == len(bind.set.requests), reply
        if not dry_run:
            assert bystander.health().perf_counters == n_counters
            client.release(reply.bound)
        assert bystander.health().perf_counters == 0
        return was_seen

    assert_caught(attempt)


def test_another_user_is_answered_while_a_few_events_are_taken_from_many_heirs(rig, daemon):
    """The bind was small, and nothing has told the daemon of the threads that came since."""
    client, bystander, n_events = daemon.connect(NOBODY), daemon.connect(OTHER), 16

    def attempt():
        target = rig.workload(f"wait repeat {N_THREADS} [ {RESTING} ] serve")
        bound = client.bind(",".join(["page-faults:u"] * n_events), process=target.pid, inherit=True)
        target.do()
        release = pb.BindingId(binding=bound.binding)
        reply, was_seen = catch_under_way(bystander, client, lambda n: 0 < n < n_events, release=release)
        assert reply.HasField("done")
        target.close()
        return was_seen

    assert_caught(attempt)


@pytest.mark.root
def test_another_user_is_answered_while_dry_runs_wait_for_the_bpf_program(daemon):
    clients, bystander = [daemon.connect(NOBODY) for _ in range(2)], daemon.connect(OTHER)
    daemon.rig.require_bpf()
    bind = pb.Bind(set=make_set("page-faults:u"), cpus=pb.Cpus(), breakdown=pb.BY_THREAD, dry_run=True)

    def attempt():
        for client in clients:
            client.send(bind=bind)
        was_seen = False
        while not all(map(is_answered, clients)):
            was_seen |= bystander.health().bindings == len(clients)
        assert all(client.receive().HasField("bound") for client in clients)
        assert bystander.health().perf_counters == 0
        return was_seen

    assert_caught(attempt)


def test_a_large_binding_counts_exactly_through_every_step(rig, start_daemon):
    client, target = start_daemon().connect(NOBODY), with_threads(rig, 3)
    target.do("pages 1")
    bound = client.bind(MANY_EVENTS, process=target.pid, inherit=True, disabled=True)
    target.do(f"pages {SLACK}")
    client.enable(bound)
    target.do("pages 1000")
    client.disable(bound)
    target.do(f"pages {SLACK}")
    target.close()
    sample = client.sample(bound)
    assert sample.ended == pb.EXITED and len(sample.readings) == 256
    assert all(1000 <= reading.count < 1000 + SLACK and reading.state == pb.EXACT for reading in sample.readings)
    assert client.health().perf_counters == 0


def test_a_set_whose_names_take_several_turns_keeps_their_order_and_its_place_among_calls(rig, daemon):
    client, names = daemon.connect(NOBODY), ["page-faults", "task-clock", "minor-faults"] * 85
    bind = pb.Bind(set=make_set(",".join(f"{name}:u" for name in names)), thread=client.peer.pid)
    ids = [client.send(bind=bind), client.send(status=pb.Page()), client.send(bind=bind)]
    first, status, second = replies = [client.receive() for _ in ids]
    assert [reply.id for reply in replies] == ids
    assert [holder.binding for holder in status.status.holders] == [first.bound.binding]
    assert [request.event for request in first.bound.requests] == names
    assert second.bound.requests == first.bound.requests


def test_large_binds_at_one_time_share_their_users_quota(rig):
    daemon, target = rig.daemon(max_descriptors=700), with_threads(rig, 1)
    clients = [daemon.connect(NOBODY) for _ in range(4)]
    for client in clients:
        client.send(bind=pb.Bind(set=make_set(MANY_EVENTS), process=target.pid))
    codes = sorted(client.receive().refusal.code for client in clients)
    assert codes == [0, pb.OVER_QUOTA, pb.OVER_QUOTA, pb.OVER_QUOTA]
    assert clients[0].health().perf_counters == 2 * 256


@pytest.mark.root
def test_another_users_many_threads_are_denied(rig, daemon):
    with refused(pb.DENIED, "belongs to another user"):
        daemon.connect(OTHER).bind("page-faults:u", process=with_threads(rig, 20).pid)


def test_a_hang_up_or_a_stop_in_the_middle_of_large_binds_leaves_nothing(rig, daemon):
    watcher, target = daemon.connect(), with_threads(rig, N_THREADS)
    leaving, staying = ([daemon.connect(NOBODY) for _ in range(2)] for _ in range(2))
    bind = pb.Bind(set=make_set("page-faults:u"), process=target.pid)
    for client in leaving:
        client.send(bind=bind)
        client.close()
        client.peer.close()
    wait_until(lambda: watcher.health().clients == 1 + len(staying), "the clients to go")
    assert watcher.health().perf_counters == watcher.health().bindings == 0
    for client in staying:
        client.send(bind=bind)
    wait_until(lambda: watcher.health().bindings, "a bind to begin")
    daemon.stop()


@pytest.mark.root
def test_a_user_in_debt_is_served_in_the_end_with_nobody_else_to_wake_the_daemon(daemon):
    """Names are resolved on the event loop, and these take it for many turns each."""
    greedy, n_calls = daemon.connect(NOBODY), 100
    bind = pb.Bind(set=make_set(MANY_EVENTS.rpartition(",")[0] + ",page-fualts"), thread=greedy.peer.pid)
    daemon.connect(OTHER).describe()
    calls = threading.Thread(target=greedy.socket.sendall, args=[framed(pb.Call(bind=bind)) * n_calls])
    calls.start()
    assert [greedy.receive().refusal.request for _ in range(n_calls)] == [255] * n_calls
    calls.join()


def fill(fd):
    """Through a description of its own, so that the daemon's still blocks."""
    own = os.open(f"/proc/self/fd/{fd}", os.O_WRONLY | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(own, b"\n" * 4096)
    os.close(own)


@pytest.fixture
def clogged(rig):
    """A daemon whose standard error is a full pipe, and a function that gives all that can be read from that so far."""
    daemon, (reader, writer), text = rig.daemon(start=False), os.pipe(), bytearray()
    rig.callback(os.close, reader)
    fill(writer)
    daemon.log_path.touch()
    daemon.start(stderr=writer)
    os.close(writer)

    def drain():
        while select.select([reader], [], [], 0)[0] and (part := os.read(reader, 1 << 16)):
            text.extend(part)
        return text.decode().lstrip()

    return daemon, drain


def test_a_log_that_nobody_reads_holds_up_neither_calls_nor_the_end(clogged):
    daemon, _ = clogged
    with refused(pb.BAD_CALL):
        daemon.connect(hello=False).describe()
    assert_serves(daemon)
    daemon.stop()


@pytest.mark.root
def test_a_log_that_is_read_again_says_how_much_was_left_out(clogged):
    daemon, drain = clogged
    uids, n_each = range(60000, 60008), 10
    for client in map(daemon.connect, uids):
        for _ in range(n_each):
            with refused(pb.BAD_CALL):
                client.call()
    wait_until(lambda: drain().endswith("in time\n"), "the rest of the log")
    _, *kept, last = drain().partition("is ready")[2].splitlines()
    assert kept and all("asks for nothing" in line for line in kept)
    assert f"warning: {len(uids) * n_each - len(kept)} messages were left out" in last
    wait_until(lambda: len(thread_ids(daemon.pid)) == 1, "the log's thread to end")
