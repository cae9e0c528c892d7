"""A thread that samples its own PICs: what that costs, and that neither counts nor times depend on it."""

import costs
import pytest
from machine import GRANTS, RATES, boot

FOUR = ",".join(f"{event}:u" for event in RATES)
SPECS = {"grouped": f"{{{FOUR}}}", "ungrouped": FOUR}
USER_MODE = 1
AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


def check_cost(guest, most_system_calls):
    papi = costs.instructions_without_cpcd(guest, "papi")
    for rival in SPECS:
        assert costs.instructions(guest, rival) <= 0.6 * papi
        assert costs.system_calls(guest, rival, 50_000) <= most_system_calls


def check_times(guest, tolerance_ns):
    """The longest loop outlasts the stopwatch."""
    steps = "2 2 30000000 2 120000000 2 sleep 2 2 disable 1000000 enable 2 1000000 restart 2".split()
    rows = guest.rows(f"probe times {FOUR} {' '.join(steps)}", "nobody")
    assert len(rows) == len(steps)
    for step, earlier, row in zip(steps[1:], rows, rows[1:]):
        gain = {name: row[name] - earlier[name] for name in row}
        assert row["exact"] and row["mode"] == USER_MODE and min(gain["time"], gain["enabled"], gain["count"]) >= 0
        assert row["before"] - tolerance_ns <= row["time"] <= row["after"] + tolerance_ns
        assert row["tick"] == pytest.approx(row["enabled"], rel=0.001)
        if row is rows[steps.index("disable") + 1]:
            assert gain["enabled"] == gain["count"] == 0
        elif step.isdecimal():
            assert gain["count"] == pytest.approx(int(step), abs=20_000)
            assert gain["enabled"] == pytest.approx(int(step), rel=0.01, abs=50_000)
        else:
            assert gain["enabled"] < 200_000
    assert {row["value"] - row["count"] for row in rows[:-2]} == {1000}
    assert 1000 < rows[-1]["value"] < 100_000


def test_a_sample_is_cheaper_than_papis_and_makes_no_system_call(guest):
    guest.start_daemon(GRANTS)
    check_cost(guest, 0)


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_a_sample_adds_a_constant(guest, spec):
    guest.start_daemon(GRANTS)
    shorts, longs = guest.count_loops("direct", spec, 64, 20_000_064, "nobody")
    assert longs[0] - shorts[0] == 20_000_000
    for rate, short, long in zip(RATES.values(), shorts, longs, strict=True):
        assert long - short == pytest.approx(20_000_000 * rate, abs=1)


def test_times_are_the_kernels(guest):
    guest.start_daemon(GRANTS)
    check_times(guest, 0)


@pytest.mark.profiles("zen3")
def test_an_unstable_tsc(guest, tmp_path):
    with boot(tmp_path, guest.profile, "tsc=unstable") as unstable:
        assert "tsc" not in unstable.run("cat /sys/devices/system/clocksource/clocksource0/current_clocksource")
        unstable.start_daemon(GRANTS)
        # Each time that the thread loses its CPU, the next sample reads each group and the clock.
        check_cost(unstable, 50)
        check_times(unstable, 30_000)


@pytest.mark.profiles("skylake")
@pytest.mark.parametrize("signal", ["TERM", "KILL"])
def test_the_daemons_end_is_noticed(guest, signal):
    guest.start_daemon(GRANTS)
    sampling = f"{AS_NOBODY} timeout 2 probe outlive {FOUR}"
    report = guest.run(f"{sampling} 2>&1 | {{ read line; sleep 0.01; kill -{signal} $(cat /run/pid); cat; }}")
    guest.wait_for("test ! -e /run/pid")
    assert "the connection to cpcd is lost" in report


def test_exact_counts_become_estimates_when_their_pics_are_taken(guest):
    guest.start_daemon(GRANTS)
    # The loop has to outlast the start of perf, which waits for the build machine's files.
    length, greedy = 10_000_000_000, ",".join(["branches:D"] * guest.profile.n_general)
    follow = f"{AS_NOBODY} probe follow direct {FOUR} {length} 1000000"
    rows = guest.rows(f"{follow} & sleep 0.05; perf stat -a -o /dev/null -e {greedy} sleep 0.02; wait $!")
    assert not rows[-1]["exact"]
    for row, rate in zip(rows, RATES.values(), strict=True):
        assert row["count"] == pytest.approx(length * rate, rel=0.02)


@pytest.mark.parametrize("way", ["direct", "asking"])
def test_twelve_events_do_not_depend_on_how_often_they_are_read(guest, way):
    """The probe fails if a count falls. The judge is a pinned counter of root's perf, which also sees the samples."""
    guest.start_daemon(GRANTS)
    length, spec = 200_000_000, ",".join([FOUR] * 3)
    for step in [length, 1_000_000, 100_000, 20_000]:
        command = f"probe follow {way} {spec} {length} {step}"
        *rows, judge = guest.rows(f"perf stat -j -e instructions:uD {AS_NOBODY} {command}")
        assert len(rows) == 12 and not any(row["exact"] for row in rows)
        assert {row["direct"] for row in rows} == {way == "direct"}
        ratios = [row["count"] / rate / float(judge["counter-value"]) for row, rate in zip(rows, [*RATES.values()] * 3)]
        print(f"{guest.profile.name}, {way}, every {step}: from {min(ratios):.4f} to {max(ratios):.4f}")
        assert ratios == pytest.approx([1] * 12, rel=0.02)
