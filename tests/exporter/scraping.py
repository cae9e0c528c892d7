"""Running the exporter, and reading its page."""

import os
import re
import shutil
import signal
import ssl
import subprocess
import time
import urllib.request

import pytest
from rig import CPUS, ROOT, wait_until
from rig.processes import PATIENCE, assert_no_sanitizer_report

_SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')

# Never through a proxy, whatever the environment says.
http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def require_program(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")


def make_children(parent, *names):
    children = [parent / os.fsdecode(name) for name in names]
    for child in children:
        child.mkdir(parents=True, exist_ok=True)
    return children


def touch_pages(rig, cgroup, pages):
    workload = rig.workload()
    workload.move_to(cgroup)
    workload.finish(f"pages {pages}\n")


def energy_meter(rig):
    """A prefix that shows a daemon a power PMU on the first CPU, for which each page fault there is half a joule."""
    devices = rig.directory(ROOT)
    files = {"type": 1, "cpumask": CPUS[0], "format/event": "config:0-7", "events/energy-pkg": "event=2"}
    for name, text in {**files, "events/energy-pkg.scale": 0.5, "events/energy-pkg.unit": "Joules"}.items():
        path = devices / "power" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /sys/bus/event_source/devices && exec "$@"', devices]
    if rig.run(*prefix, "true", user=ROOT).returncode != 0:
        pytest.skip("cannot make a mount namespace here")
    return prefix


class Authority:
    """A CA, and one certificate of its making, which serves 127.0.0.1 and clients alike."""

    def __init__(self, rig, name):
        require_program("openssl")
        directory = rig.directory()
        self.ca, self.cert, self.key = (directory / file for file in ("ca.pem", "cert.pem", "key.pem"))
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        for more in f"-subj /CN={name} -out ca.pem -keyout ca.key", f"-subj /CN=a -out cert.pem -keyout key.pem {leaf}":
            rig.run(*request.split(), *more.split(), cwd=directory, check=True)

    def flags(self):
        return [f"--tls-cert={self.cert}", f"--tls-key={self.key}"]

    def client(self, certified_by=None):
        """A context that trusts this CA."""
        context = ssl.create_default_context(cafile=self.ca)
        if certified_by:
            context.load_cert_chain(certified_by.cert, certified_by.key)
        return context


class Page:
    def __init__(self, text):
        self.text, self.samples = text, {}
        for line in text.split("\n")[:-1]:
            if not line.startswith("#"):
                name, labels, value = _SAMPLE.fullmatch(line).groups()
                pairs = frozenset((key, re.sub(r"\\(.)", r"\1", text)) for key, text in _LABEL.findall(labels or ""))
                assert (name, pairs) not in self.samples, f"a series appears twice: {line}"
                self.samples[name, pairs] = float(value)

    def select(self, name, **labels):
        """The labels and the value of each series that matches."""
        wanted = set(labels.items())
        return [(dict(key[1]), value) for key, value in self.samples.items() if key[0] == name and wanted <= key[1]]

    def total(self, name, **labels):
        series = self.select(name, **labels)
        assert series, f"no {name} has {labels}:\n{self.text}"
        return sum(value for _, value in series)

    def values_of(self, label, name, **labels):
        return {found[label] for found, _ in self.select(name, **labels)}

    def assert_follows(self, earlier):
        for key, value in earlier.samples.items():
            assert not key[0].endswith("_total") or self.samples[key] >= value, f"{key} fell"


class Exporter:
    """An exporter on a free loopback port. At the end it must exit cleanly on SIGTERM."""

    def __init__(self, daemon, *arguments, config="/dev/null", prefix=(), tls=None, **options):
        rig = daemon.rig
        self.tls = tls  # A client's context, if the exporter serves HTTPS.
        self.log_path = rig.directory() / "log"
        argv = [*prefix, rig.program("cpcd-exporter"), "--config", config, "--listen", "127.0.0.1:0", *arguments]
        with self.log_path.open("w") as log:
            self.process = daemon.spawn(*argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
        rig.callback(self.stop)
        self.address = wait_until(self._address, "the exporter's address")
        self._samples = self.scrape().total("cpcd_exporter_samples_total")

    def _address(self):
        assert self.process.poll() is None, self.log()
        found = re.search(r"serving https?://(\S+)/metrics", self.log())
        return found and found[1]

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        status = self.process.wait(PATIENCE)
        assert_no_sanitizer_report(self.log())
        assert status == 0, self.log()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def reload(self):
        """Gives whether the settings were taken."""
        known = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: re.search("(reloaded)|previous settings", self.log()[known:]), "a reload")[1]

    def get(self, path, headers=None):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls))
        request = urllib.request.Request(f"http{'s' if self.tls else ''}://{self.address}{path}", None, headers or {})
        return opener.open(request, timeout=PATIENCE)

    def scrape(self):
        with self.get("/metrics") as reply:
            assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
            page = Page(reply.read().decode())
        self._samples = page.total("cpcd_exporter_samples_total")
        return page

    def until(self, condition, what="the page to change"):
        """The first page that meets the condition."""

        def attempt():
            time.sleep(0.05)
            page = self.scrape()
            return page if condition(page) else None

        return wait_until(attempt, what)

    def fresh(self):
        """A page from a sample that was taken after this call."""
        seen = self._samples
        return self.until(lambda page: page.total("cpcd_exporter_samples_total") > seen, "a new sample")
