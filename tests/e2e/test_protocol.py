"""Every call, spoken from Python with nothing but the .proto file."""

import os
import socket
import struct
import time

import pytest
from checks import SLACK, refused
from rig import IS_ROOT, NOBODY, pb
from rig.protocol import framed, make_set

UNKNOWN_FIELD = b"\xf8\x3e\x01"  # Field 1007, a varint.


@pytest.fixture(scope="module")
def daemon(module_rig):
    return module_rig.daemon()


@pytest.fixture
def client(daemon):
    client = daemon.connect()
    yield client
    client.close()


def test_hello_agrees_on_a_version_and_features(daemon):
    welcome = daemon.connect(hello=False).hello("direct", "telepathy")
    assert (welcome.version, list(welcome.features)) == (1, ["direct"])
    assert welcome.release and welcome.tick_hz > 0


def test_an_unknown_version_is_refused(daemon):
    with refused(pb.BAD_VERSION):
        daemon.connect(hello=False).call(hello=pb.Hello(version=0))


def test_describe_tells_the_caller_who_it_is(daemon):
    description = daemon.connect(NOBODY).describe()
    assert description.backend == "perf"
    assert description.uid == (NOBODY.uid if IS_ROOT else os.geteuid())
    assert set(description.grants) - {"direct"} == {"own-tasks"}
    assert "software" in [pmu.kind for pmu in description.pmus]
    assert {quota.name: quota.used for quota in description.quotas}["max-connections"] >= 1


def test_list_filters_in_any_letter_case(client):
    everything, found = client.events(), client.events("PAGE-f")
    assert "page-faults" in [event.name for event in found]
    assert 0 < len(found) < len(everything)
    assert client.events("no such event") == []
    assert client.call(list=pb.List(metrics=True)).metrics


def test_a_cursor_past_the_end_gives_an_empty_page(client):
    listing = client.call(list=pb.List(cursor=2**32 - 1))
    assert (len(listing.events), listing.next) == (0, 0)


def test_a_long_listing_is_paged(rig, test_data):
    client = rig.daemon(model=rig.model("skylake"), event_tables=test_data / "pmu-events").connect()
    first_page, events = client.call(list=pb.List()), client.events()
    assert first_page.next and len(first_page.events) < len(events)
    assert len({(event.pmu, event.name) for event in events}) == len(events)


def test_a_long_status_is_paged(rig):
    client, target = rig.daemon(max_bindings=2000, max_descriptors=20000).connect(), rig.workload()
    bindings = []
    while not client.call(status=pb.Page()).next:
        bindings += [client.bind("page-faults:u", thread=target.pid).binding for _ in range(100)]
    assert sorted(holder.binding for holder in client.status().holders) == sorted(bindings)


def test_a_binding_from_bind_to_release(rig, client):
    target = rig.workload()
    bound = client.bind("faults:u,task-clock", thread=target.pid)
    assert [(request.event, request.unit) for request in bound.requests] == [("page-faults", ""), ("task-clock", "ns")]
    assert bound.requests[0].mode == pb.MODE_USER

    before = time.monotonic_ns()
    target.do("pages 1000 spin 5")
    sample = client.sample(bound)
    assert before <= sample.time_ns <= time.monotonic_ns()
    assert 1000 <= sample.readings[0].count <= 1000 + SLACK
    assert sample.readings[1].count >= 4_000_000
    assert sample.readings[0].running_ns == sample.readings[0].enabled_ns > 0
    assert sample.tick > 0

    (holder,) = [each for each in client.status().holders if each.pid == os.getpid() and each.binding == bound.binding]
    assert str(target.pid) in holder.target and holder.enabled
    client.release(bound)
    for call in ["sample", "enable", "disable", "release", "more_rows", "explain"]:
        with refused(pb.NO_SUCH_BINDING):
            client.call(**{call: pb.BindingId(binding=bound.binding)})
    with refused(pb.NO_SUCH_BINDING):
        client.call(restart=pb.Restart(binding=bound.binding, period=1))


def test_a_dry_run_binds_nothing(rig, daemon):
    client = daemon.connect(NOBODY)
    bound = client.bind("page-faults", thread=client.peer.pid, dry_run=True)
    assert (bound.binding, bound.requests[0].coverage) == (0, 1)
    assert [holder for holder in client.status().holders if holder.pid == client.peer.pid] == []


def test_overflow_freezes_a_set_until_a_restart(daemon):
    client = daemon.connect(NOBODY)
    ignored_signal = 28  # SIGWINCH
    overflow = pb.Overflow(request=0, period=500, signal=ignored_signal)
    bound = client.bind("page-faults:u", thread=client.peer.pid, overflow=overflow)
    client.peer.do("pages 2000 sleep 1 20000")
    assert 500 <= client.counts(bound)[0] < 2000
    (frozen,) = client.counts(bound)
    client.call(restart=pb.Restart(binding=bound.binding, period=100000))
    client.peer.do("pages 1000")
    assert 1000 <= client.counts(bound)[0] - frozen <= 1000 + SLACK


def test_a_passed_descriptor_reads_the_same_count(rig):
    client = rig.daemon("[everyone]\nallow = own-tasks direct").connect(NOBODY, features=["direct"])
    assert not client.bind("page-faults:u", thread=client.peer.pid, direct=True, inherit=True).direct
    bound = client.bind("page-faults:u", thread=client.peer.pid, direct=True)
    assert [list(group.requests) for group in bound.direct] == [[0]]
    client.peer.do("pages 700")
    members, _, _, count = struct.unpack_from("4Q", os.read(client.fds[0], 256))
    assert (members, [count]) == (1, client.counts(bound))
    assert count >= 700


def test_a_refusal_points_at_the_request(rig, client):
    with refused(pb.INVALID_EVENT, "page-fualts", "page-faults") as caught:
        client.bind("task-clock,page-fualts", thread=rig.workload().pid)
    assert caught.value.request == 1


def test_pipelined_calls_are_answered_in_order(rig, client):
    binding = pb.BindingId(binding=client.bind("page-faults:u", thread=rig.workload().pid).binding)
    bodies = [({"sample": binding}, "sample"), ({"sample": pb.BindingId()}, "refusal"), ({"enable": binding}, "done")]
    calls = [(2**64 - 1 - i, *bodies[i % 3]) for i in range(900)]
    client.socket.sendall(b"".join(framed(pb.Call(id=number, **body)) for number, body, _ in calls))
    for number, _, kind in calls:
        reply = client.receive()
        assert (reply.id, reply.WhichOneof("body")) == (number, kind)


def test_a_call_may_come_a_byte_at_a_time(client):
    for byte in framed(pb.Call(id=77, describe=pb.Empty())):
        client.socket.send(bytes([byte]))
        time.sleep(0.002)
    assert client.receive().description.backend == "perf"


def test_calls_sent_before_a_half_close_are_answered(client):
    numbers = [client.send(describe=pb.Empty()) for _ in range(3)]
    client.socket.shutdown(socket.SHUT_WR)
    assert [client.receive().id for _ in numbers] == numbers


@pytest.mark.parametrize("depth", ["call", "bind", "set", "request", "attribute"])
def test_an_unknown_field_is_refused_at_any_depth(rig, client, depth):
    call = pb.Call(id=5, bind=pb.Bind(set=make_set("page-faults:u"), thread=rig.workload().pid))
    request = call.bind.set.requests[0]
    parts = {"call": call, "bind": call.bind, "set": call.bind.set, "request": request}
    (parts.get(depth) or request.attributes.add(name="config", value=2)).MergeFromString(UNKNOWN_FIELD)
    client.socket.sendall(framed(call))
    assert client.receive().refusal.code == pb.BAD_CALL


def test_a_status_can_be_health_alone(daemon):
    client = daemon.connect(NOBODY)
    client.bind("page-faults", process=client.peer.pid)
    status = client.call(status=pb.Page(health_only=True))
    assert status.health.bindings >= 1 and not status.holders and not status.next
