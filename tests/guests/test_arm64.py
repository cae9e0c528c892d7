"""The cross-built daemon on a real PMU driver. With -icount, QEMU counts instructions exactly."""

import contextlib
import re
import shutil

import pytest
from archive import CACHE, fetch, host
from cgroup_methods import METHODS, cgroups, count_rivals
from guest import ACCOUNTS, HERE, Guest, populate
from rig.stage import SOURCE_DIR

PACKAGES = (
    *("busybox-static", "libc6-dev", "libbpf-dev", "libevent-dev", "libinih-dev", "libjansson-dev", "libpfm4-dev"),
    *("libprotobuf-c-dev", "libssl-dev", "libsystemd-dev", "zlib1g-dev"),
)
TRIPLET = "aarch64-linux-gnu"
LOADER = "lib/ld-linux-aarch64.so.1"
QEMU = "qemu-system-aarch64 -M virt -cpu cortex-a57 -m 512 -icount shift=3,sleep=off".split()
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
    host(f"{TRIPLET}-gcc", *flags, "-O2", "-D_GNU_SOURCE", "-o", root / "usr/bin/probe", HERE / "probe.c", *library)


def add_libraries(sysroot, root):
    waiting = list((root / "usr/bin").iterdir()) + list((root / "usr/lib").glob("*.so"))
    while waiting:
        for name in re.findall(r"NEEDED.*\[(.*)\]", host("readelf", "--dynamic", waiting.pop())):
            if not (copy := root / "usr/lib" / name).exists():
                shutil.copy(next(path / name for path in library_directories(sysroot) if (path / name).exists()), copy)
                waiting.append(copy)


@pytest.fixture(scope="module")
def boot(tmp_path_factory):
    sysroot, root = fetch("arm64", PACKAGES), tmp_path_factory.mktemp("arm64") / "root"
    cross_install(sysroot, root)
    add_libraries(sysroot, root)
    busybox, loader = next(sysroot.glob("**/bin/busybox")), next(sysroot.glob(f"**/{LOADER}"))
    populate(root, {**ACCOUNTS, "init": HERE / "init-arm64", "bin/busybox": busybox, LOADER: loader, "tmp": None})
    (root / "tmp").chmod(0o1777)

    @contextlib.contextmanager
    def with_options(*options):
        # With random addresses, a program's start-up takes up to 23 instructions more or fewer from run to run.
        with Guest([*QEMU, *options], sysroot / "vmlinuz", root, "console=ttyAMA0 norandmaps") as guest:
            assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").strip() == "3"
            guest.start_daemon(GRANTS)
            yield guest

    return with_options


@pytest.fixture(scope="module")
def guest(boot):
    with boot() as guest:
        yield guest


@pytest.fixture(scope="module")
def hybrid(boot, tmp_path_factory):
    """Its device tree gives each of two CPUs a PMU of its own type. Their overflow interrupts lead nowhere."""
    tree = tmp_path_factory.mktemp("hybrid") / "tree.dtb"
    host(*QEMU, *f"-smp 2 -nic none -display none -M dumpdtb={tree}".split())
    host("fdtput", "--remove", tree, "/pmu")
    for cpu, core in enumerate(["a57", "a53"]):
        node, affinity = f"/pmu-{core}", host("fdtget", tree, f"/cpus/cpu@{cpu}", "phandle").strip()
        host("fdtput", "--auto-path", "--type=s", tree, node, "compatible", f"arm,cortex-{core}-pmu")
        host("fdtput", tree, node, "interrupts", 0, 200 + cpu, 4)
        host("fdtput", tree, node, "interrupt-affinity", affinity)
    with boot("-smp", "2", "-dtb", tree) as guest:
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
    (short,), (long,) = guest.count_loops(way, "instructions", 10_000_000, 30_000_000, "user")
    # Decoding a reply takes more instructions for a longer number.
    assert long - short == pytest.approx(20_000_000, abs=500 if way == "asking" else 0)


def test_an_event_that_the_pmu_lacks_is_refused_where_it_would_read_0(guest):
    assert "l1d_cache_refill" not in guest.run("ls /sys/bus/event_source/devices/armv8*/events")
    for event in "r3", "LLC_MISSES":
        status, output = guest.attempt(f"cpcctl stat -e {event} true", "user")
        assert status == 125 and "does not implement" in output
    assert "LLC_MISSES" not in guest.run("cpcctl list --names --available LLC", "user")
    assert guest.rows("cpcctl stat --json -e r8 -- probe loop 1000000", "user")[0]["count"] > 1_000_000


def test_twelve_events_share_six_counters(guest):
    length, events = 400_000_000, ",".join(["instructions"] * 12)
    rows = guest.rows(f"cpcctl stat --json -e {events} -- probe loop {length}", "user")
    assert [row["state"] for row in rows] == ["estimated"] * 12
    for row in rows:
        assert row["count"] == pytest.approx(length, rel=0.01)
        assert row["low"] < length and row["high"] is None
        assert row["running_ns"] / row["enabled_ns"] == pytest.approx(0.5, abs=0.05)


def test_a_group_one_too_large_is_refused_also_in_a_dry_run(guest):
    """The driver leaves a disabled leader out of its own test, and so takes a group that it can never run."""
    fits, too_large = (f"-e '{{{','.join(['instructions'] * n)}}}' -- probe loop 1000000" for n in (6, 7))
    assert "The set fits" in guest.run(f"cpcctl stat --dry-run {fits}", "user")
    assert [row["state"] for row in guest.rows(f"cpcctl stat --json {fits}", "user")] == ["exact"] * 6
    for option in "--dry-run", "":
        status, output = guest.attempt(f"cpcctl stat {option} {too_large}", "user")
        assert status == 125 and "does not fit" in output and "The set fits" not in output


@pytest.mark.parametrize("method", METHODS)
def test_two_cgroups_get_their_own_counts(guest, method):
    lengths = {"a": 100_000_000, "b": 300_000_000}
    with cgroups(guest, GRANTS, method, "user", *lengths):
        rows = count_rivals(guest, "user", lengths)
    assert {name: row["count"] for name, row in rows.items()} == pytest.approx(lengths, abs=500_000)
    assert [row["state"] for row in rows.values()] == ["exact"] * 2


def test_overflow_notice_arrives_and_freezes_the_set(guest):
    first, second = guest.rows("probe overflow 5000000", "user")
    assert (first["notices"], second["notices"]) == (1, 2)
    # Each loop is four periods long. The freeze can lag by a timer tick, which is 500,000 instructions here.
    assert 5_000_000 <= first["count"] < 5_600_000 and 5_000_000 <= second["count"] < 5_600_000


def test_the_self_test_passes(guest):
    report = guest.run("cpcctl info --self-test", "user")
    assert re.search(r"passed +instructions", report) and re.search(r"passed +multiplexing", report)


BIG, LITTLE = "armv8_cortex_a57/inst_retired/u", "armv8_cortex_a53/inst_retired/u"
EACH_AND_BOTH = f"{BIG},{LITTLE},instructions:u"
ON_BIG, ON_LITTLE = 30_000_000, 90_000_000
ON_BOTH = f"sh -c 'taskset 1 probe loop {ON_BIG}; taskset 2 probe loop {ON_LITTLE}'"


def near(counts):
    """QEMU has one count of instructions for all CPUs, so a little of the other's work gets in."""
    return pytest.approx(counts, rel=0.03)


def unscaled_counts(rows):
    """Linux 6.1 times a task's stay on the other core type by another clock, which is a little off at each switch."""
    assert all(row["running_ns"] >= 0.999 * row["enabled_ns"] for row in rows)
    return [row["count"] for row in rows]


def test_each_core_type_reads_its_own_count_of_a_commands_children(hybrid):
    rows = hybrid.rows(f"cpcctl stat --json -e {EACH_AND_BOTH} -- {ON_BOTH}", "user")
    assert unscaled_counts(rows) == near([ON_BIG, ON_LITTLE, ON_BIG + ON_LITTLE])
    assert rows[2]["state"] == "exact"


def test_a_group_counts_only_on_its_core_type(hybrid):
    rows = hybrid.rows(f"cpcctl stat --json -e '{{task-clock,{BIG}}},{{task-clock,instructions}}' -- {ON_BOTH}", "user")
    big_ns, big, both_ns, both = unscaled_counts(rows)
    assert [big, both] == near([ON_BIG, ON_BIG + ON_LITTLE])
    assert big_ns / both_ns == pytest.approx(big / both, abs=0.03)


def test_a_dry_run_knows_the_pics_of_either_core_type(hybrid):
    for event in BIG, LITTLE, "instructions":
        fits, too_large = (f"cpcctl stat --dry-run -e '{{{','.join([event] * n)}}}' -- true" for n in (6, 7))
        assert "The set fits" in hybrid.run(fits, "user")
        status, output = hybrid.attempt(too_large, "user")
        assert status == 125 and "does not fit" in output


def test_a_task_that_stays_on_one_core_type_is_exact_on_both(hybrid):
    rows = hybrid.rows(f"taskset 2 cpcctl stat --json -e {BIG},{LITTLE} -- probe loop {ON_BIG}", "user")
    assert [(row["state"], row["count"]) for row in rows] == [("exact", 0), ("exact", near(ON_BIG))]


def test_turns_are_made_up_for_on_the_own_core_type_alone(hybrid):
    rows = hybrid.rows(f"cpcctl stat --json -e {','.join([BIG] * 12)} -- {ON_BOTH}", "user")
    assert [row["state"] for row in rows] == ["estimated"] * 12
    assert [row["count"] for row in rows] == pytest.approx([ON_BIG] * 12, rel=0.1)


def test_intervals_add_up_while_the_work_moves(hybrid):
    turn = f"taskset 1 probe loop {ON_BIG // 3}; taskset 2 probe loop {ON_LITTLE // 3}"
    rows = hybrid.rows(f"cpcctl stat --json -I 50 -e {EACH_AND_BOTH} -- sh -c '{turn}; {turn}; {turn}'", "user")
    assert len(rows) > 20 and "waiting" not in {row["state"] for row in rows}
    keys = "count", "enabled_ns", "running_ns"
    totals = [{key: sum(row[key] for row in rows[i::3]) for key in keys} for i in range(3)]
    assert unscaled_counts(totals) == near([ON_BIG, ON_LITTLE, ON_BIG + ON_LITTLE])


@pytest.mark.parametrize("user_access", [0, 1], ids=["read", "register"])
def test_a_thread_samples_itself_while_it_moves(hybrid, user_access):
    hybrid.run(f"echo {user_access} >/proc/sys/kernel/perf_user_access")
    loops = " ".join(f"{10**7}@{cpu}" for cpu in (0, 1, 1, 0))
    both, big = (hybrid.rows(f"taskset 1 probe direct {event} {loops}", "user") for event in ("instructions", BIG))
    assert [(row["count"], row["exact"], row["direct"]) for row in both] == [(near(10**7), True, True)] * 4
    (from_little,) = hybrid.rows(f"taskset 2 probe direct instructions {10**7}@0", "user")
    assert (from_little["count"], from_little["exact"]) == (near(10**7), True)
    assert [row["count"] / 10**7 for row in big] == pytest.approx([1, 0, 0, 1], abs=0.03)
    assert big[0]["exact"] and big[2]["exact"] and not big[0]["direct"]


def test_overflow_notice_counts_on_the_sets_core_type_alone(hybrid):
    command = f"probe overflow 5000000 task-clock,{BIG}"
    on_big, on_little = (hybrid.rows(f"taskset {cpus} {command}", "user") for cpus in (1, 2))
    assert [(row["notices"], row["exact"]) for row in on_big] == [(1, True), (1, True), (2, True), (2, True)]
    assert [(row["notices"], row["exact"], row["count"]) for row in on_little] == [(0, True, 0)] * 4


def test_each_cpu_counts_for_its_own_core_type(hybrid):
    rows = hybrid.rows(f"cpcctl stat --json -a -A -e {EACH_AND_BOTH} -- {ON_BOTH}")
    assert {row["state"] for row in rows} == {"exact"}
    on_big, on_little = ({row["event"]: row["count"] for row in rows if row["cpu"] == cpu} for cpu in (0, 1))
    assert on_big == pytest.approx({BIG: ON_BIG, LITTLE: 0, "instructions:u": ON_BIG}, rel=0.05)
    assert on_little == pytest.approx({BIG: 0, LITTLE: ON_LITTLE, "instructions:u": ON_LITTLE}, rel=0.05)


def test_a_breakdown_gives_each_thread_its_core_types_count(hybrid):
    rows = hybrid.rows(f"cpcctl stat --json --per-thread -e {EACH_AND_BOTH} -- {ON_BOTH}", "user")
    assert {row["state"] for row in rows} == {"exact"}
    counts = {tid: [row["count"] for row in rows if row["tid"] == tid] for tid in {row["tid"] for row in rows}}
    *_, on_big, on_little = sorted(counts.values(), key=sum)
    assert on_big + on_little == pytest.approx([ON_BIG, 0, ON_BIG, 0, ON_LITTLE, ON_LITTLE], rel=0.03, abs=10**6)


@pytest.mark.parametrize("method", METHODS)
def test_a_cgroup_is_counted_on_each_core_type(hybrid, method):
    with cgroups(hybrid, GRANTS, method, "user", "a"):
        load = f"sh -c 'echo $$ >/sys/fs/cgroup/a/cgroup.procs; exec \"$@\"' sh {ON_BOTH}"
        rows = hybrid.rows(f"cpcctl stat --json -e {EACH_AND_BOTH} -G a -- {load}")
    assert [row["count"] for row in rows] == near([ON_BIG, ON_LITTLE, ON_BIG + ON_LITTLE])
    assert [row["state"] for row in rows] == ["exact"] * 3
