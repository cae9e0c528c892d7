"""No fault of the machine, and no death of the daemon, becomes a wrong number or harms someone else's PIC."""

import errno
import signal
import socket
import time

import pytest
from msr_checks import STEADY, Counting, coverage, names, refusal_of, request, start
from register_model import FIRST_FIXED
from rig import ALLOW_ALL, CPUS, NOBODY, pb, wait_until

# For each processor: a set that needs every kind of register, and the registers that it shares with others.
CRASH_CASES = {
    "zen4": ([request("cycles"), request("r0103"), request(0x04, "amd_l3", umask=0xFF)], [0xC0000301]),
    "skylake": ([request("instructions"), request(0xB7, "cpu", umask=1, offcore_rsp=0x10001)], [0x38D, 0x38F, 0x1A6]),
    "p6": ([request("instructions", picnum=1)], [0x186]),
    "p5": ([request("instructions")], [0x11]),
}


def kill_at_held_write(model, process):
    model.wait_for_held_write()
    process.send_signal(signal.SIGKILL)
    model.drop_held_writes()
    process.wait()


@pytest.mark.parametrize("processor", CRASH_CASES)
def test_the_next_start_cleans_up_after_a_kill_at_each_write(rig, processor):
    """On CPU 1, since the test count at the start would tidy CPU 0 anyway."""
    events, shared = CRASH_CASES[processor]
    model = rig.model(processor, cpus=[0, 1], watchdog=processor != "p6")
    found = [model.register(1, address) for address in shared]
    daemon = rig.daemon(model=model)
    client, before = daemon.connect(), model.write_count()
    client.release(client.bind(events, cpus=[1]))
    n_writes, n_left_running = model.write_count() - before, 0
    for step in range(n_writes):
        client = daemon.connect()
        model.hold_writes_after(step)
        client.send(bind=pb.Bind(set=pb.Set(requests=events), cpus=pb.Cpus(cpus=[1])))
        client.socket.shutdown(socket.SHUT_WR)  # The hang-up releases the binding.
        kill_at_held_write(model, daemon.process)
        daemon.kill()
        n_left_running += bool(model.running())
        daemon.start()
        assert model.running() == [], f"after {step} of {n_writes} writes"
        assert [model.register(1, address) for address in shared] == found, f"after {step} of {n_writes} writes"
    assert n_left_running > 0


def test_a_kill_during_the_clean_up_is_cleaned_up_too(rig):
    model, daemon = start(rig, "skylake", watchdog=True)
    daemon.connect().bind("instructions,branches,branch-misses", cpus=[0])
    daemon.kill()
    for _ in range(8):  # These starts each get one write further: through the clean-up, and into the test count.
        model.hold_writes_after(1)
        kill_at_held_write(model, rig.spawn(*daemon.argv, user=0))
    daemon.start()
    assert model.running() == [] and model.register(0, 0x38F) == 1 << model.watchdog_pic


@pytest.mark.parametrize("processor", ["zen4", "skylake"])
def test_the_clean_up_spares_a_pic_that_has_a_new_owner(rig, processor):
    model, daemon = start(rig, processor)
    client = daemon.connect()
    bound = client.bind("instructions,branches,branch-misses", cpus=[0])
    daemon.kill()
    with pytest.raises(ConnectionResetError):
        client.sample(bound)
    first, _, last = model.running()
    model.seize(0, first.index)
    model.seize(0, last.index)
    daemon.start()
    assert [pic.index for pic in model.pics() if pic.counting] == [first.index, last.index]


def test_a_killed_client_frees_its_pics(rig):
    model, daemon = start(rig)
    client = daemon.spawn("cpcctl", "stat", "-C", "0", "-e", names(STEADY))
    wait_until(model.running, "the bind")
    client.close()
    wait_until(lambda: daemon.connect().health().bindings == 0 and not model.running(), "the release")


def test_a_second_daemon_refuses_the_same_devices(rig):
    model, daemon = start(rig)
    counting, since = Counting(daemon.connect(), "cycles"), model.write_count()
    assert "another cpcd" in rig.daemon(model=model, start=False).fail_to_start()
    assert model.writes(since) == []
    counting.check_exact([model.rate(0x76)])


def wait_for_note(client, topic):
    return wait_until(lambda: [note for note in client.describe().notes if note.topic == topic], topic, timeout=15)[0]


def check_gap_and_recovery(counting, rate, causes=(pb.CAUSE_PIC_TAKEN, pb.CAUSE_NO_COUNTER)):
    """The reading shows that time was missed and why, and then keeps up again."""
    counting.check_bounds([rate])
    assert counting.readings[0].state != pb.EXACT and coverage(counting.readings[0]) < 1
    assert counting.readings[0].cause in causes

    def keeps_up():
        (earlier,) = counting.sample()
        time.sleep(0.01)
        (later,) = counting.sample()
        assert later.count >= earlier.count
        return later.running_ns - earlier.running_ns == later.enabled_ns - earlier.enabled_ns

    wait_until(keeps_up, "counting to resume")
    counting.check_estimates([rate])


@pytest.mark.parametrize("processor, event, config", [("zen3", "branches", 0xC2), ("skylake", "branches", 0xC4),
                                                      ("skylake", "instructions", 0xC0), ("p5", "branches", 0x12)])
def test_a_stolen_pic_shows_in_the_reading(rig, processor, event, config):
    model, daemon = start(rig, processor)
    client = daemon.connect()
    counting = Counting(client, event)
    counting.check_exact([model.rate(config)])
    (stolen,) = model.running()
    model.seize(0, stolen.index)
    check_gap_and_recovery(counting, model.rate(config))
    assert [pic.pic for pic in client.status().pics if pic.use == "foreign"] == [stolen.index]
    wait_for_note(client, "pic-taken")
    counting.release()
    assert [pic.index for pic in model.pics() if pic.counting] == [stolen.index]


def test_a_pic_that_was_stolen_and_given_back_shows_too(rig):
    model, daemon = start(rig)
    counting = Counting(daemon.connect(), "cycles")
    (stolen,) = model.running()
    model.seize(0, stolen.index)
    model.vacate(0, stolen.index)
    check_gap_and_recovery(counting, model.rate(0x76))


def test_a_pic_stolen_during_rotation_is_left_alone(rig):
    model, daemon = start(rig)
    counting = Counting(daemon.connect(), names(STEADY))
    # A theft between the daemon's look at a select and its write cannot be noticed, so that case gets another try.
    for _ in range(10):
        model.seize(0, 2)
        time.sleep(0.03)
        counting.sample()
        if not model.take_complaints():
            break
        with daemon.frozen():
            time.sleep(0.01)
            model.vacate(0, 2)
            model.take_complaints()
    counting.check_estimates([model.rate(config) for config in STEADY])
    counting.release()
    assert [pic.index for pic in model.pics() if pic.counting] == [2]


def test_a_request_waits_while_all_its_pics_are_stolen(rig):
    model, daemon = start(rig, "skylake")
    client = daemon.connect()
    counting = Counting(client, "ref-cycles")
    (before,) = counting.sample()
    model.seize(0, FIRST_FIXED + 2)
    assert refusal_of(client, "ref-cycles:u", cpus=[0]).code == pb.RESOURCE_UNAVAIL
    assert counting.sample()[0].running_ns == before.running_ns
    model.vacate(0, FIRST_FIXED + 2)
    check_gap_and_recovery(counting, model.rate(0x300))


@pytest.mark.parametrize("processor, config", [("zen4", 0xC2), ("skylake", 0xC4)])
def test_a_cleared_global_enable_shows_in_the_reading(rig, processor, config):
    model, daemon = start(rig, processor)
    counting = Counting(daemon.connect(), "branches")
    counting.check_exact([model.rate(config)])
    model.set_global_control(0, 0)
    time.sleep(0.02)
    check_gap_and_recovery(counting, model.rate(config))
    wait_for_note(counting.client, "pic-stopped")


START_FAULTS = {
    "lockdown": lambda model: model.fail("write", errno.EPERM),
    "register-fault": lambda model: model.fail("write", errno.EIO),
    "no-permission": lambda model: model.fail("open", errno.EPERM),
    "not-counting": lambda model: model.set_health("frozen"),
    "not-counting, reads 0": lambda model: model.set_health("deaf"),
    "not-counting, too slow": lambda model: model.set_health("slow"),
    "no-pmu": lambda model: None,
}


@pytest.mark.parametrize("fault", START_FAULTS)
def test_each_fault_at_the_start_has_its_own_diagnosis(rig, fault):
    model = rig.model("no-pmu" if fault == "no-pmu" else "zen3", cpus=CPUS[:1])
    START_FAULTS[fault](model)
    topic = fault.split(",")[0]
    assert f"({topic})" in rig.daemon(model=model, start=False).fail_to_start()
    assert model.running() == []

    rig.require_no_pmu()
    daemon = rig.daemon(ALLOW_ALL, model=model, backend="auto")
    client = daemon.connect(NOBODY)
    description = client.describe()
    (note,) = [note for note in description.notes if note.topic in START_FAULTS]
    assert note.topic == topic and note.fix
    assert note.cause[1:].lower() in " ".join(daemon.cpcctl("info", check=True).stdout.lower().split())
    refusal_of(client, "cycles", process=client.peer.pid)
    assert client.bind("page-faults", process=client.peer.pid).binding


def test_auto_leaves_a_virtual_pmu_that_the_kernel_has_declined(rig):
    rig.require_no_pmu()
    model, daemon = start(rig, virtual=True, flags={"backend": "auto"})
    assert model.writes() == [] and "backend = msr" in " ".join(daemon.cpcctl("info", check=True).stdout.split())
    Counting(rig.daemon(model=model).connect(), "cycles").check_exact([model.rate(0x76)])


def test_auto_takes_devices_that_count(rig):
    rig.require_no_pmu()
    model, daemon = start(rig, flags={"backend": "auto"})
    client = daemon.connect()
    Counting(client, "cycles").check_exact([model.rate(0x76)])


@pytest.mark.parametrize("error, cause", [(errno.EPERM, "lockdown"), (errno.EIO, "EIO")])
def test_a_write_that_fails_later_refuses_the_whole_bind(rig, error, cause):
    model, daemon = start(rig, "zen4", cpus=[0, 1])
    client = daemon.connect()
    model.fail("write", error, cpu=1)
    refusal = refusal_of(client, "cycles,instructions", cpus=[0, 1])
    assert refusal.code == pb.DEVICE_FAULT and cause in refusal.text
    assert model.running() == [] and client.health().bindings == 0
    model.fail("write", 0)
    Counting(client, "cycles", cpus=[0, 1]).check_exact([2 * model.rate(0x76)])


@pytest.mark.parametrize("operation", ["read", "write"])
def test_rotation_survives_a_device_that_fails_for_a_while(rig, operation):
    model, daemon = start(rig)
    counting, rates = Counting(daemon.connect(), names(STEADY)), [model.rate(config) for config in STEADY]
    counting.check_estimates(rates)
    model.fail(operation, errno.EIO)
    time.sleep(0.1)
    counting.check_bounds(rates)
    assert "EIO" in wait_for_note(counting.client, "device-fault").cause
    model.fail(operation, 0)
    counting.check_estimates(rates)
    counting.release()
    assert model.running() == [] and "EIO" in daemon.log()


def test_a_pmu_that_stops_counting_gives_no_exact_zero(rig):
    model, daemon = start(rig)
    counting = Counting(daemon.connect(), "cycles")
    counting.check_exact([model.rate(0x76)])
    model.set_health("deaf")
    counting.check_bounds([model.rate(0x76)], seconds=0.1)
    assert counting.readings[0].state != pb.EXACT
    model.set_health("counts")


@pytest.mark.parametrize("processor, config", [("zen4", 0xC2), ("skylake", 0xC4), ("p6", 0xC4)])
@pytest.mark.parametrize("health, cause", [("frozen", "does not count"), ("slow", "too slowly")])
def test_a_pmu_that_freezes_with_its_registers_intact_is_found_out(rig, processor, config, health, cause):
    model, daemon = start(rig, processor, cpus=CPUS[:1])
    client = daemon.connect()
    counting = Counting(client, "branches", cpus=model.cpus)
    counting.check_exact([model.rate(config)])
    model.set_health(health)
    wait_until(lambda: client.sample(counting.bound).readings[0].state != pb.EXACT, "the reading to say so")
    assert cause in wait_for_note(client, "device-fault").cause
    refusal = refusal_of(client, "instructions", cpus=model.cpus)
    assert refusal.code == pb.DEVICE_FAULT and cause in refusal.text
    (frozen,) = client.sample(counting.bound).readings
    model.set_health("counts")
    wait_until(lambda: client.sample(counting.bound).readings[0].low > frozen.low, "counting to resume")
    counting.release()
    assert model.running() == []


@pytest.mark.parametrize("processor", ["zen4", "skylake"])
def test_an_event_that_never_happens_is_an_exact_zero(rig, processor):
    """The model's CPU 100 is no real one, so it has no page faults."""
    model, daemon = start(rig, processor, cpus=[100], watchdog=True)
    client = daemon.connect()
    bound, since = client.bind(model.fault_event, cpus=[100]), model.write_count()
    wait_until(lambda: client.sample(bound) and model.writes(since), "a test count")
    (reading,) = client.sample(bound).readings
    assert reading.state == pb.EXACT and reading.count == 0 and wait_until(lambda: len(model.running()) == 1)


@pytest.mark.parametrize("processor, config", [("zen4", 0xC2), ("skylake", 0xC4)])
@pytest.mark.parametrize("sampled_meanwhile", [True, False])
def test_a_cpu_goes_offline_and_returns(rig, processor, config, sampled_meanwhile):
    model, daemon = start(rig, processor, cpus=[0, 1])
    client = daemon.connect()
    counting, unaffected = Counting(client, "branches", cpus=[]), Counting(client, "branches", cpus=[0])
    (before,) = counting.sample()
    model.set_online(1, False)
    time.sleep(0.02)
    if sampled_meanwhile:
        assert counting.sample()[0].count >= before.count
        assert "offline" in refusal_of(client, "cycles", cpus=[1]).text
    model.set_online(1, True)
    # A CPU that left and came back between two reads shows only in its registers.
    check_gap_and_recovery(counting, 2 * model.rate(config), (pb.CAUSE_CPU_OFFLINE, pb.CAUSE_PIC_TAKEN))
    assert [pic.cpu for pic in model.running()] == [0, 1]
    unaffected.check_exact([model.rate(config)])


def test_nothing_is_made_up_for_the_time_that_a_cpu_was_offline(rig):
    model, daemon = start(rig, cpus=[0, 1])
    client = daemon.connect()
    counting = Counting(client, "branches", cpus=[1])
    counting.sample()
    model.set_online(1, False)
    client.sample(counting.bound)
    wait_for_note(client, "device-fault")
    left_ns = time.monotonic_ns()
    time.sleep(0.6)
    gap_ns = time.monotonic_ns() - left_ns
    model.set_online(1, True)
    wait_until(lambda: model.running(1), "CPU 1 to count")
    (reading,) = counting.sample()
    assert reading.state == pb.ESTIMATED and reading.enabled_ns - reading.running_ns >= gap_ns
    assert reading.count <= 1.1 * model.rate(0xC2) * (counting.longest_ns - gap_ns)


def test_a_bind_to_all_cpus_picks_up_one_that_returns(rig):
    model, daemon = start(rig, cpus=[0, 1])
    model.set_online(1, False)
    counting = Counting(daemon.connect(), "cycles", cpus=[])
    model.set_online(1, True)
    wait_until(lambda: model.running(1), "CPU 1 to count")
    check_gap_and_recovery(counting, 2 * model.rate(0x76), [pb.CAUSE_CPU_OFFLINE])


def test_a_shared_pic_outlasts_the_absence_of_the_cpu_that_reads_it(rig):
    model, daemon = start(rig, cpus=[0, 1])
    counting = Counting(daemon.connect(), [request(0x04, "amd_l3")], cpus=[])
    counting.sample()
    model.set_online(0, False)
    counting.check_bounds([model.rate(0x04, bank="l3")])
    model.set_online(0, True)
    counting.check_estimates([model.rate(0x04, bank="l3")])
    counting.release()
    assert model.running() == []
