"""The kernel takes PICs without asking, and a task's look free whenever that task is not running."""

import errno
import time

import pytest
from msr_checks import STEADY, Counting, names, refusal_of, request, start
from register_model import FIRST_FIXED
from rig import pb, wait_until


def pics_in_use(model):
    return {pic.index for pic in model.running()}


def wait_for_checks(model, n_reads):
    wanted = model.read_count() + n_reads
    wait_until(lambda: model.read_count() >= wanted, "the daemon to look at its PICs unasked")


def test_requests_leave_fixed_pics_that_were_used_though_they_look_free(rig):
    model, daemon = start(rig, "skylake")
    counting = Counting(daemon.connect(), "instructions,cycles")
    assert pics_in_use(model) == {FIRST_FIXED, FIRST_FIXED + 1}
    model.visit(0, FIRST_FIXED)
    wait_until(lambda: pics_in_use(model) == {2, 3}, "the move, with no sample to prompt it")
    before = counting.sample()
    for pic in (FIRST_FIXED, FIRST_FIXED + 1, 0, 1):
        model.visit(0, pic)
    for earlier, later in zip(before, counting.sample()):
        assert later.running_ns - earlier.running_ns == later.enabled_ns - earlier.enabled_ns > 0
    counting.check_estimates([model.rate(0xC0), model.rate(0x3C)])


def test_a_visit_at_the_end_of_a_run_costs_only_its_last_moments(rig):
    model, daemon = start(rig, "skylake")
    counting = Counting(daemon.connect(), "instructions")
    time.sleep(1)
    checked_ns = time.monotonic_ns() - counting.began_ns
    wait_for_checks(model, 8)
    model.visit(0, FIRST_FIXED)
    counting.check_bounds([model.rate(0xC0)])
    (reading,) = counting.readings
    assert reading.state == pb.ESTIMATED and reading.running_ns >= checked_ns
    assert reading.low >= model.rate(0xC0) * checked_ns
    counting.check_estimates([model.rate(0xC0)], tolerance=0.02, slack=0.01)


def test_the_checks_end_with_the_last_binding(rig):
    model, daemon = start(rig, "skylake")
    counting = Counting(daemon.connect(), "instructions")
    model.visit(0, FIRST_FIXED)
    wait_for_checks(model, 40)
    counting.release()
    wait_until(lambda: not model.running(), "the release")
    counting.client.status()  # It waits for the bank.
    before = model.read_count()
    time.sleep(0.1)
    assert model.read_count() == before
    Counting(counting.client, "instructions").check_exact([model.rate(0xC0)])


@pytest.mark.parametrize("processor, kernels", [("zen3", [0, 1, 2, 3]), ("skylake", [0, 1, 2])])
def test_requests_take_turns_on_what_a_busy_kernel_leaves_and_spread_out_when_it_has_gone(rig, processor, kernels):
    model, daemon = start(rig, processor)
    configs = STEADY[:len(kernels) + 1]
    counting = Counting(daemon.connect(), names(configs))
    turns = set()

    def all_have_had_a_turn_elsewhere():
        running = model.running()
        if not {pic.index for pic in running} & set(kernels):
            turns.update(pic.select & 0xFF for pic in running)
        for pic in kernels:
            model.visit(0, pic)
        counting.client.sample(counting.bound)
        return turns == set(configs)

    wait_until(all_have_had_a_turn_elsewhere, "the requests to share the other PICs")
    wait_until(lambda: len(model.running()) == len(configs), "the daemon to use the kernel's PICs again")
    counting.check_estimates([model.rate(config) for config in configs])


def test_a_refusal_says_who_holds_which_pics(rig):
    model, daemon = start(rig, "skylake", flags={"reserve": 1})
    client = daemon.connect()
    alone = refusal_of(client, "{%s}" % names(STEADY[:4]), cpus=[0]).text
    assert "of 4 general and 3 fixed PICs, 'reserve' keeps 1 general;" in alone and "watchdog" not in alone
    model.seize(0, FIRST_FIXED + 2)
    assert "hold 1 fixed, and 'reserve' keeps 1 general;" in refusal_of(client, "ref-cycles", cpus=[0]).text
    model.seize(0, 0)
    assert "hold 1 general and 1 fixed," in refusal_of(client, "{%s}" % names(STEADY[:3]), cpus=[0]).text


def test_a_refusal_names_an_extra_register_that_is_taken(rig):
    model, daemon = start(rig, "skylake")
    with open(model.device_root / "0" / "msr", "r+b", buffering=0) as device:
        for address, value in [(0x3F7, 0x11), (0x186, 0x4301C6)]:
            device.seek(address)
            device.write(value.to_bytes(8, "little"))
    refusal = refusal_of(daemon.connect(), [request(0xC6, "cpu", umask=1, frontend=0x12)], cpus=[0])
    assert refusal.code == pb.RESOURCE_UNAVAIL and "extra register" in refusal.text


def explanation(client, bound):
    client.sample(bound)
    return client.call(explain=pb.BindingId(binding=bound.binding))


def test_time_off_the_pics_is_put_down_to_its_cause(rig):
    model, daemon = start(rig)
    client = daemon.connect()
    crowded = client.bind(names(STEADY), cpus=[0])
    assert "the set's other events" in explanation(client, crowded).cause
    client.release(crowded)

    pair = client.bind(names(STEADY[:2]), cpus=[0])
    for pic in range(6):
        model.seize(0, pic)
    client.sample(pair)
    wait_until(lambda: explanation(client, pair).topic == "no-free-pic", "the kernel to be blamed")
    for pic in range(6):
        model.vacate(0, pic)
    model.fail("read", errno.EIO)
    wait_until(lambda: explanation(client, pair).topic == "device-fault", "the device to be blamed")
    assert "EIO" in explanation(client, pair).cause
    model.fail("read", 0)
