"""cpcctl tables install, on sources that the tests make, and with an apt that is a script."""

import glob
import json
import os
import shutil
import signal
import subprocess

import pytest
from rig import ROOT, wait_until

ARCH = "tools/perf/pmu-events/arch"


def write_tables(top, event="mine", pattern=".*"):
    """In Linux's layout, for any architecture. Gives the top."""
    for architecture in "x86", "arm64", "powerpc":
        (top / architecture / "any").mkdir(parents=True)
        (top / architecture / "mapfile.csv").write_text(f"Model,Version,File,Type\r\n{pattern},v1,any,core\r\n")
        entries = [{"EventName": event, "EventCode": "0x2e"}]
        (top / architecture / "any/cache.json").write_text(json.dumps(entries))
    return top


def files_of(top):
    return {str(path.relative_to(top)): path.read_bytes() for path in top.rglob("*") if path.is_file()}


class Site:
    def __init__(self, rig):
        self.rig, self.top = rig, rig.directory(ROOT)
        self.top.chmod(0o755)
        self.place, self.scratch, self.linux = self.top / "share/cpcd/tables", self.top / "tmp", self.top / "linux-99.1"
        self.scratch.mkdir()
        self.env = {"TMPDIR": str(self.scratch)}
        write_tables(self.linux / ARCH)
        (self.linux / "tools/other.json").write_text("{}")
        (self.linux / ARCH / "README").write_text("No table")

    def argv(self, *arguments):
        return "cpcctl", "tables", "install", "--cpuid", "GenuineIntel-6-55-4", "--into", self.place, *arguments

    def install(self, *arguments, status=0):
        done = self.rig.run(*self.argv(*arguments), user=ROOT, env=self.env, check=False, umask=0o077)
        assert done.returncode == status, done.stderr
        self.assert_is_tidy()
        return done.stdout + done.stderr

    def assert_is_tidy(self):
        assert not list(self.scratch.iterdir())
        assert {path.name for path in self.place.parent.glob("*")} <= {"tables", "tables.old"}

    def archive(self, name):
        subprocess.run(["tar", "-caf", name, self.linux.name], cwd=self.top, check=True)
        return self.top / name

    def package(self):
        if not shutil.which("dpkg-deb"):
            pytest.skip("there is no dpkg-deb")
        root = self.top / "package"
        (root / "usr/src").mkdir(parents=True)
        (root / "DEBIAN").mkdir(mode=0o755)
        fields = "Package: linux-source-99.10\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
        (root / "DEBIAN/control").write_text(fields)
        self.archive("package/usr/src/linux-source-99.10.tar.gz")
        subprocess.run(["dpkg-deb", "--build", root, self.top / "source.deb"], check=True, capture_output=True)
        return self.top / "source.deb"

    def fake_apt(self, apt_get):
        (self.top / "bin").mkdir()
        listing = "printf 'linux-source-99.%s - Linux kernel source\\n' 9 10 2"
        for name, script in ("apt-cache", listing), ("apt-get", apt_get):
            (self.top / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.top / "bin" / name).chmod(0o755)
        self.env["PATH"] = f"{self.top}/bin:{os.environ['PATH']}"


@pytest.fixture
def site(rig):
    return Site(rig)


@pytest.mark.parametrize("source", ["linux-99.1/", f"linux-99.1/{ARCH}", "a b.tar", "linux.tar.gz", "deb", "apt"])
def test_every_kind_of_source_gives_the_same_tables(site, source):
    if source == "apt":
        site.fake_apt(f'test "$*" = "download linux-source-99.10" && cp {site.package()} linux-source-99.10_1_all.deb')
    arguments = [] if source == "apt" else [site.package()] if source == "deb" else [f"{site.top}/{source}"]
    if ".tar" in source:
        site.archive(source)
    assert "1 events and 0 metrics for GenuineIntel-6-55-4" in site.install(*arguments)
    installed, expected = files_of(site.place), files_of(site.linux / ARCH)
    del installed["ORIGIN"], expected["README"]
    assert installed == expected
    for path in site.place.parent, site.place, *site.place.rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644)


def test_info_gives_the_command_and_a_reload_picks_them_up(rig, site):
    if os.uname().machine != "x86_64":
        pytest.skip("the pattern of these tables matches only x86 processors")
    daemon = rig.daemon(event_tables=site.place)

    def notes():
        found = json.loads(daemon.cpcctl("info", "--json").stdout)["notes"]
        return {note["topic"]: note["fix"] for note in found if "table" in note["topic"]}

    assert f"'sudo cpcctl tables install --into {site.place}'" in notes()["no-tables"]
    assert "do not know GenuineIntel-6-55-4" in site.install(write_tables(site.top / "old", pattern="Other-1-1"))
    assert "newer Linux" in notes()["old-tables"]
    site.install(site.linux)
    assert "reload" in notes()["unread-tables"]
    daemon.reload("")
    assert notes() == {}
    assert "mine" in daemon.cpcctl("list", "--json", "--events", "mine").stdout


def test_a_source_that_fails_leaves_the_tables_as_they_were(site):
    site.install(write_tables(site.top / "first", "first"))
    before = files_of(site.place)
    cut = site.archive("cut.tar.gz")
    cut.write_bytes(cut.read_bytes()[:-20])
    (write_tables(site.top / "broken") / "x86/any/cache.json").write_text("[\n{oops")
    (write_tables(site.top / "linked") / "x86/any/more.json").symlink_to("/etc/passwd")
    for name in "ab":
        write_tables(site.top / "two" / name)
    (site.top / "empty").mkdir()
    (site.top / "text.deb").write_text("No package")
    site.fake_apt("exit 100")
    for source, words in [
        (cut, "give a whole tar archive"),
        (site.top / "broken", "x86/any/cache.json:2:"),
        (site.top / "linked", "is a link"),
        (site.top / "two", "several sets of tables"),
        (site.top / "empty", "no mapfile.csv"),
        (site.top / "absent", "No such file"),
        (site.top / "text.deb", "dpkg-deb" if not shutil.which("dpkg-deb") else "not a whole Debian package"),
        (write_tables(site.top / "old", pattern="Other-1-1"), "so they stay"),
        (None, "apt cannot download linux-source-99.10"),
    ]:
        assert words in site.install(*filter(None, [source]), status=1)
        assert files_of(site.place) == before
    site.install(site.linux)
    assert b"mine" in files_of(site.place)["x86/any/cache.json"] and not site.place.with_suffix(".old").exists()


def test_nothing_that_others_put_there_is_lost(site):
    site.place.mkdir(parents=True)
    (site.place / "notes").write_text("Mine")
    assert "something other than event tables" in site.install(site.linux, status=1)
    before = files_of(write_tables(site.place, "theirs"))
    assert "tables.old" in site.install(site.linux)
    assert files_of(site.place.with_suffix(".old")) == before


def test_an_interrupt_leaves_nothing_behind(rig, site):
    site.fake_apt(f"touch {site.top}/started; exec sleep 600")
    process = rig.spawn(*site.argv(), user=ROOT, env=site.env)
    wait_until((site.top / "started").exists, "the download to start")
    os.killpg(os.getpgid(process.pid), signal.SIGTERM)
    assert process.finish().returncode == -signal.SIGTERM
    site.assert_is_tidy()
    assert not site.place.exists()


def test_the_place_is_the_one_in_the_configuration(rig, site):
    (site.top / "cpcd.conf").write_bytes(f"\ufeff[Daemon]\r\n  Event-Tables = {site.place}/ ; ours\r\n".encode())
    rig.run("cpcctl", "tables", "install", "--config", site.top / "cpcd.conf", site.linux, user=ROOT)
    assert (site.place / "x86/mapfile.csv").exists()
    (site.top / "cpcd.conf").write_text(f'[daemon]\nevent-tables = "{site.place}"\n')
    done = rig.run("cpcctl", "tables", "install", "--config", site.top / "cpcd.conf", site.linux, check=False)
    assert done.returncode == 1 and "cpcd.conf:2" in done.stderr and "without quotes" in done.stderr


@pytest.mark.root
def test_a_user_is_told_to_use_sudo_before_any_download(rig, site):
    site.fake_apt("echo downloading")
    done = rig.run(*site.argv(), env=site.env, check=False)
    assert (done.returncode, done.stdout) == (1, "") and "with sudo" in done.stderr


def test_without_apt_it_says_what_to_do(site):
    if glob.glob("/usr/src/linux-source-*.tar.*"):
        pytest.skip("this machine has a kernel source, which would be used")
    site.env["PATH"] = str(site.scratch)
    assert "kernel.org" in site.install(status=1)
