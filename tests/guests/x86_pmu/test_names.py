"""Names, and what `list` says of them, against Linux's drivers and perf."""

import pytest
from machine import GRANTS, perf_stat, slowed_down

LOOP = "probe loop 20000000"
SHARES = ["topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"]


def start(guest, backend, grants=GRANTS, tables=""):
    guest.start_daemon(f"[daemon]\nbackend = {backend}\nevent-tables = {tables or '/none'}\n{grants}")


def listed(guest, pattern, command="cpcctl"):
    return {row["event"]: row for row in guest.rows(f"{command} list --json --events {pattern}", "nobody")}


def refusal(guest, event, command="cpcctl"):
    status, output = guest.attempt(f"{command} stat -e {event} true", "nobody")
    assert status == 125, output
    return output


def check_against_perf(guest, event, perfs_event):
    (row,) = guest.rows(f"cpcctl stat --json -e {event} {LOOP}", "nobody")
    truth = perf_stat(guest, f"-e {perfs_event} {LOOP}")[perfs_event]
    # On msr, so short a run is only twenty intervals.
    assert 20_000_000 < row["count"] == pytest.approx(truth, rel=0.001 if row["state"] == "exact" else 0.15)


@pytest.mark.profiles("icelake")
@pytest.mark.parametrize("backend", ["perf", "msr"])
def test_slots_counts_by_name_and_its_shares_need_the_kernel(guest, backend):
    start(guest, backend)
    check_against_perf(guest, "slots:u", "slots:u")
    shares = listed(guest, "topdown-")
    assert [shares[name]["available"] for name in SHARES] == [backend == "perf"] * len(SHARES)
    if backend == "msr":
        assert "use the perf back end" in refusal(guest, SHARES[0])


@pytest.mark.profiles("skylake")
@pytest.mark.parametrize("backend, words", [("perf", "does not implement"), ("msr", "does not show")])
def test_the_code_of_slots_is_refused_where_it_would_read_0(guest, backend, words):
    start(guest, backend)
    assert words in refusal(guest, "r400")
    assert "Intel's cores" in refusal(guest, "slots")


@pytest.mark.profiles("skylake")
@pytest.mark.parametrize("backend", ["perf", "msr"])
def test_a_task_counts_an_any_thread_event_with_the_cpus_grant(guest, test_data, backend):
    name = "cpu_clk_unhalted.thread_any"
    start(guest, backend, tables="/data/perfmon")
    event = listed(guest, name)[name]
    assert event["available"] and not event["cpus_only"]
    check_against_perf(guest, f"{name}:u", "r20003c:u")
    start(guest, backend, "[everyone]\nallow = own-tasks apportioned\n", "/data/perfmon")
    assert "'cpus' grant" in listed(guest, name)[name]["unavailable"]
    assert "'cpus' grant" in refusal(guest, name)


@pytest.mark.profiles("zen3")
@pytest.mark.parametrize("paranoia, available", [(3, []), (2, ["page-faults", "cycles"])])
def test_list_agrees_with_the_kernel_on_a_daemon_without_privilege(guest, paranoia, available):
    alone = "cpcctl --standalone"
    guest.run(f"echo {paranoia} >/proc/sys/kernel/perf_event_paranoid")
    try:
        events = listed(guest, "''", alone)
        for name in "page-faults", "cycles", "context-switches", "msr/tsc/":
            status, output = guest.attempt(f"{alone} stat -e {name} true", "nobody")
            assert events[name]["available"] == (status == 0) == (name in available), output
        assert any(event["available"] for event in events.values()) == bool(available)
    finally:
        guest.run("echo 3 >/proc/sys/kernel/perf_event_paranoid")


@pytest.mark.profiles("zen3")
def test_no_event_of_a_pmu_that_hardly_counts_is_available(guest):
    with slowed_down(guest, 10_000):
        start(guest, "perf")
        events = listed(guest, "branch")
    assert {event["source"] for event in events.values()} > {"built-in"}
    assert not any(event["available"] for event in events.values() if event["pmu"] == "cpu")
    assert "too slowly" in events["branch-mispredicts"]["unavailable"]


@pytest.mark.profiles("skylake")
def test_the_kernels_probes_are_refused_even_to_root(guest):
    start(guest, "perf")
    others = set(guest.run("ls /sys/bus/event_source/devices").split()) - {"cpu", "msr", "software"}
    assert {"kprobe", "uprobe", "breakpoint", "tracepoint"} <= others
    for pmu in others:
        assert "never opens" in guest.attempt(f"cpcctl stat -a -e {pmu}/config=1/ true")[1]


def test_perfs_forms_count_as_in_perf(guest):
    start(guest, "perf")
    named = "cpu/event=0xc0,period=100003,name=retired/u"
    for spec in "r5300c0:u", "instructions:uD", "instructions:uH", "instructions:uS", "instructions:uGH", named:
        (row,) = guest.rows(f"cpcctl stat --json -e {spec} {LOOP}", "nobody")
        (truth,) = perf_stat(guest, f"-e {spec} {LOOP}").values()
        assert 20_000_000 < row["count"] == pytest.approx(truth, rel=0.001), spec
    check_against_perf(guest, "instructions:upp", "instructions:u")
    name = "RETIRED_INSTRUCTIONS" if guest.profile.name == "zen3" else "INST_RETIRED:ANY_P"
    check_against_perf(guest, f"{name}:u=1:k=0", "instructions:u")


@pytest.mark.parametrize("target", ["", "-a"])
def test_the_hosts_work_is_not_counted_as_a_guests(guest, target):
    start(guest, "perf")
    events = "instructions:uG,instructions:uH,instructions:u"
    rows = guest.rows(f"cpcctl stat --json {target} -e {events} {LOOP}", "nobody")
    assert rows[0]["count"] == perf_stat(guest, f"{target} -e {events} {LOOP}")["instructions:uG"] == 0
    assert 20_000_000 < rows[1]["count"] == pytest.approx(rows[2]["count"], rel=0.001)


def test_a_weak_group_that_does_not_fit_is_counted_apart(guest):
    start(guest, "perf")
    group = "{" + ",".join(["branches"] * (guest.profile.n_general + 1)) + "}"
    assert "make the group smaller" in refusal(guest, f"'{group}:u'")
    rows = guest.rows(f"cpcctl stat --json -e '{group}:uW' probe loop 200000000", "nobody")
    truth = perf_stat(guest, f"-e '{group}:uW' probe loop 200000000")["branches"]
    assert [row["count"] for row in rows] == pytest.approx([truth] * (guest.profile.n_general + 1), rel=0.01)


@pytest.mark.profiles("icelake")
def test_papis_presets_and_a_vendor_tools_top_down_group(guest):
    start(guest, "perf")
    terms = [f"cpu/event=0x00,umask={umask},period=10000003,name=share{umask}/" for umask in ("0x04", "0x81", "0x80")]
    spec = "'{" + ",".join([*terms, "PAPI_L1_DCM"]) + "}:uH'"
    rows = guest.rows(f"cpcctl stat --json -e {spec} {LOOP}", "nobody")
    truths = perf_stat(guest, f"-e {spec.replace('PAPI_L1_DCM', 'r151')} {LOOP}")
    assert [row["count"] for row in rows] == pytest.approx(list(truths.values()), rel=0.01) and rows[3]["count"]
