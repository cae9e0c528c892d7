"""The emulated PMU, as Linux and perf see it without cpcd."""

import pytest
from machine import RATES, perf_stat, slowed_down


def test_linux_loads_its_driver(guest):
    log = guest.run("dmesg | grep -A7 'Performance Events'")
    assert guest.profile.driver in log and f"generic registers:      {guest.profile.n_general}" in log


def test_perf_reads_each_rate(guest, watchdog):
    events = ",".join(f"{event}:u" for event in RATES)
    short, long = (perf_stat(guest, f"-e {events} probe loop {length}") for length in (10_000_000, 30_000_000))
    for event, rate in RATES.items():
        assert long[f"{event}:u"] - short[f"{event}:u"] == pytest.approx(20_000_000 * rate, abs=1)


def test_overflows_interrupt(guest):
    def n_interrupts():
        return int(guest.run("grep PMI: /proc/interrupts").split()[1])

    before = n_interrupts()
    guest.run("perf record -B -N --no-bpf-event -o /tmp/perf.data -c 1000000 -e instructions:u probe loop 50000000")
    assert n_interrupts() - before == 50


def test_the_pmu_can_be_slowed_down(guest):
    with slowed_down(guest, 1000):
        assert perf_stat(guest, "-e instructions:u probe loop 50000000")["instructions:u"] // 1000 == 50
