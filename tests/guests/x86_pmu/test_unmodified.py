"""Debian's programs under cpcctl exec, as uid 65534 at perf_event_paranoid=3. Root's own run is the judge."""

import pytest
from machine import RATES, perf_stat

DIRECT = "[everyone]\nallow = own-tasks direct\n"
FOUR = ",".join(f"{event}:u" for event in RATES)
PAPI = "/build/tests/preload/papi-loop 0 {} PAPI_TOT_INS PAPI_TOT_CYC PAPI_BR_INS"
AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
LOOP = 10_000_000


def counts_in(text):
    rows = (line.split(",") for line in text.splitlines())
    return {row[2]: float(row[0]) for row in rows if len(row) > 2 and row[0][:1].isdigit()}


def our_perf_stat(guest, arguments):
    return counts_in(guest.run(f"cpcctl exec -- perf stat -x, {arguments}", "nobody"))


@pytest.mark.profiles("icelake", "zen3")
def test_perf_stat(guest):
    guest.start_daemon(DIRECT)
    arguments = f"-r 2 -e '{{{FOUR}}}' -e r5300c0:u workload loop {LOOP}"
    ours, roots = our_perf_stat(guest, arguments), perf_stat(guest, arguments)
    print(f"{guest.profile.name}: {ours} against root's {roots}")
    assert len(roots) == 5 and roots["instructions:u"] > LOOP and ours == pytest.approx(roots, rel=0.001)


@pytest.mark.profiles("zen3")
def test_perf_stat_on_a_running_process(guest):
    guest.start_daemon(DIRECT)
    guest.run("mkfifo -m 666 /tmp/steps")
    guest.run(f"{AS_NOBODY} workload wait <>/tmp/steps >/tmp/pid & until [ -s /tmp/pid ]; do sleep 0.01; done")
    step = f"sh -c 'echo loop {LOOP} wait >/tmp/steps; until [ $(wc -l </tmp/pid) = $0 ]; do sleep 0.01; done'"
    arguments = f"-e '{{{FOUR}}}' -p $(head -n 1 /tmp/pid) {step}"
    perf_stat(guest, f"{arguments} 2")  # A warm-up.
    roots = perf_stat(guest, f"{arguments} 3")
    ours = our_perf_stat(guest, f"{arguments} 4")
    guest.run("echo exit 0 >/tmp/steps; rm /tmp/steps /tmp/pid")
    print(f"{ours} against root's {roots}")
    assert roots["instructions:u"] > LOOP and ours == pytest.approx(roots, rel=0.001)


@pytest.mark.profiles("skylake", "zen3")
def test_papi(guest):
    guest.start_daemon(DIRECT)
    assert guest.attempt(PAPI.format(LOOP), "nobody")[0] != 0
    (ours,) = guest.rows(f"cpcctl exec -- {PAPI.format(LOOP)}", "nobody")
    # At 3, PAPI gives up even for root.
    guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    try:
        (roots,) = guest.rows(PAPI.format(LOOP))
        roots_line = guest.run("papi_command_line PAPI_TOT_INS | grep '^PAPI_TOT_INS'")
    finally:
        guest.run("echo 3 >/proc/sys/kernel/perf_event_paranoid")
    our_line = guest.run("cpcctl exec -- papi_command_line PAPI_TOT_INS | grep '^PAPI_TOT_INS'", "nobody")
    print(f"{guest.profile.name}: {ours}, {our_line.split()} against root's {roots}, {roots_line.split()}")
    assert roots["counts"][0] > LOOP and ours["counts"] == pytest.approx(roots["counts"], abs=2)
    assert int(our_line.split()[-1]) == pytest.approx(int(roots_line.split()[-1]), rel=0.0001)
    # A nanosecond of the guest is an instruction, so this does not depend on the build machine.
    assert ours["read_ns"] <= roots["read_ns"] + 1


@pytest.mark.profiles("zen3")
def test_stress_ng(guest):
    guest.start_daemon("[everyone]\nallow = own-tasks direct kernel\n")
    command = "cd /tmp; cpcctl exec -- stress-ng --perf --cpu 1 --cpu-method loop --cpu-ops 200 2>&1"
    lines = [line.split("]")[1].split() for line in guest.run(command, "nobody").splitlines() if "]" in line]
    counts = {" ".join(words[1:3]): int(words[0]) for words in lines if words and words[0].isdigit()}
    assert counts["CPU Cycles"] > 1_000_000


@pytest.mark.profiles("skylake")
def test_what_is_refused(guest):
    guest.start_daemon("")
    status, output = guest.attempt("cpcctl exec -- echo started", "nobody")
    assert status == 125 and "'direct' grant" in output and "started" not in output
    guest.start_daemon(DIRECT)
    for arguments, reason in [
        ("record -o /tmp/data true", "does not sample"),
        ("stat -a true", "'cpus' grant"),
        ("stat -p $(cat /run/pid) true", "'any-task' grant"),
        ("stat -e cycles:k true", "'kernel' grant"),
        ("stat -e r20003c:u true", "'cpus' grant"),
    ]:
        status, output = guest.attempt(f"cpcctl exec -- perf {arguments}", "nobody")
        assert status != 0 and reason in output


@pytest.mark.profiles("zen3")
def test_a_passed_counter_starves_nobody(guest):
    guest.start_daemon("[everyone]\nallow = all\n")
    n_pics = guest.profile.n_general
    greedy = ",".join(["branches:uD"] * n_pics)
    output = guest.run(f"cpcctl exec -- perf stat -x, -a -e {greedy},cpu-clock true", "nobody")
    assert list(counts_in(output)) == ["cpu-clock"] and "cpcctl stat -a" in output

    # A monitor that wants every PIC, and a task that wants them pinned: each gets about half of the time.
    monitor = f"cpcctl stat --json -a -e '{{{','.join(f'r{0xC0 + i:x}' for i in range(n_pics))}}}' --"
    group = ",".join(["branches:u"] * n_pics)
    rows = guest.rows(f"{monitor} {AS_NOBODY} cpcctl exec -- perf stat -j -e '{{{group}}}:D' workload loop {10 * LOOP}")
    shares = [row["pcnt-running"] / 100 for row in rows[:n_pics]]
    shares += [row["running_ns"] / row["enabled_ns"] for row in rows[n_pics:]]
    print(shares)
    assert len(shares) == 2 * n_pics and min(shares) > 0.3 and max(shares[:n_pics]) < 0.7

    # PAPI reads no times, with rdpmc or, where it inherits, without.
    for variable in ["", "INHERIT=1"]:
        papi = f"{AS_NOBODY} env {variable} cpcctl exec -- {PAPI.format(5 * LOOP)}"
        assert "took turns" in guest.run(f"{monitor} {papi}")
    assert "cpcctl" not in guest.run(papi)
    guest.wait_for("cpcctl status | grep 'Bindings: 0'")
