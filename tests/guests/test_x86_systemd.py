"""An operator's day, in order: install the Debian packages under real systemd, use the service, and purge them."""

import json
import re

import pytest
from archive import host
from debs import INSTALL, as_files, build_packages
from guest import systemd_guest
from installed import SCRAPE, check_each_client, faults_of
from service.guides import blocks

PACKAGES = "cpcd libcpcd1 libcpcd-dev python3-cpcd"
OUR_FILES = "find /etc /var /run /usr/bin /usr/lib/systemd -name '*cpcd*' -not -path '/run/systemd/*'"
UPGRADE = f"{INSTALL} /opt/cpcd.deb"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return build_packages(tmp_path_factory.mktemp("packages"))


@pytest.fixture(scope="module", name="guest")
def guest_with_packages(tmp_path_factory, packages):
    with systemd_guest(tmp_path_factory.mktemp("systemd"), as_files(packages, "opt")) as guest:
        guest.run(f"{INSTALL} /opt/*.deb")
        yield guest


def test_the_packages_are_clean(packages):
    assert sorted(package.name.split("_")[0] for package in packages) == sorted(PACKAGES.split())
    host("lintian", "--fail-on=error,warning", *packages)


def exporter_state(guest):
    return [guest.unit_property(name, "cpcd-exporter") for name in ("UnitFileState", "ActiveState")]


def test_the_exporter_is_off_after_an_install_and_an_upgrade(guest):
    assert exporter_state(guest) == ["disabled", "inactive"]
    guest.run(UPGRADE)
    assert exporter_state(guest) == ["disabled", "inactive"]


def test_an_upgrade_keeps_the_socket_and_an_exporter_that_was_on(guest):
    # What the package of 0.1.0 did when it was installed.
    guest.run("DPKG_MAINTSCRIPT_PACKAGE=cpcd deb-systemd-helper purge cpcd-exporter.service")
    guest.run("DPKG_MAINTSCRIPT_PACKAGE=cpcd deb-systemd-helper enable cpcd-exporter.service")
    guest.run("systemctl start cpcd-exporter")
    pid = guest.unit_property("MainPID", "cpcd-exporter")
    guest.run("ln /run/cpcd/cpcd.sock /run/old.sock")
    guest.run(UPGRADE)
    guest.run("test /run/cpcd/cpcd.sock -ef /run/old.sock")
    assert exporter_state(guest) == ["enabled", "active"] and guest.unit_property("MainPID", "cpcd-exporter") != pid


def test_the_exporter_serves(guest):
    page = guest.wait_for(f"{SCRAPE} | grep -e '^cpcd_up 1' -e 'cpu=\"0\",event=\"page-faults\"'")
    assert "cpcd_up 1" in page and "cpcd_cpu_events_total" in page
    assert guest.run(f"stat -c %u /proc/{guest.unit_property('MainPID', 'cpcd-exporter')}").strip() != "0"


def test_a_user_without_perf_starts_the_service_and_gets_true_counts(guest):
    guest.run("systemctl stop cpcd-exporter cpcd.service")
    assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").strip() == "3"
    status, output = guest.attempt("workload try-perf 1 2", "user")
    assert status != 0 and "Permission denied" in output
    assert guest.unit_property("ActiveState") == "inactive"

    assert faults_of(guest, 6000) - faults_of(guest, 1000) == pytest.approx(5000, abs=10)
    assert guest.unit_property("ActiveState") == "active"
    assert "perf" in guest.unit_property("StatusText")
    assert not re.search(r"^(msr|cpuid) ", guest.run("cat /proc/modules"), re.MULTILINE)
    guest.wait_for("test $(systemctl show --value -p WatchdogTimestampMonotonic cpcd) -gt 0")


def test_each_client_finds_its_files(guest):
    check_each_client(guest)


def test_the_sandboxed_service_counts_a_cgroup(guest):
    guest.run("mkdir /sys/fs/cgroup/load")
    load = "sh -c 'echo $$ >/sys/fs/cgroup/load/cgroup.procs; exec workload pages 20000'"
    (row,) = guest.rows(f"cpcctl stat --json -e page-faults:u -G load -- {load}")
    assert row["state"] == "exact" and 20000 <= row["count"] < 20500

    guest.run("echo 'cgroups = /load' >>/etc/cpcd/exporter.conf && systemctl restart cpcd-exporter")
    assert 'cgroup_method="bpf"' in guest.wait_for(f"{SCRAPE} | grep ^cpcd_info")
    guest.run(load)
    guest.wait_for(f"""{SCRAPE} | grep -E '^cpcd_cgroup_events_total.*"/load".*"page-faults".* 20[0-9]{{3}}$'""")


def test_the_sandboxed_service_picks_up_installed_tables_at_a_reload(guest):
    """They stay, for the purge to remove."""
    assert "sudo cpcctl tables install'" in guest.run("cpcctl info --json", "user")
    pid = guest.unit_property("MainPID")
    guest.run("mkdir -p /tmp/linux/any && echo '.*,v1,any,core' >/tmp/linux/mapfile.csv")
    guest.run("""echo '[{"EventName":"installed","EventCode":"1"}]' >/tmp/linux/any/a.json""")
    guest.run("tar -czf /tmp/linux.tgz -C /tmp linux && (umask 077; cpcctl tables install /tmp/linux.tgz)")
    guest.run("systemctl reload cpcd")
    guest.wait_for("cpcctl list --json --events installed | grep '\"table\"'")
    assert "-tables" not in guest.run("cpcctl info --json", "user") and guest.unit_property("MainPID") == pid


def test_reload_and_the_journal(guest):
    count_cpus = "cpcctl stat -a -e page-faults -- true"
    assert guest.attempt(count_cpus, "user")[0] == 125
    guest.run("cp /etc/cpcd/cpcd.conf /tmp && printf '[user user]\\nallow = cpus\\n' >>/etc/cpcd/cpcd.conf")
    guest.run("systemctl reload cpcd")
    guest.run(count_cpus, "user")

    guest.run("echo 'allow = nonsense' >>/etc/cpcd/cpcd.conf")
    assert guest.attempt("systemctl reload cpcd")[0] != 0
    guest.run("cp /tmp/cpcd.conf /etc/cpcd")
    guest.run(count_cpus, "user")
    guest.wait_for("journalctl -t cpcd | grep nonsense")
    entry = json.loads(guest.run("journalctl -o json -n 1 CPCD_CLIENT_UID=1000"))
    assert "cpus" in entry["MESSAGE"]


def test_the_guides_commands(guest):
    scripts = [block.text for block in blocks("sh") if block.needs == {"systemd"}]
    assert scripts
    for script in scripts:
        guest.write("/tmp/script", 'sudo() { "$@"; }\n' + script)
        guest.run("cd /tmp && bash -e script")


def test_it_comes_back_after_sigkill(guest):
    guest.run("systemctl restart cpcd-exporter")
    guest.wait_for(f"{SCRAPE} | grep '^cpcd_up 1'")
    pid = guest.unit_property("MainPID")
    guest.run("systemctl kill --signal=KILL cpcd.service")
    guest.wait_for(f"test ! -e /proc/{pid}")
    assert faults_of(guest, 1000) >= 1000
    assert guest.unit_property("MainPID") not in (pid, "0")
    guest.wait_for(f"{SCRAPE} | grep '^cpcd_exporter_connections_total 2'")


def test_the_msr_back_end_gets_its_modules_and_its_device(guest):
    guest.run("systemctl stop cpcd-exporter && cp /usr/share/cpcd/examples/msr.conf /etc/cpcd/cpcd.conf")
    assert guest.attempt("systemctl restart cpcd")[0] != 0
    assert len(re.findall(r"^(msr|cpuid) ", guest.run("cat /proc/modules"), re.MULTILINE)) == 2
    # Only a daemon that has written and read the registers can know this of QEMU's PMU.
    guest.wait_for("journalctl -u cpcd | grep 'accepts writes but does not count'")
    guest.wait_for("systemctl is-failed cpcd.service")

    guest.run("cp /tmp/cpcd.conf /etc/cpcd && systemctl reset-failed && systemctl start cpcd cpcd-exporter")
    assert "Unavailable (hypervisor)" in guest.run("cpcctl info")


def test_purge_leaves_nothing(guest):
    assert "/etc/cpcd/cpcd.conf" in guest.run(OUR_FILES)
    guest.run(f"dpkg --force-depends --purge {PACKAGES}")
    assert guest.run(OUR_FILES) == ""
    guest.run("test ! -e /usr/share/cpcd")
    assert guest.attempt("grep -l ^cpcd /proc/[0-9]*/comm")[1].count("/comm\n") == 0
    assert guest.run("systemctl list-units --no-legend 'cpcd*'") == ""
