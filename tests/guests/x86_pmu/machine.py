"""A guest with one CPU whose PMU counts, under Linux's own Intel or AMD driver."""

import contextlib
import os
from dataclasses import dataclass

from guest import require_x86, x86_guest
from qemu import emulator
from rig.stage import BUILD_DIR, SHORT_NAMES

PROGRAMS = [*SHORT_NAMES.values(), "tests/guests/probe"]
GRANTS = "[everyone]\nallow = own-tasks own-cgroups direct apportioned kernel cpus\n"
SLOWDOWN_MSR = 0x5C0DE000

# Events for each instruction, as pmu.c has them.
RATES = {"instructions": 1, "cycles": 2, "branches": 1 / 2, "branch-misses": 1 / 64}


@dataclass(frozen=True)
class Profile:
    name: str
    cpu: str
    driver: str
    n_general: int
    n_fixed: int


PROFILES = {
    profile.name: profile
    for profile in [
        Profile("skylake", "Skylake-Server", "Skylake events", 4, 3),
        Profile("icelake", "Skylake-Server,model=106", "Icelake events", 8, 4),
        Profile("zen3", "EPYC,family=25,model=1", "Fam17h+ core perfctr", 6, 0),
    ]
}


@contextlib.contextmanager
def boot(directory, profile, arguments=""):
    """The build directory is its /build, and the test data, if there is any, its /data. No daemon runs yet."""
    require_x86()
    qemu = [*emulator(), "-cpu", f"{profile.cpu},check=off", "-icount", "shift=0", "-nodefaults"]
    shares = {"build": BUILD_DIR, **({"data": data} if (data := os.environ.get("CPCD_TEST_DATA")) else {})}
    with x86_guest(directory, {}, 1, f"norandmaps nmi_watchdog=0 {arguments}", qemu, shares) as guest:
        guest.profile = profile
        guest.run(f"ln -s {' '.join(f'/build/{path}' for path in PROGRAMS)} /usr/local/bin")
        # perf counts a cgroup only if some controller is enabled.
        guest.run("echo +pids >/sys/fs/cgroup/cgroup.subtree_control; busybox ip link set lo up; modprobe -a msr cpuid")
        assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").strip() == "3"
        yield guest


def set_watchdog(guest, on):
    guest.run(f"echo {int(on)} >/proc/sys/kernel/nmi_watchdog")


@contextlib.contextmanager
def slowed_down(guest, factor):
    guest.run(f"wrmsr {SLOWDOWN_MSR:#x} {factor}")
    try:
        yield
    finally:
        guest.run(f"wrmsr {SLOWDOWN_MSR:#x} 1")


def perf_stat(guest, arguments):
    """What root's perf reads, by event. An event that it did not count is left out."""
    rows = (line.split(",") for line in guest.run(f"perf stat -x, {arguments}").splitlines())
    return {row[2]: float(row[0]) for row in rows if len(row) > 2 and row[0][:1].isdigit()}
