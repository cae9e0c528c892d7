"""The cross-built daemon on a real PMU driver. With -icount, QEMU counts instructions exactly."""

import re
import shutil

import pytest
from archive import CACHE, fetch, host
from guest import ACCOUNTS, HERE, Guest, populate
from rig.stage import SOURCE_DIR

PACKAGES = (
    *("busybox-static", "libc6-dev", "libbpf-dev", "libevent-dev", "libinih-dev", "libjansson-dev", "libpfm4-dev"),
    *("libprotobuf-c-dev", "libsystemd-dev"),
)
TRIPLET = "aarch64-linux-gnu"
LOADER = "lib/ld-linux-aarch64.so.1"
GRANTS = "[everyone]\nallow = own-tasks own-cgroups direct\n"


def library_directories(root):
    return [root / "usr/lib" / TRIPLET, root / "lib" / TRIPLET]


def cross_install(sysroot, root):
    flags = [f"--sysroot={sysroot}", *(f"-Wl,-rpath-link,{path}" for path in library_directories(sysroot))]
    build, cross_file = CACHE / f"build-{sysroot.name}", CACHE / "arm64.ini"
    if not (build / "build.ninja").exists():
        cross_file.write_text(
            f"[binaries]\nc = '{TRIPLET}-gcc'\nar = '{TRIPLET}-ar'\nstrip = '{TRIPLET}-strip'\n"
            "pkgconfig = 'pkg-config'\n"
            f"[built-in options]\nc_args = {flags[:1]}\nc_link_args = {flags}\n"
            f"[properties]\nsys_root = '{sysroot}'\n"
            f"pkg_config_libdir = '{sysroot}/usr/lib/{TRIPLET}/pkgconfig:{sysroot}/usr/share/pkgconfig'\n"
            "[host_machine]\nsystem = 'linux'\ncpu_family = 'aarch64'\ncpu = 'aarch64'\nendian = 'little'\n"
        )
        options = ["--prefix=/usr", "--libdir=lib", "-Dwerror=true", "-Dtests=disabled", "-Dman=disabled"]
        host("meson", "setup", "--cross-file", cross_file, *options, build, SOURCE_DIR)
    host("meson", "install", "-C", build, "--strip", "--destdir", root)
    library = [f"-I{root}/usr/include", f"-L{root}/usr/lib", "-lcpcd"]
    host(f"{TRIPLET}-gcc", *flags, "-O2", "-o", root / "usr/bin/probe", HERE / "probe.c", *library)


def add_libraries(sysroot, root):
    waiting = list((root / "usr/bin").iterdir()) + list((root / "usr/lib").glob("*.so"))
    while waiting:
        for name in re.findall(r"NEEDED.*\[(.*)\]", host("readelf", "--dynamic", waiting.pop())):
            if not (copy := root / "usr/lib" / name).exists():
                shutil.copy(next(path / name for path in library_directories(sysroot) if (path / name).exists()), copy)
                waiting.append(copy)


@pytest.fixture(scope="module", name="guest")
def arm64_guest(tmp_path_factory):
    sysroot, root = fetch("arm64", PACKAGES), tmp_path_factory.mktemp("arm64") / "root"
    cross_install(sysroot, root)
    add_libraries(sysroot, root)
    busybox, loader = next(sysroot.glob("**/bin/busybox")), next(sysroot.glob(f"**/{LOADER}"))
    populate(root, {**ACCOUNTS, "init": HERE / "init-arm64", "bin/busybox": busybox, LOADER: loader, "tmp": None})
    (root / "tmp").chmod(0o1777)
    qemu = "qemu-system-aarch64 -M virt -cpu cortex-a57 -smp 1 -m 512 -icount shift=3,sleep=off".split()
    # With random addresses, a program's start-up takes up to 23 instructions more or fewer from run to run.
    with Guest(qemu, sysroot / "vmlinuz", root, "console=ttyAMA0 norandmaps") as guest:
        assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").strip() == "3"
        guest.start_daemon(GRANTS)
        yield guest


def test_two_commands_differ_by_their_loops(guest):
    short, long = (
        guest.rows(f"cpcctl stat --json -e instructions -- probe loop {length}", "user")[0]
        for length in (10_000_000, 30_000_000)
    )
    assert (short["state"], long["state"], long["mode"]) == ("exact", "exact", "user")
    assert long["count"] - short["count"] == 20_000_000


@pytest.mark.parametrize(
    "way, user_access", [("asking", 0), ("direct", 0), ("direct", 1)], ids=["reply", "read", "register"]
)
def test_each_way_to_sample_reads_the_exact_difference(guest, way, user_access):
    guest.run(f"echo {user_access} >/proc/sys/kernel/perf_user_access")
    _warm_up, short, long = guest.rows(f"probe {way} instructions 2 10000000 30000000", "user")
    assert short["exact"] and long["exact"] and long["direct"] == (way == "direct")
    # Decoding a reply takes more instructions for a longer number.
    assert long["count"] - short["count"] == pytest.approx(20_000_000, abs=500 if way == "asking" else 0)


def test_twelve_events_share_six_counters(guest):
    length, events = 400_000_000, ",".join(["instructions"] * 12)
    rows = guest.rows(f"cpcctl stat --json -e {events} -- probe loop {length}", "user")
    assert [row["state"] for row in rows] == ["estimated"] * 12
    for row in rows:
        assert row["count"] == pytest.approx(length, rel=0.01)
        assert row["low"] < length and row["high"] is None
        assert row["running_ns"] / row["enabled_ns"] == pytest.approx(0.5, abs=0.05)


@pytest.fixture(params=["bpf", "kernel"])
def cgroup_method(request, guest):
    """Without the kernel's types, the daemon has no BPF."""
    if request.param == "kernel":
        guest.run("mount -t tmpfs hidden /sys/kernel/btf")
    guest.start_daemon(GRANTS)
    guest.run("cd /sys/fs/cgroup && mkdir a b && chown user a b")
    yield request.param
    guest.run("umount /sys/kernel/btf; rm /tmp/go-? /tmp/done-?")
    guest.wait_for("rmdir /sys/fs/cgroup/?")


def test_two_cgroups_get_their_own_counts(guest, cgroup_method):
    lengths = {"a": 100_000_000, "b": 300_000_000}
    # Each waits in its cgroup until counting has begun, and then both compete for the one CPU.
    for name, length in lengths.items():
        guest.run(f"mkfifo -m 666 /tmp/go-{name} /tmp/done-{name}")
        steps = f"read x </tmp/go-{name}; probe loop {length}; echo >/tmp/done-{name}"
        guest.run(f"sh -c '{steps}' >/dev/null & echo $! >/sys/fs/cgroup/{name}/cgroup.procs")
    load = "sh -c 'echo >/tmp/go-a; echo >/tmp/go-b; cat /tmp/done-a /tmp/done-b'"
    stat = "cpcctl stat --json -e instructions -G"
    rows = guest.rows(f"{stat} a -- {stat} b -- {load}", "user")
    assert {row["cgroup"].strip("/"): row["count"] for row in rows} == pytest.approx(lengths, abs=500_000)
    assert [row["state"] for row in rows] == ["exact"] * 2
    assert guest.rows("cpcctl info --json")[0]["cgroup_method"] == cgroup_method


def test_overflow_notice_arrives_and_freezes_the_set(guest):
    first, second = guest.rows("probe overflow 5000000", "user")
    assert (first["notices"], second["notices"]) == (1, 2)
    # Each loop is four periods long. The freeze can lag by a timer tick, which is 500,000 instructions here.
    assert 5_000_000 <= first["count"] < 5_600_000 and 5_000_000 <= second["count"] < 5_600_000


def test_the_self_test_passes(guest):
    report = guest.run("cpcctl info --self-test", "user")
    assert re.search(r"passed +instructions", report) and re.search(r"passed +multiplexing", report)
