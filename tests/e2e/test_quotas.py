"""Each quota is per uid, is named when it is reached, and is given back."""

import contextlib
import resource

import pytest
from checks import assert_serves, refused
from rig import IS_ROOT, NOBODY, OTHER, Refused, pb, wait_until


def used(client):
    return {quota.name.removeprefix("max-"): quota.used for quota in client.describe().quotas}


def bind_until_refused(client, events):
    bounds = []
    while len(bounds) < 100:
        try:
            bounds.append(client.bind(events, process=client.peer.pid))
        except Refused as refusal:
            return bounds, refusal
    raise AssertionError("no quota was reached")


def test_connections(rig):
    daemon = rig.daemon(max_connections=3)
    clients = [daemon.connect(NOBODY) for _ in range(3)]
    with refused(pb.OVER_QUOTA, "max-connections", "3"):
        daemon.connect(NOBODY)
    assert "max-connections" in daemon.cpcctl("info").stderr
    if IS_ROOT:
        assert_serves(daemon, OTHER)
    clients[0].close()
    wait_until(lambda: used(clients[1])["connections"] == 2, "the connection to be given back")
    assert_serves(daemon, NOBODY)


@pytest.mark.parametrize("quota, limit, most", [("bindings", 4, 4), ("requests", 9, 4), ("descriptors", 30, 15)])
def test_what_bindings_hold(rig, quota, limit, most):
    daemon = rig.daemon(**{f"max_{quota}": limit})
    first, second = daemon.connect(NOBODY), daemon.connect(NOBODY)
    before, events = used(first), "page-faults:u,task-clock"
    bounds, refusal = bind_until_refused(first, events)
    assert 0 < len(bounds) <= most and (quota == "descriptors" or len(bounds) == most)
    assert refusal.code == pb.OVER_QUOTA and f"max-{quota}" in refusal.text and str(limit) in refusal.text

    with refused(pb.OVER_QUOTA):
        second.bind(events, process=second.peer.pid)
    if IS_ROOT:
        assert_serves(daemon, OTHER)
    for bound in bounds:
        first.release(bound)
    assert used(first) == before
    assert len(bind_until_refused(second, events)[0]) == len(bounds)


def test_the_descriptors_charged_cover_those_held(rig, daemon):
    client = daemon.connect(NOBODY)
    target = rig.workload("repeat 20 [ background [ sleep 1 60000000 ] ] serve")
    client.bind("page-faults:u,task-clock", process=target.pid)  # Also opens what all bindings share.
    charged, held = used(client)["descriptors"], daemon.process.descriptors()
    client.bind("page-faults:u,task-clock", process=target.pid, inherit=True)
    assert used(client)["descriptors"] - charged >= daemon.process.descriptors() - held >= 42


def test_a_failed_bind_costs_nothing(rig, daemon):
    client = daemon.connect(NOBODY)
    before = used(client)
    for events, task in [("page-faults:u,nonsense", client.peer.pid), ("page-faults:u", 2**22 + 1), ("cs:k", 1)]:
        with pytest.raises(Refused):
            client.bind(events, process=task)
    assert used(client) == before


def test_a_daemon_out_of_descriptors_refuses_and_recovers(daemon):
    client = daemon.connect(NOBODY)
    limit = daemon.process.descriptors() + 30
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (limit, limit))
    _, refusal = bind_until_refused(client, "page-faults:u,task-clock")
    assert refusal.code in (pb.OUT_OF_RESOURCES, pb.OVER_QUOTA), refusal
    crowd = [daemon.connect(hello=False) for _ in range(20)]
    with contextlib.suppress(Refused):
        client.describe()
    for each in [*crowd, client]:
        each.close()

    def serves():
        with contextlib.suppress(Refused, ConnectionError):
            return daemon.connect().health().bindings == 0

    wait_until(serves, "the daemon to recover")
    assert_serves(daemon)
    assert len(daemon.log().splitlines()) < 50
