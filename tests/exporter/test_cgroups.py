"""Per-cgroup series."""

import http.client
import os
import subprocess

import pytest
from rig import ALLOW_ALL, ROOT, WITHOUT_BPF
from scraping import Exporter, Page, make_children, require_program, touch_pages

pytestmark = pytest.mark.root

EVENTS = "cpcd_cgroup_events_total"


@pytest.mark.parametrize("method", ["breakdown", "one by one"])
def test_cgroups_come_and_go(rig, method):
    top = rig.cgroup()
    a, deep, idle, gone = make_children(top, "a", "a/deep", "idle", "gone")
    (rig.require_bpf if method == "breakdown" else rig.require_perf_cgroups)()
    prefix = WITHOUT_BPF if method == "one by one" else []
    daemon = rig.daemon(ALLOW_ALL, prefix=prefix)
    globs = ["--cgroups", f"/{top.name}/*", "--cgroups", f"{top.name}/", "--cgroups", f"/{top.name}/a"]
    exporter = Exporter(daemon, "-e", "page-faults:u", "--keep-removed", 0, *globs)
    first = exporter.scrape()
    assert first.total("cpcd_bindings") == (2 if method == "breakdown" else 5)

    def faults(page):
        return {found["cgroup"].removeprefix(f"/{top.name}"): value for found, value in page.select(EVENTS)}

    for cgroup, pages in [(a, 1000), (deep, 2000), (gone, 4000)]:
        touch_pages(rig, cgroup, pages)
    deep.rmdir()
    gone.rmdir()
    (new,) = make_children(top, "new")
    expected = {"": 7000, "/a": 3000, "/gone": 4000, "/idle": 0, "/new": 0}
    assert faults(exporter.fresh()) == pytest.approx(expected, abs=90)

    touch_pages(rig, new, 500)
    a.rmdir()
    a.mkdir()
    expected = {"": 7500, "/a": 3000, "/idle": 0, "/new": 500}
    assert faults(exporter.fresh()) == pytest.approx(expected, abs=120)

    touch_pages(rig, a, 1000)
    last = exporter.fresh()
    assert faults(last)["/a"] == pytest.approx(4000, abs=120) and faults(last)["/idle"] == 0
    assert last.total("cpcd_perf_counters") == first.total("cpcd_perf_counters")


class Server:
    """It scrapes as Prometheus does: over one connection, and with a header that tells its timeout."""

    def __init__(self, rig, exporter):
        self._connection = http.client.HTTPConnection(exporter.address)
        rig.callback(self._connection.close)
        self.faults()

    def faults(self):
        self._connection.request("GET", "/metrics", headers={"X-Prometheus-Scrape-Timeout-Seconds": "10"})
        return [value for _, value in Page(self._connection.getresponse().read().decode()).select(EVENTS)]


@pytest.mark.slow
def test_each_server_sees_a_short_lived_cgroup_at_0_and_then_whole(rig):
    rig.require_bpf()
    top = rig.cgroup()
    exporter = Exporter(rig.daemon(ALLOW_ALL), "-e", "page-faults:u", f"--cgroups=/{top.name}/*", "--keep-removed=0")
    quick, slow = Server(rig, exporter), Server(rig, exporter)
    (job,) = make_children(top, "job")
    touch_pages(rig, job, 5000)
    job.rmdir()

    def after_a_sample(server):
        exporter.fresh()
        return server.faults()

    assert after_a_sample(quick) == after_a_sample(quick) == slow.faults() == [0]
    assert after_a_sample(quick) == after_a_sample(quick) == slow.faults() == [pytest.approx(5000, abs=30)]
    assert after_a_sample(quick) == []


def test_living_cgroups_take_the_room_of_removed_ones(rig):
    top = rig.cgroup()
    old = make_children(top, "a", "b")
    cap = 3 * (os.cpu_count() + 2)
    exporter = Exporter(rig.daemon(ALLOW_ALL), "-e", "page-faults", "--cgroups", f"/{top.name}/*", "--max-series", cap)
    for cgroup in old:
        cgroup.rmdir()
    make_children(top, "c")
    assert exporter.fresh().values_of("cgroup", EVENTS) == {f"/{top.name}/a", f"/{top.name}/c"}


def test_globs_are_read_as_people_write_them_and_misses_are_reported(rig):
    top, config = rig.cgroup(), rig.home / "exporter.conf"
    wanted = ["quoted/a", "single", "b1", "b2/x", "b2/y", "my\\x2dapp.service", "escaped\\x2d", "star*", "{open"]
    make_children(top, *wanted, "myx2dapp.service", "b3", "starry")
    globs = ['"/T/quoted/*"', "'/T/single'", "/T/{b1, b2/{x,y},b4}", r"/T/my\x2d*", r"/T/escaped\\x2d", r"/T/star\*"]
    lines = [f"cgroups = {glob}".replace("/T/", f"/{top.name}/") for glob in [*globs, "/T/{open", "/T/sytem.slice/*"]]
    config.write_text("\n".join(["[exporter]", *lines]))
    exporter = Exporter(rig.daemon(ALLOW_ALL), config=config)
    page = exporter.scrape()
    assert page.values_of("cgroup", EVENTS) == {f"/{top.name}/{name}" for name in wanted}
    misses = {found["glob"] for found, value in page.select("cpcd_exporter_cgroups_matched") if not value}
    assert misses == {f"/{top.name}/b4", f"/{top.name}/sytem.slice/*"}
    check = rig.run("cpcd-exporter", "--config", config, "--check-config", check=True)
    for log in exporter.log(), check.stderr:
        assert log.count("matches no cgroup") == 2 and all(f"'{miss}'" in log for miss in misses)


def test_names_stay_text_and_stay_apart(rig):
    require_program("promtool")
    top = rig.cgroup()
    names = {b'q"u,o}te': 'q"u,o}te', b"a\\x2db": "a\\x2db", b"\xff": "%FF", b"%FF": "%25FF", b"\xfe": "%FE"}
    names.update({b"\x1b[2J": "%1B[2J", "größe 5%".encode(): "größe 5%", b"\xc2\x9b": "%C2%9B", b"=1": "=1"})
    make_children(top, *names)
    exporter = Exporter(rig.daemon(ALLOW_ALL), "--cgroups", f"/{top.name}/*", env={"LC_ALL": "de_DE.UTF-8"})
    page = exporter.scrape()
    assert page.values_of("cgroup", EVENTS) == {f"/{top.name}/{label}" for label in names.values()}
    check = subprocess.run(["promtool", "check", "metrics"], input=page.text, text=True, capture_output=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_the_cap_on_series_is_announced(rig):
    top = rig.cgroup()
    make_children(top, *"abcde")
    cap = 3 * (os.cpu_count() + 2)
    exporter = Exporter(rig.daemon(ALLOW_ALL), "-e", "page-faults", "--cgroups", f"/{top.name}/*", "--max-series", cap)
    page = exporter.scrape()
    assert sum(name.startswith(("cpcd_cpu_event", "cpcd_cgroup_event")) for name, _ in page.samples) == cap
    assert page.total("cpcd_exporter_series_dropped") == 9
    assert "3 cgroups" in exporter.log() and "max-series" in exporter.log()


def test_in_a_cgroup_namespace_paths_are_the_exporters_own(rig):
    top = rig.cgroup()
    (a,) = make_children(top, "a")
    enter = f"echo $$ >{top}/cgroup.procs && exec unshare --cgroup --mount sh -c \"$0\" - \"$@\""
    remount = 'umount -R /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'
    prefix = ["sh", "-c", enter, remount]
    if rig.run(*prefix, "true", user=ROOT).returncode != 0:
        pytest.skip("cannot make a cgroup namespace here")
    daemon = rig.daemon(ALLOW_ALL)
    exporter = Exporter(daemon, "-e", "page-faults:u", "--cgroups", "/*", prefix=prefix, user=ROOT)
    touch_pages(rig, a, 1000)
    assert exporter.fresh().total(EVENTS, cgroup="/a") == pytest.approx(1000, abs=30)


def test_cgroups_over_the_quota_are_announced(rig):
    top = rig.cgroup()
    make_children(top, *"abcde")
    daemon = rig.daemon(ALLOW_ALL, prefix=WITHOUT_BPF, max_bindings=3)
    exporter = Exporter(daemon, "-e", "page-faults", "--cgroups", f"/{top.name}/*")
    page = exporter.scrape()
    assert len(page.select(EVENTS)) == 2 and page.total("cpcd_exporter_cgroups_refused") == 3
    assert "max-bindings" in exporter.log()


def test_a_daemon_in_a_cgroup_namespace_gives_no_series_for_what_it_cannot_see(rig):
    outside = rig.cgroup()
    daemon = rig.daemon(ALLOW_ALL, prefix=rig.cgroup_namespace(rig.cgroup()))
    exporter = Exporter(daemon, "-e", "page-faults:u", "--cgroups", f"/{outside.name}")
    touch_pages(rig, outside, 1000)
    page = exporter.scrape()
    assert not page.select(EVENTS) and page.select("cpcd_exporter_event_error", target="cgroup")
