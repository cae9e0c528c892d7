"""Sets that do not fit: accuracy, groups, fairness, and counts that never fall. `pytest -s` shows the errors."""

import itertools
import random
import time

import pytest
from msr_checks import STEADY, Counting, coverage, names, start, start_undisturbed
from rig import NOBODY, OTHER, pb, wait_until


@pytest.mark.parametrize("processor, watchdog, n_free", [("zen3", True, 5), ("zen4", 3, 5), ("skylake", 0, 3)])
def test_twelve_events_beside_a_watchdog_are_within_2_percent(rig, processor, watchdog, n_free):
    model, daemon = start_undisturbed(rig, processor, watchdog=watchdog)
    counting = Counting(daemon.connect(NOBODY), names(STEADY))
    rates = [model.rate(config) for config in STEADY]
    counting.check_bounds(rates, seconds=0.5, slack=0.01)
    errors = [max(abs(reading.count / (rate * ns) - 1) for ns in (counting.shortest_ns, counting.longest_ns))
              for reading, rate in zip(counting.readings, rates)]
    coverages = [coverage(reading) for reading in counting.readings]
    print(f"\n{processor}: worst error {max(errors):.2%}, coverage {min(coverages):.0%} to {max(coverages):.0%}")
    assert max(errors) < 0.02
    assert all(reading.state == pb.ESTIMATED for reading in counting.readings)
    assert 0.7 * n_free < sum(coverages) <= n_free and min(coverages) > max(coverages) / 2
    counting.release()
    assert model.running() == []
    # The model would have objected to any write to the watchdog's PIC.
    assert [pic.index for pic in model.pics() if pic.counting] == [model.watchdog_pic]


def test_a_steady_event_that_takes_turns_has_a_standard_error_and_no_cause(rig):
    _, daemon = start(rig)
    counting = Counting(daemon.connect(), names(STEADY))
    wait_until(lambda: all(0 < reading.variance < (0.1 * reading.count)**2 for reading in counting.sample()), "errors")
    assert all(reading.state == pb.ESTIMATED and not reading.losses for reading in counting.readings)


def test_a_group_is_never_split(rig):
    model, daemon = start_undisturbed(rig, watchdog=True)
    groups = [STEADY[0:3], STEADY[3:6], STEADY[6:10]]
    counting = Counting(daemon.connect(), ",".join("{%s}" % names(group) for group in groups))
    counting.check_estimates([model.rate(config) for config in STEADY[:10]])
    time.sleep(0.1)
    counting.release()
    # Replay the writes. No two of these groups fit together, so each group's events must start and stop as one.
    enabled, frames, rising = {}, [], False
    for write in model.writes():
        if write.address % 2 == 0 and write.value & 1 << 22:
            enabled[write.address], rising = write.value & 0xFF, True
        elif write.address in enabled:
            if rising:
                frames.append(sorted(enabled.values()))
            del enabled[write.address]
            rising = False
    frames = [frame for frame in frames if frame[0] in STEADY]
    assert len(frames) > 5 and all(frame in groups for frame in frames)


@pytest.mark.root
def test_pic_time_is_shared_among_users_not_bindings(rig):
    _, daemon = start_undisturbed(rig)
    greedy, modest = daemon.connect(OTHER), daemon.connect(NOBODY)
    for first in range(0x80, 0xB0, 6):
        greedy.bind("{%s}" % names(range(first, first + 6)), cpus=[0])
    (reading, *_) = Counting(modest, "{%s}" % names(range(0x50, 0x56))).sample(seconds=0.5)
    print(f"\none group against another user's eight: coverage {coverage(reading):.0%}")
    assert 0.38 < coverage(reading) < 0.6


@pytest.mark.root
def test_binding_and_releasing_in_a_loop_wins_no_pic_time(rig):
    _, daemon = start_undisturbed(rig)
    restless, modest = daemon.connect(OTHER), Counting(daemon.connect(NOBODY), "{%s}" % names(STEADY[:6]))
    held, deadline = None, time.monotonic() + 0.4
    for first in itertools.cycle(range(0x50, 0x70, 6)):
        held, former = restless.bind("{%s}" % names(range(first, first + 6)), cpus=[0]), held
        if former:
            restless.release(former)
        if time.monotonic() > deadline:
            break
    reading = modest.client.sample(modest.bound).readings[0]
    print(f"\nagainst a user who binds in a loop: coverage {coverage(reading):.0%}")
    assert coverage(reading) > 0.35


def test_counts_are_exact_again_once_the_crowd_has_left(rig):
    model, daemon = start(rig)
    client = daemon.connect()
    counting, crowd = Counting(client, "cycles"), Counting(client, "{%s}" % names(STEADY[:6]))
    crowd.check_estimates([model.rate(config) for config in STEADY[:6]])
    crowd.release()
    (earlier,), (later,) = counting.sample(), counting.sample()
    assert later.state == pb.ESTIMATED
    assert later.running_ns - earlier.running_ns == later.enabled_ns - earlier.enabled_ns
    assert later.low - earlier.low == later.high - earlier.high == later.count - earlier.count > 0


def test_a_request_that_has_not_had_its_turn_is_waiting(rig):
    _, daemon = start(rig, "p6")
    client = daemon.connect()
    readings = client.sample(client.bind(names(range(0x50, 0xB0)), cpus=[0])).readings
    assert any(reading.state == pb.WAITING for reading in readings)
    assert all((reading.state == pb.WAITING) == (reading.running_ns == 0) for reading in readings)


@pytest.mark.parametrize("processor, seed", [("zen4", 1), ("skylake", 2), ("p6", 3)])
def test_counts_never_fall_under_random_calls(rig, processor, seed):
    model, daemon = start(rig, processor, cpus=[0, 1], watchdog=processor != "p6")
    chance, client, live = random.Random(seed), daemon.connect(), []
    for _ in range(300):
        action = chance.choice(["bind", "release", "enable", "disable", "rotate"] + ["sample"] * 4)
        if action == "bind" or not live:
            configs, cpus = chance.sample(STEADY, chance.randint(1, 4)), chance.choice([[0], [1], [0, 1]])
            spec = "{%s}" % names(configs) if len(configs) == 2 else names(configs)
            rates = [model.rate(config) * len(cpus) for config in configs]
            began_ns = time.monotonic_ns()
            live.append((client.bind(spec, cpus=cpus), rates, began_ns, [pb.Reading() for _ in configs]))
            continue
        entry = bound, rates, began_ns, latest = chance.choice(live)
        if action == "rotate":
            time.sleep(0.003)
        elif action == "sample":
            readings = client.sample(bound).readings
            for earlier, later, rate in zip(latest, readings, rates):
                for field in ("count", "low", "enabled_ns", "running_ns"):
                    assert getattr(later, field) >= getattr(earlier, field)
                assert later.low <= rate * (time.monotonic_ns() - began_ns) and later.running_ns <= later.enabled_ns
            latest[:] = readings
        else:
            getattr(client, action)(bound)
        if action == "release":
            live.remove(entry)
    for bound, *_ in live:
        client.release(bound)
    assert model.running() == []
