"""Hardware events through perf, on a machine that has a PMU."""

import pytest
from rig import NOBODY, pb


@pytest.fixture
def client(rig):
    rig.require_pmu()
    return rig.daemon().connect(NOBODY)


def instructions_of_a_loop(client, rounds):
    bound = client.bind("{instructions:u,cycles:u}", thread=client.peer.pid)
    client.peer.do(f"loop {rounds}")
    instructions, cycles = client.sample(bound).readings
    client.release(bound)
    assert cycles.count > 0
    return instructions.count


def test_instructions_grow_with_the_length_of_a_loop(client):
    short, long = instructions_of_a_loop(client, 50_000_000), instructions_of_a_loop(client, 150_000_000)
    assert 2 * 50_000_000 * 0.95 <= short <= 10 * 50_000_000
    assert long == pytest.approx(3 * short, rel=0.05)


def test_more_events_than_pics_take_turns(client):
    alone = instructions_of_a_loop(client, 1_000_000_000)
    bounds = [client.bind("instructions:u", thread=client.peer.pid) for _ in range(24)]
    client.peer.do("loop 1000000000")
    readings = [client.sample(bound).readings[0] for bound in bounds]
    assert any(reading.state == pb.ESTIMATED for reading in readings)
    for reading in readings:
        assert reading.count == pytest.approx(alone, rel=0.2)
        assert reading.unbounded == (reading.running_ns < reading.enabled_ns)
