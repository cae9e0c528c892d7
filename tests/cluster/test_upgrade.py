"""From the released Debian packages to these, under real systemd, with clients at work."""

import subprocess

import pytest
from debs import INSTALL, as_files, build_packages
from guest import systemd_guest
from installed import SCRAPE, check_each_client, faults_of
from rig import SOURCE_DIR

RELEASED = "ecd7dd2"
UNITS = ["cpcd.socket", "cpcd.service", "cpcd-exporter.service"]
# What dpkg does when the operator answers its question about a changed file with the default.
UPGRADE = "dpkg --force-depends --force-confdef --install /new/*.deb"

# It knocks at the socket as a container would that has mounted only that file, and prints how each try went.
KNOCKER = """\
import os, socket, time
while not os.path.exists("/tmp/enough"):
    with socket.socket(socket.AF_UNIX) as client:
        print(client.connect_ex("/tmp/mounted.sock"), flush=True)
    time.sleep(0.5)
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    if subprocess.run(["git", "cat-file", "-e", RELEASED], cwd=SOURCE_DIR, capture_output=True).returncode:
        pytest.skip(f"this copy of the sources lacks the released commit, {RELEASED}")
    return build_packages(tmp_path_factory.mktemp("released"), RELEASED)


@pytest.fixture(name="guest")
def guest_with_the_release(tmp_path, released, packages):
    with systemd_guest(tmp_path, as_files(released, "old") | as_files(packages, "new")) as guest:
        guest.run(f"{INSTALL} /old/*.deb")
        yield guest


def states(guest):
    return {unit: [guest.unit_property(name, unit) for name in ("UnitFileState", "ActiveState")] for unit in UNITS}


def version(guest):
    return guest.run("dpkg-query --show --showformat '${Version}' cpcd")


def test_a_busy_host_keeps_its_configuration_units_and_socket(guest):
    guest.run("printf '[user user]\\nallow = cpus\\n' >>/etc/cpcd/cpcd.conf")
    guest.run("echo 'cgroups = /system.slice/*' >>/etc/cpcd/exporter.conf && systemctl restart cpcd cpcd-exporter")
    guest.run("cp /usr/bin/cpcctl /usr/local/bin/old-cpcctl && touch /tmp/mounted.sock")
    guest.run("mount --bind /run/cpcd/cpcd.sock /tmp/mounted.sock")
    guest.write("/tmp/knock.py", KNOCKER)
    guest.run("python3 /tmp/knock.py >/tmp/knocks 2>&1 &")
    guest.wait_for("test -s /tmp/knocks")
    kept = "cat /etc/cpcd/cpcd.conf /etc/cpcd/exporter.conf; stat -c '%i %a' /run/cpcd/cpcd.sock; getent group cpcd"
    old_version, before = version(guest), (guest.run(kept), states(guest))
    assert before[1]["cpcd-exporter.service"] == ["enabled", "active"]

    guest.run(UPGRADE)

    guest.run(f"dpkg --compare-versions {version(guest)} gt {old_version}")
    assert (guest.run(kept), states(guest)) == before
    for unit, program in [("cpcd", "/usr/bin/cpcd"), ("cpcd-exporter", "/usr/bin/cpcd-exporter")]:
        guest.run(f"test /proc/{guest.unit_property('MainPID', unit)}/exe -ef {program}")
    guest.run("old-cpcctl --socket /tmp/mounted.sock stat -a -e page-faults -- true", "user")
    guest.wait_for(f"""{SCRAPE} | grep '^cpcd_cgroup_events_total{{cgroup="/system.slice/agent.service"'""")
    knocks = guest.run("touch /tmp/enough && cat /tmp/knocks").split()
    print(f"{len(knocks)} connections")
    assert set(knocks) == {"0"}
    assert faults_of(guest, 6000) - faults_of(guest, 1000) == pytest.approx(5000, abs=10)
    check_each_client(guest)


def test_units_that_were_turned_off_stay_off(guest):
    guest.run(f"systemctl disable --now {' '.join(UNITS)}")
    before = states(guest)
    assert before["cpcd.socket"] == before["cpcd-exporter.service"] == ["disabled", "inactive"]
    guest.run(UPGRADE)
    assert states(guest) == before
