"""The real msr driver and CPU hotplug. QEMU's counter registers accept any write, and read 0."""

import random

import pytest
from guest import x86_guest
from rig.stage import BUILD_DIR, SHORT_NAMES

CPU_1 = "/sys/devices/system/cpu/cpu1/online"
ALLOW_WRITES = "/sys/module/msr/parameters/allow_writes"
CAUSES = {"no-module", "hypervisor", "not-counting", "writes-off", "lockdown", "no-permission", "device-error",
          "register-fault"}
TAINTED_BY_MSR = 1 << 2


@pytest.fixture(scope="module", name="guest")
def driver_guest(tmp_path_factory):
    files = {f"opt/{name}": BUILD_DIR / SHORT_NAMES[name] for name in ["cpcd", "cpcctl", "workload"]}
    with x86_guest(tmp_path_factory.mktemp("drivers"), files, cpus=2) as guest:
        guest.run("cp /opt/* /usr/local/bin")
        yield guest


def topics(guest):
    (description,) = guest.rows("cpcctl info --json")
    return {note["topic"] for note in description["notes"]}


def is_tainted(guest):
    return int(guest.run("cat /proc/sys/kernel/tainted")) & TAINTED_BY_MSR


def assert_diagnosis(guest, topic, words):
    """Told to use msr, the daemon gives up."""
    status, complaint = guest.attempt("timeout 20 cpcd --backend msr --socket /run/other.sock --state-dir /run/other")
    assert status == 1 and f"({topic})" in complaint and words in complaint


def assert_auto_counts_software_events(guest, topic):
    guest.start_daemon()
    assert topics(guest) & CAUSES == {topic} and "backend = msr" in " ".join(guest.run("cpcctl info").split())
    assert guest.attempt("cpcctl stat -a -e cycles -- true")[0] == 125
    assert guest.rows("cpcctl stat --json -e page-faults -- workload pages 1000", "user")[0]["count"] >= 1000


def test_hotplug_on_perf(guest):
    guest.start_daemon("[daemon]\nbackend = perf\n")
    load = "workload cpu 1 pages 5000"
    script = f"{load}; sleep 0.5; echo 0 >{CPU_1}; sleep 2; echo 1 >{CPU_1}; sleep 2; {load}"
    staying, leaving = guest.rows(f"cpcctl stat --json -a -A -e page-faults -- sh -c '{script}'")
    assert staying["state"] == "exact" and leaving["low"] >= 10000
    assert leaving["state"] == "estimated" and leaving["enabled_ns"] - leaving["running_ns"] > 1.5e9


@pytest.mark.parametrize("leaves_again", [False, True])
def test_a_cpu_that_comes_online_after_the_bind_is_counted_but_not_exactly(guest, leaves_again):
    guest.start_daemon("[daemon]\nbackend = perf\n")
    guest.run(f"echo 0 >{CPU_1}")
    try:
        assert guest.rows("cpcctl stat --json -a -e page-faults -- true")[0]["state"] == "exact"
        script = f"echo 1 >{CPU_1}; sleep 0.5; workload cpu 1 pages 5000" + f"; echo 0 >{CPU_1}" * leaves_again
        (row,) = guest.rows(f"cpcctl stat --json -a -e page-faults -- sh -c '{script}'")
    finally:
        guest.run(f"echo 1 >{CPU_1}")
    assert (row["state"], row["cause"]) == ("estimated", "cpu-offline") and row["low"] >= 5000


@pytest.mark.parametrize("target", ["-C 1", "-C 1 --per-thread"])
def test_nothing_is_made_up_for_the_time_that_a_cpu_was_offline(guest, target):
    guest.start_daemon("[daemon]\nbackend = perf\n")
    script = f"echo 0 >{CPU_1}; sleep 4; echo 1 >{CPU_1}; sleep 0.5; workload cpu 1 pages 5000"
    rows = guest.rows(f"cpcctl stat --json {target} -e page-faults -- sh -c '{script}'")
    low, count = (sum(row[field] or 0 for row in rows) for field in ("low", "count"))
    assert rows[-1]["state"] == "estimated" and 5000 <= low <= count < 1.3 * low


@pytest.mark.parametrize("seed", range(4))
def test_random_hotplug_gives_no_wrong_exact_count(guest, seed):
    guest.start_daemon("[daemon]\nbackend = perf\n")
    dice, steps, pages = random.Random(seed), [], 0
    is_online = starts_online = seed % 2
    for _ in range(5):
        if dice.random() < 0.5:
            steps.append(f"echo {int(is_online := not is_online)} >{CPU_1}")
        steps.append(f"workload cpu {int(is_online)} pages 2000")
        pages += 2000
    guest.write("/tmp/steps", "\n".join(["echo $$ >/sys/fs/cgroup/load/cgroup.procs", *steps]))
    stats = [f"cpcctl stat --json -e page-faults:u {target} --" for target in ("-a", "-G load", "")]
    guest.run(f"mkdir /sys/fs/cgroup/load; echo {starts_online} >{CPU_1}")
    try:
        rows = guest.rows(f"{' '.join(stats)} sh /tmp/steps")
    finally:
        guest.run(f"echo 1 >{CPU_1}; rmdir /sys/fs/cgroup/load")
    assert len(rows) == 3 and rows[0]["state"] == "exact"
    for row in rows:
        assert row["low"] < pages + 1500 and (row["high"] >= pages if row["high"] is not None else row["cause"])


def test_a_missing_module(guest):
    guest.run("modprobe -r msr cpuid")
    assert_diagnosis(guest, "no-module", "modprobe msr")
    assert_auto_counts_software_events(guest, "no-module")


def test_only_an_explicit_msr_tests_a_pmu_that_the_kernel_has_declined(guest):
    """It comes before any other write, since only a reboot lifts the taint."""
    guest.run("modprobe -a msr cpuid")
    assert_auto_counts_software_events(guest, "hypervisor")
    assert not is_tainted(guest)
    assert_diagnosis(guest, "not-counting", "does not count")
    assert is_tainted(guest)


def test_an_offline_cpu(guest):
    guest.run(f"modprobe -a msr cpuid && echo 0 >{CPU_1}")
    try:
        assert_diagnosis(guest, "not-counting", "does not count")
        assert_auto_counts_software_events(guest, "hypervisor")
        assert "cpu-offline" in topics(guest)
        status, refusal = guest.attempt("cpcctl stat -C 1 -e page-faults -- true")
        assert status == 125 and "offline" in refusal
    finally:
        guest.run(f"echo 1 >{CPU_1}")
    assert guest.rows("cpcctl stat --json -C 1 -e page-faults -- workload cpu 1 pages 1000")[0]["count"] >= 1000


def test_writes_turned_off(guest):
    guest.run(f"modprobe -a msr cpuid && echo off >{ALLOW_WRITES}")
    try:
        assert_diagnosis(guest, "writes-off", "allow_writes=off")
    finally:
        guest.run(f"echo default >{ALLOW_WRITES}")


def test_lockdown(guest):
    """It comes last, since only a reboot lifts it."""
    guest.run("modprobe -a msr cpuid && echo integrity >/sys/kernel/security/lockdown")
    assert_diagnosis(guest, "lockdown", "kernel lockdown forbids")
