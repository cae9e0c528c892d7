"""What cgroup bindings and breakdowns make the daemon hold and do, and who pays."""

import re
from pathlib import Path

import pytest
from cgroup_checks import cgroup_id, daemon_with, let_rest
from rig import NOBODY, OTHER, pb
from rig.protocol import framed

pytestmark = pytest.mark.root


def n_descriptors(client):
    return {quota.name: quota.used for quota in client.describe().quotas}["max-descriptors"]


def test_a_user_who_has_left_pays_nothing_for_a_sampled_group(rig):
    daemon, faults = daemon_with(rig, "bpf")
    first, second, directory = daemon.connect(NOBODY), daemon.connect(OTHER), rig.cgroup()
    idle = n_descriptors(first)
    bound = first.bind(faults, cgroup=cgroup_id(directory))
    opener = n_descriptors(first)
    heirs = second.bind(faults, cgroup=cgroup_id(directory))
    assert idle < n_descriptors(second) < opener
    first.release(bound)
    assert (n_descriptors(first), n_descriptors(second)) == (idle, opener)
    second.release(heirs)
    assert n_descriptors(second) == idle


def test_a_breakdowns_memory_goes_with_it(rig):
    daemon, faults = daemon_with(rig, "bpf")
    if "libasan" in Path(f"/proc/{daemon.pid}/maps").read_text():
        pytest.skip("ASan keeps what is freed")
    client, workload = daemon.connect(), rig.workload()
    kept, *released = (client.bind(",".join([faults] * 8), cpus=[], breakdown=pb.BY_THREAD) for _ in range(12))
    before = daemon.process.resident_kib()
    workload.do("threads 4000 [ pages 1 ]")
    assert len(client.sample(released[0]).rows) > 4000
    each = (daemon.process.resident_kib() - before) / 12
    for bound in released:
        client.release(bound)
    assert each > 2000 and daemon.process.resident_kib() - before < each + 3000
    client.release(kept)
    assert daemon.process.resident_kib() - before < 3000


def n_collections(daemon):
    """At most. Each reads the list of online CPUs, and a sample reads nothing else."""
    return int(re.search(r"syscr: (\d+)", Path(f"/proc/{daemon.pid}/io").read_text())[1])


def test_samples_that_were_sent_together_share_a_collection(rig):
    daemon, faults = daemon_with(rig, "bpf")
    client, directory, workload = daemon.connect(), rig.cgroup(), rig.workload()
    workload.move_to(directory)
    let_rest(workload)
    bindings = [client.bind(faults, cgroup=cgroup_id(directory)) for _ in range(100)]
    calls = b"".join(framed(pb.Call(id=1, sample=pb.BindingId(binding=bound.binding))) for bound in bindings)
    before = n_collections(daemon)
    for turn in range(1, 11):
        workload.do("pages 100")
        client.socket.sendall(calls)
        assert min(client.receive().sample.readings[0].count for _ in bindings) >= 100 * turn
    assert n_collections(daemon) - before < 500


def test_a_sample_holds_all_that_came_before_its_call(rig):
    daemon, faults = daemon_with(rig, "bpf")
    client, other, directory, workload = daemon.connect(), daemon.connect(), rig.cgroup(), rig.workload()
    workload.move_to(directory)
    bound, others = (each.bind(faults, cgroup=cgroup_id(directory)) for each in (client, other))
    for turn in range(1, 201):
        other.send(sample=pb.BindingId(binding=others.binding))
        workload.do("pages 10")
        assert client.counts(bound)[0] >= 10 * turn
        other.receive()
