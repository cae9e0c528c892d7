"""Sets that fit on the PICs: counts, modes, sharing, wrap, reserve, picnum, and what is left afterwards."""

import time

import pytest
from msr_checks import STEADY, Counting, names, refusal_of, request, start
from register_model import FIRST_FIXED
from rig import ALLOW_ALL, CPUS, NOBODY, OTHER, allow, pb, wait_until

ZEN = {"cycles": 0x76, "instructions": 0xC0, "branches": 0xC2, "branch-misses": 0xC3, "cache-references": 0xFF60,
       "cache-misses": 0x0964}
INTEL = {"cycles": 0x3C, "instructions": 0xC0, "branches": 0xC4, "branch-misses": 0xC5, "cache-references": 0x4F2E,
         "cache-misses": 0x412E}


def uses(client, cpu=0):
    return {pic.pic: pic.use for pic in client.status().pics if pic.pmu == "cpu" and pic.cpu == cpu}


@pytest.mark.parametrize("processor, generic", [("zen3", ZEN), ("zen4", ZEN), ("skylake", INTEL), ("unknown", INTEL)])
def test_generic_events_count_exactly_in_each_mode(rig, processor, generic):
    model, daemon = start(rig, processor, cpus=[0, 1])
    client = daemon.connect(NOBODY)
    for suffix, mode in [("", "all"), (":u", "user"), (":k", "kernel")]:
        counting = Counting(client, ",".join(name + suffix for name in generic), cpus=[0, 1])
        counting.check_exact([2 * model.rate(config, mode) for config in generic.values()])
        counting.release()
        assert model.running() == []


@pytest.mark.parametrize("processor", ["zen3", "skylake"])
def test_attributes_reach_the_select(rig, processor):
    model, daemon = start(rig, processor)
    event = request(0xC1, "cpu", pb.MODE_USER, umask=0x12, cmask=3, edge=1, inv=1)
    Counting(daemon.connect(), [event]).check_exact([model.rate(0x038412C1, "user")])
    assert [pic.select for pic in model.running()] == [0x03C512C1]


def test_only_the_named_cpus_are_programmed(rig):
    model, daemon = start(rig, cpus=[0, 1, 2])
    Counting(daemon.connect(), "cycles", cpus=[1]).check_exact([model.rate(0x76)])
    assert [pic.cpu for pic in model.running()] == [1]


def test_sixteen_clients_share_the_same_pics(rig):
    model, daemon = start(rig, watchdog=True)
    countings = [Counting(daemon.connect(user), names(STEADY[:5])) for user in [NOBODY, OTHER] + [None] * 14]
    assert len(model.running()) == 5
    rates = [model.rate(config) for config in STEADY[:5]]
    for counting in countings:  # The others count on undisturbed as each one leaves.
        counting.check_exact(rates)
        counting.release()
    assert model.running() == []


def test_a_newcomer_does_not_disturb_a_running_pic(rig):
    model, daemon = start(rig, "skylake")
    client = daemon.connect()
    first = Counting(client, "branches,instructions")
    for events in ["cycles", "branch-misses,cache-misses", "branches:u"]:
        client.release(client.bind(events, cpus=[0]))
    first.check_exact([model.rate(0xC4), model.rate(0xC0)])


def test_a_32_bit_pic_that_wraps_between_samples_loses_nothing(rig):
    model, daemon = start(rig, "skylake", width=32)
    counting = Counting(daemon.connect(), [request("instructions"), request("instructions", mode=pb.MODE_USER)])
    assert {pic.index >= FIRST_FIXED for pic in model.running()} == {False, True}
    counting.check_exact([model.rate(0xC0), model.rate(0xC0, "user")], seconds=1.4)
    assert all(reading.count > 2**32 for reading in counting.readings)


@pytest.mark.slow
def test_a_wrap_that_the_daemon_slept_through_is_not_exact(rig):
    model, daemon = start(rig, "skylake", width=32)
    counting = Counting(daemon.connect(), "instructions")
    with daemon.frozen():
        time.sleep(1.1)
    counting.check_bounds([model.rate(0xC0)])


def test_a_set_that_fits_costs_no_device_access_between_samples(rig):
    model, daemon = start(rig)
    Counting(daemon.connect(), "cycles,instructions").sample()
    before = model.read_count(), model.write_count()
    time.sleep(0.1)
    assert (model.read_count(), model.write_count()) == before


def test_a_disabled_binding_holds_no_pic_and_counts_nothing(rig):
    model, daemon = start(rig)
    client = daemon.connect()
    bound = client.bind("cycles", cpus=[0], disabled=True)
    assert model.running() == [] and client.counts(bound) == [0]
    before = model.truth(0x76)
    client.enable(bound)
    client.disable(bound)
    most = model.truth(0x76) - before
    counts = client.counts(bound)
    assert model.running() == [] and 0 < counts[0] <= most and client.counts(bound) == counts


@pytest.mark.parametrize("processor, shared", [("zen4", [0xC0000301]), ("skylake", [0x38D, 0x38F])])
@pytest.mark.parametrize("ending", ["hang-up", "SIGTERM"])
def test_the_registers_are_left_as_they_were_found(rig, processor, shared, ending):
    model = rig.model(processor, cpus=[0], watchdog=True)
    found = [model.register(0, address) for address in shared]
    daemon = rig.daemon(model=model)
    client = daemon.connect()
    client.bind("cycles,instructions,branches", cpus=[0])
    assert len(model.running()) == 3
    if ending == "hang-up":
        client.close()
    else:
        daemon.stop()
    wait_until(lambda: not model.running() and [model.register(0, address) for address in shared] == found)


def test_a_select_that_perf_left_behind_is_free(rig):
    model, daemon = start(rig, watchdog=True)
    model.vacate(0, 0)
    Counting(daemon.connect(), "{%s}" % names(STEADY[:6])).check_exact([model.rate(each) for each in STEADY[:6]])


def test_reserve_keeps_pics_free(rig):
    model, daemon = start(rig, watchdog=True, flags={"reserve": 2})
    client, since = daemon.connect(), model.write_count()
    refusal = refusal_of(client, "{%s}" % names(STEADY[:4]), cpus=[0])
    assert refusal.code == pb.RESOURCE_UNAVAIL and "reserve" in refusal.text
    Counting(client, names(STEADY[:6])).check_estimates([model.rate(config) for config in STEADY[:6]])
    assert sorted(uses(client).values()) == ["counting"] * 3 + ["foreign"] + ["reserved"] * 2
    written = {(write.address - 0xC0010200) // 2 for write in model.writes(since)}
    assert written == {pic for pic, use in uses(client).items() if use == "counting"}


def test_reserve_may_name_its_cpus(rig):
    model, daemon = start(rig, cpus=[0, 1, 2, 3], config="[daemon]\nreserve = 2@1,3-31\n" + ALLOW_ALL)
    client, group = daemon.connect(), "{%s}" % names(STEADY[:6])
    Counting(client, group, cpus=[0, 2]).check_exact([2 * model.rate(config) for config in STEADY[:6]])
    for cpu in (1, 3):
        assert "'reserve' keeps 2" in refusal_of(client, group, cpus=[cpu]).text
    assert sorted(pic.cpu for pic in client.status().pics if pic.use == "reserved") == [1, 1, 3, 3]


@pytest.mark.parametrize("value, meaning", [("2", "2"), ("0x2", "2"), ("2@8-31", "2@8-31"), ("1 @ 3, 1-2", "1@1-3"),
                                            *((bad, None) for bad in ["2@", "@1", "2@3-1", "2@1@2", "33@1", "2 1"])])
def test_the_forms_of_reserve(rig, value, meaning):
    result = rig.run("cpcd", "--config", "/dev/null", "--check-config", "--reserve", value)
    if meaning:
        assert f"reserve = {meaning}\n" in result.stdout
    else:
        assert result.returncode > 0 and "2@8-31" in result.stderr


def test_a_reload_tells_that_other_reserved_cpus_take_a_restart(rig):
    _, daemon = start(rig, config="[daemon]\nreserve = 1@0\n")
    daemon.reload("[daemon]\nreserve = 1@1\n")
    wait_until(lambda: "reserve" in daemon.log() and "restart" in daemon.log(), "the warning")


def test_picnum_chooses_the_pic(rig):
    model, daemon = start(rig, watchdog=True)
    client = daemon.connect()
    counting = Counting(client, [request("branches"), request("cycles", picnum=1), request("instructions", picnum=5)])
    counting.check_exact([model.rate(0xC2), model.rate(0x76), model.rate(0xC0)])
    assert {(1, 0x76), (5, 0xC0)} < {(pic.index, pic.select & 0xFF) for pic in model.running()}
    assert refusal_of(client, [request("cycles", picnum=6)], cpus=[0]).code == pb.INVALID_PICNUM
    assert refusal_of(client, [request("cycles", picnum=0)], cpus=[0]).code == pb.RESOURCE_UNAVAIL
    clash = [request(event, group=1, picnum=2) for event in ("cycles", "branches")]
    assert refusal_of(client, clash, cpus=[0]).code == pb.CONFLICTING_REQS


def test_a_group_that_cannot_fit_is_refused_with_the_reason(rig):
    model, daemon = start(rig, watchdog=True)
    client = daemon.connect()
    too_large = refusal_of(client, "cycles,{%s}" % names(STEADY[:7]), cpus=[0])
    assert (too_large.code, too_large.request) == (pb.CONFLICTING_REQS, 1)
    crowded_out = refusal_of(client, "{%s}" % names(STEADY[:6]), cpus=[0])
    assert crowded_out.code == pb.RESOURCE_UNAVAIL and "watchdog" in crowded_out.text
    assert model.running() == []


@pytest.mark.parametrize("processor", ["zen3", "skylake"])
def test_a_raw_code_cannot_set_control_bits(rig, processor):
    user, kernel, interrupt, enable = (1 << bit for bit in [16, 17, 20, 22])
    model, daemon = start(rig, processor)
    client, since = daemon.connect(), model.write_count()
    refusal_of(client, names([0xC4 | 1 << 63]), cpus=[0])
    assert model.writes(since) == []
    client.bind(f"r{0xC4 | user | kernel | interrupt | enable:x}:u", cpus=[0])
    assert [pic.select for pic in model.running()] == [0xC4 | user | enable]


def test_status_tells_who_holds_which_pic(rig):
    model, daemon = start(rig, "skylake", watchdog=True)
    client = daemon.connect(NOBODY)
    bound = client.bind("instructions,branches", cpus=[0])
    held = {pic.pic: (pic.event, list(pic.bindings)) for pic in client.status().pics if pic.use == "counting"}
    assert held == {pic.index: ("instructions" if pic.index == FIRST_FIXED or pic.select & 0xFF == 0xC0 else "branches",
                                [bound.binding]) for pic in model.running()}
    assert uses(client)[model.watchdog_pic] == "foreign" and client.health().pics_in_use == 2
    text = daemon.cpcctl("status", check=True).stdout
    assert "instructions" in text and "branches" in text


@pytest.mark.root
def test_status_hides_the_events_of_other_users(rig):
    _, daemon = start(rig, config=allow("own-tasks cpus"))
    daemon.connect(OTHER).bind("branches", cpus=[0])
    (pic,) = [pic for pic in daemon.connect(NOBODY).status().pics if pic.use == "counting"]
    assert pic.event == "" and not pic.bindings


def test_a_dry_run_forecasts_coverage_and_writes_nothing(rig):
    model, daemon = start(rig, watchdog=True)
    client, since = daemon.connect(), model.write_count()
    for n_events, expected in [(5, 1), (10, 0.5)]:
        forecast = client.bind(names(STEADY[:n_events]), cpus=[0], dry_run=True)
        assert [each.coverage for each in forecast.requests] == pytest.approx([expected] * n_events, abs=0.03)
    fits = daemon.cpcctl("stat", "--dry-run", "-C", "0", "-e", names(STEADY[:10]), check=True)
    assert "50" in fits.stdout + fits.stderr
    misfit = daemon.cpcctl("stat", "--dry-run", "-C", "0", "-e", "{%s}" % names(STEADY[:6]))
    assert misfit.returncode == 125 and "make the group smaller" in misfit.stdout + misfit.stderr
    assert model.writes(since) == []


def test_stat_gives_a_row_for_each_cpu_and_mixes_in_software_events(rig):
    model, daemon = start(rig, cpus=CPUS[:2])
    before = model.truth(0x76)
    rows = daemon.stat("-A", "-C", ",".join(map(str, model.cpus)), "-e", "cycles,cpu-clock", "--", "sleep", "0.05")
    most = model.truth(0x76) - before
    assert sorted((row["cpu"], row["event"]) for row in rows) == [
        (cpu, event) for cpu in model.cpus for event in ("cpu-clock", "cycles")]
    for row in rows:
        rate = model.rate(0x76) if row["event"] == "cycles" else 1
        assert row["state"] == "exact" and rate * 0.05e9 <= row["count"] <= most
