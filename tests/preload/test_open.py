"""The open call, through the protocol: who gets a descriptor, what it can do with it, and what it is charged."""

import ctypes
import errno
import fcntl
import mmap
import os
import struct

import pytest
from exec_checks import DIRECT
from rig import NOBODY, OTHER, Refused, allow, pb, wait_until

SOFTWARE, PAGE_FAULTS, CONTEXT_SWITCHES = 1, 2, 3
ENABLE, REFRESH, PERIOD, SET_FILTER, MODIFY_ATTRIBUTES = 0x2400, 0x2402, 0x40082404, 0x40082406, 0x4008240B
DATA_HEAD = 1024


def connect(daemon):
    return daemon.connect(NOBODY, features=["direct"])


def open_counter(client, thread=None, cpu=-1, leader=0, **fields):
    """Gives an Opened. The descriptor is the last of client.fds."""
    counter = pb.Counter(**{"type": SOFTWARE, "config": PAGE_FAULTS, "exclude_kernel": True, **fields})
    thread = client.peer.pid if thread is None else thread
    return client.call(open=pb.Open(counter=counter, thread=thread, cpu=cpu, leader=leader))


def refusal(client, **arguments):
    n_fds = len(client.fds)
    with pytest.raises(Refused) as caught:
        open_counter(client, **arguments)
    assert len(client.fds) == n_fds
    return caught.value


def count(fd):
    return struct.unpack("Q", os.read(fd, 8))[0]


@pytest.fixture
def daemon(rig):
    return rig.daemon(DIRECT)


def test_a_leader_comes_disabled(daemon):
    client = connect(daemon)
    open_counter(client)
    client.peer.do("pages 100")
    assert count(client.fds[0]) == 0
    fcntl.ioctl(client.fds[0], ENABLE, 0)
    client.peer.do("pages 100")
    assert count(client.fds[0]) >= 100


@pytest.mark.skipif(os.uname().machine not in ["x86_64", "aarch64"], reason="the ioctls have other numbers here")
def test_the_holder_cannot_make_it_sample(daemon):
    client = connect(daemon)
    open_counter(client)
    (fd,) = client.fds
    sampling = struct.pack("IIQQ", SOFTWARE, 128, PAGE_FAULTS, 1).ljust(128, b"\0")
    for request, argument, error in [
        (PERIOD, struct.pack("Q", 1), errno.EINVAL),
        (REFRESH, 1, errno.EINVAL),
        (SET_FILTER, b"start 0x1000\0", errno.EINVAL),
        (MODIFY_ATTRIBUTES, sampling, errno.EOPNOTSUPP),
    ]:
        with pytest.raises(OSError) as caught:
            fcntl.ioctl(fd, request, argument)
        assert caught.value.errno == error
    with mmap.mmap(fd, 2 * mmap.PAGESIZE) as ring:
        fcntl.ioctl(fd, ENABLE, 0)
        client.peer.do("name other forks 2 [ pages 100 ] pages 100 sleep 2 100")
        assert count(fd) >= 100 and struct.unpack_from("Q", ring, DATA_HEAD) == (0,)


@pytest.mark.root
def test_it_is_judged_as_a_bind_is(rig, daemon):
    client, other = connect(daemon), rig.workload(user=OTHER)
    undumpable = rig.workload("undumpable serve")
    for arguments, grant in [
        ({"exclude_kernel": False}, "kernel"),
        ({"exclude_kernel": False, "exclude_user": True}, "kernel"),
        ({"thread": 0, "cpu": 0}, "cpus"),
        ({"thread": other.pid}, "any-task"),
        ({"thread": other.pid, "cpu": 0}, "any-task"),
        ({"thread": undumpable.pid}, "any-task"),
    ]:
        refused = refusal(client, **arguments)
        assert refused.code == pb.DENIED and f"'{grant}' grant" in refused.text
    assert open_counter(client, config=CONTEXT_SWITCHES, exclude_kernel=False).binding
    assert client.health().bindings == 1


@pytest.mark.root
def test_counting_stops_at_a_set_id_exec(rig, daemon):
    client, target = connect(daemon), rig.workload()
    open_counter(client, thread=target.pid)
    target.do(f"exec {rig.set_id_copy('workload')} serve")
    fcntl.ioctl(client.fds[0], ENABLE, 0)
    target.do("pages 100")
    assert count(client.fds[0]) == 0


def test_bad_calls(daemon):
    client, stranger = connect(daemon), connect(daemon)
    leader, bound = open_counter(client).binding, client.bind("page-faults", thread=client.peer.pid)
    for arguments, code in [
        ({"type": 2}, pb.DENIED),
        ({"type": 5}, pb.DENIED),
        ({"type": 1 << 30}, pb.INVALID_EVENT),
        ({"type": 0, "config": SOFTWARE << 32}, pb.INVALID_EVENT),
        ({"config": 10}, pb.INVALID_EVENT),
        ({"read_format": 1 << 5}, pb.REQ_INVALID_FLAGS),
        ({"cpu": -2}, pb.REQ_INVALID_FLAGS),
        ({"thread": 0}, pb.REQ_INVALID_FLAGS),
        ({"thread": (1 << 32) - 1}, pb.NO_SUCH_TARGET),
        ({"leader": bound.binding}, pb.NO_SUCH_BINDING),
    ]:
        assert refusal(client, **arguments).code == code, arguments
    assert refusal(stranger, leader=leader).code == pb.NO_SUCH_BINDING
    assert refusal(daemon.connect(NOBODY)).code == pb.BAD_CALL
    assert open_counter(client, leader=leader, inherit=True) == pb.Opened(error=errno.EINVAL)
    with pytest.raises(Refused, match="read its descriptor"):
        client.sample(pb.Opened(binding=leader))
    assert client.health().bindings == 2


def test_the_kernels_probes_and_tracers_are_never_opened(rig):
    client = connect(rig.daemon(allow("all")))
    paths = [f"/sys/bus/event_source/devices/{name}/type" for name in ["kprobe", "uprobe", "tracepoint", "breakpoint"]]
    for path in filter(os.path.exists, paths):
        with open(path) as file:
            assert refusal(client, type=int(file.read())).code in [pb.DENIED, pb.INVALID_EVENT]
    assert client.health().bindings == 0


@pytest.mark.parametrize("inherit", [False, True])
def test_it_is_charged_until_its_last_descriptor_is_closed(rig, inherit):
    daemon = rig.daemon(DIRECT, max_bindings=2)
    first, second = connect(daemon), connect(daemon)
    n_descriptors = daemon.process.descriptors()
    first.release(open_counter(first, inherit=inherit))
    open_counter(first, inherit=inherit)
    first.socket.close()
    wait_until(lambda: daemon.connect().health().perf_counters == 2)
    assert refusal(second).code == pb.OVER_QUOTA
    assert [holder.passed for holder in second.status().holders] == [True, True]
    os.close(first.fds.pop())
    wait_until(lambda: second.health().bindings == 1, "one refund")
    os.close(first.fds.pop())
    wait_until(lambda: second.health().bindings == 0, "the other")
    assert {quota.name: quota.used for quota in second.describe().quotas}["max-bindings"] == 0
    assert second.health().perf_counters == 0 and daemon.process.descriptors() <= n_descriptors + 3
    assert open_counter(second).binding


def test_a_mapping_holds_it_too(daemon):
    client = connect(daemon)
    opened = open_counter(client)
    # Python's own mmap would keep a descriptor.
    libc, size = ctypes.CDLL(None), ctypes.c_size_t(mmap.PAGESIZE)
    libc.mmap.restype = ctypes.c_void_p
    address = libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, client.fds[0], ctypes.c_long(0))
    os.close(client.fds.pop())
    client.release(opened)
    assert client.health().bindings == 1
    assert libc.munmap(ctypes.c_void_p(address), size) == 0
    wait_until(lambda: client.health().bindings == 0)


def test_a_reload_or_a_stop_does_not_cut_a_count_short(daemon):
    client, gone = connect(daemon), connect(daemon)
    open_counter(client), open_counter(gone)
    gone.socket.close()
    fcntl.ioctl(client.fds[0], ENABLE, 0)
    daemon.reload(allow("none"))
    assert refusal(client).code == pb.DENIED
    daemon.stop()
    client.peer.do("pages 100")
    assert count(client.fds[0]) >= 100
