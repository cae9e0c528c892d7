"""Whatever a client sends or fails to read, only that client suffers."""

import contextlib
import os
import random
import socket
import struct
import threading

import pytest
from checks import assert_serves, is_sanitized, refused
from rig import NOBODY, OTHER, Refused, pb, wait_until
from rig.protocol import framed, make_set

CALL_SIZE_MAX = 64 * 1024
HELLO = framed(pb.Call(id=1, hello=pb.Hello(version=1)))


def field(number, payload):
    """A length-delimited field whose payload need not be valid."""
    size, length = len(payload), b""
    while size >= 0x80:
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


MALFORMED = {
    "empty": framed(b""),
    "no body": framed(pb.Call(id=3)),
    "one byte over the limit": struct.pack(">I", CALL_SIZE_MAX + 1),
    "4 GiB": b"\xff\xff\xff\xff",
    "HTTP": b"GET /metrics HTTP/1.1\r\n\r\n",
    "cut short": framed(pb.Call(id=3, list=pb.List(pattern="page")).SerializeToString()[:-1]),
    "endless varint": framed(b"\x08" + b"\xff" * 20),
    "wrong wire type": framed(b"\x28\x01"),
    "nested groups": framed(b"\x2b" * 30000),
    "30000 requests": framed(field(5, field(1, b"\x0a\x00" * 30000) + b"\x10\x01")),
    "30000 attributes": framed(field(5, field(1, field(1, b"\x1a\x00" * 30000)) + b"\x10\x01")),
    "30000 bodies": framed(b"\x2a\x00" * 30000),
    "a second hello": HELLO,
    "no set": framed(pb.Call(bind=pb.Bind(thread=1))),
    "an empty set": framed(pb.Call(bind=pb.Bind(set=pb.Set(), thread=1))),
    "no target": framed(pb.Call(bind=pb.Bind(set=make_set("page-faults")))),
}


@pytest.fixture(scope="module")
def shared_daemon(module_rig):
    return module_rig.daemon()


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_call_is_refused(shared_daemon, name):
    bystander, client = shared_daemon.connect(), shared_daemon.connect()
    client.socket.sendall(MALFORMED[name])
    refusal = client.receive().refusal
    assert refusal.code in (pb.BAD_CALL, pb.BAD_SPEC, pb.INVALID_ATTRIBUTE) and refusal.text
    assert bystander.describe().backend == "perf"


def test_a_call_before_the_hello_is_refused(shared_daemon):
    with refused(pb.BAD_CALL, "ello"):
        shared_daemon.connect(hello=False).describe()


@pytest.mark.parametrize(
    "events, fields",
    [
        ([pb.Request(event="page-faults", mode=9)], {}),
        ([pb.Request()], {}),
        ([pb.Request(event="x" * 60000)], {}),
        ([pb.Request(event="\u00e9" * 1000, text="\u00e9" * 1000)], {}),
        ([pb.Request(event="a\u00e9" * 1000, text="%n%s%n")], {}),
        ([pb.Request(pmu="../../../proc/self", event="status")], {}),
        ("page-faults:u", {"breakdown": 99}),
        ("page-faults:u", {"overflow": pb.Overflow(request=1, period=1, signal=10)}),
        ("page-faults:u", {"overflow": pb.Overflow(period=0, signal=10)}),
        ("page-faults:u", {"overflow": pb.Overflow(period=1, signal=1000)}),
    ],
    ids=lambda value: " ".join(str(value).split())[:40],
)
def test_a_bind_that_makes_no_sense_is_refused(shared_daemon, events, fields):
    client = shared_daemon.connect(NOBODY)
    with pytest.raises(Refused):
        client.bind(events, thread=client.peer.pid, **fields)


def test_a_refusal_of_bytes_that_are_not_utf8_can_still_be_decoded(rig, shared_daemon):
    client = shared_daemon.connect()
    request = field(1, b"\xff\xfe") + field(6, b"\xff\x1b[2J")
    target = pb.Bind(thread=rig.workload().pid).SerializeToString()
    client.socket.sendall(framed(field(5, field(1, field(1, request)) + target)))
    text = client.receive().refusal.text
    assert text and "\x1b" not in text


def test_another_connections_binding_does_not_exist(shared_daemon):
    owner, intruder = shared_daemon.connect(NOBODY), shared_daemon.connect(NOBODY)
    bound = owner.bind("page-faults:u", thread=owner.peer.pid)
    for call in [intruder.sample, intruder.disable, intruder.release]:
        with refused(pb.NO_SUCH_BINDING):
            call(bound)
    owner.peer.do("pages 100")
    assert owner.counts(bound)[0] >= 100


def test_descriptors_from_a_client_are_not_kept(daemon):
    client, (reader, writer) = daemon.connect(), os.pipe2(os.O_NONBLOCK)
    with contextlib.suppress(PermissionError):  # From Linux 6.16 on, the daemon has the kernel turn them away.
        socket.send_fds(client.socket, [framed(pb.Call(id=9, describe=pb.Empty()))], [writer] * 100)
        assert client.receive().id == 9
    os.close(writer)
    assert os.read(reader, 1) == b""  # The end of the pipe: nobody holds the other side.
    os.close(reader)


def send_garbage(daemon, seed, connections):
    """Random bytes, and valid calls with a few bytes changed. It reads nothing, and hangs up at any point."""
    chance = random.Random(seed)
    bind = pb.Bind(set=make_set("{page-faults:u,task-clock},cycles"), process=os.getpid(), dry_run=True)
    calls = [pb.Call(bind=bind), pb.Call(list=pb.List(pattern="a")), pb.Call(status=pb.Page(cursor=1))]
    for _ in range(connections):
        message = bytearray(chance.choice(calls).SerializeToString())
        for _ in range(chance.randrange(3)):
            message[chance.randrange(len(message))] = chance.randrange(256)
        stream = HELLO + framed(bytes(message)) + framed(chance.randbytes(chance.randrange(2000)))
        client = daemon.connect(hello=False)
        with contextlib.suppress(ConnectionError):
            client.socket.sendall(stream[: chance.randrange(2 * len(stream))])
            client.socket.shutdown(socket.SHUT_WR)
            while chance.random() < 0.9:
                client.receive()
        client.close()


def test_after_garbage_descriptors_memory_and_the_log_are_as_before(daemon):
    watcher = daemon.connect()

    def storm(seed):
        send_garbage(daemon, seed, 1000)
        wait_until(lambda: watcher.health().clients == 1, "the clients to go")
        return daemon.process.descriptors(), daemon.process.resident_kib()

    descriptors, resident = storm(1)
    _, resident_later = storm(2)
    wait_until(lambda: daemon.process.descriptors() <= descriptors, "the descriptors to be closed")
    assert descriptors < 50
    assert is_sanitized(daemon.process) or resident_later - resident < 1024
    assert len(daemon.log().splitlines()) < 100
    assert_serves(daemon)


def test_clients_that_stall_hold_up_nobody(daemon):
    for prefix in [b"", b"\0", HELLO[:-1], HELLO + struct.pack(">I", CALL_SIZE_MAX) + b"\0" * 1000]:
        daemon.connect(hello=False).socket.sendall(prefix)
    assert_serves(daemon)


def test_a_client_that_never_reads_is_not_buffered_for(daemon):
    client = daemon.connect()
    client.events()
    resident, calls = daemon.process.resident_kib(), framed(pb.Call(id=7, list=pb.List())) * 10000
    client.socket.settimeout(0.3)
    with pytest.raises((socket.timeout, ConnectionError)):
        for _ in range(100):
            client.socket.sendall(calls)
    assert_serves(daemon)
    assert is_sanitized(daemon.process) or daemon.process.resident_kib() - resident < 4096


@pytest.mark.root
def test_one_user_sampling_flat_out_leaves_the_others_served(daemon):
    """The flood does not let up until the others have been served."""
    greedy, modest = daemon.connect(OTHER), daemon.connect(NOBODY)
    bound = greedy.bind("page-faults:u,task-clock", thread=greedy.peer.pid)
    calls = framed(pb.Call(id=1, sample=pb.BindingId(binding=bound.binding))) * 5000
    done, flooding = threading.Event(), threading.Event()

    def flood():
        for _ in range(10000):
            if not done.is_set():
                greedy.socket.sendall(calls)
        greedy.socket.shutdown(socket.SHUT_RDWR)

    def drain():
        with contextlib.suppress(ConnectionResetError):
            while greedy.socket.recv(1 << 20):
                flooding.set()

    threads = [threading.Thread(target=work) for work in (flood, drain)]
    for thread in threads:
        thread.start()
    try:
        assert flooding.wait(60)
        for _ in range(20):
            modest.describe()
        assert_serves(daemon, NOBODY)
        assert all(thread.is_alive() for thread in threads), "the others were served only when the flood was over"
    finally:
        done.set()
        for thread in threads:
            thread.join()
