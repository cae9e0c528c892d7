"""Per-CPU series, and events that cannot be counted."""

import re
import time

import pytest
from rig import ALLOW_ALL, CPUS, wait_until
from scraping import Exporter, energy_meter

pytestmark = pytest.mark.root


def test_a_known_load_shows_on_its_cpu(rig):
    exporter = Exporter(rig.daemon(ALLOW_ALL))
    start = time.monotonic()
    rig.run(*rig.command(f"cpu {CPUS[-1]} pages 20000"), check=True)
    page = exporter.fresh()
    labels = {"cpu": str(CPUS[-1]), "event": "page-faults", "mode": "all"}
    assert page.total("cpcd_cpu_events_total", **labels) >= 20000
    enabled = page.total("cpcd_cpu_event_enabled_seconds_total", **labels)
    assert page.total("cpcd_cpu_event_running_seconds_total", **labels) == enabled
    assert page.total("cpcd_cpu_clock_seconds_total", cpu=labels["cpu"]) == pytest.approx(enabled, rel=0.2)
    assert "cpu-clock" not in page.values_of("event", "cpcd_cpu_events_total")
    assert (page.total("cpcd_up"), page.total("cpcd_bindings")) == (1, 1)

    # Each default event is either counted or reported.
    counted = page.values_of("event", "cpcd_cpu_event_enabled_seconds_total")
    missing = page.values_of("event", "cpcd_exporter_event_error", origin="default")
    assert ("cycles" in counted) != ("cycles" in missing)
    assert len(counted) + len(missing) == 9

    samples = max(exporter.scrape().total("cpcd_exporter_samples_total") for _ in range(50))
    assert samples <= 3 + time.monotonic() - start


def test_hardware_events_have_the_models_rates(rig):
    model = rig.model("zen3")
    page = Exporter(rig.daemon(ALLOW_ALL, model=model)).fresh()
    assert page.select("cpcd_info", backend="msr") and page.total("cpcd_pics_in_use") >= 2 * len(CPUS)
    for event, code in [("cycles", 0x76), ("instructions", 0xC0)]:
        expected = model.rate(code) * 1e9 * page.total("cpcd_cpu_event_enabled_seconds_total", event=event)
        assert page.total("cpcd_cpu_events_total", event=event) == pytest.approx(expected, rel=0.1)


def test_energy_is_in_joules_and_on_one_cpu(rig):
    exporter = Exporter(rig.daemon(ALLOW_ALL, prefix=energy_meter(rig)))
    rig.run(*rig.command(f"cpu {CPUS[0]} pages 20000"), check=True)
    page, cpu = exporter.fresh(), str(CPUS[0])
    faults = page.total("cpcd_cpu_events_total", event="page-faults", cpu=cpu)
    labels = {"cpu": cpu, "event": "power/energy-pkg/", "mode": "all"}
    assert page.select("cpcd_cpu_energy_joules_total") == [(labels, pytest.approx(faults / 2, rel=0.2))]


def test_a_fraction_has_a_point_under_a_german_locale(rig, german):
    exporter = Exporter(rig.daemon(ALLOW_ALL, prefix=energy_meter(rig)), env=german)

    def page_with_half_a_joule():
        rig.run(*rig.command(f"cpu {CPUS[0]} pages 2001"), check=True)
        page = exporter.fresh()
        return page.total("cpcd_cpu_energy_joules_total") % 1 and page

    page = wait_until(page_with_half_a_joule, "an odd number of page faults")
    assert re.search(r"^cpcd_cpu_energy_joules_total{.*} \d{4,}\.5$", page.text, re.MULTILINE)


def test_a_bad_event_is_reported_and_spares_the_others(rig):
    events = "{page-faults,nonesuch,minor-faults}:u,FAULTS:u,page-faults:k,nonesuch"
    exporter = Exporter(rig.daemon(ALLOW_ALL), "-e", events)
    page = exporter.scrape()
    labels = {"event": "nonesuch", "cause": "invalid-event", "origin": "configured", "target": "cpu"}
    assert page.select("cpcd_exporter_event_error") == [(labels, 1)]
    assert "error: cannot count nonesuch per cpu" in exporter.log()
    assert page.total("cpcd_refusals_total", cause="invalid-event") == 2
    series = page.select("cpcd_cpu_events_total", cpu=str(CPUS[0]))
    expected = [("page-faults", "user"), ("minor-faults", "user"), ("page-faults", "kernel")]
    assert [(found["event"], found["mode"]) for found, _ in series] == expected


def test_requests_that_differ_in_an_attribute_are_different_series(rig):
    page = Exporter(rig.daemon(ALLOW_ALL, model=rig.model("zen3")), "-e", "cycles,cycles/cmask=2/").scrape()
    assert len(page.values_of("event", "cpcd_cpu_event_enabled_seconds_total")) == 2
