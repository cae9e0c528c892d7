"""The spec, built with Debian's rpm. Its packages are installed, upgraded and erased under real systemd, in order."""

import re
import tarfile

import pytest
from archive import host
from guest import systemd_guest
from installed import SCRAPE, check_each_client, faults_of
from rig.stage import SOURCE_DIR, copy_sources

SPEC = SOURCE_DIR / "etc/rpm/cpcd.spec"
NAMES = ["cpcd", "cpcd-devel", "cpcd-libs", "python3-cpcd"]
# Debian's rpm knows of no installed package.
RPM = "rpm --dbpath=/var/lib/rpm --nodeps"


@pytest.fixture(scope="module")
def rpms(tmp_path_factory):
    """By release and name. rpmbuild fails if `meson install` leaves a file that no package has."""
    top = tmp_path_factory.mktemp("rpm")
    name = "cpcd-" + re.search(r"^Version: +(\S+)", SPEC.read_text(), re.MULTILINE)[1]
    copy_sources(top / name)
    with tarfile.open(top / f"{name}.tar.gz", "w:gz") as archive:
        archive.add(top / name, name)
    for release in "first", "second":
        defines = [f"--define=_topdir {top}", f"--define=_sourcedir {top}", f"--define=dist .{release}"]
        host("rpmbuild", "-bb", "--nodeps", *defines, SPEC)
    return {tuple(host("rpm", "-qp", "--qf=%{RELEASE} %{NAME}", path).split()): path for path in top.rglob("*.rpm")}


@pytest.fixture(scope="module", name="guest")
def guest_with_rpms(tmp_path_factory, rpms):
    files = {f"{release.split('.')[1]}/{name}.rpm": path for (release, name), path in rpms.items()}
    with systemd_guest(tmp_path_factory.mktemp("guest"), files) as guest:
        guest.run(f"{RPM} --install /first/*.rpm")
        yield guest


def test_the_packages_name_their_libraries(rpms):
    assert sorted(name for release, name in rpms if release == "1.first") == NAMES
    assert "libprotobuf-c.so.1" in host("rpm", "-qp", "--requires", rpms["1.first", "cpcd"])
    assert "libcpcd.so.1" in host("rpm", "-qp", "--provides", rpms["1.first", "cpcd-libs"])


def test_a_user_counts_after_the_install(guest):
    assert guest.unit_property("UnitFileState", "cpcd.socket") == "enabled"
    assert guest.unit_property("UnitFileState", "cpcd-exporter") == "disabled"
    guest.run("getent group cpcd && systemctl start cpcd.socket")
    assert faults_of(guest, 6000) - faults_of(guest, 1000) == pytest.approx(5000, abs=10)
    check_each_client(guest)


def test_an_upgrade_keeps_configuration_units_and_socket(guest):
    guest.run("printf '[user user]\\nallow = cpus\\n' >>/etc/cpcd/cpcd.conf && systemctl enable --now cpcd-exporter")
    kept = "cat /etc/cpcd/cpcd.conf; stat -c %i /run/cpcd/cpcd.sock; systemctl is-enabled cpcd.socket cpcd-exporter"
    before, pids = guest.run(kept), {unit: guest.unit_property("MainPID", unit) for unit in ("cpcd", "cpcd-exporter")}
    guest.run(f"{RPM} --upgrade /second/*.rpm")
    assert guest.run(kept) == before
    assert all(guest.unit_property("MainPID", unit) not in (pid, "0") for unit, pid in pids.items())
    guest.run("cpcctl stat -a -e page-faults -- true", "user")
    guest.wait_for(f"{SCRAPE} | grep '^cpcd_up 1'")


def test_erasing_stops_the_units_and_saves_the_changed_file(guest):
    guest.run(f"{RPM} --erase {' '.join(NAMES)}")
    assert guest.run("systemctl list-units --no-legend 'cpcd*'") == ""
    left = guest.run("find /etc /usr/bin /usr/lib64 -path '*cpcd*' ! -type d")
    assert left.split() == ["/etc/cpcd/cpcd.conf.rpmsave"]
