"""Many CPUs, odd CPU numbers, and a slow device."""

import os
import select

import pytest
from msr_checks import STEADY, Counting, names, refusal_of, request, start
from rig import CPUS, pb


def test_cpu_numbers_with_holes_and_no_cpu_0(rig):
    model, daemon = start(rig, cpus=[3, 5, 64, 200])
    client = daemon.connect()
    assert client.describe().cpus == "3,5,64,200"
    events = [request("cycles"), request(0x04, "amd_l3")]
    Counting(client, events, cpus=[]).check_exact([4 * model.rate(0x76), 3 * model.rate(0x04, bank="l3")])
    for absent in (0, 4, 201):
        assert refusal_of(client, "cycles", cpus=[absent]).code == pb.NO_SUCH_TARGET
    rows = daemon.stat("-a", "-A", "-e", "cycles", "--", "true")
    assert [(row["cpu"], row["state"]) for row in rows] == [(cpu, "exact") for cpu in model.cpus]


def test_a_daemon_confined_to_one_cpu_counts_the_others(rig):
    model, daemon = start(rig, "alderlake", cpus=range(4), flags={"prefix": ["taskset", "--cpu-list", CPUS[-1]]})
    Counting(daemon.connect(), "cycles", cpus=[]).check_exact([sum(model.rate(0x3C, cpu=cpu) for cpu in model.cpus)])
    threads = os.listdir(f"/proc/{daemon.pid}/task")
    assert all(os.sched_getaffinity(int(thread)) == {CPUS[-1]} for thread in threads)


def test_a_device_that_hangs_delays_no_other_client(rig):
    model, daemon = start(rig, cpus=[0, 1])
    bystander, stuck = Counting(daemon.connect(), "cycles", cpus=[0]), [daemon.connect() for _ in range(3)]
    model.hold_writes_after(0)
    try:
        for client in stuck:
            client.send(bind=pb.Bind(set=pb.Set(requests=[request("branches")]), cpus=pb.Cpus(cpus=[1])))
        model.wait_for_held_write()
        bystander.check_exact([model.rate(0x76)])
        assert daemon.connect().describe().backend == "msr"
        assert select.select([client.socket for client in stuck], [], [], 0)[0] == []
    finally:
        model.drop_held_writes()
    assert pb.DEVICE_FAULT in [client.receive().refusal.code for client in stuck]


@pytest.mark.slow
def test_a_slow_device_still_counts(rig):
    model, daemon = start(rig)
    model.set_delay(0.0005)
    client = daemon.connect()
    counting = Counting(client, "cycles")
    counting.check_exact([model.rate(0x76)], slack=0.2)
    counting.release()
    Counting(client, names(STEADY[:7])).check_estimates([model.rate(config) for config in STEADY[:7]], slack=0.2)


@pytest.mark.slow
def test_256_cpus_under_a_limit_of_1024_descriptors(rig):
    model, daemon = start(rig, cpus=range(256), flags={"prefix": ["prlimit", "--nofile=1024:1024"]})
    counting = Counting(daemon.connect(), "cycles,instructions", cpus=[], breakdown=pb.BY_CPU)
    counting.check_exact([256 * model.rate(0x76), 256 * model.rate(0xC0)], slack=0.5)
    assert [row.id for row in counting.rows] == model.cpus
    counting.release()
    assert model.running() == []


@pytest.mark.slow
def test_256_cpus_rotate(rig):
    model, daemon = start(rig, cpus=range(256), watchdog=True)
    counting = Counting(daemon.connect(), names(STEADY), cpus=[])
    counting.check_estimates([256 * model.rate(config) for config in STEADY], slack=0.1)
    counting.release()
    assert model.running() == []
