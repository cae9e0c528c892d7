"""Flags, the configuration file, and HTTP."""

import socket
import urllib.error

import pytest
from rig import allow
from scraping import Exporter, http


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
