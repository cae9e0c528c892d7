"""A daemon that goes away, or changes its mind."""

import signal

import pytest
from rig import ALLOW_ALL, allow
from scraping import Exporter

pytestmark = pytest.mark.root


def is_up(page):
    return page.total("cpcd_up") == 1


def faults(page):
    return page.total("cpcd_cpu_events_total", event="page-faults")


def test_totals_carry_on_across_a_crash(rig):
    daemon = rig.daemon(ALLOW_ALL)
    exporter = Exporter(daemon, "-e", "page-faults,nonesuch")
    rig.run(*rig.command("pages 20000"), check=True)
    before = exporter.fresh()
    daemon.kill()
    during = exporter.until(lambda page: not is_up(page))
    during.assert_follows(before)
    assert faults(during) == faults(before) and not during.select("cpcd_clients")

    daemon.start()
    exporter.until(is_up).assert_follows(during)
    rig.run(*rig.command("pages 5000"), check=True)
    after = exporter.fresh()
    assert faults(after) >= faults(before) + 5000
    assert after.total("cpcd_refusals_total", cause="invalid-event") == 2


def test_it_starts_before_the_daemon_and_follows_its_policy(rig):
    daemon = rig.daemon(allow("own-tasks"), start=False)
    exporter = Exporter(daemon, "-e", "page-faults")
    assert not is_up(exporter.scrape()) and "no cpcd is listening" in exporter.log()

    daemon.start()
    assert exporter.until(is_up).select("cpcd_exporter_event_error", cause="denied")
    assert "'cpus' grant" in exporter.log()

    daemon.reload(ALLOW_ALL)
    assert not exporter.until(lambda page: page.select("cpcd_cpu_events_total")).select("cpcd_exporter_event_error")

    daemon.reload(allow("cpus"))
    assert exporter.fresh().values_of("mode", "cpcd_cpu_events_total") == {"user"}


@pytest.mark.slow
def test_a_frozen_daemon_is_down(rig):
    daemon = rig.daemon(ALLOW_ALL)
    exporter = Exporter(daemon, "-e", "page-faults,nonesuch")
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        during = exporter.until(lambda page: not is_up(page))
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    after = exporter.until(is_up)
    after.assert_follows(during)
    assert after.total("cpcd_refusals_total", cause="invalid-event") == 2
