"""Flags, the configuration file, and HTTP."""

import gzip
import os
import resource
import socket
import time
import urllib.error

import pytest
from rig import allow, wait_until
from scraping import Exporter, Page, http


@pytest.mark.parametrize(
    "arguments, remedy",
    [
        (["--listen", "19109"], "127.0.0.1:19109"),
        (["--listen", "127.0.0.1:70000"], "127.0.0.1:19109"),
        (["--listen", "::1:80"], "[::1]:19109"),
        (["-e", "{cycles"], "expected ',' or '}'"),
        (["--max-series", "0"], "from 1"),
        (["--cgroups", "/a/**"], "a * for each level"),
        (["--cgroups", "/sys/fs/cgroup/*"], "below the cgroup root"),
        (["--cgroups", "/bin", "/boot"], "in quotes"),
        (["--cgroups", '"/a/*", "/b/*"'], "repeat the setting"),
        (["--discover", "systemd,k8s"], "cannot discover 'k8s': choose from kubernetes"),
        (["--totals", "jobs.jsonl"], "set discover or cgroups"),
        (["--tls-client-ca", "ca.pem"], "both tls-cert and tls-key"),
        (["--tls-cert", "absent.pem", "--tls-key", "key.pem"], "absent.pem as tls-cert: No such file"),
        (["--config", "/nonexistent"], "/nonexistent"),
        (["--frobnicate"], "--help"),
    ],
)
def test_bad_arguments_name_the_remedy(rig, arguments, remedy):
    result = rig.run("cpcd-exporter", "--config", "/dev/null", "--check-config", *arguments)
    assert result.returncode == 2 and remedy in result.stderr


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("[exporter]\n\nlisen = x", "3: unknown key"),
        ("\n[daemon]\nsocket = x", "2: unknown section"),
        ("[exporter]\n#\nevents", "3: 'events' is neither"),
        ("[exporter]\nevents = cycles\nEvents = faults", "3: events is set twice"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(rig, text, complaint):
    (rig.home / "bad.conf").write_text(text)
    result = rig.run("cpcd-exporter", "--config", "bad.conf", "--check-config")
    assert result.returncode == 2 and f"bad.conf:{complaint}" in result.stderr


def test_the_file_is_read_as_people_save_it_and_flags_win(rig):
    daemon, config = rig.daemon(allow("none")), rig.home / "exporter.conf"
    events = ",".join(f"event{i}" for i in range(60))
    config.write_bytes(f"\ufeff[Exporter]\r\n  Socket = {daemon.socket} # here\r\n  events = {events} ; all".encode())

    def wanted(*arguments):
        page = Exporter(daemon, *arguments, config=config, env={"CPCD_SOCKET": "/nonexistent"}).scrape()
        return page.values_of("event", "cpcd_exporter_event_error")

    assert wanted() == set(events.split(","))
    assert wanted("-e", "one", "--events", "two") == {"one", "two"}


def test_bad_requests_and_a_busy_port(rig):
    exporter = Exporter(rig.daemon(start=False))
    host, port = exporter.address.split(":")
    with socket.create_connection((host, port)) as stalled, socket.create_connection((host, port)) as garbled:
        stalled.sendall(b"GET /metr")
        garbled.sendall(b"\0\xff nonsense\r\n\r\n")
        assert garbled.recv(12) == b"HTTP/1.1 400"
        for path, data, status in [("/other", None, 404), ("/metrics", b"", 501)]:
            with pytest.raises(urllib.error.HTTPError) as error:
                http.open(f"http://{exporter.address}{path}", data)
            assert error.value.code == status
        assert exporter.scrape().total("cpcd_up") == 0

    second = rig.run("cpcd-exporter", "--config", "/dev/null", "--listen", exporter.address)
    assert second.returncode == 1 and f"cannot listen on {exporter.address}: Address already in use" in second.stderr


def test_gzip_is_given_to_those_who_take_it(rig):
    exporter = Exporter(rig.daemon(allow("none")))
    for offer, is_zipped in [("gzip", True), ("br;q=0, GZIP;q=0.5", True), ("gzip;q=0", False), ("identity", False)]:
        with exporter.get("/metrics", {"Accept-Encoding": offer}) as reply:
            assert reply.headers["Content-Encoding"] == ("gzip" if is_zipped else None)
            page = Page((gzip.decompress(reply.read()) if is_zipped else reply.read()).decode())
        assert page.total("cpcd_up") == page.total("cpcd_exporter_build_info") == 1


def test_health_is_the_exporters_and_readiness_the_daemons(rig):
    daemon = rig.daemon(start=False)
    exporter = Exporter(daemon)
    assert exporter.get("/healthz").read() == b"ok\n"
    with pytest.raises(urllib.error.HTTPError, match="503"):
        exporter.get("/readyz")
    daemon.start()
    wait_until(lambda: "connected to the daemon" in exporter.log(), "it to connect")
    assert exporter.get("/readyz").read() == b"ok\n"


def test_the_process_series_agree_with_proc(rig):
    before = time.time()
    exporter = Exporter(rig.daemon())
    page, process = exporter.scrape(), exporter.process
    assert before <= page.total("process_start_time_seconds") <= time.time()
    assert 0 < page.total("process_cpu_seconds_total") <= time.clock_gettime(~process.pid << 3 | 2)
    assert page.total("process_resident_memory_bytes") == pytest.approx(process.resident_kib() * 1024, rel=0.3)
    assert page.total("process_open_fds") == pytest.approx(len(os.listdir(f"/proc/{process.pid}/fd")), abs=1)
    assert page.total("process_max_fds") == resource.getrlimit(resource.RLIMIT_NOFILE)[0]


@pytest.mark.root
@pytest.mark.slow
def test_idle_connections_leave_descriptors_for_counting(rig):
    cgroup = rig.cgroup()
    exporter = Exporter(rig.daemon(allow("all")), "--cgroups", f"/{cgroup.name}", prefix=["prlimit", "--nofile=64"])
    idle = [socket.create_connection(exporter.address.split(":")) for _ in range(70)]
    wait_until(lambda: "too many connections" in exporter.log(), "it to stop accepting")
    assert exporter.reload()
    for connection in idle:
        connection.close()
    assert exporter.scrape().total("cpcd_exporter_connections_total") == 1 and "not counting" not in exporter.log()
