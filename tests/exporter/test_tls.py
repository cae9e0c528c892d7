"""HTTPS, with certificates from the openssl command."""

import http.client
import shutil
import socket
import ssl
import time

import pytest
from scraping import Authority, Exporter


@pytest.fixture(scope="module")
def ours(module_rig):
    return Authority(module_rig, "ours")


@pytest.fixture(scope="module")
def theirs(module_rig):
    return Authority(module_rig, "theirs")


def ask(exporter, context):
    connection = http.client.HTTPSConnection(exporter.address, context=context)
    try:
        connection.request("GET", "/metrics")
        return connection.getresponse().status
    finally:
        connection.close()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_only_clients_of_the_ca_are_served_and_the_others_disturb_nobody(rig, ours, theirs, version):
    exporter = Exporter(rig.daemon(), *ours.flags(), f"--tls-client-ca={ours.ca}", tls=ours.client(ours))
    steady = http.client.HTTPSConnection(exporter.address, context=ours.client(ours))
    with socket.create_connection(exporter.address.split(":")) as stalled:
        stalled.sendall(b"\x16\x03\x01")
        for context in ours.client(), ours.client(theirs):
            context.maximum_version = version
            with pytest.raises(OSError):
                ask(exporter, context)
            steady.request("GET", "/metrics")
            assert b"cpcd_up 1" in steady.getresponse().read()
        plain = http.client.HTTPConnection(exporter.address)
        with pytest.raises((OSError, http.client.HTTPException)):
            plain.request("GET", "/metrics")
            plain.getresponse()
        welcome = ours.client(ours)
        welcome.maximum_version = version
        assert ask(exporter, welcome) == 200
    steady.close()


def test_a_renewed_certificate_needs_no_signal(rig, ours, theirs):
    cert, key = (shutil.copyfile(path, rig.home / path.name) for path in (ours.cert, ours.key))
    exporter = Exporter(rig.daemon(), "--tls-cert", cert, "--tls-key", key, tls=ours.client())
    expiry = exporter.scrape().total("cpcd_exporter_certificate_expiry_time_seconds")
    assert expiry == pytest.approx(time.time() + 2 * 86400, abs=3600)

    shutil.copyfile(theirs.cert, cert)
    assert ask(exporter, ours.client()) == 200 and "keeping the previous TLS files" in exporter.log()
    shutil.copyfile(theirs.key, key)
    assert ask(exporter, theirs.client()) == 200
    with pytest.raises(ssl.SSLCertVerificationError):
        ask(exporter, ours.client())


def test_a_reload_that_turns_tls_on_ends_plain_scrapes(rig, ours):
    config = rig.home / "exporter.conf"
    config.write_text("[exporter]\n")
    exporter = Exporter(rig.daemon(), config=config)
    plain = http.client.HTTPConnection(exporter.address)
    plain.request("GET", "/healthz")
    assert plain.getresponse().read() == b"ok\n"
    config.write_text(f"[exporter]\ntls-cert = {ours.cert}\ntls-key = {ours.key}\n")
    assert exporter.reload() and ask(exporter, ours.client()) == 200
    plain.request("GET", "/metrics")
    assert plain.getresponse().status == 400


def test_files_that_do_not_fit_stop_the_start(rig, ours, theirs):
    for flag, complaint in [
        (f"--tls-key={theirs.key}", "as tls-key: key values mismatch"),
        (f"--tls-cert={ours.key}", "as tls-cert"),
        ("--tls-client-ca=/dev/null", "as tls-client-ca"),
    ]:
        result = rig.run("cpcd-exporter", "--config=/dev/null", "--listen=127.0.0.1:0", *ours.flags(), flag)
        assert result.returncode == 2 and complaint in result.stderr
