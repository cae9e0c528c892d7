"""A daemon that goes away, or changes its mind."""

import signal
import threading

import pytest
from rig import ALLOW_ALL, allow, pb, wait_until
from rig.relay import Relay, lose
from scraping import Exporter, touch_pages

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


def test_a_clean_restart_loses_nothing_that_was_counted(rig):
    daemon, cgroup = rig.daemon(ALLOW_ALL), rig.cgroup()
    exporter = Exporter(daemon, "-e", "page-faults:u", "--cgroups", f"/{cgroup.name}")
    touch_pages(rig, cgroup, 3000)
    daemon.stop()
    daemon.start()
    wait_until(lambda: "connected to the daemon" in exporter.log(), "it to connect, with no scrape")
    touch_pages(rig, cgroup, 2000)
    page = exporter.until(lambda page: page.total("cpcd_cgroup_events_total") > 4000)
    assert page.total("cpcd_cgroup_events_total") == pytest.approx(5000, abs=60) and faults(page) >= 5000


@pytest.mark.slow
def test_a_frozen_exporter_does_not_keep_the_daemon_from_stopping(rig):
    daemon = rig.daemon(ALLOW_ALL)
    exporter = Exporter(daemon, "-e", "page-faults")
    exporter.process.send_signal(signal.SIGSTOP)
    try:
        daemon.stop()
    finally:
        exporter.process.send_signal(signal.SIGCONT)
    exporter.until(lambda page: not is_up(page))


def test_a_reload_keeps_the_totals_and_a_bad_one_the_settings(rig):
    kept, dropped, added = cgroups = [rig.cgroup() for _ in range(3)]
    config = rig.home / "exporter.conf"

    def configure(*lines, of):
        config.write_text("\n".join(["[exporter]", *lines, *(f"cgroups = /{cgroup.name}" for cgroup in of)]))

    def counts():
        return {found["cgroup"][1:]: value for found, value in exporter.scrape().select("cpcd_cgroup_events_total")}

    configure("cgroup-events = page-faults:u", of=[kept, dropped])
    exporter = Exporter(rig.daemon(ALLOW_ALL), config=config)
    for cgroup in cgroups:
        touch_pages(rig, cgroup, 1000)
    configure("cgroup-events = page-faults:u", "events = minor-faults", of=[kept, added])
    assert exporter.reload()
    assert counts() == pytest.approx({kept.name: 1000, added.name: 0}, abs=30)
    assert exporter.scrape().values_of("event", "cpcd_cpu_events_total") == {"minor-faults"}

    touch_pages(rig, added, 500)
    configure("nonsense = 1", of=[dropped])
    assert not exporter.reload() and "exporter.conf:2: unknown key" in exporter.log()
    assert counts() == pytest.approx({kept.name: 1000, added.name: 500}, abs=30)
    assert exporter.scrape().total("cpcd_exporter_config_last_reload_successful") == 0

    configure(of=[])
    assert exporter.reload() and counts() == {}
    assert exporter.scrape().total("cpcd_exporter_connections_total") == 1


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


def test_a_frozen_daemon_is_down_and_loses_nothing(rig):
    daemon, cgroup, workload = rig.daemon(ALLOW_ALL), rig.cgroup(), rig.workload()
    workload.move_to(cgroup)
    exporter = Exporter(daemon, "-e", "page-faults:u,nonesuch", "--cgroups", f"/{cgroup.name}")
    workload.do("pages 3000")
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        during = exporter.until(lambda page: not is_up(page))
        workload.do("pages 2000")
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    after = exporter.until(is_up)
    after.assert_follows(during)
    assert after.total("cpcd_cgroup_events_total") == pytest.approx(5000, abs=100) and faults(after) >= 5000
    assert after.total("cpcd_exporter_connections_total") == 1


@pytest.mark.slow
def test_it_serves_and_stops_while_its_first_sample_is_late(rig):
    daemon, ended = rig.daemon(ALLOW_ALL), threading.Event()
    relay = Relay(daemon, lambda reply: reply.HasField("sample") and ended.wait())
    rig.callback(ended.set)  # This comes after the exporter has had to exit.
    exporter = Exporter(daemon, "--socket", relay.socket, "-e", "page-faults")
    assert not is_up(exporter.scrape()) and "has not answered" in exporter.log()


def test_losses_are_counted_by_cause(rig):
    samples = []

    def lose_in_the_second(reply):
        if reply.HasField("sample"):
            samples.append(reply)
            if len(samples) >= 2:
                lose(reply.sample.readings[0], pb.CAUSE_CPU_OFFLINE)
            if len(samples) == 2:
                lose(reply.sample.rows[0].readings[0], pb.CAUSE_CPU_OFFLINE)

    daemon = rig.daemon(ALLOW_ALL)
    exporter = Exporter(daemon, "--socket", Relay(daemon, lose_in_the_second).socket, "-e", "page-faults")
    page = exporter.until(lambda page: page.total("cpcd_exporter_samples_total") >= 3)
    assert page.total("cpcd_losses_total") == page.total("cpcd_losses_total", target="cpu", cause="cpu-offline") == 1
    assert page.total("cpcd_losses_total", cause="table-full") == 0
    assert page.select("cpcd_incomplete") == [({"cpu": str(samples[1].sample.rows[0].id), "cause": "cpu-offline"}, 1)]
